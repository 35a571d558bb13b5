"""The state that every compiled planner keeps, and reuses from one call to the next."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from planrl.jit import COMPILED, Floats, Int32s, Ints, Struct, kernel
from planrl.planning.budget import Budget
from planrl.planning.search.meter import Meter, tick
from planrl.planning.search.registry import Registry, Trail, extend, forget
from planrl.planning.search.states import (
    Ids,
    IndexedOperators,
    apply,
    indexed_operators,
    pack,
    wide,
)
from planrl.planning.search.transitions import START, Transitions, transit
from planrl.planning.task import Strips, Task

NO_PLAN = -1

# Sums of the same fractions in different orders differ by rounding, within this ratio.
ROUNDING = 1 + 1e-12


class Search(Struct):
    """`state` is the one being looked at, and `successor` is scratch space of the same size.

    A best-first search numbers the state `node`, and came to it from `parent` (-1 at the start).
    `transit` is set, and so compiled, only for a task that `is_extended`.
    """

    strips: Strips
    operators: IndexedOperators
    meter: Meter
    registry: Registry
    trail: Trail
    state: Ints
    successor: Ints
    goal: Ints
    applicable: Ids
    node: int
    parent: int
    is_extended: bool
    transitions: Transitions
    transit: Annotated[Callable[[Transitions, int, Ints], None], COMPILED]

    def __init__(
        self, task: Task, budget: Budget, columns: tuple[str, ...], extra_words: int = 0
    ) -> None:
        operators, meter = indexed_operators(task), Meter(budget)
        extra_words += len(task.extension.variables) if task.extension else 0
        word_count = operators.word_count + extra_words
        super().__init__(
            strips=task.strips,
            operators=operators,
            meter=meter,
            registry=Registry(meter, word_count, columns),
            trail=Trail(meter),
            applicable=np.zeros(operators.count),
            **{name: np.zeros(word_count) for name in ("state", "successor", "goal")},
        )
        if task.extension:
            self.is_extended, self.transitions = True, Transitions(task.extension, task.cost_unit)
            self.transit = transit


@kernel
def restart(search: Search, state: Int32s, goal: Int32s) -> None:
    forget(search.registry)
    search.trail.size = search.meter.work = search.meter.unpolled_work = 0
    pack(search.operators, state, search.state)
    pack(search.operators, goal, search.goal)
    if search.is_extended:
        search.transit(search.transitions, START, search.state)


@kernel(forceinline=True)
def advance_state(search: Search, operator: np.uint32, state: Ints) -> None:
    """Apply `operator` in place."""
    if search.is_extended:
        search.transit(search.transitions, wide(operator), state)
        tick(search.meter, search.transitions.work)
    else:
        apply(search.operators, operator, state)


@kernel(forceinline=True)
def last_cost(search: Search, operator: np.uint32) -> float:
    """Return what `operator` cost in the step that was just made."""
    surcharge = search.transitions.surcharge if search.is_extended else 0.0
    return float(search.strips.costs[operator] + surcharge)


@kernel
def take_step(search: Search, operator: np.uint32, state: Ints, previous: int) -> int:
    """Apply `operator` in place, and return the new step of the trail."""
    advance_state(search, operator, state)
    return extend(search.trail, previous, operator)


def tolerance_for(costs: Floats) -> float:
    """Return the share by which sums of these costs may differ through rounding alone."""
    return 0.0 if np.array_equal(costs, np.rint(costs)) else ROUNDING - 1


def as_ids(atoms: Int32s) -> Int32s:
    """Fix the type of an array of atom ids, so that kernels compile just once."""
    return np.ascontiguousarray(atoms, np.int32)
