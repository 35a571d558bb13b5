"""What each ground operator costs in steps, for the planner.

An operator costs the steps that its current values promise from its entries: the abstract states in
which it has become applicable. The mean length of past attempts would instead remember how clumsy
it once was, and could lock the planner on to a worse route.

Operators with an entry in common form a family with one cost. The learner cannot tell them apart,
and differences between them would be noise that bends straight plans into zigzags. What values
cannot show, such as one locked door among many that look alike, shows as a run of failures.
"""

import numpy as np

from planrl.agents.keys import Journal, note
from planrl.agents.planq.sweeping import Values, expected_steps
from planrl.jit import Floats, FloatTable, Int32s, Ints, Struct, grown, kernel
from planrl.planning.replanning import UNWORKABLE

# Columns of `troubles`, by operator.
SEARCHED, EXPLORED, _STRIKES, _WASTED, _FAILED_AT = range(5)

# A learner expects to find a way this much shorter, until an attempt has found nothing left to try.
_HOPE = 0.6

# One failure may be bad luck.
_STRIKES_TO_AVOID = 2
# A learner tries an avoided operator again once this many times its wasted steps have passed.
_AVOIDANCE = 20


class Costs(Struct):
    schemas: Int32s  # by operator
    parents: Ints  # by operator: a union-find forest of the families
    troubles: FloatTable
    entry_states: Journal
    entries: Floats  # by state: how often an operator became applicable there
    entrants: Ints  # by state: one of those operators, or -1 if they belong to another problem

    # Scratch.
    family_totals: FloatTable  # by operator: entries, those with a known way, their steps, explored
    schema_totals: FloatTable  # by schema: entries with a known way, their steps, the least

    def __init__(self, schemas: Int32s, schema_count: int) -> None:
        super().__init__(
            schemas=schemas,
            parents=np.arange(len(schemas)),
            troubles=np.zeros((len(schemas), 5)),
            entry_states=Journal(),
            family_totals=np.zeros((len(schemas), 4)),
            schema_totals=np.zeros((schema_count, 3)),
        )

    def resize(self, capacity: int) -> None:
        self.entry_states.resize(capacity)
        self.entries = grown(self.entries, capacity)
        self.entrants = grown(self.entrants, capacity, -1)


@kernel
def _family(parents: Ints, operator: int) -> int:
    while parents[operator] != operator:
        parents[operator] = parents[parents[operator]]
        operator = parents[operator]
    return operator


def families(costs: Costs) -> Ints:
    """Return the head of each operator's family."""
    heads = costs.parents
    while np.any(heads != heads[heads]):
        heads = heads[heads]
    return heads


@kernel
def count_entry(costs: Costs, operator: int, state: int) -> None:
    """Note that `operator` has just become applicable, in this abstract state."""
    note(costs.entry_states, state)
    costs.entries[state] += 1.0
    if costs.entrants[state] < 0:
        costs.entrants[state] = operator
    costs.parents[_family(costs.parents, operator)] = _family(costs.parents, costs.entrants[state])


@kernel
def count_success(costs: Costs, operator: int) -> None:
    costs.troubles[operator, _STRIKES] = costs.troubles[operator, _WASTED] = 0.0


@kernel
def count_failure(costs: Costs, operator: int, steps: int, now: int) -> None:
    """Note that `operator` spent `steps` on the best way it knows, and did not get there."""
    trouble = costs.troubles[operator]
    trouble[_STRIKES] += 1.0
    # Doubling keeps a run of bad luck cheap, and soon outweighs any other way if it goes on.
    trouble[_WASTED] = min(2.0 * trouble[_WASTED] + steps, UNWORKABLE)
    trouble[_FAILED_AT] = now


@kernel
def estimate(costs: Costs, values: Values, now: int, hopeful: bool, out: Floats) -> None:
    """Write each operator's cost, in whole steps. A learner is `hopeful` about what it lacks."""
    _total_entries(costs, values)
    for operator in range(len(out)):
        entries, known, steps, explored = costs.family_totals[_family(costs.parents, operator)]
        kin_known, kin_steps, kin_least = costs.schema_totals[costs.schemas[operator]]
        trouble = costs.troubles[operator]
        if known:
            # A learner may yet find the ways it lacks. Afterwards they are a chance of failure.
            cost = steps / known + (
                0.0 if hopeful else expected_steps(known / entries, values.gamma)
            )
            cost *= _HOPE if hopeful and not explored else 1.0
        elif kin_known and not entries:
            cost = kin_least if hopeful else kin_steps / kin_known
        else:
            cost = 1.0 + trouble[SEARCHED] if hopeful else UNWORKABLE
        forgiven = hopeful and now - trouble[_FAILED_AT] > _AVOIDANCE * trouble[_WASTED]
        if trouble[_STRIKES] >= _STRIKES_TO_AVOID and not forgiven:
            cost += trouble[_WASTED]
        out[operator] = np.rint(cost)


@kernel
def _total_entries(costs: Costs, values: Values) -> None:
    for totals in (costs.family_totals, costs.schema_totals):
        for row in range(len(totals)):
            for column in range(totals.shape[1]):
                totals[row, column] = 0.0
    for operator, explored in enumerate(costs.troubles[:, EXPLORED]):
        if explored:
            costs.family_totals[_family(costs.parents, operator), 3] = 1.0
    for state in costs.entry_states.slots[: costs.entry_states.length]:
        entries, value = costs.entries[state], values.values[state]
        known = entries if value > 0 else 0.0
        steps = expected_steps(value, values.gamma) if known else 0.0
        if costs.entrants[state] >= 0:
            family = costs.family_totals[_family(costs.parents, costs.entrants[state])]
            family[0] += entries
            family[1] += known
            family[2] += known * steps
        if known:
            kin = costs.schema_totals[values.experience.schemas[state]]
            kin[2] = min(kin[2], steps) if kin[0] else steps
            kin[0] += known
            kin[1] += known * steps
