"""What the families on a grid share: slippery moves, walls, mud, and an action that uses a cell."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.random_tasks.task import Args, Outcome, State, Task

Cell = tuple[int, ...]

FLOOR, WALL, MUD = range(3)
MUD_COST = 4.0
MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))
USE = len(MOVES)
START_CELLS = 4


def draw_slip(rng: np.random.Generator) -> float:
    """Return the probability that a move goes in a random direction."""
    return float(rng.choice([0, 0, 0.2]))


class Grid(Task):
    """A state is a row, a column, and then the family's own variables."""

    action_count = len(MOVES) + 1
    cells: NDArray[np.int64]
    slip: float
    use_probability = 1.0

    @abstractmethod
    def use(self, state: State) -> State:
        """Return the state after a successful use of the agent's cell."""

    def can_enter(self, state: State, cell: Cell) -> bool:
        height, width = self.cells.shape
        return 0 <= cell[0] < height and 0 <= cell[1] < width and bool(self.cells[cell] != WALL)

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        if action == USE:
            return [
                Outcome(self.use_probability, self.use(state), 1.0),
                Outcome(1 - self.use_probability, state, 1.0),
            ]
        outcomes = []
        for direction, (down, right) in enumerate(MOVES):
            probability = (1 - self.slip) * (direction == action) + self.slip / len(MOVES)
            cell: Cell = (state[0] + down, state[1] + right)
            if not self.can_enter(state, cell):
                cell = state[:2]
            if probability:
                cost = MUD_COST if self.cells[cell] == MUD else 1.0
                outcomes.append(Outcome(probability, cell + state[2:], cost))
        return outcomes

    def view(self, state: State, args: Args) -> tuple[Any, ...]:
        return int(state[0]), int(state[1]), *args
