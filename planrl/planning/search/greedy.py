"""Greedy best-first search on the length of the relaxed plan.

A state is evaluated only when it leaves the queue, and the operators of its relaxed plan are
preferred: they have a second queue, which gets extra turns after each new best (Richter and Helmert
2009). States that hold no atom at a new best estimate wait behind those that do, which leads off
plateaus (Katz, Lipovetzky, Moshkovich and Tuisov 2017).

Where reaching a goal makes the relaxed plan longer, as in Sokoban, that search stalls. So after a
head start, every other turn goes to a side search, which takes the state with the fewest goals
left. Its states stay out of the other queues, where its dead ends would look like progress.

Every successor is queued, so running out of states proves that there is no plan.
"""

import numpy as np

from planrl.jit import Int32s, Struct, kernel
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.core import NO_PLAN, Search, as_ids, restart, take_step
from planrl.planning.search.lookahead import Lookahead, look_ahead
from planrl.planning.search.meter import tick
from planrl.planning.search.queue import PAYLOAD_BITS, PAYLOAD_MASK, Queue, clear, pop, push
from planrl.planning.search.registry import NO_STEP, register, trace
from planrl.planning.search.relaxation import Relaxation, relax
from planrl.planning.search.states import (
    contains,
    copy,
    count_missing,
    find_applicable,
    lowest_atom,
    wide,
)
from planrl.planning.task import Task

_EXTRA_TURNS = 1000
_HEAD_START_TURNS = 200


class Greedy(Struct):
    """Finds some plan quickly. Queued items are (state's number, operator to apply to it)."""

    search: Search
    relaxation: Relaxation
    lookahead: Lookahead
    queue: Queue
    preferred: Queue
    side_queue: Queue
    turn: int
    preferred_turns: int
    on_side: bool
    best_with_atom: Int32s

    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        search = Search(task, budget, ("last_steps",))
        super().__init__(
            search=search,
            relaxation=Relaxation(search),
            lookahead=Lookahead(search.operators),
            best_with_atom=np.zeros(search.operators.atom_count),
            **{name: Queue(search.meter) for name in ("queue", "preferred", "side_queue")},
        )
        self._trail = search.trail

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        return self._trail.plan(_solve(self, as_ids(state), as_ids(goal)))


@kernel
def _solve(greedy: Greedy, state: Int32s, goal: Int32s) -> int:
    search, relaxation = greedy.search, greedy.relaxation
    registry, trail = search.registry, search.trail
    restart(search, state, goal)
    clear(greedy.queue)
    clear(greedy.preferred)
    clear(greedy.side_queue)
    greedy.turn, greedy.preferred_turns, greedy.on_side = 0, 0, False
    step, shortest = wide(NO_STEP), search.operators.count + 1
    to_beat, steps_in_use = shortest, 0
    greedy.best_with_atom[:] = shortest
    while not contains(search.state, search.goal):
        node = registry.size
        if register(registry, search.state) == node:
            registry.last_steps[node], steps_in_use = step, trail.size
            tick(search.meter, search.operators.count)
            if relax(relaxation, search, goal):
                if relaxation.length < shortest and not greedy.on_side:
                    shortest = relaxation.length
                    greedy.preferred_turns += _EXTRA_TURNS * (node > 0)
                _queue_successors(greedy, node)
                # One look-ahead leads to another for as long as they make progress.
                if relaxation.length < to_beat:
                    to_beat = relaxation.length
                    step = look_ahead(greedy.lookahead, search, relaxation, step)
                    copy(search.successor, search.state)
                    continue
        if greedy.side_queue.size == 0:  # It gets every item.
            return NO_PLAN
        trail.size = steps_in_use  # Most steps lead to a state that was seen before.
        item = _next_item(greedy)
        parent, operator = item >> PAYLOAD_BITS, np.uint32(item & PAYLOAD_MASK)
        copy(registry.states[parent], search.state)
        step = take_step(search, operator, search.state, wide(registry.last_steps[parent]))
        to_beat = search.operators.count + 1
    return trace(trail, step)


@kernel
def _queue_successors(greedy: Greedy, node: int) -> None:
    search, relaxation = greedy.search, greedy.relaxation
    operators = search.operators
    is_novel = not greedy.on_side and _is_novel(greedy)
    key = float(relaxation.length + (0 if is_novel else operators.count))
    side_key = float(count_missing(search.state, search.goal) * operators.count + relaxation.length)
    for index in range(find_applicable(operators, search.state)):
        operator = operators.applicable[index]
        item = (node << PAYLOAD_BITS) + wide(operator)
        push(greedy.side_queue, side_key, item)
        if not greedy.on_side:
            push(greedy.queue, key, item)
            if relaxation.in_plan[operator]:
                push(greedy.preferred, key, item)


@kernel
def _is_novel(greedy: Greedy) -> bool:
    state, novel = greedy.search.state, False
    for index in range(len(state)):
        bits = state[index]
        while bits:
            atom = lowest_atom(index, bits)
            bits &= bits - 1
            if greedy.relaxation.length < greedy.best_with_atom[atom]:
                greedy.best_with_atom[atom], novel = greedy.relaxation.length, True
    return novel


@kernel
def _next_item(greedy: Greedy) -> int:
    greedy.turn += 1
    is_side_turn = greedy.turn > _HEAD_START_TURNS and greedy.turn % 2 == 0
    greedy.on_side = is_side_turn or greedy.queue.size == 0
    if greedy.on_side:
        return pop(greedy.side_queue)
    use_preferred = greedy.preferred.size > 0 and greedy.preferred_turns >= 0
    greedy.preferred_turns += -1 if use_preferred else 1
    return pop(greedy.preferred if use_preferred else greedy.queue)
