"""Lists the moves that experience has shown, and what is known of each without looking at a map."""

from typing import Any

import numpy as np

from planrl.agents.planq.skills.spatial import experience as event
from planrl.agents.planq.skills.spatial.drawn_poses import DRAWN
from planrl.agents.planq.skills.spatial.grid import WINDOW, offsets_by_vector
from planrl.jit import BoolTable, Floats, Ints


class Moves:
    """The moves that were seen, row by row, each row ending with one that stays in place.

    A row is pose * actions + action, and its commonest move comes first. `taken` gives each event's
    move. By move, `places` has the offsets that may matter to it, and `facts` what tells it apart.
    """

    def __init__(self, events: Any, counts: Floats, poses: Ints, actions: int, vectors: Any):
        own_rows = poses.searchsorted(events[:, event.POSE]) * actions + events[:, event.ACTION]
        # By pose: that in which a move is said to end, if it ends in this one.
        ends = np.full(len(poses), len(poses) - 1) if poses[-1] == DRAWN else np.arange(len(poses))
        next_poses = ends[poses.searchsorted(events[:, event.NEXT_POSE])]
        outcomes = events[:, event.OFFSET] * len(poses) + next_poses
        all_rows, width = np.arange(len(poses) * actions), WINDOW * len(poses)
        never_stayed = np.setdiff1d(all_rows, own_rows[events[:, event.OFFSET] == 0])
        codes = np.append(
            own_rows * width + outcomes, never_stayed * width + ends[never_stayed // actions]
        )
        codes, taken = np.unique(codes, return_inverse=True)
        times = np.bincount(taken[: len(events)], counts, len(codes))
        rows, stays = codes // width, codes % width < len(poses)
        order = np.lexsort((np.where(stays, times, -times), stays, rows))

        self.actions, self.own_rows = actions, own_rows
        self.rows, self.taken = rows[order], np.argsort(order)[taken[: len(events)]]
        self.offsets, self.next_poses = np.divmod(codes[order] % width, len(poses))
        self.starts = self.rows.searchsorted(np.arange(len(all_rows) + 1))
        self.aims = self.offsets[self.starts[:-1]]
        self.turns = self.next_poses != self.rows // actions
        self.vectors = vectors[self.offsets]
        numbers = np.arange(len(self.rows))
        # The cell landed in, the one aimed at, the one stood on, and those on and by the way.
        along = [self.vectors * scale for scale in (*np.eye(3, vectors.shape[1]), 0.5, 2)]
        numbered = offsets_by_vector(vectors.shape[1])
        self.places = np.column_stack(
            [self.offsets, self.aims[self.rows], 0 * numbers]
            + [[numbered.get(tuple(row), 0) for row in some.astype(int).tolist()] for some in along]
        )
        self.facts = np.column_stack(
            [
                numbers == self.starts[self.rows],
                np.unique((self.vectors**2).sum(axis=1), return_inverse=True)[1],
                self.rows % actions,
                self.rows // actions,
                self.offsets,
                numbers,
            ]
        )

    def ahead(self) -> BoolTable:
        poses, usual = np.arange(len(self.aims)) // self.actions, self.starts[:-1]
        ahead = np.zeros((poses[-1] + 1, WINDOW), bool)
        ahead[poses, self.aims * ~self.turns[usual]] = True
        ahead[:, 0] = False
        return ahead

    def candidates(self) -> tuple[Ints, Ints]:
        """Pair each event with each move that its action might have made, bar the last."""
        firsts, counts = self.starts[self.own_rows], np.diff(self.starts)[self.own_rows] - 1
        events = np.repeat(np.arange(len(counts)), counts)
        return events, np.arange(len(events)) + (firsts - np.cumsum(counts) + counts)[events]

    def least_per_cell(self, costs: Floats) -> Floats:
        lengths, moving = np.abs(self.vectors), self.offsets > 0
        norms = lengths.max(axis=1), lengths.sum(axis=1)
        least = [np.min(costs[moving] / norm[moving], initial=np.inf) for norm in norms]
        return np.nan_to_num(least, posinf=0.0)
