"""A run that is cut short goes on as if nothing had happened."""

import os
import signal

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.archive import Arrays
from planrl.agents.bandit import BanditAgent
from planrl.agents.saving import snapshot
from planrl.domains.bandit import Bandits
from planrl.experiments.regions import RegionSetup
from planrl.parallel.settings import GroupConfig, LearningBudget
from planrl.parallel.worker_group import WorkerGroup
from tests.parallel.helpers import car, weights


def contents(agents):
    return [{name: a.tobytes() for name, a in snapshot(agent)[1].items()} for agent in agents]


def bandits(rank):
    return BanditAgent(Bandits(arms=3, count=50), seed=0, rank=rank)


def regions(**settings):
    setup = RegionSetup(3, **settings)
    return lambda rank: setup.make_agent(0, rank)


SMALL = {"period": 200, "message_size": 20}


@pytest.mark.parametrize(
    ("make", "group", "budget"),
    [
        (car(), GroupConfig(1), LearningBudget(3000)),
        (car(), GroupConfig(3, "best-of"), LearningBudget(3000)),
        (car(), GroupConfig(5, "visit-count", **SMALL), LearningBudget(3000)),
        (car(), GroupConfig(3, "max", **SMALL), LearningBudget(3000)),
        (car(), GroupConfig(3, "selective", **SMALL), LearningBudget(3000)),
        (car(), GroupConfig(19, "selective", **SMALL), LearningBudget(1000)),
        (car(), GroupConfig(3, "async", schedule="exponential", **SMALL), LearningBudget(3000)),
        (car(), GroupConfig(4, "async", network="ethernet"), LearningBudget(seconds=0.03)),
        (car(), GroupConfig(4, "selective", network="ethernet"), LearningBudget(seconds=0.03)),
        (bandits, GroupConfig(3, "async", **SMALL), LearningBudget(3000)),
        (regions(), GroupConfig(3, "selective", **SMALL), LearningBudget(1500)),
        (regions(classic=True), GroupConfig(3, "async", **SMALL), LearningBudget(3000)),
        (regions(agent="hsmq"), GroupConfig(3, "visit-count", **SMALL), LearningBudget(3000)),
    ],
)
def test_a_group_restored_at_random_turns_equals_an_unbroken_one(make, group, budget):
    unbroken = WorkerGroup(make, group, budget)
    unbroken.start()
    turns = []
    unbroken.run(lambda: turns.append(None))

    random, restorations = np.random.default_rng(0), 0
    workers = WorkerGroup(make, group, budget)
    workers.start()
    while not workers.run(lambda: random.random() < 6 / len(turns)):
        header, arrays = workers.state_dict()
        workers = WorkerGroup(make, group, budget)
        workers.load_state_dict(header, Arrays(arrays, "the state"))
        restorations += 1
    assert restorations
    assert contents(workers.agents) == contents(unbroken.agents)


def interrupting(make_agent, at_step):
    def make(rank):
        agent = make_agent(rank)
        advance = agent.advance

        def advance_and_interrupt(steps, total):
            before = agent.steps
            advance(steps, total)
            if rank == 0 and before < at_step <= agent.steps:
                os.kill(os.getpid(), signal.SIGINT)

        agent.advance = advance_and_interrupt
        return agent

    return make


@pytest.mark.parametrize("transport", ["simulated", "threads"])
def test_ctrl_c_keeps_what_was_learned(tmp_path, transport):
    settings = {"agents": 2, "method": "selective", "transport": transport}
    settings |= {"period": 2000, "message_size": 64}
    path = tmp_path / "group.planrl"
    with pytest.raises(KeyboardInterrupt) as caught:
        planrl.train_group(interrupting(car(), 5000), 300_000, checkpoint=path, **settings)
    assert caught.value.training.agent.steps >= 5000
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler

    # Were it to start again, it would be interrupted again.
    resumed = planrl.train_group(interrupting(car(), 5000), 300_000, checkpoint=path, **settings)
    assert weights(resumed.agent) == weights(planrl.train_group(car(), 300_000, **settings).agent)


def test_an_exception_in_the_environment_keeps_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("planrl.experiments.training._WORTH_KEEPING_SECONDS", 0.0)
    steps = []

    class Flaky(gymnasium.Wrapper):
        def step(self, action):
            steps.append(action)
            if len(steps) == 700:
                raise ConnectionError
            return super().step(action)

    def make(rank):
        return planrl.QLearning(Flaky(gymnasium.make("Taxi-v4")), seed=0, rank=rank)

    with pytest.raises(ConnectionError):
        planrl.train_group(make, 500, agents=2, checkpoint=tmp_path / "x")
    training = planrl.train_group(make, 500, agents=2, checkpoint=tmp_path / "x")
    assert [agent.steps for agent in training.agents] == [500, 500]
    assert len(steps) == 1001


@pytest.fixture
def checkpoint(tmp_path):
    path = tmp_path / "group.planrl"
    planrl.train_group(car(), 2000, agents=2, checkpoint=planrl.Checkpoint(path, 0))
    return path


def test_a_checkpoint_of_other_settings_is_refused_and_kept(checkpoint):
    before = checkpoint.read_bytes()
    with pytest.raises(planrl.InputError, match="began with agents 2, not 3"):
        planrl.train_group(car(), 2000, agents=3, checkpoint=checkpoint)
    with pytest.raises(planrl.InputError, match="began with seed 0, not 1"):
        planrl.train_group(car(seed=1), 2000, agents=2, checkpoint=checkpoint)
    assert checkpoint.read_bytes() == before


def test_a_damaged_checkpoint_is_named(checkpoint):
    checkpoint.write_bytes(checkpoint.read_bytes()[:5000])
    with pytest.raises(planrl.InputError, match="damaged"):
        planrl.train_group(car(), 2000, agents=2, checkpoint=checkpoint)


def test_a_full_disk_does_not_stop_the_learning(tmp_path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    training = planrl.train_group(car(), 2000, checkpoint=planrl.Checkpoint(tmp_path / "x", 0))
    assert training.steps == 2000
    assert capsys.readouterr().err.count("No space left") == 1
    assert not list(tmp_path.iterdir())
