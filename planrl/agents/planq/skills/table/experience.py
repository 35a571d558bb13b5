"""All that a table has seen, as tallies that are saved and shared. The rest derives from it.

An abstract state is recorded by a key. Where variables are selected, that is the key of all the
variables, which `Abstraction.project` turns into the key of those that are kept.
"""

import numpy as np

from planrl.agents.keys import find, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.agents.planq.skills.table.indices import positions_of
from planrl.agents.planq.symbols.events import Change, Event
from planrl.jit import Bools, FloatTable, Ints, IntTable, kernel
from planrl.jit.hashing import bytes_key, sequence_key
from planrl.planning.task import positions_in, row_starts

# Columns of a step. Its event and its context are keys of definitions, and 0 if they are empty.
SCHEMA, SOURCE, ACTION, TARGET, EVENT, CONTEXT = range(6)
# In the place of a step's target, where the operator could not go on.
FAILED, SUCCEEDED = range(2)
# Amounts of a step. The sums of the penalty and of its square are over the MEASURED steps, which
# those from a file of format 1 are not. Several operators record each step. It is DISTINCT for
# the first of those in one abstract state, and LEADING for the one that stands for its schema.
AMOUNTS = COUNT, MEASURED, PENALTIES, SQUARES, DISTINCT, LEADING = range(6)

# An entry is an abstract state in which an operator was applicable when the label changed or an
# episode began. Its columns are SCHEMA, SOURCE, and the operator's full and short names.
GROUND_NAME, NAME = 2, 3

# A handover is an entry that followed an exit. Its columns are SCHEMA, SOURCE, ACTION, EVENT and
# these. NEXT_NAME extends the first operator's short name by the next one's, or is just the latter
# if the first is not known.
NEXT_STATE, _, NEXT_SCHEMA, NEXT_NAME = range(TARGET, TARGET + 4)


class TableExperience:
    """A definition is a list of rows (its key, a position, a kind, a name, an amount's bits)."""

    def __init__(self) -> None:
        self.steps = Tallies(CONTEXT + 1, len(AMOUNTS))
        self.entries, self.handovers = Tallies(NAME + 1), Tallies(NEXT_NAME + 1)
        self.definitions = Tallies(5)
        self._defined: dict[int, Event] = {0: ()}
        self._keys: dict[Event | frozenset[int], int] = {(): 0, frozenset(): 0}
        self._rows_read = 0

    def tables(self) -> tuple[Tallies, ...]:
        return self.steps, self.entries, self.handovers, self.definitions

    def key_of(self, defined: Event | frozenset[int]) -> int:
        """Return the key of an event or a context, and record what it stands for."""
        if defined not in self._keys:
            if isinstance(defined, frozenset):
                changes = tuple(Change(0, name) for name in sorted(defined))
            else:
                changes = defined
            rows = np.array([(0, n, *change[:2], 0) for n, change in enumerate(changes)], np.int64)
            rows[:, -1] = np.array([change.amount for change in changes]).view(np.int64)
            rows[:, 0] = self._keys[defined] = bytes_key(rows.tobytes())
            for row in rows:
                if find(self.definitions.index, sequence_key(0, row)) < 0:
                    tally(self.definitions, row)
        return self._keys[defined]

    def event(self, key: int) -> Event:
        """Return what a key stands for. One whose definition has yet to arrive is empty."""
        if self._rows_read < len(self.definitions):
            rows = self.definitions.events[self._rows_read : len(self.definitions)]
            amounts = rows[:, -1].copy().view(np.float64).tolist()
            in_order = sorted(zip(rows.tolist(), amounts, strict=True))
            for (owner, _, kind, name, _), amount in in_order:
                self._defined[owner] = (*self._defined.get(owner, ()), Change(kind, name, amount))
            self._rows_read += len(rows)
        return self._defined.get(key, ())

    def are_in(self, names: Ints, contexts: Ints) -> Bools:
        """Tell whether each name is in the context with that key."""
        rows = self.definitions.events[: len(self.definitions)]
        # Both keys are hashes, so this sum serves as a hash of the two.
        return np.isin(3 * contexts + names, 3 * rows[:, 0] + rows[:, 3])

    def names_in(self, contexts: Ints) -> tuple[Ints, Ints]:
        """List the names in the contexts with these keys, each after its context's position."""
        rows = self.definitions.events[: len(self.definitions)]
        distinct, numbers = np.unique(contexts, return_inverse=True)
        owners = positions_of(rows[:, 0], distinct)
        order = np.flatnonzero(owners >= 0)[np.argsort(owners[owners >= 0], kind="stable")]
        found, positions = positions_in(row_starts(owners[order], len(distinct)), numbers)
        return found, rows[order[positions], 3]

    def context(self, key: int) -> frozenset[int]:
        return frozenset([change.name for change in self.event(key)])


def rows_of(tallies: Tallies) -> tuple[IntTable, FloatTable]:
    """Return a copy of the events, and the whole group's amounts."""
    count = len(tallies)
    return tallies.events[:count].copy(), tallies.own[:count] + tallies.others[:count]


@kernel
def tally(tallies: Tallies, event: Ints) -> int:
    """Count an event once, and return its row."""
    row = row_of(tallies, event)
    tallies.own[row, COUNT] += 1.0
    note(tallies.changes, row)
    return row
