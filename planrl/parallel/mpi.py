"""One agent for each MPI rank."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from planrl.jit import Floats
from planrl.parallel.mpi_world import MpiWorld, wait_until
from planrl.parallel.port import Message, Port, Stopwatch
from planrl.parallel.routes import everyone_else
from planrl.parallel.transport import FINISHED, Transport, Turn

# An agent stops learning while this many of its messages to each other rank are undelivered.
_MOST_IN_FLIGHT = 16

# A message has at least three words. None asks for a pause, and one is the length of a break.
_PAUSE = np.zeros(0)


class MpiTransport(Transport):
    """Uses only calls that return at once, so that a rank always sees Ctrl-C and new messages."""

    def __init__(self, world: MpiWorld) -> None:
        self.world: MpiWorld = world
        self._port = _Port(world)
        self.ports = [self._port]

    def run(self, turns: Sequence[Turn], should_pause: Callable[[], bool]) -> bool:
        port, (turn,) = self._port, turns
        wanted = 0

        def ready() -> bool:
            if not port.pausing and should_pause():
                port.ask_for_pause()
            port.progress()
            return port.pausing or (len(port.inbox) >= wanted and not port.congested)

        self.world.meet()
        port.forget_breaks()
        with port.stopwatch.set_running(True):
            while (awaited := turn()) != FINISHED:
                wanted = len(port.inbox) + awaited
                port.note_turn(awaited)
                wait_until(ready)
                port.share_breaks()
                if port.pausing:
                    break
        port.settle()
        return all(self.world.everyones(awaited == FINISHED))


class _Port(Port):
    def __init__(self, world: MpiWorld) -> None:
        super().__init__(world.rank, world.size, Stopwatch())
        self._mpi, self._comm, self._status = world.mpi, world.comm, world.mpi.Status()
        # Each request is kept with its buffer until it is complete.
        self._sending: deque[tuple[Any, Floats]] = deque()
        self._receiving: deque[tuple[Any, Floats]] = deque()
        self._sent, self._received = [0] * world.size, 0
        self.pausing = False

    @property
    def congested(self) -> bool:
        return len(self._sending) > _MOST_IN_FLIGHT * self.agents

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        self._post(message.pack(), recipients)

    def ask_for_pause(self) -> None:
        self.pausing = True
        self._post(_PAUSE, everyone_else(self.rank, self.agents))

    def announce_break(self, seconds: float) -> None:
        self._post(np.array([seconds]), everyone_else(self.rank, self.agents))

    def progress(self) -> None:
        """Let transfers move on, and put the messages that are complete in the inbox."""
        while self._sending and self._sending[0][0].Test():
            self._sending.popleft()
        # A probe can miss a message that it was the first call to take off the wire; so ask twice.
        while found := self._probe() or self._probe():
            words = np.empty(self._status.Get_count(self._mpi.DOUBLE))
            self._receiving.append((found.Irecv(words), words))
        while self._receiving and self._receiving[0][0].Test():
            words = self._receiving.popleft()[1]
            self._received += 1
            if len(words) > 1:
                self.inbox.append(Message.unpack(words))
            elif len(words):
                self.breaks.append(float(words[0]))
            else:
                self.pausing = True

    def settle(self) -> None:
        """Go on until every message that any rank has sent is received. All ranks call this."""
        addressed = np.array(self._sent, np.int64)
        counting = self._comm.Iallreduce(self._mpi.IN_PLACE, addressed)

        def settled() -> bool:
            self.progress()
            return counting.Test() and self._received == addressed[self.rank] and not self._sending

        wait_until(settled)
        self.pausing = False

    def _probe(self) -> Any:
        return self._comm.Improbe(status=self._status)

    def _post(self, words: Floats, recipients: Sequence[int]) -> None:
        for recipient in recipients:
            self._sending.append((self._comm.Isend(words, recipient), words))
            self._sent[recipient] += 1
