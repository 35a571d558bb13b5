"""A robot on a square of nr x nr regions, each of ng x ng cells, sent from region to region."""

from collections.abc import Sequence
from typing import Any

import gymnasium

from planrl.domains.canvas import BODY, GOAL, INK, Canvas, Frame
from planrl.domains.compiled import CompiledEnv
from planrl.errors import InputError
from planrl.jit import Floats, UInts, kernel
from planrl.jit.rng import integer

X, Y, HEADING, GOAL_X, GOAL_Y, _ARRIVED = range(6)  # the state
NR, NG, _EPISODIC = range(3)  # the parameters
ACTIONS = LEFT, RIGHT, FORWARD = range(3)
NORTH, EAST, SOUTH, WEST = range(4)
HEADINGS = ("north", "east", "south", "west")
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))


class RegionGrid(CompiledEnv):
    """Turn left, turn right or move forward; entering the goal region pays 1 and draws a new one.

    An observation is (x, y, heading, goal column, goal row). The task never ends, unless a
    `trip_limit` makes each trip an episode, which begins where the last successful one ended.
    """

    def __init__(
        self, nr: int = 6, ng: int = 5, trip_limit: int | None = None, **options: Any
    ) -> None:
        if nr < 2 or ng < 1:
            raise InputError(f"the region grid needs nr >= 2 and ng >= 1, found {nr} and {ng}")
        self.nr, self.ng = nr, ng
        super().__init__(
            _reset,
            _step,
            gymnasium.spaces.MultiDiscrete([nr * ng, nr * ng, len(HEADINGS), nr, nr]),
            actions=len(ACTIONS),
            parameters=[nr, ng, trip_limit is not None],
            episode_limit=trip_limit,
            hidden=1,
            **options,
        )

    def fewest_steps(self, observation: Sequence[int]) -> int:
        """Return the length of the shortest trip from the observed pose to the goal region."""
        x, y, heading, goal_x, goal_y = map(int, observation)
        legs = {
            NORTH: y - (goal_y * self.ng + self.ng - 1),
            EAST: goal_x * self.ng - x,
            SOUTH: goal_y * self.ng - y,
            WEST: x - (goal_x * self.ng + self.ng - 1),
        }
        needed = [direction for direction, cells in legs.items() if cells > 0]
        first_turns = min(min((to - heading) % 4, (heading - to) % 4) for to in needed)
        return first_turns + len(needed) - 1 + sum(legs[direction] for direction in needed)

    def draw(self, state: Floats) -> Frame:
        cells = self.nr * self.ng
        canvas = Canvas((0, -cells), (cells, 0))
        left, middle = state[GOAL_X] * self.ng, -(state[GOAL_Y] + 0.5) * self.ng
        canvas.line([(left, middle), (left + self.ng, middle)], GOAL, self.ng)
        for edge in range(0, cells + 1, self.ng):
            canvas.line([(edge, 0), (edge, -cells)], INK, cells / 400)
            canvas.line([(0, -edge), (cells, -edge)], INK, cells / 400)
        x, y, size = state[X] + 0.5, -state[Y] - 0.5, max(0.4, cells / 80)
        dx, dy = MOVES[int(state[HEADING])]
        canvas.line([(x, y), (x + 2 * size * dx, y - 2 * size * dy)], INK, size / 2)
        canvas.disc((x, y), BODY, size)
        return canvas.frame()


@kernel
def region(coordinate: float, parameters: Floats) -> int:
    """Return the column or row of regions in which a cell's x or y lies."""
    return int(coordinate / parameters[NG])


@kernel
def _draw_goal(state: Floats, parameters: Floats, rng: UInts) -> None:
    nr = int(parameters[NR])
    here = region(state[Y], parameters) * nr + region(state[X], parameters)
    goal = integer(rng, nr * nr - 1)
    state[GOAL_Y], state[GOAL_X] = divmod(goal + (goal >= here), nr)


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    if not state[_ARRIVED]:
        cells = int(parameters[NR] * parameters[NG])
        state[X], state[Y] = integer(rng, cells), integer(rng, cells)
        state[HEADING] = integer(rng, 4)
    state[_ARRIVED] = False
    _draw_goal(state, parameters, rng)


@kernel
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    heading = int(state[HEADING])
    if action != FORWARD:
        state[HEADING] = (heading + (1 if action == RIGHT else 3)) % 4
        return 0.0, False
    last = parameters[NR] * parameters[NG] - 1
    state[X] = min(max(state[X] + MOVES[heading][0], 0.0), last)
    state[Y] = min(max(state[Y] + MOVES[heading][1], 0.0), last)
    column, row = region(state[X], parameters), region(state[Y], parameters)
    if column != state[GOAL_X] or row != state[GOAL_Y]:
        return 0.0, False
    if parameters[_EPISODIC]:
        state[_ARRIVED] = True
        return 1.0, True
    _draw_goal(state, parameters, rng)
    return 1.0, False
