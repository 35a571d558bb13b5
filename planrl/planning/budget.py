"""Limits on the time and memory that one call for a plan may take."""

import copy
import math
import numbers
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import TypeVar, cast

from numba.core import event

from planrl.errors import InputError, LimitError

DEFAULT_MEMORY_MB = 4096

Item = TypeVar("Item")


class Budget:
    """Limits on planning, past which it raises `LimitError`.

    Args:
        seconds: Counted from when the budget is made. None for no limit.
        memory_mb: What grounding may store, and then what search may store.

    Example:
        planner = make_planner("astar", task, Budget(seconds=10))
    """

    # A unit of work is about one operator looked at, so this is some milliseconds.
    work_between_polls = 2**20

    def __init__(self, seconds: float | None = None, memory_mb: float = DEFAULT_MEMORY_MB) -> None:
        self.seconds = math.inf if seconds is None else seconds
        self.memory_mb = memory_mb
        for name, value in (("time", self.seconds), ("memory", memory_mb)):
            if not (isinstance(value, numbers.Real) and value > 0):
                raise InputError(f"the {name} limit must be above 0, found {value!r}")
        self._deadline = time.monotonic() + self.seconds
        self._bytes = memory_mb * 2**20
        self._compiling = event.TimingListener()

    def excusing_compilation(self) -> AbstractContextManager[object]:
        """Stop the clock while Numba compiles, so that a first run gets the same answer."""
        return cast(
            AbstractContextManager[object], event.install_listener("numba:compile", self._compiling)
        )

    def shared_by(self, count: int) -> "Budget":
        """Return the budget of one of `count` searches that run side by side."""
        share = copy.copy(self)
        share._bytes /= count
        return share

    @property
    def seconds_left(self) -> float:
        excused: float = self._compiling.duration if self._compiling.done else 0.0
        return self._deadline + excused - time.monotonic()

    def check_time(self) -> None:
        if self.seconds_left <= 0:
            raise self.out_of_time()

    def watch(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield `items` for as long as there is time."""
        for item in items:
            self.check_time()
            yield item

    def out_of_time(self) -> LimitError:
        return LimitError(f"no plan was found within the time limit of {self.seconds:g} s")

    def check_memory(self, size_bytes: int, user: str = "the search") -> None:
        if size_bytes > self._bytes:
            raise OutOfMemory(f"{user} needs more than the memory limit of {self.memory_mb:g} MB")


class WorkLimit(Budget):
    """A limit on work and not on seconds, so that the answer does not depend on the machine.

    The limits of a budget that it lies `within` hold too.
    """

    work_between_polls = 2**14

    def __init__(self, within: Budget | None = None) -> None:
        self._within = within or Budget()
        super().__init__(memory_mb=self._within.memory_mb)
        self._left = [math.inf]  # a list, which the shares have in common

    def renew(self, work: float) -> None:
        self._left[0] = work

    def check_time(self) -> None:
        self._within.check_time()
        self._left[0] -= self.work_between_polls
        if self._left[0] < 0:
            raise LimitError("the search has used up its work")


class OutOfMemory(LimitError):
    """A search outgrew its budget. A leaner one may yet succeed."""


DEFAULT_BUDGET = Budget()
