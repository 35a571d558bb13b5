"""All that a protocol sees of its transport: an inbox, a way to send, and a clock."""

import array
import contextlib
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.jit import Floats, FloatTable, Ints


class Message(NamedTuple):
    """Nobody writes to a message once it is sent: its recipients may hold the same arrays."""

    sender: int
    last: bool  # whether the budget is spent
    parts: list[FloatTable]  # rows, for each part of the agents' knowledge

    @property
    def words(self) -> int:
        """The length of the packed message."""
        return 3 + sum([2 + part.size for part in self.parts])

    def pack(self) -> Floats:
        """Return the message as one array."""
        header = [self.sender, self.last, len(self.parts)]
        for part in self.parts:
            header += part.shape
        pieces: list[Any] = [array.array("d", header), *self.parts]
        return np.frombuffer(bytearray().join(pieces))  # quicker than np.concatenate

    @classmethod
    def unpack(cls, words: Floats) -> "Message":
        """Undo `pack`. The parts are views of `words`."""
        start, parts = 3 + 2 * int(words[2]), []
        sender, last, _, *shapes = map(int, words[:start].tolist())
        for rows, columns in zip(shapes[::2], shapes[1::2], strict=True):
            parts.append(words[start : start + rows * columns].reshape(rows, columns))
            start += rows * columns
        return cls(sender, bool(last), parts)


def pack_all(messages: Sequence[Message]) -> Ints:
    """Return the bits of some messages, to be saved. As floats, keys could look like NaN."""
    return np.concatenate([np.zeros(0), *map(Message.pack, messages)]).view(np.int64)


def unpack_all(bits: Ints) -> list[Message]:
    """Undo `pack_all`."""
    words, messages = bits.view(np.float64).copy(), []
    while len(words):
        messages.append(Message.unpack(words))
        words = words[messages[-1].words :]
    return messages


class Stopwatch:
    """Real time, counted only while the group is at work."""

    def __init__(self) -> None:
        self.seconds = 0.0  # up to the last start
        self._started: float | None = None

    @property
    def is_running(self) -> bool:
        """Whether time is being counted."""
        return self._started is not None

    def now(self) -> float:
        """Return the seconds counted so far."""
        return self.seconds + (time.perf_counter() - self._started if self._started else 0.0)

    @contextlib.contextmanager
    def set_running(self, running: bool) -> Iterator[None]:
        """Count, or leave out, the time spent inside."""
        was_running = self.is_running
        self._switch(running)
        try:
            yield
        finally:
            self._switch(was_running)

    def _switch(self, running: bool) -> None:
        self.seconds, self._started = self.now(), time.perf_counter() if running else None


class Endpoint(ABC):
    """One agent's end of a transport. Messages from one sender arrive in the order sent."""

    def __init__(self, rank: int, agents: int, stopwatch: Stopwatch) -> None:
        self.rank, self.agents, self.stopwatch = rank, agents, stopwatch
        self.inbox: list[Message] = []
        """The transport appends to this between turns; the protocol removes what it uses."""
        self.breaks: deque[float] = deque()
        """The lengths of other agents' breaks, which this one has yet to share."""
        self._idle_since: float | None = None

    @abstractmethod
    def send(self, message: Message, recipients: Sequence[int]) -> None:
        """Start sending, and return at once."""

    def stay_silent(self, steps: int) -> None:  # noqa: B027 (only lockstep has a use for it)
        """Note that the agent will send nothing until it has taken that many more steps."""

    def catch_up(self, finished: bool) -> bool:
        """Tell whether the inbox holds all that an asynchronous agent is to see at this step."""
        return True

    def now(self) -> float:
        """Return the seconds since the run began."""
        return self.stopwatch.now()

    @contextlib.contextmanager
    def taking_break(self) -> Iterator[None]:
        """Leave the time spent inside off the clock, and have the other agents lose as much."""
        began, at_work = time.perf_counter(), self.stopwatch.is_running
        with self.stopwatch.set_running(False):
            yield
        if at_work:
            self.announce_break(time.perf_counter() - began)

    def announce_break(self, seconds: float) -> None:  # noqa: B027 (as where all share one clock)
        """Add to the `breaks` of every other agent."""

    def note_turn(self, awaited: int) -> None:
        """Note whether the turn that has just ended leaves the agent waiting for messages."""
        self._idle_since = (self._idle_since or time.perf_counter()) if awaited else None

    def share_breaks(self) -> None:
        """Stand still as long as the others did. Time already spent waiting for them counts."""
        while self.breaks:
            seconds, now = self.breaks.popleft(), time.perf_counter()
            waited = min(seconds, now - (self._idle_since or now))
            with self.stopwatch.set_running(False):
                self.stopwatch.seconds -= waited
                time.sleep(seconds - waited)
            if self._idle_since:
                self._idle_since += seconds

    def forget_breaks(self) -> None:
        """Begin afresh, after a pause in which all have stood still."""
        self.breaks.clear()
        self._idle_since = None

    def charge_steps(self, steps: int, real_seconds: float) -> float:
        """Account for some learning, and return how long it took by this clock."""
        return real_seconds

    def charge_entries(self, entries: int) -> None:  # noqa: B027 (real time passes by itself)
        """Move a virtual clock on by the cost of ranking or merging that many entries."""

    def state_dict(self) -> NamedArrays:
        """Return the clock and the unused messages of a paused transport."""
        return {"seconds": np.array(self.stopwatch.now()), "inbox": pack_all(self._unused())}

    def load_state_dict(self, saved: Arrays) -> None:
        """Undo `state_dict`."""
        self.stopwatch.seconds = float(saved.take("seconds", np.float64))
        self.inbox = unpack_all(saved.take("inbox", np.int64, (None,)))

    def _unused(self) -> list[Message]:
        return self.inbox
