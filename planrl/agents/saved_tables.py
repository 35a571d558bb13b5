"""What every agent has, to and from named arrays: its tables, and its place in an episode."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.keys import Journal
from planrl.agents.knowledge import Estimates, Knowledge, Tallies
from planrl.jit import Ints


def table_arrays(table: Knowledge) -> dict[str, Any]:
    """Return a table by key. Weights of a fixed-size one that nothing has touched are left out."""
    if isinstance(table, Tallies):
        rows = {name: getattr(table, name)[: len(table)] for name in ("events", "own", "others")}
        return {**rows, "changes": _listed(table.changes), "arrivals": _listed(table.arrivals)}
    if table.keyed:
        slots = np.arange(len(table))
    else:
        touched = (table.weights != table.initial_weight) | (table.visits != 0) | table.tried
        slots = np.flatnonzero(touched)
    return {
        "keys": table.keys_of(slots),
        "weights": table.weights[slots],
        "visits": table.visits[slots],
        "changes": table.keys_of(_listed(table.changes)),
    }


def load_table(table: Knowledge, saved: Arrays) -> None:
    """Fill a new table. Entries come back in the slots that they had."""
    if isinstance(table, Tallies):
        _load_tallies(table, saved)
    else:
        _load_estimates(table, saved)


def _load_estimates(table: Estimates, saved: Arrays) -> None:
    below = None if table.keyed else len(table)
    slots = table.slots_of(saved.take("keys", np.int64, (None,), below))
    table.weights[slots] = saved.take("weights", np.float64, slots.shape)
    table.visits[slots] = saved.take("visits", np.float64, slots.shape)
    table.tried[slots] = True
    changed = table.slots_of(saved.take("changes", np.int64, (None,), below))
    _relist(table.changes, changed, saved)


def _load_tallies(table: Tallies, saved: Arrays) -> None:
    events = saved.take("events", np.int64, (None, table.events.shape[1]))
    shape = len(events), table.own.shape[1]
    table.arrivals.drain()
    table.add_others(events, saved.take("others", np.float64, shape))
    rows = table.arrivals.drain()
    if len(rows) != len(events):
        raise saved.damaged("an event is listed twice")
    table.own[rows] = saved.take("own", np.float64, shape)
    for name in ("changes", "arrivals"):
        _relist(getattr(table, name), rows[saved.take(name, np.int64, (None,), len(rows))], saved)


def _listed(journal: Journal) -> Ints:
    return journal.slots[: journal.length]


def _relist(journal: Journal, slots: Ints, saved: Arrays) -> None:
    journal.drain()
    journal.listed[slots] = True
    if np.count_nonzero(journal.listed) != len(slots):
        raise saved.damaged("a change is listed twice")
    journal.slots[: len(slots)] = slots
    journal.length = len(slots)
