"""Learns where a move can happen at all: a conjunction of conditions that held whenever it did.

Conditions are chosen by greedy set cover (Haussler 1988), each ruling out examples in which the
move did not happen, for as long as that shortens their description. Unlike a split of a tree, a
condition leaves all the move's occurrences together, so the next one is judged on all of them.
Those that hold for every move come first, as that none ends in a wall. Each move then gets its own.

A move may also yield to a rival: a longer move of the same action, if it never happened where the
rival's conditions held. So it needs no condition for each way in which the rival can be blocked.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.skills.spatial.examples import Examples, Place
from planrl.agents.planq.skills.spatial.moves import Moves
from planrl.agents.planq.skills.spatial.trees import nats, split_gain
from planrl.jit import Bools, BoolTable, Floats, Int32Table, Ints, kernel


class Condition(NamedTuple):
    """That the cell at `place` is of one of `kinds` or, unless `is_among`, of none of them."""

    place: Place
    kinds: frozenset[int]
    is_among: bool


@dataclass(frozen=True)
class Precondition:
    conditions: tuple[Condition, ...] = ()
    rivals: tuple[int, ...] = ()  # the moves to which it yields


class PreconditionLearner:
    """Its examples pair each event with each move that the action might have made."""

    def __init__(self, examples: Examples, moves: Moves) -> None:
        self._examples, self._moves = examples, moves
        self.events, self.candidates = moves.candidates()
        self.features = examples.features(self.events, self.candidates)
        self.happened = moves.taken[self.events] == self.candidates
        self.weights = examples.evidence[self.events]
        self._categories = len(examples.kinds)
        self._lengths = (moves.vectors**2).sum(axis=1)
        self._conditions: list[list[Condition]] = [[] for _ in moves.rows]
        self._rivals: list[Ints] = [moves.rows[:0]] * len(moves.rows)
        # By example: whether its move's conditions hold, and whether those of a rival do.
        self._is_met = np.ones(len(self.events), bool)
        self._is_outdone = np.zeros(len(self.events), bool)

    def learn(self) -> tuple[list[Precondition], Ints]:
        """Return each move's precondition, and the examples in which it holds."""
        moves, count = self._moves, len(self._moves.rows)
        self._cover(
            np.flatnonzero(moves.offsets),
            np.arange(len(self.events)),
            self._examples.shared_prices(),
        )
        order = np.argsort(self.candidates, kind="stable")
        order = order[self._is_met[order]]
        starts = self.candidates[order].searchsorted(np.arange(count + 1))
        hits, tries = (
            np.bincount(self.candidates, self.weights * each, count).astype(float)
            for each in (self.happened, self._is_met)
        )
        doubtful = np.flatnonzero(_is_worth_explaining(hits, tries, self._examples.prices.min()))
        # A move's rivals are longer, and need their conditions first.
        for move in doubtful[np.argsort(-self._lengths[doubtful], kind="stable")].tolist():
            rows = order[starts[move] : starts[move + 1]]
            self._choose_rivals(move, rows)
            self._cover(np.array([move]), rows, self._examples.own_prices(move))
            self._drop_needless_rivals(move, rows)
        preconditions = [
            Precondition(_joined(conditions), tuple(rivals.tolist()))
            for conditions, rivals in zip(self._conditions, self._rivals, strict=True)
        ]
        return preconditions, np.flatnonzero(self._is_met & ~self._is_outdone)

    def _cover(self, moves: Ints, rows: Ints, prices: Floats) -> None:
        """Give these moves the conditions that they share. `rows` are their examples."""
        while True:
            left = rows[self._is_met[rows] & ~self._is_outdone[rows]]
            owners = moves.searchsorted(self.candidates[left])
            feature, chosen, is_among = _best_condition(
                self.features, left, owners, self.happened, self.weights, prices, self._categories
            )
            if feature < 0:
                return
            self._is_met[rows] &= chosen[self.features[rows, feature]] == is_among
            kinds = frozenset(np.flatnonzero(chosen).tolist())
            for move in moves.tolist():
                self._add(move, Condition(self._examples.place(feature, move), kinds, is_among))

    def _add(self, move: int, condition: Condition) -> None:
        if condition.place == Place(0):
            # What is another cell to most moves may be this one's own, and then say nothing of it.
            stood_on = self._examples.stood_on
            condition = condition._replace(kinds=condition.kinds & stood_on)
            if condition.kinds == (stood_on if condition.is_among else frozenset()):
                return
        self._conditions[move].append(condition)

    def _choose_rivals(self, move: int, rows: Ints) -> None:
        starts, row = self._moves.starts, self._moves.rows[move]
        longer = np.arange(starts[row], starts[row + 1])
        longer = longer[self._lengths[longer] > self._lengths[move]]
        happened, weights = self.happened[rows], self.weights[rows]
        could = self._could(move, longer, rows)
        could &= ~could[happened].any(axis=0)
        hits, chosen = weights @ happened, []
        while could.any():
            covered = weights @ could
            best = int(covered.argmax())
            if split_gain(0.0, covered[best], hits, weights.sum()) <= self._examples.prices.min():
                break
            chosen.append(best)
            self._is_outdone[rows] |= could[:, best]
            weights = weights * ~could[:, best]
        self._rivals[move] = longer[chosen]

    def _drop_needless_rivals(self, move: int, rows: Ints) -> None:
        """Keep those that rule out an example which the move's own conditions let through."""
        rivals = self._rivals[move]
        self._rivals[move] = rivals[self._could(move, rivals, rows[self._is_met[rows]]).any(axis=0)]

    def _could(self, move: int, rivals: Ints, rows: Ints) -> BoolTable:
        """Return by example of a move, and by rival, whether the rival's conditions hold there."""
        return np.asarray(self._is_met[rows[:, None] + rivals - move])


def _joined(conditions: list[Condition]) -> tuple[Condition, ...]:
    """Return the same conjunction with one condition for each place."""
    joined: dict[Place, Condition] = {}
    for new in conditions:
        old = joined.setdefault(new.place, new)
        first, second = (old, new) if old.is_among else (new, old)
        if not first.is_among:
            kinds = first.kinds | second.kinds
        else:
            kinds = first.kinds & second.kinds if second.is_among else first.kinds - second.kinds
        joined[new.place] = Condition(new.place, kinds, first.is_among)
    return tuple(joined.values())


@kernel(allocates=True)
def _is_worth_explaining(hits: Floats, tries: Floats, price: float) -> Bools:
    """Return by move whether its examples take more nats to describe than a condition does."""
    is_worth = np.zeros(len(hits), np.bool_)
    for move in range(len(hits)):
        is_worth[move] = nats(hits[move], tries[move]) > price
    return is_worth


@kernel(allocates=True)
def _best_condition(
    features: Int32Table,
    rows: Ints,
    owners: Ints,
    happened: Bools,
    weights: Floats,
    prices: Floats,
    categories: int,
) -> tuple[int, Bools, bool]:
    """Return the feature, or -1 if no condition pays; its kinds; and whether they are required.

    `owners` numbers the move of each row. Each move's saving is taken from its own rate, or else a
    rare move's many failures would count as if they were surprising.
    """
    count = owners.max() + 1 if len(rows) else 0
    hits, tries = np.zeros(count), np.zeros(count)
    for index, row in enumerate(rows):
        hits[owners[index]] += weights[row] * happened[row]
        tries[owners[index]] += weights[row]
    best, most, chosen, is_among = -1, 0.0, np.zeros(categories, np.bool_), False
    for feature in np.flatnonzero(prices < np.inf):
        sizes, is_open = np.zeros(categories), np.zeros(categories, np.bool_)
        for row in rows:
            sizes[features[row, feature]] += weights[row]
            is_open[features[row, feature]] |= happened[row]
        present, saved, naming = np.count_nonzero(sizes), 0.0, 0.0
        left, is_shut = tries.copy(), np.zeros(categories, np.bool_)
        for rank in range(present - np.count_nonzero(is_open)):
            kind = np.argmax(sizes * ~(is_open | is_shut))
            is_shut[kind] = True
            naming += math.log((present - rank) / (rank + 1))
            before = left.copy()
            for index, row in enumerate(rows):
                left[owners[index]] -= weights[row] * (features[row, feature] == kind)
            for move in np.flatnonzero(left != before):
                saved += nats(hits[move], before[move]) - nats(hits[move], left[move])
            if saved - naming - prices[feature] > most + 1e-9:
                best, most = int(feature), saved - naming - prices[feature]
                # A kind that no example had goes with the majority.
                is_among = 2 * left.sum() < tries.sum()
                chosen = (sizes > 0) & ~is_shut if is_among else is_shut.copy()
    return best, chosen, is_among
