"""`planrl train` and `planrl evaluate`."""

import inspect
import json
import shlex
import sys
from pathlib import Path

import gymnasium
import pytest
from click.testing import CliRunner
from PIL import Image

import planrl
from planrl.commands import main

TAXI = f"'{Path(__file__).parents[2]}/examples/taxi/taxi.py:model'"
TASK = """
import gymnasium

print("a word from the user's module")
made = gymnasium.make("FrozenLake-v1", is_slippery=False)

def make(size=4):
    return gymnasium.make("FrozenLake-v1", map_name=f"{size}x{size}", is_slippery=False)

def broken():
    return 1 / 0

def failing():
    return gymnasium.wrappers.TransformReward(make(), lambda reward: {}["bonus"])

class Lamp(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(1)
    metadata = {"render_modes": ["rgb_array"], "render_fps": None}

    def __init__(self, picture=None):
        self.picture = picture

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0, True, False, {}

    def render(self):
        return self.picture

gymnasium.register("Lamp-v0", Lamp)
"""


@pytest.fixture(autouse=True)
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_task.py").write_text(TASK)
    yield
    sys.modules.pop("own_task", None)
    gymnasium.registry.pop("Lamp-v0", None)


def invoke(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def run(line):
    result = invoke(f"{line} --json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_a_trained_agent_is_scored_and_filmed():
    trained = run("train planrl/MountainCar-v0 --episodes 1 --out car")
    assert (trained["agent"], trained["steps"]) == ("sarsa", 2_000_000)
    played = run("evaluate planrl/MountainCar-v0 car --episodes 2 --gif car.gif")
    assert played["returns"] == [trained["mean_return"]] * 2
    assert played["share_terminated"] == 1
    with Image.open("car.gif") as film:
        assert 50 < film.n_frames <= played["mean_episode_length"] + 1 < 140
    assert "already holds" in invoke("train planrl/MountainCar-v0 --out car").stderr


def test_every_setting_of_a_learner_is_an_option():
    options = {option.name for option in main.get_command(None, "train").params}
    for kind in planrl.QLearning, planrl.Sarsa, planrl.PlanQ, planrl.HSMQ:
        assert inspect.signature(kind).parameters.keys() - options <= {"seed", "rank"}
    layers = '[{"low": -3, "high": 3}, {"subsets": [[2, 3]], "tilings": 9}]'
    settings = f"--initial-weight 2 --tiles 3,3,5,5 --tilings 2 --features '{layers}'"
    saved = run(f"train CartPole-v1 --steps 9 --episodes 1 {settings}")["saved"]
    settings = planrl.load(saved).settings()
    first, second = settings["features"]
    assert (settings["initial_weight"], first["low"], second["subsets"]) == (2, [-3] * 4, [[2, 3]])
    assert (first["tiles"], second["tilings"]) == ([3, 3, 5, 5], 2)


def test_a_python_environment_is_filmed():
    run("train CliffWalking-v1 --compile --episodes 1 --out cliff")
    summary = invoke("evaluate CliffWalking-v1 cliff/agent.planrl --gif cliff.gif").stdout
    assert "mean -13.000" in summary
    with Image.open("cliff.gif") as film:
        assert film.n_frames == 14


@pytest.mark.parametrize(
    ("env", "shortest"),
    [
        ("own_task:made --agents 2", 6),
        ("own_task.py:make --env-arg size=8 --compile --steps 200000", 14),
        ("FrozenLake-v1 --env-arg is_slippery=False --env-arg map_name=4x4", 6),
    ],
)
def test_the_users_own_environment_is_found(env, shortest):
    trained = run(f"train --steps 10000 {env}")
    assert (trained["agent"], trained["mean_episode_length"]) == ("q", shortest)


@pytest.mark.parametrize("env", ["own_task:make", "own_task:made"])
def test_an_environment_is_filmed_though_its_maker_takes_no_render_mode(env):
    run(f"train {env} --steps 10000 --out lake")
    run(f"evaluate {env} lake --gif lake.gif")
    with Image.open("lake.gif") as film:
        assert film.n_frames == 7


def test_pictures_may_hold_any_kind_of_number():
    run("train own_task:Lamp-v0 --steps 1 --out lamp")
    line = "evaluate own_task:Lamp lamp --gif lamp.gif --env-arg picture="
    for red in "[[[255,0,0]]]", "[[[1.0,0,0]]]", "[[[255.0,0,0]]]":
        run(line + red)
        with Image.open("lamp.gif") as film:
            assert film.convert("RGB").getpixel((0, 0)) == (255, 0, 0)
    assert "rows of RGB pixels, found None" in invoke(line + "None").stderr


def test_a_model_brings_planq():
    trained = run(f"train Taxi-v4 --model {TAXI} --steps 3000 --out taxi")
    assert (trained["agent"], trained["mean_return"] > 7) == ("planq", True)
    assert run(f"evaluate Taxi-v4 taxi --model {TAXI}")["mean_return"] == trained["mean_return"]
    assert "model" in invoke("evaluate Taxi-v4 taxi").stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train Taxi-v9", "cannot make Taxi-v9"),
        ("train Pendulum-v1", "continuous"),
        ("train nowhere:env", "No module named 'nowhere'"),
        ("train nowhere.py:env", "no such file"),
        ("train own_task:typo", "has no attribute 'typo'"),
        ("train own_task:broken", "own_task.py:11"),
        ("train own_task:failing", "own_task.py:14"),
        ("train own_task", "as in own_task:make_env"),
        ("train own_task:gymnasium", "expected an environment"),
        ("train own_task:made --env-arg size=8", "takes no --env-arg"),
        ("train Taxi-v4 --env-arg rainy", "expected NAME=VALUE"),
        ("train Taxi-v4 --agent planq", "needs a --model"),
        ("train Taxi-v4 --model own_task:made", "expected a SymbolicModel"),
        ("train Taxi-v4 --lambda 0.5", "--lambda is for"),
        ("train Taxi-v4 --classic", "--classic is for --agent planq, not q"),
        ("train CartPole-v1 --tiles 4x4", "--tiles: expected whole numbers"),
        ("train CartPole-v1 --tiles 4,4", "expected tiles for 4 dimensions"),
        ("train CartPole-v1 --features '{\"tile\": 3}'", "--features: expected a JSON object"),
        ("train Taxi-v4 --alpha 7", "alpha must be"),
        ("evaluate Taxi-v4 nothing", "cannot read nothing"),
        ("evaluate Taxi-v4 own_task.py", "own_task.py is damaged"),
        ("evaluate own_task.py Taxi-v4", "name the environment first"),
        ("evaluate Taxi-v4 nothing --gif own_task.py", "ends in .gif"),
    ],
)
def test_bad_input_is_named_with_status_2(line, message):
    result = invoke(line)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_slip_in_a_compiled_environment_is_bad_input(tmp_path):
    (tmp_path / "slip.py").write_text(
        "import gymnasium, planrl\n"
        "env = planrl.CompiledEnv(\n"
        "    lambda state, parameters, rng: None,\n"
        "    lambda state, action, parameters, rng: (state[5], False),\n"
        "    gymnasium.spaces.Discrete(2), 2)\n"
    )
    result = CliRunner().invoke(main, ["train", f"{tmp_path / 'slip.py'}:env"])
    assert result.exit_code == 2
    assert "out of bounds (in a compiled function" in result.stderr
