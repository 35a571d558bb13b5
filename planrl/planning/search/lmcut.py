"""The landmark-cut heuristic (Helmert and Domshlak 2009), which never overestimates.

Under h_max each operator has a costliest precondition, its *source*. The *zone* is the atoms from
which the goal follows at no cost along source-to-effect edges. Every plan must use an operator that
enters the zone, so those form a landmark: its least cost is added to h and taken off each of them.
h_max is then repaired, and cutting goes on until the goal is free.

The original leaves out of a cut the operators that the state reaches only through the zone. We keep
them, which saves a pass over the whole task for each landmark.
"""

import numpy as np

from planrl.jit import Bools, Floats, Int32s, Struct, kernel
from planrl.planning.search.core import Search
from planrl.planning.search.frontier import Frontier, reach, seed, settle
from planrl.planning.search.meter import tick
from planrl.planning.search.states import Ids, added_by, needed_by


class LandmarkCut(Struct):
    """`zone` lists the atoms that are `in_zone`; likewise `cut`."""

    frontier: Frontier
    goal: Ids
    sources: Ids
    spare_costs: Floats
    zone: Ids
    in_zone: Bools
    cut: Ids
    in_cut: Bools

    def __init__(self, search: Search) -> None:
        operators = search.operators
        by_operator = ("sources", "spare_costs", "cut", "in_cut")
        super().__init__(
            frontier=Frontier(search),
            **{name: np.zeros(operators.count) for name in by_operator},
            **{name: np.zeros(operators.atom_count) for name in ("zone", "in_zone")},
        )

    def aim_at(self, goal: Int32s) -> None:
        # With the atom that always holds, so that no goal is empty.
        self.goal = np.append(goal, len(self.zone) - 1).astype(np.uint32)


@kernel
def landmark_cut(cuts: LandmarkCut, search: Search) -> float:
    """Return h for `search.state`, infinite at a dead end, and fill in `spare_costs`."""
    spare_costs, atom_costs = cuts.spare_costs, cuts.frontier.costs
    _explore(cuts, search)
    total = 0.0
    while True:
        hardest = _costliest(cuts.goal, atom_costs)
        if atom_costs[hardest] == 0 or atom_costs[hardest] == np.inf:
            return float(total + atom_costs[hardest])
        cut = cuts.cut[: _find_cut(cuts, search, hardest)]
        least = np.inf
        for operator in cut:
            least = min(least, spare_costs[operator])
        total += least
        for operator in cut:
            spare_costs[operator] -= least
            _fire(cuts, search, operator)
        _repair(cuts, search)


@kernel
def _explore(cuts: LandmarkCut, search: Search) -> None:
    operators, unmet = search.operators, cuts.frontier.unmet
    starts, consumers = operators.consumer_starts, operators.consumers
    costs, spare_costs = search.strips.costs, cuts.spare_costs
    for operator in range(operators.count):
        spare_costs[operator] = costs[operator]
    seed(cuts.frontier, search.state)
    while True:
        settled = settle(cuts.frontier)
        if settled < 0:
            break
        for at in range(starts[settled], starts[settled + 1]):
            unmet[consumers[at]] -= 1
            if unmet[consumers[at]] == 0:
                _fire(cuts, search, consumers[at])
    tick(search.meter, len(consumers))


@kernel
def _repair(cuts: LandmarkCut, search: Search) -> None:
    """Pass on the falls in h_max that are waiting in the queue."""
    starts, consumers = search.operators.consumer_starts, search.operators.consumers
    sources, unmet, work = cuts.sources, cuts.frontier.unmet, len(cuts.goal)
    while True:
        settled = settle(cuts.frontier)
        if settled < 0:
            break
        work += starts[settled + 1] - starts[settled]
        for at in range(starts[settled], starts[settled + 1]):
            if sources[consumers[at]] == settled and unmet[consumers[at]] == 0:
                _fire(cuts, search, consumers[at])
    tick(search.meter, 2 * work)


@kernel(forceinline=True)
def _fire(cuts: LandmarkCut, search: Search, operator: np.uint32) -> None:
    """Choose the operator's source, and offer its cost to its effects."""
    operators, atom_costs = search.operators, cuts.frontier.costs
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
    operators = search.operators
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
