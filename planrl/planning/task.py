"""The ground task that planners take: STRIPS with costs and no negative conditions.

Conditional effects, derived atoms and numbers are in an extension, which not every planner handles.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct
from planrl.planning.pddl.arithmetic import Inequality, Linear
from planrl.planning.pddl.model import Atom, Number

Operator: TypeAlias = tuple[str, tuple[str, ...]]

# The name of operators that finish a step or note that part of a goal holds. No plan shows them.
HELPER: Operator = ("", ())
# Holds while helpers finish a step. No name in PDDL has a space.
BUSY: Atom = ("in a chain",)
NEVER_TRUE: Atom = ("a part of the goal that is false in every state",)
# A variable that is never stored. Its changes only add to the cost of a step.
SURCHARGE: Atom = ("the surcharge",)
NO_OWNER = -1


class Strips(Struct):
    """Operators as sorted rows of atom ids: o's add effects are
    `add_effects[add_starts[o] : add_starts[o + 1]]`. No row both adds and deletes an atom.

    The atoms from `positive_count` on are complements, each true when another atom is false.
    `complement` gives an atom's opposite, or -1.
    """

    atom_count: int
    positive_count: int
    operator_count: int
    precondition_starts: Int32s
    preconditions: Int32s
    add_starts: Int32s
    add_effects: Int32s
    delete_starts: Int32s
    delete_effects: Int32s
    complement: Int32s
    costs: Floats


class Change(NamedTuple):
    """When `row` takes place, `amount` is added to `variable` or, if it `assigns`, replaces it.

    The step then costs `price` more for each unit by which the variable has risen.
    """

    row: int
    variable: Atom
    amount: Linear
    assigns: bool
    price: Number = 0

    @property
    def reads(self) -> list[Atom]:
        return [*self.amount.weights] if self.assigns else [*self.amount.weights, self.variable]


@dataclass(eq=False)
class Extension:
    """What a task has beyond STRIPS.

    `rows` has the task's operators, and after them conditional effects and rules. `owners` gives
    each row's operator, or NO_OWNER for a rule. An effect takes place if its own preconditions hold
    when its operator starts. Rules run after each step, in the order of their `levels`.

    An atom in `inequalities` holds when its inequality does. `values` are the variables' initial
    ones; a variable that it lacks has no value until one is assigned. If there is a `start`, every
    search begins from the values that it holds then, by position in `variables` and times the unit.

    If it `may_gain`, some step may cost less than nothing.
    """

    rows: Strips
    owners: Int32s
    levels: Int32s
    inequalities: dict[int, Inequality]
    changes: list[Change]
    values: dict[Atom, Number]
    start: Floats | None = None
    may_gain: bool = False

    def with_changes(self, changes: list[Change]) -> "Extension":
        return dataclasses.replace(self, changes=changes)

    @functools.cached_property
    def has_prices(self) -> bool:
        return any(change.price for change in self.changes)

    @functools.cached_property
    def variables(self) -> list[Atom]:
        forms = [test.margin for test in self.inequalities.values()]
        forms += [change.amount for change in self.changes]
        read = {variable for form in forms for variable in form.weights}
        return sorted(read | {change.variable for change in self.changes})

    @functools.cached_property
    def changes_by_operator(self) -> dict[int, list[Change]]:
        groups: dict[int, list[Change]] = {}
        for change in self.changes:
            groups.setdefault(int(self.owners[change.row]), []).append(change)
        return groups

    @property
    def features(self) -> list[str]:
        is_effect = (self.owners != NO_OWNER) & (self.owners != np.arange(len(self.owners)))
        used = {
            "numeric fluents": bool({*self.variables} - {SURCHARGE}),
            "costs that are negative or depend on the state": self.has_prices,
            "derived predicates": NO_OWNER in self.owners,
            "conditional effects": is_effect.any(),
        }
        return [name for name, is_used in used.items() if is_used]


@dataclass(eq=False)
class Task:
    """A `Strips` with its names. A state or a goal is a sorted int32 array of atom ids.

    `exact_costs` are the operators' costs as they were ground, before any rounding to floats.
    Searches count in costs and prices times the `cost_unit`.
    """

    atoms: list[Atom]
    operators: list[Operator]
    static_predicates: frozenset[str]
    initial: Int32s
    goal: Int32s
    strips: Strips
    extension: Extension | None = None
    exact_costs: list[Number] = field(default_factory=list)
    cost_unit: int = 1
    later_goals: list[Int32s] = field(default_factory=list)

    @functools.cached_property
    def atom_ids(self) -> dict[Atom, int]:
        return {atom: index for index, atom in enumerate(self.atoms)}

    def state(self, atoms: Iterable[Atom]) -> Int32s:
        """Return the state in which just `atoms` hold, in a task grounded `from_any_state`.

        Atoms that the task lacks are left out.
        """
        holds = np.zeros(len(self.atoms), np.bool_)
        holds[[self.atom_ids[atom] for atom in atoms if atom in self.atom_ids]] = True
        first = self.strips.positive_count
        holds[first:] = ~holds[self.strips.complement[first:]]
        return np.flatnonzero(holds).astype(np.int32)


def operator_rows(strips: Strips) -> Iterator[tuple[list[int], list[int], list[int]]]:
    """Yield each operator's preconditions, add effects and delete effects."""

    def rows(starts: Int32s, atoms: Int32s) -> Iterator[list[int]]:
        return (atoms[start:end].tolist() for start, end in itertools.pairwise(starts))

    return zip(
        rows(strips.precondition_starts, strips.preconditions),
        rows(strips.add_starts, strips.add_effects),
        rows(strips.delete_starts, strips.delete_effects),
        strict=True,
    )


def first_rows(strips: Strips, count: int) -> Strips:
    """Return the first `count` operators, sharing the memory."""
    return Strips(
        atom_count=strips.atom_count,
        positive_count=strips.positive_count,
        operator_count=count,
        precondition_starts=strips.precondition_starts[: count + 1],
        preconditions=strips.preconditions[: strips.precondition_starts[count]],
        add_starts=strips.add_starts[: count + 1],
        add_effects=strips.add_effects[: strips.add_starts[count]],
        delete_starts=strips.delete_starts[: count + 1],
        delete_effects=strips.delete_effects[: strips.delete_starts[count]],
        complement=strips.complement,
        costs=strips.costs[:count],
    )


def rows_of(rows: Ints | Int32s, items: Ints | Int32s, row_count: int) -> tuple[Int32s, Int32s]:
    """Return the starts and the items of sorted rows, in which each item lies once."""
    pairs = np.sort(rows.astype(np.int64) << 32 | items)
    pairs = np.compress(np.diff(pairs, prepend=-1), pairs)
    return row_starts(pairs >> 32, row_count), pairs.astype(np.int32)


def positions_in(starts: Int32s, rows: Ints | Int32s) -> tuple[Ints, Ints]:
    """For each item of each of `rows`, return the row's index in `rows` and the item's position."""
    sizes = np.diff(starts)[rows]
    indices = np.repeat(np.arange(len(rows)), sizes)
    return indices, np.arange(len(indices)) + (starts[rows] - (np.cumsum(sizes) - sizes))[indices]


def row_starts(rows: Ints | Int32s, row_count: int) -> Int32s:
    """Return where each row would start if items, which lie in `rows`, were sorted by row."""
    starts = np.zeros(row_count + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=row_count), out=starts[1:])
    return starts


def item_rows(starts: Int32s) -> Int32s:
    """Return the row of each item: the inverse of `row_starts`."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def transpose(starts: Int32s, items: Int32s, item_count: int) -> tuple[Int32s, Int32s]:
    """Turn each operator's atoms into each atom's operators, in rising order."""
    return row_starts(items, item_count), item_rows(starts)[np.argsort(items, kind="stable")]
