"""One agent in several threads, and calls back into an agent that is at work."""

import copy
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import planrl
from planrl.agents import locks
from planrl.agents.tasks import TASKS
from planrl.experiments.regions import RegionSetup
from tests.agents.helpers import COMPILED, LEARNERS, Conveyor, weights


@pytest.fixture(autouse=True)
def restless_threads():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [running.result() for running in [pool.submit(job) for job in jobs]]


class Hooked(gymnasium.Wrapper):
    """Calls `hook` in the middle of every 100th step."""

    hook, count = None, 0

    def step(self, action):
        outcome = super().step(action)
        self.count += 1
        if self.hook and self.count % 100 == 0:
            self.hook()
        return outcome


def taxi():
    return Hooked(gymnasium.make("Taxi-v4"))


def scattered():
    """Nearly every state is new, so the table keeps replacing its arrays."""
    return planrl.CompiledEnv(_anywhere, _jump, Discrete(10**9), actions=4, episode_limit=100)


def _anywhere(state, parameters, rng):
    state[0] = planrl.integer(rng, 10**9)


def _jump(state, action, parameters, rng):
    state[0] = planrl.integer(rng, 10**9)
    return float(action), False


def test_threads_get_the_actions_that_one_would():
    agent = TASKS["mountain-car"].agent(0).learn(20_000)
    points = np.random.default_rng(0).uniform([-1.2, -0.07], [0.5, 0.07], (4, 500, 2))
    jobs = [lambda rows=rows: [agent.act(row) for row in rows] for rows in points]
    assert at_once(*jobs) == [job() for job in jobs]


@pytest.mark.parametrize(
    "make",
    [
        lambda: TASKS["mountain-car"].agent(0),
        lambda: planrl.QLearning(taxi(), seed=0),
        lambda: RegionSetup(6).make_agent(0),
    ],
)
def test_threads_get_the_scores_that_one_would(make):
    agent = make().learn(5000)
    jobs = [lambda n=n: planrl.evaluate(agent, None, 10, n, 200).returns.tolist() for n in range(4)]
    assert at_once(*jobs) == [job() for job in jobs]


def test_two_agents_take_turns_with_one_environment():
    env = taxi()
    agents = [planrl.QLearning(env, seed).learn(3000) for seed in range(2)]
    jobs = [lambda each=each: planrl.evaluate(each, episodes=5).mean_return for each in agents]
    assert at_once(*jobs) == [job() for job in jobs]


def test_a_learning_agent_can_be_played_saved_and_copied(tmp_path):
    env, seen = scattered(), set()
    agent = planrl.QLearning(env, seed=0)
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(agent.learn, 100_000)
        while not learning.done():
            planrl.evaluate(agent, episodes=5)
            agent.save(tmp_path / "agent")
            for twin in planrl.load(tmp_path / "agent", env), copy.copy(agent):
                table = twin.knowledge()[0]
                assert table.visits.sum() == twin.steps
                seen.add(twin.steps)
    assert seen - {0, 100_000}
    assert np.array_equal(weights(agent), weights(planrl.QLearning(env, seed=0).learn(100_000)))


def test_slow_visitors_do_not_cut_learning_into_single_steps():
    agent, visits = COMPILED["pole"](0).learn(1), 0
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(agent.learn, 20_000)
        while not learning.done() and visits < 50:
            visits += 1
            planrl.evaluate(agent, episodes=1, max_steps=1, watch=lambda _: time.sleep(0.015))
    assert visits < 50


def test_a_second_call_of_learn_waits_for_the_first():
    agent = COMPILED["pole"](0)
    at_once(*[lambda: agent.learn(50_000, total=150_000)] * 3)
    assert np.array_equal(weights(agent), weights(COMPILED["pole"](0).learn(150_000)))


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_step_may_act_evaluate_elsewhere_and_save(learner, tmp_path):
    agent, other = learner(taxi(), seed=0), taxi()
    agent.env.hook = lambda: (
        agent.act(7),
        planrl.evaluate(agent, other, episodes=1),
        agent.save(tmp_path / "agent"),
    )
    assert np.array_equal(weights(agent.learn(1000)), weights(learner(taxi(), seed=0).learn(1000)))
    assert planrl.load(tmp_path / "agent", other).steps == 999


@pytest.mark.parametrize(
    ("meddle", "message"),
    [
        (lambda agent: planrl.evaluate(agent), "middle of a step"),
        (lambda agent: planrl.evaluate(planrl.Sarsa(taxi()), agent.env), "middle of a step"),
        (lambda agent: planrl.Sarsa(agent.env).learn(1), "middle of a step"),
        (lambda agent: agent.learn(1), "cannot begin to learn"),
        (lambda agent: planrl.train_group(lambda rank: agent, 10), "middle of a step"),
    ],
)
def test_a_step_that_would_spoil_the_run_is_refused(meddle, message):
    agent = planrl.QLearning(taxi(), seed=0)

    def hook():
        with pytest.raises(planrl.InputError, match=message):
            meddle(agent)

    agent.env.hook = hook
    undisturbed = planrl.QLearning(taxi(), seed=0).learn(300)
    assert np.array_equal(weights(agent.learn(300)), weights(undisturbed))
    planrl.evaluate(agent, episodes=1)
    assert agent.env.count >= 400


def test_an_evaluation_between_bursts_ends_the_episode():
    agent = planrl.QLearning(Conveyor(), seed=0)
    with agent.owning_env():
        agent.advance(3, 100)
        planrl.evaluate(agent, episodes=1, max_steps=6)
        agent.advance(2, 100)
    assert agent.knowledge()[0].visits.tolist() == [2, 2, 1, 0, 0, 0, 0, 0, 0, 0]


def test_agents_that_ask_each_other_for_moves_do_not_deadlock():
    first, second = (planrl.QLearning(taxi(), seed) for seed in range(2))
    both_in_a_step = threading.Barrier(2, timeout=20)
    first.env.hook = lambda: (both_in_a_step.wait(), second.act(0))
    second.env.hook = lambda: (both_in_a_step.wait(), first.act(0))
    at_once(lambda: first.learn(150), lambda: second.learn(150))
    assert first.steps == second.steps == 150


def test_a_step_that_waits_for_a_thread_that_waits_for_it_is_told_so(monkeypatch):
    monkeypatch.setattr(locks, "LONGEST_STALL_SECONDS", 0.1)
    agent = planrl.QLearning(taxi(), seed=0)
    agent.env.hook = lambda: at_once(lambda: agent.act(0))
    with pytest.raises(planrl.InputError, match="has taken no step"):
        agent.learn(100)
    assert at_once(lambda: agent.act(0)) == [agent.act(0)]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
def test_a_signal_handler_may_save_and_leave(tmp_path):
    def save_and_leave(*signal_and_frame):
        agent.save(tmp_path / "agent")
        sys.exit()

    agent = COMPILED["pole"](0).learn(1)
    before = signal.signal(signal.SIGVTALRM, save_and_leave)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(SystemExit):
            agent.learn(10**10)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    loaded = planrl.load(tmp_path / "agent", agent.env)
    assert loaded.steps == agent.steps > 1
    assert np.array_equal(weights(loaded), weights(agent))
    assert at_once(lambda: agent.learn(1).steps) == [loaded.steps + 1]


def test_turns_come_in_the_order_of_asking():
    lock, order = locks.FairLock("busy"), []

    def join(number):
        with lock.held():
            order.append(number)

    with ThreadPoolExecutor(5) as pool, lock.held():
        for number in range(5):
            pool.submit(join, number)
            while len(lock.claims) < number + 2:
                time.sleep(0.001)
    assert order == [0, 1, 2, 3, 4]
