"""What it costs to change the atoms on the way, which an operator's own rewards do not show.

A robot that drifts into the next region while it heads north spoils the rest of the plan. One that
walks through the kitchen to the office does not. So each schema counts how often such a change has
broken the plan. Where most have, each change costs as much as a mean attempt, since another
operator must make it good.
"""

import numpy as np

from planrl.agents.planq.skills.interface import Transition
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS
from planrl.jit import Floats, IntTable, kernel

# Columns of the counts, which go by schema.
_STEPS, _ATTEMPTS, _CHANGES, _BREAKS = range(4)


def no_side_effects(schema_count: int) -> IntTable:
    return np.zeros((schema_count, _BREAKS + 1), np.int64)


@kernel(forceinline=True)
def count_step(counts: IntTable, schema: int, transition: Transition, atoms_changed: bool) -> None:
    """Count a step of the running operator."""
    counts[schema, _STEPS] += 1
    counts[schema, _ATTEMPTS] += transition.last
    if atoms_changed and transition.status == IN_PROGRESS:
        counts[schema, _CHANGES] += 1
        counts[schema, _BREAKS] += transition.broke_plan


@kernel
def price_side_effects(counts: IntTable, costs: Floats) -> None:
    """Write by schema the cost of a step that changes the atoms and does not end the operator.

    A schema may learn by watching alone. Until its own steps have changed the atoms, all the
    schemas' counts stand in for its own.
    """
    for schema in range(len(counts)):
        steps = attempts = changes = breaks = 0
        for other, row in enumerate(counts):
            if other == schema or counts[schema, _CHANGES] == 0:
                steps, attempts = steps + row[_STEPS], attempts + row[_ATTEMPTS]
                changes, breaks = changes + row[_CHANGES], breaks + row[_BREAKS]
        costs[schema] = steps / max(attempts, 1) if 2 * breaks > changes else 0.0
