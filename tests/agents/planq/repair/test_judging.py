"""What one step says of the attempt that took it."""

import math

import pytest

from benchmarks.repair_worlds import Vault
from planrl.agents.planq.repair.judging import Outcome, judge
from planrl.agents.planq.symbols.graph import State, StateGraph
from planrl.agents.planq.transition import AttemptResult, Ending, Transition
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.symbolic_state import FAILED, IN_PROGRESS, SUCCEEDED


def unlock(after, status, setback=0.0, ending=None, explored=False, searched=False):
    """Judge a step of `unlock`, which adds (open), from the state in which only (key) holds."""
    operators = GroundModel(Vault().model(), Vault()).observer().operators
    operator, ids = operators.task.operators.index(("unlock", ())), operators.task.atom_ids
    start, end = (State(frozenset(ids[(name,)] for name in s.split())) for s in ("key", after))
    ends = ending is not None
    transition = Transition(operator, 0, -1.0, 1.0, start, end, status, False, False, setback, ends)
    result = AttemptResult(operator, ending, 1, 1.0, start, end, setback, 2.0, explored, searched)
    return judge(transition, result if ends else None, StateGraph(operators))


@pytest.mark.parametrize(
    ("after", "setback", "surprised", "upset"),
    [("key open", 0.0, False, False), ("open", 0.0, True, False), ("open", 3.0, True, True)],
)
def test_a_success_upsets_the_plan_only_by_a_costly_surprise(after, setback, surprised, upset):
    outcome = unlock(after, SUCCEEDED, setback, Ending.ACHIEVED)
    assert outcome == Outcome(ended=True, achieved=True, surprised=surprised, upset=upset)


def test_exploration_is_no_excuse_for_what_comes_with_the_effects():
    assert unlock("open", SUCCEEDED, 3.0, Ending.ACHIEVED, explored=True).upset


def test_effects_that_come_with_a_dead_end_are_a_surprise_and_a_failure():
    outcome = unlock("open", FAILED, math.inf, Ending.DEAD_END)
    assert outcome == Outcome(ended=True, failed=True, surprised=True, upset=True)


def test_a_costly_change_on_the_way_upsets_the_plan_without_ending_the_attempt():
    assert unlock("key inside", IN_PROGRESS, 3.0) == Outcome(upset=True)


@pytest.mark.parametrize(
    ("ending", "explored", "searched", "failed"),
    [
        (Ending.BROKE, False, False, True),
        (Ending.BROKE, True, False, False),
        (Ending.BROKE, True, True, True),
        (Ending.TIMED_OUT, True, False, True),
        (Ending.REPLACED, False, False, False),
    ],
)
def test_leaving_a_known_way_excuses_any_failure_but_a_delay(ending, explored, searched, failed):
    after, status = ("", FAILED) if ending == Ending.BROKE else ("key", IN_PROGRESS)
    outcome = unlock(after, status, 3.0, ending, explored, searched)
    assert outcome == Outcome(ended=True, failed=failed)
