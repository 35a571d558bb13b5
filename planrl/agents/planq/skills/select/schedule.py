"""When a schema's variables are reviewed: as its steps double, and sooner after a conflict."""

from typing import NamedTuple

import numpy as np

from planrl.agents.planq.skills.select.evidence import number
from planrl.jit import Floats, Ints

# After a conflict, a review waits until the schema's steps have grown by this share.
_GROWTH_AFTER_CONFLICT = 1 / 8
# No two reviews of a schema are fewer steps apart.
_MIN_STEPS_APART = 16


class Schedule(NamedTuple):
    """Steps are those of one schema. A new schedule is due at once."""

    due: int = 0  # the steps at which a thorough review comes
    earliest: int = 0  # those at which a quick one comes, if the conflict level has changed
    conflict_level: int = 0

    def after_review(self, steps: int, conflict_level: int) -> "Schedule":
        due = steps + max(steps, _MIN_STEPS_APART) if steps >= self.due else self.due
        wait = max(int(steps * _GROWTH_AFTER_CONFLICT), _MIN_STEPS_APART)
        return Schedule(due, min(steps + wait, due), conflict_level)


def conflict_level(sources: Ints, actions: Ints, targets: Ints, counts: Floats) -> int:
    """Sum the bit lengths of the outcomes' counts, over the actions that have had several.

    So the level rises when such an action has a new outcome, or the count of one has doubled.
    """
    rows, column = np.arange(len(sources)), np.zeros(1, np.int64)
    cells = number(np.array(actions), np.array(sources).reshape(-1, 1), rows, column)
    outcomes = number(cells, np.array(targets).reshape(-1, 1), rows, column)
    totals = np.bincount(outcomes, counts)
    cell_of = np.zeros(len(totals), np.int64)
    cell_of[outcomes] = cells
    return int(np.frexp(totals[np.bincount(cell_of)[cell_of] > 1])[1].sum())
