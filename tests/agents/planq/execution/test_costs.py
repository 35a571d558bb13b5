import gymnasium
import pytest

import planrl
from planrl.planning import Text
from tests.agents.planq.worlds import Corridor, Roads

SEEDS = range(5)


def routes(env, steps=3000, **functions):
    model = env.model(**functions)
    return {env.route_of(planrl.PlanQ(env, model, seed=seed).learn(steps)) for seed in SEEDS}


def test_more_operators_are_taken_if_they_need_fewer_steps():
    assert routes(Roads({"sg": 12, "sa": 2, "ab": 2, "bg": 2})) == {"sabg"}


def test_a_short_first_leg_does_not_hide_a_long_second():
    env = Roads({"sa": 1, "ag": 20, "sb": 9, "bg": 11})
    agent = planrl.PlanQ(env, env.model(), seed=0).learn(3000)
    assert env.route_of(agent) == "sbg"
    assert agent.costs() == {f"(drive {a} {b})": miles for (a, b), miles in env.lengths.items()}


def test_the_classic_learner_counts_operators():
    env = Roads({"sg": 8, "sa": 1, "ag": 1})
    assert env.route_of(planrl.PlanQ(env, env.model(), seed=0, classic=True).learn(3000)) == "sg"


@pytest.mark.parametrize("risk", [0.3, 0.8, 1.0])
def test_plans_go_round_an_operator_that_keeps_failing(risk):
    assert routes(Roads({"sg": 2, "sa": 8, "ag": 8}, risk={"sg": risk})) == {"sag"}


def test_one_unlucky_try_does_not_condemn_the_only_short_way():
    env = Roads({"sg": 2, "sa": 45, "ag": 45}, risk={"sg": 0.1})
    chosen = [planrl.PlanQ(env, env.model(), seed=seed).learn(20_000).costs() for seed in range(10)]
    assert all(costs["(drive s g)"] < 90 for costs in chosen)


@pytest.mark.parametrize("limit", [25, 10_000])
def test_plans_go_round_an_operator_that_does_nothing(limit):
    assert routes(Roads({"sg": 2, "sa": 5, "ag": 5}, closed={"sg"}, limit=limit)) == {"sag"}


def test_one_closed_road_is_avoided_though_the_abstraction_hides_which():
    env = Roads({"sg": 2, "sa": 2, "ag": 2}, closed={"sg"})
    view = {"drive": lambda place, args: (place[2], args[1], place[2] and env.towns[place[1]])}
    assert routes(env, abstraction=view) == {"sag"}


def test_declared_costs_are_added_to_learned_ones():
    env = Roads({"sg": 2, "sa": 3, "ag": 3})
    assert routes(env, tolls={"sg": 3}) == {"sg"}
    assert routes(env, tolls={"sg": 5}) == {"sag"}


def test_no_plan_opens_with_an_operator_whose_invariant_is_false():
    env = Roads({"sg": 2, "sa": 5, "ag": 5})
    invariant = {"drive": lambda atoms, args: args != ("s", "g") and ("at", args[0]) in atoms}
    agent = planrl.PlanQ(env, env.model(invariant=invariant), seed=0).learn(1000)
    assert env.route_of(agent) == "sag"
    assert agent.report().operators["drive"].never_succeeded == ()


class SometimesClosed(Roads):
    """Whether the short road is closed shows in the observation, but not in the label."""

    def reset(self, *, seed=None, options=None):
        place, info = super().reset(seed=seed)
        self.closed = {"sg"} if self.np_random.random() < 0.1 else set()
        return (*place, len(self.closed)), info

    def step(self, action):
        place, *rest = super().step(action)
        return (*place, len(self.closed)), *rest


def test_acting_gives_up_on_an_operator_that_is_known_to_be_stuck():
    env = SometimesClosed({"sg": 2, "sa": 20, "ag": 20})
    played = planrl.evaluate(planrl.PlanQ(env, env.model(), seed=0).learn(20_000))
    assert set(played.lengths) == {2, 40}


class Orchard(Corridor):
    """An observation is the cell and a bit for each cell where action 2 has picked fruit."""

    def reset(self, *, seed=None, options=None):
        self.picked = 0
        return (super().reset(seed=seed)[0], 0), {}

    def step(self, action):
        cell, _, _, truncated, info = (
            super().step(action) if action < 2 else (self.cell, 0, 0, False, {})
        )
        self.cell = cell = min(cell, self.length)
        self.picked |= (action == 2) << cell
        return (cell, self.picked), 0.0, self.picked == 2 ** (self.length + 1) - 1, truncated, info


def test_steps_that_may_come_in_any_order_are_taken_nearest_first():
    env = Orchard(11, limit=500)
    env.action_space = gymnasium.spaces.Discrete(3)
    trees = [f"t{cell}" for cell in range(12)]
    model = planrl.SymbolicModel(
        Text(
            "d",
            "(define (domain d) (:predicates (picked ?t))"
            " (:action pick :parameters (?t) :effect (picked ?t)))",
        ),
        Text(
            "p",
            f"(define (problem p) (:domain d) (:objects {' '.join(trees)}) (:init)"
            " (:goal (forall (?t) (picked ?t))))",
        ),
        label=lambda seen: {
            ("picked", tree) for cell, tree in enumerate(trees) if seen[1] >> cell & 1
        },
        abstraction={"pick": lambda seen, args: (trees.index(args[0]) - seen[0],)},
    )
    assert planrl.evaluate(
        planrl.PlanQ(env, model, seed=0).learn(3000), episodes=1, max_steps=99
    ).lengths == [23]


def test_a_closed_road_is_given_up_even_if_every_attempt_at_it_explores():
    env = Roads({"sg": 4, "sa": 10, "ag": 8}, closed={"sg"})
    view = {"drive": lambda place, args: (place[2], args[1], place[2] and place[:2])}
    for seed in SEEDS:
        agent = planrl.PlanQ(env, env.model(abstraction=view), seed=seed).learn(1500)
        assert agent.plan((0, 0, 0)) == ["(drive s a)", "(drive a g)"]
