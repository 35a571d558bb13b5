"""The learning rules against plain textbook loops."""

import os
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planrl
from planrl.agents.choice import best_action
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.sarsa_rule import SarsaRule, begin, flush_traces, follow, greedy
from planrl.agents.tiles import encode
from tests.agents.helpers import COMPILED, LEARNERS, Conveyor, Quiz, weights


class TextbookSarsa:
    """Sutton and Barto (2018), section 12.7, with replacing traces."""

    def __init__(self, tilings, actions, rates):
        self.tilings, self.rates = tilings, rates
        self.weights = np.full((tilings.size, actions), rates.initial_weight)
        self.visits, self.traces = np.zeros_like(self.weights), np.zeros_like(self.weights)

    def tiles(self, point):
        tiles = np.zeros(len(self.tilings.starts), np.int32)
        encode(self.tilings, point, tiles)
        return tiles[: self.tilings.count]

    def values(self, point):
        return self.weights[self.tiles(point)].sum(axis=0)

    def update(self, point, action, target):
        error = target - self.values(point)[action]
        self.traces[self.tiles(point), action] = 1
        self.visits[self.tiles(point), action] += 1
        self.weights += self.rates.alpha / self.tilings.count * error * self.traces
        self.traces *= self.rates.gamma * self.rates.lambda_


@given(
    seed=st.integers(0, 1000),
    actions=st.integers(1, 9),
    tilings=st.sampled_from([1, 3, 8, 19]),
    gamma=st.sampled_from([0.0, 0.9, 1.0]),
    lambda_=st.sampled_from([0.0, 0.3, 0.9, 1.0]),
)
def test_lazy_traces_equal_the_textbook_loop(seed, actions, tilings, gamma, lambda_):
    rng, rates = np.random.default_rng(seed), Hyperparameters(0.1, 0.3, gamma, lambda_, 0.01)
    coder = planrl.TileCoder([0, 0], [1, 1], tiles=4, tilings=tilings)
    placed = coder.place(np.random.SeedSequence(seed))
    rule = SarsaRule(placed, actions, np.array([seed], np.uint64), rates)
    book, over = TextbookSarsa(placed, actions, rates), True
    for _ in range(150):
        if over:
            point = rng.random(2)
            action, book.traces[:] = begin(rule, point), 0
        next_point, reward, luck = rng.random(2), rng.normal(), rng.random()
        terminated, over = luck < 0.01, luck < 0.02
        next_action = follow(rule, reward, next_point, terminated)
        onward = 0 if terminated else book.values(next_point)[next_action]
        book.update(point, action, reward + gamma * onward)
        point, action = next_point, next_action
        if luck > 0.97:  # a merge
            flush_traces(rule)
            rule.estimates.weights *= 0.5
            book.weights *= 0.5
    assert greedy(rule, point, rule.rng)[1] == pytest.approx(book.values(point).max(), abs=1e-5)
    flush_traces(rule)
    np.testing.assert_allclose(rule.estimates.weights, book.weights.ravel(), atol=1e-6)
    assert np.array_equal(rule.estimates.visits, book.visits.ravel())


class Recorder(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.transitions = []

    def reset(self, **options):
        self.state, info = super().reset(**options)
        return self.state, info

    def step(self, action):
        outcome = super().step(action)
        self.transitions.append((self.state, action, *outcome[:3]))
        self.state = outcome[0]
        return outcome


@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_q_learning_equals_the_textbook_loop(epsilon):
    env = Recorder(gymnasium.make("CliffWalkingSlippery-v1", max_episode_steps=80))
    agent = planrl.QLearning(env, seed=0, alpha=0.5, gamma=0.9, epsilon=epsilon).learn(3000)
    q, explored = np.zeros((48, 4)), 0
    for step, (state, action, next_state, reward, terminated) in enumerate(env.transitions):
        explored += q[state, action] < q[state].max() - 1e-9
        target = reward + (0 if terminated else 0.9 * q[next_state].max())
        q[state, action] += 0.5 * (1 - step / 3000) * (target - q[state, action])
    np.testing.assert_allclose(weights(agent), q.ravel())
    # Epsilon averages half its first value, and three random actions in four are not the best.
    assert explored / 3000 == pytest.approx(epsilon / 2 * 3 / 4, rel=0.2)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("terminates", "truncates", "value"), [(True, False, 1), (False, True, 3), (True, True, 1)]
)
def test_only_termination_stops_bootstrapping(learner, terminates, truncates, value):
    env = Conveyor(terminates, truncates)
    agent = learner(env, seed=0, alpha=1, gamma=0.5, initial_weight=4).learn(9, total=10**12)
    assert weights(agent)[8] == pytest.approx(value)


def test_a_faint_trace_still_counts():
    rates = {"alpha": 1, "epsilon": 0, "gamma": 1, "lambda_": 0.2}
    agent = planrl.Sarsa(Conveyor(), seed=0, **rates).learn(9, total=10**15)
    assert weights(agent)[0] == pytest.approx(sum(0.2**n for n in range(9)), abs=1e-9)


def test_ties_break_evenly():
    rng, values = np.array([0], np.uint64), np.array([1.0, 0, 0, 1, 1])
    shares = np.bincount([best_action(values, rng) for _ in range(3000)]) / 3000
    assert shares == pytest.approx([1 / 3, 0, 0, 1 / 3, 1 / 3], abs=0.03)
    env = Quiz(gymnasium.spaces.Discrete(1), [0] * 5)
    for learner in LEARNERS:
        visits = learner(env, seed=0, alpha=0, epsilon=0).learn(3000).knowledge()[0].visits
        assert visits / 3000 == pytest.approx([0.2] * 5, abs=0.03)


@pytest.mark.parametrize("name", COMPILED)
def test_the_journal_lists_every_change(name):
    agent = COMPILED[name](0).learn(500, total=2000)
    (estimates,) = agent.knowledge()
    estimates.changes.drain()
    before = np.array([estimates.weights, estimates.visits])
    agent.learn(40, total=2000).knowledge()
    changed = (before != [estimates.weights, estimates.visits]).any(axis=0)
    assert set() < set(np.flatnonzero(changed)) <= set(estimates.changes.drain())


@pytest.mark.parametrize("learner", LEARNERS)
def test_weights_written_from_outside_steer_the_next_steps(learner):
    agent = learner(Quiz(gymnasium.spaces.Discrete(1), [0] * 3), seed=0, alpha=0, epsilon=0)
    (estimates,) = agent.learn(10).knowledge()
    estimates.weights[:], estimates.visits[:] = [0, 0, 1], 0
    agent.on_merged()
    assert agent.learn(10).knowledge()[0].visits.tolist() == [0, 0, 10]


@pytest.mark.parametrize("weight", [1e5, 1e200, np.nan])
def test_diverged_weights_are_an_error(weight):
    agent = COMPILED["pole"](0)
    agent.knowledge()[0].weights[:] = weight
    with pytest.raises(planrl.InputError, match="diverged"):
        agent.learn(100)


def test_values_from_a_large_reward_not_yet_met_are_no_divergence():
    env = gymnasium.wrappers.TransformReward(Conveyor(), lambda _: 1e6 * (belt.position[0] == 9))
    belt, agent = env.unwrapped, planrl.Sarsa(env, seed=0, gamma=0.5, initial_weight=0)
    agent.knowledge()[0].weights[:9] = 1e6 * 0.5 ** np.arange(8, -1, -1)
    assert weights(agent.learn(100))[8] == pytest.approx(1e6)


SCRIPT = """
import planrl
from planrl.agents.tasks import TASKS
from tests.agents.helpers import COMPILED
for agent in *(make(0) for make in COMPILED.values()), *(TASKS[n].agent(0) for n in TASKS):
    table = agent.learn(150).knowledge()[0]
    print(table.weights.sum(), planrl.evaluate(agent, episodes=1, max_steps=20).mean_return)
"""


def test_kernels_give_the_same_interpreted(capsys, pytestconfig):
    exec(SCRIPT, {})
    interpreted = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", SCRIPT],
        env={**os.environ, "NUMBA_DISABLE_JIT": "1", "PYTHONHASHSEED": "7"},
        cwd=pytestconfig.rootpath,
    )
    compiled = list(map(float, capsys.readouterr().out.split()))
    assert list(map(float, interpreted.split())) == pytest.approx(compiled, rel=1e-6)
