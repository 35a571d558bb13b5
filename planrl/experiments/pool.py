"""Spreads independent jobs over the cores of this machine, or over MPI ranks."""

import functools
import math
import multiprocessing
import os
import signal
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from planrl.errors import PlanrlError
from planrl.experiments.signals import stop_signals
from planrl.parallel.forking import ForkedProcesses, pack_error, raise_packed
from planrl.parallel.world import World

Job = TypeVar("Job")
Result = TypeVar("Result")


def spread(
    work: Callable[[Job], Result], jobs: Sequence[Job], world: World, processes: int
) -> list[Result]:
    """Return `work(job)` for each job, on every rank. This very process does rank 0's first job.

    Helpers are forked, so `work` may be any closure, but its results must pickle.
    """
    if world.size > 1:
        shares = world.allgather([work(job) for job in jobs[world.rank :: world.size]])
        return [shares[i % world.size][i // world.size] for i in range(len(jobs))]
    helpers = min(processes, len(jobs)) - 1
    if helpers < 1 or not hasattr(os, "fork"):
        return [work(job) for job in jobs]
    done = _Pool(lambda index: work(jobs[index]), len(jobs)).run(helpers)
    return [done[index] for index in range(len(jobs))]


class _Pool:
    """This process and its helpers each take the next job from one counter."""

    def __init__(self, work: Callable[[int], Any], count: int) -> None:
        self._work, self._count = work, count
        self._next = multiprocessing.get_context("fork").Value("q", 1)

    def run(self, helpers: int) -> dict[int, Any]:
        children, receivers = ForkedProcesses(), []
        try:
            for rank in range(1, helpers + 1):
                receiver, sender = multiprocessing.Pipe(duplex=False)
                receivers.append(receiver)
                with sender:
                    children.start([rank], functools.partial(self._help, sender, receivers))
            done = {0: self._work(0)} | self._take_jobs()
            for receiver in receivers:
                done |= _receive(receiver)
            return done
        except BaseException:
            children.terminate()
            raise
        finally:
            for receiver in receivers:
                receiver.close()
            children.join(math.inf)  # those that were told to stop are saving their checkpoints

    def _take_jobs(self) -> dict[int, Any]:
        done: dict[int, Any] = {}
        while True:
            with self._next.get_lock():
                index = self._next.value
                self._next.value += 1
            if index >= self._count:
                return done
            done[index] = self._work(index)

    def _help(self, sender: Any, receivers: list[Any], rank: int) -> None:
        # With a copy of the reading end open, a send would wait for ever once the parent has left.
        for receiver in receivers:
            receiver.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            with stop_signals():
                sender.send(self._take_jobs())
        except Exception as error:
            self._next.value = self._count
            sender.send(pack_error(error, rank))


def _receive(receiver: Any) -> dict[int, Any]:
    try:
        outcome: dict[int, Any] | bytes = receiver.recv()
    except EOFError:
        raise PlanrlError("a helper process died; it may have run out of memory") from None
    if isinstance(outcome, bytes):
        raise_packed(outcome)
    return outcome
