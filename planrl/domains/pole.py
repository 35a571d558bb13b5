"""Pole balancing on a cart, without friction (Grounds 2007, section 4.3.1)."""

import math

from planrl.domains.benchmark import FOR_LASTING, box, outcome, reward_parameters
from planrl.domains.canvas import BODY, INK, Canvas, Frame
from planrl.domains.compiled import CompiledEnv
from planrl.jit import Floats, UInts, kernel
from planrl.jit.trigonometry import sin_cos, small_sin_cos

_GRAVITY, _FORCE = 9.8, 10.0
_POLE_MASS, _TOTAL_MASS = 0.1, 1.1
_HALF_LENGTH = 0.5
_STEP_SECONDS = 0.02
_TRACK_END, _FALLEN = 2.4, math.radians(12)


class Pole(CompiledEnv):
    """Observes the cart's position and velocity, then the pole's angle and its rate of change.

    The actions push left and right.
    """

    name = "planrl/Pole"

    def __init__(
        self, reward: int = 1, episode_limit: int | None = 20_000, render_mode: str | None = None
    ) -> None:
        # The last observation of an episode lies past the point of failure.
        reach = [2 * _TRACK_END, math.inf, 2 * _FALLEN, math.inf]
        super().__init__(
            _reset,
            _step,
            box([-bound for bound in reach], reach),
            actions=2,
            parameters=reward_parameters(FOR_LASTING, reward),
            episode_limit=episode_limit,
            render_mode=render_mode,
        )

    def draw(self, state: Floats) -> Frame:
        position, angle = state[0], state[2]
        canvas = Canvas((-2.8, -0.5), (2.8, 1.5))
        canvas.line([(-_TRACK_END, -0.12), (_TRACK_END, -0.12)], INK, 0.02)
        canvas.line([(position - 0.25, 0), (position + 0.25, 0)], INK, 0.22)
        canvas.line([(position, 0), (position + math.sin(angle), math.cos(angle))], BODY, 0.06)
        return canvas.frame()


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    state[0] = state[1] = state[2] = state[3] = 0.0


@kernel(fastmath={"contract"})
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    position, velocity, angle, spin = state[0], state[1], state[2], state[3]
    sin, cos = small_sin_cos(angle) if abs(angle) < 0.5 else sin_cos(angle)
    moment = _POLE_MASS * _HALF_LENGTH / _TOTAL_MASS
    # The one division comes first, as it need not wait for the action.
    per_inertia = 1.0 / (_HALF_LENGTH * 4 / 3 - moment * cos * cos)
    push = (2 * action - 1) * (_FORCE / _TOTAL_MASS) + moment * spin * spin * sin
    spin_rate = (_GRAVITY * sin - cos * push) * per_inertia
    position += _STEP_SECONDS * velocity
    angle += _STEP_SECONDS * spin
    state[0], state[1] = position, velocity + _STEP_SECONDS * (push - moment * cos * spin_rate)
    state[2], state[3] = angle, spin + _STEP_SECONDS * spin_rate
    return outcome(parameters, abs(position) > _TRACK_END or abs(angle) > _FALLEN)
