"""Regression trees over categories, which split only where that shortens the data's description.

A split asks whether a feature has one of some values. It is made if it tells the examples above
the mean from the others by more nats than it takes to name the split (Quinlan and Rivest 1989).
Judging by that one bit, and not by variance, keeps a rare large value from earning a leaf by luck.
"""

import math
from dataclasses import dataclass

import numpy as np

from planrl.jit import Bools, Floats, Int32Table, Ints, kernel

ODDS = 20.0
"""A dependence is taken to be real at these odds."""

# Each level costs a pass over its examples, and a frame of Python's stack.
_DEEPEST = 200


@dataclass(frozen=True)
class Split:
    feature: int
    values: frozenset[int]
    among: "Tree"
    other: "Tree"  # has most of the examples, and so gets the values that none had


Tree = Split | float


def grow_tree(
    features: Int32Table, values: Floats, counts: Floats, evidence: Floats, prices: Floats
) -> Tree:
    """Return a tree that predicts `values`. `prices` are the nats that name each feature.

    `features` has a row of small whole numbers for each example. A leaf is the mean by `counts`,
    and a split is judged by `evidence`.
    """
    categories = int(features.max(initial=0)) + 1

    def grow(rows: Ints, depth: int) -> Tree:
        own = values[rows]
        if not len(own) or np.all(own == own[0]):
            return float(own[0]) if len(own) else 0.0
        mean = float(own @ counts[rows] / counts[rows].sum())
        feature, chosen = _best_split(features, rows, evidence, own > mean, prices, categories)
        if feature < 0 or depth == _DEEPEST:
            return mean
        among = chosen[features[rows, feature]]
        branches = grow(rows[among], depth + 1), grow(rows[~among], depth + 1)
        return Split(feature, frozenset(np.flatnonzero(chosen).tolist()), *branches)

    return grow(np.arange(len(values)), 0)


@kernel(allocates=True)
def _best_split(
    features: Int32Table, rows: Ints, weights: Floats, above: Bools, prices: Floats, categories: int
) -> tuple[int, Bools]:
    """Return the feature, or -1 if no split pays, and the values on the side with fewer examples.

    The best set of values is a run, in the order of their rates (Breiman et al. 1984).
    """
    counts = np.zeros((2, len(prices), categories))
    highs = total = 0.0
    for index, row in enumerate(rows):
        side, weight = counts[int(above[index])], weights[row]
        for feature in range(len(prices)):
            side[feature, features[row, feature]] += weight
        highs, total = highs + weight * above[index], total + weight
    best, most, chosen = -1, 0.0, np.zeros(categories, np.bool_)
    sizes, order = np.zeros(categories), np.zeros(categories, np.int64)
    for feature in range(len(prices)):
        present = _order_by_rate(counts[0, feature], counts[1, feature], sizes, order)
        high = count = naming = 0.0
        for rank in range(present - 1):
            high, count = high + counts[1, feature, order[rank]], count + sizes[order[rank]]
            naming += math.log((present - rank) / (rank + 1))
            gain = split_gain(high, count, highs, total) - prices[feature] - naming
            if gain > most + 1e-9:
                best, most = feature, gain
                for value in range(categories):
                    chosen[value] = False
                for position in range(present):
                    chosen[order[position]] = (position <= rank) == (2 * count <= total)
    return best, chosen


@kernel
def _order_by_rate(lows: Floats, highs: Floats, sizes: Floats, order: Ints) -> int:
    """Write each value's count, and list those that occur. Return how many do."""
    present = 0
    for value in range(len(sizes)):
        sizes[value], at = lows[value] + highs[value], present
        if sizes[value]:
            while at and highs[order[at - 1]] * sizes[value] > highs[value] * sizes[order[at - 1]]:
                order[at], at = order[at - 1], at - 1
            order[at], present = value, present + 1
    return present


@kernel
def split_gain(hits: float, tries: float, all_hits: float, all_tries: float) -> float:
    """Return the nats saved by giving some of the tries a rate of their own."""
    apart = nats(hits, tries) + nats(all_hits - hits, all_tries - tries)
    return nats(all_hits, all_tries) - apart


@kernel
def nats(hits: float, tries: float) -> float:
    """Return what it takes to say which tries were hits: the entropy, and the rate itself."""
    if hits <= 0 or hits >= tries - 1e-6:
        return 0.0
    entropy = -hits * math.log(hits / tries) - (tries - hits) * math.log1p(-hits / tries)
    return entropy + 0.5 * math.log(tries)
