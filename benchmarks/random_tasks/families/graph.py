"""Random sparse MDPs with one operator, so that the skill does all the work."""

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task


class Graph(Task):
    """Nodes in a row, of which the last is the goal. An action leads at most five nodes away."""

    family = "graph"
    domain = "(define (domain d) (:predicates (there)) (:action go :effect (there)))"
    problem = "(define (problem p) (:domain d) (:init) (:goal (there)))"

    def __init__(self, rng: np.random.Generator) -> None:
        self.nodes, self.action_count = int(rng.integers(10, 60)), int(rng.integers(2, 5))
        self.is_stochastic, self.costs_vary = bool(rng.integers(2)), bool(rng.integers(2))
        self.edges = [
            [self._draw_outcomes(rng, node) for _ in range(self.action_count)]
            for node in range(self.nodes)
        ]
        self.starts, self.sizes, self.schemas = [(0,), (1,), (2,)], [self.nodes], ["go"]
        self.traits = {
            "nodes": self.nodes,
            "stochastic": self.is_stochastic,
            "costs_vary": self.costs_vary,
        }

    def _draw_outcomes(self, rng: np.random.Generator, node: int) -> list[Outcome]:
        count = int(rng.integers(1, 4)) if self.is_stochastic else 1
        cost = float(rng.integers(1, 6)) if self.costs_vary else 1.0
        outcomes = []
        for probability in rng.dirichlet(np.full(count, 2.0)):
            successor = int(np.clip(node + rng.integers(-5, 6), 0, self.nodes - 1))
            outcomes.append(Outcome(probability, (successor,), cost))
        return outcomes

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        return self.edges[state[0]][action]

    def is_goal(self, state: State) -> bool:
        return bool(state[0] == self.nodes - 1)

    def label(self, state: State) -> Atoms:
        return {("there",)} if self.is_goal(state) else set()
