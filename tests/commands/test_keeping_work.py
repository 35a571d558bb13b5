"""What a command has learned is kept, and is resumed only on the same task."""

import json
import os
import runpy
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import gymnasium
import pytest
from PIL import Image

import planrl
from planrl.commands.session import Session
from planrl.domains.grid_map import ROOMS
from planrl.experiments import runner, training
from planrl.experiments.folders import Folder
from planrl.experiments.signals import stop_signals
from tests.parallel.helpers import CLI, ROOT, car, invoke, printed, run

pytestmark = pytest.mark.usefixtures("users_folder")

TASK = """
import os, pathlib, signal, time
import gymnasium, numpy
from levers_rules import BEST

class Levers(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(2)
    steps, prize = 0, None

    def __init__(self, limit=None):
        self.fee = float(numpy.loadtxt("fee.txt"))
        with open("log.txt", "a") as log:
            print(len(pathlib.Path("log.txt").read_text()), file=log)

    def reset(self, *, seed=None, options=None):
        self.prize = self.prize or float(pathlib.Path("prize.txt").read_text())
        return 0, {}

    def step(self, action):
        self.steps += 1
        if self.steps == int(os.environ.get("MISHAP_AT", 0)):
            for name in os.environ["MISHAP"].split():
                signal.raise_signal(getattr(signal, name))
        # A group looks for signals by the clock, and so needs time to stop before its end.
        if 0 < int(os.environ.get("MISHAP_AT", 0)) < self.steps:
            time.sleep(0.002)
        return 0, self.prize * (action == BEST) - self.fee, True, False, {}
"""
TRAIN = "train levers.py:Levers --steps 1000 --episodes 20"


@pytest.fixture(autouse=True)
def levers(users_folder, monkeypatch):
    files = {"levers.py": TASK, "levers_rules.py": "BEST = 1", "fee.txt": "1", "prize.txt": "8"}
    for name, text in files.items():
        Path(name).write_text(text)
    monkeypatch.setattr(training, "_WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setattr("planrl.commands.session.load_plots", lambda: NoPlots)


class NoPlots:
    draw = staticmethod(lambda path, panels: None)


@pytest.fixture
def mishap(monkeypatch):
    def schedule(step, what=""):
        monkeypatch.setenv("MISHAP_AT", str(step))
        monkeypatch.setenv("MISHAP", what)

    return schedule


def test_with_no_out_each_agent_gets_a_new_folder():
    for number in 1, 2:
        result = invoke(f"{TRAIN} --json")
        folder = Path("runs", f"levers-Levers-{number}")
        assert json.loads(result.stdout)["saved"] == str(folder / "agent.planrl")
        assert str(folder) in result.stderr
        assert printed(f"evaluate levers.py:Levers {folder}")["mean_return"] == 7


def test_a_refused_command_leaves_no_folder():
    invoke(f"{TRAIN} --alpha 7", status=2)
    assert not Path("runs").exists()


@pytest.mark.parametrize("step", [300, 1010], ids=["learning", "scoring"])
@pytest.mark.parametrize(
    ("what", "status"), [("SIGINT", 130), ("SIGTERM SIGTERM", 143), ("SIGHUP", 129), ("bug", 2)]
)
def test_a_stopped_run_keeps_its_agent_and_goes_on(mishap, step, what, status):
    mishap(step, what)
    assert "go on with --out runs/levers-Levers-1 --resume" in invoke(TRAIN, status).stderr
    mishap(0)
    assert min(step, 1000) - 1 <= printed("evaluate levers.py:Levers runs/levers-Levers-1")["steps"]
    mishap(1000, "bug")  # which a run that began again would meet
    assert printed(f"{TRAIN} --out runs/levers-Levers-1 --resume")["mean_return"] == 7
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_a_forked_worker_can_still_be_terminated():
    with stop_signals(deferred=True):
        if not (worker := os.fork()):
            signal.raise_signal(signal.SIGTERM)
            os._exit(0)
        assert os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]) == -signal.SIGTERM


def test_results_are_saved_before_they_are_printed(monkeypatch):
    def closed_pipe(*arguments):
        raise BrokenPipeError

    monkeypatch.setattr(Session, "show", closed_pipe)
    with pytest.raises(BrokenPipeError):
        invoke(f"{TRAIN} --out o")
    assert json.loads(Path("o/results.json").read_text())["results"]["mean_return"] == 7


def test_a_notebooks_backend_does_not_stop_the_plot(tmp_path):
    old = ROOT / "tests/experiments/format-1"
    status, _, errors = run(*CLI, "plot", old, "--out", tmp_path / "x.png", MPLBACKEND="inline?")
    assert status == 0, errors
    assert Image.open("x.png").width > 500


def test_an_agent_that_cannot_be_saved_fails_the_command_and_is_rescued(monkeypatch, tmp_path):
    def save_elsewhere_only(agent, path):
        if path.name == "agent.planrl":
            raise planrl.InputError("No space left on device")
        agent.save(path)

    with monkeypatch.context() as patch:
        patch.setattr(runner, "save", save_elsewhere_only)
        patch.setattr(tempfile, "tempdir", str(tmp_path))
        result = invoke(f"{TRAIN} --out o --json", status=2)
    assert (json.loads(result.stdout)["saved"], "No space left" in result.stderr) == (None, True)
    (rescued,) = tmp_path.glob("rescued-*")
    assert printed(f"evaluate levers.py:Levers {rescued}")["mean_return"] == 7
    assert Path(printed(f"{TRAIN} --out o --resume")["saved"]).exists()


def test_a_folder_and_a_checkpoint_have_one_owner():
    with Folder("o").claimed({}, resume=True):
        assert "in use by another job" in invoke(f"{TRAIN} --out o --resume", status=2).stderr
    with planrl.Checkpoint("x").claimed(), pytest.raises(planrl.InputError, match="in use"):
        planrl.train_group(car(), 10, checkpoint="x")
    invoke(f"{TRAIN} --out o")


def test_an_infinite_argument_can_be_resumed():
    for _ in "begun", "resumed":
        invoke(f"{TRAIN} --env-arg limit=-Infinity --out o --resume")


EDITS = [
    ("levers.py", TASK.replace("- self.fee", "")),
    ("levers_rules.py", "BEST = 0"),
    ("fee.txt", "2"),
    ("prize.txt", "9"),
]


@pytest.mark.parametrize(("name", "text"), EDITS, ids=[name for name, _ in EDITS])
@pytest.mark.parametrize("finished", [False, True])
def test_work_is_not_resumed_on_a_changed_task(mishap, name, text, finished):
    mishap(0 if finished else 300, "SIGINT")
    invoke(f"{TRAIN} --out o", 0 if finished else 130)
    mishap(0)
    before = {path: path.read_bytes() for path in Path("o").iterdir()}
    Path(name).write_text(text)
    assert f"{name} has changed" in invoke(f"{TRAIN} --out o --resume", status=2).stderr
    assert {path: path.read_bytes() for path in Path("o").iterdir()} == before
    invoke(f"{TRAIN} --out o --resume --accept-changes")
    invoke(f"{TRAIN} --out o --resume")


def test_a_comment_or_a_move_changes_no_task(tmp_path_factory, monkeypatch):
    invoke(f"{TRAIN} --out o")
    Path("levers_rules.py").write_bytes(b"\xef\xbb\xbf# The second lever.\r\nBEST  =  1\r\n")
    monkeypatch.chdir(shutil.copytree(".", tmp_path_factory.mktemp("moved") / "project"))
    invoke(f"{TRAIN} --out o --resume")
    Path("fee.txt").write_text("2")
    invoke(f"{TRAIN} --out o --resume", status=2)


def test_a_map_is_known_by_what_it_holds():
    line = "parallel --domain grid-low --steps 100 --agents 1 --out o --resume --map"
    shutil.copy(ROOMS, "a.png")
    invoke(f"{line} a.png")
    invoke(f"{line} {shutil.copy(ROOMS, 'b.png')}")
    Image.open(ROOMS).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("b.png")
    assert "--map has changed" in invoke(f"{line} b.png", status=2).stderr


def test_a_missing_agent_is_learned_again():
    first = printed(f"{TRAIN} --out o")
    Path("o/agent.planrl").unlink()
    assert printed(f"{TRAIN} --out o --resume")["scores"] == first["scores"]
    assert Path("o/agent.planrl").exists()


@pytest.fixture
def train_levers(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)

    def train(**options):
        import levers

        try:
            return planrl.train_group(
                lambda rank: planrl.QLearning(levers.Levers(), seed=0, rank=rank),
                1000,
                checkpoint=planrl.Checkpoint("group.planrl", **options),
            )
        finally:
            del sys.modules["levers"], sys.modules["levers_rules"]

    return train


@pytest.mark.parametrize(("name", "text"), EDITS, ids=[name for name, _ in EDITS])
def test_train_group_stops_on_sigterm_and_checks_the_files(train_levers, mishap, name, text):
    mishap(300, "SIGTERM")
    with pytest.raises(KeyboardInterrupt) as caught:
        train_levers()
    assert 300 <= caught.value.training.steps < 1000
    mishap(0)
    Path(name).write_text(text)
    with pytest.raises(planrl.InputError, match=f"{name} has changed"):
        train_levers()
    assert train_levers(accept_changes=True).steps == 1000


def test_train_group_checks_what_was_read_before_it_was_called():
    shutil.copytree(ROOT / "examples/taxi", "taxi")

    def train(**arguments):
        model = runpy.run_path("taxi/taxi.py")["model"]
        env = gymnasium.make("Taxi-v4", **arguments)
        planrl.train_group(lambda rank: planrl.PlanQ(env, model, seed=0), 20, checkpoint="x")

    train(), train()
    with pytest.raises(planrl.InputError, match=r"not Taxi-v4\(is_rainy=True\)"):
        train(is_rainy=True)
    problem = Path("taxi/problem.pddl")
    problem.write_text(problem.read_text().replace("(:objects", "(:objects spare "))
    with pytest.raises(planrl.InputError, match="began with PDDL"):
        train()


def test_a_judge_that_fails_costs_no_learning():
    options = {"agents": 2, "method": "best-of", "checkpoint": "x"}
    with pytest.raises(ZeroDivisionError):
        planrl.train_group(car(), 500, judge=lambda agent: 1 / 0, **options)

    def make(rank):
        agent = car()(rank)
        agent.advance = lambda steps, total: 1 / (steps == 0)
        return agent

    assert planrl.train_group(make, 500, judge=lambda agent: agent.rank, **options).agent.rank == 1
