"""The cells that a search is after, and those that other operators could clear out of its way."""

import numpy as np

from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.jit import FloatTable, Ints, IntTable, Struct, kernel


class Targets(Struct):
    marks: Ints  # by cell: `mark` if it is a target
    mark: int
    # The corners of the box of cells from which a target may be in reach.
    low: Ints
    high: Ints

    def resize(self, grid: Grid) -> None:
        self.marks = np.zeros(len(grid.kinds), np.int64)
        self.low, self.high = np.zeros((2, len(grid.sizes)), np.int64)


@kernel
def mark_targets(targets: Targets, grid: Grid, cells: Ints, offsets: Ints) -> None:
    """Replace the targets, which are in reach at these offsets."""
    targets.mark += 1
    for cell in cells:
        targets.marks[cell] = targets.mark
    for axis in range(len(targets.low)):
        low, high, margin = 2**30, 0, 0
        for cell in cells:
            low, high = (
                min(low, grid.coordinates[cell, axis]),
                max(high, grid.coordinates[cell, axis]),
            )
        for offset in offsets:
            margin = max(margin, abs(grid.vectors[offset, axis]))
        # With no targets, the box holds every cell, and so guides no search.
        low, high = (low, high) if len(cells) else (high, low)
        targets.low[axis], targets.high[axis] = low - margin, high + margin


@kernel(forceinline=True)
def distances(targets: Targets, grid: Grid, cell: int) -> tuple[int, int]:
    """Return the greatest and the sum of the distances to the box, along each axis."""
    greatest = summed = 0
    for axis in range(len(targets.low)):
        place = grid.coordinates[cell, axis]
        distance = max(0, targets.low[axis] - place, place - targets.high[axis])
        greatest, summed = max(greatest, distance), summed + distance
    return greatest, summed


@kernel(forceinline=True)
def is_target(targets: Targets, cell: int) -> bool:
    return bool(targets.marks[cell] == targets.mark)


@kernel
def targets_near(targets: Targets, grid: Grid, cell: int, offsets: Ints) -> int:
    """Return as bits those of the offsets at which there is a target."""
    bits = 0
    for offset in offsets:
        bits |= int(is_target(targets, cell + grid.shifts[offset])) << offset
    return bits


@kernel
def cells_near(cells: Ints, grid: Grid, cell: int) -> int:
    """Return as bits the offsets from `cell` at which there is one of `cells`."""
    bits = furthest = 0
    for shift in grid.shifts:
        furthest = max(furthest, shift)
    for other in cells:
        if abs(other - cell) <= furthest:
            for offset, shift in enumerate(grid.shifts):
                bits |= int(cell + shift == other) << offset
    return bits


class Clearing(Struct):
    """A clearer is a schema whose success changes its target's kind."""

    count: int  # of the cells that can be cleared
    clearers: Ints  # by cell, or -1
    kinds: Ints  # by cell: what it would become
    # By clearer and row of `Motion`: what clears the cell at which the row aims, or -1.
    actions: IntTable
    discounts: FloatTable  # likewise: the discount of all the tries that this takes
