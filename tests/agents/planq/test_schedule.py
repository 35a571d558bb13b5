from types import SimpleNamespace

from planrl.agents.planq.execution.value_function import FULL_ALLOWANCE
from planrl.agents.planq.schedule import SolvingSchedule


def values(work=0, options_solved=0):
    """Stand in for a value function, of which the schedule reads only what it has cost."""
    snapshot = SimpleNamespace(models=[SimpleNamespace(work=work)])
    return SimpleNamespace(snapshot=snapshot, options_solved=options_solved)


def due_steps(last, discoveries, work=0):
    schedule = SolvingSchedule()
    return [
        now for now in range(last) if schedule.begin_if_due(now, discoveries(now), values(work))
    ]


def test_values_are_solved_when_the_steps_have_doubled_if_nothing_is_new():
    assert due_steps(300, lambda now: 0) == [16, 32, 64, 128, 256]


def test_values_are_solved_when_the_steps_have_grown_by_a_quarter_if_something_is():
    assert due_steps(160, lambda now: now) == [16, 32, 48, 64, 80, 100, 125, 157]


def test_dear_values_wait_until_the_steps_have_paid_for_them_or_have_doubled():
    assert due_steps(400, lambda now: now, work=2000) == [16, 32, 64, 128, 228, 328]


def test_a_changed_domain_is_solved_at_once_and_once():
    schedule = SolvingSchedule(solved_at=1000, is_forced=True)
    assert [schedule.begin_if_due(now, 0, values(10**9)) for now in (1001, 1002)] == [True, False]


def test_the_allowance_is_what_the_steps_have_earned_less_what_was_solved():
    schedule = SolvingSchedule(solved_at=100, options_spent=50)
    assert schedule.allowance(400, values(options_solved=70)) == 30 * 20 - 50 - 70
    assert schedule.begin_if_due(400, 0, values(options_solved=70))
    assert schedule.allowance(400, values()) == 30 * 20 - 50 - 70
    assert schedule.allowance(10**6, values()) == FULL_ALLOWANCE


def test_options_beyond_the_allowance_are_not_owed_by_the_next_values():
    schedule = SolvingSchedule(solved_at=100)
    assert schedule.begin_if_due(400, 0, values(options_solved=10**6))
    assert schedule.allowance(400, values()) == 30 * (20 - 10)
