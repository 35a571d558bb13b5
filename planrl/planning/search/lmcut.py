"""The landmark-cut heuristic (Helmert and Domshlak 2009), which never overestimates.

Under h_max each operator has a costliest precondition, its *source*. The *zone* is the atoms from
which the goal follows at no cost along source-to-effect edges. Every plan must use an operator that
enters the zone, so those form a landmark: its least cost is added to h and taken off each of them.
h_max is then repaired, and cutting goes on until the goal is free.

The original leaves out of a cut the operators that the state reaches only through the zone. We keep
them, which saves a pass over the whole task for each landmark.
"""

import numpy as np

from planrl.jit import Bools, Floats, kernel
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.search.core import Search
from planrl.planning.search.frontier import Frontier, reach, seed, settle
from planrl.planning.search.heuristic import Heuristic
from planrl.planning.search.meter import tick
from planrl.planning.search.states import Ids, IndexedOperators, added_by, lowest_atom, needed_by
from planrl.planning.task import Task


class LandmarkCut(Heuristic):
    """`zone` lists the atoms that are `in_zone`; likewise `cut`.

    `operators` are the search's own, and then any rules, which cost nothing.
    """

    operators: IndexedOperators
    frontier: Frontier
    goal: Ids
    sources: Ids
    zone: Ids
    in_zone: Bools
    cut: Ids
    in_cut: Bools

    def __init__(self, task: Task, search: Search) -> None:
        operators = search.operators
        if task.extension:
            operators = IndexedOperators(RelaxedTask(task).by_operator())
        super().__init__(
            operators,
            evaluate=_estimate,
            operators=operators,
            frontier=Frontier(operators, search.meter),
            **{name: np.zeros(operators.count) for name in ("sources", "cut", "in_cut")},
            **{name: np.zeros(operators.atom_count) for name in ("goal", "zone", "in_zone")},
        )


@kernel
def _estimate(cuts: LandmarkCut, search: Search) -> float:
    """Return h for `search.state`, infinite at a dead end, and fill in `spare_costs`."""
    goal_count = 0  # With the atom that always holds, no goal is empty.
    for index in range(cuts.operators.word_count):
        bits = search.goal[index]
        while bits:
            cuts.goal[goal_count] = lowest_atom(index, bits)
            goal_count += 1
            bits &= bits - 1
    spare_costs, atom_costs = cuts.spare_costs, cuts.frontier.costs
    _explore(cuts, search)
    total = 0.0
    while True:
        hardest = _costliest(cuts.goal[:goal_count], atom_costs)
        if atom_costs[hardest] == 0 or atom_costs[hardest] == np.inf:
            return float(total + atom_costs[hardest])
        cut = cuts.cut[: _find_cut(cuts, search, hardest)]
        least = np.inf
        for operator in cut:
            least = min(least, spare_costs[operator])
        total += least
        tick(search.meter, 2 * goal_count)
        for operator in cut:
            spare_costs[operator] -= least
            _fire(cuts, operator)
        _repair(cuts, search)


@kernel
def _explore(cuts: LandmarkCut, search: Search) -> None:
    operators, unmet = cuts.operators, cuts.frontier.unmet
    starts, consumers = operators.consumer_starts, operators.consumers
    costs, spare_costs = search.strips.costs, cuts.spare_costs
    for operator in range(operators.count):
        spare_costs[operator] = costs[operator] if operator < len(costs) else 0.0
    seed(cuts.frontier, search.state)
    while True:
        settled = settle(cuts.frontier)
        if settled < 0:
            break
        for at in range(starts[settled], starts[settled + 1]):
            unmet[consumers[at]] -= 1
            if unmet[consumers[at]] == 0:
                _fire(cuts, consumers[at])
    tick(search.meter, len(consumers))


@kernel
def _repair(cuts: LandmarkCut, search: Search) -> None:
    """Pass on the falls in h_max that are waiting in the queue."""
    starts, consumers = cuts.operators.consumer_starts, cuts.operators.consumers
    sources, unmet, work = cuts.sources, cuts.frontier.unmet, 1
    while True:
        settled = settle(cuts.frontier)
        if settled < 0:
            break
        work += starts[settled + 1] - starts[settled]
        for at in range(starts[settled], starts[settled + 1]):
            if sources[consumers[at]] == settled and unmet[consumers[at]] == 0:
                _fire(cuts, consumers[at])
    tick(search.meter, 2 * work)


@kernel(forceinline=True)
def _fire(cuts: LandmarkCut, operator: np.uint32) -> None:
    """Choose the operator's source, and offer its cost to its effects."""
    operators, atom_costs = cuts.operators, cuts.frontier.costs
    source = _costliest(needed_by(operators, operator), atom_costs)
    cuts.sources[operator] = source
    cost = atom_costs[source] + cuts.spare_costs[operator]
    for atom in added_by(operators, operator):
        if cost < atom_costs[atom]:
            reach(cuts.frontier, atom, cost)


@kernel(forceinline=True)
def _costliest(atoms: Ids, atom_costs: Floats) -> np.uint32:
    costliest: np.uint32 = atoms[0]
    for at in range(1, len(atoms)):
        if atom_costs[atoms[at]] >= atom_costs[costliest]:
            costliest = atoms[at]
    return costliest


@kernel
def _find_cut(cuts: LandmarkCut, search: Search, goal: np.uint32) -> int:
    """List the operators that enter the zone of `goal`, and return how many there are."""
    zone, in_zone, cut, in_cut = cuts.zone, cuts.in_zone, cuts.cut, cuts.in_cut
    operators = cuts.operators
    zone[0], in_zone[goal] = goal, True
    done, zone_size, candidates = 0, 1, 0
    while done < zone_size:
        for at in range(operators.adder_starts[zone[done]], operators.adder_starts[zone[done] + 1]):
            operator = operators.adders[at]
            source = cuts.sources[operator]
            if cuts.frontier.unmet[operator] or in_zone[source] or in_cut[operator]:
                continue
            if cuts.spare_costs[operator] > 0:
                cut[candidates], in_cut[operator] = operator, True
                candidates += 1
            else:
                zone[zone_size], in_zone[source] = source, True
                zone_size += 1
        done += 1
    tick(search.meter, zone_size + candidates)
    size = 0
    for index in range(candidates):
        cut[size], in_cut[cut[index]] = cut[index], False
        size += not in_zone[cuts.sources[cut[size]]]
    for index in range(zone_size):
        in_zone[zone[index]] = False
    return size
