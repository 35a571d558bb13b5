"""Envelopes of measured skills, against equations that are solved by hand."""

import math

import numpy as np
import pytest

from planrl.agents.planq.execution.enumeration import ExactDistances, ReachableStates
from planrl.agents.planq.execution.envelope import (
    Envelope,
    EnvelopeLimits,
    nearby_states,
    one_of_each_schema,
)
from planrl.agents.planq.execution.records import Record
from planrl.agents.planq.skills.interface import Policy
from planrl.agents.planq.symbols.events import DEATH, NOTHING, SUCCESS
from tests.agents.planq.ground_tasks import HORIZON, region_grid, towns

# Each operator costs a few thousandths of a step more than its record says, to break ties.
ACCURACY = 0.05


class Measured(Policy):
    def act(self, attempt):
        return 0


def discount(cost):
    return math.exp(-cost / HORIZON)


def cost_of(value):
    return pytest.approx(-HORIZON * math.log(value), abs=ACCURACY)


def record(*exits):
    """Each exit is (its event, its probability, its cost)."""
    weights = {event: probability for event, probability, _ in exits}
    costs = {event: probability * cost for event, probability, cost in exits}
    return Record(attempts=100, weights=weights, costs=costs, fatal=weights.get(DEATH, 0.0))


def distances_of(task, costs):
    states = ReachableStates(task.graph, 100)
    states.add(task.start)
    return ExactDistances(task.symbols, task.goal, costs, states)


def solved(task, records, most_options=100):
    """Return the cost-to-go by each operator at the start."""
    prices = task.prices({task.key(name): each for name, each in records.items()})
    distances = distances_of(task, prices.costs)
    first = distances.choices(task.start)
    choices = nearby_states(distances, task.start, first, most_options)
    limits = EnvelopeLimits(most_options, math.inf)
    envelope = Envelope(distances, choices, prices, lambda _: Measured(HORIZON), HORIZON, limits)
    envelope.solve()
    at_goal = envelope.value(task.state("at g"))
    return {
        task.names[operator]: -HORIZON * math.log(factor * values.typical / at_goal)
        for operator, values, factor in envelope.options(task.start)
    }


@pytest.mark.parametrize("most_options", [0, 100])
def test_certain_costs_add_up_inside_the_envelope_and_beyond_it(most_options):
    lengths = {"walk s a": 2, "walk a b": 3, "walk b g": 4, "walk s g": 20}
    records = {name: record((SUCCESS, 1, length)) for name, length in lengths.items()}
    costs = solved(towns("sa ab bg sg"), records, most_options)
    assert costs == pytest.approx({"walk s a": 9, "walk s g": 20}, abs=ACCURACY)


def test_a_failure_in_place_is_retried_and_a_death_is_worth_nothing():
    gamble = record((SUCCESS, 0.5, 2), (NOTHING, 0.4, 6), (DEATH, 0.1, 1))
    # V = 0.5 d(2) + 0.4 d(6) V
    value = 0.5 * discount(2) / (1 - 0.4 * discount(6))
    assert solved(towns("sg"), {"walk s g": gamble}) == {"walk s g": cost_of(value)}


def climb(probability):
    """Ten steps lead up to a. The last two reach the goal, or else end at the start again."""
    task = towns("sa ag sg")
    fall = task.symbols.explain(task.state("at a"), task.start)
    records = {
        "walk s a": record((SUCCESS, 1, 10)),
        "walk a g": record((SUCCESS, probability, 2), (fall, 1 - probability, 2)),
        "walk s g": record((SUCCESS, 1, 30)),
    }
    return solved(task, records)


def test_a_gamble_that_undoes_the_plan_costs_doing_it_again():
    # V = d(12) (0.5 + 0.5 V), which is 22.7 steps and so beats the sure way.
    value = 0.5 * discount(12) / (1 - 0.5 * discount(12))
    assert climb(0.5) == {"walk s a": cost_of(value), "walk s g": cost_of(discount(30))}


def test_after_a_bad_gamble_the_sure_way_is_taken():
    value = discount(12) * (0.2 + 0.8 * discount(30))
    assert climb(0.2) == {"walk s a": cost_of(value), "walk s g": cost_of(discount(30))}


def test_a_state_that_only_an_accident_leads_to_is_solved_too():
    task = towns("sg ag")
    slip = task.symbols.explain(task.start, task.state("at a"))
    records = {
        "walk s g": record((SUCCESS, 0.5, 1), (slip, 0.5, 1)),
        "walk a g": record((SUCCESS, 0.1, 20), (NOTHING, 0.9, 20)),
    }
    from_a = 0.1 * discount(20) / (1 - 0.9 * discount(20))
    assert solved(task, records) == {"walk s g": cost_of(discount(1) * (0.5 + 0.5 * from_a))}


def test_a_slip_into_a_dead_end_is_as_bad_as_a_death():
    task = towns("sg sd")
    slip = task.symbols.explain(task.start, task.state("at d"))
    costs = solved(task, {"walk s g": record((SUCCESS, 0.5, 1), (slip, 0.5, 1))})
    assert costs == {"walk s g": cost_of(0.5 * discount(1))}


@pytest.mark.parametrize(
    ("most_options", "places"), [(2, "s"), (3, "sa"), (4, "sab"), (99, "sabc")]
)
def test_an_envelope_grows_along_the_cheapest_plans_first(most_options, places):
    task = towns("sa ab bg sc cg")
    distances = distances_of(task, np.array([5.0 if "c" in n else 1.0 for n in task.names]))
    choices = nearby_states(distances, task.start, distances.choices(task.start), most_options)
    assert list(choices) == [task.state(f"at {place}") for place in places]


def test_on_a_grid_an_envelope_takes_one_step_of_each_direction_in_both_orders():
    task = region_grid()
    choices = one_of_each_schema(distances_of(task, np.ones(12)), task.start)
    assert {state: sorted(task.named(steps)) for state, steps in choices.items()} == {
        task.state("x n0", "y n0"): ["east n0 n1", "south n0 n1"],
        task.state("x n1", "y n0"): ["south n0 n1"],
        task.state("x n0", "y n1"): ["east n0 n1"],
    }
