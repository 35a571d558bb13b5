"""State that is declared once. Its allocation, growth, regrounding, saving and loading follow.

class Visits(DeclaredStruct):
    counts: Ints
    total: int

    FIELDS = {"counts": Field("operators", least=0), "total": Field()}
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.saved_fields import check_range
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.jit import Struct, resized

# The axes that run beside the rows of a ground task, by the names of those arrays in `Strips`.
_LITERAL_AXES = {
    "preconditions": "precondition_starts",
    "add_effects": "add_starts",
    "delete_effects": "delete_starts",
}


class Field(NamedTuple):
    """An array with a row for each item of an `axis`, or a value with no axis.

    A loaded value must lie in [least, below), since kernels check no bounds. `below` may name an
    axis, and then stands for its length.
    """

    axis: str = ""
    columns: int | str = 0  # 0 for an array of one dimension
    fill: float = 0
    least: float = -np.inf
    below: float | str | None = None
    is_saved: bool = True


class DeclaredStruct(Struct):
    """A struct whose `FIELDS` say what its fields are indexed by."""

    FIELDS = dict[str, Field]()  # noqa: RUF012

    def allocate(self, lengths: Mapping[str, int]) -> None:
        """Give every array its first rows. `lengths` has the length of each axis."""
        self.lengths = dict(lengths)
        for name, field in self.FIELDS.items():
            if field.axis:
                columns = (
                    lengths[field.columns] if isinstance(field.columns, str) else field.columns
                )
                shape = (lengths[field.axis], columns) if field.columns else lengths[field.axis]
                setattr(self, name, np.full(shape, field.fill))

    def resize(self, axis: str, length: int) -> None:
        for name, field in self.FIELDS.items():
            if field.axis == axis:
                setattr(self, name, resized(getattr(self, name), length, field.fill))
        self.lengths[axis] = length

    def reground(self, renumbering: Renumbering) -> None:
        """Carry the rows that belong to operators, schemas and literals to another ground task."""
        for name, field in self.FIELDS.items():
            rows = getattr(self, name)
            if field.axis in _LITERAL_AXES:
                starts = _LITERAL_AXES[field.axis]
                setattr(self, name, renumbering.carry_literals(rows, starts, field.axis))
            elif field.axis in ("operators", "schemas"):
                matching = renumbering if field.axis == "operators" else renumbering.schemas
                setattr(self, name, matching.carry(rows, field.fill))
        self.lengths |= axes_of(renumbering.new)

    def state_dict(self, used: Mapping[str, int] | None = None) -> NamedArrays:
        """Return the saved fields. Of an axis in `used`, only so many rows are."""
        return {name: np.asarray(value) for name, value, _ in self._saved(used or {})}

    def load_state_dict(
        self, saved: Arrays, used: Mapping[str, int] | None = None, skipped: tuple[str, ...] = ()
    ) -> None:
        """Take `state_dict` back, but for the fields on the `skipped` axes."""
        lengths = self.lengths | dict(used or {})
        for name, own, field in self._saved(used or {}):
            if field.axis not in skipped:
                value = saved.take(name, np.asarray(own).dtype, np.shape(own))
                below = lengths[field.below] if isinstance(field.below, str) else field.below
                check_range(saved, name, value, field.least, below)
                if isinstance(own, np.ndarray):
                    own[...] = value
                else:
                    setattr(self, name, value.item())

    def _saved(self, used: Mapping[str, int]) -> list[tuple[str, Any, Field]]:
        found = [(name, getattr(self, name), f) for name, f in self.FIELDS.items() if f.is_saved]
        return [(n, value[: used[f.axis]] if f.axis in used else value, f) for n, value, f in found]


def axes_of(operators: Operators) -> dict[str, int]:
    """Return the lengths of a ground task's axes."""
    strips = operators.strips
    lengths = {"operators": strips.operator_count, "schemas": len(operators.names)}
    literals = {axis: len(getattr(strips, axis)) for axis in _LITERAL_AXES}
    return lengths | literals | {"atoms": strips.atom_count + 1}


LITERAL_AXES = tuple(_LITERAL_AXES)
