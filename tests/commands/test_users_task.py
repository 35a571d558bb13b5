"""`train` and `evaluate` learn and score the very task that the user wrote."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.parallel.helpers import invoke, printed

pytestmark = pytest.mark.usefixtures("users_folder")

WORLD = """
import gymnasium
from gymnasium.utils import EzPickle

def note(word):
    with open("journal", "a") as file:
        print(word, file=file)

class Ladder(gymnasium.Env, EzPickle):
    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(2)

    def __init__(self, breaks=False):
        EzPickle.__init__(self)
        self.top, self.rung, self.breaks, self.is_open = 2, 0, breaks, True
        note("open")

    def reset(self, *, seed=None, options=None):
        self.rung = self.steps = 0
        return 0, {}

    def step(self, action):
        assert self.is_open and not self.breaks
        self.rung, self.steps = max(0, self.rung + 2 * action - 1), self.steps + 1
        return self.rung, -1.0, self.rung == self.top, self.steps == 30, {}

    def close(self):
        self.is_open = False
        note("close")

ladder = Ladder()
ladder.top = 4
"""
TASK = """
import gymnasium, planrl
from planrl.planning import Text
from ladder_world import ladder

env = gymnasium.wrappers.TransformReward(ladder, lambda reward: reward + 10 * (ladder.rung == 4))
def same():
    return env

model = planrl.SymbolicModel(
    Text("d", "(define (domain d) (:predicates (up)) (:action climb :effect (up)))"),
    Text("p", "(define (problem p) (:domain d) (:init) (:goal (up)))"),
    label=lambda observation: {("up",)} if ladder.rung == 4 else set(),
)
"""


@pytest.fixture
def ladder():
    Path("ladder_world.py").write_text(WORLD)
    Path("ladder_task.py").write_text(TASK)


def is_all_closed():
    words = Path("journal").read_text().split()
    return words.count("open") == words.count("close") > 0


@pytest.mark.parametrize("name", ["ladder_task.py:env", "ladder_task:same"])
@pytest.mark.parametrize("model", ["", "--model ladder_task.py:model"])
def test_closures_labels_and_later_settings_stay_with_their_object(ladder, name, model):
    # Four steps up at -1 each, and 10 at the top.
    options = "--steps 1500 --episodes 2 --agents 2 --runs 3 --processes 2 --out o"
    assert printed(f"train {name} {model} {options}")["scores"]["return"]["runs"] == [6, 6, 6]
    assert printed(f"evaluate {name} o {model} --episodes 2")["returns"] == [6, 6]
    assert is_all_closed()


@pytest.mark.parametrize(
    ("options", "status"),
    [("--runs 2", 0), ("--lambda 0.5", 2), ("--env-arg breaks=true --runs 2 --processes 2", 2)],
)
def test_environments_are_closed_however_the_command_ends(options, status):
    Path("ladder_world.py").write_text(WORLD.partition("ladder = ")[0])
    invoke(f"train ladder_world.py:Ladder --steps 100 --episodes 1 {options}", status)
    assert is_all_closed()


NOISY = """
import random
import gymnasium, numpy as np

{shared}

class Dice:
    def __init__(self):
        self.roll = np.random.RandomState(1).normal

class Noisy(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(1)

    def __init__(self):
        self.own, self.dice = np.random.default_rng(), Dice()
        self.space = gymnasium.spaces.Box(0, 1, (), seed=3)

    def reset(self, *, seed=None, options=None):
        return 0, {{}}

    def step(self, action):
        return 0, {reward}, True, False, {{}}
"""


@pytest.mark.parametrize(
    ("shared", "reward"),
    [
        ("np.random.seed(0)", "np.random.normal()"),
        ("random.seed(0)", "random.random()"),
        ("SHARED = np.random.default_rng(0)", "SHARED.normal()"),
        ("", "self.own.normal() + self.np_random.normal()"),
        ("", "self.dice.roll()"),
        ("", "self.space.sample()"),
    ],
)
def test_runs_are_independent_and_repeatable_whatever_generator_is_used(shared, reward):
    Path("noisy.py").write_text(NOISY.format(shared=shared, reward=reward))
    one, two = (
        printed(f"train noisy.py:Noisy --steps 5 --episodes 1 --runs 3 --processes {n} --out o{n}")
        for n in (1, 2)
    )
    returns = one["scores"]["return"]["runs"]
    assert len(set(returns)) == 3
    assert two["scores"]["return"]["runs"] == returns
    assert printed("evaluate noisy.py:Noisy o2 --episodes 1")["returns"] == returns[:1]


@pytest.mark.parametrize("name", ["Noisy", "env"])
def test_a_run_in_a_helper_process_is_the_same_run(name):
    source = NOISY.format(shared="import os, time", reward="self.wait() or self.own.normal()")
    waiting = """
    def wait(self):
        open(f"process-{os.getpid()}", "w").close()
        while sum(name.startswith("process-") for name in os.listdir()) < 2:
            time.sleep(0.01)

env = Noisy()
"""
    Path("noisy.py").write_text(source + waiting)
    two, one = (
        printed(f"train noisy.py:{name} --steps 5 --episodes 1 --runs 2 --processes {count}")
        for count in (2, 1)
    )
    assert two["scores"] == one["scores"]


def test_an_object_drawn_at_random_is_one_task_for_all_runs():
    source = NOISY.format(
        shared="PRIZE = random.random() + np.random.default_rng().random()", reward="PRIZE"
    )
    Path("noisy.py").write_text(f"{source}\nenv = Noisy()")
    runs = printed("train noisy.py:env --steps 5 --runs 3 --processes 1")["scores"]["return"][
        "runs"
    ]
    assert len(set(runs)) == 1


ENDLESS = """
import gymnasium, planrl

def step(state, action, parameters, rng):
    return 2.0 * action, False

env = planrl.CompiledEnv(lambda state, parameters, rng: None, step, gymnasium.spaces.Discrete(1), 2)
"""


def test_an_endless_task_gets_a_reward_per_step_and_a_curve():
    Path("endless.py").write_text(ENDLESS)
    output = invoke("train endless.py:env --steps 20000 --episodes 2").stdout
    assert "reward per step  2\n" in output
    saved = json.loads(Path("runs/endless-env-1/results.json").read_text())
    assert (saved["results"]["reward_per_step"], saved["results"]["share_cut"]) == (2, 1)
    ((line,),) = (panel.values() for panel in saved["panels"].values())
    assert line["y_label"] == "reward per step"
    assert all(0 <= y <= 2 for y in line["y"][1:])
    assert line["y"][-1] == pytest.approx(2, abs=0.2)


def test_a_forgotten_argument_is_pointed_out():
    invoke("train FrozenLake-v1 --env-arg is_slippery=false --steps 10 --episodes 1 --out o")
    assert "--env-arg is_slippery=false" in invoke("evaluate FrozenLake-v1 o --episodes 1").stderr


def test_an_exit_in_the_environment_is_not_success():
    Path("noisy.py").write_text(NOISY.format(shared="import sys", reward="sys.exit()"))
    assert "SystemExit" in invoke("train noisy.py:Noisy", status=2).stderr


def test_a_maker_is_imported_once_and_the_saved_run_has_a_scripts_task():
    source = NOISY.format(shared="np.random.seed(7); print('imported')", reward="self.prize")
    maker = "def make():\n    env = Noisy()\n    env.prize = np.random.random()\n    return env"
    Path("noisy.py").write_text(f"{source}\n{maker}")
    result = invoke("train noisy.py:make --steps 5 --episodes 1 --runs 2 --processes 1 --json")
    assert result.stderr.count("imported") == 1
    first, second = json.loads(result.stdout)["scores"]["return"]["runs"]
    assert first == np.random.RandomState(7).random() != second


def test_a_fault_in_closing_costs_no_results():
    Path("noisy.py").write_text(NOISY.format(shared="", reward=3) + "    close = None")
    result = invoke("train noisy.py:Noisy --steps 5 --json")
    assert (json.loads(result.stdout)["mean_return"], "did not close" in result.stderr) == (3, True)
