"""Turns rewards into costs that are counted in ordinary steps, whatever the rewards' scale.

A step's penalty is minus its reward. Its cost is that, but never less than a floor, so that bonuses
cannot be farmed and a task with no penalties is done in the fewest steps. A chance p of success
adds -log(p) * `horizon`, where the horizon is -1 / log(gamma) times the dearest step: long enough
that a large penalty counts at its expected value, and is never worse than failing.
"""

import math
from collections.abc import Callable

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.saved_fields import fields, load_totals
from planrl.jit import Floats, Struct, kernel

# The typical penalty is the median of the first so many.
_SAMPLE_SIZE = 255
# A step with no penalty costs this share of a typical penalty. At 0, nothing would hurry.
_COST_FLOOR = 0.01

TOLERANCE = 1e-3
"""Costs that differ by less than this many steps are equal."""

_SAVED = "unit floor horizon version steps penalised largest due"


class CostScale(Struct):
    """Measured afresh whenever the steps have doubled, so that costs hold still in between."""

    unit: float  # the penalty that costs 1
    floor: float  # the least cost
    horizon: float
    steps_horizon: float  # -1 / log(gamma)
    version: int  # counts the measurements

    steps: int
    penalised: int
    sample: Floats
    largest: float
    due: int
    measure: Callable[[], None]

    def __init__(self, gamma: float) -> None:
        super().__init__(sample=np.zeros(_SAMPLE_SIZE), measure=self._measure)
        self.steps_horizon = -1 / math.log(gamma)
        self._measure()

    def measured_now(self) -> "CostScale":
        """Return a copy that takes every step so far into account."""
        copy = CostScale.__new__(CostScale)
        Struct.__init__(copy)
        copy.unit, copy.floor, copy.horizon = self._figures()
        copy.steps_horizon = self.steps_horizon
        return copy

    def costs(self, penalties: Floats) -> Floats:
        """Return `cost_of` each penalty."""
        return np.maximum(self.floor, (penalties / self.unit).astype(np.float32), dtype=np.float64)

    def _measure(self) -> None:
        self.unit, self.floor, self.horizon = self._figures()
        self.version, self.due = self.version + 1, 2 * self.steps

    def _figures(self) -> tuple[float, float, float]:
        if not self.penalised:
            return 1.0, 1.0, self.steps_horizon
        sample = np.sort(self.sample[: self.penalised])
        typical, usually_free = sample[(len(sample) - 1) // 2], 2 * self.penalised < self.steps
        unit = typical * _COST_FLOOR if usually_free else typical
        dearest = float(np.float32(self.largest / unit))
        return unit, 1.0 if usually_free else _COST_FLOOR, self.steps_horizon * dearest

    def state_dict(self) -> NamedArrays:
        return {"sample": self.sample, **fields(self, _SAVED)}

    def load_state_dict(self, saved: Arrays) -> None:
        self.sample[:] = saved.take("sample", np.float64, self.sample.shape, below=np.inf)
        load_totals(self, _SAVED, saved)
        with np.errstate(invalid="ignore", divide="ignore"):
            figures = np.array([self.unit, self.floor, self.horizon, *self._figures()])
        if not np.all((figures > 0) & (figures < np.inf)):
            raise saved.damaged("its scale of costs makes no sense")


@kernel(forceinline=True)
def note_penalty(scale: CostScale, penalty: float) -> None:
    scale.steps += 1
    first = penalty > 0 and scale.penalised == 0
    if penalty > 0:
        if scale.penalised < len(scale.sample):
            scale.sample[scale.penalised] = penalty
        scale.penalised += 1
        scale.largest = max(scale.largest, penalty)
    if first or scale.steps >= scale.due:
        scale.measure()


@kernel(forceinline=True)
def cost_of(scale: CostScale, penalty: float) -> float:
    # Single precision drops the rounding by which rewards of another scale would differ.
    return max(scale.floor, np.float64(np.float32(penalty / scale.unit)))
