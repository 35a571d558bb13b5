"""A durative action is one operator. Its duration is a cost, and `over all` its invariant."""

import pytest

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import Corridor, Roads, Story, atoms, named_skills, simple_model

CARRY = """(:functions (charge))
    (:durative-action grip :duration (= ?duration 1)
      :effect (at end (and (held) (assign (charge) 1))))
    (:durative-action carry :duration (= ?duration 4)
      :condition (and (at start (home)) (over all {}))
      :effect (and (at start (not (home))) (at end (done))))"""


def carrier(over_all, slips_at=None, **functions):
    """Carrying takes four steps, and leaves home with the first."""

    def rules(state, action, rng):
        state["held"] |= action == "grip"
        state["miles"] += action == "carry"
        if state["miles"] == slips_at and not state["slipped"]:
            state.update(held=False, slipped=True, miles=0)
        state["done"] = state["miles"] == 4

    def label(state):
        truths = atoms(home=not state["miles"], held=state["held"], done=state["done"])
        return truths | {("=", ("charge",), int(state["held"]))}

    model = simple_model(
        CARRY.format(over_all),
        label,
        predicates="(home) (held) (tied) (done)",
        init="(home) (= (charge) 0)",
        skills=named_skills("grip", "carry"),
        **functions,
    )
    start = {"held": False, "slipped": False, "miles": 0, "done": False}
    return planrl.PlanQ(Story(start, rules), model, seed=0)


def test_an_operator_outlasts_its_conditions_at_the_start():
    agent = carrier("(held)").learn(10)
    assert agent.env.actions == ["grip", "carry", "carry", "carry", "carry"]
    carry = agent.report().operators["carry"]
    assert (carry.tries, carry.success_rate, carry.mean_length) == (2, 1, 4)


@pytest.mark.parametrize("over_all", ["(held)", "(or (held) (tied))", "(> (charge) 0)"])
def test_an_operator_fails_as_soon_as_over_all_is_false(over_all):
    agent = carrier(over_all, slips_at=2).learn(3)
    assert agent.report().operators["carry"].failures == {"the invariant broke": 1}


def test_an_invariant_of_the_user_takes_the_place_of_over_all():
    agent = carrier("(held)", slips_at=2, invariant={"carry": lambda atoms, args: True}).learn(3)
    assert "the invariant broke" not in agent.report().operators["carry"].failures


def test_an_operator_is_finished_from_halfway_but_never_begun_without_its_conditions():
    halfway = {"held": True, "slipped": False, "miles": 2, "done": False}
    assert carrier("(held)").plan(halfway) == ["(carry)"]
    model = simple_model(
        """(:durative-action open :duration (= ?duration 1)
          :condition (at start (safe)) :effect (at end (done)))""",
        lambda cell: atoms(safe=cell == 3, done=cell == 4),
        init="(safe)",
    )
    agent = planrl.PlanQ(Corridor(4, start=3), model)
    assert agent.plan(3) == ["(open)"]
    with pytest.raises(planrl.LimitError, match=r"with no concurrency, no plan reaches .*\(done\)"):
        agent.plan(0)


DRIVE = """(define (domain roads) (:predicates (at ?t) (road ?a ?b)) (:functions (minutes ?a ?b))
    (:durative-action drive :parameters (?a ?b) :duration (= ?duration (minutes ?a ?b))
      :condition (and (at start (at ?a)) (over all (road ?a ?b)))
      :effect (and (at start (not (at ?a))) (at end (at ?b)))))"""


def driver(minutes, classic, leaves_at_once):
    """The way by a is shorter in steps, and its first road takes so many `minutes`."""
    env = Roads({"sa": 2, "ag": 2, "sb": 3, "bg": 3})
    durations = {"sa": minutes, "ag": 1, "sb": 2, "bg": 2}
    facts = [f"(road {a} {b}) (= (minutes {a} {b}) {durations[a + b]})" for a, b in durations]
    problem = f"""(define (problem trip) (:domain roads) (:objects s a b g)
        (:init (at s) {" ".join(facts)}) (:goal (at g)))"""
    model = planrl.SymbolicModel(
        Text("domain.pddl", DRIVE),
        Text("problem.pddl", problem),
        label=lambda place: set() if leaves_at_once and place[2] else {("at", env.towns[place[0]])},
    )
    return env, planrl.PlanQ(env, model, seed=0, classic=classic).learn(1_500)


@pytest.mark.parametrize("classic", [False, True])
def test_a_skill_is_learned_through_states_between_the_start_and_the_end(classic):
    env, agent = driver(1, classic, leaves_at_once=True)
    assert (env.route_of(agent), env.steps) == ("sag", 4)


@pytest.mark.parametrize("classic", [False, True])
def test_the_duration_is_a_cost(classic):
    env, agent = driver(50, classic, leaves_at_once=False)
    assert env.route_of(agent) == "sbg"
