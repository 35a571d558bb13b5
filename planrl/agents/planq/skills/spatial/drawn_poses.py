"""Finds whether the pose is drawn afresh at each step, whatever the agent did.

If so, a move is a displacement alone, and ends in the stand-in pose `DRAWN`, from which the draw
follows. Otherwise an action would have a move for each next pose, to be learned and searched apart.
"""

import math

import numpy as np

from planrl.agents.planq.skills.spatial import experience as event
from planrl.agents.planq.skills.spatial.trees import ODDS
from planrl.jit import Floats, Ints, IntTable, kernel

DRAWN = 2**63 - 1
"""The key of the stand-in pose, which sorts last."""


def pose_chances(events: IntTable, counts: Floats, poses: Ints, actions: int) -> Floats | None:
    """Return the chance of each of `poses` if they are drawn, or else None."""
    if len(poses) < 2 or not len(events):
        return None
    before, after = poses.searchsorted(events[:, [event.POSE, event.NEXT_POSE]]).T
    chances = np.bincount(after, counts, len(poses)) / counts.sum()
    causes = (events[:, event.OFFSET] * len(poses) + before) * actions + events[:, event.ACTION]
    pairs, numbers = np.unique(causes * len(poses) + after, return_inverse=True)
    causes, outcomes = np.divmod(pairs, len(poses))
    times = np.bincount(numbers, counts).astype(float)
    totals = np.bincount(np.unique(causes, return_inverse=True)[1], times).astype(float)
    is_drawn = _log_odds_of_draw(times, chances[outcomes], totals) > math.log(ODDS)
    return chances if is_drawn else None


@kernel
def _log_odds_of_draw(times: Floats, chances: Floats, totals: Floats) -> float:
    """Return the log Bayes factor of one distribution q of next poses, against one for each cause.

    A cause is a pose, an action and an offset, and its own distribution has the prior Dirichlet(q).
    `times` and `chances` go by cause and next pose, and `totals` by cause.
    """
    odds = 0.0
    for index, count in enumerate(times):
        chance = chances[index]
        odds += count * math.log(chance) - math.lgamma(chance + count) + math.lgamma(chance)
    for total in totals:
        odds += math.lgamma(1.0 + total)
    return odds
