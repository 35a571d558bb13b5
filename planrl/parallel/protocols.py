"""The protocols, each written once, as a state machine that can be saved between any two turns."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, Header, NamedArrays
from planrl.agents.knowledge import Estimates, Knowledge
from planrl.agents.locks import locked
from planrl.jit import FloatTable
from planrl.jit.hashing import text_key
from planrl.parallel.count_deltas import CountDeltas
from planrl.parallel.deltas import EVERYTHING, DeltaTracker
from planrl.parallel.dense_deltas import DenseDeltas
from planrl.parallel.endpoint import Endpoint, Message, pack_all, unpack_all
from planrl.parallel.settings import ASYNCHRONOUS_METHODS, GroupConfig
from planrl.parallel.step_budget import StepBudget
from planrl.parallel.topology import Reduction, direct_route, everyone_else, tree_route
from planrl.parallel.transport import FINISHED
from planrl.parallel.weight_changes import CACHED_SLOTS
from planrl.parallel.weight_deltas import WeightDeltas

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

    def __init__(
        self,
        step_budget: StepBudget,
        endpoint: Endpoint,
        group: GroupConfig,
        trackers: list[DeltaTracker],
    ) -> None:
        self.step_budget, self.endpoint = step_budget, endpoint
        self.group, self.trackers = group, trackers
        self.agent, self.fair_lock = step_budget.agent, step_budget.agent.fair_lock
        self._update_tables = _without_lock(self.agent.knowledge)
        self._on_merged = _without_lock(self.agent.on_merged)
        self._message_size = int(group.message_size) if group.selects else EVERYTHING
        self._is_timed = step_budget.budget.seconds is not None
        self.exchanges = 0
        self.finished = False

    @abstractmethod
    def take_turn(self) -> int:
        """See `planrl.parallel.transport.TakeTurn`."""

    def state_dict(self) -> tuple[Header, NamedArrays]:
        """Return the counters and the arrays."""
        return {name: getattr(self, name) for name in self._SAVED}, {}

    def load_state_dict(self, counters: Header, saved: Arrays) -> None:
        """Undo `state_dict`."""
        for name in self._SAVED:
            setattr(self, name, counters[name])

    def _max_entries_of(self, tracker: DeltaTracker) -> int:
        """Return how many entries to send now: none if they would come too late to be of use."""
        return 0 if tracker.needs_learning and self.step_budget.spent else self._message_size

    def _charge_for_ranking(self) -> None:
        if self.group.network:
            self.endpoint.charge_entries(sum([tracker.changes.length for tracker in self.trackers]))


class Alone(Protocol):
    """No exchanges: a single agent, or one of best-of's (Grounds 4.6)."""

    def take_turn(self) -> int:
        self.step_budget.learn(self.step_budget.total)
        return FINISHED if self.step_budget.spent else 0


class Synchronous(Protocol):
    """Learn for a period, then merge with all the others: Grounds, algorithms 3 and 4.

    The merge in which any agent says that its budget is spent is the last for all, so they agree on
    the number of merges whatever their clocks say.
    """

    _SAVED = (*Protocol._SAVED, "due", "began")

    def __init__(
        self,
        step_budget: StepBudget,
        endpoint: Endpoint,
        group: GroupConfig,
        trackers: list[DeltaTracker],
    ) -> None:
        super().__init__(step_budget, endpoint, group, trackers)
        route = tree_route if group.topology == "tree" else direct_route
        self._reduction = Reduction(endpoint, route(endpoint.rank, endpoint.agents), self._combine)
        self._offer = self._reduction.held
        bounded = group.topology == "tree" and group.selects
        self._max_merged = TREE_WIDTH * self._message_size if bounded else EVERYTHING
        self.due = int(group.period)  # the step of the next merge
        self.began = 0.0  # the time at which the last one began

    def take_turn(self) -> int:
        if self.finished:
            return FINISHED
        if not self._reduction.under_way:
            self.step_budget.learn(self.due)
            if self.step_budget.steps < self.due and not self.step_budget.spent:
                return 0
            self._begin_merge()
        if awaited := self._reduction.proceed():
            return awaited
        self._end_merge(self._reduction.results)
        return 0

    def state_dict(self) -> tuple[Header, NamedArrays]:
        counters = {**super().state_dict()[0], "stage": self._reduction.stage}
        return counters, {"merge": pack_all([self._offer, self._reduction.held])}

    def load_state_dict(self, counters: Header, saved: Arrays) -> None:
        super().load_state_dict(counters, saved)
        self._offer, self._reduction.held = unpack_all(saved.take("merge", np.int64, (None,)))
        self._reduction.stage = counters["stage"]

    @locked
    def _begin_merge(self) -> None:
        self.began = self.endpoint.now() if self._is_timed else 0.0
        self._update_tables()
        self._charge_for_ranking()
        parts = [tracker.encode_sync(self._max_entries_of(tracker)) for tracker in self.trackers]
        self._offer = Message(self.endpoint.rank, self.step_budget.spent, parts)
        self._reduction.begin(self._offer)

    @locked
    def _combine(self, messages: list[Message]) -> Message:
        parts = []
        for position, tracker in enumerate(self.trackers):
            offers = self._offers(messages, position)
            parts.append(tracker.shorten(tracker.combine(offers), self._max_merged))
        return Message(self.endpoint.rank, any(message.last for message in messages), parts)

    @locked
    def _end_merge(self, messages: list[Message]) -> None:
        last = any(message.last for message in messages)
        for position, tracker in enumerate(self.trackers):
            offers, own_offer = self._offers(messages, position), self._offer.parts[position]
            # In a timed run, an agent that had a moment left may have offered something.
            if not (last and tracker.needs_learning):
                self.endpoint.charge_entries(
                    tracker.apply_offers(offers, own_offer, self._max_merged)
                )
        self._on_merged()
        if self._is_timed:
            self.step_budget.exchanged(self.endpoint.now() - self.began)
        self.exchanges += 1
        self.due += int(self.group.period)
        self.finished = last

    def _offers(self, messages: list[Message], position: int) -> list[FloatTable]:
        """Return one part of each message, and charge for any folding that they need."""
        offers = [message.parts[position] for message in messages]
        if self.group.network and len(offers) > 1:
            self.endpoint.charge_entries(sum(map(self.trackers[position].entries, offers)))
        return offers


class Asynchronous(Protocol):
    """Broadcast on a schedule, and take in broadcasts as they come: Grounds, algorithms 5 and 12.

    An agent marks its last broadcast, and ends when it has heard the last of all the others.
    """

    _SAVED = (*Protocol._SAVED, "due", "poll", "senders")

    def __init__(
        self,
        step_budget: StepBudget,
        endpoint: Endpoint,
        group: GroupConfig,
        trackers: list[DeltaTracker],
    ) -> None:
        super().__init__(step_budget, endpoint, group, trackers)
        self._recipients = everyone_else(endpoint.rank, endpoint.agents)
        self._period = int(group.period)
        self._quantum = -(-self._period // min(POLLS_PER_PERIOD, endpoint.agents))
        self.senders = len(self._recipients)  # how many have not finished
        self.due = self._interval()  # the step of the next broadcast
        self.poll = min(self.due, self._quantum)  # the step of the next look at the inbox

    def take_turn(self) -> int:
        step_budget = self.step_budget
        steps, spent = step_budget.steps, step_budget.spent
        if steps >= self.poll or spent:
            if not self.endpoint.catch_up(self.finished):
                return 1
            broadcasts = (steps >= self.due or spent) and not self.finished
            if broadcasts or self.endpoint.inbox:
                self._exchange(broadcasts, spent)
            self.poll = min(self.due, steps + self._quantum)
        if self.finished:
            return self._await_last_messages()
        self.endpoint.stay_silent(min(self.poll, step_budget.total) - steps)
        step_budget.learn(self.poll)
        return 0

    def _await_last_messages(self) -> int:
        if not self.endpoint.catch_up(finished=True):
            return 1
        return 0 if self.endpoint.inbox else 1 if self.senders else FINISHED

    @locked
    def _exchange(self, broadcasts: bool, spent: bool) -> None:
        began = self.endpoint.now() if self._is_timed else 0.0
        self._update_tables()
        if self.endpoint.inbox:
            self._listen(spent)
        if broadcasts:
            self._broadcast(spent)
            if self._is_timed:
                self.step_budget.exchanged(self.endpoint.now() - began)

    def _listen(self, spent: bool) -> None:
        inbox = self.endpoint.inbox
        for position, tracker in enumerate(self.trackers):
            if spent and tracker.needs_learning:
                continue
            rows = inbox[0].parts[position]
            if len(inbox) > 1:
                rows = np.concatenate([message.parts[position] for message in inbox])
            tracker.apply_broadcast(rows)
            if self.group.network:
                self.endpoint.charge_entries(len(rows))
        for message in inbox:
            self.senders -= message.last
        inbox.clear()
        self._on_merged()

    def _broadcast(self, last: bool) -> None:
        self._charge_for_ranking()
        self.finished = last
        parts = [
            tracker.encode_broadcast(self._max_entries_of(tracker)) for tracker in self.trackers
        ]
        if last or any(map(len, parts)):
            self.endpoint.send(Message(self.endpoint.rank, last, parts), self._recipients)
        self.exchanges += 1
        self.due = max(self.due + self._interval(), self.step_budget.steps + 1)

    def _interval(self) -> int:
        """Return the steps from the last broadcast to the next (Grounds 6.2.3)."""
        if self.group.schedule == "exponential":
            bits = text_key(f"{self.agent.seed} {self.endpoint.rank} {self.exchanges}") % 2**53
            return max(1, round(-self._period * math.log1p(-bits / 2**53)))
        if self.group.schedule == "staggered" and not self.exchanges:
            return max(1, self._period * (self.endpoint.rank + 1) // self.endpoint.agents)
        return self._period


def _without_lock(method: Any) -> Callable[[], object]:
    """Return an agent's bound method, for a caller that holds the agent's lock already."""
    if method.__module__.startswith("planrl.") and hasattr(method, "__wrapped__"):
        return functools.partial(method.__wrapped__, method.__self__)
    return functools.partial(method)


def make_trackers(step_budget: StepBudget, group: GroupConfig) -> list[DeltaTracker]:
    """Start keeping track of each part of an agent's knowledge."""
    parts = step_budget.agent.knowledge() if group.shares else ()
    return [make_tracker(part, group) for part in parts]


def make_tracker(part: Knowledge, group: GroupConfig) -> DeltaTracker:
    """Return the kind of tracker that suits a table and a method."""
    if not isinstance(part, Estimates):
        return CountDeltas(part)
    may_be_dense = not group.selects and not part.keyed and len(part) > CACHED_SLOTS
    return (DenseDeltas if may_be_dense else WeightDeltas)(part, group)


def protocol_class(group: GroupConfig) -> type[Protocol]:
    """Return the protocol that runs the group's method."""
    if not group.shares:
        return Alone
    return Asynchronous if group.method in ASYNCHRONOUS_METHODS else Synchronous
