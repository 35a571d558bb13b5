"""Groups with a forked process for each agent."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.parallel import resolve
from planrl.parallel.mailboxes import Mailboxes
from planrl.parallel.settings import ALL_REDUCE_METHODS
from tests.experiments.test_checkpoints import interrupting
from tests.parallel.helpers import car, finish, invoke, printed, start, weights
from tests.parallel.test_groups import bandits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these look into /proc")

PROCESSES = {"transport": "processes"}


@pytest.fixture(autouse=True)
def _two_cores_and_no_threaded_library(monkeypatch):
    monkeypatch.setattr(resolve, "core_count", lambda: 2)
    monkeypatch.setattr(resolve, "_THREADED_LIBRARIES", ("a_threaded_library",))


class Hooked(gymnasium.Wrapper):
    """A frozen lake that calls `hook(count)` before each step."""

    def __init__(self, hook):
        super().__init__(gymnasium.make("FrozenLake-v1"))
        self.hook, self.count = hook, 0

    def step(self, action):
        self.count += 1
        self.hook(self.count)
        return super().step(action)


def lake(hook=lambda rank, count: None):
    return lambda rank: planrl.QLearning(Hooked(lambda count: hook(rank, count)), 0, rank=rank)


def has_ended(process):
    for _ in range(500):
        try:
            if Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.parametrize("method", [*ALL_REDUCE_METHODS, "selective", "best-of"])
def test_processes_give_the_simulated_weights(method):
    settings = {"agents": 3, "method": method, "period": 300, "message_size": 50}
    simulated, forked = (
        planrl.train_group(car(), 2000, transport=transport, **settings)
        for transport in ("simulated", "processes")
    )
    assert list(map(weights, simulated.agents)) == list(map(weights, forked.agents))
    assert forked.agent.rank == simulated.agent.rank


@pytest.mark.parametrize("method", ["async", "abs-async"])
def test_every_tally_reaches_every_process_once(method):
    training = planrl.train_group(
        bandits, 103, agents=3, method=method, period=10, message_size=99, **PROCESSES
    )
    everything = sum(agent.tallies.own for agent in training.agents)
    assert everything[:, 0].sum() == 309
    for agent in training.agents:
        np.testing.assert_allclose(agent.tallies.own + agent.tallies.others, everything, atol=1e-9)


def test_agents_that_have_learned_before_come_back_too():
    def make(rank):
        return car()(rank).learn(130)

    simulated, forked = (
        planrl.train_group(make, 500, agents=2, method="best-of", transport=transport)
        for transport in ("simulated", "processes")
    )
    assert weights(forked.agents[1]) == weights(simulated.agents[1])


def test_messages_larger_than_any_buffer_cross_without_blocking():
    mailboxes, random = Mailboxes(2), np.random.default_rng(0)
    sent = [[random.bytes(size) for size in (0, 2**16, 20_000_001, 5)] for _ in range(2)]
    for payload in sent[0] + sent[1]:
        mailboxes.post(0, 7, memoryview(payload))
    assert mailboxes.in_flight
    received = []
    while len(received) < 8:
        received += mailboxes.receive()
    mailboxes.close()
    assert received == [(0, 7, payload) for payload in sent[0] + sent[1]]


@pytest.mark.parametrize(
    ("make", "settings", "transport"),
    [
        (lake(), {"seconds": 0.05}, "processes"),
        (lake(), {"steps": 100, "method": "mean"}, "simulated"),
        (lake(), {"steps": 5000}, "simulated"),  # async would not repeat itself
        (lake(), {"seconds": 0.001, "network": "ethernet"}, "simulated"),
        (lake(), {"seconds": 0.02, "transport": "threads"}, "threads"),
        (car(), {"steps": 5000, "method": "mean"}, "simulated"),
    ],
)
def test_what_auto_picks(make, settings, transport):
    assert planrl.train_group(make, agents=2, **settings).group.transport == transport


def test_auto_keeps_the_simulated_result_of_a_budget_in_steps():
    chosen, simulated = (
        planrl.train_group(lake(), 5000, agents=2, method="selective", transport=transport)
        for transport in ("auto", "simulated")
    )
    assert chosen.group.transport == "processes"
    assert any(weights(chosen.agent).values())
    assert list(map(weights, chosen.agents)) == list(map(weights, simulated.agents))


def test_auto_does_not_fork_away_from_an_environments_thread(monkeypatch):
    done = threading.Event()

    def make(rank):
        threading.Thread(target=done.wait).start()
        return lake()(rank)

    try:
        assert planrl.train_group(make, seconds=0.02, agents=2).group.transport == "threads"
    finally:
        done.set()
    monkeypatch.setitem(sys.modules, "a_threaded_library", sys)
    assert planrl.train_group(lake(), seconds=0.02, agents=2).group.transport == "threads"


def test_each_process_has_its_own_random_numbers_and_writes_its_files_once(tmp_path):
    def draws():
        np.random.seed(0)  # noqa: NPY002
        with (tmp_path / "log").open("w") as log:
            log.write("heading\n")
            make = lake(lambda rank, count: print(np.random.random(), file=log))  # noqa: NPY002
            planrl.train_group(make, 10, agents=3, method="best-of", judge=id, **PROCESSES)
        return sorted((tmp_path / "log").read_text().split())

    lines = draws()
    assert len(lines) == len(set(lines)) == 31
    assert draws() == lines


def test_ctrl_c_keeps_what_every_process_learned(tmp_path):
    settings = {"agents": 2, "method": "selective", "period": 2000, "message_size": 64}
    kept = {"checkpoint": planrl.Checkpoint(tmp_path / "group.planrl", 0.005), **PROCESSES}
    with pytest.raises(KeyboardInterrupt) as caught:
        planrl.train_group(interrupting(car(), 5000), 100_000, **kept, **settings)
    assert all(4000 <= agent.steps < 100_000 for agent in caught.value.training.agents)
    resumed = planrl.train_group(interrupting(car(), 5000), 100_000, **kept, **settings)
    assert weights(resumed.agent) == weights(planrl.train_group(car(), 100_000, **settings).agent)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def divide():
    return 1 / 0


def refuse():
    raise Unpicklable("this", "that")


@pytest.mark.parametrize("method", ["visit-count", "async"])
@pytest.mark.parametrize(
    ("culprit", "fault", "error", "message"),
    [
        (0, divide, ZeroDivisionError, "division"),
        (2, divide, ZeroDivisionError, "division"),
        (2, refuse, RuntimeError, "Unpicklable: this and that"),
        (1, lambda: os._exit(0), planrl.PlanrlError, "agent 1 exited with status 0"),
        (2, lambda: os.kill(os.getpid(), signal.SIGKILL), planrl.PlanrlError, "agent 2 was killed"),
    ],
)
def test_a_fault_in_one_process_ends_them_all(tmp_path, method, culprit, fault, error, message):
    def hook(rank, count):
        if count == 1 and rank:
            (tmp_path / str(os.getpid())).touch()
        if count == 50 and rank == culprit:
            fault()

    with pytest.raises(error, match=message):
        planrl.train_group(lake(hook), 10**9, agents=3, method=method, period=10, **PROCESSES)
    assert not any(Path("/proc", file.name).exists() for file in tmp_path.iterdir())


def test_an_exception_in_a_worker_keeps_the_work_and_names_its_line(tmp_path):
    def hook(rank, count):
        if rank == 1 and count == 300:
            time.sleep(0.3)
            divide()

    settings = {"agents": 2, "method": "mean", "period": 50, "checkpoint": tmp_path / "x"}
    with pytest.raises(ZeroDivisionError) as caught:
        planrl.train_group(lake(hook), 500, **settings, **PROCESSES)
    assert "return 1 / 0" in str(caught.value.__cause__)
    training = planrl.train_group(lake(hook), 500, **settings, **PROCESSES)
    assert [agent.steps for agent in training.agents] == [500, 500]
    assert training.agent.env.count < 300


def test_a_simulator_that_a_worker_started_ends_with_it(tmp_path):
    def hook(rank, count):
        if rank and count == 1:
            (tmp_path / "id").write_text(str(subprocess.Popen(["sleep", "60"]).pid))

    planrl.train_group(lake(hook), 10, agents=2, **PROCESSES)
    assert has_ended((tmp_path / "id").read_text())


TASK = """
import os, time
import gymnasium

class Lake(gymnasium.Wrapper):
    def __init__(self, fault=None):
        super().__init__(gymnasium.make("FrozenLake-v1"))
        self.fault, self.maker = fault, os.getpid()

    def step(self, action):
        if os.getpid() != self.maker and self.fault == "raise":
            raise KeyError("no such valve")
        if os.getpid() != self.maker and self.fault == "hang":
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(60)
        return super().step(action)
"""


@pytest.mark.usefixtures("users_folder")
def test_the_command_line_picks_processes_and_blames_the_users_line():
    Path("forked_lake.py").write_text(TASK)
    line = "train forked_lake.py:Lake --agents 2 --seconds 0.05 --episodes 1"
    assert printed(line)["transport"] == "processes"
    errors = invoke(f"{line} --env-arg fault=raise", status=2).stderr
    assert "no such valve" in errors
    assert "forked_lake.py:12" in errors


def test_no_worker_outlives_a_parent_that_is_killed(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        f"{TASK}\nimport planrl\n"
        "make = lambda rank: planrl.QLearning(Lake('hang'), 0, rank=rank)\n"
        "planrl.train_group(make, 100, agents=2, transport='processes')"
    )
    parent = start(sys.executable, script)
    worker = int(parent.stdout.readline())
    parent.kill()
    finish(parent)
    assert has_ended(worker)
