"""Any number of agents in one process, in the order of their virtual clocks. Deterministic.

The agent whose clock is earliest goes next, so no message reaches anyone from the future. Clocks
are whole picoseconds, so that the result does not depend on how learning is cut into bursts.
"""

import bisect
import heapq
from collections.abc import Callable, Sequence

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.parallel.endpoint import Endpoint, Message, Stopwatch
from planrl.parallel.settings import Network
from planrl.parallel.transport import FINISHED, TakeTurn, Transport
from planrl.parallel.world import World

_TICKS_PER_SECOND = 10**12


class SimulatedTransport(Transport):
    """With a `network`, times are virtual. Without, exchanges are free and times are real."""

    def __init__(self, agents: int, network: Network | None) -> None:
        self.world, self.network, self.stopwatch = World(), network, Stopwatch()
        # Even a free message takes one tick, so that simultaneous broadcasts cross.
        self.step_ticks, self.latency_ticks, self.entry_ticks, self.word_ticks = 10**6, 1, 0, 0.0
        if network:
            self.step_ticks = max(1, round(network.step_seconds * _TICKS_PER_SECOND))
            self.latency_ticks = max(1, round(network.latency_seconds * _TICKS_PER_SECOND))
            self.entry_ticks = round(network.entry_seconds * _TICKS_PER_SECOND)
            self.word_ticks = 8 / network.bytes_per_second * _TICKS_PER_SECOND
        self.endpoints: list[_Endpoint] = [_Endpoint(rank, agents, self) for rank in range(agents)]
        self.agenda: list[tuple[int, int]] = []

    def run(self, turns: Sequence[TakeTurn], should_pause: Callable[[], bool]) -> bool:
        self.agenda = []
        unfinished = len(turns)
        for endpoint in self.endpoints:
            endpoint.wait_for(0)
        with self.stopwatch.set_running(True):
            while unfinished:
                ticks, rank = heapq.heappop(self.agenda)
                endpoint = self.endpoints[rank]
                if ticks != endpoint.wakes:
                    continue  # superseded by a message that arrives sooner
                endpoint.wake()
                awaited = turns[rank]()
                if awaited == FINISHED:
                    unfinished -= 1
                else:
                    endpoint.wait_for(awaited)
                if should_pause():
                    break
        return not unfinished


class _Endpoint(Endpoint):
    def __init__(self, rank: int, agents: int, transport: SimulatedTransport) -> None:
        super().__init__(rank, agents, transport.stopwatch)
        self._transport = transport
        self._ticks = 0
        self._coming: list[tuple[int, Message]] = []  # by time of arrival, then by sender
        self._awaited = 0
        self.wakes = -1  # the time of the next turn, if that is known

    def now(self) -> float:
        return self._ticks / _TICKS_PER_SECOND if self._transport.network else super().now()

    def charge_steps(self, steps: int, real_seconds: float) -> float:
        ticks = steps * self._transport.step_ticks
        self._ticks += ticks
        return ticks / _TICKS_PER_SECOND if self._transport.network else real_seconds

    def charge_entries(self, entries: int) -> None:
        self._ticks += entries * self._transport.entry_ticks

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        transport = self._transport
        duration = transport.latency_ticks
        if transport.network:
            duration += round(message.words * transport.word_ticks)
        for recipient in recipients:
            self._ticks += duration
            endpoint = transport.endpoints[recipient]
            arrival, coming = (self._ticks, message), endpoint._coming
            if coming and coming[-1][0] >= self._ticks:
                bisect.insort(coming, arrival)
            else:
                coming.append(arrival)
            if endpoint._awaited:
                endpoint.wait_for(endpoint._awaited)

    def wait_for(self, messages: int) -> None:
        """Put the next turn on the agenda, for when that many more messages will have arrived."""
        self._awaited, wakes = messages, self._ticks
        if messages:
            if len(self._coming) < messages:
                return
            wakes = max(wakes, self._coming[messages - 1][0])
            if wakes == self.wakes:
                return
        self.wakes = wakes
        heapq.heappush(self._transport.agenda, (wakes, self.rank))

    def wake(self) -> None:
        """Move the clock on to this turn, and deliver what has arrived by then."""
        self._ticks, self.wakes, self._awaited = self.wakes, -1, 0
        arrived = 0
        for arrival, message in self._coming:
            if arrival > self._ticks:
                break
            self.inbox.append(message)
            arrived += 1
        if arrived:
            del self._coming[:arrived]

    def state_dict(self) -> NamedArrays:
        # As pairs, since ticks outgrow 64 bits in long runs.
        times = [self._ticks, *(arrival for arrival, _ in self._coming)]
        pairs = [divmod(ticks, _TICKS_PER_SECOND) for ticks in times]
        return {**super().state_dict(), "times": np.array(pairs, np.int64)}

    def load_state_dict(self, saved: Arrays) -> None:
        super().load_state_dict(saved)
        if "times" not in saved:  # the run began on processes, where all messages had arrived
            return
        pairs = saved.take("times", np.int64, (None, 2)).tolist()
        self._ticks, *arrivals = (seconds * _TICKS_PER_SECOND + ticks for seconds, ticks in pairs)
        delivered = len(self.inbox) - len(arrivals)
        self._coming = list(zip(arrivals, self.inbox[delivered:], strict=True))
        del self.inbox[delivered:]

    def _unused(self) -> list[Message]:
        return [*self.inbox, *(message for _, message in self._coming)]
