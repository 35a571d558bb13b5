"""The distance of a symbolic state: what the goal costs from there, by the operators' usual costs.

A small task has all its states listed, and exact distances (`enumeration.py`). A large one asks the
planner (`routes.py`).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable

from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import Goal, State
from planrl.jit import Floats, Int32s


class Distances(ABC):
    """The distances to one goal."""

    def __init__(self, symbols: Symbols, goal: Goal, costs: Floats) -> None:
        self.symbols, self.graph, self.goal, self.costs = symbols, symbols.graph, goal, costs

    @abstractmethod
    def of(self, state: State) -> float:
        """Return the distance, which is infinite in a dead end."""

    @abstractmethod
    def plan(self, state: State) -> Int32s:
        """Return a plan of that cost, or an empty one if there is none."""

    @abstractmethod
    def choices(self, state: State) -> list[int]:
        """Return the operators that are worth comparing in a state."""

    @abstractmethod
    def surroundings(self, state: State, is_certain: bool) -> Hashable:
        """Return a key that states share if the goal lies the same way from them, or else None.

        Unless skills are certain, the key must also tell what each wrong exit would cost.
        """

    @abstractmethod
    def repeats(self, state: State, operator: int) -> int:
        """Count the operators of one schema with which a cheapest plan can open."""

    def after(self, state: State, operator: int) -> float:
        """Return the distance once an operator has had its effects."""
        return self.of(self.graph.apply(state, operator))

    def route(self, state: State) -> Int32s | None:
        """Return a plan that is worth keeping for the next decision, since it was dear to find."""
        return None

    def is_needed(self, state: State, operator: int) -> bool:
        """Whether the plan after an operator exists, and misses the goal without it.

        Steps that no longer apply are skipped (action elimination; Nakhost and Müller 2010), so an
        operator is not needed merely because a later one undoes it.
        """
        graph = self.graph
        if self.after(state, operator) == math.inf:
            return False
        for step in self.plan(graph.apply(state, operator)).tolist():
            if graph.preconditions(step).hold_in(state):
                state = graph.apply(state, step)
        return not graph.meets(state, self.goal)

    def is_on_the_way(self, state: State, operator: int) -> bool:
        """Whether most of an operator's cost comes off the distance."""
        return bool(self.of(state) - self.after(state, operator) > self.costs[operator] / 2)
