import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import planrl
from planrl.commands import main
from planrl.domains.region_grid.encodings import successor
from planrl.domains.region_grid.env import FORWARD, LEFT, RIGHT, RegionGrid
from planrl.experiments.regions import RegionSetup
from planrl.planning import Text

STEP = {0: (0, -1), 1: (1, 0), 2: (0, 1), 3: (-1, 0)}


def move(pose, action, cells):
    x, y, heading = pose
    if action != FORWARD:
        return x, y, (heading + {LEFT: -1, RIGHT: 1}[action]) % 4
    x, y = np.clip([x + STEP[heading][0], y + STEP[heading][1]], 0, cells - 1)
    return int(x), int(y), heading


def planq(*options):
    result = CliRunner().invoke(main, ["planq", "--json", *map(str, options)])
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_robot_moves_and_is_paid_as_the_thesis_says():
    env, rng = RegionGrid(nr=3, ng=2), np.random.default_rng(0)
    observation, goals = env.reset(seed=0)[0].tolist(), set()
    for action in rng.choice([LEFT, RIGHT, FORWARD, FORWARD], 5000):
        after, reward, terminated, truncated, _ = env.step(action)
        x, y, heading, *goal = after.tolist()
        assert (x, y, heading) == move(observation[:3], action, 6)
        assert reward == ([x // 2, y // 2] == observation[3:])
        assert (goal != observation[3:]) == reward
        assert not terminated | truncated
        observation = after.tolist()
        goals.add(tuple(goal))
    assert len(goals) == 9


def test_fewest_steps_agree_with_breadth_first_search():
    env = RegionGrid(nr=3, ng=2)
    for start in itertools.product(range(6), range(6), range(4)):
        layer, steps, distances = {start}, 0, {}
        while len(distances) < 9:
            for x, y, _ in layer:
                distances.setdefault((x // 2, y // 2), steps)
            layer, steps = {move(pose, a, 6) for pose in layer for a in range(3)}, steps + 1
        for goal, distance in distances.items():
            assert not distance or env.fewest_steps([*start, *goal]) == distance


@pytest.mark.parametrize("nr", [6, 40])
def test_two_thousand_steps_suffice_whatever_the_size(nr):
    setup = RegionSetup(nr)
    assert all(setup.optimality(setup.make_agent(seed).learn(2000)) >= 0.95 for seed in range(10))


def test_a_half_explored_table_makes_no_detours_through_other_regions():
    """Its best known ways often cross a border, which spoils the plan and may undo a step."""
    setup = RegionSetup(6, 10)
    agents = (setup.make_agent(seed).learn(1500) for seed in range(5))
    assert np.median([setup.optimality(agent, trips=50) for agent in agents]) > 0.8


def test_an_untrained_agent_scores_badly():
    setup = RegionSetup(6)
    assert setup.optimality(setup.make_agent(0)) < 0.4


@pytest.mark.parametrize("planner", ["graphplan", "greedy", "pyperplan"])
def test_the_classic_learner_keeps_to_one_direction_with_any_planner(planner):
    # Zigzags would score about 0.89.
    assert (
        planq("--nr", 16, "--classic", "--steps", 100_000, "--planner", planner)["optimality"]
        > 0.96
    )


def test_the_adjacency_encoding_learns():
    # Most of these trips are too long to search, and zigzags would score about 0.97.
    assert planq("--nr", 30, "--encoding", "adjacency")["optimality"] > 0.99


@pytest.mark.parametrize(
    ("options", "enough", "too_few"),
    [
        (["--agent", "q"], 2_430_000, 607_500),
        (["--agent", "hsmq"], 152_400, 38_100),
        (["--no-abstraction"], 121_500, 121_500),
    ],
)
@pytest.mark.slow
def test_the_rivals_learn_a_small_grid_but_need_more_steps_for_a_larger(options, enough, too_few):
    assert planq("--nr", 3, "--steps", enough, *options)["optimality"] > 0.9
    assert planq("--nr", 8, "--steps", too_few, *options)["optimality"] < 0.6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--agent q --nr 1000", "100,000,000,000,000 states"),
        ("--no-abstraction --nr 1000", "GB"),
        ("--encoding adjacency --nr 1000", "3,996,000 operators"),
        ("--nr 1", "--nr"),
        ("--steps -5", "--steps"),
        ("--planner magic", "magic"),
        ("--agent q --classic", "--classic"),
        ("--agents 2 --method max", "can only be added"),
    ],
)
def test_senseless_options_are_refused(options, message):
    result = CliRunner().invoke(main, ["planq", *options.split()])
    assert result.exit_code == 2
    assert message in result.stderr


def test_out_holds_pictures_and_the_same_result(tmp_path):
    assert (
        planq("--steps", 300, "--out", tmp_path)["optimality"]
        == planq("--steps", 300)["optimality"]
    )
    for name in ("curve", "policy-north", "policy-east", "policy-south", "policy-west"):
        assert len(Image.open(tmp_path / f"{name}.png").getcolors(1 << 24)) > 10


def test_one_seed_gives_one_result_whatever_the_hash_seed_and_when_interpreted():
    def run(hash_seed, interpreted):
        command = [
            sys.executable,
            "-Wignore",
            "-c",
            "from planrl.commands import main; main()",
            "planq",
        ]
        environment = {**os.environ, "PYTHONHASHSEED": hash_seed, "NUMBA_DISABLE_JIT": interpreted}
        output = subprocess.check_output(
            [*command, "--nr=2", "--steps=200", "--json"], env=environment
        )
        return json.loads(output)["optimality"]

    assert (
        run("1", "0")
        == run("2", "1")
        != planq("--nr", 2, "--steps", 200, "--seed", 1)["optimality"]
    )


@pytest.mark.parametrize(
    ("options", "steps"),
    [
        (["--ng", 12], 600),
        (["--classic"], 4000),
        (["--agent", "hsmq", "--nr", 3], 6000),
        (["--agent", "q", "--nr", 2], 5000),
    ],
)
def test_four_agents_learn_more_than_one_from_the_same_steps(options, steps):
    alone = planq(*options, "--steps", steps, "--runs", 5, "--processes", 1)
    group = ["--agents", 4, "--method", "visit-count", "--period", 50]
    together = planq(*options, *group, "--steps", steps, "--runs", 5, "--processes", 1)
    assert together["optimality"] > alone["optimality"] + 0.1


def test_skills_carry_over_to_a_larger_grid():
    small, large = RegionSetup(3), RegionSetup(60)
    agent = small.make_agent(0).learn(3000).transfer(RegionGrid(60), large.model)
    assert large.optimality(agent) > 0.99


def test_a_python_model_learns_exactly_what_the_compiled_one_does():
    setup, described = RegionSetup(4), successor(4)
    python_model = planrl.SymbolicModel(
        described.domain,
        Text("problem", described.problem),
        label=lambda o: {("x", f"n{o[0] // 5}"), ("y", f"n{o[1] // 5}")},
        goal=lambda o: {("x", f"n{o[3]}"), ("y", f"n{o[4]}")},
        abstraction=dict.fromkeys(
            ["north", "east", "south", "west"], lambda o, args: (o[0] % 5, o[1] % 5, o[2])
        ),
    )
    compiled = setup.make_agent(3).learn(1500).knowledge()[0]
    python = planrl.PlanQ(RegionGrid(4), python_model, seed=3).learn(1500).knowledge()[0]
    assert np.array_equal(compiled.events, python.events)
    assert np.array_equal(compiled.own, python.own)
