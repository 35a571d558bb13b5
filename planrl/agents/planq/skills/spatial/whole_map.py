"""The whole of a small map as a Markov decision process, which values every place at once.

A place is cell * poses + pose, and a landing is place * actions + action: an action that has ended
in that place. With w the chance of a move times its survival and discount, and x' where it lands,

    V(x) = max over actions of the sum over moves of w * (p * after(x') + (1 - p) * U(x')),
    U(x') = V(x') - q * max(0, V(x') - aside(x')).

The landing completes the operator with probability p, which is worth `after`. It completes another
with probability q, which is worth `aside`. That counts only as a loss, since another operator that
is better is chosen in its own right.
"""

import math

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.spatial.completion import Completion
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.motion import (
    OFFSET,
    SURVIVAL,
    Motion,
    ask,
    discount_of,
    pose_after,
    write_chances,
)
from planrl.jit import Bools, Floats, Ints, Struct, kernel

# Value iteration stops after this many backups of a move, whether or not it has converged.
_MOST_BACKUPS = 1 << 24


class WholeMap(Struct):
    """A choice is a position in `places` times `actions`, plus an action."""

    actions: int
    horizon: float
    places: Ints  # those on the map
    is_entered: Bools  # by place: whether any move leads there from another
    starts: Ints  # by choice: its first move
    next_places: Ints  # by move
    weights: Floats  # by move

    def __init__(self, grid: Grid, motion: Motion, horizon: float) -> None:
        poses, most_moves = len(motion.poses), len(grid.inner) * len(motion.moves)
        most_moves *= max(len(motion.draws), 1)
        places = (grid.inner[:, None] * poses + np.arange(poses)).ravel()
        super().__init__(
            actions=motion.actions,
            horizon=horizon,
            places=places,
            is_entered=np.zeros(len(grid.kinds) * poses),
            starts=np.zeros(len(places) * motion.actions + 1),
            next_places=np.zeros(most_moves),
            weights=np.zeros(most_moves),
        )
        _list_moves(self, grid, motion, np.zeros(len(motion.moves)))


@kernel
def _list_moves(whole: WholeMap, grid: Grid, motion: Motion, chances: Floats) -> None:
    poses, count, power = len(motion.poses), 0, motion.horizon / whole.horizon
    for position, place in enumerate(whole.places):
        cell, pose = divmod(place, poses)
        for action in range(motion.actions):
            row, factor = pose * motion.actions + action, 1.0
            if write_chances(motion, grid, cell, row, True, chances):
                factor = math.exp(-motion.step_cost / motion.horizon)
            for index in range(motion.starts[row + 1] - motion.starts[row]):
                if chances[index] > 0.0:
                    move = motion.moves[motion.starts[row] + index]
                    landed = grid.wrapped[cell + grid.shifts[move[OFFSET]]] * poses
                    survival = ask(motion, grid, cell, move[SURVIVAL])
                    discount = (factor * discount_of(motion, grid, cell, move)) ** power
                    weight = chances[index] * survival * discount
                    for drawn in range(max(len(motion.draws), 1)):
                        next_pose, share = pose_after(motion, move, drawn)
                        whole.next_places[count] = landed + next_pose
                        whole.weights[count] = weight * share
                        whole.is_entered[landed + next_pose] |= landed + next_pose != place
                        count += 1
            whole.starts[position * motion.actions + action + 1] = count


@kernel
def write_finishes(grid: Grid, completion: Completion, targets: Ints, out: Floats) -> None:
    """Write by landing the probability that it completes an operator with these targets."""
    rows = len(completion.chances)
    for target in targets:
        for offset in completion.offsets:
            first = (target - grid.shifts[offset]) * rows
            for row in range(rows):
                out[first + row] = max(out[first + row], completion.chances[row, offset])


@kernel
def iterate_values(
    whole: WholeMap, finishes: Floats, after: Floats, strays: Floats, aside: Floats, values: Floats
) -> int:
    """Raise `values` from 0 to V, and return the number of backups.

    `after` and `values` go by place. `finishes` (p), `strays` (q) and `aside` go by landing.
    """
    count, actions, backups = len(whole.places), whole.actions, 0
    settled, is_rising, backwards = 1.0 + TOLERANCE / whole.horizon, True, False
    while is_rising and backups < _MOST_BACKUPS:
        is_rising, backwards, backups = False, not backwards, backups + whole.starts[-1]
        for turn in range(count):
            position, best = count - 1 - turn if backwards else turn, 0.0
            for action in range(actions):
                choice, value = position * actions + action, 0.0
                for move in range(whole.starts[choice], whole.starts[choice + 1]):
                    landed = whole.next_places[move]
                    landing, onward = landed * actions + action, values[landed]
                    onward -= strays[landing] * max(0.0, onward - aside[landing])
                    finish = finishes[landing]
                    value += whole.weights[move] * (finish * after[landed] + (1 - finish) * onward)
                best = max(best, value)
            place = whole.places[position]
            is_rising |= best > values[place] * settled
            values[place] = best
    return backups
