"""A parcel that may be dropped, which no operator describes, in rooms with one-way chutes."""

from itertools import product
from typing import Any

import numpy as np

from benchmarks.random_tasks.families.grid import FLOOR, START_CELLS, Cell, Grid, draw_slip
from benchmarks.random_tasks.families.rooms import ROOM_ROWS, ROOM_SIDE
from benchmarks.random_tasks.task import Args, Atoms, Outcome, State

# The parcel's variable is one of these, or else LYING plus the index of the cell where it lies.
HELD, DELIVERED, LYING = range(3)
CHUTE_SHARE = 0.4
MAX_ROLL_DISTANCE = 3


class Courier(Grid):
    """A state is a cell and the parcel's variable.

    A parcel that is carried onto a rough cell may fall. It then rolls to that cell's own landing
    cell, which can be in another room.
    """

    family = "courier"
    domain = """(define (domain d) (:types room)
        (:predicates (at ?r - room) (lies ?r - room) (holding) (delivered) (way ?a ?b - room)
          (address ?r - room))
        (:action walk :parameters (?a ?b - room) :precondition (and (at ?a) (way ?a ?b))
          :effect (and (at ?b) (not (at ?a))))
        (:action pick-up :parameters (?r - room) :precondition (and (at ?r) (lies ?r))
          :effect (and (holding) (not (lies ?r))))
        (:action deliver :parameters (?r - room) :precondition (and (at ?r) (address ?r) (holding))
          :effect (and (delivered) (not (holding)))))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.room_columns, rough_count = int(rng.integers(2, 4)), int(rng.integers(2, 5))
        self.cells = np.full((ROOM_SIDE * ROOM_ROWS, ROOM_SIDE * self.room_columns), FLOOR)
        self.slip, self.drop_probability = draw_slip(rng), float(rng.choice([0.2, 0.5, 0.8]))
        self.is_stochastic = True
        self.passages = self._draw_passages(rng)
        width = self.cells.shape[1]
        cells: list[Cell] = [divmod(int(i), width) for i in rng.permutation(self.cells.size)]
        depot, *others = cells
        self.address = next(cell for cell in others if self.room(cell) != self.room(depot))
        # Rough cells lie at the ends of passages, so that they affect the choice of a route.
        ends = {cell for passage in self.passages for cell in passage} - {self.address}
        self.rough_cells = [cell for cell in others if cell in ends][:rough_count]
        self.parcel_cells = [depot]
        for rough in self.rough_cells:
            near = [at for at in cells if np.abs(np.subtract(at, rough)).sum() <= MAX_ROLL_DISTANCE]
            self.parcel_cells.append(near[rng.integers(len(near))])
        self.starts = [(*cell, LYING) for cell in cells[-START_CELLS:]]
        self.sizes = [*self.cells.shape, LYING + len(self.parcel_cells)]
        self.schemas = ["walk", "pick-up", "deliver"]
        rooms = ROOM_ROWS * self.room_columns
        self.traits = {
            "rooms": rooms,
            "chutes": sum((far, near) not in self.passages for near, far in self.passages),
            "rough_cells": len(self.rough_cells),
            "drop_probability": self.drop_probability,
            "slip": self.slip,
        }
        ways = " ".join(f"(way {self.room(near)} {self.room(far)})" for near, far in self.passages)
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"r{room}" for room in range(rooms))} - room)
            (:init {ways} (address {self.room(self.address)})) (:goal (delivered)))"""

    def _draw_passages(self, rng: np.random.Generator) -> list[tuple[Cell, Cell]]:
        """Return the steps that lead from room to room. A door gives two, and a chute one."""
        passages: list[tuple[Cell, Cell]] = []
        for row, column, down in product(range(ROOM_ROWS), range(self.room_columns), (0, 1)):
            right = 1 - down
            if row + down < ROOM_ROWS and column + right < self.room_columns:
                offset = int(rng.integers(ROOM_SIDE))
                y = ROOM_SIDE * row + (ROOM_SIDE - 1 if down else offset)
                x = ROOM_SIDE * column + (ROOM_SIDE - 1 if right else offset)
                near, far = (y, x), (y + down, x + right)
                steps = [(near, far), (far, near)]
                passages += [steps[rng.integers(2)]] if rng.random() < CHUTE_SHARE else steps
        return passages

    def room(self, cell: Cell) -> str:
        return f"r{cell[0] // ROOM_SIDE * self.room_columns + cell[1] // ROOM_SIDE}"

    def can_enter(self, state: State, cell: Cell) -> bool:
        is_in_room = super().can_enter(state, cell) and self.room(cell) == self.room(state)
        return is_in_room or (state[:2], cell) in self.passages

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        outcomes = []
        for probability, next_state, cost in super().outcomes(state, action):
            cell, dropped = next_state[:2], 0.0
            if state[2] == HELD and cell != state[:2] and cell in self.rough_cells:
                dropped = probability * self.drop_probability
                landing = LYING + 1 + self.rough_cells.index(cell)
                outcomes.append(Outcome(dropped, (*cell, landing), cost))
            outcomes.append(Outcome(probability - dropped, next_state, cost))
        return outcomes

    def use(self, state: State) -> State:
        cell, parcel = state[:2], state[2]
        if parcel == HELD and cell == self.address:
            return (*cell, DELIVERED)
        if parcel >= LYING and cell == self.parcel_cells[parcel - LYING]:
            return (*cell, HELD)
        return state

    def is_goal(self, state: State) -> bool:
        return bool(state[2] == DELIVERED)

    def label(self, state: State) -> Atoms:
        if state[2] >= LYING:
            lies_in = self.room(self.parcel_cells[state[2] - LYING])
            return {("at", self.room(state)), ("lies", lies_in)}
        return {("at", self.room(state)), ("holding" if state[2] == HELD else "delivered",)}

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        """`walk`, which has two arguments, sees only whether the parcel is held."""
        parcel = state[2] == HELD if len(args) == 2 else state[2]
        return int(state[0]), int(state[1]), int(parcel), *args
