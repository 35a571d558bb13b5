"""Chooses the step at which rates reach zero, for a call of `learn` that names none.

Rates are scaled by 1 - steps / total. A call that at least doubles the agent's experience takes
its own end for `total`. That would leave a short call next to nothing, so there `total` lies
further on, and recedes from one call to the next.
"""

import math

# In a long series of short calls the scale falls as 1 / sqrt(1 + steps / _SETTLING_STEPS).
_SETTLING_STEPS = 40_000


def is_short(start: int, end: int) -> bool:
    """Tell whether a call adds less experience than the agent has."""
    return end < 2 * start


def receding_total(start: int, end: int, series_start: int) -> int:
    """Return the `total` of a short call, in a series of them that began at `series_start`.

    The scale is at most the series' share of all experience, so that a few more steps do not
    shake up what a long call has settled.
    """
    scale = min(1 - series_start / end, 1 / math.sqrt(1 + start / _SETTLING_STEPS))
    return max(end, round(start / (1 - scale)))
