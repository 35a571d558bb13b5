"""The relaxed plan of an extended task, with each operator as often as its numbers need it.

An achiever that gains g of an inequality's missing margin m must run ceil(m / g) times, and costs
that many times as much. The estimate counts each operator as often as its busiest row runs (Scala,
Saetti, Serina and Gerevini 2020).
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct, kernel
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.search.core import Search
from planrl.planning.search.heuristic import HELPFUL, Advice, Heuristic, as_heuristic
from planrl.planning.search.meter import tick
from planrl.planning.search.relaxation import Relaxation, relax
from planrl.planning.search.states import Operators, empty, holds
from planrl.planning.search.transitions import Transitions, evaluate, values_in
from planrl.planning.task import NO_OWNER, Task

_MAX_REPEATS = 2.0**40


class _ExtendedRelaxation(Struct):
    """`relaxation` plans with the rows of a `RelaxedTask`, whose last ones are the achievers."""

    relaxation: Relaxation
    advice: Advice
    owners: Int32s
    cost_weight: float
    step_price: float
    advises_all: bool
    repeats: Floats
    sources: Ints
    inequalities: Ints
    gains: Floats
    shortfalls: Floats


def extended_relaxed_plan(
    task: Task, search: Search, *, cost_weight: float, step_price: float, advises_all: bool
) -> Heuristic:
    """Each operator is priced at `cost_weight` times its cost, plus `step_price`.

    If it `advises_all`, every operator that helps an inequality of the plan is preferred.
    """
    relaxed = RelaxedTask(task)
    rows, advice = Operators(relaxed.rows), Advice(search.operators)
    relaxation = Relaxation(search, rows, np.zeros(rows.count))
    advice.subgoals = relaxation.advice.subgoals
    memory = _ExtendedRelaxation(
        relaxation=relaxation,
        advice=advice,
        owners=relaxed.owners,
        cost_weight=cost_weight,
        step_price=step_price,
        advises_all=advises_all,
        repeats=np.ones(rows.count),
        sources=relaxed.sources,
        inequalities=relaxed.inequalities,
        gains=relaxed.gains,
        shortfalls=np.zeros(len(relaxed.numbers.atoms)),
    )
    return as_heuristic(memory, _estimate, advice)


@kernel
def _estimate(memory: _ExtendedRelaxation, search: Search) -> float:
    advice, row_plan = memory.advice, memory.relaxation.advice
    empty(advice.repeats)
    advice.length = total = 0
    if search.registry.size <= 1:  # Costs may change from one search to the next.
        for row in range(len(memory.owners)):
            memory.relaxation.costs[row] = _price(memory, search, row)
    _count_repeats(memory, search)
    if relax(memory.relaxation, search) == np.inf:
        return np.inf
    for index in range(row_plan.length):
        operator = memory.owners[row_plan.plan[index]]
        if operator == NO_OWNER:
            continue
        if advice.repeats[operator] == 0:
            advice.plan[advice.length] = operator
            advice.length += 1
        more = max(int(memory.repeats[row_plan.plan[index]]) - advice.repeats[operator], 0)
        advice.repeats[operator] += more
        total += more
    if memory.advises_all:
        _advise_other_achievers(memory, search)
    return float(total)


@kernel
def _advise_other_achievers(memory: _ExtendedRelaxation, search: Search) -> None:
    advice, first = memory.advice, len(memory.owners) - len(memory.gains)
    for achiever in range(len(memory.gains)):
        operator = memory.owners[first + achiever]
        atom = search.transitions.numbers.atoms[memory.inequalities[achiever]]
        if advice.repeats[operator] == 0 and holds(advice.subgoals, np.uint32(atom)):
            advice.repeats[operator] = HELPFUL


@kernel
def _count_repeats(memory: _ExtendedRelaxation, search: Search) -> None:
    """Set how often each achiever must run from `search.state`, and so what it costs."""
    numbers, values = search.transitions.numbers, values_in(search.transitions, search.state)
    for test in range(len(numbers.atoms)):
        is_met = holds(search.state, np.uint32(numbers.atoms[test]))
        memory.shortfalls[test] = (
            0.0 if is_met else -evaluate(numbers, numbers.margins, test, values)
        )
    first = len(memory.owners) - len(memory.gains)
    for achiever in range(len(memory.gains)):
        test, gain, repeats = memory.inequalities[achiever], memory.gains[achiever], 1.0
        shortfall = memory.shortfalls[test]
        if shortfall > 0:
            if np.isnan(gain):
                gain = _gain_now(search.transitions, memory.sources[achiever], test, values)
            if not gain > 0:
                # Something else must change first. Take that as one step, and then a gain of 1.
                gain = numbers.unit * numbers.margins.divisors[test]
                shortfall += gain
            share = shortfall / gain
            repeats = np.floor(share) + 1 if numbers.strict[test] else np.ceil(share)
            repeats = max(repeats, 1.0) if repeats < _MAX_REPEATS else _MAX_REPEATS
        memory.repeats[first + achiever] = repeats
        memory.relaxation.costs[first + achiever] = repeats * _price(
            memory, search, first + achiever
        )
    tick(search.meter, len(memory.gains) + len(numbers.atoms))


@kernel
def _price(memory: _ExtendedRelaxation, search: Search, row: int) -> float:
    operator = memory.owners[row]
    if operator == NO_OWNER:
        return 0.0
    return float(memory.cost_weight * search.strips.costs[operator] + memory.step_price)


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
