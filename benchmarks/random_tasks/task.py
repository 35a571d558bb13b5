"""A finite task with a PDDL model, its exact solution, and its Gymnasium environment."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import gymnasium
import numpy as np
from numpy.typing import NDArray

import planrl
from planrl.planning import Text

State = tuple[int, ...]
Atoms = set[tuple[Any, ...]]
Args = tuple[str, ...]

# The cost-to-go of a dead end is infinite, so value iteration stops raising a value here.
DEAD_END_COST = 1000.0
MAX_SWEEPS = 1500
CONVERGED_CHANGE = 1e-9


class Outcome(NamedTuple):
    probability: float
    next_state: State
    cost: float


@dataclass(frozen=True)
class Solution:
    """The optimal costs to the goal: V* of each reachable state, and Q* of each of its actions."""

    values: dict[State, float]
    action_values: dict[State, NDArray[np.float64]]


class Task(ABC):
    """A stochastic shortest-path problem, whose observation is its state.

    A family of tasks is a subclass. Its constructor draws one task, and sets the attributes below.
    """

    family: ClassVar[str]
    # With "select" there is no abstraction, "view" uses `view`, and "spatial" uses `spatial`.
    skills: ClassVar[tuple[str, ...]] = ("select", "view")
    step_limit: ClassVar[int] = 300
    # A task is drawn again if any reachable state costs this much.
    max_cost_to_go: ClassVar[float] = 200.0
    # The invariant of these schemas is always true, so they go on when a precondition is lost.
    unconditional_schemas: ClassVar[tuple[str, ...]] = ()

    action_count: int
    sizes: list[int]  # The number of values of each entry of a state.
    starts: list[State]
    is_stochastic: bool
    domain: str
    problem: str
    schemas: list[str]
    traits: dict[str, Any]  # What was drawn, for the reader of the results.
    # A family whose goal depends on the episode defines this as a method.
    goal: Callable[[State], Atoms] | None = None

    @abstractmethod
    def __init__(self, rng: np.random.Generator) -> None: ...

    @abstractmethod
    def outcomes(self, state: State, action: int) -> list[Outcome]: ...

    @abstractmethod
    def is_goal(self, state: State) -> bool: ...

    @abstractmethod
    def label(self, state: State) -> Atoms: ...

    def is_terminal(self, state: State) -> bool:
        return self.is_goal(state)

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        return (*map(int, state), *args)

    def spatial(self, schema: str) -> planrl.Spatial:
        raise NotImplementedError(f"the family {self.family} has no target cells")

    @classmethod
    def generate(cls, number: int) -> Self | None:
        """Return the family's task of this number, or None if the family skips the number."""
        rng = np.random.default_rng([number, len(cls.family)])
        while True:
            task = cls(rng)
            if task.starts and max(task.solution.values.values()) < cls.max_cost_to_go:
                return task

    def model(self, skill: str) -> planrl.SymbolicModel:
        """Return the task's model, with one of `skills` for every schema."""
        abstraction: dict[str, Any] = {}
        if skill == "view":
            abstraction = dict.fromkeys(self.schemas, self.view)
        elif skill == "spatial":
            abstraction = {schema: self.spatial(schema) for schema in self.schemas}
        sources = Text("domain", self.domain), Text("problem", self.problem)
        invariant = dict.fromkeys(self.unconditional_schemas, lambda atoms, args: True)
        return planrl.SymbolicModel(
            *sources, self.label, self.goal, abstraction=abstraction, invariant=invariant
        )

    @cached_property
    def transitions(self) -> dict[State, list[list[Outcome]]]:
        """The outcomes of each action in each reachable state. A terminal state has none."""
        transitions: dict[State, list[list[Outcome]]] = {}
        frontier = list(self.starts)
        while frontier:
            state = frontier.pop()
            if state not in transitions:
                actions = range(0 if self.is_terminal(state) else self.action_count)
                transitions[state] = [self.outcomes(state, action) for action in actions]
                for outcomes in transitions[state]:
                    frontier += [outcome.next_state for outcome in outcomes]
        return transitions

    @cached_property
    def solution(self) -> Solution:
        """The result of undiscounted value iteration: Q(s, a) = E[cost + min_b Q(s', b)]."""
        index = {state: i for i, state in enumerate(self.transitions)}
        rows = [
            (index[state] * self.action_count + action, index[next_state], probability, cost)
            for state, actions in self.transitions.items()
            for action, outcomes in enumerate(actions)
            for probability, next_state, cost in outcomes
        ]
        pairs, successors, probabilities, costs = map(np.array, zip(*rows, strict=True))
        values = np.zeros(len(index))
        for _ in range(MAX_SWEEPS):
            terms = probabilities * (costs + values[successors])
            q = np.bincount(pairs, terms, len(index) * self.action_count).reshape(len(index), -1)
            previous, values = values, np.minimum(q.min(axis=1), DEAD_END_COST)
            if np.abs(values - previous).max() < CONVERGED_CHANGE:
                break
        return Solution(
            dict(zip(index, values.tolist(), strict=True)), dict(zip(index, q, strict=True))
        )


class TaskEnv(gymnasium.Env[Any, Any]):
    """Samples a task's transitions. The reward is minus the cost."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.action_space = gymnasium.spaces.Discrete(task.action_count)
        self.observation_space = gymnasium.spaces.MultiDiscrete(task.sizes)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = self.task.starts[self.np_random.integers(len(self.task.starts))]
        self.steps = 0
        return np.array(self.state), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        remaining = self.np_random.random()
        for outcome in self.task.transitions[self.state][int(action)]:
            remaining -= outcome.probability
            if remaining < 0:
                break
        self.state, self.steps = outcome.next_state, self.steps + 1
        terminated = self.task.is_terminal(self.state)
        truncated = self.steps >= self.task.step_limit
        return np.array(self.state), -outcome.cost, terminated, truncated, {}
