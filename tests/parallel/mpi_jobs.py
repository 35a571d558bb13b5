"""Programs for real ranks: `mpiexec -n 3 python mpi_jobs.py NAME ARGUMENTS`."""

import os
import signal
import sys
import time

import numpy as np

import planrl
from planrl.agents.bandit import BanditAgent
from planrl.agents.tasks import TASKS
from planrl.domains.bandit import Bandits
from planrl.parallel.job import current_world
from tests.parallel.helpers import car, weights

WORLD = current_world()


def hooked(make_agent, hook):
    """Call hook(agent) before each burst of learning."""

    def make(rank):
        agent = make_agent(rank)
        advance = agent.advance
        agent.advance = lambda steps, total: (hook(agent), advance(steps, total))
        return agent

    return make


def simulated(make_agent, steps, **settings):
    return planrl.train_group(
        make_agent, steps, agents=WORLD.size, transport="simulated", **settings
    )


def same_weights():
    for method in ("min", "max", "mean", "visit-count", "selective"):
        settings = {"method": method, "period": 500, "message_size": 100}
        real = planrl.train_group(car(), 3000, **settings)
        assert real.group.transport == "mpi"
        expected = simulated(car(), 3000, **settings).agents[WORLD.rank]
        assert weights(real.agent) == weights(expected), method


def best_of():
    best = planrl.train_group(car(), 2000, method="best-of", judge=lambda agent: agent.rank)
    assert WORLD.rank or weights(best.agent) == weights(car()(WORLD.size - 1).learn(2000))


def huge_messages_at_unequal_speeds():
    def make(rank):
        return BanditAgent(Bandits(arms=2, count=20_000), seed=0, rank=rank)

    slowed = hooked(make, lambda agent: time.sleep(0.001 * (agent.rank == 1)))
    for method, period in [("async", 20_000), ("async", 700), ("visit-count", 20_000)]:
        settings = {"method": method, "period": period, "message_size": 10**6}
        tallies = planrl.train_group(slowed, 60_000, **settings).agent.tallies
        assert (tallies.own + tallies.others)[:, 0].sum() == 60_000 * WORLD.size


def timed_runs():
    slowed = hooked(car(), lambda agent: time.sleep(0.0005 * agent.rank))
    for method in ("visit-count", "selective", "async", "abs-async"):
        training = planrl.train_group(slowed, seconds=0.15, method=method)
        assert training.agent.steps > 0
        chosen = WORLD.allgather((training.group.period, training.group.message_size))
        assert len(set(chosen)) == 1


def rank_0_compiles_first():
    times = []

    def hook(agent):
        time.sleep(0.2 * (agent.rank == 0 and not times))
        times.append(time.time())

    planrl.train_group(hooked(car(), hook), 10)
    first = WORLD.allgather(times[0])
    assert first[0] == min(first)


def smooth():
    for job in (
        rank_0_compiles_first,
        same_weights,
        best_of,
        huge_messages_at_unequal_speeds,
        timed_runs,
    ):
        job()
    if WORLD.rank == 0:
        print("all done")


def raises(method, checkpoint=None):
    def hook(agent):
        if agent.rank == 1 and agent.steps > 1000:
            time.sleep(0.3)
            raise ZeroDivisionError("in the environment")

    settings = {"method": method, "period": 500, "message_size": 9}
    checkpoint = None if WORLD.rank else checkpoint
    planrl.train_group(hooked(car(), hook), 10**9, checkpoint=checkpoint, **settings)


def leaves():
    if WORLD.rank == 1:
        sys.exit()
    planrl.train_group(car(), 1000)


def checkpointed(path, fate):
    """Rank 1 dies, or gets a signal, half way; otherwise the result must be an unbroken run's."""
    task = TASKS["grid-low"]
    settings = {"method": "selective", "period": 1000, "message_size": 2000}

    def hook(agent):
        if agent.steps and fate == "resume":
            first_steps.append(agent.steps)
        if agent.rank == 1 and agent.steps > 100_000 and fate != "resume" and not first_steps:
            first_steps.append(agent.steps)
            os.kill(os.getpid(), getattr(signal, fate))

    def make(rank):
        return task.agent(3, rank)

    first_steps, checkpoint = [], planrl.Checkpoint(path, 0.002 if fate == "SIGKILL" else 1e6)
    training = planrl.train_group(hooked(make, hook), 200_000, checkpoint=checkpoint, **settings)
    expected = simulated(make, 200_000, **settings).agents[WORLD.rank]
    assert np.array_equal(training.agent.knowledge()[0].weights, expected.knowledge()[0].weights)
    if WORLD.rank == 0:
        print(first_steps[0])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
