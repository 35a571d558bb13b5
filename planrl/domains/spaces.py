"""Observations as rows of floats."""

import math
import reprlib
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from planrl.errors import InputError
from planrl.jit import Floats, FloatTable

# Environments write "no bound" as infinity, or as the largest number of their type.
_UNBOUNDED = 1e30
_UNBOUNDED_INTEGER = 2**31 - 1


class ObservationError(InputError):
    """A kernel met an observation that it cannot use. `Flattener.check` can say why."""


class Flattener:
    """Converts between a space's observations and rows of `size` floats.

    Parts of a Tuple or Dict come in the space's own order, and arrays row by row. Column i lies
    between `low[i]` and `high[i]`, which may be infinite, and holds whole numbers if `discrete[i]`.
    If also `categorical[i]` they are names, not amounts: the column comes from no Box.
    """

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        columns = [np.zeros((4, 0)), *_columns(space)]
        self.low, self.high, discrete, categorical = np.concatenate(columns, axis=1)
        self.discrete, self.categorical = discrete != 0, categorical != 0
        self.size = len(self.low)
        # Dict and Tuple are abstract classes, which `isinstance` is too slow to test at each step.
        kinds = spaces.Dict, spaces.Tuple, spaces.Discrete
        self._kind = next((kind for kind in kinds if isinstance(space, kind)), None)
        self._parts = []
        start = 0
        for key, subspace in _subspaces(space):
            part = Flattener(subspace)
            self._parts.append((key, part, start))
            start += part.size
        self.keys = [key for key, _, _ in self._parts]

    def writer(self, row: Floats) -> Callable[[Any], None]:
        """Return a function that puts an observation at the start of `row`."""
        if not self._parts:
            return self._array_writer(row[: self.size].reshape(self.space.shape or ()))
        writers = [(key, part.writer(row[start:])) for key, part, start in self._parts]

        def write(observation: Any) -> None:
            for key, write_part in writers:
                try:
                    value = observation[key]
                except (LookupError, TypeError):
                    raise self._misfit(observation) from None
                write_part(value)

        return write

    def _array_writer(self, target: Floats) -> Callable[[Any], None]:
        size = self.size

        def write(observation: Any) -> None:
            try:
                # NumPy would spread a single number over the whole row.
                if size > 1 and len(observation) != len(target):
                    raise ValueError
                target[...] = observation
            except (TypeError, ValueError):
                raise self._misfit(observation) from None

        return write

    def read(self, row: Floats) -> Any:
        """Return the observation at the start of `row`."""
        if self._kind is spaces.Dict:
            return {key: part.read(row[start:]) for key, part, start in self._parts}
        if self._kind is spaces.Tuple:
            return tuple([part.read(row[start:]) for _, part, start in self._parts])
        if self._kind is spaces.Discrete:
            return int(row[0])
        return row[: self.size].astype(self.space.dtype).reshape(self.space.shape or ())

    def rows(self, observations: Any) -> FloatTable:
        """Return a row for each observation of a list, or of a vector environment's batch."""
        try:
            if not self._parts:
                rows = np.asarray(observations, np.float64, "C")
                return rows.reshape(len(rows), self.size)
            if not self._is_by_part(observations):
                observations = {key: [each[key] for each in observations] for key in self.keys}
            return np.hstack([part.rows(observations[key]) for key, part, _ in self._parts])
        except (LookupError, TypeError, ValueError):
            found = reprlib.repr(observations)
            raise InputError(f"expected observations in {self.space}, found {found}") from None

    def _is_by_part(self, observations: Any) -> bool:
        if isinstance(self.space, spaces.Dict):
            return isinstance(observations, Mapping)
        if not (isinstance(observations, tuple) and observations):
            return False
        return not isinstance(observations[0], tuple) or isinstance(self.space[0], spaces.Tuple)  # type: ignore[index]

    def read_batch(self, rows: FloatTable) -> Any:
        """Undo `rows`, into the form that a vector environment has."""
        parts = [part.read_batch(rows[:, start:]) for _, part, start in self._parts]
        if isinstance(self.space, spaces.Dict):
            return dict(zip(self.keys, parts, strict=True))
        if isinstance(self.space, spaces.Tuple):
            return tuple(parts)
        shape = len(rows), *(self.space.shape or ())
        return rows[:, : self.size].astype(self.space.dtype).reshape(shape)

    def check(self, row: Floats) -> None:
        """Refuse NaN, and a discrete column that holds none of its values."""
        values = row[: self.size]
        faulty = np.isnan(values)
        faulty |= self.discrete & (np.clip(np.rint(values), self.low, self.high) != values)
        if faulty.any():
            column = int(faulty.argmax())
            place = "the observation" if self.size == 1 else f"entry {column} of the observation"
            found = "NaN" if math.isnan(values[column]) else f"{values[column]:g}"
            raise InputError(f"{place} is {found}, which is not in {self.space}") from None

    def summary(self) -> str:
        """Describe the columns briefly. Saved agents hold this text, so it must not change."""
        bounds = zip(self.low + 0.0, self.high + 0.0, self.discrete, strict=True)
        text = " x ".join(
            f"{{{low:.0f}..{high:.0f}}}" if discrete else f"[{low:.5g}, {high:.5g}]"
            for low, high, discrete in bounds
        )
        return text if self.size <= 8 else f"of {self.size} numbers, {zlib.crc32(text.encode()):x}"

    def _misfit(self, observation: Any) -> InputError:
        is_pair = isinstance(observation, tuple) and len(observation) == 2
        has_info = is_pair and isinstance(observation[1], dict)
        hint = "; reset returns (observation, info)" if has_info else ""
        return InputError(f"expected an observation in {self.space}, found {observation!r}{hint}")


def opened(low: Floats, high: Floats, limit: float = _UNBOUNDED) -> tuple[Floats, Floats]:
    """Return the bounds, with infinity for those that stand for it."""
    return np.where(low <= -limit, -np.inf, low), np.where(high >= limit, np.inf, high)


def _subspaces(space: spaces.Space[Any]) -> list[tuple[Any, spaces.Space[Any]]]:
    if isinstance(space, spaces.Dict):
        return list(space.spaces.items())
    return list(enumerate(space.spaces)) if isinstance(space, spaces.Tuple) else []


def _columns(space: spaces.Space[Any]) -> Iterator[Floats]:
    """Yield, for each array in the space, four rows: low, high, discrete and categorical."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for _, subspace in _subspaces(space):
            yield from _columns(subspace)
        return
    low, high = (np.ravel(bound).astype(np.float64) for bound in _bounds(space))
    integer = np.dtype(space.dtype).kind != "f"
    counts = integer and isinstance(space, spaces.Box)
    low, high = opened(low, high, _UNBOUNDED_INTEGER if counts else _UNBOUNDED)
    columns = np.empty((4, len(low)))
    columns[0], columns[1], columns[2], columns[3] = low, high, integer, integer and not counts
    yield columns


def _bounds(space: spaces.Space[Any]) -> tuple[Any, Any]:
    match space:
        case spaces.Box():
            return space.low, space.high
        case spaces.Discrete():
            return int(space.start), int(space.start) + int(space.n) - 1
        case spaces.MultiDiscrete():
            return space.start, space.start.astype(np.int64) + space.nvec - 1
        case spaces.MultiBinary():
            return np.zeros(space.shape), np.ones(space.shape)
    raise InputError(
        f"cannot learn from observations in {space}; expected Box, Discrete, MultiDiscrete, "
        "MultiBinary, or a Tuple or Dict of them (Gymnasium's FilterObservation drops a part)"
    )
