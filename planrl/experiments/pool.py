"""Spreads independent jobs over the cores of this machine, or over MPI ranks."""

import os
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from planrl.errors import PlanrlError
from planrl.experiments.signals import stop_signals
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
        import multiprocessing

        self._context = multiprocessing.get_context("fork")
        self._work, self._count = work, count
        self._next = self._context.Value("q", 1)

    def run(self, helpers: int) -> dict[int, Any]:
        started = []
        try:
            for _ in range(helpers):
                receiver, sender = self._context.Pipe(duplex=False)
                process = self._context.Process(target=self._help, args=(sender,))
                process.start()
                sender.close()
                started.append((process, receiver))
            done = {0: self._work(0)} | self._take_jobs()
            for _, receiver in started:
                done |= _receive(receiver)
            return done
        except BaseException:
            # Ask them to stop, so that they save their checkpoints.
            for process, receiver in started:
                receiver.close()
                process.terminate()
            raise
        finally:
            for process, _ in started:
                process.join()

    def _take_jobs(self) -> dict[int, Any]:
        done: dict[int, Any] = {}
        while True:
            with self._next.get_lock():
                index = self._next.value
                self._next.value += 1
            if index >= self._count:
                return done
            done[index] = self._work(index)

    def _help(self, sender: Any) -> None:
        try:
            os.setpgrp()  # the terminal's Ctrl-C goes to the parent alone, which passes it on once
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            threading.Thread(target=self._end_with_parent, daemon=True).start()
            try:
                with stop_signals():
                    sender.send(self._take_jobs())
            except Exception as error:
                self._next.value = self._count
                sender.send(error)
        finally:
            os._exit(0)

    def _end_with_parent(self) -> None:
        parent = self._context.parent_process()
        assert parent
        parent.join()
        os._exit(1)


def _receive(receiver: Any) -> dict[int, Any]:
    try:
        outcome: dict[int, Any] | Exception = receiver.recv()
    except EOFError:
        raise PlanrlError("a helper process died; it may have run out of memory") from None
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
