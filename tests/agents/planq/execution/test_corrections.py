import math

import pytest

from planrl.agents.planq.execution.corrections import Corrections
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import Ending
from tests.agents.planq.ground_tasks import attempt

HERE, THERE = State(frozenset({0})), State(frozenset({1}))
SETBACK = attempt(Ending.BROKE, 3.0, setback=4.0)


@pytest.mark.parametrize(("rate", "needed"), [(0.5, 10), (0.2, 5), (0.0, 2)])
def test_setbacks_are_corrected_once_chance_would_give_them_less_than_once_in_1000(rate, needed):
    corrections = Corrections()
    rises = [corrections.note(HERE, SETBACK, rate) for _ in range(needed)]
    assert rises == [False] * (needed - 1) + [True]
    assert corrections.costs == {0: 3 + 4}


def test_setbacks_in_different_states_do_not_add_up():
    corrections = Corrections()
    assert not corrections.note(HERE, SETBACK, 0.0)
    assert not corrections.note(THERE, SETBACK, 0.0)


@pytest.mark.parametrize(
    "result",
    [
        attempt(Ending.BROKE, setback=4.0, explored=True),
        attempt(Ending.TIMED_OUT, explored=True),
        attempt(Ending.REPLACED, setback=4.0),
        attempt(Ending.BROKE),
    ],
)
def test_exploring_being_replaced_and_harmless_failures_are_never_corrected(result):
    corrections = Corrections()
    assert not any(corrections.note(HERE, result, 0.0) for _ in range(20))


def test_each_timeout_doubles_the_correction_and_adds_its_cost_up_to_a_limit():
    corrections, costs = Corrections(), []
    for _ in range(2000):
        assert corrections.note(HERE, attempt(Ending.TIMED_OUT, 10.0), 0.5)
        costs.append(corrections.extra_cost(HERE, 0))
    assert costs[:3] == [10, 30, 70]
    assert costs[-1] == costs[-2] < math.inf
    assert corrections.extra_cost(THERE, 0) == corrections.extra_cost(HERE, 1) == 0


def test_a_dead_end_gives_a_finite_correction():
    corrections = Corrections()
    for _ in range(2):
        corrections.note(HERE, attempt(Ending.DEAD_END, 3.0, math.inf), 0.0)
    assert corrections.costs == {0: 3}


def test_coming_back_by_successes_alone_is_corrected_but_after_a_setback_is_not():
    circle, retry = Corrections(), Corrections()
    rises = [circle.note(state, attempt(), 0.5) for state in (HERE, THERE, HERE)]
    assert rises == [False, False, True]
    steps = [(HERE, attempt()), (THERE, SETBACK), (HERE, attempt())]
    assert not any(retry.note(state, result, 0.5) for state, result in steps)
