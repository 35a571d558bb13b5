"""How PlanQ tells one episode from the next: by its rule, by `reset`, and by `predict`."""

from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import planrl
from planrl.agents.archive import Arrays
from planrl.agents.planq.episodes import (
    EpisodeStarts,
    ResetDetector,
    may_have_ended_episode,
    numbers_in,
)
from planrl.agents.planq.symbols.events import NOTHING, SUCCESS, Change, Kind
from planrl.agents.planq.transition import Ending
from tests.agents.planq.ground_tasks import attempt
from tests.agents.planq.worlds import Corridor, atoms, simple_model


def resets(observations, starts=(0,), outlasts=False):
    """Return the positions of the observations that are taken to begin an episode."""
    detector = ResetDetector(EpisodeStarts(starts))
    return [n for n, seen in enumerate(observations) if detector.is_new_episode(seen, outlasts)]


@pytest.mark.parametrize(
    ("observation", "numbers"),
    [
        (3, [3]),
        (np.eye(2), [1, 0, 0, 1]),
        ((1, (2, 3)), [1, 2, 3]),
        ({"b": [2, 3], "mission": "go", "a": True}, [1, 2, 3]),
        (SimpleNamespace(x=1.5, held=None, place=(2, 3)), [1.5, 2, 3]),
    ],
)
def test_the_numbers_of_an_observation_are_found_whatever_holds_them(observation, numbers):
    assert numbers_in(observation).tolist() == numbers


def test_the_distance_is_to_the_nearest_start_and_survives_saving():
    starts, loaded = EpisodeStarts([(0, 0), (10, 0)]), EpisodeStarts([(50, 50)])
    loaded.load_state_dict(Arrays(starts.state_dict(), "file"))
    assert starts.distance(np.array([13.0, 4.0])) == loaded.distance(np.array([13.0, 4.0])) == 5
    assert np.array([50.0, 50.0]) in loaded
    assert starts.distance(np.zeros(3)) == EpisodeStarts([]).distance(np.zeros(2)) == np.inf


@pytest.mark.parametrize(
    ("observations", "expected"),
    [
        ([*range(10), 0, 1, 2], [10]),
        ([*range(10), 0.3], [10]),
        ([*range(10), *[9] * 100, 0], [110]),
        ([*range(10), 0, *range(1, 10), 0], [10, 20]),
        ([*range(10), 30], []),
        ([*range(10), *range(10, -1, -1)], []),
        ([*range(0, 30, 5), 15, 0], []),
        ([0, 1, (0, 0), 0], []),
    ],
    ids=["start", "near", "waited", "twice", "elsewhere", "walked", "long steps", "other shape"],
)
def test_a_reset_is_a_jump_to_near_a_start(observations, expected):
    assert resets(observations) == expected


def test_a_start_is_a_reset_with_no_jump_if_the_operator_has_outlasted_its_preconditions():
    assert resets([1, 2, 1, 0], outlasts=True) == [3]
    assert resets([1, 2, 1, 0], outlasts=False) == []


@pytest.mark.parametrize("size", [1, 3, 25])
def test_gaussian_noise_at_a_start_causes_no_reset(size):
    rng = np.random.default_rng(0)
    starts, observations = rng.normal(0, 0.01, (8, size)), rng.normal(0, 0.01, (5000, size))
    assert resets(observations, starts) == []


def test_gaussian_noise_seldom_causes_a_reset_early_in_a_stream():
    streams = np.random.default_rng(0).normal(0, 0.01, (300, 20, 3))
    assert sum(bool(resets(stream, [np.zeros(3)])) for stream in streams) <= 3


def test_a_reset_is_seen_through_noise():
    path = np.tile(np.linspace(0, 1, 50), 3)[:, None] * [1, 1, 0]
    observations = path + np.random.default_rng(0).normal(0, 0.01, path.shape)
    assert resets(observations, [np.zeros(3)]) == [50, 100]


def test_asking_a_copy_leaves_the_detector_as_it_was():
    detector = ResetDetector(EpisodeStarts([0]))
    for cell in range(10):
        detector.is_new_episode(cell, False)
    assert detector.copy().is_new_episode(0, False)
    assert detector.is_new_episode(0, False)


@pytest.mark.parametrize(
    ("result", "event", "expected"),
    [
        (attempt(rest=0.0), SUCCESS, True),
        (attempt(rest=5.0), SUCCESS, False),
        (attempt(Ending.BROKE), (Change(Kind.DELETE, 1),), True),
        (attempt(Ending.BROKE), (Change(Kind.OPERATOR, 1),), False),
        (attempt(Ending.TIMED_OUT), NOTHING, False),
    ],
)
def test_the_last_operators_end_or_an_unexplained_failure_may_be_a_reset(result, event, expected):
    assert may_have_ended_episode(result, event) == expected


class Walker:
    """Goes right, and notes where each attempt began."""

    def __init__(self):
        self.beginnings = []

    def begin_attempt(self, cell, args):
        self.beginnings.append(cell)

    def __call__(self, cell, args):
        return 1


@pytest.mark.parametrize(("is_told", "beginnings"), [(False, [0, 0]), (True, [0])])
def test_a_stream_that_was_told_of_an_episode_never_guesses_another(is_told, beginnings):
    model = simple_model(
        "(:action go :effect (done))",
        lambda cell: atoms(done=cell == 20),
        skills={"go": (walker := Walker())},
        invariant={"go": lambda atoms, args: True},
    )
    agent = planrl.PlanQ(Corridor(20), model, seed=0)
    if is_told:
        agent.reset()
    for cell in [*range(10), 0, 1]:
        agent.act(cell)
    assert walker.beginnings == beginnings


def vector_actions(model, envs, steps):
    """Return the actions that `predict` takes in each environment."""
    agent = planrl.PlanQ(envs[0](), model, seed=0)
    vector = SyncVectorEnv(envs, autoreset_mode=AutoresetMode.SAME_STEP)
    observations, state, starts, taken = vector.reset(seed=0)[0], None, [True] * len(envs), []
    for _ in range(steps):
        actions, state = agent.predict(observations, state, starts)
        observations, _, terminated, truncated, _ = vector.step(actions)
        starts, taken = terminated | truncated, [*taken, actions]
    return ["".join("LR"[action] for action in each) for each in np.transpose(taken)]


def test_predict_keeps_the_running_operator_of_each_environment_apart():
    """Cells 1 and 2 look alike on the way out and back, so only the stream knows which it is."""
    model = simple_model(
        "(:action back-up :effect (safe)) (:action run :precondition (safe) :effect (done))",
        lambda cell: atoms(safe=cell == 0, done=cell == 4),
        skills={"back-up": lambda cell, args: 0, "run": lambda cell, args: 1},
        invariant={"run": lambda atoms, args: True},
    )
    envs = [lambda: Corridor(4, 2), lambda: Corridor(4, 1), lambda: Corridor(4, 2, limit=3)]
    assert vector_actions(model, envs, 12) == ["LLRRRRLLRRRR", "LRRRRLRRRRLR", "LLRLLRLLRLLR"]
