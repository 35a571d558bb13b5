"""The stochastic grid world: a point crosses a map of walls and sticky patches.

Positions are real numbers, in pixels from the top left (Grounds 2007, section 4.3.1).
"""

import zlib
from pathlib import Path

import numpy as np

from planrl.arguments import check_float
from planrl.domains.benchmark import FOR_ARRIVING, box, outcome, reward_parameters
from planrl.domains.canvas import Frame
from planrl.domains.compiled import CompiledEnv
from planrl.domains.grid_map import GOAL, ROOMS, WALL, read_map
from planrl.errors import InputError
from planrl.jit import Floats, UInts, kernel
from planrl.jit.rng import uniform

# Positions in `parameters`, after the two rewards. The cells follow by rows, with a rim of wall.
_STRIDE, _START_X, _START_Y, _ROW_LENGTH, _CELLS = range(2, 7)

_EAST = np.array([0.0, 0.0, -1.0, 1.0])
_SOUTH = np.array([-1.0, 1.0, 0.0, 0.0])
_FRAME_SIDE = 400


class GridWorld(CompiledEnv):
    """Observes x and y. The actions move `stride` pixels up, down, left and right."""

    def __init__(
        self,
        map: str | Path | None = None,
        stride: float = 2.0,
        reward: int = 1,
        episode_limit: int | None = 10_000,
        render_mode: str | None = None,
    ) -> None:
        self.map = read_map(map or ROOMS)
        height, width = self.map.cells.shape
        stride = check_float("stride", stride, 0.01, max(width, height))
        x, y = self.map.start
        cells = np.pad(self.map.cells, (1, 2), constant_values=WALL)
        head = [*reward_parameters(FOR_ARRIVING, reward), stride, x + 0.5, y + 0.5, len(cells[0])]
        super().__init__(
            _reset,
            _step,
            box([0, 0], [width, height]),
            actions=4,
            parameters=np.concatenate([head, cells.ravel()]),
            episode_limit=episode_limit,
            render_mode=render_mode,
        )
        self.name = f"planrl/GridWorld on map {zlib.crc32(self.map.pixels.tobytes()):08x}"
        if not _reaches_goal(self.parameters, np.zeros(cells.size, np.bool_)):
            goal_y, goal_x = np.argwhere(self.map.cells == GOAL)[0]
            raise InputError(
                f"{self.map.path}: the goal at pixel ({goal_x}, {goal_y}) cannot be reached from "
                f"the start at pixel ({x}, {y}) in strides of {stride:g}"
            )

    def draw(self, state: Floats) -> Frame:
        zoom = max(1, _FRAME_SIDE // max(self.map.cells.shape))
        frame = self.map.pixels.repeat(zoom, axis=0).repeat(zoom, axis=1)
        x, y = (state * zoom).astype(int)
        reach = max(3, zoom // 3)
        frame[max(y - reach, 0) : y + reach + 1, max(x - reach, 0) : x + reach + 1] = 255, 128, 0
        return frame


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    state[0], state[1] = parameters[_START_X], parameters[_START_Y]


@kernel
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    x, y = state[0], state[1]
    stickiness = parameters[_CELLS + _cell(parameters, x, y)]
    if stickiness > 0.0 and uniform(rng) < stickiness:
        return outcome(parameters, False)
    state[0], state[1], arrived = _move(parameters, x, y, action, parameters[_STRIDE])
    return outcome(parameters, arrived)


@kernel(forceinline=True)
def _cell(parameters: Floats, x: float, y: float) -> int:
    return int(y + 1.0) * int(parameters[_ROW_LENGTH]) + int(x + 1.0)


@kernel(forceinline=True)
def _move(
    parameters: Floats, x: float, y: float, action: int, stride: float
) -> tuple[float, float, bool]:
    """Return where a move ends, and whether in the goal.

    Every pixel on the way counts, so a long stride can jump neither a wall nor the goal.
    """
    distance = 0.0
    while True:
        distance = min(distance + 1.0, stride)
        next_x, next_y = x + distance * _EAST[action], y + distance * _SOUTH[action]
        ground = parameters[_CELLS + _cell(parameters, next_x, next_y)]
        if ground == WALL:
            return x, y, False
        if ground == GOAL or distance == stride:
            return next_x, next_y, ground == GOAL


@kernel(allocates=True)
def _reaches_goal(parameters: Floats, seen: np.ndarray) -> bool:
    """Search the positions that whole strides reach. Short strides reach what 1-pixel ones do."""
    stride = max(parameters[_STRIDE], 1.0)
    pending = [(parameters[_START_X], parameters[_START_Y])]
    while pending:
        x, y = pending.pop()
        for action in range(4):
            next_x, next_y, arrived = _move(parameters, x, y, action, stride)
            if arrived:
                return True
            if not seen[_cell(parameters, next_x, next_y)]:
                seen[_cell(parameters, next_x, next_y)] = True
                pending.append((next_x, next_y))
    return False
