"""Trains PlanQ on a task, and measures how far its policy is from optimal."""

import itertools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import planrl
from benchmarks.random_tasks.task import Task, TaskEnv

STOCHASTIC_EPISODES = 60
DETERMINISTIC_EPISODES = 16


@dataclass
class Result:
    """One agent on one task. `gaps`, `unfinished` and `repairs` have an entry for each budget.

    If the agent raised an error, they stop short at that budget.
    """

    family: str
    skill: str
    number: int
    traits: dict[str, Any]
    gaps: list[float] = field(default_factory=list)
    unfinished: list[float] = field(default_factory=list)
    repairs: list[list[str]] = field(default_factory=list)
    error: str | None = None
    cpu_seconds: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.family}/{self.skill}/{self.number}"


def numbered_tasks(family: type[Task], first: int, count: int) -> Iterator[tuple[int, Task]]:
    """Return `count` of the family's tasks with their numbers, from the number `first` on."""
    tasks = ((number, family.generate(number)) for number in itertools.count(first))
    return itertools.islice(((number, task) for number, task in tasks if task), count)


def measure_gap(agent: planrl.PlanQ, task: Task) -> tuple[float, float]:
    """Return the gap of `agent.act`, and the share of its episodes that ran out of steps.

    gap = sum of Q*(s, a) - V*(s) over all steps / sum of V*(start) over all episodes.
    Its expectation is the policy's relative excess cost. Unlike a mean of returns, it is exactly 0
    for an optimal policy, however the episodes happen to go.
    """
    env, values, action_values = TaskEnv(task), task.solution.values, task.solution.action_values
    episodes = STOCHASTIC_EPISODES if task.is_stochastic else DETERMINISTIC_EPISODES
    regret, optimal_cost, unfinished = 0.0, 0.0, 0
    for episode in range(episodes):
        observation, _ = env.reset(seed=episode)
        agent.reset()
        optimal_cost += values[env.state]
        terminated = truncated = False
        while not (terminated or truncated):
            action = agent.act(observation)
            regret += float(action_values[env.state][action]) - values[env.state]
            observation, _, terminated, truncated, _ = env.step(action)
        unfinished += not terminated
    return regret / optimal_cost, unfinished / episodes


def score(task: Task, number: int, skill: str, budgets: Sequence[int]) -> Result:
    """Train one agent, whose seed is the task's number, and measure it at each budget of steps."""
    result, started = Result(task.family, skill, number, task.traits), time.process_time()
    try:
        agent = planrl.PlanQ(TaskEnv(task), task.model(skill), seed=number)
        for steps in budgets:
            agent.learn(steps - agent.steps)
            gap, unfinished = measure_gap(agent, task)
            repairs = agent.report().repairs
            result.gaps.append(round(gap, 4))
            result.unfinished.append(round(unfinished, 2))
            result.repairs.append([f"{r.operator}: {r.kind} {r.pddl}" for r in repairs])
    except Exception as error:  # An error counts as a miss, and the other tasks still run.
        result.error = repr(error)
    result.cpu_seconds = round(time.process_time() - started, 2)
    return result
