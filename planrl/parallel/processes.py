"""One process for each agent, so that Python environments use all the cores.

The calling process is rank 0, and makes and compiles all the agents first. Each worker then repeats
the call that made its agent, and from there every rank runs the same code, as under MPI.
"""

import collections
import contextlib
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from planrl.errors import InputError
from planrl.jit import Floats
from planrl.parallel.lockstep import LockstepEndpoint
from planrl.parallel.mailboxes import Mailboxes
from planrl.parallel.parcel import CannotSend, Parcel
from planrl.parallel.ranks import RankEndpoint, RankTransport
from planrl.parallel.topology import everyone_else
from planrl.parallel.worker_process import (
    CAN_START,
    WorkerProcess,
    join_all,
    pack_error,
    raise_packed,
)
from planrl.parallel.world import Item, World

MOST_PROCESSES = 256

_LOOK_SECONDS = 0.02

# How long a dismissed worker may take to close its environment, and how long after a failure.
_CLOSING_SECONDS, _FAILING_SECONDS = 5.0, 1.0

# The channels: a protocol's messages, a collective's items, a worker's exception, and "stop".
_WORDS, _ITEM, _ERROR, _DISMISSAL = range(4)


class ProcessTransport(RankTransport):
    """On rank 0 it has every agent's endpoint until it is `leading`. A worker has only its own.

    Args:
        agents: How many there are.
        in_lockstep: Whether asynchronous agents get each message when they would in a simulation.
        rank: That of this process.
    """

    def __init__(self, agents: int, in_lockstep: bool, rank: int = 0) -> None:
        if not CAN_START:
            raise InputError("this system has no processes transport: use mpi or threads")
        if agents > MOST_PROCESSES:
            raise InputError(
                f"the processes transport takes up to {MOST_PROCESSES} agents, found {agents:,}"
            )
        self._ranks = _ProcessWorld(rank, agents)
        self.world = World()
        kind = _LockstepEndpoint if in_lockstep else _Endpoint
        ranks = [rank] if rank else range(agents)
        self.endpoints = [kind(each, self._ranks) for each in ranks]

    @contextlib.contextmanager
    def leading(self, parcels: Sequence[Parcel]) -> Iterator[None]:
        """Start a worker with each parcel, which must lead it to `follow`, and end them afterwards.

        Raises:
            CannotSend: A worker cannot prepare its work. Nothing has changed then.
        """
        with self._ranks.leading(parcels):
            self.world, self.endpoints = self._ranks, self.endpoints[:1]
            try:
                yield
            finally:
                self.world = World()

    def follow(self, descriptors: Sequence[int], work: Callable[[], object]) -> None:
        """In a worker, join the others through the inherited mailboxes, and call `work`."""
        self.world = self._ranks
        self._ranks.follow(descriptors, work)


class _Dismissed(BaseException):
    """Rank 0 needs this worker no longer."""


class _ProcessWorld(World):
    """Rank 0 raises a worker's exception, or reports its death, wherever it next looks."""

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        self.words: list[Floats] = []
        self._items: list[collections.deque[Any]] = [collections.deque() for _ in range(size)]
        self._workers: list[WorkerProcess] = []
        self._look_at = 0.0

    @contextlib.contextmanager
    def leading(self, parcels: Sequence[Parcel]) -> Iterator[None]:
        try:
            self.mailboxes = Mailboxes(self.size)
        except OSError as error:
            raise CannotSend(f"cannot connect {self.size} processes: {error.strerror}") from None
        seconds = _FAILING_SECONDS
        try:
            self._start(parcels)
            yield
            seconds = _CLOSING_SECONDS
        finally:
            try:
                for worker in self._workers:
                    self.mailboxes.post(worker.rank, _DISMISSAL, memoryview(b""))
                    worker.connection.close()
            finally:
                join_all(self._workers, seconds)
                self.mailboxes.close()

    def follow(self, descriptors: Sequence[int], work: Callable[[], object]) -> None:
        """A worker stays until it is dismissed, so any exit that rank 0 sees is a death."""
        self.mailboxes = Mailboxes(self.size, self.rank, descriptors)
        try:
            work()
        except _Dismissed:
            return
        except BaseException as error:
            self.mailboxes.post(0, _ERROR, memoryview(pack_error(error, self.rank)))
        self.wait_until(lambda: any(kind == _DISMISSAL for _, kind, _ in self.mailboxes.receive()))

    def gather(self, item: Item) -> list[Item]:
        if self.rank:
            self._share(item, [0], [])
            return []
        return [item, *self._share(None, [], range(1, self.size))]

    def allgather(self, item: Item) -> list[Item]:
        others = sorted(everyone_else(self.rank, self.size))
        items = self._share(item, others, others)
        items.insert(self.rank, item)
        return items

    def progress(self) -> None:
        """Move transfers on, and sort what has arrived."""
        deaths = []
        if (now := time.perf_counter()) > self._look_at:
            self._look_at = now + _LOOK_SECONDS
            deaths = [worker.death(f"agent {worker.rank}") for worker in self._workers]
        for sender, channel, payload in self.mailboxes.receive():
            if channel == _WORDS:
                self.words.append(np.frombuffer(payload))
            elif channel == _ITEM:
                self._items[sender].append(pickle.loads(payload))
            elif channel == _ERROR:
                raise_packed(payload)
            else:
                raise _Dismissed
        for death in filter(None, deaths):
            raise death

    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Sleep between two calls of `ready`, which must call `progress`."""
        while not ready():
            self.mailboxes.wait(_LOOK_SECONDS)

    def _share(self, item: Any, recipients: Sequence[int], senders: Sequence[int]) -> list[Any]:
        payload = memoryview(pickle.dumps(item, pickle.HIGHEST_PROTOCOL))
        for recipient in recipients:
            self.mailboxes.post(recipient, _ITEM, payload)

        def done() -> bool:
            self.progress()
            return not self.mailboxes.in_flight and all(self._items[each] for each in senders)

        self.wait_until(done)
        return [self._items[sender].popleft() for sender in senders]

    def _start(self, parcels: Sequence[Parcel]) -> None:
        sockets = self.mailboxes.descriptors
        for parcel in parcels:
            parcel.add(sockets)
        contents = [parcel.contents() for parcel in parcels]
        for rank, parcel in enumerate(parcels, 1):
            self._workers.append(WorkerProcess(rank, [*sockets, *parcel.descriptors]))
        for worker, each in zip(self._workers, contents, strict=True):
            worker.send(each)
        for worker in self._workers:
            worker.wait_until_ready()


class _Endpoint(RankEndpoint):
    def __init__(self, rank: int, world: _ProcessWorld) -> None:
        super().__init__(rank, world.size)
        self._world = world

    def progress(self) -> int:
        world = self._world
        world.progress()
        for words in world.words:
            self._deliver(words)
        world.words.clear()
        return world.mailboxes.in_flight

    def wait_until(self, ready: Callable[[], bool]) -> None:
        self._world.wait_until(ready)

    def settle(self) -> None:
        # Each rank's word comes after all that it has sent.
        self._world.barrier()
        self.progress()

    def _post(self, words: Floats, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._world.mailboxes.post(recipient, _WORDS, words.view(np.uint8).data)


class _LockstepEndpoint(_Endpoint, LockstepEndpoint):
    pass
