"""An extended task as STRIPS without deletes, for heuristics and for reachability.

A conditional effect needs its operator's preconditions as well as its own, and a rule is an
operator that costs nothing. An inequality is an atom, with an *achiever* for each row that may take
it from false to true (Scala, Haslum and Thiébaux 2016). Every plan of the task is then a plan of
this one.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints
from planrl.planning.numeric import Numbers
from planrl.planning.task import (
    NO_OWNER,
    Strips,
    Task,
    item_rows,
    positions_in,
    rows_of,
    transpose,
)


class RelaxedTask:
    """`rows` has the extension's rows and then the achievers, each with its operator in `owners`.

    Achiever i stands for the extension's row `sources[i]`, and adds `gains[i]` to the margin of
    inequality `inequalities[i]`. The gain is NaN if it depends on the state.
    """

    def __init__(self, task: Task) -> None:
        assert task.extension
        rows, owners = task.extension.rows, task.extension.owners
        self.numbers = numbers = Numbers(task.extension)
        self.sources, self.inequalities, self.gains = _achievers(numbers)
        origins = np.concatenate([np.arange(len(owners)), self.sources])
        self.owners: Int32s = owners[origins]
        inherits = np.flatnonzero((self.owners != NO_OWNER) & (self.owners != origins))
        lenders = np.concatenate([origins, self.owners[inherits]])
        lender, position = positions_in(rows.precondition_starts, lenders)
        borrowers = np.concatenate([np.arange(len(origins)), inherits])[lender]
        self.rows = _relaxed_rows(
            rows.atom_count,
            rows_of(borrowers, rows.preconditions[position], len(origins)),
            rows_of(
                np.concatenate([item_rows(rows.add_starts), np.arange(len(owners), len(origins))]),
                np.concatenate([rows.add_effects, numbers.atoms[self.inequalities]]),
                len(origins),
            ),
        )

    def by_operator(self) -> Strips:
        """Return one row for each operator, with all that it may add, and then the rules.

        A plan then pays for an operator just once, so its cost here is never above the real one.
        """
        rows, owners = self.rows, self.owners
        is_kept = (owners == np.arange(len(owners))) | (owners == NO_OWNER)
        ids = np.where(owners == NO_OWNER, np.cumsum(is_kept) - 1, owners)
        kept, position = positions_in(rows.precondition_starts, np.flatnonzero(is_kept))
        count = int(is_kept.sum())
        return _relaxed_rows(
            rows.atom_count,
            rows_of(kept, rows.preconditions[position], count),
            rows_of(ids[item_rows(rows.add_starts)], rows.add_effects, count),
        )


def _relaxed_rows(
    atom_count: int, preconditions: tuple[Int32s, Int32s], adds: tuple[Int32s, Int32s]
) -> Strips:
    count = len(adds[0]) - 1
    rows = Strips(atom_count=atom_count, operator_count=count, delete_starts=np.zeros(count + 1))
    rows.precondition_starts, rows.preconditions = preconditions
    rows.add_starts, rows.add_effects = adds
    return rows


def _achievers(numbers: Numbers) -> tuple[Ints, Ints, Floats]:
    """Join each change with the inequalities that read its variable."""
    margins, amounts = numbers.margins, numbers.amounts
    term_count = len(margins.variables)
    starts, terms = transpose(
        np.arange(term_count + 1, dtype=np.int32), margins.variables, len(numbers.initial)
    )
    changes, position = positions_in(starts, numbers.targets)
    tests = item_rows(margins.starts)[terms[position]]
    is_constant, assigns = np.diff(amounts.starts)[changes] == 0, numbers.assigns[changes]
    effects = margins.weights[terms[position]] * (amounts.constants / amounts.divisors)[changes]
    gains = np.where(is_constant & ~assigns, effects, np.nan)
    # Setting an inequality's only variable to a constant that fails it is of no use.
    margin = effects + margins.constants[tests]
    fails = np.where(numbers.strict[tests], margin <= 0, margin < 0) & (not numbers.starts_rounded)
    gains[is_constant & assigns & (np.diff(margins.starts)[tests] == 1) & fails] = 0.0
    width = max(len(numbers.atoms), 1)
    keys = item_rows(numbers.change_starts)[changes].astype(np.int64) * width + tests
    pairs, pair_ids = np.unique(keys, return_inverse=True)
    totals = np.bincount(pair_ids, gains, len(pairs)).astype(np.float64)
    useful = ~(totals <= 0)
    return pairs[useful] // width, pairs[useful] % width, totals[useful]
