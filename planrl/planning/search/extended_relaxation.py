"""The relaxed plan of an extended task, with each operator as often as its numbers need it.

An achiever that gains g of an inequality's missing margin m must run ceil(m / g) times, and costs
that many times as much. The estimate counts each operator as often as its busiest row runs (Scala,
Saetti, Serina and Gerevini 2020).
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, kernel
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.search.core import Search
from planrl.planning.search.heuristic import HELPFUL, Heuristic
from planrl.planning.search.meter import tick
from planrl.planning.search.relaxation import Relaxation
from planrl.planning.search.states import IndexedOperators, empty, holds
from planrl.planning.search.transitions import Transitions, evaluate, values_in
from planrl.planning.task import NO_OWNER, Task

_MAX_REPEATS = 2.0**40


class ExtendedRelaxation(Heuristic):
    """`rows` plans with the rows of a `RelaxedTask`, whose last ones are the achievers.

    Each operator is priced at `cost_weight` times its cost, plus `step_price`. If it `advises_all`,
    every operator that helps an inequality of the plan is HELPFUL.
    """

    rows: Relaxation
    owners: Int32s
    row_repeats: Floats
    sources: Ints
    inequalities: Ints
    gains: Floats
    shortfalls: Floats
    cost_weight: float
    step_price: float
    advises_all: bool

    def __init__(
        self, task: Task, search: Search, cost_weight: float, step_price: float, advises_all: bool
    ) -> None:
        relaxed = RelaxedTask(task)
        rows = IndexedOperators(relaxed.rows)
        super().__init__(
            search.operators,
            evaluate=_estimate,
            rows=Relaxation(search, rows, np.zeros(rows.count)),
            owners=relaxed.owners,
            row_repeats=np.ones(rows.count),
            sources=relaxed.sources,
            inequalities=relaxed.inequalities,
            gains=relaxed.gains,
            shortfalls=np.zeros(len(relaxed.numbers.atoms)),
            cost_weight=cost_weight,
            step_price=step_price,
            advises_all=advises_all,
        )
        self.subgoals = self.rows.subgoals


@kernel
def _estimate(heuristic: ExtendedRelaxation, search: Search) -> float:
    rows = heuristic.rows
    empty(heuristic.repeats)
    heuristic.length = total = 0
    if search.registry.size <= 1:  # Costs may change from one search to the next.
        for row in range(len(heuristic.owners)):
            heuristic.rows.costs[row] = _price(heuristic, search, row)
    _count_repeats(heuristic, search)
    if rows.evaluate(rows, search) == np.inf:
        return np.inf
    for index in range(rows.length):
        operator = heuristic.owners[rows.plan[index]]
        if operator == NO_OWNER:
            continue
        if heuristic.repeats[operator] == 0:
            heuristic.plan[heuristic.length] = operator
            heuristic.length += 1
        more = max(int(heuristic.row_repeats[rows.plan[index]]) - heuristic.repeats[operator], 0)
        heuristic.repeats[operator] += more
        total += more
    if heuristic.advises_all:
        _advise_other_achievers(heuristic, search)
    return float(total)


@kernel
def _advise_other_achievers(heuristic: ExtendedRelaxation, search: Search) -> None:
    first = len(heuristic.owners) - len(heuristic.gains)
    for achiever in range(len(heuristic.gains)):
        operator = heuristic.owners[first + achiever]
        atom = search.transitions.numbers.atoms[heuristic.inequalities[achiever]]
        if heuristic.repeats[operator] == 0 and holds(heuristic.subgoals, np.uint32(atom)):
            heuristic.repeats[operator] = HELPFUL


@kernel
def _count_repeats(heuristic: ExtendedRelaxation, search: Search) -> None:
    """Set how often each achiever must run from `search.state`, and so what it costs."""
    numbers, values = search.transitions.numbers, values_in(search.transitions, search.state)
    for test in range(len(numbers.atoms)):
        is_met = holds(search.state, np.uint32(numbers.atoms[test]))
        heuristic.shortfalls[test] = (
            0.0 if is_met else -evaluate(numbers, numbers.margins, test, values)
        )
    first = len(heuristic.owners) - len(heuristic.gains)
    for achiever in range(len(heuristic.gains)):
        test, gain, repeats = heuristic.inequalities[achiever], heuristic.gains[achiever], 1.0
        shortfall = heuristic.shortfalls[test]
        if shortfall > 0:
            if np.isnan(gain):
                gain = _gain_now(search.transitions, heuristic.sources[achiever], test, values)
            if not gain > 0:
                # Something else must change first. Take that as one step, and then a gain of 1.
                gain = numbers.unit * numbers.margins.divisors[test]
                shortfall += gain
            share = shortfall / gain
            repeats = np.floor(share) + 1 if numbers.strict[test] else np.ceil(share)
            repeats = max(repeats, 1.0) if repeats < _MAX_REPEATS else _MAX_REPEATS
        heuristic.row_repeats[first + achiever] = repeats
        heuristic.rows.costs[first + achiever] = repeats * _price(
            heuristic, search, first + achiever
        )
    tick(search.meter, len(heuristic.gains) + len(numbers.atoms))


@kernel
def _price(heuristic: ExtendedRelaxation, search: Search, row: int) -> float:
    operator = heuristic.owners[row]
    if operator == NO_OWNER:
        return 0.0
    return float(heuristic.cost_weight * search.strips.costs[operator] + heuristic.step_price)


@kernel
def _gain_now(transitions: Transitions, row: int, test: int, values: Floats) -> float:
    """Return how much a row would add to an inequality's margin."""
    numbers, margins, gain = transitions.numbers, transitions.numbers.margins, 0.0
    for change in range(numbers.change_starts[row], numbers.change_starts[row + 1]):
        variable = numbers.targets[change]
        step = evaluate(numbers, numbers.amounts, change, values) / numbers.amounts.divisors[change]
        step -= values[variable] if numbers.assigns[change] else 0.0
        for at in range(margins.starts[test], margins.starts[test + 1]):
            gain += margins.weights[at] * step if margins.variables[at] == variable else 0.0
    return gain
