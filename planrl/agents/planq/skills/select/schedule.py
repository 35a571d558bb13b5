"""When a schema's variables are reviewed: as its steps double, and sooner after a conflict."""

from typing import NamedTuple

import numpy as np

from planrl.agents.planq.skills.select.evidence import number
from planrl.agents.planq.skills.select.experience import penalty_moments
from planrl.agents.planq.skills.table.experience import COUNT
from planrl.jit import FloatTable, Ints

# After a conflict, a review waits until the schema's steps have grown by this share.
_GROWTH_AFTER_CONFLICT = 1 / 8
# It also waits for this many steps at least.
_MIN_STEPS_APART = 16


class Schedule(NamedTuple):
    """Steps are those of one schema. A new schedule is due at once."""

    due: int = 0  # the steps at which a thorough review comes
    earliest: int = 0  # those at which a quick one comes, if the conflict level has changed
    conflict_level: int = 0

    @staticmethod
    def after_review(steps: int, conflict_level: int) -> "Schedule":
        # Reviews come a little after they are due, and powers of two keep that from adding up.
        due = 1 << steps.bit_length()
        wait = max(int(steps * _GROWTH_AFTER_CONFLICT), _MIN_STEPS_APART)
        return Schedule(due, min(steps + wait, due), conflict_level)


def conflict_level(sources: Ints, actions: Ints, targets: Ints, amounts: FloatTable) -> int:
    """Sum the bit lengths of the outcomes' counts, over the actions that are in conflict.

    Those have had several outcomes, or several penalties, in one state. So the level rises when
    such an action has a new outcome, or the count of one has doubled.
    """
    rows, column = np.arange(len(sources)), np.zeros(1, np.int64)
    cells = number(np.array(actions), np.array(sources).reshape(-1, 1), rows, column)
    outcomes = number(cells, np.array(targets).reshape(-1, 1), rows, column)
    totals = np.column_stack([np.bincount(outcomes, each) for each in amounts.T]).astype(float)
    cell_of = np.zeros(len(totals), np.int64)
    cell_of[outcomes] = cells
    in_conflict = (np.bincount(cell_of)[cell_of] > 1) | (penalty_moments(totals)[1] > 0)
    return int(np.frexp(totals[in_conflict, COUNT])[1].sum())
