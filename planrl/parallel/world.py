"""The processes that were started together: the ranks of an MPI job, or just this one."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any, TypeVar

from planrl.errors import InputError

Item = TypeVar("Item")

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


class World:
    """A lone process. Under MPI, every rank must call each method, in the same order."""

    rank = 0
    size = 1

    def gather(self, item: Item) -> list[Item]:
        """Return every rank's item on rank 0, and nothing on the others."""
        return [item]

    def scatter(self, items: list[Item]) -> Item:
        """Return this rank's item from rank 0's list."""
        return items[0]

    def everyones(self, item: Item) -> list[Item]:
        """Return every rank's item on every rank."""
        return [item]

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """End the whole job if an exception gets out, since the other ranks would wait for ever."""
        yield

    @contextlib.contextmanager
    def leader_first(self) -> Iterator[None]:
        """Hold the other ranks back until rank 0 has been through, say to fill Numba's cache."""
        if self.rank:
            self.everyones(None)
        yield
        if not self.rank:
            self.everyones(None)


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, after every agent and rank has stopped in good order."""

    def __init__(self, training: Any) -> None:
        self.training = training
        """What had been learned by then."""


def launched_ranks() -> int | None:
    """Return how many ranks an MPI launcher says it has started, or None without a launcher."""
    names = [*_SIZE_VARIABLES, *["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)]
    sizes = [int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()]
    return max(sizes, default=None)


def current_world(mpi: bool = False) -> World:
    """Return the MPI world if a launcher started several ranks or `mpi` is set."""
    if not mpi and (launched_ranks() or 1) == 1:
        return World()
    from planrl.parallel.mpi_world import mpi_world

    return mpi_world()


def fail_together(message: str) -> None:
    """Under a launcher, end the whole job over bad input that was met before MPI started.

    A rank that simply exits at that point leaves the others waiting in MPI_Init for ever.
    """
    world = current_world()
    if world.size > 1:
        with world.guard():
            raise InputError(message)
