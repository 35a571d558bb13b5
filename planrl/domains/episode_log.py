"""The episodes that a simulator has finished, written by kernels as each one ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.jit import Bools, Floats, FloatTable, Ints, IntTable, Struct, kernel

# The rows of EpisodeLog.counts. A span is the steps since the episode before ended, which is more
# than the length if one was abandoned in between.
_SPAN, _LENGTH, _TERMINATED = range(3)

_PAGE = 4096  # episodes


@dataclass(frozen=True, eq=False)
class History:
    """Arrays with one entry for each episode that has ended, oldest first."""

    steps: Ints
    """The steps taken in all when the episode ended."""
    returns: Floats
    """The sum of its rewards."""
    lengths: Ints
    terminated: Bools
    """False where it was truncated."""

    def __len__(self) -> int:
        return len(self.steps)


class EpisodeLog(Struct):
    """Kernels fill one page, which Python then packs away. The latest `keep` episodes stay."""

    returns: Floats
    counts: IntTable
    first: int  # the number of the page's first episode
    count: int  # of all episodes
    last_end: int
    longest: int
    turn_page: Callable[[], None]

    def __init__(self) -> None:
        page = {"returns": np.empty(_PAGE), "counts": np.empty((3, _PAGE), np.int64)}
        super().__init__(**page, turn_page=self._turn_page)
        self.keep = 0
        self._pages: dict[int, tuple[Floats, NDArray[Any]]] = {}

    def latest(self, most: int) -> History:
        """Return a copy of the last episodes, up to that many."""
        oldest = self.count - most - _PAGE
        pages = [page for first, page in self._pages.items() if oldest < first < self.first]
        returns, counts = (np.hstack(parts) for parts in zip(*pages, self._page(), strict=True))
        start = max(0, len(returns) - most)
        spans, lengths, terminated = counts[:, start:]
        ends = self.last_end - spans.sum() + np.cumsum(spans)
        return History(ends, returns[start:], lengths, terminated != 0)

    def extend(self, table: FloatTable) -> None:
        """Add later episodes, from a table with a row for each array of `History`."""
        _record_all(self, np.array(table, order="C"))

    def _page(self) -> tuple[Floats, IntTable]:
        used = self.count - self.first
        return self.returns[:used], self.counts[:, :used]

    def _turn_page(self) -> None:
        # Ctrl-C between any two of these lines leaves the log true.
        returns, counts = self._page()
        self._pages[self.first] = returns.copy(), counts.astype(np.min_scalar_type(counts.max()))
        self.first = self.count
        if (oldest := next(iter(self._pages))) + _PAGE <= self.count - self.keep:
            del self._pages[oldest]


@kernel(forceinline=True)
def make_room(log: EpisodeLog) -> None:
    """Get ready to `record` an episode. Call it between steps, since Python may raise Ctrl-C."""
    if log.count - log.first == _PAGE:
        log.turn_page()


@kernel
def record(log: EpisodeLog, end: int, total_reward: float, length: int, terminated: bool) -> None:
    """Add an episode that ended at step `end`, if there is room."""
    place = log.count - log.first
    if place < _PAGE:
        log.returns[place] = total_reward
        counts = log.counts[:, place]
        counts[_SPAN], counts[_LENGTH], counts[_TERMINATED] = end - log.last_end, length, terminated
        log.count, log.last_end, log.longest = log.count + 1, end, max(log.longest, length)


@kernel
def _record_all(log: EpisodeLog, table: FloatTable) -> None:
    for episode in range(table.shape[1]):
        end, total_reward, length, terminated = table[:, episode]
        make_room(log)
        record(log, int(end), total_reward, int(length), terminated != 0)
