"""Rewards count, in the skills and in the plans. Optima come from value iteration or by hand."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit, TransformReward

import planrl
from benchmarks.planq_quality import episodes
from benchmarks.planq_worlds import (
    Craft,
    Places,
    Terrain,
    expected_return,
    model_of,
    random_terrain,
    reach_model,
    toll_road,
)
from tests.agents.planq.worlds import Roads


def trained(env, steps, seed=0, **options):
    return planrl.PlanQ(TimeLimit(env, 500), env.model(), seed=seed, **options).learn(steps)


@pytest.mark.parametrize(("forced", "best"), [(False, -12), (True, -17)])
def test_a_skill_goes_round_a_toll(forced, best):
    env = toll_road(forced)
    assert expected_return(env, 500, trained(env, 5000).act) == best


def test_the_classic_learner_ignores_rewards():
    env = toll_road()
    assert expected_return(env, 500, trained(env, 30_000, classic=True).act) == -26


@pytest.mark.parametrize("slip", [0.0, 0.2])
def test_scaling_the_rewards_changes_nothing(slip):
    def policy_and_costs(scale):
        agent = trained(random_terrain(0, 6, "...#39", slip=slip, scale=scale), 2000)
        return [agent.act(state) for state in range(36)], agent.costs()

    assert policy_and_costs(1000) == policy_and_costs(1) == policy_and_costs(0.001)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("step", [-1.0, 0.0])
def test_random_terrains_are_crossed_at_the_least_cost(seed, step):
    env = random_terrain(seed, 7, "..#139", step=step)
    assert expected_return(env, 100, trained(env, 2000, seed).act) == pytest.approx(
        -cheapest_way(env)
    )


def cheapest_way(env):
    costs = np.full(len(env.P), np.inf)
    costs[env.goal] = 0
    for _ in costs:
        for state, actions in env.P.items():
            onward = (costs[after] - reward for ((_, after, reward, _),) in actions.values())
            costs[state] = min(costs[state], *onward)
    return costs[env.start]


def test_a_rare_large_penalty_counts_at_its_expected_value():
    # Along the pit, 4 steps each slip into it with a chance of 0.02: 4 * 0.02 * 500 = 40.
    env = Terrain([".....", ".....", "S...G", ".TTT.", "....."], {"T": 500}, slip=0.04)
    assert expected_return(env, 500, trained(env, 20_000).act) > expected_return(env, 500) - 1


def test_a_bonus_is_not_farmed():
    env = Terrain(["SB.", "...", "..G"], {"B": -50})
    assert episodes(agent := trained(env, 1000), agent.env, 1)[1] == 4


def test_dying_early_is_no_way_to_save_cost():
    env = Terrain(["XS9", "999", "99G"])
    assert episodes(agent := trained(env, 1000), agent.env, 1)[0] == -21


@pytest.mark.parametrize(("toll", "route"), [(5, "sg"), (7, "sag")])
def test_the_planner_sees_penalties(toll, route):
    env = Roads({"sg": 2, "sa": 4, "ag": 4})
    tolled = TransformReward(env, lambda reward: reward - toll * (env.visited == "sg"))
    agent = planrl.PlanQ(tolled, env.model(), seed=0).learn(2000)
    assert env.route_of(agent) == route
    assert agent.costs() == {"(drive s g)": 2 + toll, "(drive s a)": 4, "(drive a g)": 4}


def test_a_tiled_skill_goes_round_a_toll():
    env = toll_road()
    coder = planrl.TileCoder([-0.5, -0.5], [6.5, 6.5], tiles=7, tilings=4)
    model = reach_model(env.goal.__eq__, planrl.Tiled(lambda cell, args: divmod(cell, 7), coder))
    agent = planrl.PlanQ(TimeLimit(env, 500), model, seed=0).learn(20_000)
    assert expected_return(env, 500, agent.act) >= -14


@pytest.mark.parametrize("terminates", [True, False])
def test_a_won_episode_does_not_count_against_other_operators(terminates):
    agent, env = planrl.PlanQ(Places(terminates), Places.model(), seed=0).learn(5000), Places()
    for seed in range(50):
        assert episodes(agent, env, 1, seed)[1] == env.fewest
    # Two random cells of the floor are 4.67 steps apart on average.
    assert agent.costs()["(go p3)"] < 5


def test_an_operator_ends_where_the_next_is_well_placed():
    # The nearer key, K, lies 1 step from the start and 7 from the goal; the other, 3 and 3.
    env = gymnasium.make("FrozenLake-v1", desc=["FSFFFFFG"], is_slippery=False)

    class Keyed(gymnasium.Wrapper):
        def reset(self, **options):
            self.has_key = False
            return (self.env.reset(**options)[0], False), {}

        def step(self, action):
            cell, *rest = self.env.step(action)
            self.has_key |= cell in (0, 4)
            return (cell, self.has_key), *rest

    model = model_of(
        "(:action take :effect (key)) (:action leave :precondition (key) :effect (out))",
        "(key) (out)",
        "(out)",
        lambda seen: {
            (name,) for name, holds in [("key", seen[1]), ("out", seen[0] == 7)] if holds
        },
    )
    agent = planrl.PlanQ(Keyed(env), model, seed=0).learn(1000)
    assert episodes(agent, agent.env, 3)[1].tolist() == [6, 6, 6]


def test_crafting_takes_the_best_order_and_sites():
    agent = planrl.PlanQ(Craft(), Craft.model(), seed=0).learn(30_000)
    assert episodes(agent, Craft(), 2)[1].max() <= 1.1 * Craft().fewest_steps()
