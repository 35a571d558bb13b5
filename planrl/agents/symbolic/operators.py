"""The ground operators, indexed so that a change of atoms costs only the operators it concerns."""

import functools
from collections.abc import Collection

import numpy as np

from planrl.agents.symbolic.model import Model, SymbolicModel
from planrl.jit import Bools, Int32s, Ints, Struct, kernel
from planrl.jit.hashing import sequence_key, text_key
from planrl.planning.grounding.grounder import ground
from planrl.planning.pddl.model import Atom, spell
from planrl.planning.plans import add_effects, delete_effects
from planrl.planning.task import Strips, item_rows, row_starts


class Operators(Struct):
    """A model grounded once, for any state and any goal."""

    strips: Strips
    schemas: Int32s  # by operator: its position in `names`
    schema_keys: Ints  # by schema
    has_invariant: Bools  # by schema
    atom_keys: Ints

    # An operator can apply only when its trigger holds: the precondition that fewest others share.
    # Those with no positive precondition are filed under one extra atom, `positive_count`.
    trigger_starts: Int32s
    triggered: Int32s

    def __init__(self, model: Model, labelled: Collection[Atom]) -> None:
        """`labelled` are atoms that the label gives; their predicates cannot be static."""
        problem = model.problem
        unstated = set(problem.predicates) - {atom[0] for atom in problem.initial}
        observed = frozenset(unstated | {atom[0] for atom in labelled})
        self.problem = problem
        self.task = ground(problem, from_any_state=True, observed=observed)
        self.declared_costs = self.task.strips.costs
        changed = np.unique(
            np.append(self.task.strips.add_effects, self.task.strips.delete_effects)
        )
        self.relabelled = observed - unstated - {self.task.atoms[atom][0] for atom in changed}
        """Predicates that would be static if the label did not give them."""
        self.names = model.operator_names
        positions = {name: position for position, name in enumerate(self.names)}
        invariants = model.invariant if isinstance(model, SymbolicModel) else {}
        triggers = _triggers(self.task.strips)
        super().__init__(
            strips=self.task.strips,
            schemas=[positions[name] for name, _ in self.task.operators],
            schema_keys=[text_key(name) for name in self.names],
            has_invariant=[name in invariants for name in self.names],
            atom_keys=[text_key(" ".join(atom)) for atom in self.task.atoms],
            trigger_starts=row_starts(triggers, self.task.strips.positive_count + 1),
            triggered=np.argsort(triggers, kind="stable"),
        )

    def of_schemas(self, names: Collection[str]) -> Bools:
        """Tell by operator whether its schema is among `names`."""
        return np.isin(self.names, list(names))[self.schemas]

    def spell(self, operator: int) -> str:
        name, args = self.task.operators[operator]
        return spell((name, *args))

    @functools.cached_property
    def keys(self) -> Ints:
        """By operator: a key made from its name and arguments, the same in any problem."""
        return np.array([text_key(self.spell(o)) for o in range(len(self.schemas))], np.int64)

    @functools.cached_property
    def effect_groups(self) -> Ints:
        """By operator: a number that it shares with those that add the same atoms."""
        strips = self.strips
        sums = np.append(0, np.cumsum(self.atom_keys[strips.add_effects]))[strips.add_starts]
        adds_nothing = np.diff(strips.add_starts) == 0
        keys = np.where(adds_nothing, np.arange(strips.operator_count), np.diff(sums))
        return np.unique(keys, return_inverse=True)[1]

    @functools.cached_property
    def task_key(self) -> int:
        """A key that differs if any operator or atom would have another number."""
        return sequence_key(sequence_key(0, self.keys), self.atom_keys)


def _triggers(strips: Strips) -> Int32s:
    positive = strips.preconditions < strips.positive_count
    atoms, operators = (
        strips.preconditions[positive],
        item_rows(strips.precondition_starts)[positive],
    )
    rarest_last = np.argsort(-np.bincount(atoms)[atoms], kind="stable")
    triggers = np.full(strips.operator_count, strips.positive_count, np.int32)
    triggers[operators[rarest_last]] = atoms[rarest_last]
    return triggers


@kernel
def all_hold(holds: Bools, atoms: Int32s) -> bool:
    for atom in atoms:
        if not holds[atom]:
            return False
    return True


@kernel
def effects_hold(strips: Strips, holds: Bools, operator: int) -> bool:
    for atom in delete_effects(strips, operator):
        if holds[atom]:
            return False
    return all_hold(holds, add_effects(strips, operator))
