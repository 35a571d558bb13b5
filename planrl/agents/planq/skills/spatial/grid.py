"""A map as kernels see it, and the window of nearby cells on which an action may depend.

A cell is a position in one flat array, which has a margin as wide as the window. So a kernel steps
to a nearby cell by adding a shift, and checks no bounds. An offset is a position in the window.
"""

import functools
import itertools

import numpy as np

from planrl.jit import Ints, IntTable, Struct, kernel

WINDOW = 63
"""A set of offsets fits the bits of one integer. The last is no cell, and is left for rules."""

LARGEST_KIND = 2**61
OUTSIDE = -(2**62)
"""The kind of a cell in the margin."""


@functools.cache
def window(dimensions: int) -> IntTable:
    """Return by offset its vector: the largest ball that fits, from the middle outwards."""
    radius = WINDOW // 2**dimensions
    vectors = np.array([*itertools.product(range(-radius, radius + 1), repeat=dimensions)])
    lengths = (vectors**2).sum(axis=1)
    order = np.argsort(lengths, kind="stable")
    return np.asarray(vectors[order][lengths[order] < np.append(lengths[order], 2**30)[WINDOW - 1]])


@functools.cache
def offsets_by_vector(dimensions: int) -> dict[tuple[int, ...], int]:
    return {tuple(vector): offset for offset, vector in enumerate(window(dimensions).tolist())}


class Grid(Struct):
    """The latest map, and the agent on it."""

    kinds: Ints  # by cell
    cell: int  # the agent's
    pose: int  # the key of the agent's
    version: int  # counts the changes of `kinds`
    shapes: int  # counts the changes of shape, which renumber the cells

    sizes: Ints  # of the map, by axis
    inner: Ints  # the cells of the map itself, in the order of the user's array
    wrapped: Ints  # by cell: itself, or for one in the margin, the cell at the opposite edge
    coordinates: IntTable  # by cell
    shifts: Ints  # by offset
    vectors: IntTable  # by offset
    neighbours: int  # the offsets below this touch the middle, if only at a corner

    def __init__(self) -> None:
        super().__init__()
        self.shape: tuple[int, ...] | None = None

    def reshape(self, shape: tuple[int, ...]) -> None:
        self.vectors, dimensions = window(len(shape)), len(shape)
        margin = int(self.vectors.max())
        padded = tuple(size + 2 * margin for size in shape)
        cells = np.arange(np.prod(padded)).reshape(padded)[(slice(margin, -margin),) * dimensions]
        self.kinds, self.inner = np.full(np.prod(padded), OUTSIDE), cells.ravel()
        self.wrapped = np.pad(cells, margin, "wrap").ravel()
        self.coordinates = np.indices(padded).reshape(dimensions, -1).T
        self.shifts = self.vectors @ cells.strides // cells.itemsize
        self.sizes, self.neighbours = np.array(shape), 3**dimensions
        self.shape, self.shapes = shape, self.shapes + 1


@kernel
def set_kinds(grid: Grid, kinds: Ints) -> bool:
    """Return false if one is too large."""
    own, inner, changed = grid.kinds, grid.inner, False
    for index in range(len(inner)):
        if own[inner[index]] != kinds[index] or kinds[index] == OUTSIDE:
            if not -LARGEST_KIND <= kinds[index] <= LARGEST_KIND:
                return False
            grid.version += not changed
            own[inner[index]], changed = kinds[index], True
    return True


@kernel
def find_cells(grid: Grid, indices: IntTable, out: Ints) -> int:
    """Write the cell of each index tuple. Return the first that lies off the map, or -1."""
    for row in range(len(indices)):
        flat = 0
        for axis, size in enumerate(grid.sizes):
            if not 0 <= indices[row, axis] < size:
                return row
            flat = flat * size + indices[row, axis]
        out[row] = grid.inner[flat]
    return -1


@kernel
def offset_between(grid: Grid, cell: int, next_cell: int) -> int:
    """Return the offset that leads from one cell to the other, or -1 if they are too far apart.

    A step to the opposite edge counts as a step over the near one.
    """
    for offset in range(len(grid.shifts)):
        reached = cell + grid.shifts[offset]
        wraps = offset < grid.neighbours and grid.wrapped[reached] == next_cell
        if reached == next_cell or (wraps and _gap(grid, cell, next_cell) > 2):
            return offset
    return -1


@kernel
def _gap(grid: Grid, cell: int, other: int) -> int:
    widest = 0
    for axis in range(grid.coordinates.shape[1]):
        widest = max(widest, abs(grid.coordinates[cell, axis] - grid.coordinates[other, axis]))
    return widest
