"""What the transports with one agent in each process share: the loop, pauses and breaks."""

from abc import abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from planrl.jit import Floats
from planrl.parallel.endpoint import Endpoint, Message, Stopwatch
from planrl.parallel.topology import everyone_else
from planrl.parallel.transport import FINISHED, TakeTurn, Transport

MOST_IN_FLIGHT = 16
"""An agent stops learning while this many of its messages to each other rank are undelivered."""

# A message has at least three words. None asks for a pause, and one is the length of a break.
_PAUSE = np.zeros(0)


class RankEndpoint(Endpoint):
    """Packs messages into arrays of words, which a subclass carries between processes."""

    def __init__(self, rank: int, agents: int) -> None:
        super().__init__(rank, agents, Stopwatch())
        self.pausing = False
        self.received = 0
        """How many messages have arrived."""

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        self._post(message.pack(), recipients)

    def announce_break(self, seconds: float) -> None:
        self._post(np.array([seconds]), everyone_else(self.rank, self.agents))

    def ask_for_pause(self) -> None:
        """Have every rank stop after its present turn."""
        self.pausing = True
        self._post(_PAUSE, everyone_else(self.rank, self.agents))

    @abstractmethod
    def progress(self) -> int:
        """Move transfers on, `_deliver` what has arrived, and return the sends still under way."""

    @abstractmethod
    def wait_until(self, ready: Callable[[], bool]) -> None:
        """Ask `ready` whenever something may have arrived, and many times a second in any case."""

    @abstractmethod
    def settle(self) -> None:
        """Go on until every message that any rank has sent is delivered. All ranks call this."""

    @abstractmethod
    def _post(self, words: Floats, recipients: Sequence[int]) -> None:
        """Start sending, and return at once."""

    def _deliver(self, words: Floats) -> None:
        if len(words) > 1:
            self.received += 1
            self._take_message(words)
        elif len(words):
            self.breaks.append(float(words[0]))
        else:
            self.pausing = True

    def _take_message(self, words: Floats) -> None:
        self.inbox.append(Message.unpack(words))


class RankTransport(Transport):
    """Makes no call that blocks for long, so that a rank always sees Ctrl-C and new messages."""

    endpoints: Sequence[RankEndpoint]

    def run(self, turns: Sequence[TakeTurn], should_pause: Callable[[], bool]) -> bool:
        (endpoint,), (turn,) = self.endpoints, turns
        wanted, most_in_flight = 0, MOST_IN_FLIGHT * endpoint.agents

        def ready() -> bool:
            if not endpoint.pausing and should_pause():
                endpoint.ask_for_pause()
            in_flight = endpoint.progress()
            return endpoint.pausing or (endpoint.received >= wanted and in_flight <= most_in_flight)

        self.world.barrier()
        endpoint.forget_breaks()
        with endpoint.stopwatch.set_running(True):
            while (awaited := turn()) != FINISHED:
                wanted = endpoint.received + awaited
                endpoint.note_turn(awaited)
                if not ready():
                    endpoint.wait_until(ready)
                if endpoint.breaks:
                    endpoint.share_breaks()
                if endpoint.pausing:
                    break
        endpoint.settle()
        endpoint.pausing = False
        return all(self.world.allgather(awaited == FINISHED))
