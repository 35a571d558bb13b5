"""A virtual clock that decides when each message arrives, so that one seed gives one result.

Clocks are whole picoseconds, so that the result does not depend on how learning is cut into bursts.
"""

import bisect

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.parallel.endpoint import Endpoint, Message, Stopwatch

TICKS_PER_SECOND = 10**12

# Where exchanges are free. A message still takes one tick, so that simultaneous broadcasts cross.
FREE_STEP_TICKS, FREE_LATENCY_TICKS = 10**6, 1


class VirtualTimeEndpoint(Endpoint):
    """Keeps each message out of the inbox until the clock has reached its time of arrival."""

    def __init__(self, rank: int, agents: int, stopwatch: Stopwatch) -> None:
        super().__init__(rank, agents, stopwatch)
        self._ticks = 0
        self._coming: list[tuple[int, Message]] = []  # by time of arrival, then by sender

    def state_dict(self) -> NamedArrays:
        # As pairs, since ticks outgrow 64 bits in long runs.
        times = [self._ticks, *(arrival for arrival, _ in self._coming)]
        pairs = [divmod(ticks, TICKS_PER_SECOND) for ticks in times]
        return {**super().state_dict(), "times": np.array(pairs, np.int64)}

    def load_state_dict(self, saved: Arrays) -> None:
        super().load_state_dict(saved)
        if "times" not in saved:  # the run began on processes, where all messages had arrived
            return
        pairs = saved.take("times", np.int64, (None, 2)).tolist()
        self._ticks, *arrivals = (seconds * TICKS_PER_SECOND + ticks for seconds, ticks in pairs)
        delivered = len(self.inbox) - len(arrivals)
        self._coming = list(zip(arrivals, self.inbox[delivered:], strict=True))
        del self.inbox[delivered:]

    def _expect(self, arrival: int, message: Message) -> None:
        if self._coming and self._coming[-1][0] >= arrival:
            bisect.insort(self._coming, (arrival, message))
        else:
            self._coming.append((arrival, message))

    def _deliver_until(self, ticks: float) -> None:
        arrived = 0
        for arrival, message in self._coming:
            if arrival > ticks:
                break
            self.inbox.append(message)
            arrived += 1
        if arrived:
            del self._coming[:arrived]

    def _unused(self) -> list[Message]:
        return [*self.inbox, *(message for _, message in self._coming)]
