"""Spreads independent jobs over the cores of this machine, or over MPI ranks."""

import collections
import contextlib
import functools
import pickle
import queue
import threading
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, Generic, TypeVar

import cloudpickle

from planrl.errors import PlanrlError
from planrl.experiments.signals import GRACE_SECONDS, stop_signals
from planrl.parallel.parcel import CannotSend, Parcel
from planrl.parallel.worker_process import (
    CAN_START,
    WorkerProcess,
    global_random_states,
    join_all,
    pack_error,
    raise_packed,
    set_global_random_states,
    warn_of_one_process,
)
from planrl.parallel.world import World

Job = TypeVar("Job")
Result = TypeVar("Result")


class OnlyHere(Generic[Job]):
    """Wraps a function of this process, such as a progress bar's. A helper's copy does nothing."""

    def __init__(self, function: Callable[[Job], object] | None = None) -> None:
        self._function = function

    def __call__(self, argument: Job) -> None:
        if self._function:
            self._function(argument)

    def __reduce__(self) -> tuple[Any, ...]:
        return OnlyHere, ()


class Pool:
    """Keeps its helper processes from one call to the next, since they are slow to start."""

    def __init__(self) -> None:
        self._helpers: list[_Helper] = []
        weakref.finalize(self, _stop, self._helpers)

    def spread(
        self, work: Callable[[Job], Result], jobs: Sequence[Job], world: World, processes: int
    ) -> list[Result]:
        """Return `work(job)` for each job, on every rank. This process does rank 0's first job.

        `work` may be a closure: it is sent as a `Parcel`. No job waits for a helper to start.
        """
        if world.size > 1:
            shares = world.allgather([work(job) for job in jobs[world.rank :: world.size]])
            return [shares[i % world.size][i // world.size] for i in range(len(jobs))]
        batch, count = _Batch(len(jobs)), min(processes, len(jobs)) - 1
        try:
            if count > 0 and CAN_START:
                self._hand_out(batch, functools.partial(_prepare, work, jobs), count)
            return batch.run(lambda index: work(jobs[index]))
        except BaseException:
            batch.pending.clear()
            _stop(self._helpers)
            raise

    def _hand_out(self, batch: "_Batch", prepare: Callable[[Any], Any], count: int) -> None:
        parcel = Parcel()
        parcel.add(prepare)
        parcel.add(global_random_states())
        try:
            contents = parcel.contents()
            if parcel.descriptors:  # Only a new process can inherit open files.
                _stop(self._helpers)
            while len(self._helpers) < count:
                process = WorkerProcess(len(self._helpers) + 1, parcel.descriptors)
                self._helpers.append(_Helper(process))
        except CannotSend as reason:
            warn_of_one_process(reason)
            return
        for helper in self._helpers[:count]:
            helper.batches.put((batch, contents))


def spread(
    work: Callable[[Job], Result], jobs: Sequence[Job], world: World, processes: int
) -> list[Result]:
    """As `Pool.spread`, with helpers that end with the call."""
    return Pool().spread(work, jobs, world, processes)


class _Batch:
    """The jobs of one call. This process and each helper take the next when they are free."""

    def __init__(self, count: int) -> None:
        self._count, self.pending = count, collections.deque(range(1, count))
        self.outcomes: queue.SimpleQueue[tuple[int, Callable[[], Any]]] = queue.SimpleQueue()
        """For each job of a helper, a function that returns its result or raises its error."""

    def take(self) -> int | None:
        with contextlib.suppress(IndexError):
            return self.pending.popleft()
        return None

    def run(self, work: Callable[[int], Any]) -> list[Any]:
        results = {0: work(0)} if self._count else {}
        while len(results) < self._count:
            if self.outcomes.empty() and (index := self.take()) is not None:
                results[index] = work(index)
            else:
                index, outcome = self.outcomes.get()
                results[index] = outcome()
        return [results[index] for index in range(self._count)]


class _Helper:
    """A worker, and the thread that gives it jobs while this process is busy with its own."""

    def __init__(self, process: WorkerProcess) -> None:
        self.process = process
        self.batches: queue.SimpleQueue[tuple[_Batch, bytes] | None] = queue.SimpleQueue()
        threading.Thread(target=self._feed, daemon=True).start()

    def _feed(self) -> None:
        with self.process.connection, contextlib.suppress(EOFError, OSError):
            for batch, contents in iter(self.batches.get, None):
                try:
                    if batch.pending:
                        self._feed_from(batch, contents)
                except CannotSend as reason:
                    if batch.pending:
                        warn_of_one_process(reason)

    def _feed_from(self, batch: _Batch, contents: bytes) -> None:
        connection = self.process.connection
        self.process.send(contents)
        self.process.wait_until_ready()
        while (index := batch.take()) is not None:
            outcome: Callable[[], Any] = _report_death
            try:
                connection.send(index)
                succeeded, packed = connection.recv()
                read: Any = pickle.loads if succeeded else raise_packed
                outcome = functools.partial(read, packed)
            finally:
                batch.outcomes.put((index, outcome))
            if not succeeded:
                batch.pending.clear()
        connection.send(None)


def _stop(helpers: list[_Helper]) -> None:
    stopping, helpers[:] = helpers[:], []
    for helper in stopping:
        helper.batches.put(None)
        helper.process.terminate()
    # One that is at work may take the grace to end its step, and then saves its checkpoint.
    join_all([helper.process for helper in stopping], 1.5 * GRACE_SECONDS)


def _report_death() -> None:
    raise PlanrlError("a helper process died; it may have run out of memory")


def _prepare(
    work: Callable[[Job], Any], jobs: Sequence[Job], random_states: Any
) -> Callable[[Connection, int], None]:
    """Return what a helper does with one batch."""

    def do_jobs(connection: Connection, rank: int) -> None:
        for index in iter(connection.recv, None):
            try:
                with stop_signals():
                    outcome = True, cloudpickle.dumps(work(jobs[index]))
            except (Exception, SystemExit) as error:
                outcome = False, pack_error(error, rank)
            connection.send(outcome)

    set_global_random_states(random_states)
    return do_jobs
