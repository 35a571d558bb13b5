"""Any number of agents in one process, in the order of their virtual clocks. Deterministic.

The agent whose clock is earliest goes next, so no message reaches anyone from the future.
"""

import heapq
from collections.abc import Callable, Sequence

from planrl.parallel.endpoint import Message, Stopwatch
from planrl.parallel.settings import Network
from planrl.parallel.transport import FINISHED, TakeTurn, Transport
from planrl.parallel.virtual_time import (
    FREE_LATENCY_TICKS,
    FREE_STEP_TICKS,
    TICKS_PER_SECOND,
    VirtualTimeEndpoint,
)
from planrl.parallel.world import World


class SimulatedTransport(Transport):
    """With a `network`, times are virtual. Without, exchanges are free and times are real."""

    def __init__(self, agents: int, network: Network | None) -> None:
        self.world, self.network, self.stopwatch = World(), network, Stopwatch()
        self.step_ticks, self.latency_ticks = FREE_STEP_TICKS, FREE_LATENCY_TICKS
        self.entry_ticks, self.word_ticks = 0, 0.0
        if network:
            self.step_ticks = max(1, round(network.step_seconds * TICKS_PER_SECOND))
            self.latency_ticks = max(1, round(network.latency_seconds * TICKS_PER_SECOND))
            self.entry_ticks = round(network.entry_seconds * TICKS_PER_SECOND)
            self.word_ticks = 8 / network.bytes_per_second * TICKS_PER_SECOND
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


class _Endpoint(VirtualTimeEndpoint):
    def __init__(self, rank: int, agents: int, transport: SimulatedTransport) -> None:
        super().__init__(rank, agents, transport.stopwatch)
        self._transport = transport
        self._awaited = 0
        self.wakes = -1  # the time of the next turn, if that is known

    def now(self) -> float:
        return self._ticks / TICKS_PER_SECOND if self._transport.network else super().now()

    def charge_steps(self, steps: int, real_seconds: float) -> float:
        ticks = steps * self._transport.step_ticks
        self._ticks += ticks
        return ticks / TICKS_PER_SECOND if self._transport.network else real_seconds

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
            endpoint._expect(self._ticks, message)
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
        if self._coming:
            self._deliver_until(self._ticks)
