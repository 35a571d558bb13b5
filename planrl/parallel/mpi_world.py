"""Starts MPI, and sees to it that no rank is left waiting for one that has failed or gone."""

import atexit
import contextlib
import functools
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from planrl.errors import InputError, PlanrlError
from planrl.parallel import launcher
from planrl.parallel.world import Interrupted, Item, World

# MPI's own waits spin, which starves the awaited rank when there are more ranks than cores.
_SPIN_SECONDS = 1e-3
_LONGEST_NAP_SECONDS = 5e-3

_LOOK_SECONDS = 1.0

# Most faults strike every rank. The others hold back their report, so that rank 0's is the one.
_DEFERENCE_SECONDS = 2.0


@functools.cache
def mpi_world() -> "MpiWorld":
    """Return the world of this job. All ranks call this."""
    try:
        with launcher.watching_for_missing_ranks():
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            "found no MPI library: load your cluster's MPI, or install one with "
            "`pip install mpich`, or run without mpiexec and with --transport threads"
        ) from error
    launched, found = launcher.launched_ranks(), MPI.COMM_WORLD.size
    if launched not in (None, found):
        library = " ".join(MPI.get_vendor()[0].split())
        raise InputError(
            f"the launcher started {launched} ranks, but {library} sees {found}: use the mpiexec "
            "that came with that library, or `pip uninstall mpich` to use your cluster's MPI"
        )
    return MpiWorld(MPI)


def wait_until(ready: Callable[[], Any]) -> None:
    """Poll, giving the core away ever more generously."""
    started = time.perf_counter()
    while not ready():
        waited = time.perf_counter() - started
        if waited < _SPIN_SECONDS:
            getattr(os, "sched_yield", int)()
        else:
            time.sleep(min(waited / 16, _LONGEST_NAP_SECONDS))


class MpiWorld(World):
    """Has its own communicator, so that a user's messages and ours never meet."""

    def __init__(self, mpi: Any) -> None:
        self.mpi, self.rank, self.size = mpi, mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        self.comm, joining = mpi.COMM_WORLD.Idup()
        with self.guard():
            self._join(joining)
        atexit.unregister(launcher.leave_without_joining)
        atexit.register(self._leave, os.getpid())

    def gather(self, item: Item) -> list[Item]:
        self.barrier()
        return self.comm.gather(item) or []

    def allgather(self, item: Item) -> list[Item]:
        self.barrier()
        return list(self.comm.allgather(item))

    def barrier(self) -> None:
        """Wait for every rank, or raise if one has come to the end of its program instead."""
        if leaving := self._count(leaving=False):
            atexit.unregister(self._leave)  # they would not answer again
            raise PlanrlError(f"{leaving} of the {self.size} MPI ranks ended before the others")

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except Interrupted:
            raise
        except BaseException as error:
            if self.size == 1:
                raise
            self._abort(error)

    def _join(self, joining: Any) -> None:
        """Wait for every rank's first call, however late, unless one has exited instead."""
        while True:
            look_at = time.perf_counter() + _LOOK_SECONDS
            wait_until(lambda: joining.Test() or time.perf_counter() > look_at)  # noqa: B023
            if joining.Test():
                return
            if launcher.has_finished_neighbour():
                raise PlanrlError(launcher.LEFT_EARLY)
            with contextlib.suppress(self.mpi.Exception):  # nobody has published that name
                self.mpi.Lookup_name(launcher.LEAVING_NOTICE)
                raise PlanrlError(launcher.LEFT_EARLY)

    def _count(self, leaving: bool) -> int:
        count = np.array([leaving], np.int64)
        wait_until(self.comm.Iallreduce(self.mpi.IN_PLACE, count).Test)
        return int(count[0])

    def _leave(self, process: int) -> None:
        if self.size > 1 and os.getpid() == process and not self.mpi.Is_finalized():
            self._count(leaving=True)

    def _abort(self, error: BaseException) -> NoReturn:
        status = 1
        try:
            time.sleep(_DEFERENCE_SECONDS * bool(self.rank))
            where = f" on rank {self.rank}" * bool(self.rank)
            if isinstance(error, PlanrlError):
                status = error.exit_status
                print(f"Error{where}: {error}", file=sys.stderr)
            elif isinstance(error, KeyboardInterrupt):
                status = 130
                print("Interrupted.", file=sys.stderr)
            else:
                print(
                    f"Failed{where}:", *traceback.format_exception(error), sep="\n", file=sys.stderr
                )
            sys.stdout.flush()
            sys.stderr.flush()
            time.sleep(launcher.OUTPUT_SECONDS)
        finally:
            self.mpi.COMM_WORLD.Abort(status)
            os._exit(status)  # Abort can return
