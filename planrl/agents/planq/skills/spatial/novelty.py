"""What it is worth to try an action among cells that it has seldom been tried among.

A trial is priced as a way of finishing the operator, at (n + 1)^3 ordinary steps after n tries. So
a skill with no known way tries all there is, and one with a cheap way tries only what is near. The
cell underfoot and the one aimed at come first. Any other neighbour costs 50 times as much,
unless it is new to an action that has hardly been tried, and so may never yet have had room to act.
"""

import numpy as np

from planrl.agents.knowledge import Estimates, slot_of, weight_of
from planrl.agents.planq.skills.spatial.experience import MotionExperience, try_key
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.motion import Motion
from planrl.jit import Struct, kernel

_NEIGHBOUR_FACTOR = 50.0
# An action has hardly been tried on a kind of cell until it has had about this many tries there.
_FEW_TRIES = 5.0
_TRIES_PER_MISS = 0.2


class MotionNovelty(Struct):
    experience: MotionExperience
    # Some trials are never reached, as of cells that change on coming into sight. So each change of
    # the map on the way to one counts as a part of a try.
    misses: Estimates
    # Of the trial that was last priced.
    key: int
    tries: float


@kernel
def trial_steps(
    novelty: MotionNovelty, motion: Motion, grid: Grid, cell: int, row: int, most: float
) -> float:
    """Return the price of a trial, or any number above `most`."""
    pose, action = motion.poses[row // motion.actions], row % motion.actions
    least, underfoot = np.inf, 0.0
    for index in range(1 + grid.neighbours):
        offset = index - 1 if index else motion.aims[row]
        key = try_key(
            pose, action, grid.kinds[cell], offset, grid.kinds[cell + grid.shifts[offset]]
        )
        tries = weight_of(novelty.experience.tries, key) + weight_of(novelty.misses, key)
        steps = (tries + 1.0) ** 3
        if index == 1:
            underfoot = min((tries / _FEW_TRIES + 1.0) ** 3, _NEIGHBOUR_FACTOR)
        elif index > 1:
            steps *= _NEIGHBOUR_FACTOR if tries >= 1 else underfoot
        if steps < least:
            least, novelty.key, novelty.tries = steps, key, tries
        if index == 1 and underfoot >= most:
            break
    return float(least)


@kernel
def note_miss(novelty: MotionNovelty, key: int) -> None:
    slot = slot_of(novelty.misses, key)
    novelty.misses.weights[slot] += _TRIES_PER_MISS
