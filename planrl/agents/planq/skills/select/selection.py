"""Which variables each operator keeps, and the keys of the states that they make."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.keys import KeyIndex, find, insert
from planrl.agents.saved_fields import check_range
from planrl.jit import Ints, IntTable, Struct, kernel
from planrl.jit.hashing import extend_key, sequence_key

# A variable's role. BINDING is an argument that is kept, and SCOUTED is kept by the scout alone.
KEPT, BINDING, SCOUTED, DROPPED = range(4)
# The scout has a bit for each of these, and one more.
MAX_PROBES = 62


@dataclass(frozen=True)
class Choice:
    """The roles of one schema's variables."""

    roles: Ints
    by_binding: Mapping[tuple[int, ...], Ints]  # other roles, for some values of the kept arguments
    probes: list[tuple[int, int]]  # (variable, value): the scout tries everything under each


class Selection(Struct):
    """Rows of roles by key: a schema's, or that extended by its kept arguments.

    A schema with no row keeps every variable, and so does any schema those beyond its row's end.
    """

    index: KeyIndex
    owners: Ints  # by row: the schema's key
    roles: IntTable
    probes: IntTable  # (the schema's key, variable, value), sorted

    def __init__(self, keys: Ints, owners: Ints, roles: IntTable, probes: IntTable) -> None:
        super().__init__(index=KeyIndex(len(keys) + 1), owners=owners, roles=roles, probes=probes)
        for key in keys.tolist():
            insert(self.index, key)

    @staticmethod
    def of_everything() -> "Selection":
        nothing = np.zeros((0, 3), np.int64)
        return Selection(nothing[:, 0], nothing[:, 0], nothing[:, :0], nothing)

    def keys(self) -> Ints:
        return self.index.keys[: self.index.count]

    def changed(self, schema_key: int, choice: Choice) -> "Selection":
        """Return a selection with a new choice for one schema."""
        bindings = (sequence_key(schema_key, np.array(each)) for each in choice.by_binding)
        others, new = self.owners != schema_key, [choice.roles, *choice.by_binding.values()]
        kept_rows, width = np.count_nonzero(others), self.roles.shape[1]
        roles = np.full((kept_rows + len(new), max(width, len(choice.roles))), KEPT)
        roles[:kept_rows, :width], roles[kept_rows:, : len(choice.roles)] = self.roles[others], new
        keys = np.append(self.keys()[others], [schema_key, *bindings])
        order = np.argsort(keys)
        probes = np.array([(schema_key, *probe) for probe in choice.probes], np.int64)
        probes = np.append(self.probes[self.probes[:, 0] != schema_key], probes.reshape(-1, 3), 0)
        return Selection(
            keys[order],
            np.append(self.owners[others], [schema_key] * len(new))[order],
            roles[order],
            probes[np.argsort(probes[:, 0], kind="stable")],
        )

    def equals(self, other: "Selection") -> bool:
        theirs = other.state_dict()
        return all(np.array_equal(own, theirs[name]) for name, own in self.state_dict().items())

    def state_dict(self) -> NamedArrays:
        return {
            "keys": self.keys(),
            "owners": self.owners,
            "roles": self.roles,
            "probes": self.probes,
        }

    @staticmethod
    def load(saved: Arrays) -> "Selection":
        keys = saved.take("keys", np.int64, (None,))
        owners = saved.take("owners", np.int64, keys.shape)
        roles = saved.take("roles", np.int64, (len(keys), None), below=DROPPED + 1)
        probes = saved.take("probes", np.int64, (None, 3))
        check_range(saved, "probes", probes[:, 1], 0, None)
        return Selection(keys, owners, roles, probes)

    def kept(self, schema_key: int, count: int) -> list[int]:
        """Return those of a schema's first `count` variables that any of its operators keeps."""
        roles = self.roles[self.owners == schema_key]
        dropped = np.flatnonzero(np.all(roles >= SCOUTED, axis=0) & (len(roles) > 0))
        return sorted(set(range(count)) - set(dropped.tolist()))


@kernel
def keys_of(selection: Selection, schema_key: int, values: Ints) -> tuple[int, int]:
    """Return the key of the table's state for these values, and that of the scout's."""
    row, binding = find(selection.index, schema_key), schema_key
    known = 0 if row < 0 else min(len(values), selection.roles.shape[1])
    for variable in range(known):
        if selection.roles[row, variable] == BINDING:
            binding = extend_key(binding, values[variable])
    if binding != schema_key:
        own = find(selection.index, binding)
        row = row if own < 0 else own
    key, scouted = schema_key, 0
    for variable in range(len(values)):
        role = selection.roles[row, variable] if variable < known else KEPT
        if role < SCOUTED:
            # The position counts too, so that no key means two things under two selections.
            key = extend_key(key + variable, values[variable])
        elif role == SCOUTED:
            scouted = extend_key(scouted, values[variable])
    return key, extend_key(key, scouted)


@kernel
def probes_of(selection: Selection, schema_key: int, values: Ints) -> int:
    """Return a bit for each of the schema's probes that these values match, above a first one."""
    bits, bit = 1, 2
    for probe in range(len(selection.probes)):
        if selection.probes[probe, 0] == schema_key:
            variable = selection.probes[probe, 1]
            if variable < len(values) and values[variable] == selection.probes[probe, 2]:
                bits |= bit
            bit *= 2
    return bits
