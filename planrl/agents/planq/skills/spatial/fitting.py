"""Fits a `Motion` to experience.

Each of chance, survival, cost and setback is one tree for all poses and actions, so that one step
into lava tells of every way into lava. Each move then gets a copy without the questions that it
answers itself, which leaves most moves with a single number.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.spatial import experience as event
from planrl.agents.planq.skills.spatial.experience import COUNT, PENALTY, MotionExperience
from planrl.agents.planq.skills.spatial.grid import OUTSIDE, WINDOW, window
from planrl.agents.planq.skills.spatial.motion import LEAF, Motion
from planrl.agents.planq.skills.spatial.moves import Moves
from planrl.agents.planq.skills.spatial.trees import (
    Split,
    Tree,
    grow_tree,
    last_feature,
    saved_nats,
)
from planrl.jit import Floats, Int32Table, Ints

# The features. First come the kinds of the cells that `Moves.places` names, and of the landing as
# seen across the map's edge. Then come `Moves.facts`, and the move together with the kind
# underfoot: on a conveyor, neither of those tells anything alone. Last is the whole window.
_WRAPPED, _FACTS, _MOVE_FROM, _WINDOW = 8, 9, 15, 16
# A split is taken to be real at odds of 20 to 1, and the later features must do better still.
_PRICES = np.log(20.0 * np.arange(1, _WINDOW + WINDOW + 1))
# Beyond this, the discount of a cheap step would round to 1.
_LONGEST_HORIZON = 1e11


def fit_motion(
    experience: MotionExperience, more_poses: Sequence[int], actions: int, scale: CostScale
) -> Motion:
    """Return the model of all the poses that were met, and of `more_poses`."""
    events, amounts = experience.tallies.events[: len(experience.tallies)], experience.amounts()
    counts = amounts[:, COUNT]
    met = events[:, [event.POSE, event.NEXT_POSE]]
    # A model with no experience still needs one pose, for its tables to have a row.
    poses = np.unique(np.append(met, np.array(more_poses or [0][len(met) :], np.int64)))
    moves = Moves(events, counts, poses, actions, window(experience.dimensions() or 1))
    examples = _Examples(experience, moves)

    every, harms = np.arange(len(events)), events[:, event.HARM]
    died, means = np.isin(harms, (event.ENDED, event.JUMPED)), amounts[:, PENALTY] / counts
    plain, lived = np.flatnonzero(harms == event.UNHARMED), np.flatnonzero(~died)
    rows, candidates = moves.candidates()
    costs = np.maximum(scale.floor, np.float32(means / scale.unit))
    setbacks = means * (harms == event.SET_BACK)
    trees = (
        examples.grow(rows, candidates, moves.taken[rows] == candidates, counts),
        examples.grow(every, moves.taken, died, counts),
        examples.grow(plain, moves.taken[plain], costs[plain], counts),
    )
    setback_tree = examples.grow(lived, moves.taken[lived], setbacks[lived], counts)

    horizon = min(scale.horizon, _LONGEST_HORIZON)

    def discount(cost: float) -> float:
        return math.exp(-max(cost, scale.floor) / horizon)

    questions, numbers = _Questions(moves, examples), range(len(moves.rows))
    roots = [
        [questions.add(tree, move, leaf) for move in numbers]
        for tree, leaf in zip(trees, (float, lambda death: 1.0 - death, discount), strict=True)
    ]
    roots.append([questions.add_excess(setback_tree, move, horizon) for move in numbers])
    best = np.array(questions.largest)[roots[1:]].prod(axis=0)
    with np.errstate(divide="ignore"):
        least_costs = -horizon * np.log(best)
    return Motion(
        poses=poses,
        actions=actions,
        starts=moves.starts,
        aims=moves.aims,
        ahead=moves.ahead(),
        neighbours=3 ** experience.dimensions(),
        inert=(np.diff(moves.starts) == 1) & ~moves.turns[moves.starts[:-1]],
        moves=np.column_stack([moves.offsets, moves.next_poses, *roots]),
        questions=questions.table,
        leaves=questions.leaves,
        tried_kinds=examples.landings(
            np.append(rows, every), np.append(candidates, moves.taken), counts
        ),
        fatal=np.bincount(moves.taken, died, len(moves.rows)) > 0,
        has_jumps=np.any(harms == event.JUMPED),
        horizon=horizon,
        step_cost=np.median(np.minimum(least_costs, horizon)),
        least_costs=moves.least_per_cell(least_costs) * (not examples.wraps),
    )


class _Examples:
    """Describes pairs of an event and a move, for trees to learn from."""

    def __init__(self, experience: MotionExperience, moves: Moves) -> None:
        self._moves = moves
        self._written, cells = experience.categories()
        plain = np.where(cells & 1, OUTSIDE, cells >> 1)
        self.kinds, numbers = np.unique(np.append(plain, cells >> 1), return_inverse=True)
        self._plain, self._wrapped = numbers.astype(np.int32).reshape(2, -1)
        self._windows = self._plain[self._written]
        stood_on, self._underfoot = np.unique(self._windows[:, 0], return_inverse=True)
        self.stood_on = stood_on.tolist()
        landings = self._written[np.arange(len(moves.taken)), moves.offsets[moves.taken]]
        self.wraps = bool(np.any(cells[landings] & 1))

    def grow(self, events: Ints, moves: Ints, values: Any, counts: Floats) -> Tree:
        if not len(values) or np.all(values == values[0]):
            return float(values[0]) if len(values) else 0.0
        table = self._features(events, moves)
        examples = table, values.astype(np.float64), counts[events]
        tree = grow_tree(*examples, _PRICES)
        if values.dtype == bool and last_feature(tree) >= _MOVE_FROM:
            # Growth is greedy, and one split on a later feature may beat the first of two plain
            # ones that together explain more.
            return max(grow_tree(*examples, _PRICES[:_MOVE_FROM]), tree, key=saved_nats)
        return tree

    def landings(self, events: Ints, moves: Ints, counts: Floats) -> Ints:
        """Return the kinds at which these moves aimed, the commonest first."""
        landings = self._windows[events, self._moves.offsets[moves]]
        times = np.bincount(landings, counts[events], len(self.kinds))
        return np.asarray(self.kinds[np.argsort(-times, kind="stable")[: np.count_nonzero(times)]])

    def _features(self, events: Ints, moves: Ints) -> Int32Table:
        table = np.empty((len(events), _WINDOW + WINDOW), np.int32)
        table[:, :_WRAPPED] = self._windows[events[:, None], self._moves.places[moves]]
        table[:, _WRAPPED] = self._wrapped[self._written[events, self._moves.offsets[moves]]]
        table[:, _FACTS:_MOVE_FROM] = self._moves.facts[moves]
        table[:, _MOVE_FROM] = moves * len(self.stood_on) + self._underfoot[events]
        table[:, _WINDOW:] = self._windows[events]
        return table


class _Questions:
    """Lays out each move's copy of a tree as `Motion` holds it."""

    def __init__(self, moves: Moves, examples: _Examples) -> None:
        self._kinds, self._facts = examples.kinds.tolist(), moves.facts.tolist()
        self._any_kind, self._stood_on = frozenset(range(len(self._kinds))), examples.stood_on
        self._places = np.column_stack([moves.places, moves.offsets]).tolist()
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.table: list[tuple[int, ...]] = []
        self.leaves: list[float] = []
        self.largest: list[float] = []
        """By question: the largest leaf below it."""

    def add(self, tree: Tree, move: int, leaf: Callable[[float], float]) -> int:
        """Return the root. `leaf` turns a prediction into the value to store."""

        def add(tree: Tree, possible: dict[tuple[int, bool], frozenset[int]]) -> int:
            tree = self._past_facts(tree, move)
            if not isinstance(tree, Split):
                return self._number((LEAF, 0, 0, 0, 0), leaf(tree), leaf(tree))
            place, values = self._question(tree, move)
            kinds = possible.get(place, self._any_kind)
            yes, no = kinds & values, kinds - values
            if not (yes and no):
                return add(tree.among if yes else tree.other, possible)
            among, root = (
                add(tree.among, possible | {place: yes}),
                add(tree.other, possible | {place: no}),
            )
            largest = max(self.largest[among], self.largest[root])
            for kind in sorted(yes) if among != root else ():
                root = self._number((*place, self._kinds[kind], among, root), 0.0, largest)
            return root

        return add(tree, {(0, False): frozenset(self._stood_on)})

    def add_excess(self, tree: Tree, move: int, horizon: float) -> int:
        """Add the discount for as much of a cost as depends on the cells, and return the root."""

        def least(tree: Tree) -> float:
            tree = self._past_facts(tree, move)
            return min(least(tree.among), least(tree.other)) if isinstance(tree, Split) else tree

        unavoidable = least(tree)
        return self.add(tree, move, lambda cost: math.exp((unavoidable - cost) / horizon))

    def _past_facts(self, tree: Tree, move: int) -> Tree:
        """Skip the first splits, as long as the move itself answers them."""
        while isinstance(tree, Split) and _FACTS <= tree.feature < _MOVE_FROM:
            holds = self._facts[move][tree.feature - _FACTS] in tree.values
            tree = tree.among if holds else tree.other
        return tree

    def _question(self, split: Split, move: int) -> tuple[tuple[int, bool], frozenset[int]]:
        """Return the place that a split asks about, whether it wraps, and the kinds it asks for."""
        feature, first = split.feature, move * len(self._stood_on)
        if feature == _MOVE_FROM:
            numbered = enumerate(self._stood_on, first)
            return (0, False), frozenset(kind for n, kind in numbered if n in split.values)
        offset = self._places[move][feature] if feature < _FACTS else feature - _WINDOW
        return (offset, feature == _WRAPPED and offset > 0), split.values

    def _number(self, question: tuple[int, ...], value: float, largest: float) -> int:
        number = self._numbers.setdefault((question, value), len(self.table))
        if number == len(self.table):
            self.table.append(question)
            self.leaves.append(value)
            self.largest.append(largest)
        return number
