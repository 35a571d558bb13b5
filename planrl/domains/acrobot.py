"""The Acrobot: two links, driven at the joint between them (Grounds 2007, section 4.3.1).

Each link weighs 1 kg, is 1 m long with its mass centred, and has a moment of inertia of 1 kg m^2.
The numbers in `accelerations` are the thesis' equations with these values put in.
"""

import math

import numpy as np

from planrl.domains.benchmark import FOR_ARRIVING, box, clamp, outcome, reward_parameters
from planrl.domains.canvas import BODY, GOAL, INK, Canvas, Frame
from planrl.domains.compiled import CompiledEnv
from planrl.jit import Floats, UInts, kernel
from planrl.jit.trigonometry import sin_cos

Pair = tuple[float, float]

_TOP_SPIN1, _TOP_SPIN2 = 4 * math.pi, 9 * math.pi
_SUBSTEPS, _SUBSTEP_SECONDS = 4, 0.05
_GOAL_HEIGHT = 1.45


class Acrobot(CompiledEnv):
    """Observes both angles, then their rates of change. The actions are torques of -1, 0 and 1."""

    name = "planrl/Acrobot"

    def __init__(
        self, reward: int = 1, episode_limit: int | None = 600, render_mode: str | None = None
    ) -> None:
        reach = np.array([math.pi, math.pi, _TOP_SPIN1, _TOP_SPIN2])
        super().__init__(
            _reset,
            _step,
            box(-reach, reach),
            actions=3,
            parameters=reward_parameters(FOR_ARRIVING, reward),
            episode_limit=episode_limit,
            render_mode=render_mode,
        )

    def draw(self, state: Floats) -> Frame:
        waist = math.sin(state[0]), -math.cos(state[0])
        tip = waist[0] + math.sin(state[0] + state[1]), waist[1] - math.cos(state[0] + state[1])
        canvas = Canvas((-2.2, -2.2), (2.2, 2.2))
        canvas.line([(-2.2, _GOAL_HEIGHT), (2.2, _GOAL_HEIGHT)], GOAL, 0.02)
        canvas.line([(0, 0), waist, tip], BODY, 0.12)
        canvas.disc((0, 0), INK, 0.08)
        canvas.disc(waist, INK, 0.08)
        return canvas.frame()


@kernel
def _reset(state: Floats, parameters: Floats, rng: UInts) -> None:
    state[0] = state[1] = state[2] = state[3] = 0.0


@kernel(fastmath={"contract"})
def _step(state: Floats, action: int, parameters: Floats, rng: UInts) -> tuple[float, bool]:
    """Each substep turns the links at their new rates; at the old ones the task is far easier."""
    angle1, angle2, spin1, spin2 = state[0], state[1], state[2], state[3]
    for _ in range(_SUBSTEPS):
        rate1, rate2 = accelerations((angle1, angle2), (spin1, spin2), action - 1.0)
        spin1 = clamp(spin1 + _SUBSTEP_SECONDS * rate1, -_TOP_SPIN1, _TOP_SPIN1)
        spin2 = clamp(spin2 + _SUBSTEP_SECONDS * rate2, -_TOP_SPIN2, _TOP_SPIN2)
        angle1 += _SUBSTEP_SECONDS * spin1
        angle2 += _SUBSTEP_SECONDS * spin2
    angle1, angle2 = _wrap(angle1), _wrap(angle2)
    state[0], state[1], state[2], state[3] = angle1, angle2, spin1, spin2
    height = -sin_cos(angle1)[1] - sin_cos(angle1 + angle2)[1]
    return outcome(parameters, height > _GOAL_HEIGHT)


@kernel(forceinline=True, fastmath={"contract"})
def accelerations(angles: Pair, spins: Pair, torque: float) -> Pair:
    """Solve d1 a1 + d2 a2 = -phi1 and d2 a1 + 1.25 a2 = torque - phi2, with one division."""
    (sin1, cos1), (sin2, cos2) = sin_cos(angles[0]), sin_cos(angles[1])
    d1, d2 = 3.5 + cos2, 1.25 + 0.5 * cos2
    per_determinant = 1.0 / (2.8125 - 0.25 * cos2 * cos2)
    phi2 = 4.9 * (sin1 * cos2 + cos1 * sin2)
    phi1 = 14.7 * sin1 - spins[1] * (0.5 * spins[1] + spins[0]) * sin2 + phi2
    drive = torque - phi2
    return (-1.25 * phi1 - d2 * drive) * per_determinant, (d1 * drive + d2 * phi1) * per_determinant


@kernel(forceinline=True)
def _wrap(angle: float) -> float:
    """Bring an angle of less than three half turns into [-pi, pi)."""
    if angle >= math.pi:
        return angle - 2 * math.pi
    return angle + 2 * math.pi if angle < -math.pi else angle
