"""The rules of thesis 7.2, read off the classic learner's values and what the agents do."""

import gymnasium
import pytest

import planrl
from tests.agents.planq.worlds import Corridor, Roads, atoms, simple_model

FINISH = "(:action finish :precondition (safe) :effect (done))"


def classic_values(env, model):
    agent = planrl.PlanQ(env, model, seed=0, classic=True, alpha=1.0).learn(3000, total=10**9)
    (table,) = agent.knowledge()
    return sorted(table.weights[: len(table)].round(6))


def test_success_pays_one_and_a_broken_precondition_minus_one():
    recover = "(:action recover :effect (safe))"
    model = simple_model(FINISH + recover, lambda cell: atoms(safe=cell > 0, done=cell == 3))
    # finish: left from 1 fails; left from 2 is 0.9 * 0.9; right is 0.9 and 1. recover: 0.9 and 1.
    assert classic_values(Corridor(3, start=1), model) == [-1, 0.81, 0.9, 0.9, 1, 1]


def test_an_episode_that_ends_without_the_effects_is_a_failure():
    model = simple_model(FINISH, lambda cell: atoms(safe=True))
    assert classic_values(Corridor(1), model) == [-1, 0]


def test_a_time_limit_still_bootstraps():
    model = simple_model(FINISH, lambda cell: atoms(safe=True, done=cell == 1))
    assert classic_values(Corridor(1, limit=1), model) == [0.9, 1]


def test_an_operator_is_paid_before_a_new_goal_is_noticed():
    model = simple_model(
        "(:action out :effect (far)) (:action home :effect (near))",
        lambda cell: atoms(near=cell == 0, far=cell == 1),
        goal="(far)",
        predicates="(near) (far)",
    )
    model.goal = lambda cell: atoms(near=cell == 1, far=cell != 1)
    agent = planrl.PlanQ(Corridor(500), model, seed=0, classic=True).learn(500)
    assert agent.report().operators["home"].success_rate == 1
    assert agent.report().operators["home"].tries > 20
    assert [agent.act(cell) for cell in (0, 1, 0, 1)] == [1, 0, 1, 0]


def test_an_invariant_replaces_the_preconditions():
    def agent(**functions):
        model = simple_model(
            "(:action finish :precondition (safe) :effect (and (done) (not (safe))))",
            lambda cell: atoms(safe=cell == 0, done=cell == 4),
            **functions,
        )
        return planrl.PlanQ(Corridor(4, limit=30), model, seed=0).learn(300)

    assert agent().report().operators["finish"].success_rate == 0
    patient = agent(invariant={"finish": lambda atoms, args: True})
    assert planrl.evaluate(patient, episodes=2).lengths.tolist() == [4, 4]


def test_act_notices_a_new_episode_under_an_invariant_that_always_holds():
    env = Roads({"sa": 3, "ag": 3})
    model = env.model(
        label=lambda place: set() if place[2] else {("at", env.towns[place[0]])},
        invariant={"drive": lambda atoms, args: True},
    )
    agent = planrl.PlanQ(env, model, seed=0).learn(500)
    for _ in range(2):
        place, _ = env.reset()
        for _ in range(6):
            place, *_ = env.step(agent.act(place))
        assert env.visited == "sag"


def test_a_dead_end_fails_the_operator_and_learning_goes_on():
    env = Roads({"sa": 1, "sg": 4})
    agent = planrl.PlanQ(env, env.model(), seed=0).learn(500)
    assert agent.steps == 500
    assert env.route_of(agent) == "sg"
    assert agent.act((env.towns.index("a"),) * 2 + (0,)) in range(3)


def test_a_success_that_leads_into_a_dead_end_is_a_failure():
    model = simple_model(
        "(:action leave :effect (away))"
        "(:action finish :precondition (and (away) (safe)) :effect (done))",
        lambda cell: atoms(away=cell != 1, safe=cell > 0, done=cell == 3),
        predicates="(away) (safe) (done)",
    )
    for classic in (False, True):
        agent = planrl.PlanQ(Corridor(3, start=1), model, seed=0, classic=classic).learn(2000)
        assert agent.act(1) == 1
        assert agent.report().operators["leave"].failures["a dead end"] > 0


def test_an_episode_restarts_when_the_goal_holds_and_nothing_ends_it():
    model = simple_model(FINISH, lambda cell: atoms(safe=True, done=cell > 0))
    env = Corridor(10**6)
    env.step = lambda action, step=env.step: step(1)
    assert planrl.PlanQ(env, model, seed=0).learn(1000).report().operators["finish"].tries > 1


@pytest.mark.parametrize("classic", [False, True])
def test_effects_that_come_with_a_fatal_end_are_no_success(classic):
    # The nearest way into the lower half of the lake is a hole.
    env = gymnasium.make("FrozenLake-v1", is_slippery=False, desc=["SFFF", "FFFF", "HHHF", "GFFF"])
    model = simple_model(
        "(:action descend :effect (low)) (:action finish :precondition (low) :effect (done))",
        lambda cell: atoms(low=cell >= 8, done=cell == 12),
        predicates="(low) (done)",
    )
    agent = planrl.PlanQ(env, model, seed=0, classic=classic).learn(30_000 if classic else 1000)
    assert planrl.evaluate(agent, episodes=1).lengths == [9]
