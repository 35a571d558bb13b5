"""GraphPlan (Blum and Furst 1997): grow the planning graph until a backward search in it succeeds.

A plan is shortest in layers, not in operators or cost. Each set of goals that fails at a level is
remembered as a no-good. Once the graph has levelled off at level n, a whole search that adds no
no-good at n proves that there is no plan (their theorem 3). Levelling off alone proves nothing.
"""

import numpy as np

from planrl.jit import Int32s, Ints, Struct, kernel
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.core import NO_PLAN, Search, as_ids, restart
from planrl.planning.search.meter import Buffer, Meter, tick
from planrl.planning.search.planning_graph import (
    PlanningGraph,
    among,
    coexist,
    grow,
    interfere,
    pair_level,
    reset_graph,
    with_no_ops,
)
from planrl.planning.search.registry import NO_STEP, extend, register, trace
from planrl.planning.search.states import (
    Ids,
    added_by,
    contains,
    copy,
    include,
    lowest_atom,
    needed_by,
    wide,
)
from planrl.planning.task import Task

_ALREADY_ADDED = -1


class _Goals(Buffer):
    """A stack of the goals being achieved, the deepest level's last.

    Each has its atom and level, the position of its level's first goal, how many of its adders have
    been tried, and the one now chosen.
    """

    size: int
    atoms: Ids
    levels: Ints
    firsts: Ints
    tried: Ints
    choices: Ints

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter, ("atoms", "levels", "firsts", "tried", "choices"))


class GraphPlan(Struct):
    """The registry holds the no-goods, each with its level in one more word. `no_good_count` counts
    those at `watched_level`, which follows the top of the graph until it levels off."""

    search: Search
    graph: PlanningGraph
    goals: _Goals
    watched_level: int
    no_good_count: int

    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        search = Search(with_no_ops(task), budget, (), extra_words=1)
        super().__init__(search=search, graph=PlanningGraph(search), goals=_Goals(search.meter))

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        return self.search.trail.plan(_solve(self, as_ids(state), as_ids(goal).view(np.uint32)))


@kernel
def _solve(planner: GraphPlan, state: Int32s, goal: Ids) -> int:
    search, graph = planner.search, planner.graph
    restart(search, state, goal.view(np.int32))
    if contains(search.state, search.goal):
        return 0
    reset_graph(graph, search)
    planner.no_good_count = planner.watched_level = 0
    while True:
        growing = grow(graph, search)
        if growing:
            planner.watched_level, planner.no_good_count = graph.depth, 0
        count_before = planner.no_good_count
        if coexist(graph, goal, goal, graph.depth) and _extract(planner):
            return _write_plan(planner)
        if not growing and planner.no_good_count == count_before:
            return NO_PLAN


@kernel
def _extract(planner: GraphPlan) -> bool:
    """Choose an adder for each goal, level after level, backtracking at a mutex or a no-good."""
    search, goals = planner.search, planner.goals
    goals.size = at = 0
    copy(search.goal, search.successor)
    _open_level(planner, planner.graph.depth)
    while at >= 0:
        if at == goals.size:
            if goals.levels[at - 1] == 1:
                return True
            _gather_preconditions(planner)
            _open_level(planner, goals.levels[at - 1] - 1)
            at -= at == goals.size
        elif _choose_next(planner, at):
            at += 1
        else:
            if at == goals.firsts[at]:
                goals.size = at
            at -= 1
    return False


@kernel
def _gather_preconditions(planner: GraphPlan) -> None:
    search, goals = planner.search, planner.goals
    search.successor[:] = 0
    for choice in goals.choices[goals.firsts[goals.size - 1] : goals.size]:
        if choice != _ALREADY_ADDED:
            for atom in needed_by(search.operators, np.uint32(choice)):
                include(search.successor, atom)


@kernel
def _open_level(planner: GraphPlan, level: int) -> None:
    """Push the goals in `search.successor`, hardest first, unless they are a no-good."""
    search, goals, graph = planner.search, planner.goals, planner.graph
    # They are remembered before they are tried, since success ends the whole search.
    search.successor[-1], known, first = level, search.registry.size, goals.size
    if register(search.registry, search.successor) < known:
        return
    planner.no_good_count += level == planner.watched_level
    for index in range(search.operators.word_count):
        bits = search.successor[index]
        while bits:
            atom, at = lowest_atom(index, bits), goals.size
            bits &= bits - 1
            if at == goals.capacity:
                goals.grow()
            goals.levels[at], goals.firsts[at], goals.tried[at] = level, first, 0
            goals.size += 1
            atoms, arrival = goals.atoms, pair_level(graph, atom, atom)
            while at > first and pair_level(graph, atoms[at - 1], atoms[at - 1]) < arrival:
                atoms[at] = atoms[at - 1]
                at -= 1
            atoms[at] = atom


@kernel
def _choose_next(planner: GraphPlan, at: int) -> bool:
    """Move a goal on to its next adder that fits, the no-op first. At the end, rewind it."""
    operators, goals = planner.search.operators, planner.goals
    atom, chosen = goals.atoms[at], goals.choices[goals.firsts[at] : at]
    adders = operators.adders[operators.adder_starts[atom] : operators.adder_starts[atom + 1]]
    tick(planner.search.meter, 4 * len(chosen) + len(adders))
    if goals.tried[at] == 0:
        for choice in chosen:
            if choice != _ALREADY_ADDED and among(atom, added_by(operators, np.uint32(choice))):
                goals.choices[at], goals.tried[at] = _ALREADY_ADDED, len(adders)
                return True
    for index in range(goals.tried[at], len(adders)):
        if _fits(planner.graph, adders[index], chosen, goals.levels[at] - 1):
            goals.choices[at], goals.tried[at] = adders[index], index + 1
            return True
    goals.tried[at] = 0
    return False


@kernel
def _fits(graph: PlanningGraph, operator: np.uint32, chosen: Ints, level: int) -> bool:
    """Whether an operator is present at a level, and mutex with none of those `chosen`."""
    if graph.operator_levels[operator] > level:
        return False
    needs = needed_by(graph.operators, operator)
    for choice in chosen:
        other = np.uint32(choice)
        if choice != _ALREADY_ADDED and (
            not coexist(graph, needs, needed_by(graph.operators, other), level)
            or interfere(graph.operators, operator, other)
        ):
            return False
    return True


@kernel
def _write_plan(planner: GraphPlan) -> int:
    search, step = planner.search, wide(NO_STEP)
    no_op_count = search.operators.atom_count
    for at in range(planner.goals.size - 1, -1, -1):
        if planner.goals.choices[at] >= no_op_count:
            step = extend(search.trail, step, np.uint32(planner.goals.choices[at] - no_op_count))
    return trace(search.trail, step)
