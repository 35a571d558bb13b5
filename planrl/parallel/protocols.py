"""The protocols, each written once, as a state machine that can be saved between any two turns."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, Header, NamedArrays
from planrl.agents.knowledge import Estimates
from planrl.agents.turns import in_turn
from planrl.jit.hashing import text_key
from planrl.parallel.pace import Pace
from planrl.parallel.port import Message, Port, pack_all, unpack_all
from planrl.parallel.routes import Reduction, direct_route, everyone_else, tree_route
from planrl.parallel.settings import ASYNCHRONOUS_METHODS, Group
from planrl.parallel.shares import EVERYTHING, Share
from planrl.parallel.tally_share import TallyShare
from planrl.parallel.transport import FINISHED
from planrl.parallel.weight_share import WeightShare

# No message on a tree holds more selected changes than this many agents offer. That bounds an
# agent's cost by log(agents), and leaves smaller groups with just what Grounds' algorithm gives.
TREE_WIDTH = 16

# How often in a period an asynchronous agent looks at its inbox, if the group is that large.
POLLS_PER_PERIOD = 4


class Protocol(ABC):
    """One agent's side of a method. `group` leaves nothing to be chosen automatically.

    Whatever touches the agent's tables holds its lock, so other threads see no half-done exchange.
    """

    _SAVED: tuple[str, ...] = ("exchanges", "finished")

    def __init__(self, pace: Pace, port: Port, group: Group, shares: list[Share]) -> None:
        self.pace, self.port, self.group, self.shares = pace, port, group, shares
        self.agent, self.turn = pace.agent, pace.agent.turn
        self._flush, self._absorb = map(_without_lock, (self.agent.knowledge, self.agent.absorb))
        self._message_size = int(group.message_size) if group.selects else EVERYTHING
        self._is_timed = pace.budget.seconds is not None
        self.exchanges = 0
        self.finished = False

    @abstractmethod
    def take_turn(self) -> int:
        """See `planrl.parallel.transport.Turn`."""

    def state(self) -> tuple[Header, NamedArrays]:
        """Return the counters and the arrays."""
        return {name: getattr(self, name) for name in self._SAVED}, {}

    def restore(self, counters: Header, saved: Arrays) -> None:
        """Undo `state`."""
        for name in self._SAVED:
            setattr(self, name, counters[name])

    def _most_of(self, share: Share) -> int:
        """Return how many entries to send now: none if they would come too late to be of use."""
        return 0 if share.needs_learning and self.pace.spent else self._message_size

    def _charge_for_ranking(self) -> None:
        if self.group.network:
            self.port.charge_entries(sum([share.changes.length for share in self.shares]))


class Alone(Protocol):
    """No exchanges: a single agent, or one of best-of's (Grounds 4.6)."""

    def take_turn(self) -> int:
        self.pace.learn(self.pace.total)
        return FINISHED if self.pace.spent else 0


class Synchronous(Protocol):
    """Learn for a period, then merge with all the others: Grounds, algorithms 3 and 4.

    The merge in which any agent says that its budget is spent is the last for all, so they agree on
    the number of merges whatever their clocks say.
    """

    _SAVED = (*Protocol._SAVED, "due", "began")

    def __init__(self, pace: Pace, port: Port, group: Group, shares: list[Share]) -> None:
        super().__init__(pace, port, group, shares)
        route = tree_route if group.topology == "tree" else direct_route
        self._reduction = Reduction(port, route(port.rank, port.agents), self._combine)
        self._offer = self._reduction.held
        self.due = int(group.period)
        self.began = 0.0

    def take_turn(self) -> int:
        if self.finished:
            return FINISHED
        if not self._reduction.under_way:
            self.pace.learn(self.due)
            if self.pace.steps < self.due and not self.pace.spent:
                return 0
            self._begin_merge()
        if awaited := self._reduction.proceed():
            return awaited
        self._end_merge(self._reduction.held)
        return 0

    def state(self) -> tuple[Header, NamedArrays]:
        counters = {**super().state()[0], "stage": self._reduction.stage}
        return counters, {"merge": pack_all([self._offer, self._reduction.held])}

    def restore(self, counters: Header, saved: Arrays) -> None:
        super().restore(counters, saved)
        self._offer, self._reduction.held = unpack_all(saved.take("merge", np.int64, (None,)))
        self._reduction.stage = counters["stage"]

    @in_turn
    def _begin_merge(self) -> None:
        self.began = self.port.now() if self._is_timed else 0.0
        self._flush()
        self._charge_for_ranking()
        parts = [share.offer(self._most_of(share)) for share in self.shares]
        self._offer = Message(self.port.rank, self.pace.spent, parts)
        self._reduction.begin(self._offer)

    @in_turn
    def _combine(self, messages: list[Message]) -> Message:
        parts = []
        for position, share in enumerate(self.shares):
            rows = np.concatenate([message.parts[position] for message in messages])
            if self.group.network:
                self.port.charge_entries(len(rows))
            rows = share.combine(rows)
            if self.group.topology == "tree" and self._message_size != EVERYTHING:
                rows = share.shorten(rows, TREE_WIDTH * self._message_size)
            parts.append(rows)
        return Message(self.port.rank, any(message.last for message in messages), parts)

    @in_turn
    def _end_merge(self, merged: Message) -> None:
        for share, rows, offered in zip(self.shares, merged.parts, self._offer.parts, strict=True):
            # In a timed run, an agent that had a moment left may have offered something.
            if not (merged.last and share.needs_learning):
                share.adopt(rows, offered)
        self._absorb()
        if self.group.network:
            self.port.charge_entries(merged.entries)
        if self._is_timed:
            self.pace.exchanged(self.port.now() - self.began)
        self.exchanges += 1
        self.due += int(self.group.period)
        self.finished = merged.last


class Asynchronous(Protocol):
    """Broadcast on a schedule, and take in broadcasts as they come: Grounds, algorithms 5 and 12.

    An agent marks its last broadcast, and ends when it has heard the last of all the others.
    """

    _SAVED = (*Protocol._SAVED, "due", "poll", "senders")

    def __init__(self, pace: Pace, port: Port, group: Group, shares: list[Share]) -> None:
        super().__init__(pace, port, group, shares)
        self._recipients = everyone_else(port.rank, port.agents)
        self._period = int(group.period)
        self._quantum = -(-self._period // min(POLLS_PER_PERIOD, port.agents))
        self.senders = len(self._recipients)  # who have not finished
        self.due = self._interval()  # the step of the next broadcast
        self.poll = min(self.due, self._quantum)

    def take_turn(self) -> int:
        pace = self.pace
        steps, spent = pace.steps, pace.spent
        if steps >= self.poll or spent:
            speaks = (steps >= self.due or spent) and not self.finished
            if speaks or self.port.inbox:
                self._exchange(speaks, spent)
            self.poll = min(self.due, steps + self._quantum)
        if self.finished:
            return 1 if self.senders else FINISHED
        pace.learn(self.poll)
        return 0

    @in_turn
    def _exchange(self, speaks: bool, spent: bool) -> None:
        began = self.port.now() if self._is_timed else 0.0
        self._flush()
        if self.port.inbox:
            self._listen(spent)
        if speaks:
            self._broadcast(spent)
            if self._is_timed:
                self.pace.exchanged(self.port.now() - began)

    def _listen(self, spent: bool) -> None:
        inbox = self.port.inbox
        for position, share in enumerate(self.shares):
            if spent and share.needs_learning:
                continue
            rows = inbox[0].parts[position]
            if len(inbox) > 1:
                rows = np.concatenate([message.parts[position] for message in inbox])
            share.hear(rows)
            if self.group.network:
                self.port.charge_entries(len(rows))
        for message in inbox:
            self.senders -= message.last
        inbox.clear()
        self._absorb()

    def _broadcast(self, last: bool) -> None:
        self._charge_for_ranking()
        self.finished = last
        parts = [share.announce(self._most_of(share)) for share in self.shares]
        if last or any(map(len, parts)):
            self.port.send(Message(self.port.rank, last, parts), self._recipients)
        self.exchanges += 1
        self.due = max(self.due + self._interval(), self.pace.steps + 1)

    def _interval(self) -> int:
        """Return the steps from the last broadcast to the next (Grounds 6.2.3)."""
        if self.group.schedule == "exponential":
            bits = text_key(f"{self.agent.seed} {self.port.rank} {self.exchanges}") % 2**53
            return max(1, round(-self._period * math.log1p(-bits / 2**53)))
        if self.group.schedule == "staggered" and not self.exchanges:
            return max(1, self._period * (self.port.rank + 1) // self.port.agents)
        return self._period


def _without_lock(method: Any) -> Callable[[], object]:
    """Return an agent's bound method, for a caller that holds the agent's lock already."""
    if method.__module__.startswith("planrl.") and hasattr(method, "__wrapped__"):
        return functools.partial(method.__wrapped__, method.__self__)
    return functools.partial(method)


def make_shares(pace: Pace, group: Group) -> list[Share]:
    """Start keeping track of each part of an agent's knowledge."""
    return [
        WeightShare(part, group) if isinstance(part, Estimates) else TallyShare(part)
        for part in (pace.agent.knowledge() if group.shares else ())
    ]


def protocol_class(group: Group) -> type[Protocol]:
    """Return the protocol that runs the group's method."""
    if not group.shares:
        return Alone
    return Asynchronous if group.method in ASYNCHRONOUS_METHODS else Synchronous
