"""Tile coding: overlapping grids that turn a point into one active tile for each grid.

A tiling with n tiles along a dimension makes them 1 / (n - 1) of its range wide, so that it covers
the range at any offset (Grounds 2007, section 3.4.3).
"""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from planrl.arguments import number, whole
from planrl.domains.spaces import Flattener, ObservationError, opened
from planrl.errors import InputError
from planrl.jit import Bools, Floats, FloatTable, Int32s, Ints, Struct, grown, kernel, lanes

_BLOCK = 8  # tilings are encoded this many at a time
_MOST_TILINGS = 4096
_MOST_TILES = 2**48


@dataclass(frozen=True)
class TileCoder:
    """Says how to tile a space.

    `tiles` is the number along each dimension: one for all, or one each. Every subset of the
    dimensions in `subsets` gets `tilings` tilings; by default there is one subset of them all.
    A point past a bound falls in the edge tile, and a dimension with an infinite bound is tiled
    on a logarithmic scale, between the two distances `log_range` from zero or its finite bound.
    So are the bounded dimensions listed in `logarithmic`, from their point nearest to zero.
    `Sarsa` takes bounds that are left out from its observation space.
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
        return Tilings(
            axes=_axes(low, high, tiles, self._logarithmic(len(low)), *self._log_range()),
            layer_ends=[len(sizes)],
            offsets=_padded(offsets).T,
            strides=_padded(strides).T,
            starts=_padded(np.cumsum([0, *sizes[:-1]])),
            size=sum(sizes),
            count=len(sizes),
        )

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
        tiles = [whole("tiles", count, 1, 2**31) for count in np.ravel(self.tiles).tolist()]
        if len(tiles) not in (1, dimensions):
            raise InputError(f"expected tiles for {dimensions} dimensions, found {self.tiles}")
        return np.broadcast_to(tiles, dimensions)

    def _log_range(self) -> list[float]:
        ends = [number("log_range", end) for end in np.ravel(self.log_range).tolist()]
        if len(ends) != 2 or not 1e-30 < ends[0] < ends[1] < 1e30:
            raise InputError(f"log_range must be two rising distances, found {self.log_range}")
        return ends

    def _tilings_each(self) -> int:
        return whole("tilings", self.tilings, 1, _MOST_TILINGS)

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
        marks[whole(f"a dimension in {name}", dimension, most=dimensions - 1)] = True
    return marks


def place_layers(layers: Sequence[TileCoder], seed: np.random.SeedSequence) -> "Tilings":
    """Place several coders of one space as one set of tilings, numbered in their order."""
    if len(layers) == 1:
        return layers[0].place(seed)
    placed = [
        layer.place(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, number)))
        for number, layer in enumerate(layers)
    ]
    firsts = np.cumsum([0, *(layer.size for layer in placed)])

    def joined(parts: list[NDArray[Any]]) -> NDArray[Any]:
        # A layer's last block runs over into the next layer, or into the spare block at the end.
        rows = [part.T[: layer.count] for part, layer in zip(parts, placed, strict=True)]
        return grown(np.concatenate(rows), sum(map(len, rows)) + _BLOCK).T

    return Tilings(
        axes=np.hstack([layer.axes for layer in placed]),
        layer_ends=np.cumsum([layer.count for layer in placed]),
        offsets=joined([layer.offsets for layer in placed]),
        strides=joined([layer.strides for layer in placed]),
        starts=joined([layer.starts + first for layer, first in zip(placed, firsts, strict=False)]),
        size=firsts[-1],
        count=sum(layer.count for layer in placed),
    )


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


def _padded(by_tiling: NDArray[Any]) -> NDArray[Any]:
    return grown(by_tiling, math.ceil(len(by_tiling) / _BLOCK) * _BLOCK)


# The columns of Tilings.axes, for each layer. A logarithmic axis is nearly linear within _FINEST of
# its origin; a linear one has 0 there.
_ORIGIN, _SCALE, _SHIFT, _LAST, _FINEST, _LEAST, _MOST, _COLUMNS = np.arange(8, dtype=np.uint64)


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
        axes.append(
            [origin, scale, below * scale, count - 1, finest * logarithmic, -np.inf, np.inf]
        )
    return np.array(axes, np.float64)


class Tilings(Struct):
    """Tilings in place, in layers that each have their own axes. Tiles are numbered from 0."""

    axes: FloatTable  # [dimension, layer * _COLUMNS + column]
    layer_ends: Ints  # [layer]: the number of tilings in it and those before
    offsets: FloatTable  # [dimension, tiling], in tiles
    strides: FloatTable  # [dimension, tiling]; 0 where a tiling ignores the dimension
    starts: Floats  # [tiling]: the number of its first tile
    size: int
    count: int  # of tilings; the arrays are padded with zeros to whole blocks
    positions: Floats  # scratch, by dimension

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields, positions=np.zeros(len(fields["axes"])))

    def confine(self, space: Flattener) -> None:
        """Make a category that the space lacks an error, where an amount takes the edge tile."""
        categories = space.categorical
        self.axes[categories, _LEAST] = space.low[categories]
        self.axes[categories, _MOST] = space.high[categories]


@kernel(forceinline=True)
def encode(tilings: Tilings, point: Floats, tiles: Int32s) -> None:
    """Write the active tile of each tiling into `tiles`, which is as long as `tilings.starts`."""
    positions, begin = tilings.positions, 0
    for layer, end in enumerate(tilings.layer_ends):
        column = np.uint64(layer) * _COLUMNS
        for dimension in range(len(positions)):
            positions[dimension] = _position(tilings.axes[dimension], column, point[dimension])
        first = begin
        while first < end:
            total = _block(tilings.starts, first)
            for dimension, position in enumerate(positions):
                cells = lanes.floor(_block(tilings.offsets[dimension], first) + position)
                total += cells * _block(tilings.strides[dimension], first)
            lanes.store(tiles, first, total)
            first += _BLOCK
        begin = end


@kernel(forceinline=True)
def _block(by_tiling: Floats, first: int) -> lanes.Lanes:
    return lanes.load(by_tiling, first, _BLOCK, _BLOCK)


@kernel(forceinline=True)
def _position(axes: Floats, first: np.uint64, value: float) -> float:
    """Return how many tiles `value` lies along the axis whose columns begin at `first`."""
    if not axes[first + _LEAST] <= value <= axes[first + _MOST]:
        raise ObservationError("an observation holds NaN or is outside its space")
    distance = value - axes[first + _ORIGIN]
    if axes[first + _FINEST]:
        # This is asinh, at less than half the cost of the library's.
        size = abs(distance) / axes[first + _FINEST]
        distance = math.copysign(math.log(size + math.sqrt(size * size + 1.0)), distance)
    position: float = distance * axes[first + _SCALE] + axes[first + _SHIFT]
    position = position if position > 0.0 else 0.0
    return position if position < axes[first + _LAST] else float(axes[first + _LAST])
