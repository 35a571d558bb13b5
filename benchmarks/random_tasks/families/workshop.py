"""Numeric fluents on a slippery grid, where an operator may give another one's effect."""

from typing import Any

import numpy as np

from benchmarks.random_tasks.families.grid import FLOOR, START_CELLS, USE, WALL, Grid
from benchmarks.random_tasks.task import Args, Atoms, Outcome, State

FLUENTS = ("wood", "ore", "tools")
CAPACITY = 2
WALL_COUNT = 2
# Each of these is what something adds to the fluents.
Change = tuple[int, int, int]
GAIN_WOOD, GAIN_ORE = (1, 0, 0), (0, 1, 0)
TRADES = ((-1, 1, 0), (1, -1, 0))
LOSSES = ((-1, 0, 0), (0, -1, 0))
RECIPES = ((-1, -1, 1), (-2, -1, 1), (-1, -2, 1))


class Workshop(Grid):
    """A state is a cell and the fluents. The goal is a number of tools.

    `chop`, `mine` and `craft` each have a cell to use. They may do nothing, and the first two may
    give each other's resource. A step onto the market trades, wanted or not, and a step onto a
    toll cell takes a resource, which no operator describes. A change that would take a fluent out
    of its range does not happen.
    """

    family = "workshop"

    def __init__(self, rng: np.random.Generator) -> None:
        height, width = int(rng.integers(4, 6)), int(rng.integers(4, 6))
        cells = [divmod(int(i), width) for i in rng.permutation(height * width)]
        self.cells = np.full((height, width), FLOOR)
        for _ in range(WALL_COUNT):
            self.cells[cells.pop()] = WALL
        self.slip = float(rng.choice([0, 0.1, 0.2]))
        self.use_probability = float(rng.choice([1, 0.8, 0.5]))
        self.swap_probability = float(rng.choice([0, 0.2, 0.4]))
        self.is_stochastic = bool(self.slip or self.swap_probability or self.use_probability < 1)
        self.goal_tools, tolls = int(rng.integers(1, 3)), int(rng.integers(1, 4))
        recipe, trade = RECIPES[rng.integers(len(RECIPES))], TRADES[rng.integers(len(TRADES))]
        self.on_use: dict[State, Change] = {
            cells.pop(): change for change in (GAIN_WOOD, GAIN_ORE, recipe)
        }
        self.on_entry: dict[State, Change] = {cells.pop(): trade}
        self.on_entry |= {cells.pop(): LOSSES[rng.integers(len(LOSSES))] for _ in range(tolls)}
        self.starts = [(*cell, 0, 0, 0) for cell in cells[:START_CELLS]]
        self.sizes = [height, width] + [CAPACITY + 1] * len(FLUENTS)
        operators = {"chop": GAIN_WOOD, "mine": GAIN_ORE, "craft": recipe, "trade": trade}
        self.schemas = list(operators)
        self.traits = {
            "tools": self.goal_tools,
            "tolls": tolls,
            "slip": self.slip,
            "use_probability": self.use_probability,
            "swap_probability": self.swap_probability,
        }
        self.domain = f"""(define (domain d) (:functions (wood) (ore) (tools))
            {" ".join(_action(name, change) for name, change in operators.items())})"""
        self.problem = f"""(define (problem p) (:domain d)
            (:init (= (wood) 0) (= (ore) 0) (= (tools) 0))
            (:goal (>= (tools) {self.goal_tools})))"""
        # The PDDL would be wrong if walls cut off an operator's cell, so that task is drawn again.
        if not {*self.on_use, *self.on_entry} <= {state[:2] for state in self.transitions}:
            self.starts = []

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        outcomes = super().outcomes(state, action)
        if action != USE:
            return [
                move._replace(next_state=self._enter(state, move.next_state)) for move in outcomes
            ]
        change = self.on_use.get(state[:2])
        if change not in (GAIN_WOOD, GAIN_ORE):
            return outcomes
        success, failure = outcomes
        swapped = success.probability * self.swap_probability
        other = _changed(state, GAIN_ORE if change == GAIN_WOOD else GAIN_WOOD)
        return [
            success._replace(probability=success.probability - swapped),
            Outcome(swapped, other, success.cost),
            failure,
        ]

    def _enter(self, state: State, moved: State) -> State:
        has_moved = moved[:2] != state[:2]
        return _changed(moved, self.on_entry.get(moved[:2])) if has_moved else moved

    def use(self, state: State) -> State:
        return _changed(state, self.on_use.get(state[:2]))

    def is_goal(self, state: State) -> bool:
        return bool(state[-1] >= self.goal_tools)

    def label(self, state: State) -> Atoms:
        return {("=", (name,), int(value)) for name, value in zip(FLUENTS, state[2:], strict=True)}

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        """The number of tools is left out, since it changes the outcome of no action."""
        return tuple(map(int, state[:-1]))


def _changed(state: State, change: Change | None) -> State:
    if change is None:
        return state
    values = [value + amount for value, amount in zip(state[2:], change, strict=True)]
    return (*state[:2], *values) if all(0 <= value <= CAPACITY for value in values) else state


def _action(name: str, change: Change) -> str:
    preconditions, effects = [], []
    for fluent, amount in zip(FLUENTS, change, strict=True):
        if amount > 0:
            preconditions.append(f"(<= ({fluent}) {CAPACITY - amount})")
            effects.append(f"(increase ({fluent}) {amount})")
        elif amount < 0:
            preconditions.append(f"(>= ({fluent}) {-amount})")
            effects.append(f"(decrease ({fluent}) {-amount})")
    return (
        f"(:action {name} :precondition (and {' '.join(preconditions)})"
        f" :effect (and {' '.join(effects)}))"
    )
