import copy
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.saving import restore, snapshot
from planrl.domains.region_grid.env import RegionGrid
from planrl.experiments.regions import RegionSetup
from planrl.planning import Text
from tests.agents.planq.worlds import EXAMPLES, Corridor, Roads, atoms, example, simple_model

taxi = example("taxi")
SAVED = Path(__file__).parent / "saved"


def assert_same(first, second):
    (first_header, first_arrays), (second_header, second_arrays) = snapshot(first), snapshot(second)
    assert first_header == second_header
    assert first_arrays.keys() == second_arrays.keys()
    for name, array in first_arrays.items():
        assert np.array_equal(array, second_arrays[name]), name


@pytest.mark.parametrize(
    "options",
    [{}, {"classic": True}, {"agent": "hsmq"}, {"encoding": "adjacency"}, {"abstraction": False}],
)
def test_a_resumed_run_equals_an_unbroken_one(options, tmp_path):
    setup = RegionSetup(4, **options)
    unbroken, resumed = setup.make_agent(5).learn(6000), setup.make_agent(5)
    for steps in (0, 1, 37, 162, 300, 1500, 4000):
        resumed.learn(steps, total=6000).save(tmp_path / "agent")
        resumed = planrl.load(tmp_path / "agent", RegionGrid(4), model=setup.model)
    assert_same(unbroken, resumed)


def test_a_loaded_agent_acts_and_reports_alike_and_goes_on_learning(tmp_path):
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4", is_rainy=True), taxi.model, seed=0).learn(2000)
    agent.save(tmp_path / "agent")
    loaded = planrl.load(
        tmp_path / "agent", gymnasium.make("Taxi-v4", is_rainy=True), model=taxi.model
    )
    assert [loaded.act(state) for state in range(500)] == [agent.act(state) for state in range(500)]
    assert (loaded.costs(), loaded.report()) == (agent.costs(), agent.report())
    assert loaded.learn(100).steps == 2100


def test_tile_coded_skills_are_saved_and_shared(tmp_path):
    rooms = example("rooms")

    def make(rank):
        return planrl.PlanQ(rooms.make_env(), rooms.model, seed=0, rank=rank)

    agent = planrl.train_group(make, 8000, agents=2, method="visit-count", period=200).agent
    agent.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", rooms.make_env(), model=rooms.model)
    played = planrl.evaluate(loaded, episodes=30)
    assert played.terminated.mean() > 0.85
    assert played.lengths.tolist() == planrl.evaluate(agent, episodes=30).lengths.tolist()


def test_costs_of_one_problem_do_not_follow_the_skills_into_another():
    def view(place, args):
        return place[2], args[1], place[2] and place[1]

    closed, other = (
        Roads({"sg": 2, "sa": 2, "ag": 2}, closed={"sg"}),
        Roads({"sg": 2, "sa": 2, "ag": 2, "ga": 2}),
    )
    agent = planrl.PlanQ(closed, closed.model(abstraction={"drive": view}), seed=0).learn(2000)
    assert closed.route_of(agent) == "sag"
    assert other.route_of(agent.transfer(other, other.model(abstraction={"drive": view}))) == "sg"


def test_a_model_that_cannot_use_the_skills_is_refused(tmp_path):
    env, path = gymnasium.make("Taxi-v4"), tmp_path / "agent"
    planrl.PlanQ(env, taxi.model, seed=0).learn(50).save(path)
    sources = sorted((EXAMPLES / "taxi").glob("*.pddl"))
    shorter = {"fetch": taxi.view, "deliver": lambda *given: taxi.view(*given)[:2]}
    for views, message in [(shorter, "deliver to be 3 values, found 2"), ({}, "found none")]:
        with pytest.raises(planrl.InputError, match=message):
            planrl.load(
                path, env, model=planrl.SymbolicModel(*sources, taxi.label, taxi.goal, views)
            )
    roads = Roads(dict.fromkeys(["sa", "ab", "bc", "cd", "dg"], 1))
    with pytest.raises(planrl.InputError, match="operators deliver/1 fetch/1, found drive/2"):
        planrl.load(path, roads, model=roads.model())
    with pytest.raises(planrl.InputError, match="model"):
        planrl.load(path, env)


@pytest.mark.parametrize("agent", ["planq", "hsmq"])
def test_no_wild_number_in_a_file_can_reach_outside_an_array(agent):
    setup = RegionSetup(3, agent=agent)
    header, arrays = snapshot(setup.make_agent(0).learn(333))
    refused = 0
    for name, array in arrays.items():
        for wild in (-(2**30), 2**30) if array.dtype.kind == "i" and array.size else ():
            fresh = setup.make_agent(0)
            try:
                restore(fresh, header, {**arrays, name: np.full_like(array, wild)})
            except planrl.InputError:
                refused += 1
            else:
                steps = fresh.steps
                assert fresh.learn(300).steps == steps + 300
    assert refused > 5


def test_agents_saved_in_format_1_still_open():
    env = Roads({"sa": 1, "ag": 20, "sb": 9, "bg": 11})
    agent = planrl.load(SAVED / "roads-planq.v1", env, model=env.model())
    assert (agent.steps, env.route_of(agent)) == (3000, "sbg")
    assert agent.costs() == {f"(drive {a} {b})": miles for (a, b), miles in env.lengths.items()}
    assert agent.report().operators["drive"].tries > 100

    env = Roads({"sa": 2, "ag": 3})
    for name in ("classic", "hsmq"):
        agent = planrl.load(SAVED / f"roads-{name}.v1", env, model=env.model())
        assert planrl.evaluate(agent, episodes=5).mean_length == 5

    tiled = planrl.Tiled(
        lambda place, args: place[::2], planrl.TileCoder([0, 0], [2, 3], tiles=4, tilings=2)
    )
    agent = planrl.load(
        SAVED / "roads-tiled.v1", env, model=env.model(abstraction={"drive": tiled})
    )
    assert planrl.evaluate(agent, episodes=5).mean_length == 5

    agent = planrl.load(
        SAVED / "corridor-hsmq.v1", Corridor(6), model=planrl.Subtask("root", [0, 1])
    )
    assert planrl.evaluate(agent, episodes=5).mean_length == 6


def taxi_with(kind, **arguments):
    return lambda: (gymnasium.make("Taxi-v4"), kind, taxi.model, arguments)


def region_grid():
    return RegionGrid(3), planrl.PlanQ, RegionSetup(3).model, {}


def hand_made():
    return RegionGrid(2), planrl.HSMQ, planrl.Subtask("root", [0, 1, 2]), {}


def labelled_objects():
    env, domain = (
        Roads({"sa": 2, "ag": 3, "sg": 9}),
        """(define (domain roads)
        (:predicates (at ?t) (road ?from ?to))
        (:action drive :parameters (?from ?to) :precondition (and (at ?from) (road ?from ?to))
          :effect (and (at ?to) (not (at ?from)))))""",
    )

    def label(place):
        return {("at", env.towns[place[0]]), *(("road", *road) for road in env.lengths)}

    env.observation_space = gymnasium.spaces.Sequence(gymnasium.spaces.Discrete(100))
    model = planrl.SymbolicModel(Text("d", domain), label=label, goal=lambda place: {("at", "g")})
    return env, planrl.PlanQ, model, {}


@pytest.mark.parametrize(
    "make",
    [
        taxi_with(planrl.PlanQ),
        taxi_with(planrl.PlanQ, classic=True),
        taxi_with(planrl.HSMQ),
        region_grid,
        hand_made,
        labelled_objects,
    ],
)
def test_an_agent_loaded_with_no_environment_plays_as_it_did(make, tmp_path):
    env, kind, model, arguments = make()
    agent = kind(env, model, seed=0, **arguments).learn(1500)
    agent.save(tmp_path / "first")
    planrl.load(tmp_path / "first", model=model).save(tmp_path / "second")
    loaded = copy.deepcopy(planrl.load(tmp_path / "second", model=model))
    observation, _ = env.reset(seed=1)
    assert loaded.act(observation) == agent.act(observation)
    assert loaded.values(observation).tolist() == agent.values(observation).tolist()
    if kind is planrl.PlanQ:
        assert loaded.plan(observation) == agent.plan(observation) != []
        assert (loaded.costs(), loaded.report()) == (agent.costs(), agent.report())
    first, second = (planrl.evaluate(each, env, 5, max_steps=60) for each in (loaded, agent))
    assert first.returns.tolist() == second.returns.tolist()
    for refused in (lambda: loaded.learn(1), lambda: planrl.evaluate(loaded)):
        with pytest.raises(planrl.InputError, match="loaded with no environment"):
            refused()


def test_a_predicate_that_the_label_gave_stays_fluent_with_no_environment(tmp_path):
    actions = """(:action walk :precondition (safe) :effect (done))
        (:action creep :precondition (not (safe)) :effect (done))"""
    model = simple_model(actions, lambda cell: atoms(safe=cell == 0, done=cell == 3), init="(safe)")
    planrl.PlanQ(Corridor(3), model, seed=0).save(tmp_path / "agent")
    assert planrl.load(tmp_path / "agent", model=model).plan(1) == ["(creep)"]


def test_format_1_needs_its_environment():
    with pytest.raises(planrl.InputError, match=r"needs its environment.*format 1"):
        planrl.load(SAVED / "roads-hsmq.v1", model=Roads({"sa": 2, "ag": 3}).model())
