"""Conflicts, and the evidence that some variables explain them.

A cell is an action and the values of the variables that are kept. It is in conflict if its steps
have had several outcomes. Other variables split each cell into groups, and explain nothing if the
cell's outcomes were dealt to the groups at random. The evidence against that is a likelihood ratio.
Group by group, with R_o outcomes o still to deal and R in all, it compares

    the Dirichlet-multinomial chance of the group's outcomes, with weights kappa * R_o / R
    the hypergeometric chance of drawing them from those that are left.

The ratio is averaged over kappa, and over the cells in which the variables may matter: some share
of them, or just one, the likelier the more steps it has. A learner that is misled repeats itself.
By chance the ratio exceeds b with a probability of at most 1 / b, whatever the outcomes' own
probabilities and however many values the variables take. A group of one step counts neither way.
"""

import math
from dataclasses import dataclass

import numpy as np

from planrl.jit import Floats, FloatTable, Ints, IntTable, kernel
from planrl.jit.hashing import extend_key

# The groups of a cell may each have one outcome, differ widely, or differ slightly.
_KAPPAS = (0.05, 3.0, 100.0)


@dataclass(frozen=True)
class Conflicts:
    """The steps in the cells that are in conflict, cell by cell."""

    values: IntTable  # by situation and variable
    situations: Ints  # by step: the one in which it began
    cells: Ints
    outcomes: Ints  # no two cells share a number
    weights: Floats
    size: float  # the weight of the steps that lack their cell's commonest outcome

    @staticmethod
    def among(
        values: IntTable, situations: Ints, cells: Ints, outcomes: Ints, weights: Floats
    ) -> "Conflicts":
        """Find the conflicts of these steps. No two `cells` may share a number of `outcomes`."""
        steps, size = _conflicting_steps(cells, outcomes, weights)
        return Conflicts(
            values, situations[steps], cells[steps], outcomes[steps], weights[steps], size
        )

    def __bool__(self) -> bool:
        return len(self.cells) > 0

    def given(self, variables: list[int]) -> "Conflicts":
        """Return those that remain once these variables are kept as well."""
        if not (self and variables):
            return self
        groups, parts = self._split(variables)
        return self.among(self.values, self.situations, groups, parts, self.weights)

    def evidence(self, variables: list[int]) -> float:
        """Return the log of the likelihood ratio."""
        groups, parts = self._split(variables)
        return _evidence(self.cells, self.outcomes, self.weights, groups, parts)

    def first(self, count: int) -> "Conflicts":
        """Return those of the first `count` steps."""
        situations, cells, outcomes = (
            self.situations[:count],
            self.cells[:count],
            self.outcomes[:count],
        )
        return self.among(self.values, situations, cells, outcomes, self.weights[:count])

    def _split(self, variables: list[int]) -> tuple[Ints, Ints]:
        columns = np.array(variables, np.int64)
        return (
            number(self.cells, self.values, self.situations, columns),
            number(self.outcomes, self.values, self.situations, columns),
        )


@kernel(allocates=True)
def number(prefixes: Ints, values: IntTable, rows: Ints, columns: Ints) -> Ints:
    """Number the distinct (prefixes[i], *values[rows[i], columns]) from 0, as they first appear."""
    mask = 1
    while mask < 2 * len(rows):
        mask = 2 * mask + 1
    buckets, keys = np.zeros(mask + 1, np.int64), np.zeros(len(rows), np.int64)
    numbers, count = np.zeros(len(rows), np.int64), 0
    for index in range(len(rows)):
        key = extend_key(0, prefixes[index])
        for column in columns:
            key = extend_key(key, values[rows[index], column])
        bucket = key & mask
        while buckets[bucket] and keys[buckets[bucket] - 1] != key:
            bucket = (bucket + 1) & mask
        if not buckets[bucket]:
            keys[count], count = key, count + 1
            buckets[bucket] = count
        numbers[index] = buckets[bucket] - 1
    return numbers


@kernel(allocates=True)
def _totals(numbers: Ints, weights: Floats) -> Floats:
    count = 0
    for each in numbers:
        count = max(count, each + 1)
    totals = np.zeros(count, np.float64)
    for index in range(len(numbers)):
        totals[numbers[index]] += weights[index]
    return totals


@kernel(allocates=True)
def _conflicting_steps(cells: Ints, outcomes: Ints, weights: Floats) -> tuple[Ints, float]:
    """Return the steps of the cells with several outcomes, sorted by cell, and `Conflicts.size`."""
    by_cell, by_outcome = _totals(cells, weights), _totals(outcomes, weights)
    commonest, starts = np.zeros(len(by_cell), np.float64), np.zeros(len(by_cell), np.int64)
    for step in range(len(cells)):
        commonest[cells[step]] = max(commonest[cells[step]], by_outcome[outcomes[step]])
        starts[cells[step]] += 1
    count, size = 0, 0.0
    for cell in range(len(by_cell)):
        if commonest[cell] < by_cell[cell]:
            starts[cell], count = count, count + starts[cell]
            size += by_cell[cell] - commonest[cell]
    steps = np.zeros(count, np.int64)
    for step in range(len(cells)):
        cell = cells[step]
        if commonest[cell] < by_cell[cell]:
            steps[starts[cell]] = step
            starts[cell] += 1
    return steps, size


@kernel(allocates=True)
def _evidence(cells: Ints, outcomes: Ints, weights: Floats, groups: Ints, parts: Ints) -> float:
    ratios = _ratios(cells, outcomes, weights, groups, parts)
    in_one = _in_one_cell(ratios, _totals(cells, weights))
    return _log_sum(_in_some_cells(ratios), in_one) - math.log(2)


@kernel(allocates=True)
def _ratios(cells: Ints, outcomes: Ints, weights: Floats, groups: Ints, parts: Ints) -> FloatTable:
    """Return the log ratio by cell and kappa. A part is the steps of one group with one outcome."""
    cell_left, outcome_left = _totals(cells, weights), _totals(outcomes, weights)
    by_group, by_part = _totals(groups, weights), _totals(parts, weights)
    # Each group lists one step of each of its parts, as step + 1.
    first, following = np.zeros(len(by_group), np.int64), np.zeros(len(groups), np.int64)
    largest, listed = np.zeros(len(cell_left), np.int64), 0
    for step in range(len(groups)):
        group, cell = groups[step], cells[step]
        if parts[step] == listed:
            following[step], first[group], listed = first[group], step + 1, listed + 1
        if step == 0 or cell != cells[step - 1] or by_group[group] > by_group[largest[cell]]:
            largest[cell] = group
    ratios = np.zeros((len(cell_left), len(_KAPPAS)), np.float64)
    # The largest group goes first, since the last one to be dealt has no choice.
    for is_largest in (True, False):
        for group in range(len(by_group)):
            cell, size = cells[first[group] - 1], by_group[group]
            left = cell_left[cell]
            if (group == largest[cell]) != is_largest or size <= 1 or size > left - 0.5:
                continue
            for column, kappa in enumerate(_KAPPAS):
                ratios[cell, column] += _log_rising(left - size + 1, size) - _log_rising(
                    kappa, size
                )
            step = first[group]
            while step:
                outcome, count = outcomes[step - 1], by_part[parts[step - 1]]
                stock = max(outcome_left[outcome], count)
                drawn = _log_rising(stock - count + 1, count)
                for column, kappa in enumerate(_KAPPAS):
                    ratios[cell, column] += _log_rising(kappa * stock / left, count) - drawn
                outcome_left[outcome], step = stock - count, following[step - 1]
            cell_left[cell] -= size
    return ratios


@kernel
def _log_rising(start: float, count: float) -> float:
    """Return log(start * (start + 1) * ...), of `count` factors."""
    return math.lgamma(start + count) - math.lgamma(start)


@kernel
def _in_some_cells(ratios: FloatTable) -> float:
    """Average the product of the cells' ratios over kappa, and over the share that count."""
    telling = 0
    for cell in range(len(ratios)):
        telling += ratios[cell, 0] != 0
    total, terms, share = -math.inf, 0, 1.0
    while terms == 0 or share * telling >= 0.5:
        for column in range(ratios.shape[1]):
            product = 0.0
            for cell in range(len(ratios)):
                if ratios[cell, column] != 0:
                    product += _log_sum(math.log(1 - share), math.log(share) + ratios[cell, column])
            total, terms = _log_sum(total, product), terms + 1
        share /= 8
    return total - math.log(terms)


@kernel
def _in_one_cell(ratios: FloatTable, sizes: Floats) -> float:
    """Average the cells' ratios over kappa, and over the cells by their sizes."""
    total, weight = -math.inf, 0.0
    for cell, size in enumerate(sizes):
        if size:
            for ratio in ratios[cell]:
                total, weight = _log_sum(total, math.log(size) + ratio), weight + size
    return total - math.log(weight) if weight else 0.0


@kernel
def _log_sum(first: float, second: float) -> float:
    return max(first, second) + math.log1p(math.exp(-abs(first - second)))
