"""Groups with a process for each agent."""

import gzip
import importlib
import multiprocessing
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

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="these look into /proc"),
    pytest.mark.filterwarnings("error:the work stays in one process"),
]

PROCESSES = {"transport": "processes"}


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setattr(resolve, "core_count", lambda: 2)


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
    simulated, spread = (
        planrl.train_group(car(), 2000, transport=transport, **settings)
        for transport in ("simulated", "processes")
    )
    assert list(map(weights, simulated.agents)) == list(map(weights, spread.agents))
    assert spread.agent.rank == simulated.agent.rank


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

    simulated, spread = (
        planrl.train_group(make, 500, agents=2, method="best-of", transport=transport)
        for transport in ("simulated", "processes")
    )
    assert weights(spread.agents[1]) == weights(simulated.agents[1])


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
        (lake(), {"seconds": 0.001, "network": "ethernet"}, "simulated"),
        (lake(), {"seconds": 0.02, "transport": "threads"}, "threads"),
        (car(), {"steps": 5000, "method": "mean"}, "simulated"),
    ],
)
def test_what_auto_picks(make, settings, transport):
    assert planrl.train_group(make, agents=2, **settings).group.transport == transport


@pytest.mark.parametrize(
    "settings",
    [
        {"agents": 2, "method": "selective"},
        {"agents": 2},
        {"agents": 3, "schedule": "uniform"},
        {"agents": 3, "method": "abs-async", "schedule": "exponential"},
    ],
)
def test_auto_keeps_the_simulated_result_of_a_budget_in_steps(settings):
    chosen, simulated = (
        planrl.train_group(lake(), 5000, transport=transport, **settings)
        for transport in ("auto", "simulated")
    )
    assert chosen.group.transport == "processes"
    assert any(weights(chosen.agent).values())
    assert list(map(weights, chosen.agents)) == list(map(weights, simulated.agents))


@pytest.mark.parametrize("cores", [1, 2])
def test_an_asynchronous_run_resumes_to_the_simulated_result(tmp_path, monkeypatch, cores):
    """A compiled task resumes exactly, so it is sent to processes as a Python one would be."""
    expected = planrl.train_group(car(), 20_000, agents=2).agents
    kept = {"agents": 2, "checkpoint": planrl.Checkpoint(tmp_path / "x", 0.005)}
    monkeypatch.setattr(resolve, "gains_from_processes", lambda *given: True)
    with pytest.raises(KeyboardInterrupt) as caught:
        planrl.train_group(interrupting(car(), 5000), 20_000, **kept)
    assert caught.value.training.steps < 20_000
    monkeypatch.setattr(resolve, "gains_from_processes", lambda *given: cores > 1)
    resumed = planrl.train_group(interrupting(car(), 5000), 20_000, **kept)
    assert list(map(weights, resumed.agents)) == list(map(weights, expected))


def test_work_that_cannot_be_sent_stays_in_one_process_and_says_why():
    ticks, maker = (tick for tick in range(10**6)), os.getpid()
    with pytest.warns(RuntimeWarning, match="one process.*cannot pickle 'generator'"):
        training = planrl.train_group(lake(lambda rank, count: next(ticks)), 2000, agents=2)
    assert (training.group.transport, next(ticks)) == ("simulated", 4000)

    def make(rank):
        if os.getpid() != maker:
            raise OSError("the port is taken")
        return lake()(rank)

    with pytest.warns(RuntimeWarning, match="one process.*the port is taken"):
        training = planrl.train_group(make, 10, agents=2, **PROCESSES)
    assert [agent.steps for agent in training.agents] == [10, 10]


@pytest.mark.parametrize("held", [threading.current_thread, lambda: multiprocessing.Pipe()[0]])
def test_an_environment_that_was_made_with_a_thread_or_a_pipe_stays_with_it(held):
    envs = [gymnasium.make("FrozenLake-v1") for _ in range(2)]
    envs[1].held = held()
    with pytest.warns(RuntimeWarning, match="one process.*cannot pickle"):
        planrl.train_group(lambda rank: planrl.QLearning(envs[rank], 0, rank=rank), 2000, agents=2)


SETTINGS = """
import sqlite3
PRIZE, RANK, database = 0, None, sqlite3.connect(":memory:")

def prize():
    return PRIZE + database.execute("select ?", [RANK]).fetchone()[0]
"""
SCRIPT = """
import functools, itertools, os, sys, threading
from concurrent.futures import ThreadPoolExecutor
import gymnasium, planrl, settings
import numpy as np

print("the script begins")
settings.PRIZE = int(sys.argv[1])
os.sched_getaffinity = lambda process: {0, 1}
sys.modules["torch"] = sys
np.random.seed(0)
lock, serials = threading.Lock(), itertools.count()

@functools.cache
def hundred():
    return 100

class Lever(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)

    def __init__(self):
        self.thread = ThreadPoolExecutor(1)
        self.pay = self.thread.submit(settings.prize).exception() and settings.prize()
        self.pay += hundred() * next(serials) + np.random.random()

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        with lock:
            return 0, self.thread.submit(float, self.pay).result(), True, False, {}

    def close(self):
        print("closed")

def make_agent(rank):
    settings.RANK = rank
    return planrl.QLearning(gymnasium.make("Lever-v0", disable_env_checker=True), rank=rank)

gymnasium.register("Lever-v0", "__main__:Lever")
training = planrl.train_group(make_agent, agents=2, seconds=0.01, method="best-of")
pays = [round(float(agent.history.returns[0]), 3) for agent in training.agents]
print(training.group.transport, pays)
"""


def test_a_script_needs_no_guard_and_its_workers_see_what_it_has_set(tmp_path):
    (tmp_path / "settings.py").write_text(SETTINGS)
    (tmp_path / "job.py").write_text(SCRIPT)
    status, output, errors = finish(start(sys.executable, tmp_path / "job.py", 20))
    assert status == 0, errors
    # With the seed 0, NumPy's first numbers are 0.549 and 0.715.
    assert output.splitlines() == ["the script begins", "closed", "processes [20.549, 121.715]"]


def test_a_workers_output_goes_where_the_callers_does(capsys):
    planrl.train_group(
        lake(lambda rank, count: rank and print("é", count)), 2, agents=2, **PROCESSES
    )
    assert capsys.readouterr().out == "é 1\né 2\n"


@pytest.mark.parametrize(
    ("transport", "culprit"), [("processes", 1), ("threads", 1), ("simulated", 0)]
)
def test_a_stuck_step_cannot_hold_off_sigterm(monkeypatch, transport, culprit):
    monkeypatch.setattr("planrl.experiments.signals.GRACE_SECONDS", 0.05)
    monkeypatch.setattr("planrl.parallel.processes._FAILING_SECONDS", 0.05)
    caller = os.getpid()

    def hook(rank, count):
        if (rank, count) == (culprit, 30):
            os.kill(caller, signal.SIGTERM)
            time.sleep(1000)

    with pytest.raises(KeyboardInterrupt) as caught:
        planrl.train_group(lake(hook), 100, agents=2, method="mean", period=10, transport=transport)
    assert 20 <= caught.value.training.agent.steps <= 30
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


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


def test_a_compressed_log_stays_in_one_process_and_can_be_read(tmp_path):
    with (
        gzip.open(tmp_path / "log", "wt") as log,
        pytest.warns(RuntimeWarning, match="one process"),
    ):
        planrl.train_group(lake(lambda rank, count: log.write("x")), 10, agents=2, **PROCESSES)
    assert gzip.decompress((tmp_path / "log").read_bytes()) == b"x" * 20


def test_a_file_that_has_been_closed_keeps_no_work_in_one_process():
    with Path(__file__).open() as file:
        make = lake(lambda rank, count: file.closed)
    assert planrl.train_group(make, 10, agents=2, **PROCESSES).group.transport == "processes"


@pytest.fixture
def module_of(tmp_path, monkeypatch):
    """Return a function that writes a module of the user's and imports it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def write(source):
        Path("users_own.py").write_text(source)
        return importlib.import_module("users_own")

    yield write
    sys.modules.pop("users_own", None)


def test_a_worker_does_not_overwrite_the_log_that_a_module_opens(module_of):
    own = module_of("import csv\nfile = open('log', 'w', 1)\nrows = csv.writer(file)")
    own.rows.writerow(["heading"])
    with own.file, pytest.warns(RuntimeWarning, match="one process.*would overwrite log"):
        planrl.train_group(lake(lambda *step: own.rows.writerow("x")), 10, agents=2, **PROCESSES)
    assert Path("log").read_text().split() == ["heading"] + ["x"] * 20


def test_an_import_inside_a_function_gives_the_module_as_the_caller_has_it(module_of, capsys):
    own = module_of("PRIZE = 0\nclass Wall: ...")
    own.PRIZE, wall = 7, own.Wall()

    def hook(rank, count):
        from users_own import PRIZE, Wall

        print(PRIZE, isinstance(wall, Wall))

    planrl.train_group(lake(hook), 1, agents=2, **PROCESSES)
    assert capsys.readouterr().out.splitlines() == ["7 True"] * 2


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
        self.fault, self.maker = fault, int(os.environ.setdefault("MAKER", str(os.getpid())))

    def step(self, action):
        if os.getpid() != self.maker and self.fault == "raise":
            raise KeyError("no such valve")
        if os.getpid() != self.maker and self.fault == "hang":
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(60)
        return super().step(action)
"""


@pytest.mark.usefixtures("users_folder")
def test_the_command_line_picks_processes_and_blames_the_users_line(monkeypatch):
    monkeypatch.setenv("MAKER", str(os.getpid()))
    Path("faulty_lake.py").write_text(TASK)
    line = "train faulty_lake.py:Lake --agents 2 --seconds 0.05 --episodes 1"
    assert printed(line)["transport"] == "processes"
    errors = invoke(f"{line} --env-arg fault=raise", status=2).stderr
    assert "no such valve" in errors
    assert "faulty_lake.py:12" in errors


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
