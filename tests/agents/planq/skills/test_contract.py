"""Drives each kind of skill through `skills/interface.py` alone, with no planner or executor."""

import gymnasium
import numpy as np
import pytest

import planrl
from benchmarks.planq_worlds import reach_model
from planrl.agents.planq.constants import Constants
from planrl.agents.planq.cost_scale import CostScale, cost_of, note_penalty
from planrl.agents.planq.skills.building import build_skills
from planrl.agents.planq.skills.interface import (
    ANYWHERE,
    HERE,
    UNKNOWN,
    Attempt,
    Context,
    Quote,
    Transition,
)
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.symbolic_state import (
    SUCCEEDED,
    begin_attempt,
    outcome,
    update_symbolic_state,
)
from planrl.domains.simulator import reset, try_step
from planrl.jit import kernel

GOAL, START = 5, 1


class Row(gymnasium.Env):
    """Action 0 goes left and action 1 right, so the goal is 4 steps from the start."""

    observation_space = gymnasium.spaces.MultiDiscrete([GOAL + 1, 9])
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = START, 0
        return (self.cell, 0), {}

    def step(self, action):
        self.cell, self.steps = max(self.cell + 2 * action - 1, 0), self.steps + 1
        return (self.cell, self.steps % 2), -1.0, self.cell == GOAL, self.steps == 40, {}


def cell(seen, args):
    return seen[:1]


def scene(seen):
    return np.zeros(GOAL + 1, int), seen[:1], None


KINDS = {
    "table": {"view": cell},
    "select": {},
    "classic": {"view": cell},
    "tiled": {"view": planrl.Tiled(cell, planrl.TileCoder([-0.5], [5.5], tiles=6))},
    "spatial": {"view": planrl.Spatial(scene, lambda seen, args: [(GOAL,)])},
    "yours": {"skills": {"go": lambda seen, args: 1}},
}


@kernel
def call_begin_episode(learner, attempt):
    learner.begin_episode(learner, attempt)


@kernel
def call_choose(learner, attempt, progress):
    return learner.choose(learner, attempt, progress)


@kernel
def call_learn(learner, transition, attempt):
    learner.learn(learner, transition, attempt)


@kernel
def call_policy(policy, attempt, quote):
    policy.quote(policy, attempt.operator, HERE, quote)
    return policy.act(policy, attempt), policy.cost(policy, attempt.operator, ANYWHERE)


class Bench:
    """The least that a skill needs: an environment, its label, and the one operator."""

    def __init__(self, kind):
        model = reach_model(lambda seen: seen[0] == GOAL, **KINDS[kind])
        # The skill takes only its actions, seed and simulator from this agent.
        self.agent = agent = planrl.PlanQ(Row(), model, seed=0)
        ground, constants = GroundModel(model, agent.env), Constants()
        self.observer = ground.observer()
        self.observer.watch(agent.simulator)
        scale = CostScale(0.99, constants)
        self.context = Context(agent, self.observer, Transition(), scale, constants)
        rates = planrl.PlanQ(Row(), model, classic=True).rates if kind == "classic" else None
        (self.skill,) = build_skills(model, self.context, rates, sees_one_number=False)

    def begin(self):
        symbolic = self.observer.symbolic
        reset(self.agent.simulator)
        symbolic.continuing = False
        update_symbolic_state(symbolic)
        begin_attempt(symbolic, 0)
        return Attempt(operator=0, ending=ANYWHERE, may_explore=True, deadline=10**6)

    def step(self, attempt, action):
        simulator, transition, scale = (
            self.agent.simulator,
            self.context.transition,
            self.context.scale,
        )
        transition.action = try_step(simulator, action, self.agent.rng)
        update_symbolic_state(self.observer.symbolic)
        note_penalty(scale, -simulator.reward)
        transition.penalty, transition.cost = -simulator.reward, cost_of(scale, -simulator.reward)
        transition.status = outcome(self.observer.symbolic, 0, simulator.terminated)
        transition.terminated = transition.won = simulator.terminated
        transition.last, attempt.steps = not simulator.running, attempt.steps + 1

    def learn(self, episodes):
        learner = self.skill.learner
        for episode in range(episodes):
            call_begin_episode(learner, attempt := self.begin())
            while self.agent.simulator.running:
                self.step(attempt, call_choose(learner, attempt, episode / episodes))
                call_learn(learner, self.context.transition, attempt)

    def play(self):
        """Return the action, the expected cost and the quote at each step of a greedy attempt."""
        attempt, steps = self.begin(), []
        policy = self.skill.policy(self.observer, final=True)
        while self.agent.simulator.running:
            action, cost = call_policy(policy, attempt, quote := Quote())
            steps.append((action, cost, quote.costs[: quote.count].tolist()))
            self.step(attempt, action)
        return steps

    def knowledge(self):
        self.skill.sync()
        return [
            np.array(getattr(t, "weights", getattr(t, "own", None)))
            for t in self.skill.parameters()
        ]


@pytest.mark.parametrize("kind", KINDS)
def test_a_skill_learns_the_shortest_way_and_prices_it(kind):
    bench = Bench(kind)
    bench.learn(60)
    learned = bench.knowledge()
    actions, costs, quotes = zip(*bench.play(), strict=True)
    assert actions == (1, 1, 1, 1)
    assert bench.context.transition.status == SUCCEEDED
    if kind in ("table", "select", "spatial"):
        assert costs == pytest.approx((4, 3, 2, 1), abs=0.1)
    for cost, quoted in zip(costs, quotes, strict=True):
        assert quoted[:1] == ([] if cost == UNKNOWN else [pytest.approx(cost)])
    assert all(map(np.array_equal, learned, bench.knowledge()))
    assert bool(learned) == (kind != "yours")
