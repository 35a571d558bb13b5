"""Drives each kind of skill through `skills/interface.py` alone, with no planner or executor."""

import math

import gymnasium
import numpy as np
import pytest

import planrl
from benchmarks.planq_worlds import reach_model
from planrl.agents.planq.skills.interface import Attempt, Values
from planrl.agents.planq.skills.stepping import take_step
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import StateGraph
from planrl.agents.planq.transition import Transition
from planrl.agents.symbolic.symbolic_state import (
    SUCCEEDED,
    begin_attempt,
    outcome,
    update_symbolic_state,
)
from planrl.domains.simulator import reset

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
    "tiled": {"view": planrl.Tiled(cell, planrl.TileCoder([-0.5], [5.5], tiles=6))},
    "spatial": {"view": planrl.Spatial(scene, lambda seen, args: [(GOAL,)])},
    "yours": {"skills": {"go": lambda seen, args: 1}},
}


class GoalIsAll:
    """The cost-to-go of a task that is over once its one operator has succeeded."""

    def __init__(self, symbols, horizon):
        self.symbols, self.horizon = symbols, horizon

    def value(self, state):
        return float(state is not None and bool(state.atoms))

    def options(self, state):
        return []

    def distance(self, state):
        return 0.0 if state.atoms else 1.0

    def measured(self, state, operator):
        return Values(1.0, 1.0)


class Bench:
    """The least that a skill needs: an environment, its label, and the one operator."""

    def __init__(self, kind):
        model = reach_model(lambda seen: seen[0] == GOAL, **KINDS[kind])
        # The agent only builds the skill, and never runs.
        agent = planrl.PlanQ(Row(), model, seed=0)
        (self.skill,) = agent.engine.skills
        self.observer, self.stepper = self.skill.context.observer, self.skill.context.stepper
        self.simulator, self.symbols = agent.simulator, Symbols(self.observer.operators)

    def begin(self):
        symbolic = self.observer.symbolic
        reset(self.simulator)
        symbolic.continuing = False
        update_symbolic_state(symbolic)
        begin_attempt(symbolic, 0)
        return Attempt(operator=0, start=StateGraph.present(symbolic))

    def status(self):
        return outcome(self.observer.symbolic, 0, self.simulator.terminated)

    def learn(self, episodes):
        simulator, stepper = self.simulator, self.stepper
        for episode in range(episodes):
            self.skill.policy(self.skill.model(explores=True), self.observer)
            attempt = self.begin()
            self.skill.begin_episode(self.symbols, attempt.start)
            while simulator.running:
                self.skill.run(attempt, 1, episode / episodes)
                attempt.steps += 1
                transition = Transition(
                    operator=0,
                    action=stepper.action,
                    reward=simulator.reward,
                    cost=stepper.cost,
                    state=attempt.start,
                    next_state=StateGraph.present(self.observer.symbolic),
                    status=self.status(),
                    terminated=simulator.terminated,
                    won=stepper.won,
                    setback=0.0,
                    ends_attempt=not simulator.running,
                )
                self.skill.learn(transition, self.symbols)

    def play(self):
        """Return the action and the expected cost at each step of a greedy attempt."""
        attempt, steps = self.begin(), []
        policy = self.skill.policy(self.skill.model(explores=False), self.observer)
        attempt.values = policy.solve(attempt.start, 0, GoalIsAll(self.symbols, policy.horizon))
        while self.simulator.running:
            action, value = policy.act(attempt), policy.value(0, attempt.values)
            steps.append((action, -policy.horizon * math.log(value)))
            take_step(self.stepper, action)
            attempt.steps += 1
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
    actions, costs = zip(*bench.play(), strict=True)
    assert actions == (1, 1, 1, 1)
    assert bench.status() == SUCCEEDED
    if kind in ("table", "select", "spatial"):
        assert costs == pytest.approx((4, 3, 2, 1), abs=0.1)
    assert all(map(np.array_equal, learned, bench.knowledge()))
    assert bool(learned) == (kind != "yours")
