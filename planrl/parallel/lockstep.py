"""Lets asynchronous agents in separate processes learn exactly what they would in a simulation.

This is conservative parallel simulation with null messages (Chandy and Misra 1979). Before it
learns, an agent promises to send nothing until its next look at the inbox. It takes that look only
when the others' promises cover its own virtual time, since a message could still arrive until then.
"""

import math
from collections.abc import Sequence

import numpy as np

from planrl.jit import Floats
from planrl.parallel.endpoint import Message
from planrl.parallel.ranks import RankEndpoint
from planrl.parallel.topology import everyone_else
from planrl.parallel.virtual_time import (
    FREE_LATENCY_TICKS,
    FREE_STEP_TICKS,
    TICKS_PER_SECOND,
    VirtualTimeEndpoint,
)

# The sender and a time, in seconds and ticks, come first. A promise has no other words.
_HEADER_WORDS = 3


class LockstepEndpoint(RankEndpoint, VirtualTimeEndpoint):
    """A subclass carries the words, as for any `RankEndpoint`."""

    def __init__(self, rank: int, agents: int) -> None:
        super().__init__(rank, agents)
        self._others = everyone_else(rank, agents)
        self._promised = -1.0
        self._promises = dict.fromkeys(self._others, -1.0)

    def charge_steps(self, steps: int, real_seconds: float) -> float:
        self._ticks += steps * FREE_STEP_TICKS
        return real_seconds

    def send(self, message: Message, recipients: Sequence[int]) -> None:
        words = message.pack()
        for recipient in recipients:
            self._ticks += FREE_LATENCY_TICKS
            self._post(np.concatenate([self._header(self._ticks), words]), [recipient])

    def stay_silent(self, steps: int) -> None:
        self._promise(self._ticks + steps * FREE_STEP_TICKS)

    def catch_up(self, finished: bool) -> bool:
        now = math.inf if finished else self._ticks
        self._promise(now)
        if min(self._promises.values()) < now:
            return False
        self._deliver_until(now)
        return True

    def _promise(self, ticks: float) -> None:
        if ticks > self._promised:
            self._promised = ticks
            self._post(self._header(ticks), self._others)

    def _header(self, ticks: float) -> Floats:
        time = (ticks, 0) if ticks == math.inf else divmod(ticks, TICKS_PER_SECOND)
        return np.array([self.rank, *time], np.float64)

    def _take_message(self, words: Floats) -> None:
        sender, seconds, rest = words[:_HEADER_WORDS].tolist()
        ticks = seconds if seconds == math.inf else int(seconds) * TICKS_PER_SECOND + int(rest)
        if len(words) > _HEADER_WORDS:
            self._expect(ticks, Message.unpack(words[_HEADER_WORDS:]))
        else:
            self._promises[int(sender)] = ticks
