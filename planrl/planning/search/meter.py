"""Holds compiled search to its budget: a meter for time, and buffers that grow within bounds."""

import functools
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.jit import Struct, kernel, resized
from planrl.planning.budget import Budget

_FIRST_BYTES, _SMALL_BYTES = 2**14, 2**17


class Meter(Struct):
    """Counts work, and calls Python now and then so that a time limit or Ctrl-C takes effect."""

    work: int
    unpolled_work: int
    work_between_polls: int
    poll: Callable[[], None]

    def __init__(self, budget: Budget) -> None:
        super().__init__(poll=budget.check_time, work_between_polls=budget.work_between_polls)
        self._budget = budget
        self._size_bytes = 0

    def zeros(self, shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
        """Return a new array, if the budget has room for it."""
        self.claim(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.zeros(shape, dtype)

    def claim(self, size_bytes: int) -> None:
        """Count memory that is about to be taken or, if negative, that has been given back."""
        self._budget.check_memory(self._size_bytes + size_bytes)
        self._size_bytes += size_bytes


@kernel
def tick(meter: Meter, work: int) -> None:
    meter.work += work
    meter.unpolled_work += work
    if meter.unpolled_work >= meter.work_between_polls:
        meter.unpolled_work = 0
        meter.poll()


class Buffer(Struct):
    """Arrays of `capacity` rows each. A kernel that has filled them calls `grow`, and must then
    read the fields afresh."""

    capacity: int
    grow: Callable[[], None]

    def __init__(self, meter: Meter, columns: tuple[str, ...], **fields: Any) -> None:
        # A weak reference, so that dropping a planner frees its memory at once.
        super().__init__(grow=functools.partial(type(self).enlarge, weakref.proxy(self)), **fields)
        self._meter, self._columns = meter, columns
        arrays = [getattr(self, name) for name in columns]
        self._row_bytes = sum(array.itemsize * math.prod(array.shape[1:]) for array in arrays)
        self.enlarge()

    def enlarge(self) -> None:
        """Take more rows, a power of two in all. Few rows cost less than this call does."""
        size = self.capacity * self._row_bytes
        capacity = max(64, self.capacity * (8 if size < _SMALL_BYTES else 2))
        while capacity * self._row_bytes < _FIRST_BYTES:
            capacity *= 2
        self._resize(capacity)

    def _resize(self, capacity: int) -> None:
        for name in self._columns:
            column = getattr(self, name)
            self._meter.claim(capacity * column.itemsize * math.prod(column.shape[1:]))
            setattr(self, name, resized(column, capacity))
            self._meter.claim(-column.nbytes)
        self.capacity = capacity
