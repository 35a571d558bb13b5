"""The state that every compiled planner keeps, and reuses from one call to the next."""

import numpy as np

from planrl.jit import Int32s, Ints, Struct, kernel
from planrl.planning.budget import Budget
from planrl.planning.search.meter import Meter, tick
from planrl.planning.search.registry import Registry, Trail, extend, forget
from planrl.planning.search.states import Operators, apply, find_applicable, holds, pack
from planrl.planning.task import Strips, Task

NO_PLAN = -1

# Sums of the same costs in different orders differ by rounding. Within this ratio they are equal.
ROUNDING = 1 + 1e-12


class Search(Struct):
    """`state` is the one being looked at, and `successor` is scratch space of the same size."""

    strips: Strips
    operators: Operators
    meter: Meter
    registry: Registry
    trail: Trail
    state: Ints
    successor: Ints
    goal: Ints

    def __init__(
        self, task: Task, budget: Budget, columns: tuple[str, ...], extra_words: int = 0
    ) -> None:
        operators, meter = Operators(task), Meter(budget)
        word_count = operators.word_count + extra_words
        super().__init__(
            strips=task.strips,
            operators=operators,
            meter=meter,
            registry=Registry(meter, word_count, columns),
            trail=Trail(meter),
            **{name: np.zeros(word_count) for name in ("state", "successor", "goal")},
        )


@kernel
def restart(search: Search, state: Int32s, goal: Int32s) -> None:
    forget(search.registry)
    search.trail.size = search.meter.work = 0
    pack(search.operators, state, search.state)
    pack(search.operators, goal, search.goal)


@kernel
def take_step(search: Search, operator: np.uint32, state: Ints, previous: int) -> int:
    """Apply `operator` in place, and the helpers that finish it. Return the trail's last step."""
    operators = search.operators
    while True:
        apply(operators, operator, state)
        previous = extend(search.trail, previous, operator)
        is_busy = operators.busy >= 0 and holds(state, np.uint32(operators.busy))
        # All the helpers that apply lead to the same state.
        if not (is_busy and find_applicable(operators, state)):
            return previous
        operator = operators.applicable[0]
        tick(search.meter, operators.atom_count)


def as_ids(atoms: Int32s) -> Int32s:
    """Fix the type of an array of atom ids, so that kernels compile just once."""
    return np.ascontiguousarray(atoms, np.int32)
