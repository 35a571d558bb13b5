"""Places joined by open floor with tolls and deadly cells, and errands drawn for each episode."""

from itertools import product
from typing import Any

import numpy as np

from benchmarks.random_tasks.families.grid import FLOOR, WALL, Cell, Grid
from benchmarks.random_tasks.task import Args, Atoms, Outcome, State

UNWANTED, PENDING, DONE = range(3)
ERRANDS = 3
MIN_WANTED = 2
DEATH_COST = 60.0


class Places(Grid):
    """A state is a cell and the status of each errand.

    A place is one cell, and no `at` atom holds on the floor between places. Errand i is done at
    place i. The last place is home, where the goal ends in half the tasks. A step onto a deadly
    cell ends the episode.
    """

    family = "places"
    # Dying on purpose is then optimal in no state.
    max_cost_to_go = DEATH_COST
    unconditional_schemas = ("walk", "arrive")
    domain = """(define (domain d) (:types place errand)
        (:predicates (at ?p - place) (wanted ?e - errand) (done ?e - errand)
          (site ?e - errand ?p - place))
        (:action walk :parameters (?from ?to - place)
          :precondition (and (at ?from) (not (= ?from ?to)))
          :effect (and (at ?to) (not (at ?from))))
        (:action arrive :parameters (?to - place)
          :precondition (forall (?p - place) (not (at ?p))) :effect (at ?to))
        (:action do :parameters (?e - errand ?p - place)
          :precondition (and (at ?p) (site ?e ?p) (wanted ?e) (not (done ?e)))
          :effect (done ?e)))"""

    def __init__(self, rng: np.random.Generator) -> None:
        height, width = int(rng.integers(5, 7)), int(rng.integers(5, 8))
        cells = [divmod(int(i), width) for i in rng.permutation(height * width)]
        self.cells = np.full((height, width), FLOOR)
        for _ in range(rng.integers(0, 5)):
            self.cells[cells.pop()] = WALL
        self.places: list[Cell] = [cells.pop() for _ in range(ERRANDS + 1)]
        tolls, deadly_count = int(rng.integers(3, 8)), int(rng.integers(0, 4))
        self.entry_costs: dict[Cell, float] = {
            cells.pop(): float(rng.integers(2, 9)) for _ in range(tolls)
        }
        self.deadly_cells: list[Cell] = [cells.pop() for _ in range(deadly_count)]
        self.entry_costs |= dict.fromkeys(self.deadly_cells, DEATH_COST)
        self.slip, self.ends_at_home = float(rng.choice([0, 0.1, 0.2])), bool(rng.integers(2))
        self.is_stochastic = self.slip > 0
        self.starts = [
            (*place, *statuses)
            for place in self.places
            for statuses in product((UNWANTED, PENDING), repeat=ERRANDS)
            if statuses.count(PENDING) >= MIN_WANTED
        ]
        self.sizes = [height, width] + [DONE + 1] * ERRANDS
        self.schemas = ["walk", "arrive", "do"]
        self.traits = {
            "tolls": tolls,
            "deadly_cells": deadly_count,
            "ends_at_home": self.ends_at_home,
            "slip": self.slip,
        }
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"p{i}" for i in range(len(self.places)))} - place
              {" ".join(f"e{i}" for i in range(ERRANDS))} - errand)
            (:init {" ".join(f"(site e{i} p{i})" for i in range(ERRANDS))}) (:goal (done e0)))"""

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        return [
            outcome._replace(cost=self.entry_costs.get(outcome.next_state[:2], outcome.cost))
            if outcome.next_state[:2] != state[:2]
            else outcome
            for outcome in super().outcomes(state, action)
        ]

    def use(self, state: State) -> State:
        statuses = [
            DONE if status == PENDING and state[:2] == self.places[errand] else status
            for errand, status in enumerate(state[2:])
        ]
        return (*state[:2], *statuses)

    def is_goal(self, state: State) -> bool:
        return PENDING not in state[2:] and (not self.ends_at_home or state[:2] == self.places[-1])

    def is_terminal(self, state: State) -> bool:
        return self.is_goal(state) or state[:2] in self.deadly_cells

    def label(self, state: State) -> Atoms:
        statuses = list(enumerate(state[2:]))
        return {
            *(("at", f"p{i}") for i, place in enumerate(self.places) if place == tuple(state[:2])),
            *(("wanted", f"e{i}") for i, status in statuses if status != UNWANTED),
            *(("done", f"e{i}") for i, status in statuses if status == DONE),
        }

    def goal(self, state: State) -> Atoms:
        errands = {("done", f"e{i}") for i, status in enumerate(state[2:]) if status != UNWANTED}
        return {*errands, ("at", f"p{ERRANDS}")} if self.ends_at_home else {*errands}

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        """The last argument of every schema is the place that it aims for."""
        return int(state[0]), int(state[1]), args[-1]
