"""Mountain Car: a weak car rocks its way out of a valley (Grounds 2007, section 4.3.1)."""

import math

import numpy as np

from planrl.domains.benchmark import FOR_ARRIVING, box, clamp, outcome, reward_parameters
from planrl.domains.canvas import BODY, GOAL, INK, Canvas, Frame, Point
from planrl.domains.compiled import CompiledEnv
from planrl.jit import Floats, UInts, kernel
from planrl.jit.trigonometry import sin_cos

_WALL, _START, _GOAL = -1.2, -0.5, 0.5
_TOP_SPEED = 0.07


class MountainCar(CompiledEnv):
    """Observes position and velocity. The actions are reverse, coast and forward."""

    name = "planrl/MountainCar"

    def __init__(
        self, reward: int = 1, episode_limit: int | None = 500, render_mode: str | None = None
    ) -> None:
        super().__init__(
            _reset,
            _step,
            box([_WALL, -_TOP_SPEED], [_GOAL, _TOP_SPEED]),
            actions=3,
            parameters=reward_parameters(FOR_ARRIVING, reward),
            episode_limit=episode_limit,
            render_mode=render_mode,
        )

    def draw(self, state: Floats) -> Frame:
        canvas = Canvas((_WALL - 0.1, -0.5), (_GOAL + 0.1, 0.6))
        canvas.line(map(_above_hill, np.linspace(_WALL, _GOAL, 80)), INK, 0.01)
        canvas.line([_above_hill(_GOAL), _above_hill(_GOAL, 0.16)], GOAL, 0.02)
        canvas.disc(_above_hill(state[0], 0.05), BODY, 0.045)
        return canvas.frame()


def _above_hill(position: float, height: float = 0.0) -> Point:
    return position, 0.4 * math.sin(3 * position) + height


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    state[0], state[1] = _START, 0.0


@kernel(fastmath={"contract"})
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    """The car moves with its new velocity; the thesis prints the old but reports this task."""
    slope = sin_cos(3.0 * state[0])[1]
    velocity = clamp(state[1] + 0.001 * (action - 1) - 0.0025 * slope, -_TOP_SPEED, _TOP_SPEED)
    position = state[0] + velocity
    if position <= _WALL:
        position, velocity = _WALL, 0.0
    state[0], state[1] = min(position, _GOAL), velocity
    return outcome(parameters, position >= _GOAL)
