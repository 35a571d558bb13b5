"""Turns recorded keys into those of the table's states, under a selection."""

import numpy as np

from planrl.agents.planq.skills.select.evidence import number
from planrl.agents.planq.skills.select.pieces import ValueLists, recall
from planrl.agents.planq.skills.select.selection import Selection, keys_of, probes_of
from planrl.agents.planq.skills.table.abstraction import Projection
from planrl.jit import Ints, IntTable, kernel


def project(lists: ValueLists, selection: Selection, schemas: Ints, recorded: Ints) -> Projection:
    """Project each distinct state once. A key that stands for no list stays as it is."""
    schemas, recorded = np.array(schemas, np.int64), np.array(recorded, np.int64)
    rows, column = np.arange(len(recorded)), np.zeros(1, np.int64)
    states = number(schemas, recorded.reshape(-1, 1), rows, column)
    projected = np.zeros((len(Projection._fields), states.max(initial=-1) + 1), np.int64)
    values = np.zeros(lists.longest(), np.int64)
    _project(lists, selection, schemas, recorded, states, values, projected)
    return Projection(*(each[states] for each in projected))


@kernel
def _project(
    lists: ValueLists,
    selection: Selection,
    schemas: Ints,
    recorded: Ints,
    states: Ints,
    values: Ints,
    projected: IntTable,
) -> None:
    """Fill a column of `projected` for each state. They are numbered as they first appear."""
    state = 0
    for row in range(len(states)):
        if states[row] == state:
            key, fine_key, probes = recorded[row], recorded[row], 0
            count = recall(lists, key, values)
            if count >= 0:
                key, fine_key = keys_of(selection, schemas[row], values[:count])
                probes = probes_of(selection, schemas[row], values[:count])
            projected[0, state], projected[1, state], projected[2, state] = key, fine_key, probes
            state += 1
