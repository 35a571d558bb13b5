"""What users get wrong in a model, and what they are told."""

import itertools

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import EXAMPLES, Corridor, Roads, atoms, example, simple_model

taxi = example("taxi")
CLOCK = itertools.count()
BEFORE_REPAIRS = 240  # steps


def learn(steps=300, **functions):
    env = Roads({"sa": 2, "ag": 2})
    return planrl.PlanQ(env, env.model(**functions), seed=0).learn(steps)


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"label": lambda place: {("att", "s")}}, r"predicate att .*did you mean at"),
        ({"label": lambda place: {("at", "s" if place[0] == 0 else "mars")}}, "object mars"),
        ({"label": lambda place: {("at", "s", "a")}}, "takes 1 argument, found 2"),
        ({"label": lambda place: None}, "label must return a set of atoms, found None"),
        ({"goal": lambda place: {("not", "at", "s")}}, "only atoms that hold"),
        ({"abstraction": {"drive": lambda place, args: (object(),)}}, "drive needs whole numbers"),
        ({"label": {("at", "s")}}, "must be functions"),
        ({"goal": lambda place: {("at", "venus")}}, "goal returned .* object venus"),
        ({"abstraction": {"driv": lambda place, args: ()}}, r"operator driv \(did you mean drive"),
        ({"invariant": {"fly": lambda atoms, args: True}}, "invariant: undeclared operator fly"),
        ({"abstraction": lambda place, args: ()}, "must map operators' names"),
        (
            {"abstraction": {"drive": lambda place, args: (0.5,)}},
            "drive needs whole numbers.*Tiled",
        ),
        ({"abstraction": {"drive": lambda place, args: (np.nan,)}}, "drive needs whole numbers"),
        ({"abstraction": {"drive": lambda place, args: None}}, "returned None"),
        (
            {
                "abstraction": {
                    "drive": planrl.Tiled(lambda p, a: (0, 1), planrl.TileCoder([0], [1]))
                }
            },
            "drive must return 1 numbers",
        ),
        (
            {"label": lambda place: {("at", "s")} if place[0] == 0 else {("road", "g", "s")}},
            "road is static",
        ),
    ],
)
def test_a_fault_in_the_model_is_named(functions, message):
    with pytest.raises(planrl.InputError, match=message):
        learn(**functions)


def test_a_goal_with_no_plan_is_named():
    with pytest.raises(planrl.UnsolvableError, match=r"goal \(at a\) \(at s\) when .* \(at s\)"):
        learn(goal=lambda place: {("at", "s"), ("at", "a")})


def test_continuous_observations_need_an_abstraction():
    model = simple_model("(:action finish :effect (done))", lambda observation: set())
    with pytest.raises(planrl.InputError, match=r"finish needs whole numbers.*observation\[1\]"):
        planrl.PlanQ(gymnasium.make("CartPole-v1"), model, seed=0).learn(100)
    with pytest.raises(planrl.InputError, match="Box"):
        planrl.PlanQ(gymnasium.make("Pendulum-v1"), model)


@pytest.mark.parametrize(
    "functions",
    [
        {"label": lambda place: [["AT", "sag"[place[0]].upper()]]},
        {"label": lambda place: (("at", town) for town in "sag"[place[0]])},
        {"label": lambda place: {("at", town): town == "sag"[place[0]] for town in "sag"}},
        {
            "invariant": {
                "drive": lambda atoms, args: ("road", *args) in atoms and ("at", args[0]) in atoms
            }
        },
        {"abstraction": {"drive": lambda place, args: map(int, place)}},
        {"abstraction": {"Drive": lambda place, args: np.array(place)}},
        {"abstraction": {"drive": lambda place, args: [*map(float, place), args]}},
        {"abstraction": {"drive": lambda place, args: place[0] * 10 + place[2]}},
    ],
)
def test_answers_may_come_in_any_reasonable_form(functions):
    assert planrl.evaluate(learn(**functions), episodes=1).lengths == [4]


@pytest.mark.parametrize("stated", ["", "(destination red)"])
def test_a_label_may_give_atoms_that_no_operator_changes(stated):
    domain = """(define (domain taxi) (:predicates (waiting ?s) (riding) (destination ?s) (served))
      (:action fetch :parameters (?s) :precondition (waiting ?s)
        :effect (and (riding) (not (waiting ?s))))
      (:action deliver :parameters (?s) :precondition (and (riding) (destination ?s))
        :effect (served)))"""
    problem = f"""(define (problem p) (:domain taxi) (:objects red green yellow blue)
      (:init {stated}) (:goal (served)))"""

    def label(observation):
        ((_, destination),) = goal = taxi.goal(observation)
        served = {"served"} if goal == taxi.label(observation) else set()
        return taxi.label(observation) | {("destination", destination)} | served

    views = taxi.model.abstraction
    model = planrl.SymbolicModel(Text("d", domain), Text("p", problem), label, abstraction=views)
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4"), model, seed=0).learn(3000)
    assert planrl.evaluate(agent).lengths.max() <= 18


@pytest.mark.parametrize("agent_type", [planrl.PlanQ, planrl.HSMQ])
@pytest.mark.parametrize("place", ["label", "goal", "abstraction", "invariant"])
def test_an_exception_in_the_model_surfaces_and_loses_nothing(agent_type, place):
    env, armed = Roads({"sa": 2, "ag": 2}), []

    def guarded(name, function):
        def call(*arguments):
            if name == place and armed:
                raise armed.pop()
            return function(*arguments)

        return call

    model = env.model(
        label=guarded("label", lambda place: {("at", env.towns[place[0]])}),
        goal=guarded("goal", lambda place: {("at", "g")}),
        abstraction={"drive": guarded("abstraction", lambda place, args: place)},
        invariant={"drive": guarded("invariant", lambda atoms, args: ("at", args[0]) in atoms)},
    )
    agent = agent_type(env, model, seed=0).learn(1)
    armed.append(KeyError("the user's"))
    with pytest.raises(KeyError, match="the user's"):
        agent.learn(100)
    assert planrl.evaluate(agent.learn(2000), episodes=1).lengths == [4]


def test_the_report_names_the_precondition_that_breaks():
    report = planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=0).learn(3000).report()
    deliver = report.operators["deliver"]
    assert deliver.most_broken == "(riding)"
    assert round(deliver.tries * (1 - deliver.success_rate)) == sum(deliver.failures.values())
    assert 5 < deliver.mean_length < 20
    assert report.warnings() == []
    # Each of the three wrong stands is worth a try or two, and no more.
    assert deliver.failures["(riding) broke"] <= 12
    assert "(riding) broke" in str(report)


def test_the_report_names_an_effect_that_is_never_achieved():
    model = simple_model(
        "(:action finish :effect (and (done) (safe) (not (lit))))",
        lambda cell: atoms(done=cell == 3, lit=True),
        predicates="(done) (safe) (lit)",
    )
    report = planrl.PlanQ(Corridor(3), model, seed=0).learn(BEFORE_REPAIRS).report()
    assert report.warnings() == [
        "finish: never achieved (safe) (not (lit)), but brings about (done); check its effects"
    ]


@pytest.mark.parametrize("rainy", [False, True])
def test_the_report_tells_a_coarse_abstraction_from_a_random_world(rainy):
    def forgets_the_column(observation, args):
        return taxi.view(observation, args)[::2]

    sources = sorted((EXAMPLES / "taxi").glob("*.pddl"))
    views = {"fetch": taxi.view, "deliver": forgets_the_column}
    model = planrl.SymbolicModel(*sources, taxi.label, taxi.goal, views)
    report = (
        planrl.PlanQ(gymnasium.make("Taxi-v4", is_rainy=rainy), model, seed=0)
        .learn(20_000)
        .report()
    )
    assert [name for name, found in report.operators.items() if found.merges_states] == ["deliver"]
    assert "under action" in report.warnings()[-1]


@pytest.mark.parametrize(
    ("functions", "warning"),
    [
        ({"goal": lambda place: set()}, "no operator has run"),
        ({"goal": lambda place: {("at", "a")}}, "with no end of the episode"),
        (
            {"abstraction": {"drive": lambda place, args: next(CLOCK)}},
            "hardly ever recur",
        ),
        (
            {"label": lambda place: set() if place[2] else {("at", "sag"[place[0]])}},
            "loses (at ?from) before",
        ),
    ],
)
def test_the_report_warns_of_common_slips(functions, warning):
    assert warning in str(learn(2000, **functions).report())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: planrl.Tiled(len, ([0], [1])), "TileCoder"),
        (lambda: planrl.Tiled(len, planrl.TileCoder([0], [1]), gamma=1), "below 1"),
        (lambda: planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, alpha=0.5), "only classic"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(make, message):
    with pytest.raises(planrl.InputError, match=message):
        make()


class KeyDoor(Corridor):
    """Start at cell 3. The key lies at 0, and with it the door after cell 5 opens."""

    def reset(self, **options):
        self.key = False
        return (super().reset(**options)[0], False), {}

    def step(self, action):
        cell, *rest = super().step(0 if action and self.cell == 5 and not self.key else action)
        self.key |= cell == 0
        return (cell, self.key), *rest


@pytest.mark.parametrize(
    ("take", "warning"),
    [
        (":effect (safe)", None),
        (":effect (and (safe) (lit))", "take: never achieved (lit), but brings about (safe)"),
        (
            ":precondition (not (safe)) :effect (and (safe) (lit))",
            "take: never achieved (lit), but brings about (safe)",
        ),
    ],
)
def test_the_report_blames_a_wrong_effect_and_nothing_else(take, warning):
    model = simple_model(
        f"(:action take {take}) (:action leave :precondition (safe) :effect (done))",
        lambda seen: atoms(safe=seen[1], done=seen[0] == 7),
        predicates="(safe) (done) (lit)",
    )
    agent = planrl.PlanQ(KeyDoor(7, start=3, limit=100), model, seed=0)
    agent.learn(BEFORE_REPAIRS if warning else 3000)
    while not agent.report().operators["take"].tries:
        agent.learn(50)
    assert agent.report().warnings() == ([f"{warning}; check its effects"] if warning else [])


def test_the_report_is_silent_where_failures_are_chance():
    model = simple_model("(:action finish :effect (done))", lambda cell: atoms(done=cell == 15))
    for seed in range(3):
        agent = planrl.PlanQ(gymnasium.make("FrozenLake-v1"), model, seed=seed).learn(10_000)
        assert agent.report().warnings() == []
