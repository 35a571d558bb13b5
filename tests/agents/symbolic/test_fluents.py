"""Numeric fluents and derived predicates in labels, goals, monitoring and plans."""

import gymnasium
import pytest

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import Corridor, Story, atoms, named_skills, simple_model

CAMP = Text(
    "camp.pddl",
    """(define (domain camp) (:predicates (table) (ready) (hut))
      (:functions (wood) (stone) (axes) (drink))
      (:derived (ready) (and (table) (>= (axes) 1)))
      (:action chop :precondition (< (wood) 4) :effect (increase (wood) 1))
      (:action sip :precondition (< (drink) 9) :effect (increase (drink) 3))
      (:action set-up :precondition (>= (wood) 2) :effect (and (table) (decrease (wood) 2)))
      (:action carve :precondition (and (table) (>= (wood) 1))
        :effect (and (increase (axes) 1) (decrease (wood) 1)))
      (:action mine :precondition (ready) :effect (increase (stone) 1))
      (:action build :precondition (and (>= (stone) 2) (>= (wood) 3))
        :effect (and (hut) (decrease (stone) 2) (decrease (wood) 3))))""",
)
HUT = Text(
    "hut.pddl",
    """(define (problem hut) (:domain camp)
      (:init (= (wood) 0) (= (stone) 0) (= (axes) 0) (= (drink) 9)) (:goal (hut)))""",
)
NAMES = "chop", "sip", "set-up", "carve", "mine", "build"
NUMBERS = "wood", "stone", "axes", "drink"
START = {"wood": 0, "stone": 0, "axes": 0, "drink": 9, "table": False, "hut": False, "time": 0}


def camp(state, action, rng):
    """A tree takes two blows. Drink falls by itself, and never passes 9."""
    state["time"] += 1
    state["drink"] -= state["time"] % 4 == 0 and state["drink"] > 0
    if action == "chop":
        state["wood"] += state.pop("notched", False) or not state.setdefault("notched", True)
    elif action == "sip":
        state["drink"] = min(state["drink"] + 3, 9)
    elif action == "set-up" and state["wood"] >= 2 and not state["table"]:
        state.update(table=True, wood=state["wood"] - 2)
    elif action == "carve" and state["table"] and state["wood"] and not state["axes"]:
        state.update(axes=1, wood=state["wood"] - 1)
    elif action == "mine" and state["axes"]:
        state["stone"] = min(state["stone"] + 1, 9)
    elif action == "build" and state["stone"] >= 2 and state["wood"] >= 3:
        state.update(hut=True, stone=state["stone"] - 2, wood=state["wood"] - 3)
    state["wood"] = min(state["wood"], 4)


def label(state):
    numbers = {("=", (name,), state[name]) for name in NUMBERS}
    return numbers | {(name,) for name in ("table", "hut") if state[name]}


def camp_agent(problem=HUT, rules=camp, start=START, **functions):
    functions = {"label": label, "skills": named_skills(*NAMES), **functions}
    env = Story(start, rules, lambda state: state["hut"])
    return planrl.PlanQ(env, planrl.SymbolicModel(CAMP, problem, **functions), seed=0)


# Six trees of two blows, a table, an axe, two stones and the hut.
FEWEST_STEPS = 17


@pytest.mark.parametrize("problem", [HUT, None])
def test_the_plan_gathers_just_what_the_recipes_need(problem):
    agent = camp_agent(problem, goal=lambda _: {("hut",)}).learn(10 * FEWEST_STEPS)
    assert agent.simulator.episodes == 10
    assert planrl.evaluate(agent, episodes=3).mean_length == FEWEST_STEPS
    chop = agent.report().operators["chop"]
    assert (chop.tries, chop.success_rate, chop.mean_length) == (60, 1, 2)


class Numbered(gymnasium.ActionWrapper):
    action_space = gymnasium.spaces.Discrete(len(NAMES))

    def action(self, action):
        return NAMES[action]


@pytest.mark.parametrize("classic", [False, True])
def test_skills_are_learned_for_numeric_effects_and_saved(classic, tmp_path):
    views = dict.fromkeys(NAMES, lambda state, args: ())
    views["chop"] = lambda state, args: ("notched" in state,)
    model = planrl.SymbolicModel(CAMP, HUT, label, abstraction=views)
    env = Numbered(Story(START, camp, lambda state: state["hut"]))
    planrl.PlanQ(env, model, seed=0, classic=classic).learn(4_000).save(tmp_path / "agent")
    agent = planrl.load(tmp_path / "agent", env, model=model)
    assert planrl.evaluate(agent, episodes=3).mean_length == FEWEST_STEPS


@pytest.mark.parametrize("problem", [HUT, None])
def test_a_goal_that_interrupts_is_met_and_the_work_goes_on(problem):
    def goal(state):
        return {(">=", ("drink",), state["drink"] + 1)} if state["drink"] < 8 else {("hut",)}

    agent = camp_agent(problem, goal=goal).learn(300)
    # A sip at 7 gives 2 of the promised 3. Drink gets there after 8 steps, and again after 16.
    assert planrl.evaluate(agent, episodes=2).mean_length == FEWEST_STEPS + 2
    assert {agent.report().operators[name].success_rate for name in NAMES} == {1}


def test_a_gain_counts_though_the_value_has_drifted_further_the_other_way():
    def rules(state, action, rng):
        state["time"] += 1
        state["drink"] += 1 if state["time"] % 4 == 0 else -1

    agent = camp_agent(
        rules=rules, start=START | {"drink": 8}, goal=lambda _: [(">=", ("drink",), 9)]
    )
    agent.env.limit = 4
    sip = agent.learn(40).report().operators["sip"]
    assert (sip.tries, sip.success_rate, sip.mean_length) == (10, 1, 4)


def test_what_comes_by_luck_is_not_gathered_again():
    def rules(state, action, rng):
        camp(state, action, rng)
        state["wood"] += 2 * (action == "mine" and state["stone"] == 1 and state["wood"] < 3)

    agent = camp_agent(rules=rules, start=START | {"table": True, "axes": 1, "wood": 1})
    agent.learn(0).env.reset()
    planrl.evaluate(agent, agent.env, episodes=1)
    after_luck = agent.env.actions[agent.env.actions.index("mine") :]
    assert after_luck == ["mine", "mine", "build"]


@pytest.mark.parametrize(
    ("goal", "plan"),
    [
        ([(">", ("wood",), 2), (">=", ("wood",), 1)], ["(chop)"]),
        ([("=", "wood", 4.0)], ["(chop)", "(chop)"]),
        ([("<", ("wood",), 0.5)], ["(set-up)"]),
        ([["<=", ["stone"], 0]], []),
        ([(">", ("wood",), ("drink",))], ["(chop)", "(chop)"]),
        ([("ready",)], ["(chop)", "(set-up)", "(carve)"]),
    ],
)
def test_goals_compare_and_derive(goal, plan):
    agent = camp_agent(goal=lambda _: goal)
    assert sorted(agent.plan(START | {"wood": 2, "drink": 3})) == sorted(plan)


def test_bounds_that_never_recur_need_one_task():
    agent = camp_agent(goal=lambda state: {(">", ("wood",), state["time"] / 1000)})
    task = agent.learn(1).engine.observer.operators
    assert agent.learn(60).engine.observer.operators is task


ENDLESS = Text(
    "endless.pddl",
    """(define (domain endless) (:functions (wood) (stone))
      (:action chop :effect (increase (wood) 2)) (:action mine :effect (decrease (wood) 2)))""",
)


def test_a_goal_that_no_search_can_settle_does_not_hang(monkeypatch):
    monkeypatch.setattr("planrl.planning.replanning._MOST_WORK", 2**18)
    model = planrl.SymbolicModel(
        ENDLESS,
        label=lambda state: {("=", ("wood",), 2 * state["time"])},
        goal=lambda state: {("=", ("wood",), 7 if state["time"] < 50 else 106)},
        skills=named_skills("chop", "mine"),
    )
    agent = planrl.PlanQ(Story(START, camp), model, seed=0)
    assert agent.learn(52).plan(START | {"time": 52}) == ["(chop)"]


def test_a_search_that_is_given_up_is_no_proof(monkeypatch):
    monkeypatch.setattr("planrl.planning.replanning._MOST_WORK", 2**15)
    model = planrl.SymbolicModel(
        ENDLESS,
        Text("odd.pddl", "(define (problem odd) (:domain endless) (:goal (= (wood) 7)))"),
        label=lambda state: {("=", ("wood",), 0)},
        skills=named_skills("chop", "mine"),
    )
    with pytest.raises(planrl.LimitError, match=r"reached its limit .* \(wood\)"):
        planrl.PlanQ(Story(START, camp), model, seed=0).plan(START)


def test_a_goal_with_no_plan_for_the_moment_blames_no_operator():
    def goal(state):
        return {(">=", ("wood",), 9 if state["time"] in (2, 3) else 1 + (state["time"] > 3))}

    agent = camp_agent(goal=goal).learn(6)
    assert agent.report().operators["chop"].failures == {}
    with pytest.raises(
        planrl.UnsolvableError, match=r"goal \(>= \(wood\) 9\) when .* \(= \(drink\) 9\)"
    ):
        agent.plan(START | {"time": 2})


def test_dying_as_the_goal_changes_is_no_win():
    agent = camp_agent(goal=lambda state: {(">=", ("wood",), 1 + state["time"])})
    agent.env.won = lambda state: True
    assert agent.learn(5).report().operators["chop"].failures == {"the episode ended": 5}


def test_an_invariant_sees_numbers_and_derived_atoms():
    seen = []
    invariant = {"chop": lambda atoms, args: seen.append(atoms) or True}
    camp_agent(invariant=invariant).act(START | {"table": True, "axes": 1, "stone": 2})
    assert {("ready",), ("=", ("stone",), 2)} <= seen[0]


@pytest.mark.parametrize(
    ("source", "item", "message"),
    [
        ("label", ("=", ("wod",), 1), r"undeclared function wod .* \(did you mean wood\?\)"),
        ("label", ("=", ("wood", "oak"), 1), "takes 0 arguments, found 1"),
        ("label", ("=", ("wood",), float("nan")), "with a finite number"),
        ("label", ("=", ("wood",), "3"), "with a finite number"),
        ("label", (">=", ("wood",), 1), r"expected \('=', term, number\)"),
        ("label", ("wood", 3), r"wood is a function, which is given as in \('=', \('wood',\), 1\)"),
        ("label", ("=", ("wood",), 5), r"label gives \(wood\) as both 0 and 5"),
        ("label", ("ready",), "ready is derived"),
        ("goal", (">=", ("wood",)), r"goal returned .* expected \(symbol, term, number or term\)"),
    ],
)
@pytest.mark.parametrize("problem", [HUT, None])
def test_a_faulty_number_is_named(problem, source, item, message):
    functions = {"goal": lambda _: {"hut"}, source: lambda state: {*label(state), item}}
    with pytest.raises(planrl.InputError, match=message):
        camp_agent(problem, **functions).learn(1)


def test_what_cannot_handle_numbers_says_so():
    model, env = planrl.SymbolicModel(CAMP, HUT, label), Numbered(Story(START, camp))
    with pytest.raises(planrl.InputError, match="graphplan cannot handle numeric fluents"):
        planrl.PlanQ(env, model, planner="graphplan")
    with pytest.raises(planrl.InputError, match="HSMQ cannot handle numeric fluents"):
        planrl.HSMQ(env, model)


def test_hsmq_takes_derived_predicates_but_no_comparison_in_a_goal():
    model = simple_model(
        """(:functions (x)) (:derived (ready) (safe)) (:action approach :effect (safe))
        (:action finish :precondition (ready) :effect (done))""",
        lambda cell: atoms(safe=cell >= 2, done=cell == 4),
        predicates="(safe) (ready) (done)",
    )
    assert planrl.evaluate(planrl.HSMQ(Corridor(4), model, seed=0).learn(2_000)).mean_length == 4
    model.goal = lambda _: [(">", ("x",), 0)]
    with pytest.raises(planrl.InputError, match="HSMQ cannot handle a goal with numeric fluents"):
        planrl.HSMQ(Corridor(4), model).learn(1)


def test_the_report_names_a_number_that_never_moves():
    agent = camp_agent(label=lambda state: label(state | {"wood": 0})).learn(400)
    assert agent.report().operators["chop"].never_achieved == ("(increase (wood))",)
