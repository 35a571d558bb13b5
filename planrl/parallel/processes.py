"""One process for each agent, forked from this one, so that Python environments use all the cores.

The agents are made and compiled first. The calling process then becomes rank 0, and every rank
runs the same code, as under MPI. Nothing of the user's need pickle.
"""

import collections
import os
import pickle
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from planrl.errors import InputError, PlanrlError
from planrl.jit import Floats
from planrl.parallel.forking import ForkedProcesses, death_of, pack_error, raise_packed
from planrl.parallel.mailboxes import Mailboxes
from planrl.parallel.ranks import RankEndpoint, RankTransport
from planrl.parallel.topology import everyone_else
from planrl.parallel.transport import Result
from planrl.parallel.world import Item, World

# Each takes two file descriptors, of which a process usually has 1,024.
MOST_PROCESSES = 256

_LOOK_SECONDS = 0.02

# The channels: a protocol's messages, a collective's items, a worker's exception, and "stop".
_WORDS, _ITEM, _ERROR, _DISMISSAL = range(4)


class ProcessTransport(RankTransport):
    """It has every agent's endpoint until `launch`, and from then on one in each process."""

    def __init__(self, agents: int) -> None:
        if not hasattr(os, "fork"):
            raise InputError("this system cannot fork processes: use the mpi or threads transport")
        if agents > MOST_PROCESSES:
            raise InputError(
                f"the processes transport takes up to {MOST_PROCESSES} agents, found {agents:,}"
            )
        self._ranks = _ProcessWorld(agents)
        self.world = World()
        self.endpoints = [_Endpoint(rank, self._ranks) for rank in range(agents)]

    def launch(self, work: Callable[[], Result]) -> Result:
        def as_rank(rank: int) -> Result:
            self.world, self.endpoints = self._ranks, [self.endpoints[rank]]
            return work()

        try:
            return self._ranks.launch(as_rank)
        finally:
            self.world = World()


class _Dismissed(BaseException):
    """Rank 0 needs this worker no longer."""


class _ProcessWorld(World):
    """Rank 0 raises a worker's exception, or reports its death, wherever it next looks."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.words: list[Floats] = []
        self._items: list[collections.deque[Any]] = [collections.deque() for _ in range(size)]
        self._children, self._look_at = ForkedProcesses(), 0.0

    def launch(self, work: Callable[[int], Result]) -> Result:
        """Call `work(rank)` on every rank, and return rank 0's result once the others are gone."""
        try:
            self.mailboxes = Mailboxes(self.size)
        except OSError as error:
            raise self._cannot_start(error) from None
        try:
            try:
                self._children.start(range(1, self.size), lambda rank: self._serve(rank, work))
            except OSError as error:
                raise self._cannot_start(error) from None
            return work(0)
        finally:
            try:
                for rank in range(1, self.size):
                    self.mailboxes.post(rank, _DISMISSAL, memoryview(b""))
            finally:
                self._children.join()
                self.mailboxes.close()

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
        ended = {}
        if not self.rank and (now := time.perf_counter()) > self._look_at:
            self._look_at, ended = now + _LOOK_SECONDS, self._children.ended()
        for sender, channel, payload in self.mailboxes.receive():
            if channel == _WORDS:
                self.words.append(np.frombuffer(payload))
            elif channel == _ITEM:
                self._items[sender].append(pickle.loads(payload))
            elif channel == _ERROR:
                raise_packed(payload)
            else:
                raise _Dismissed
        for rank, code in ended.items():
            raise death_of(rank, code)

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

    def _serve(self, rank: int, work: Callable[[int], object]) -> None:
        """A worker stays until it is dismissed, so any exit that rank 0 sees is a death."""
        self.rank = self.mailboxes.rank = rank
        try:
            work(rank)
        except _Dismissed:
            return
        except BaseException as error:
            self.mailboxes.post(0, _ERROR, memoryview(pack_error(error, rank)))
        self.wait_until(lambda: any(kind == _DISMISSAL for _, kind, _ in self.mailboxes.receive()))

    def _cannot_start(self, error: OSError) -> PlanrlError:
        return InputError(f"cannot start {self.size} processes: {error.strerror}")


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
