"""Converts the steps of an old table and of its log, which knew nothing of events."""

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.knowledge import Tallies
from planrl.agents.planq.migration.records import setback_costs
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.skill import TableSkill
from planrl.agents.planq.symbols.events import DEATH, SUCCESS
from planrl.agents.saved_fields import check_range
from planrl.jit import FloatTable, Ints, IntTable
from planrl.jit.hashing import text_key

# The target of a step that the episode's end interrupted, and the log's column of remarks.
_INTERRUPTED, _REMARKS = 2, 4
# The old amounts began as today's do, and then had these. Only the log had the last.
_ATOM_CHANGES, _LEADING = 4, 5
# This context has no event's conditions, so an action's old steps stop counting where a new one has
# shown an event. Were only the failures to stop, they would seem rarer than they are.
_OLD_CONTEXT = frozenset([text_key("saved without events")])


def load_steps(skill: TableSkill, saved: Arrays) -> None:
    """Fill a new skill's tallies of steps.

    Nothing tells where a failure led. It is a death, unless none was ever fatal. Then it leads
    nowhere new, at the measured cost of a setback. Nor is it known which atoms a step changed on
    the way, so that keeps its old price. Both costs are added to the step's penalty.
    """
    experience, operators = skill.experience, skill.context.operators
    events, amounts = _old_steps(saved, operators.schema_keys)
    failed = events[:, column.TARGET] == column.FAILED
    succeeded = events[:, column.TARGET] == column.SUCCEEDED
    events[succeeded, column.EVENT] = experience.key_of(SUCCESS)
    if (setbacks := setback_costs(saved, operators)) is None:
        events[failed, column.EVENT] = experience.key_of(DEATH)
        setbacks = np.zeros(len(operators.names))

    measured, penalties = amounts[..., column.MEASURED], amounts[..., column.PENALTIES]
    changes = amounts[..., _ATOM_CHANGES].sum(axis=0) / np.maximum(measured.sum(axis=0), 1)
    side_effects, extra = np.zeros(len(operators.names)), np.zeros(len(events))
    if saved.format > 1:
        costs = saved.take("skill0/progress/side_effect_costs", np.float64, (None,), below=np.inf)
        side_effects[: len(costs)] = costs[: len(side_effects)]
    for schema, key in enumerate(operators.schema_keys):
        costs = np.where(failed, setbacks[schema], side_effects[schema] * changes * ~succeeded)
        extra += costs * skill.context.scale.unit * (events[:, column.SCHEMA] == key)
    amounts[..., column.SQUARES] += extra * (2 * penalties + extra * measured)
    penalties += extra * measured
    events[:, column.CONTEXT] = experience.key_of(_OLD_CONTEXT)
    amounts[..., column.DISTINCT] = amounts[..., column.LEADING] = amounts[..., _LEADING]
    # An action with a guessed outcome counts as hardly tried, so that a learner tries it again.
    pairs = events[:, column.SOURCE] + events[:, column.ACTION]
    amounts[:, np.isin(pairs, pairs[failed | (extra > 0)]), column.DISTINCT] = 0.0
    fill_tallies(experience.steps, events, amounts[0], amounts[1])


def _old_steps(saved: Arrays, schema_keys: Ints) -> tuple[IntTable, FloatTable]:
    """Return the table's and the log's, bar those interrupted or begun with a false invariant."""
    amount_width = 1 if saved.format == 1 else _ATOM_CHANGES + 1
    events, amounts = _old_tallies(saved.within("old/steps"), column.TARGET + 1, amount_width)
    check_range(saved, "transitions", events[:, column.SCHEMA], 0, len(schema_keys))
    events[:, column.SCHEMA] = schema_keys[events[:, column.SCHEMA]]
    amounts[..., _LEADING] = amounts[..., column.COUNT]
    is_kept = events[:, column.TARGET] != _INTERRUPTED
    if "old/log/events" in saved:
        logged, more = _old_tallies(saved.within("old/log"), _REMARKS + 1, _LEADING + 1)
        events, amounts = np.vstack([events, logged[:, :_REMARKS]]), np.hstack([amounts, more])
        is_kept = np.append(is_kept, logged[:, _REMARKS] == 0)
    events = np.pad(events, ((0, 0), (0, column.CONTEXT - column.TARGET)))
    return events[is_kept], amounts[:, is_kept]


def _old_tallies(saved: Arrays, event_width: int, amount_width: int) -> tuple[IntTable, FloatTable]:
    """Return a copy of the events, and the own and the others' amounts as wide as the log's."""
    events = saved.take("events", np.int64, (None, event_width)).copy()
    amounts = np.zeros((2, len(events), _LEADING + 1))
    for part, name in zip(amounts, ("own", "others"), strict=True):
        part[:, :amount_width] = saved.take(name, np.float64, (len(events), amount_width))
    return events, amounts


def fill_tallies(tallies: Tallies, events: IntTable, own: FloatTable, others: FloatTable) -> None:
    """Fill empty tallies. Rows with the same event are summed."""
    tallies.add_others(events, own)
    tallies.own[:], tallies.others[:] = tallies.others, 0.0
    tallies.add_others(events, others)
    tallies.arrivals.drain()
