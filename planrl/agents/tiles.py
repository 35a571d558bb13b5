"""Tile coding: overlapping grids that turn a point into one active tile for each grid.

A tiling with n tiles along a dimension makes them 1 / (n - 1) of its range wide, so that it covers
the range at any offset (Grounds 2007, section 3.4.3).
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from planrl.arguments import check_float, check_int
from planrl.domains.spaces import Flattener, ObservationError, opened
from planrl.errors import InputError
from planrl.jit import (
    Bools,
    Floats,
    FloatTable,
    Int32s,
    Ints,
    IntTable,
    Struct,
    UInts,
    isolated,
    kernel,
    resized,
    simd,
)

_BLOCK = 8  # tilings are encoded this many at a time
_MOST_TILINGS = 4096
_MOST_TILES = 2**48


@dataclass(frozen=True)
class TileCoder:
    """Says how to tile a space.

    A point past a bound falls in the edge tile. A dimension with an infinite bound is tiled on a
    logarithmic scale. `Sarsa` checks the arguments, and raises InputError if they do not fit.

    Args:
        low: The lower bounds: one for all dimensions, or one each. By default the space's.
        high: The upper bounds, likewise.
        tiles: How many lie along a dimension: one number for all, or one each.
        tilings: How many each subset gets.
        subsets: Lists of the dimensions that are tiled together. By default one of them all.
        log_range: A logarithmic scale is nearly linear within the first of these distances from
            zero, or from its one finite bound, and ends at the second.
        logarithmic: Bounded dimensions that get that scale too, from their point nearest to zero.

    Example:
        agent = Sarsa(gymnasium.make("MountainCar-v0"), features=TileCoder(tiles=9, tilings=10))
    """

    low: ArrayLike | None = None
    high: ArrayLike | None = None
    _: KW_ONLY
    tiles: int | Sequence[int] = 8
    tilings: int = 8
    subsets: Sequence[Sequence[int]] | None = None
    log_range: Sequence[float] = (0.5, 1000.0)
    logarithmic: Sequence[int] = ()

    def place(self, seed: np.random.SeedSequence) -> "Tilings":
        """Draw the offsets. One seed gives one set of tilings."""
        return Tilings([self._layer(seed)])

    def _layer(self, seed: np.random.SeedSequence) -> "_Layer":
        low, high = self._bounds()
        tiles = self._tiles(len(low))
        subsets = np.repeat(self._subsets(len(low)), self._tilings_each(), axis=0)
        if len(subsets) > _MOST_TILINGS:
            raise InputError(f"at most {_MOST_TILINGS:,} tilings, found {len(subsets):,}")
        extents = np.where(subsets, tiles, 1)
        sizes = [math.prod(row) for row in extents.tolist()]
        if sum(sizes) > _MOST_TILES:
            raise InputError("far too many tiles; tile subsets of the dimensions")
        strides = np.cumprod(extents[:, ::-1], axis=1)[:, ::-1] // extents * subsets
        offsets = _offsets(seed, self._tilings_each(), len(low), subsets.size)
        axes = _axes(low, high, tiles, self._logarithmic(len(low)), *self._log_range())
        return _Layer(axes, offsets, strides, sizes)

    def settings(self) -> dict[str, Any]:
        """Return the arguments as JSON, which has to spell an infinite bound as text."""
        low, high = (
            [bound if math.isfinite(bound) else str(bound) for bound in bounds.tolist()]
            for bounds in self._bounds()
        )
        listed = np.flatnonzero(self._logarithmic(len(low))).tolist()
        unbounded = {"inf", "-inf"} & {*low, *high}
        return {
            "low": low,
            "high": high,
            "tiles": self._tiles(len(low)).tolist(),
            "tilings": self._tilings_each(),
            "subsets": [np.flatnonzero(row).tolist() for row in self._subsets(len(low))],
            **({"log_range": self._log_range()} if unbounded or listed else {}),
            **({"logarithmic": listed} if listed else {}),
        }

    def _bounds(self) -> tuple[Floats, Floats]:
        try:
            low, high = (np.array(bound, np.float64).ravel() for bound in (self.low, self.high))
            if len(low) == len(high) > 0 and (low <= high).all():
                return opened(low, high)
        except (TypeError, ValueError):
            pass
        raise InputError(f"expected a low and a high for each dimension: {self.low}, {self.high}")

    def _tiles(self, dimensions: int) -> Ints:
        tiles = [check_int("tiles", count, 1, 2**31) for count in np.ravel(self.tiles).tolist()]
        if len(tiles) not in (1, dimensions):
            raise InputError(f"expected tiles for {dimensions} dimensions, found {self.tiles}")
        return np.broadcast_to(tiles, dimensions)

    def _log_range(self) -> list[float]:
        ends = [check_float("log_range", end) for end in np.ravel(self.log_range).tolist()]
        if len(ends) != 2 or not 1e-30 < ends[0] < ends[1] < 1e30:
            raise InputError(f"log_range must be two rising distances, found {self.log_range}")
        return ends

    def _tilings_each(self) -> int:
        return check_int("tilings", self.tilings, 1, _MOST_TILINGS)

    def _subsets(self, dimensions: int) -> Any:
        """Return a row for each subset, true at its dimensions."""
        subsets = [range(dimensions)] if self.subsets is None else self.subsets
        if not len(subsets):
            raise InputError("expected at least one subset of the dimensions")
        return np.array([_marked("subsets", subset, dimensions) for subset in subsets])

    def _logarithmic(self, dimensions: int) -> Bools:
        return _marked("logarithmic", self.logarithmic, dimensions)


def _marked(name: str, listed: Sequence[int], dimensions: int) -> Bools:
    marks = np.zeros(dimensions, np.bool_)
    for dimension in np.ravel(listed).tolist():
        marks[check_int(f"a dimension in {name}", dimension, most=dimensions - 1)] = True
    return marks


def place_layers(layers: Sequence[TileCoder], seed: np.random.SeedSequence) -> "Tilings":
    """Place several coders of one space as one set of tilings, numbered in their order."""
    if len(layers) == 1:
        return layers[0].place(seed)
    seeds = [
        np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number))
        for number in range(len(layers))
    ]
    return Tilings(list(map(TileCoder._layer, layers, seeds)))


def _offsets(seed: np.random.SeedSequence, tilings: int, dimensions: int, count: int) -> FloatTable:
    """Draw a Latin hypercube for each subset: along any dimension, one offset in each 1 / tilings.

    Independent offsets leave gaps. Saved agents hold only the seed, so these come from a stream
    that NumPy keeps fixed, unlike a Generator's.
    """
    jitter, shuffle = seed.generate_state(2 * count).reshape(2, -1, tilings, dimensions)
    strata = shuffle.argsort(axis=1, kind="stable")
    # Few enough digits that adding an offset to the last whole tile never rounds upwards.
    offsets: FloatTable = (strata * 2**20 + (jitter >> 12)) // tilings / 2**20
    return offsets.reshape(-1, dimensions)


# The columns of Tilings.axes. A logarithmic axis is nearly linear within _FINEST of its origin; a
# linear one has 0 there. From _ORIGIN to _LINEAR_END a position needs no logarithm and no clamping.
# Like all indices below these are unsigned, since Numba tests a signed one for being negative.
_ORIGIN, _LINEAR_END, _SCALE, _SHIFT, _LAST, _FINEST, _LEAST, _MOST = np.arange(8, dtype=np.uint64)


def _axes(
    low: Floats, high: Floats, tiles: Ints, listed: Bools, finest: float, farthest: float
) -> FloatTable:
    axes = []
    for bottom, top, count, is_listed in zip(low, high, tiles, listed, strict=True):
        origin = next((bound for bound in (bottom, top) if math.isfinite(bound)), 0.0)
        if is_listed:
            origin = min(max(0.0, bottom), top)
        logarithmic = is_listed or math.isinf(top - bottom)
        below, span = 0.0, top - bottom
        if logarithmic:
            below = math.asinh(min(origin - bottom, farthest) / finest)
            span = below + math.asinh(min(top - origin, farthest) / finest)
        scale = (count - 1) / span if span else 0.0
        end, within = (-np.inf, finest) if logarithmic else (top, 0.0)
        axes.append([origin, end, scale, below * scale, count - 1, within, -np.inf, np.inf])
    return np.array(axes, np.float64)


class _Layer(NamedTuple):
    """The tilings of one coder."""

    axes: FloatTable  # [dimension, column]
    offsets: FloatTable  # [tiling, dimension], in tiles
    strides: IntTable  # [tiling, dimension]; 0 where a tiling ignores the dimension
    sizes: list[int]  # [tiling]


class Tilings(Struct):
    """Tilings in place. Each layer has an axis for each dimension, and tiles are numbered from 0.

    A tiling's active tile is start + the sum over the axes of floor(position + offset) * stride.
    A term is one axis' part in that sum, for a block of tilings of which at least one uses it.
    The first block has a term for every axis, since the positions are found along with it.
    """

    axes: FloatTable  # [axis, column]
    dimensions: UInts  # [axis]: the entry of a point that it measures
    terms: Floats  # for each term, a block of offsets and then a block of strides
    term_axes: UInts  # [term]
    block_ends: Ints  # for each block but the first, the number of terms in it and those before
    starts: Floats  # [tiling]: the number of its first tile, padded to whole blocks
    size: int
    count: int  # of tilings
    positions: Floats  # scratch, by axis

    def __init__(self, layers: Sequence[_Layer]) -> None:
        sizes = [size for layer in layers for size in layer.sizes]
        axes, room = np.vstack([layer.axes for layer in layers]), len(sizes) + -len(sizes) % _BLOCK
        width, first = len(layers[0].axes), 0
        grid = np.zeros((len(axes), 2, room))  # [axis, offset or stride, tiling]
        for own_axes, layer in zip(np.split(grid, len(layers)), layers, strict=True):
            end = first + len(layer.sizes)
            own_axes[:, 0, first:end], own_axes[:, 1, first:end] = layer.offsets.T, layer.strides.T
            first = end
        self.offsets = grid[:, 0]
        blocks = grid.reshape(len(axes), 2, -1, _BLOCK).transpose(2, 0, 1, 3)
        used = np.count_nonzero(blocks[:, :, 1], axis=2) > 0
        used[0] = True
        terms = blocks[used].ravel()
        super().__init__(
            axes=axes,
            dimensions=np.arange(len(axes)) % width,
            terms=resized(terms, len(terms)),  # which aligns each block with a cache line
            term_axes=np.nonzero(used)[1],
            block_ends=np.cumsum(used.sum(axis=1))[1:],
            starts=resized(np.cumsum([0, *sizes[:-1]]), room),
            size=sum(sizes),
            count=len(sizes),
            positions=isolated(len(axes)),
        )

    def confine(self, space: Flattener) -> None:
        """Make a category that the space lacks an error, where an amount takes the edge tile."""
        categories = np.flatnonzero(space.categorical)  # the first layer's axes are enough
        self.axes[categories, _LEAST] = space.low[categories]
        self.axes[categories, _MOST] = space.high[categories]
        self.axes[categories, _LINEAR_END] = -np.inf  # so that each value is checked


@kernel(forceinline=True)
def encode(tilings: Tilings, point: Floats, tiles: Int32s) -> None:
    """Write the active tile of each tiling into `tiles`, which is as long as `tilings.starts`."""
    positions, axes, dimensions = tilings.positions, tilings.axes, tilings.dimensions
    terms, term_axes, starts = tilings.terms, tilings.term_axes, tilings.starts
    total, term = _block(starts, 0), 0
    for axis in range(np.uint64(len(positions))):
        positions[axis] = position = _position(axes[axis], point[dimensions[axis]])
        total, term = total + _term(terms, term, position), term + 1
    simd.store(tiles, 0, total)
    first = _BLOCK
    for end in tilings.block_ends:
        total = _block(starts, first)
        while term < end:
            total += _term(terms, term, positions[term_axes[np.uint64(term)]])
            term += 1
        simd.store(tiles, first, total)
        first += _BLOCK


@kernel(forceinline=True)
def _term(terms: Floats, term: int, position: float) -> simd.Lanes:
    offsets, strides = _block(terms, 2 * _BLOCK * term), _block(terms, 2 * _BLOCK * term + _BLOCK)
    return simd.floor(offsets + position) * strides


@kernel(forceinline=True)
def _block(numbers: Floats, first: int) -> simd.Lanes:
    return simd.load(numbers, first, _BLOCK, _BLOCK)


@kernel(forceinline=True)
def _position(axis: Floats, value: float) -> float:
    """Return how many tiles `value` lies along an axis."""
    if axis[_ORIGIN] <= value <= axis[_LINEAR_END]:
        return float((value - axis[_ORIGIN]) * axis[_SCALE])
    if not axis[_LEAST] <= value <= axis[_MOST]:
        raise ObservationError("an observation holds NaN or is outside its space")
    distance = value - axis[_ORIGIN]
    if axis[_FINEST] > 0.0:
        # This is asinh, at less than half the cost of the library's.
        size = abs(distance) / axis[_FINEST]
        distance = math.copysign(math.log(size + math.sqrt(size * size + 1.0)), distance)
    position: float = distance * axis[_SCALE] + axis[_SHIFT]
    position = position if position > 0.0 else 0.0
    return position if position < axis[_LAST] else float(axis[_LAST])
