import pytest

from planrl.agents.planq.execution.flicker import FlickerFilter, Losses
from tests.agents.planq.ground_tasks import written

ACTIONS = """(:action lift :precondition (and (held) (lit)) :effect (done))
    (:action dim :precondition (lit) :effect (not (lit)))
    (:action light :effect (lit))"""


@pytest.fixture(scope="module")
def task():
    return written("(held) (lit) (done)", ACTIONS, ["held", "lit"], "(done)")


def lose(task, flicker, steps, action=None, kept="lit", cost=1.0):
    """Take an atom away for some steps, and return in how many of them that was ignored."""
    observed = task.state(kept)
    if not flicker.begin_ignoring(
        task.symbols, task.start, observed, task.start.atoms - observed.atoms, action
    ):
        return 0
    for ignored in range(1, steps):
        if (has_returned := flicker.wait(observed, False, cost)) is not None:
            assert not has_returned
            return ignored
    assert flicker.wait(task.start, False, cost)
    return steps


def test_trials_begin_at_the_third_loss_and_three_returns_show_a_flicker(task):
    flicker = FlickerFilter({}, learns=True)
    assert [lose(task, flicker, 1) for _ in range(4)] == [0, 0, 1, 1]
    assert not flicker.losses["held"].flickers
    lose(task, flicker, 1)
    assert flicker.losses["held"].flickers


@pytest.mark.parametrize(("waits", "grace"), [([1, 1], 4), ([1, 2], 6), ([4, 16], 20)])
def test_a_loss_is_ignored_for_four_times_the_mean_wait_up_to_a_limit(task, waits, grace):
    flicker = FlickerFilter({"held": Losses(count=3)}, learns=True)
    assert [lose(task, flicker, wait) for wait in waits] == waits
    assert lose(task, flicker, 50) == grace


def test_an_atom_that_stays_away_is_tried_once_each_time_its_losses_double(task):
    flicker = FlickerFilter({}, learns=True)
    assert [n for n in range(1, 101) if lose(task, flicker, 50)] == [3, 4, 5, 9, 17, 33, 65]


@pytest.mark.parametrize(("actions", "ignored"), [([2, 2, 2, 2], 0), ([2, 0, 2, 2], 1)])
def test_a_loss_that_only_one_action_brings_is_no_noise(task, actions, ignored):
    flicker = FlickerFilter({}, learns=True)
    assert [lose(task, flicker, 1, action) for action in actions][-1] == ignored


def test_a_loss_that_operators_explain_is_never_ignored(task):
    flicker = FlickerFilter({}, learns=True)
    assert not any(lose(task, flicker, 1, kept="held") for _ in range(10))


def test_a_trial_that_is_given_up_is_not_made_again(task):
    flicker, observed = FlickerFilter({"held": Losses(count=3)}, learns=True), task.state("lit")
    assert not flicker.give_up_trial()
    assert flicker.begin_ignoring(
        task.symbols, task.start, observed, task.start.atoms - observed.atoms, None
    )
    assert flicker.give_up_trial()
    flicker.forget()
    assert not any(lose(task, flicker, 1) for _ in range(10))


@pytest.mark.parametrize(
    ("ignored", "returns", "steps"), [(2, 2, 0), (3, 3, 4), (9, 3, 4), (10, 3, 0)]
)
def test_an_actor_ignores_only_what_came_back_a_third_of_the_time(task, ignored, returns, steps):
    evidence = {"count": 20, "ignored": ignored, "returns": returns, "waits": returns}
    flicker = FlickerFilter({"held": Losses(**evidence)}, learns=False)
    assert lose(task, flicker, 50) == steps
    assert flicker.losses == {"held": Losses(**evidence)}


@pytest.mark.parametrize(("cost", "flickers"), [(2.0, True), (2.5, False)])
def test_a_loss_is_real_if_going_on_costs_more_than_waiting(task, cost, flickers):
    flicker = FlickerFilter({}, learns=True)
    ignored = [n for n in range(1, 21) if lose(task, flicker, 1, cost=cost)]
    assert flicker.losses["held"].flickers == flickers
    assert ignored == (list(range(3, 21)) if flickers else [3, 4, 5, 9, 17])
