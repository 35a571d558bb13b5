"""A plan being carried out: checking what remains of it, repairing it and putting it in order."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from planrl.jit import COMPILED, Bools, Int32s, Ints, Struct, kernel, resized
from planrl.planning.search import states
from planrl.planning.search.transitions import Transitions, transit
from planrl.planning.task import Strips


class Plan(Struct):
    """`steps[position:length]` remain. There is always room for one more step before them."""

    strips: Strips
    steps: Int32s
    position: int
    length: int

    # A simulated state, as changes to a real one: atom a is true if marks[a] == mark + 1, false if
    # marks[a] == mark, and otherwise as it really is. Raising `mark` forgets all changes at once.
    marks: Ints
    mark: int

    # Marks cannot hold numbers and derived atoms, so an extended task simulates a whole state.
    is_extended: bool
    real: Ints
    simulated: Ints
    transitions: Transitions
    transit: Annotated[Callable[[Transitions, int, Ints], None], COMPILED]

    def __init__(self, strips: Strips) -> None:
        super().__init__(strips=strips, marks=np.zeros(strips.atom_count))

    def extend(self, transitions: Transitions, real: Ints) -> None:
        """Plan in an extended task, whose present state is always in `real`."""
        self.is_extended, self.transitions, self.transit = True, transitions, transit
        self.real, self.simulated = real, real.copy()

    def adopt(self, steps: Int32s) -> None:
        """Replace the plan."""
        length, own = len(steps) + 1, self.steps
        if length > len(own):
            self.reserve(2 * length)
            own = self.steps
        self.position, self.length, own[1:length] = 1, length, steps

    def reserve(self, capacity: int) -> None:
        self.steps = resized(self.steps, capacity)

    def remaining(self) -> Int32s:
        return self.steps[self.position : self.length]


@kernel(inline="always")  # only when inlined may a kernel return a slice
def preconditions(strips: Strips, operator: int) -> Int32s:
    starts = strips.precondition_starts
    return strips.preconditions[starts[operator] : starts[operator + 1]]


@kernel(inline="always")
def add_effects(strips: Strips, operator: int) -> Int32s:
    return strips.add_effects[strips.add_starts[operator] : strips.add_starts[operator + 1]]


@kernel(inline="always")
def delete_effects(strips: Strips, operator: int) -> Int32s:
    starts = strips.delete_starts
    return strips.delete_effects[starts[operator] : starts[operator + 1]]


@kernel
def _start_simulation(plan: Plan) -> None:
    plan.mark += 2
    if plan.is_extended:
        states.copy(plan.real, plan.simulated)


@kernel
def _simulate(plan: Plan, operator: int) -> None:
    if plan.is_extended:
        plan.transit(plan.transitions, operator, plan.simulated)
        return
    for atom in delete_effects(plan.strips, operator):
        plan.marks[atom] = plan.mark
    for atom in add_effects(plan.strips, operator):
        plan.marks[atom] = plan.mark + 1


@kernel
def _would_hold(plan: Plan, holds: Bools, atoms: Int32s) -> bool:
    if plan.is_extended:
        for atom in atoms:
            if not states.holds(plan.simulated, np.uint32(atom)):
                return False
        return True
    for atom in atoms:
        mark = plan.marks[atom]
        if mark == plan.mark or (mark < plan.mark and not holds[atom]):
            return False
    return True


@kernel
def reaches_goal(plan: Plan, holds: Bools, goal: Int32s, under_way: bool) -> bool:
    """Whether the remaining steps lead from the state `holds` to the goal.

    A first step that is `under_way` may have lost its preconditions; only its effects count.
    """
    _start_simulation(plan)
    for position in range(plan.position, plan.length):
        operator = int(plan.steps[position])
        excused = under_way and position == plan.position
        if not (excused or _would_hold(plan, holds, preconditions(plan.strips, operator))):
            return False
        _simulate(plan, operator)
    return _would_hold(plan, holds, goal)


@kernel
def repair_by_one_step(plan: Plan, holds: Bools, goal: Int32s, candidates: Int32s) -> bool:
    """Put first one of the `candidates` after which the plan works again, if there is one."""
    if plan.position == 0 or plan.position == plan.length:
        return False
    plan.position -= 1
    for operator in candidates:
        plan.steps[plan.position] = operator
        if reaches_goal(plan, holds, goal, False):
            return True
    plan.position += 1
    return False


@kernel
def repair_by_dropping(plan: Plan, holds: Bools, goal: Int32s) -> bool:
    """Drop the steps that no longer apply. If the rest miss the goal, change nothing."""
    for dropping in (False, True):
        _start_simulation(plan)
        kept = plan.position
        for position in range(plan.position, plan.length):
            operator = int(plan.steps[position])
            if _would_hold(plan, holds, preconditions(plan.strips, operator)):
                _simulate(plan, operator)
                if dropping:
                    plan.steps[kept] = operator
                kept += 1
        if not _would_hold(plan, holds, goal):
            return False
    plan.length = kept
    return True


@kernel
def is_needless(plan: Plan, holds: Bools, goal: Int32s) -> bool:
    """Whether the steps after the next one reach the goal without it."""
    plan.position += 1
    works = reaches_goal(plan, holds, goal, False)
    plan.position -= 1
    return works


@kernel
def group_by_schema(plan: Plan, schemas: Int32s, last_schema: int) -> None:
    """Reorder the steps so that operators of one schema follow each other wherever they may.

    Changing from one skill to another usually costs steps that the planner cannot see. A step moves
    ahead only of steps that it commutes with, so the plan stays valid.
    """
    if plan.is_extended:  # What commutes there depends on the state.
        return
    steps = plan.steps
    for position in range(plan.position, plan.length):
        plan.mark += 2
        for later in range(position, plan.length):
            operator = int(steps[later])
            if schemas[operator] == last_schema and _commutes(plan, operator):
                _bring_forward(plan, later, position)
                break
            _mark_passed(plan, operator)
        last_schema = schemas[steps[position]]


@kernel
def _bring_forward(plan: Plan, later: int, position: int) -> None:
    operator = plan.steps[later]
    for passed in range(later, position, -1):
        plan.steps[passed] = plan.steps[passed - 1]
    plan.steps[position] = operator


@kernel
def _mark_passed(plan: Plan, operator: int) -> None:
    """Here `mark` stands for an atom that a passed step reads, and mark + 1 for one it changes."""
    for atom in preconditions(plan.strips, operator):
        plan.marks[atom] = max(plan.marks[atom], plan.mark)
    for atoms in (add_effects(plan.strips, operator), delete_effects(plan.strips, operator)):
        for atom in atoms:
            plan.marks[atom] = plan.mark + 1


@kernel
def _commutes(plan: Plan, operator: int) -> bool:
    for atom in preconditions(plan.strips, operator):
        if plan.marks[atom] > plan.mark:
            return False
    for atoms in (add_effects(plan.strips, operator), delete_effects(plan.strips, operator)):
        for atom in atoms:
            if plan.marks[atom] >= plan.mark:
                return False
    return True
