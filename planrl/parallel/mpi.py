"""One agent for each MPI rank."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from planrl.jit import Floats
from planrl.parallel.mpi_world import MpiWorld, wait_until
from planrl.parallel.ranks import RankEndpoint, RankTransport


class MpiTransport(RankTransport):
    """Uses only the calls of MPI that return at once."""

    def __init__(self, world: MpiWorld) -> None:
        self.world, self.endpoints = world, [_Endpoint(world)]


class _Endpoint(RankEndpoint):
    def __init__(self, world: MpiWorld) -> None:
        super().__init__(world.rank, world.size)
        self._mpi, self._comm, self._status = world.mpi, world.comm, world.mpi.Status()
        # Each request is kept with its buffer until it is complete.
        self._sending: deque[tuple[Any, Floats]] = deque()
        self._receiving: deque[tuple[Any, Floats]] = deque()
        self._sent, self._received = [0] * world.size, 0

    def progress(self) -> int:
        while self._sending and self._sending[0][0].Test():
            self._sending.popleft()
        # A probe can miss a message that it was the first call to take off the wire; so ask twice.
        probe, status = self._comm.Improbe, self._status
        while found := probe(status=status) or probe(status=status):
            words = np.empty(status.Get_count(self._mpi.DOUBLE))
            self._receiving.append((found.Irecv(words), words))
        while self._receiving and self._receiving[0][0].Test():
            self._received += 1
            self._deliver(self._receiving.popleft()[1])
        return len(self._sending)

    def wait_until(self, ready: Callable[[], bool]) -> None:
        wait_until(ready)

    def settle(self) -> None:
        addressed = np.array(self._sent, np.int64)
        counting = self._comm.Iallreduce(self._mpi.IN_PLACE, addressed)

        def settled() -> bool:
            in_flight = self.progress()
            return counting.Test() and self._received == addressed[self.rank] and not in_flight

        wait_until(settled)

    def _post(self, words: Floats, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._sending.append((self._comm.Isend(words, recipient), words))
            self._sent[recipient] += 1
