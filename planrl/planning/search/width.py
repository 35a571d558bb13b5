"""Best-first width search (Lipovetzky and Geffner 2017, their f5).

States go in order of novelty, then of goals left, of subgoals passed, and of depth. Novelty is 1 if
a state holds an atom, or else 2 if it holds a pair of atoms, that no earlier state of its *class*
held; and otherwise 3. A class is a number of goals left together with a number of subgoals passed.
The subgoals are those that the heuristic advised when the path last reached a goal, so the
heuristic runs seldom, and a state costs a small part of what it does in greedy search.

No state is dropped, so running out of states proves that there is no plan.
"""

import numpy as np

from planrl.jit import Int32s, Ints, IntTable, Struct, kernel
from planrl.planning.budget import Budget
from planrl.planning.search.core import NO_PLAN, Search, as_ids, restart, take_step
from planrl.planning.search.heuristic import Heuristic, HeuristicMaker
from planrl.planning.search.meter import Buffer, tick
from planrl.planning.search.novelty import Novelty, forget_novelty, novelty_of
from planrl.planning.search.queue import PAYLOAD_BITS, PAYLOAD_MASK, Queue, clear, pop, push
from planrl.planning.search.registry import NO_STEP, register, trace
from planrl.planning.search.states import contains, copy, count_missing, find_applicable, wide
from planrl.planning.task import Task

_SUCCESSOR_WORK = 16


class _Expansions(Buffer):
    """For each expanded state: the subgoals ahead and how many were passed, and the goals left."""

    size: int
    ahead: IntTable
    passed: Int32s
    goals_left: Int32s
    depths: Int32s


class WidthSearch(Struct):
    """The registry's `links` are rows of `expansions`."""

    search: Search
    heuristic: Heuristic
    queue: Queue
    novelty: Novelty
    expansions: _Expansions
    finished: bool

    def __init__(self, task: Task, budget: Budget, heuristic: HeuristicMaker) -> None:
        search = Search(task, budget, ("last_steps", "links"))
        words, columns = search.operators.word_count, ("ahead", "passed", "goals_left", "depths")
        super().__init__(
            search=search,
            heuristic=heuristic(task, search),
            queue=Queue(search.meter),
            novelty=Novelty(search),
            expansions=_Expansions(search.meter, columns, ahead=np.zeros((0, words))),
        )

    def start(self, state: Int32s, goal: Int32s) -> None:
        restart(self.search, as_ids(state), as_ids(goal))

    def advance(self, work: int) -> Int32s | None:
        """Search on for about this much work. Once `finished`, return the plan, if there is one."""
        return self.search.trail.plan(_advance(self, work))


@kernel
def _advance(width: WidthSearch, work: int) -> int:
    search, registry = width.search, width.search.registry
    width.finished = True
    if registry.size == 0:
        if contains(search.state, search.goal):
            return 0
        clear(width.queue)
        forget_novelty(width.novelty)
        width.expansions.size = 0
        root = register(registry, search.state)
        registry.last_steps[root], registry.links[root] = NO_STEP, -1
        push(width.queue, 0.0, root)
    last_work = search.meter.work + work
    while width.queue.size:
        if search.meter.work >= last_work:
            width.finished = False
            break
        node = pop(width.queue) & PAYLOAD_MASK
        copy(registry.states[node], search.state)
        if _note_progress(width, wide(registry.links[node])):
            step = _expand(width, node)
            if step != NO_STEP:
                return trace(search.trail, step)
    return NO_PLAN


@kernel
def _note_progress(width: WidthSearch, parent: int) -> bool:
    """Add a row of `expansions` for `search.state`, unless that is found to be a dead end."""
    search, expansions = width.search, width.expansions
    if expansions.size == expansions.capacity:
        expansions.grow()
    row, goals_left = expansions.size, count_missing(search.state, search.goal)
    ahead = expansions.ahead[row]
    if parent < 0 or goals_left < expansions.goals_left[parent]:
        if width.heuristic.evaluate(width.heuristic, search) == np.inf:
            return False
        copy(width.heuristic.subgoals, ahead)
        expansions.passed[row] = 0
    else:
        expansions.passed[row] = _passed(expansions, parent, search.state)
        for index in range(len(ahead)):
            ahead[index] = expansions.ahead[parent, index] & ~search.state[index]
    expansions.goals_left[row] = goals_left
    expansions.depths[row] = 0 if parent < 0 else expansions.depths[parent] + 1
    expansions.size += 1
    return True


@kernel
def _passed(expansions: _Expansions, parent: int, state: Ints) -> int:
    passed = wide(expansions.passed[parent])
    for index in range(expansions.ahead.shape[1]):
        bits = expansions.ahead[parent, index] & state[index]
        while bits:
            bits &= bits - 1
            passed += 1
    return passed


@kernel
def _expand(width: WidthSearch, node: int) -> int:
    """Queue the new successors of `search.state`. Return the step that reaches the goal, if any."""
    search, expansions, registry = width.search, width.expansions, width.search.registry
    operators, successor, row = search.operators, search.successor, expansions.size - 1
    count = find_applicable(operators, search.state, search.applicable)
    tick(search.meter, (count + 1) * (_SUCCESSOR_WORK + len(successor)))
    for index in range(count):
        copy(search.state, successor)
        steps_in_use, child = search.trail.size, registry.size
        step = take_step(
            search, search.applicable[index], successor, wide(registry.last_steps[node])
        )
        if contains(successor, search.goal):
            return step
        if register(registry, successor) < child:
            search.trail.size = steps_in_use
            continue
        registry.last_steps[child], registry.links[child] = step, row
        goals_left = count_missing(successor, search.goal)
        is_progress = goals_left < expansions.goals_left[row]
        passed = 0 if is_progress else _passed(expansions, row, successor)
        is_alike = goals_left == expansions.goals_left[row] and passed == expansions.passed[row]
        novelty = novelty_of(width.novelty, search, (goals_left << 32) + passed, is_alike)
        key = novelty * operators.atom_count + goals_left + 1 / (passed + 1)
        push(width.queue, key, (wide(expansions.depths[row]) << PAYLOAD_BITS) + child)
    return NO_STEP
