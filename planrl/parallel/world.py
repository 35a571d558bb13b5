"""The processes that were started together: the ranks of an MPI job, or just this one."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")


class World:
    """A lone process. Under MPI, every rank must call each method, in the same order."""

    rank = 0
    size = 1

    def gather(self, item: Item) -> list[Item]:
        """Return every rank's item on rank 0, and nothing on the others."""
        return [item]

    def allgather(self, item: Item) -> list[Item]:
        """Return every rank's item on every rank."""
        return [item]

    def barrier(self) -> None:
        """Wait for every rank."""
        self.allgather(None)

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """End the whole job if an exception gets out, since the other ranks would wait for ever."""
        yield

    @contextlib.contextmanager
    def leader_first(self) -> Iterator[None]:
        """Hold the other ranks back until rank 0 has been through, say to fill Numba's cache."""
        if self.rank:
            self.allgather(None)
        yield
        if not self.rank:
            self.allgather(None)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after every agent and rank has stopped in good order."""

    def __init__(self, training: Any) -> None:
        self.training = training
        """What had been learned by then."""


class WorkerTraceback(Exception):
    """The cause given to an exception that was raised in another process: where it was raised."""

    def __init__(self, rank: int, frames: traceback.StackSummary) -> None:
        super().__init__(f"in worker process {rank}\n{''.join(frames.format()).rstrip()}")
        self.frames = frames
