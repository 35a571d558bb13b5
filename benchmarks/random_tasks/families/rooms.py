"""Rooms, doorways and locks, where a slip can undo an operator."""

from itertools import product

import numpy as np

from benchmarks.random_tasks.families.grid import FLOOR, START_CELLS, Cell, Grid, draw_slip
from benchmarks.random_tasks.task import Atoms, State

ROOM_ROWS = 2
ROOM_SIDE = 3
GOALS_PER_START = 2


class Rooms(Grid):
    """Two rows of square rooms. Some doorways need a key, and each episode has its own goal room.

    A state is a cell, the goal room, and a bit for each key that is held.
    """

    family = "rooms"
    domain = """(define (domain d) (:types room key)
        (:predicates (at ?r - room) (has ?k - key) (in ?k - key ?r - room) (way ?a ?b - room)
          (lock ?a ?b - room ?k - key))
        (:action walk :parameters (?a ?b - room) :precondition (and (at ?a) (way ?a ?b))
          :effect (and (at ?b) (not (at ?a))))
        (:action pass :parameters (?a ?b - room ?k - key)
          :precondition (and (at ?a) (lock ?a ?b ?k) (has ?k)) :effect (and (at ?b) (not (at ?a))))
        (:action take :parameters (?k - key ?r - room)
          :precondition (and (at ?r) (in ?k ?r) (not (has ?k))) :effect (has ?k)))"""

    def __init__(self, rng: np.random.Generator) -> None:
        self.room_columns, keys = int(rng.integers(2, 5)), int(rng.integers(0, 3))
        rooms, width = ROOM_ROWS * self.room_columns, ROOM_SIDE * self.room_columns
        self.slip = draw_slip(rng)
        self.is_stochastic = self.slip > 0
        self.cells = np.full((ROOM_SIDE * ROOM_ROWS, width), FLOOR)
        self.doorways = self._draw_doorways(rng, keys)
        shuffled = [divmod(int(i), width) for i in rng.permutation(self.cells.size)]
        self.key_cells = shuffled[:keys]
        self.starts = [
            (*cell, int(goal_room)) + (0,) * keys
            for cell in shuffled[keys:][:START_CELLS]
            for goal_room in rng.permutation(rooms)[:GOALS_PER_START]
            if goal_room != self.room(cell)
        ]
        self.sizes = [*self.cells.shape, rooms] + [2] * keys
        self.schemas = ["walk", "pass", "take"]
        self.traits = {"rooms": rooms, "keys": keys, "slip": self.slip}
        self.problem = f"""(define (problem p) (:domain d)
            (:objects {" ".join(f"r{room}" for room in range(rooms))} - room k0 k1 - key)
            (:init {" ".join(self._static_facts())}) (:goal (at r0)))"""

    def _draw_doorways(
        self, rng: np.random.Generator, keys: int
    ) -> dict[tuple[Cell, Cell], int | None]:
        """Return the key, or None, that each step through a doorway needs."""
        doorways: dict[tuple[Cell, Cell], int | None] = {}
        for row, column in product(range(ROOM_ROWS), range(self.room_columns)):
            for down, right in (0, 1), (1, 0):
                has_neighbour = row + down < ROOM_ROWS and column + right < self.room_columns
                if has_neighbour and rng.random() < 0.85:
                    offset = int(rng.integers(ROOM_SIDE))
                    y = ROOM_SIDE * row + (ROOM_SIDE - 1 if down else offset)
                    x = ROOM_SIDE * column + (ROOM_SIDE - 1 if right else offset)
                    near, far = (y, x), (y + down, x + right)
                    key = int(rng.integers(keys)) if keys and rng.random() < 0.35 else None
                    doorways[near, far] = doorways[far, near] = key
        return doorways

    def _static_facts(self) -> list[str]:
        facts = []
        for (near, far), key in self.doorways.items():
            rooms = f"r{self.room(near)} r{self.room(far)}"
            facts.append(f"(way {rooms})" if key is None else f"(lock {rooms} k{key})")
        return facts + [f"(in k{key} r{self.room(at)})" for key, at in enumerate(self.key_cells)]

    def room(self, cell: Cell) -> int:
        return int(cell[0] // ROOM_SIDE * self.room_columns + cell[1] // ROOM_SIDE)

    def can_enter(self, state: State, cell: Cell) -> bool:
        if (step := (state[:2], cell)) in self.doorways:
            key = self.doorways[step]
            return key is None or bool(state[3 + key])
        return super().can_enter(state, cell) and self.room(cell) == self.room(state)

    def use(self, state: State) -> State:
        held = [int(state[3 + key] or state[:2] == at) for key, at in enumerate(self.key_cells)]
        return (*state[:3], *held)

    def is_goal(self, state: State) -> bool:
        return bool(self.room(state) == state[2])

    def label(self, state: State) -> Atoms:
        held = {("has", f"k{key}") for key, is_held in enumerate(state[3:]) if is_held}
        return {("at", f"r{self.room(state)}"), *held}

    def goal(self, state: State) -> Atoms:
        return {("at", f"r{state[2]}")}
