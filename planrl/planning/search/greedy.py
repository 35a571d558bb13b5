"""Greedy best-first search with two heuristics, each with its own queues.

A state is evaluated only when it leaves a queue. The operators that the guide advises are
preferred: they have queues of their own, which get extra turns after each new best (Richter and
Helmert 2009). States that hold no atom at a new best estimate wait behind those that do, which
leads off plateaus (Katz, Lipovetzky, Moshkovich and Tuisov 2017).

Where reaching a goal makes the guide's estimate worse, as in Sokoban, following it stalls. So every
other turn goes to a side heuristic. If the two are *allied*, each state joins the queues of both,
as in LAMA. If not, the search runs each advised plan as far as it goes, the guide has a head start,
and the side's states stay out of its queues, where their dead ends would look like progress.

Every successor is queued, so running out of states proves that there is no plan.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Struct, kernel
from planrl.planning.budget import Budget
from planrl.planning.search.core import NO_PLAN, Search, as_ids, restart, take_step
from planrl.planning.search.heuristic import Heuristic, HeuristicMaker
from planrl.planning.search.lookahead import Lookahead, look_ahead
from planrl.planning.search.meter import Meter, tick
from planrl.planning.search.queue import PAYLOAD_BITS, PAYLOAD_MASK, Queue, clear, pop, push
from planrl.planning.search.registry import NO_STEP, register, trace
from planrl.planning.search.states import contains, copy, find_applicable, lowest_atom, wide
from planrl.planning.task import Task

_EXTRA_TURNS = 1000
_HEAD_START_TURNS = 200
# Above any estimate, and small enough to leave a float room for one.
_NOT_NOVEL = 2.0**48
_SUCCESSOR_WORK = 4
_NONE = np.zeros(0, np.int32)


class _Queues(Struct):
    """One heuristic with its queues, and the `best` estimate that it has made."""

    heuristic: Heuristic
    every: Queue
    preferred: Queue
    best: float

    def __init__(self, heuristic: Heuristic, meter: Meter) -> None:
        super().__init__(heuristic=heuristic, every=Queue(meter), preferred=Queue(meter))


class Greedy(Struct):
    """Finds some plan quickly. Queued items are (state's number, operator to apply to it).

    Ties go to the oldest state or, if `order_mask` inverts the numbers, to the newest.
    """

    search: Search
    lookahead: Lookahead
    guided: _Queues
    side: _Queues
    allied: bool
    looks_ahead: bool
    order_mask: int
    turn: int
    preferred_turns: int
    on_side: bool
    best_with_atom: Floats
    finished: bool

    def __init__(
        self,
        task: Task,
        budget: Budget,
        guide: HeuristicMaker,
        side: HeuristicMaker,
        allied: bool = False,
        newest_first: bool = False,
    ) -> None:
        search = Search(task, budget, ("last_steps",))
        super().__init__(
            search=search,
            lookahead=Lookahead(search.operators),
            guided=_Queues(guide(task, search), search.meter),
            side=_Queues(side(task, search), search.meter),
            allied=allied,
            order_mask=(2**31 - 1) * newest_first,
            looks_ahead=not allied,
            best_with_atom=np.zeros(search.operators.atom_count),
        )
        self._trail = search.trail

    def start(self, state: Int32s, goal: Int32s) -> None:
        restart(self.search, as_ids(state), as_ids(goal))

    def advance(self, work: int) -> Int32s | None:
        """Search on for about this much work. Once `finished`, return the plan, if there is one."""
        return self._trail.plan(_advance(self, work, False, _NONE, _NONE))

    def attempt(self, state: Int32s, goal: Int32s, work: int) -> Int32s | None:
        """`start` and `advance` in one call, which on a small task takes half the time."""
        ids = as_ids(state), as_ids(goal)
        return self._trail.plan(_advance(self, work, True, *ids))


@kernel
def _advance(greedy: Greedy, work: int, is_new: bool, state: Int32s, goal: Int32s) -> int:
    search, guide, side = greedy.search, greedy.guided.heuristic, greedy.side.heuristic
    if is_new:
        restart(search, state, goal)
    registry, trail = search.registry, search.trail
    last_work, step, steps_in_use = search.meter.work + work, wide(NO_STEP), trail.size
    has_state, to_beat = registry.size == 0, np.inf
    if has_state:
        _reset(greedy)
    while True:
        if not has_state:
            trail.size = steps_in_use  # Most steps lead to a state that was seen before.
            greedy.finished = greedy.side.every.size == 0  # It gets every item.
            if greedy.finished or search.meter.work >= last_work:
                return NO_PLAN
            item = _next_item(greedy)
            search.parent, to_beat = (item >> PAYLOAD_BITS) ^ greedy.order_mask, np.inf
            copy(registry.states[search.parent], search.state)
            step = wide(registry.last_steps[search.parent])
            step = take_step(search, np.uint32(item & PAYLOAD_MASK), search.state, step)
        if contains(search.state, search.goal):
            greedy.finished = True
            return trace(trail, step)
        search.node, has_state = registry.size, False
        if register(registry, search.state) < search.node:
            continue
        registry.last_steps[search.node], steps_in_use = step, trail.size
        estimate = guide.evaluate(guide, search)
        if estimate == np.inf:
            continue
        _queue_successors(greedy, estimate, side.evaluate(side, search))
        # One look-ahead leads to another for as long as they make progress.
        if greedy.looks_ahead and estimate < to_beat:
            step = look_ahead(greedy.lookahead, search, guide, step)
            copy(search.successor, search.state)
            search.parent, to_beat, has_state = search.node, estimate, True


@kernel
def _reset(greedy: Greedy) -> None:
    for queues in (greedy.guided, greedy.side):
        clear(queues.every)
        clear(queues.preferred)
        queues.best = np.inf
    greedy.turn, greedy.preferred_turns, greedy.on_side, greedy.search.parent = 0, 0, False, -1
    best_with_atom = greedy.best_with_atom
    for atom in range(len(best_with_atom)):
        best_with_atom[atom] = np.inf


@kernel
def _queue_successors(greedy: Greedy, estimate: float, side_estimate: float) -> None:
    search, guided, side = greedy.search, greedy.guided, greedy.side
    is_guided = greedy.allied or not greedy.on_side
    if is_guided and estimate < guided.best:
        guided.best = estimate
        greedy.preferred_turns += _EXTRA_TURNS * (search.node > 0)
    if greedy.allied and side_estimate < side.best:
        side.best = side_estimate
        greedy.preferred_turns += _EXTRA_TURNS * (search.node > 0)
    key = estimate if is_guided and _is_novel(greedy, estimate) else estimate + _NOT_NOVEL
    side_key = side_estimate + estimate / (estimate + 1)
    count = find_applicable(search.operators, search.state, search.applicable)
    tick(search.meter, (count + 1) * _SUCCESSOR_WORK)
    rank = search.node ^ greedy.order_mask
    # One call of `push`, since each one is compiled in place.
    for queue, queue_key, is_open, takes_all in (
        (side.every, side_key, True, True),
        (guided.every, key, is_guided, True),
        (guided.preferred, key, is_guided, False),
        (side.preferred, side_key, greedy.allied, False),
    ):
        for index in range(count if is_open else 0):
            operator = search.applicable[index]
            if takes_all or guided.heuristic.repeats[operator]:
                push(queue, queue_key, (rank << PAYLOAD_BITS) + wide(operator))


@kernel
def _is_novel(greedy: Greedy, estimate: float) -> bool:
    state, novel = greedy.search.state, False
    for index in range(greedy.search.operators.word_count):
        bits = state[index]
        while bits:
            atom = lowest_atom(index, bits)
            bits &= bits - 1
            if estimate < greedy.best_with_atom[atom]:
                greedy.best_with_atom[atom], novel = estimate, True
    return novel


@kernel
def _next_item(greedy: Greedy) -> int:
    greedy.turn += 1
    is_side_turn = greedy.turn % 2 == 0 and (greedy.allied or greedy.turn > _HEAD_START_TURNS)
    greedy.on_side = is_side_turn or greedy.guided.every.size == 0
    queues = greedy.side if greedy.on_side else greedy.guided
    use_preferred = queues.preferred.size > 0 and greedy.preferred_turns >= 0
    if greedy.allied or not greedy.on_side:
        # Allies share the count, so a plain turn pays for two; else one would get them all.
        greedy.preferred_turns += -1 if use_preferred else 1 + greedy.allied
    return pop(queues.preferred if use_preferred else queues.every)
