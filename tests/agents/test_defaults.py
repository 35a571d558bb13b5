"""What the flat learners do when they are told nothing but the environment."""

import math
import zlib

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from hypothesis import given
from hypothesis import strategies as st

import planrl
import planrl.envs
from benchmarks import learner_tasks as tasks
from planrl.agents.bandit import BanditAgent
from planrl.agents.choice import best_action, steady_action
from planrl.agents.schedule import receding_total
from planrl.experiments.regions import RegionSetup
from tests.agents.helpers import BATTERY, INVENTORY, LEARNERS, lake, weights

# Of the inventory task, by relative value iteration on its exact transition table.
BEST_PROFIT_PER_DAY = 16.85


def in_pieces(agent, pieces=100, steps=2000):
    for _ in range(pieces):
        agent.learn(steps)
    return agent


def profit_share(agent):
    played = planrl.evaluate(agent, INVENTORY, episodes=1, max_steps=200_000)
    return played.mean_return / 200_000 / BEST_PROFIT_PER_DAY


@pytest.mark.parametrize("offset", [0, 100, -100])
def test_a_constant_in_the_rewards_of_an_endless_task_does_not_matter(offset):
    env = tasks.inventory(offset)
    assert profit_share(planrl.QLearning(env, seed=0).learn(200_000)) > 0.95
    assert profit_share(in_pieces(planrl.QLearning(env, seed=1))) > 0.95


@pytest.mark.parametrize("offset", [0, 100])
def test_nor_where_every_episode_has_one_length(offset):
    env = tasks.battery(offset)
    agents = (planrl.Sarsa(env, seed).learn(200_000) for seed in range(3))
    assert np.median([planrl.evaluate(each, BATTERY, 1000).mean_return for each in agents]) > 250


@pytest.mark.parametrize("pieces", [1, 100])
def test_an_endless_task_does_not_strand_the_greedy_policy(pieces):
    # With every machine broken the profit is 0, and single random actions never lead there.
    env = tasks.machines()
    agents = (in_pieces(planrl.QLearning(env, s), pieces, 200_000 // pieces) for s in range(15))
    profits = [planrl.evaluate(each, episodes=1, max_steps=50_000) for each in agents]
    assert min(each.reward_per_step for each in profits) > 6.5


class Errand(gymnasium.Env):
    """Action 0 ends the episode, which otherwise is cut off. Either pays `wage`."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, wage):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        self.day = 0
        return 0, {}

    def step(self, action):
        self.day += 1
        return 0, self.wage, action == 0, self.day == 20, {}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("wage", "action", "value"), [(1, 1, 1 / (1 - 0.9)), (-1, 0, -1)])
def test_but_it_does_where_an_episode_can_end_early(learner, wage, action, value):
    for seed in range(5):
        agent = learner(Errand(wage), seed, gamma=0.9).learn(3000)
        assert agent.act(0) == action
        assert weights(agent)[action] == pytest.approx(value, rel=0.01)


def test_a_goal_reached_on_the_last_step_allowed_is_no_fixed_horizon():
    agent = planrl.QLearning(Errand(1), seed=0).learn(0)
    outcomes = [(False, day % 20 == 19) for day in range(59)] + [(True, True)]
    agent.env.step = lambda action: (0, 1.0, *outcomes.pop(0), {})
    assert agent.learn(59).centring.active
    assert not agent.learn(1).centring.active


def test_a_goal_is_sought_even_where_the_rewards_vary():
    taxi = planrl.compile_table(gymnasium.make("Taxi-v4"))
    agents = (planrl.QLearning(taxi, seed).learn(200_000) for seed in range(40))
    assert min(planrl.evaluate(agent, episodes=200).mean_return for agent in agents) > 7


def test_a_group_finds_a_rare_reward():
    ice = planrl.compile_table(gymnasium.make("FrozenLake8x8-v1"))
    for seed in range(12):
        group = planrl.train_group(
            lambda k, s=seed: planrl.QLearning(ice, s, rank=k), 50_000, agents=4
        )
        assert planrl.evaluate(group.agent, episodes=500).mean_return > 0.7  # at random, 0.002


class Room(gymnasium.Env):
    """MiniGrid's empty room, 3 cells wide. The goal is 5 steps away, and pays `prize(steps)`."""

    action_space = Discrete(7)  # left, right, forward, and four that do nothing
    observation_space = Box(0, 255, (3, 3, 3), np.uint8)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        self.x = self.y = self.facing = self.steps = 0
        return self.image(), {}

    def step(self, action):
        self.steps += 1
        self.facing = (self.facing - (action == 0) + (action == 1)) % 4
        if action == 2:
            self.x = min(max(self.x + (1, 0, -1, 0)[self.facing], 0), 2)
            self.y = min(max(self.y + (0, 1, 0, -1)[self.facing], 0), 2)
        arrived = self.x == self.y == 2
        return self.image(), arrived * self.prize(self.steps), arrived, self.steps == 100, {}

    def image(self):
        image = np.full((3, 3, 3), (1, 0, 0), np.uint8)
        image[self.x, self.y] = 10, 0, self.facing
        return image


def by_the_clock(steps):
    return 1 - 0.9 * steps / 100


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("prize", [by_the_clock, lambda steps: 0.98**steps])
def test_a_goal_is_reached_though_a_hidden_clock_lowers_its_reward(learner, prize):
    agent = learner(Room(prize), seed=0).learn(10_000)
    assert planrl.evaluate(agent, episodes=1).mean_length <= 7


@pytest.mark.parametrize(
    ("prize", "given", "gamma"),
    [
        (by_the_clock, {}, 0.9),
        (by_the_clock, {"gamma": 0.995}, 0.995),
        (by_the_clock, {"alpha": 0.5, "epsilon": 1}, 0.995),
        (lambda steps: 1, {}, 0.995),
        (lambda steps: steps, {}, 0.995),
        (lambda steps: 1 + steps % 2, {}, 0.995),
    ],
)
def test_only_such_a_clock_lowers_the_discount_and_a_file_keeps_that(prize, given, gamma, tmp_path):
    planrl.QLearning(Room(prize), seed=0, **given).learn(2000).save(tmp_path / "agent")
    assert planrl.load(tmp_path / "agent", Room(prize)).learn(300).discount.gamma == gamma


class TwoExits(gymnasium.Env):
    """The exit one step away pays 0.5, and the one 12 steps away 1. Both pay less later."""

    observation_space, action_space = gymnasium.spaces.Discrete(14), gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = 1, 0
        return self.cell, {}

    def step(self, action):
        self.cell, self.steps = self.cell + 2 * action - 1, self.steps + 1
        prize = {0: 0.5, 13: 1.0}.get(self.cell, 0.0)
        return self.cell, prize * (1 - self.steps / 500), prize > 0, self.steps >= 200, {}


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_clock_does_not_hide_a_distant_goal_that_pays_more(learner):
    agent = learner(TwoExits(), seed=0).learn(20_000)
    assert planrl.evaluate(agent, episodes=1).mean_return == pytest.approx(1 - 12 / 500)


def test_a_group_that_is_given_no_tiles_takes_those_of_the_agent_that_it_starts_from():
    began = planrl.Sarsa(Room(by_the_clock), 0, features=planrl.TileCoder(subsets=[[0], [1]]))
    group = planrl.train_group(lambda rank: planrl.Sarsa(began.env, 0), 20, start=began)
    assert group.agent.settings() == began.settings()


def test_a_goal_is_found_though_standing_still_is_free():
    agent = planrl.Sarsa(tasks.continuous_car(), seed=0).learn(60_000)
    assert planrl.evaluate(agent, episodes=5).mean_return > 90


def test_a_long_way_through_rooms_is_learned():
    agent = planrl.Sarsa(gymnasium.make("planrl/GridHigh-v0"), seed=0).learn(2_000_000)
    assert planrl.evaluate(agent, episodes=5).lengths.max() < 400


def test_bounds_far_wider_than_what_occurs_do_no_harm():
    agent = planrl.Sarsa(tasks.wide_cart_pole(), seed=0).learn(50_000)
    assert planrl.evaluate(agent, episodes=10).mean_return > 450


@pytest.mark.parametrize(
    ("make", "least"),
    [
        (lambda: planrl.QLearning(planrl.compile_table(gymnasium.make("Taxi-v4")), 0), 7.5),
        (lambda: planrl.Sarsa(gymnasium.make("planrl/MountainCar-v0"), 0), -115),
    ],
)
def test_learning_in_pieces_or_after_loading_is_as_good_as_one_call(make, least, tmp_path):
    assert planrl.evaluate(in_pieces(make()), episodes=1000).mean_return > least
    agent = make().learn(200_000)
    for steps in 1, 1000, 50_000:
        agent.save(tmp_path / "agent")
        agent = planrl.load(tmp_path / "agent", agent.env).learn(steps)
        assert planrl.evaluate(agent, episodes=1000).mean_return > least


def test_a_series_of_short_calls_goes_on_through_saving(tmp_path):
    agent = in_pieces(planrl.QLearning(lake(), seed=0), 5, 200)
    agent.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", agent.env)
    assert np.array_equal(weights(in_pieces(loaded, 3, 200)), weights(in_pieces(agent, 3, 200)))


@given(st.integers(1, 10**9), st.floats(0, 1), st.floats(0, 1))
def test_a_short_call_explores_no_more_than_its_series_has_added(start, length, series):
    end, series_start = start + 1 + int(length * (start - 1)), max(1, int(series * start))
    total = receding_total(start, end, series_start)
    assert total >= end
    # Half a step is allowed for rounding.
    assert 1 - start / (total - 0.5) <= 1 - series_start / end + 1e-9


def test_classic_planq_learns_in_pieces():
    setup = RegionSetup(4, classic=True)
    whole, cut = setup.make_agent(0).learn(100_000), in_pieces(setup.make_agent(0), 500, 200)
    once, looped = (planrl.evaluate(each, max_steps=500).mean_length for each in (whole, cut))
    assert looped < 1.1 * once


class Toll(gymnasium.Env):
    """Every action costs, so one that has not been tried would look best."""

    observation_space, action_space = Discrete(1), Discrete(50)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.taken = [*getattr(self, "taken", []), action]
        return 0, -1.0 - action, True, False, {}


@pytest.mark.parametrize(
    "make",
    [
        lambda env: planrl.QLearning(env, 0, alpha=1, epsilon=0),
        lambda env: planrl.Sarsa(env, 0, alpha=1, epsilon=0),
        lambda env: BanditAgent(env, 0),
    ],
)
def test_an_untried_action_ranks_last(make):
    agent = make(Toll()).learn(5, total=10**9)
    cheapest = min(agent.env.taken)
    assert agent.act(0) == cheapest
    assert planrl.evaluate(agent, episodes=3).returns.tolist() == [-1 - cheapest] * 3


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_action_worth_exactly_its_first_value_still_counts_as_tried(learner, tmp_path):
    def make(rank):
        env = gymnasium.wrappers.TransformReward(Toll(), lambda reward: reward + 1)
        return learner(env, 0, rank=rank, initial_weight=0)

    agent = planrl.train_group(make, 500, agents=2, method="visit-count").agent
    agent.save(tmp_path / "agent")
    assert agent.act(0) == planrl.load(tmp_path / "agent", agent.env).act(0) == 0


def _start(state, parameters, rng):
    state[0] = 0.1


def _drift(state, action, parameters, rng):
    state[0] = (state[0] + 0.1 * math.pi) % 1
    return float(action), False


@pytest.mark.parametrize("steps", [0, 3, 300])
def test_evaluate_scores_the_policy_of_act(steps):
    drifting = planrl.CompiledEnv(_start, _drift, Box(0, 1, (1,)), actions=9, episode_limit=50)
    cliff = planrl.compile_table(gymnasium.make("CliffWalking-v1", max_episode_steps=50))
    for agent in planrl.Sarsa(drifting, 0), planrl.Sarsa(cliff, 0), planrl.QLearning(cliff, 0):
        observation, total, over = agent.learn(steps).env.reset()[0], 0, False
        while not over:
            observation, reward, *ends, _ = agent.env.step(agent.act(observation))
            total, over = total + reward, any(ends)
        assert planrl.evaluate(agent, episodes=3).returns.tolist() == [total] * 3


@given(st.lists(st.floats(), min_size=1, max_size=4))
def test_ties_break_by_the_checksum_of_the_state(state):
    values, state = np.zeros(50), np.array(state)
    seeded = np.array([zlib.crc32(state.data)], np.uint64)
    assert steady_action(values, state, np.zeros(1, np.uint64)) == best_action(values, seeded)
