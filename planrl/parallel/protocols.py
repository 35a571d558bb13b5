"""The protocols, each written once, as a state machine that can be saved between any two turns."""

import math
from abc import ABC, abstractmethod

import numpy as np

from planrl.agents.archive import Arrays, Header, NamedArrays
from planrl.agents.knowledge import Estimates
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
    """One agent's side of a method. `group` leaves nothing to be chosen automatically."""

    _SAVED: tuple[str, ...] = ("exchanges", "finished")

    def __init__(self, pace: Pace, port: Port, group: Group, shares: list[Share]) -> None:
        self.pace, self.port, self.group, self.shares = pace, port, group, shares
        self.agent = pace.agent
        self.exchanges = 0
        self.finished = False

    @abstractmethod
    def turn(self) -> int:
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
        if share.needs_learning and self.pace.spent:
            return 0
        return int(self.group.message_size) if self.group.selects else EVERYTHING

    def _charge_for_ranking(self) -> None:
        self.port.charge_entries(sum([share.changes.length for share in self.shares]))


class Alone(Protocol):
    """No exchanges: a single agent, or one of best-of's (Grounds 4.6)."""

    def turn(self) -> int:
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

    def turn(self) -> int:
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

    def _begin_merge(self) -> None:
        self.began = self.port.now()
        self.agent.knowledge()
        self._charge_for_ranking()
        parts = [share.offer(self._most_of(share)) for share in self.shares]
        self._offer = Message(self.port.rank, self.pace.spent, parts)
        self._reduction.begin(self._offer)

    def _combine(self, messages: list[Message]) -> Message:
        parts = []
        for position, share in enumerate(self.shares):
            rows = np.concatenate([message.parts[position] for message in messages])
            self.port.charge_entries(len(rows))
            rows = share.combine(rows)
            if self.group.topology == "tree" and self.group.selects:
                rows = share.shorten(rows, TREE_WIDTH * int(self.group.message_size))
            parts.append(rows)
        return Message(self.port.rank, any(message.last for message in messages), parts)

    def _end_merge(self, merged: Message) -> None:
        for share, rows, offered in zip(self.shares, merged.parts, self._offer.parts, strict=True):
            # In a timed run, an agent that had a moment left may have offered something.
            if not (merged.last and share.needs_learning):
                share.adopt(rows, offered)
        self.agent.absorb()
        self.port.charge_entries(merged.entries)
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

    def turn(self) -> int:
        pace = self.pace
        if pace.steps >= self.poll or pace.spent:
            began = self.port.now()
            speaks = (pace.steps >= self.due or pace.spent) and not self.finished
            if speaks or self.port.inbox:
                self.agent.knowledge()
                self._listen()
            if speaks:
                self._broadcast()
                pace.exchanged(self.port.now() - began)
            self.poll = min(self.due, pace.steps + self._quantum)
        if self.finished:
            return 1 if self.senders else FINISHED
        pace.learn(self.poll)
        return 0

    def _listen(self) -> None:
        inbox = self.port.inbox
        if not inbox:
            return
        for position, share in enumerate(self.shares):
            if not self._most_of(share):
                continue
            tables = [message.parts[position] for message in inbox]
            rows = np.concatenate(tables) if len(tables) > 1 else tables[0]
            share.hear(rows)
            self.port.charge_entries(len(rows))
        self.senders -= sum([message.last for message in inbox])
        inbox.clear()
        self.agent.absorb()

    def _broadcast(self) -> None:
        self._charge_for_ranking()
        self.finished = self.pace.spent
        parts = [share.announce(self._most_of(share)) for share in self.shares]
        message = Message(self.port.rank, self.finished, parts)
        if self.finished or message.entries:
            self.port.send(message, self._recipients)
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
