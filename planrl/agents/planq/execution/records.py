"""The exits of each operator's past attempts, by which a skill with no model of its own is valued.

The nth attempt weighs n, so that early clumsiness fades.
"""

import dataclasses
import math
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

from planrl.agents.planq.symbols.events import NOTHING, SUCCESS, Change, Event, is_success
from planrl.agents.planq.transition import AttemptResult, Ending
from planrl.agents.symbolic.model import Args

# An operator's exits beyond so many count as plain successes or failures.
_MOST_EXITS = 8

OperatorKey = tuple[int, Args | None]
"""A schema's key, and the names of the arguments or None for all the schema's operators."""


@dataclass
class Record:
    """All but the counts and the waste are sums that are weighted by attempt."""

    attempts: int = 0
    weights: dict[Event, float] = field(default_factory=dict)
    costs: dict[Event, float] = field(default_factory=dict)
    fatal: float = 0.0  # deaths and dead ends
    setbacks: float = 0.0  # the other attempts that left the goal dearer than they promised
    way_back: float = 0.0  # the cost of making up for those

    # Since the last success: the greedy attempts that timed out, their cost, and the latest's step.
    timeouts: int = 0
    waste: float = 0.0
    wasted_at: int = 0

    @property
    def weight(self) -> float:
        return sum(self.weights.values())

    @property
    def successes(self) -> float:
        return sum(weight for event, weight in self.weights.items() if is_success(event))

    def mean_success_cost(self) -> float:
        total = sum(cost for event, cost in self.costs.items() if is_success(event))
        return total / self.successes if total else 0.0

    def usual_cost(self, horizon: float) -> float:
        """Return the cost of trying until it succeeds, with the risk of a fatal failure.

        One that never has is given 1 / (attempts + 1) of a success, in case it was unlucky.
        """
        successes = self.successes or self.weight / self.attempts / (self.attempts + 1)
        retries = (sum(self.costs.values()) + self.way_back) / successes
        return retries + horizon * math.log1p(self.fatal / successes)

    def add(self, result: AttemptResult, event: Event, way_back: float, now: int) -> None:
        self.attempts += 1
        if event not in self.weights and len(self.weights) >= _MOST_EXITS:
            event = SUCCESS if is_success(event) else NOTHING
        self.weights[event] = self.weights.get(event, 0.0) + self.attempts
        self.costs[event] = self.costs.get(event, 0.0) + self.attempts * result.cost
        if result.setback == math.inf:
            self.fatal += self.attempts
        elif result.setback > 0:
            self.setbacks += self.attempts
            self.way_back += self.attempts * way_back
        if result.ending == Ending.ACHIEVED:
            self.timeouts, self.waste = 0, 0.0
        elif result.ending == Ending.TIMED_OUT and not result.explored:
            self.timeouts += 1
            self.waste += result.cost
            self.wasted_at = now

    def copy(self) -> "Record":
        return dataclasses.replace(self, weights=dict(self.weights), costs=dict(self.costs))


class Records(dict[OperatorKey, Record]):
    """The record of each operator that has run, and of each schema."""

    def add(
        self, key: OperatorKey, result: AttemptResult, event: Event, way_back: float, now: int
    ) -> None:
        # A schema's record holds no exits that name the objects of one operator.
        plain = SUCCESS if is_success(event) else NOTHING
        for each, exit_event in ((key, event), ((key[0], None), plain)):
            record = self.setdefault(each, Record())
            record.add(result, exit_event, way_back, now)

    def keep_only(self, names: Set[str]) -> None:
        """Leave the operators of any other objects to their schemas' records."""
        for key in [key for key in self if key[1] and not names >= set(key[1])]:
            del self[key]

    def nearest(self, key: OperatorKey) -> Record | None:
        """Return an operator's own record, or else its schema's."""
        return self.get(key) or self.get((key[0], None))

    def copy(self) -> "Records":
        return Records({key: record.copy() for key, record in self.items()})

    def to_json(self) -> list[Any]:
        saved = []
        for (schema, args), record in self.items():
            exits = {"weights": [*record.weights.items()], "costs": [*record.costs.values()]}
            saved.append([schema, args, vars(record) | exits])
        return saved

    @classmethod
    def from_json(cls, saved: list[Any]) -> "Records":
        """Raises TypeError, ValueError or LookupError for what `to_json` did not write."""
        records = cls()
        for schema, args, fields in saved:
            exits = [tuple(Change(*change) for change in event) for event, _ in fields["weights"]]
            weights = dict(zip(exits, (weight for _, weight in fields["weights"]), strict=True))
            costs = dict(zip(exits, fields["costs"], strict=True))
            record = Record(**{**fields, "weights": weights, "costs": costs})
            numbers = [*weights.values(), *costs.values(), *dataclasses.astuple(record)[3:]]
            are_sums = all(0 <= number < math.inf for number in numbers)
            is_counted = isinstance(record.attempts, int) and record.attempts > 0
            if not (are_sums and is_counted and record.weight > 0):
                raise ValueError(fields)
            records[int(schema), None if args is None else tuple(map(str, args))] = record
        return records
