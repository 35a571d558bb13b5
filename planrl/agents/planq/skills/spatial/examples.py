"""Describes pairs of an event and a move by features, for preconditions and trees to learn from."""

from typing import NamedTuple

import numpy as np

from planrl.agents.planq.skills.spatial.experience import COUNT, MotionExperience
from planrl.agents.planq.skills.spatial.grid import OUTSIDE, window
from planrl.agents.planq.skills.spatial.moves import Moves
from planrl.agents.planq.skills.spatial.trees import ODDS
from planrl.jit import Floats, Int32Table, Ints

# The features. First come the kinds of the cells that `Moves.places` names, and of the landing as
# seen across the map's edge. Then come `Moves.facts`, and last is the whole window.
_WRAPPED, _FACTS, _WINDOW = 8, 9, 15


class Place(NamedTuple):
    """A cell of the window. One that `wraps` is seen across the map's edge."""

    offset: int
    wraps: bool = False


class Examples:
    """Kinds go by their positions in `kinds`. `prices` are the nats that name each feature."""

    def __init__(self, experience: MotionExperience, moves: Moves) -> None:
        self._moves = moves
        self._places = np.column_stack([moves.places, moves.offsets]).tolist()
        self._facts = moves.facts.tolist()
        self._written, cells = experience.categories()
        plain = np.where(cells & 1, OUTSIDE, cells >> 1)
        self.kinds, numbers = np.unique(np.append(plain, cells >> 1), return_inverse=True)
        plain_numbers, self._wrapped = numbers.astype(np.int32).reshape(2, -1)
        self._vectors = vectors = window(experience.dimensions() or 1)
        self._windows = plain_numbers[self._written[:, : len(vectors)]]
        self.stood_on = frozenset(np.unique(self._windows[:, 0]).tolist())
        landings = self._written[np.arange(len(moves.taken)), moves.offsets[moves.taken]]
        self.wraps = bool(np.any(cells[landings] & 1))

        # Where an action has only ever made one move among the very same cells, it may be certain,
        # and n steps tell little more than one. Counted in full, the many steps of an agent that
        # was stuck would pay for a question about any cell that marks the spot.
        situations, counts = experience.situations(), experience.amounts()[:, COUNT]
        is_varied = np.bincount(situations)[situations] > 1
        self.evidence: Floats = np.where(is_varied, counts, 1.0 + np.log(counts))
        """By event: how many independent steps it counts as, in judging what matters."""
        made = np.unique(situations * len(moves.rows) + moves.taken)
        self.has_chance = len(made) > len(np.unique(situations))
        """Whether an action has made two different moves among the very same cells."""

        # Later features must do better than earlier ones, and the prior that a cell of the window
        # matters falls with the fourth power of its distance.
        remoteness = ((1.0 + (vectors**2).sum(axis=1)) / 2.0).clip(min=1.0) ** 2
        ranks = np.append(np.arange(1, _WINDOW + 1), (_WINDOW + 1) * remoteness)
        self.prices: Floats = np.log(ODDS * ranks)

    def shared_prices(self) -> Floats:
        """Return the prices for a condition of all moves, which can only be about a cell."""
        prices = self.prices.copy()
        prices[_FACTS:_WINDOW] = np.inf
        return prices

    def own_prices(self, move: int) -> Floats:
        """Return the prices for a condition of one move, which are least for the cells on its way.

        Those are in the box that holds the start, the action's aim and the landing, and these
        three come first. They need to beat no odds until experience has shown that a failure may
        be bad luck.
        """
        moves, vectors = self._moves, self._vectors
        corners = [0, int(moves.aims[moves.rows[move]]), int(moves.offsets[move])]
        least, most = vectors[corners].min(axis=0), vectors[corners].max(axis=0)
        box = np.flatnonzero(((least <= vectors) & (vectors <= most)).all(axis=1))
        way = _WINDOW + np.array(list(dict.fromkeys(corners + box.tolist())))
        prices = self.prices.copy()
        prices[:_WINDOW] = np.inf
        prices[way] = np.log(np.arange(1, len(way) + 1) * (ODDS if self.has_chance else 1.0))
        return prices

    def features(self, events: Ints, moves: Ints) -> Int32Table:
        table = np.empty((len(events), len(self.prices)), np.int32)
        table[:, :_WRAPPED] = self._windows[events[:, None], self._moves.places[moves]]
        table[:, _WRAPPED] = self._wrapped[self._written[events, self._moves.offsets[moves]]]
        table[:, _FACTS:_WINDOW] = self._moves.facts[moves]
        table[:, _WINDOW:] = self._windows[events]
        return table

    def fact(self, feature: int, move: int) -> int | None:
        """Return a feature's value if the move alone decides it."""
        return self._facts[move][feature - _FACTS] if _FACTS <= feature < _WINDOW else None

    def place(self, feature: int, move: int) -> Place:
        """Return the cell whose kind a feature is."""
        offset = self._places[move][feature] if feature < _FACTS else feature - _WINDOW
        return Place(offset, feature == _WRAPPED and offset > 0)

    def landings(self, events: Ints, moves: Ints, counts: Floats) -> Ints:
        """Return the kinds at which these moves aimed, the commonest first."""
        landings = self._windows[events, self._moves.offsets[moves]]
        times = np.bincount(landings, counts[events], len(self.kinds))
        return np.asarray(self.kinds[np.argsort(-times, kind="stable")[: np.count_nonzero(times)]])
