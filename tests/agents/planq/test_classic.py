"""The thesis' learner. The literal weights are those that release 0.1.0 learns from each seed."""

import lzma
import math
from pathlib import Path

import numpy as np
import pytest

import planrl
from planrl.domains.region_grid.env import RegionGrid
from planrl.experiments.regions import RegionSetup
from tests.agents.planq import format_2_tasks as tasks
from tests.agents.planq.worlds import Corridor, Roads, atoms, simple_model

SAVED = Path(__file__).parent / "saved"
FINISH = "(:action finish :precondition (safe) :effect (done))"
OUT = "(:action out :effect (safe))"
ALWAYS = {"finish": lambda atoms, args: True}


def classic(env, model):
    return planrl.PlanQ(env, model, seed=0, classic=True)


def weights(agent):
    (table,) = agent.knowledge()
    return table.weights[: len(table)].tolist()


def figures(agent):
    return len(weights(agent)), math.fsum(weights(agent)), agent.planning.plans


def roads_with_invariant():
    env = Roads({"sa": 3, "ag": 3})
    return env, env.model(
        label=lambda place: set() if place[2] else {("at", env.towns[place[0]])},
        invariant={"drive": lambda atoms, args: True},
    )


def roads_with_dead_end():
    env = Roads({"sa": 1, "sg": 4, "sb": 2, "bs": 1})
    return env, env.model()


def corridor_with_failures():
    model = simple_model(FINISH + "(:action recover :effect (safe))", safe_from(1))
    return Corridor(5, start=1), model


def corridor_that_outlasts_its_goal():
    return Corridor(300), simple_model(FINISH, lambda cell: atoms(safe=True, done=cell > 2))


def corridor_too_long_for_one_attempt():
    return Corridor(300), simple_model(FINISH, lambda cell: atoms(safe=True, done=cell == 300))


def corridor_with_a_given_skill(skill=lambda cell, args: 1):
    return Corridor(5), simple_model(OUT + FINISH, safe_from(2), skills={"out": skill})


def safe_from(first):
    return lambda cell: atoms(safe=cell >= first, done=cell == 5)


class Recorder:
    """A skill that goes right, and keeps what it is told."""

    def __init__(self):
        self.starts, self.transitions = [], []

    def __call__(self, cell, args):
        return 1

    def begin_attempt(self, cell, args):
        self.starts.append(cell)

    def learn(self, transition):
        self.transitions.append(transition)


@pytest.mark.parametrize(
    ("planner", "expected"),
    [
        ("greedy", (1193, 168.5987278208696, 477)),
        ("astar", (1193, 168.5987278208696, 477)),
        ("graphplan", (1194, 169.12590052828546, 408)),
    ],
)
def test_the_region_grid_gives_the_released_weights(planner, expected):
    agent = RegionSetup(6, classic=True, planner=planner).make_agent(1)
    assert figures(agent.learn(20_000)) == expected


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (tasks.taxi_views, (1015, 3.8948762966188037, 23)),
        (tasks.roads_classic, (15, 13.194209194972911, 452)),
        (tasks.orchard_labelled, (33, 14.04298611657686, 349)),
        (roads_with_invariant, (18, 15.532991543642773, 379)),
        (roads_with_dead_end, (24, 4.959901255160993, 182)),
        (corridor_with_failures, (10, 6.5339578221165, 406)),
        (corridor_that_outlasts_its_goal, (6, 4.945727708948515, 330)),
        (corridor_too_long_for_one_attempt, (85, 0.0, 4)),
        (corridor_with_a_given_skill, (6, 3.248794869746768, 406)),
    ],
)
def test_python_models_give_the_released_weights(task, expected):
    assert figures(classic(*task()).learn(3000)) == expected


def test_acting_between_bursts_changes_nothing_that_is_learned():
    agent = classic(*roads_with_invariant())
    for _ in range(30):
        agent.learn(100, total=3000)
        agent.act((0, 0, 0)), agent.values((0, 1, 1)), agent.plan((1, 1, 0))
    assert figures(agent) == (18, 15.532991543642773, 379)


def test_a_run_resumed_in_mid_plan_gives_the_released_weights(tmp_path):
    setup = RegionSetup(6, classic=True, planner="graphplan")
    agent = setup.make_agent(1)
    for steps in (0, 1, 37, 962, 4000, 15_000):
        agent.learn(steps, total=20_000).save(tmp_path / "agent")
        agent = planrl.load(tmp_path / "agent", RegionGrid(6), model=setup.model)
    assert figures(agent) == (1194, 169.12590052828546, 408)


@pytest.mark.parametrize("name", ["roads-classic.v1", "roads-classic.v2.xz"])
def test_older_formats_play_report_and_go_on_learning(name, tmp_path):
    data = (SAVED / name).read_bytes()
    (tmp_path / "agent").write_bytes(lzma.decompress(data) if name.endswith("xz") else data)
    env, model = tasks.roads_classic()
    agent = planrl.load(tmp_path / "agent", env, model=model)
    assert agent.report().operators["drive"].tries > 800
    assert planrl.evaluate(agent, episodes=2).lengths.tolist() == [5, 5]
    assert planrl.evaluate(agent.learn(100), episodes=2).lengths.tolist() == [5, 5]


def test_skills_transfer_to_a_larger_grid():
    agent = RegionSetup(3, classic=True).make_agent(0).learn(60_000)
    moved = agent.transfer(RegionGrid(8), RegionSetup(8).model)
    assert weights(moved) == weights(agent)
    # A trip crosses at most 14 regions, each in well under 15 steps.
    assert planrl.evaluate(moved, episodes=1, max_steps=2100).mean_return >= 10


def test_the_report_names_the_one_road_that_is_closed():
    env = Roads({"sa": 1, "ag": 2}, closed=("ag",))
    drive = classic(env, env.model()).learn(3000).report().operators["drive"]
    assert (drive.tries, drive.failures) == (30, {"out of time": 15})
    assert drive.never_succeeded == ("(drive a g)",)


def test_a_given_skill_learns_from_its_own_steps_at_a_cost_of_one():
    skill = Recorder()
    classic(*corridor_with_a_given_skill(skill)).learn(2)
    found = [(t.observation, t.next_observation, t.cost, t.succeeded) for t in skill.transitions]
    assert (skill.starts, found) == ([0], [(0, 1, 1, False), (1, 2, 1, True)])


@pytest.mark.parametrize(
    ("task", "kind"), [(tasks.roads_tiled, "tiled"), (tasks.floor_spatial, "spatial")]
)
def test_other_kinds_of_skill_learn_in_the_classic_loop(task, kind):
    agent = classic(*task()).learn(3000)
    operators = agent.report().operators.values()
    assert all(each.skill == kind and each.success_rate > 0.5 for each in operators)
    assert planrl.evaluate(agent, episodes=10).terminated.all()


@pytest.mark.parametrize(("is_told", "starts"), [(False, [50, 0]), (True, [50])])
def test_only_an_agent_that_was_never_told_takes_a_jump_for_a_reset(is_told, starts):
    skill = Recorder()
    model = simple_model(
        FINISH, lambda cell: atoms(safe=True), invariant=ALWAYS, skills={"finish": skill}
    )
    agent = classic(Corridor(100), model)
    if is_told:
        agent.reset()
    for cell in [*range(50, 60), 0]:
        agent.act(cell)
    assert skill.starts == starts


def test_an_actor_finishes_an_operator_that_it_finds_under_way():
    agent = classic(*roads_with_invariant()).learn(3000)
    assert agent.plan((0, 1, 2)) == ["(drive a g)"]


def test_a_query_knows_which_operator_has_left_its_preconditions_behind():
    agent = classic(*roads_with_invariant()).learn(3000)
    agent.act((0, 0, 0))
    assert agent.plan((0, 1, 1)) == ["(drive s a)", "(drive a g)"]


def test_values_are_the_q_values_and_a_mask_leaves_the_next_best_action():
    agent = classic(*corridor_with_failures()).learn(3000)
    assert np.allclose(agent.values(1), [-1, 0.9**3], atol=1e-6)
    assert (agent.act(1), agent.act(1, mask=[1, 0]), agent.act(1)) == (1, 0, 1)


def test_a_goal_with_no_plan_from_the_start_is_an_error():
    agent = classic(Corridor(3), simple_model(FINISH, lambda cell: set()))
    with pytest.raises(planrl.UnsolvableError, match=r"no plan reaches the goal \(done\)"):
        agent.learn(1)
