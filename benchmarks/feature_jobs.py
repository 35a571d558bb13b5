"""The jobs that features.py times. The last release imports this file too."""

import copy
import functools
import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

import planrl
import planrl.envs
from planrl.experiments.regions import RegionSetup

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
sys.path.append(str(EXAMPLES / "taxi"))


class Job(NamedTuple):
    name: str
    size: int  # 0 if it has none
    unit: str
    prepare: Callable[[int], Callable[[], object]]  # from a size to the work that is timed
    is_in_release: bool = False
    is_each: bool = True  # whether the time is divided by the size


def lazily(module, name):
    """Return a function of a module that only this release can import."""
    return lambda *args, **options: getattr(import_module(module), name)(*args, **options)


inventory, floor = lazily("learner_tasks", "inventory"), lazily("map_worlds", "Floor")
vault, noisy_taxi = lazily("repair_worlds", "Vault"), lazily("planq_variables", "Taxi")
taxi, cart_pole, car = (
    functools.partial(gymnasium.make, name)
    for name in ("Taxi-v4", "CartPole-v1", "planrl/MountainCar-v0")
)
taxi_table = functools.cache(lambda: planrl.compile_table(taxi()))


class Dials(gymnasium.Env):
    """Turn three dials at once, until all show 4. It does next to no work of its own."""

    observation_space = spaces.MultiDiscrete([5, 5, 5])

    def __init__(self, has_parts):
        self.has_parts = has_parts
        self.action_space = spaces.MultiDiscrete([3, 3, 3]) if has_parts else spaces.Discrete(27)

    def reset(self, *, seed=None, options=None):
        self.dials = [0, 0, 0]
        return self.dials, {}

    def step(self, action):
        turns = action.tolist() if self.has_parts else (action // 9, action // 3 % 3, action % 3)
        self.dials = [(dial + turn) % 5 for dial, turn in zip(self.dials, turns, strict=True)]
        return self.dials, -1.0, self.dials == [4, 4, 4], False, {}


def q_learning(make_env, *arguments, **options):
    return lambda: planrl.QLearning(make_env(*arguments, **options), seed=0)


def sarsa(make_env, **options):
    return lambda: planrl.Sarsa(make_env(), seed=0, **options)


def regions(**options):
    return lambda: RegionSetup(40, **options).make_agent(0)


def on_taxi(kind=planrl.PlanQ, has_views=True):
    model = copy.copy(import_module("taxi").model)
    model.abstraction = model.abstraction if has_views else {}
    return kind(taxi(), model, seed=0)


def in_own_model(world, **changes):
    return planrl.PlanQ(world, world.model(**changes), seed=0)


def in_labelled_world(name):
    labels = import_module("planq_labels")
    world, domain, operators = {
        "house": (labels.House(), labels.HOUSE, ["take", "drop", "open", "unlock", "pass", "look"]),
        "wilderness": (labels.Wilderness(), labels.wilderness_domain(), labels.RECIPES),
    }[name]
    return planrl.PlanQ(world, world.model(domain, operators), seed=0)


def with_own_skill():
    model = import_module("planq_worlds").reach_model(
        lambda dials: dials == [4, 4, 4], skills={"go": lambda dials, args: 13}
    )
    return planrl.PlanQ(Dials(has_parts=False), model, seed=0)


def on_floor(side=25):
    return planrl.PlanQ(floor(side), import_module("map_worlds").errand(), seed=0)


def learning(name, steps, make_agent, is_in_release=False, **options):
    def prepare(steps):
        return functools.partial(make_agent().learn, steps, **options)

    return Job(name, steps, "steps", prepare, is_in_release)


def asking(name, make_agent, ask, is_in_release=False):
    """ask(agent, observation, info) is timed at the first observations of 50 episodes."""

    def prepare(calls):
        agent = make_agent().learn(3000)
        starts = [agent.env.reset(seed=seed) for seed in range(50)] * (calls // 50)
        return lambda: [ask(agent, *start) for start in starts]

    return Job(name, 500, "calls", prepare, is_in_release)


def batches(make_agent, count):
    agent = make_agent().learn(100_000)
    some = [agent.env.reset(seed=seed)[0] for seed in range(100)]
    return functools.partial(agent.act_batch, np.array(some * (count // 100)))


def evaluating(make_agent, episodes):
    return functools.partial(planrl.evaluate, make_agent().learn(200_000), episodes=episodes)


def history(steps):
    return functools.partial(getattr, q_learning(taxi_table)().learn(steps), "history")


def filing(action, weights):
    """Save or load an agent in which every weight has been learned."""
    tiles = planrl.TileCoder(tiles=[9, weights // 270], tilings=10)
    agent = sarsa(car, features=tiles)()
    table = agent.knowledge()[0].weights
    table[:] = np.random.default_rng(0).random(len(table))
    agent.save("agent")
    return {
        "save": lambda: agent.save("agent"),
        "load": lambda: planrl.load("agent", agent.env),
        "load alone": lambda: planrl.load("agent"),
    }[action]


def filing_planq(action, steps):
    agent = on_taxi().learn(steps)
    agent.save("agent")
    env = [agent.env] if action == "load" else []
    return lambda: planrl.load("agent", *env, model=agent.model)


def pddl_files(kind, size):
    """Write a problem of this size, and return the names of the two files."""
    planning = import_module("planning")
    domain, problem = {
        "courier": (planning.COURIER, planning.courier(2 * size, size)),
        "fuel": (planning.FUELLED_COURIER, planning.courier(2 * size, size, fuel=size)),
    }[kind]
    Path("domain.pddl").write_text(domain)
    Path("problem.pddl").write_text(problem)
    return "domain.pddl", "problem.pddl"


def planning(name, kind, is_in_release=False):
    def prepare(size):
        return functools.partial(planrl.plan, *pddl_files(kind, size))

    return Job(name, 4, "parcels", prepare, is_in_release, is_each=False)


def command(text, size=0, unit="steps", is_in_release=True, before=lambda size: None):
    """`before` writes the files that the command reads, and N in `text` stands for the size."""

    def prepare(size):
        before(size)
        Path("examples").symlink_to(EXAMPLES)
        words = [str(size) if word == "N" else word for word in text.split()]
        program = [sys.executable, "-c", "from planrl.commands import main; main()"]
        return lambda: subprocess.run([*program, *words], check=True, capture_output=True)

    return Job(f"`{text}`", size, unit, prepare, is_in_release, is_each=False)


def whole(name, size, unit, prepare, argument, is_in_release=False):
    return Job(name, size, unit, functools.partial(prepare, argument), is_in_release, is_each=False)


def go_on(agent):
    """A callback that costs nothing itself."""


COMPILED = [
    learning("`QLearning`, Taxi's table", 200_000, q_learning(taxi_table), True),
    learning("the same, with a callback", 200_000, q_learning(taxi_table), callback=go_on),
    learning("`QLearning`, inventory", 200_000, q_learning(inventory)),
    learning("the same, with masks", 200_000, q_learning(inventory, masked=True)),
    learning("`Sarsa`, Mountain Car", 100_000, sarsa(car), True),
    learning("`PlanQ`, region grid", 20_000, regions(), True),
    learning("classic `PlanQ`", 100_000, regions(classic=True), True),
    learning("`HSMQ`", 100_000, regions(agent="hsmq"), True),
]
PYTHON = [
    learning("`QLearning`, Taxi", 3000, q_learning(taxi), True),
    learning("Taxi, with a callback", 3000, q_learning(taxi), callback=go_on),
    learning("`QLearning`, dials", 10_000, q_learning(Dials, has_parts=False), True),
    learning("dials, `MultiDiscrete` actions", 10_000, q_learning(Dials, has_parts=True)),
    learning("`Sarsa`, CartPole", 3000, sarsa(cart_pole), True),
    learning("`HSMQ`, Taxi", 3000, lambda: on_taxi(planrl.HSMQ), True),
    learning("`PlanQ`, Taxi", 3000, on_taxi, True),
    learning("`Select`, Taxi as a tuple", 3000, lambda: in_own_model(noisy_taxi())),
    learning("`Select`, 20 more variables", 3000, lambda: in_own_model(noisy_taxi(["noise"] * 20))),
    learning("`PlanQ`, vault", 3000, lambda: in_own_model(vault())),
    learning("repair: vault, an operator missing", 3000, lambda: in_own_model(vault(), take=None)),
    learning("`Spatial`, a floor of 25 x 25", 500, on_floor),
    learning("a user's skill, dials", 3000, with_own_skill),
    learning("objects from the label, house", 2000, lambda: in_labelled_world("house")),
    learning("numbers from the label, wilderness", 2000, lambda: in_labelled_world("wilderness")),
]
CALLS = [
    asking("`QLearning.act`", q_learning(taxi), lambda agent, seen, _: agent.act(seen), True),
    asking(
        "`act` with a mask",
        q_learning(taxi),
        lambda agent, seen, info: agent.act(seen, info["action_mask"]),
    ),
    asking("`QLearning.values`", q_learning(taxi), lambda agent, seen, _: agent.values(seen)),
    asking("`Sarsa.act`", sarsa(cart_pole), lambda agent, seen, _: agent.act(seen), True),
    asking("`PlanQ.act`, a new episode", on_taxi, lambda agent, seen, _: agent.act(seen), True),
    asking("`PlanQ.values`", on_taxi, lambda agent, seen, _: agent.values(seen)),
    asking("`learn(1)`", q_learning(taxi_table), lambda agent, *_: agent.learn(1, 10**9), True),
    Job(
        "`QLearning.act_batch`", 2000, "states", functools.partial(batches, q_learning(taxi_table))
    ),
    Job("`Sarsa.act_batch`", 2000, "states", functools.partial(batches, sarsa(car))),
    Job(
        "`evaluate`, Mountain Car", 100, "episodes", functools.partial(evaluating, sarsa(car)), True
    ),
]
WHOLE = [
    Job("`history`, Taxi's table", 200_000, "steps", history, is_each=False),
    whole("`save`", 2430, "weights", filing, "save", True),
    whole("`load`", 2430, "weights", filing, "load", True),
    whole("`load` with no environment", 2430, "weights", filing, "load alone"),
    whole("`save`, large", 100_000, "weights", filing, "save", True),
    whole("`load`, large", 100_000, "weights", filing, "load", True),
    whole("`load`, PlanQ on Taxi", 3000, "steps", filing_planq, "load", True),
    whole("PlanQ with no environment", 3000, "steps", filing_planq, "load alone"),
    planning("`plan`, a courier", "courier", True),
    planning("`plan`, with numeric fuel", "fuel"),
]
COMMANDS = [
    command("--help"),
    command(
        "plan domain.pddl problem.pddl", 4, "parcels", before=lambda n: pddl_files("courier", n)
    ),
    command(
        "plan domain.pddl problem.pddl --json",
        4,
        "with fuel",
        False,
        lambda n: pddl_files("fuel", n),
    ),
    command("planq --nr N", 40, "regions a side"),
    command("parallel --agents 1 --domain pole --steps N", 2_000_000),
    command("train Taxi-v4 --steps N --out run", 20_000),
    command("train Taxi-v4 --compile --steps N --out run", 200_000),
    command("train examples/compiled_env.py:env --steps N --out run", 100_000),
    command("train Taxi-v4 --model examples/taxi/taxi.py:model --steps N --out run", 3000),
    command(
        "evaluate Taxi-v4 agent --episodes N",
        100,
        "episodes",
        before=lambda _: q_learning(taxi_table)().learn(200_000).save("agent"),
    ),
]
SECTIONS = {
    "A step of learning, compiled": COMPILED,
    "A step of learning, in Python": PYTHON,
    "Each call, state or episode": CALLS,
    "Whole calls": WHOLE,
    "Commands": COMMANDS,
}
