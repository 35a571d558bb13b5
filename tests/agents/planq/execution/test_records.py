"""The records of attempts, and the prices that follow from them."""

import json
import math

import pytest

from planrl.agents.planq.execution.records import Record, Records
from planrl.agents.planq.symbols.events import DEATH, NOTHING, SUCCESS, Change, Kind
from planrl.agents.planq.transition import Ending
from tests.agents.planq.ground_tasks import attempt, towns, written

SLIP = (Change(Kind.OPERATOR, 7),)
TIMEOUT = attempt(Ending.TIMED_OUT, 30.0)


def record_of(*attempts):
    """The nth attempt is made at step 100 n, and each is (its result, its event, the way back)."""
    record = Record()
    for n, each in enumerate(attempts, 1):
        record.add(*each, 100 * n)
    return record


def costs_by_name(task, prices):
    """Leave out the thousandths of a step that break ties."""
    return pytest.approx(dict(zip(task.names, prices.costs.tolist(), strict=True)), abs=0.005)


def test_the_nth_attempt_weighs_n():
    record = record_of(*[(attempt(cost=cost), SUCCESS, 0) for cost in (12.0, 6.0, 2.0)])
    assert record.mean_success_cost() == record.usual_cost(100) == (12 + 2 * 6 + 3 * 2) / 6


def test_the_usual_cost_counts_retries_the_way_back_and_the_risk_of_death():
    record = record_of(
        (attempt(Ending.TERMINATED, 1.0, math.inf), DEATH, 0),
        (attempt(Ending.BROKE, 2.0, setback=9.0), SLIP, 5.0),
        (attempt(cost=4.0), SUCCESS, 0),
    )
    assert record.mean_success_cost() == 4
    # Three quarters of the weight of final outcomes is success.
    expected = (1 + 2 * (2 + 5) + 3 * 4) / 3 - 100 * math.log(3 / 4)
    assert record.usual_cost(100) == pytest.approx(expected)


def test_an_operator_that_never_succeeds_grows_dearer_with_each_attempt():
    failure = attempt(Ending.BROKE, 2.0), NOTHING, 0
    costs = [record_of(*[failure] * n).usual_cost(100) for n in (1, 2, 3)]
    assert costs == pytest.approx([2 * 1 * 2, 2 * 2 * 3, 2 * 3 * 4])


def test_waste_is_that_of_the_greedy_timeouts_since_the_last_success():
    explored = attempt(Ending.TIMED_OUT, 500.0, explored=True)
    record = record_of((TIMEOUT, NOTHING, 0), (TIMEOUT, NOTHING, 0), (explored, NOTHING, 0))
    assert (record.timeouts, record.waste, record.wasted_at) == (2, 60, 200)
    record.add(attempt(), SUCCESS, 0, 400)
    assert (record.timeouts, record.waste) == (0, 0)


def test_endless_kinds_of_exit_take_bounded_room_and_lose_no_weight():
    exits = [SUCCESS * (n % 2) + (Change(Kind.ADD, n),) for n in range(100)]
    record = record_of(*[(attempt(), event, 0) for event in exits])
    assert len(record.weights) <= 10
    assert (record.weight, record.successes) == (5050, 2550)


def test_an_operator_with_no_record_has_its_schemas_which_names_no_objects():
    records = Records()
    records.add((1, ("a",)), attempt(Ending.BROKE), SLIP, 0, 0)
    records.add((1, ("b",)), attempt(), SUCCESS, 0, 0)
    assert records.nearest((1, ("a",))).weights == {SLIP: 1}
    assert records.nearest((1, ("c",))).weights == {NOTHING: 1, SUCCESS: 2}
    assert records.nearest((2, ("a",))) is None
    records.keep_only({"b"})
    assert set(records) == {(1, None), (1, ("b",))}


def test_a_copy_and_a_saved_form_keep_what_was_there():
    records = Records()
    records.add((1, ("a",)), attempt(Ending.BROKE, 2.0, 3.0), SLIP, 5.0, 10)
    records.add((1, ("a",)), TIMEOUT, NOTHING, 0, 20)
    copy, text = records.copy(), json.dumps(records.to_json())
    assert copy == records
    records.add((1, ("a",)), attempt(), SUCCESS, 0, 30)
    assert Records.from_json(json.loads(text)) == copy != records


@pytest.mark.parametrize(
    "damage",
    [
        {"attempts": 0},
        {"costs": [-1.0]},
        {"costs": []},
        {"fatal": math.inf},
        {"fatal": math.nan},
        {"unknown": 1},
    ],
    ids=str,
)
def test_a_damaged_record_is_refused(damage):
    [(schema, args, fields)] = Records({(1, None): record_of((attempt(), SUCCESS, 0))}).to_json()
    with pytest.raises((TypeError, ValueError, LookupError)):
        Records.from_json([(schema, args, fields | damage)])


def test_an_operator_is_priced_by_its_own_attempts_then_its_schemas_then_at_one_step():
    task, records = towns("sa ab bg", "(lit)", "(:action light :effect (lit))"), Records()
    records.add(task.key("walk s a"), attempt(cost=10.0), SUCCESS, 0, 0)
    records.add(task.key("walk a b"), attempt(cost=4.0), SUCCESS, 0, 0)
    expected = {"walk s a": 10, "walk a b": 4, "walk b g": (10 + 2 * 4) / 3, "light": 1}
    assert costs_by_name(task, task.prices(records)) == expected


def test_a_learner_charges_as_if_further_attempts_had_been_free():
    task, records = towns("sg"), Records()
    for _ in range(8):
        records.add(task.key("walk s g"), attempt(cost=10.0), SUCCESS, 0, 0)
    expected = {"walk s g": 10 * 8 / (8 + 3 * math.log(2 + 8))}
    assert costs_by_name(task, task.prices(records, explores=True)) == expected


@pytest.mark.parametrize(("metric", "cost"), [("(:metric minimize (total-cost))", 8), ("", 1)])
def test_a_declared_cost_is_added_if_the_problem_minimises_it(metric, cost):
    pay = "(:action pay :effect (and (done) (increase (total-cost) 7)))"
    task = written("(done)", pay, [], "(done)", metric=metric)
    assert costs_by_name(task, task.prices()) == {"pay": cost}


@pytest.mark.parametrize(
    ("timeouts", "explores", "step", "surcharge"),
    [(1, False, 0, 0), (2, False, 10**6, 60), (2, True, 599, 60), (2, True, 600, 0)],
)
def test_repeated_timeouts_are_charged_until_a_learner_tries_again(
    timeouts, explores, step, surcharge
):
    task, records = towns("sg"), Records()
    for _ in range(timeouts):
        records.add(task.key("walk s g"), TIMEOUT, NOTHING, 0, 0)
    prices = task.prices(records, explores, step)
    assert prices.surcharges[0] == pytest.approx(surcharge, abs=0.005)


def test_the_planner_gets_whole_steps_and_a_raise_leaves_the_old_prices_alone():
    task, records = towns("sg"), Records()
    records.add(task.key("walk s g"), attempt(cost=2.4), SUCCESS, 0, 0)
    prices = task.prices(records)
    assert prices.for_planner.tolist() == [2]
    raised = prices.raised(((0, 5.2),))
    assert raised.for_planner.tolist() == [8]
    assert raised.surcharges - prices.surcharges == pytest.approx([5.2])
    assert costs_by_name(task, prices) == {"walk s g": 2.4}
