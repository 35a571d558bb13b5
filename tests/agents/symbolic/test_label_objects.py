"""Models with no problem file, whose label gives the objects and the static facts."""

import copy
import gc
import itertools
import re
import sys
import types
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import numpy as np
import pytest
from numba.extending import is_jitted

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import Roads

DELIVERY = Text(
    "delivery.pddl",
    """(define (domain delivery) (:types crate letter - parcel parcel house)
      (:predicates (carrying ?p - parcel) (free) (for ?p - parcel ?h - house)
                   (waiting ?p - parcel) (delivered ?p - parcel) (heavy ?c - crate) (seen ?x))
      (:action take :parameters (?p - parcel) :precondition (and (free) (waiting ?p))
        :effect (and (carrying ?p) (not (free)) (not (waiting ?p))))
      (:action give :parameters (?p - parcel ?h - house)
        :precondition (and (carrying ?p) (for ?p ?h))
        :effect (and (delivered ?p) (free) (not (carrying ?p)))))""",
)


class Street(gymnasium.Env):
    """Parcels and their houses along a street, under names that never recur.

    Actions go left, go right, and take or give. The last parcel shows only once another is carried.
    """

    observation_space, action_space = gymnasium.spaces.Discrete(1), gymnasium.spaces.Discrete(3)
    LENGTH = 6

    def __init__(self, most=3):
        self.most = most

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        rng = self.np_random
        tags = rng.integers(10**9, size=rng.integers(2, self.most + 1))
        self.houses = {f"p{tag}": f"h{tag}" for tag in tags}
        names = [*self.houses, *self.houses.values()]
        self.cells = dict(
            zip(names, rng.integers(self.LENGTH, size=len(names)).tolist(), strict=True)
        )
        self.states = dict.fromkeys(list(self.houses)[:-1], "waiting")
        self.cell = self.steps = 0
        return self.observe(), {}

    def observe(self):
        return self.cell, dict(self.cells), dict(self.states), dict(self.houses)

    def step(self, action):
        self.cell, self.steps = min(max(self.cell + (-1, 1, 0)[action], 0), 5), self.steps + 1
        carried = [name for name, state in self.states.items() if state == "carrying"]
        for name in carried or [*self.states] if action == 2 else ():
            if carried and self.cells[self.houses[name]] == self.cell:
                self.states[name] = "delivered"
            elif self.states[name] == "waiting" and self.cells[name] == self.cell:
                self.states = {
                    **dict.fromkeys(self.houses, "waiting"),
                    **self.states,
                    name: "carrying",
                }
                break
        done = set(self.states.values()) == {"delivered"}
        return self.observe(), -1.0, done, self.steps == 40 * self.most, {}


def label(observation):
    _, _, states, houses = observation
    facts = {(state, name) for name, state in states.items()}
    facts |= {("for", name, houses[name]) for name in states}
    return facts | ({("free",)} if "carrying" not in states.values() else set())


def goal(observation):
    return {("delivered", name) for name in observation[2]}


def offset(observation, args):
    return (observation[1][args[-1]] - observation[0],)


def street_model(**functions):
    views = {"take": offset, "give": offset}
    return planrl.SymbolicModel(
        DELIVERY, **{"label": label, "goal": goal, "abstraction": views, **functions}
    )


@pytest.fixture(scope="module")
def postman():
    return planrl.PlanQ(Street(), street_model(), seed=0).learn(4_000)


def lengths(agent, most=3):
    scores = planrl.evaluate(agent, Street(most), episodes=20, seed=1)
    assert scores.terminated.all()
    return scores.lengths.tolist()


def test_skills_carry_over_to_more_objects_than_were_ever_seen(postman):
    before, task = postman.state_dict(), postman.engine.observer.operators
    # No trip to a parcel or a house is longer than the street.
    assert max(lengths(postman, most=12)) <= 12 * 2 * Street.LENGTH
    assert postman.engine.observer.operators is task
    assert all(np.array_equal(before[name], array) for name, array in postman.state_dict().items())


def test_plans_and_costs_use_the_labels_names(postman):
    observation = 0, {"x": 1, "Y": 3}, {"x": "waiting"}, {"x": "y"}
    observation[1]["y"] = 3
    assert postman.plan(observation) == ["(take x)", "(give x y)"]
    assert all(name.split()[1][1:-1].isdigit() for name in postman.costs())
    report = postman.report()
    assert report.operators["give"].tries > 200
    assert report.operators["give"].reliability > 0.9


def test_each_thread_has_objects_of_its_own(postman):
    def play(seed):
        env, actions = Street(3 + seed), []
        for episode in range(3):
            observation, _ = env.reset(seed=10 * seed + episode)
            terminated = truncated = False
            while not (terminated or truncated):
                actions.append(postman.act(observation))
                observation, _, terminated, truncated, _ = env.step(actions[-1])
            assert terminated
        return actions

    def in_new_thread(seed):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(play, seed).result()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(in_new_thread, range(4))) == list(map(in_new_thread, range(4)))


def test_an_agent_is_saved_loaded_and_transferred(postman, tmp_path):
    postman.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", Street(), model=street_model())
    assert loaded.costs() == postman.costs()
    assert loaded.report() == postman.report()
    assert lengths(loaded) == lengths(postman) == lengths(postman.transfer(Street(9)))
    assert lengths(loaded.learn(300))


def test_a_group_learns_though_each_agent_meets_other_names():
    group = planrl.train_group(
        lambda rank: planrl.PlanQ(Street(), street_model(), seed=0, rank=rank),
        agents=2,
        steps=1_000,
    )
    assert lengths(group.agent)


def names_held_by(agent):
    """Return the street's names that the agent can reach, outside any queue of bounded length."""
    # Functions and kernels lead to their modules' globals, which hold what all agents share.
    seen = {id(getattr(module, "__dict__", None)) for module in list(sys.modules.values())}
    pending, names = [agent], set()
    while pending:
        held = pending.pop()
        if isinstance(held, str):
            names.update(re.findall(r"\b[ph]\d{6,}", held))
        elif id(held) not in seen and not isinstance(held, type | types.ModuleType):
            seen.add(id(held))
            if not (is_jitted(held) or (isinstance(held, deque) and held.maxlen)):
                pending += [*gc.get_referents(held), *(held if isinstance(held, dict) else ())]
    return names


def test_memory_does_not_grow_with_the_names(postman, monkeypatch):
    monkeypatch.setattr("planrl.agents.symbolic.facts._REMEMBERED_FACTS", 16)
    monkeypatch.setattr("planrl.agents.planq.repair.recorder._REMEMBERED_STATES", 4)
    agent = copy.deepcopy(postman).learn(200)
    task, episodes = agent.engine.observer.operators, len(agent.history)
    names_met = 4 * (len(agent.learn(2_000).history) - episodes)  # at the least
    assert agent.engine.observer.operators is task
    assert 0 < len(names_held_by(agent)) < names_met / 2


def test_what_is_learned_of_names_that_stay_is_kept():
    env = Roads({"sa": 2, "ag": 2, "sb": 1, "bg": 9, "sg": 7})
    roads = {("road", *road) for road in env.lengths}
    agent = planrl.PlanQ(env, road_model(lambda p: roads | {("at", env.towns[p[0]])}, "g"), seed=0)
    assert env.route_of(agent.learn(3_000)) == "sag"
    assert agent.costs()["(drive s g)"] == pytest.approx(7, abs=0.01)


def road_model(label, destination, **functions):
    domain = """(define (domain roads) (:predicates (at ?t) (road ?from ?to))
        (:action drive :parameters (?from ?to) :precondition (and (at ?from) (road ?from ?to))
          :effect (and (at ?to) (not (at ?from)))))"""
    return planrl.SymbolicModel(
        Text("d.pddl", domain), label=label, goal=lambda _: {("at", destination)}, **functions
    )


class Network(gymnasium.Env):
    """60 towns in a ring, with new short cuts in each episode. An action names the next town."""

    observation_space, action_space = gymnasium.spaces.Discrete(60), gymnasium.spaces.Discrete(60)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        ring = [*itertools.pairwise([*range(60), 0])]
        self.roads = {
            ("road", *pair) for pair in ring + self.np_random.integers(60, size=(150, 2)).tolist()
        }
        self.town = 30
        return self.town, {}

    def step(self, action):
        assert ("road", self.town, action) in self.roads
        self.town = int(action)
        return self.town, -1.0, self.town == 0, False, {}


def test_a_large_network_is_ground_by_its_roads_alone(monkeypatch):
    for limit in ("slots.MOST_UNPRUNED", "labelled_objects._MOST_KEPT"):
        monkeypatch.setattr(f"planrl.agents.symbolic.{limit}", 1_000)
    env = Network()
    skills = {"drive": lambda town, args: int(args[1])}
    agent = planrl.PlanQ(
        env, road_model(lambda t: env.roads | {("at", t)}, 0, skills=skills), seed=0
    )
    sizes = [len(agent.learn(5).engine.observer.operators.schemas) for _ in range(14)]
    assert max(sizes) < 1_300
    assert sizes != sorted(sizes)
    assert agent.report().operators["drive"].success_rate == 1
    assert planrl.evaluate(agent, episodes=2).terminated.all()


def plan_for(*facts, wanted=(("free",),)):
    skills = dict.fromkeys(["take", "give"], lambda observation, args: 0)
    model = street_model(
        label=lambda given: given if type(given) is set else (),
        goal=lambda _: wanted,
        skills=skills,
    )
    agent = planrl.PlanQ(Street(), model, seed=0)
    return agent, agent.plan(set(facts))


def test_types_are_stated_or_follow_from_the_predicates():
    facts = ("free",), ("waiting", "a"), ("heavy", "a"), ("letter", "B"), ("seen", "b"), ("seen", 7)
    agent, plan = plan_for(*facts, ("waiting", "b"), wanted=[("carrying", "b")])
    assert plan == ["(take b)"]
    observer = agent.engine.observer
    observer.show(set(facts))
    observer.python.labeller.python_read()
    assert set(observer.roster.seats) == {("a", "crate"), ("b", "letter"), ("7", "object")}


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        (
            [("house", "a"), ("waiting", "a")],
            r"no type fits a .*: \(house a\) makes it a house, and \(waiting a\) makes it a parcel",
        ),
        ([("for", "a", "a")], "no type fits a"),
        ([("hous", "a")], r"label returned \('hous', 'a'\): .* \(did you mean house\?\)"),
        ([("house", "a", "b")], "takes 1 argument, found 2"),
        ([("for", "a")], "takes 2 arguments, found 1"),
    ],
)
def test_a_fault_in_the_label_is_named(facts, message):
    with pytest.raises(planrl.InputError, match=message):
        plan_for(*facts)


def test_the_agent_goes_on_after_a_faulty_label(postman):
    agent, (observation, _) = copy.deepcopy(postman), Street().reset(seed=3)
    action = agent.act(observation)
    with pytest.raises(planrl.InputError, match="no type fits x"):
        agent.act((0, {}, {"x": "waiting"}, {"x": "x"}))
    assert agent.act(observation) == action


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: planrl.SymbolicModel(DELIVERY, label=label), "needs a goal function"),
        (lambda: planrl.SymbolicModel(DELIVERY, label, goal), "give the functions by name"),
        (lambda: planrl.HSMQ(Street(), street_model()), "HSMQ needs a problem file"),
        (lambda: planrl.OperatorEnv(Street(), street_model(), "take"), "needs a problem file"),
    ],
)
def test_what_needs_a_problem_file_says_so(make, message):
    with pytest.raises(planrl.InputError, match=message):
        make()
