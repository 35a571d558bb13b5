"""Shortcuts that open with an atom of the label, of which neither the PDDL nor the view speaks."""

import numpy as np

from benchmarks.random_tasks.families.errands import Sites
from benchmarks.random_tasks.families.grid import FLOOR, WALL, Cell
from benchmarks.random_tasks.task import State


class Gates(Sites):
    """As `Sites`, with a fence down the map. Its last cell is a gap, and its first is a gate.

    The gate can be entered while one of the goal's atoms holds.
    """

    family = "gates"
    skills = ("select", "view")

    def __init__(self, rng: np.random.Generator) -> None:
        super().__init__(rng)
        column = self.cells.shape[1] // 2
        self.cells[self.cells == WALL] = FLOOR
        self.cells[1:-1, column], self.gate = WALL, (0, column)
        if any(cell[1] == column for cell in (*self.sites, *self.starts)):
            self.starts = []

    def can_enter(self, state: State, cell: Cell) -> bool:
        is_shut = cell == self.gate and not state[2 + self.goal_atoms[0]]
        return super().can_enter(state, cell) and not is_shut
