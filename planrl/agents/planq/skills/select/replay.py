"""Counts logged steps into the table: those that a group has sent, or all after a new selection."""

from planrl.agents.keys import note
from planrl.agents.planq.skills.select.log import (
    ACTION,
    INACTIVE,
    INTERRUPTED,
    LEADING,
    REMARKS,
    SCHEMA,
    SOURCE,
    TARGET,
    recall,
)
from planrl.agents.planq.skills.select.recorder import LogRecorder, count_steps
from planrl.agents.planq.skills.select.scout import note_try, scouted_state
from planrl.agents.planq.skills.select.selection import keys_of, probes_of
from planrl.agents.planq.skills.table.entries import count_handover, join_class
from planrl.agents.planq.skills.table.table import Table, make_room
from planrl.agents.planq.skills.table.transition_model import (
    COUNT,
    CUT_SHORT,
    NONE,
    SUCCESS,
    catch_up,
    edge_of,
    find_edge,
    state_of,
    update_count,
)
from planrl.agents.planq.skills.table.values import reprice
from planrl.jit import FloatTable, Ints, kernel
from planrl.jit.hashing import extend_key

ARRIVED, TABLE, SCOUT = range(3)
"""Why steps are replayed: they are new, or the table and the scout are, or only the scout is."""


@kernel
def replay_steps(
    recorder: LogRecorder, table: Table, rows: Ints, amounts: FloatTable, values: Ints, purpose: int
) -> None:
    """Add `amounts` for these rows of the log, and clear those that could be added.

    The others wait for their pieces among the arrivals. `values` has room for the longest list.
    """
    model, scouts = table.model, recorder.scouts
    for index in range(len(rows)):
        step, added = recorder.log.steps.events[rows[index]], amounts[index]
        schema, action = _schema_of(recorder, step[SCHEMA]), step[ACTION]
        if schema != NONE and recorder.selects[schema] and added[COUNT] > 0:
            source, scouted, probes = _project(recorder, step[SCHEMA], step[SOURCE], values)
            target, scouted_target, _ = _project(recorder, step[SCHEMA], step[TARGET], values)
            if source == NONE or target == NONE:
                note(recorder.log.steps.arrivals, rows[index])
                continue
            if step[REMARKS] & INTERRUPTED:
                target, scouted_target = CUT_SHORT, NONE
            was_active = not step[REMARKS] & INACTIVE
            note_try(scouts, scouted if was_active else NONE, probes, action, scouted_target)
            if purpose != SCOUT:
                make_room(table, 2)
                state = state_of(model, schema, source if was_active else extend_key(source, 0))
                edge = edge_of(model, state, action, state_of(model, schema, target))
                if purpose == ARRIVED:
                    count_steps(recorder, schema, int(added[LEADING]), edge)
                for column in range(LEADING):
                    model.logged[edge, column] += added[column]
                update_count(model, edge)
                reprice(table.function, edge)
        added[COUNT] = 0.0


@kernel
def _project(
    recorder: LogRecorder, schema_key: int, logged: int, values: Ints
) -> tuple[int, int, int]:
    """Return the key of the table's state or NONE, and then the scout's state and probes."""
    if 0 <= logged <= CUT_SHORT:
        return logged, NONE, 0
    count, selection = recall(recorder.log, logged, values), recorder.reader.selection
    if count < 0:
        return NONE, NONE, 0
    key, scouted = keys_of(selection, schema_key, values[:count])
    probes = probes_of(selection, schema_key, values[:count])
    return key, scouted_state(recorder.scouts, scouted), probes


@kernel
def replay_tallies(table: Table, count: int) -> None:
    """Count rows of the tallies, which hold the steps that the log lacks, into a cleared table."""
    for row in range(count):
        make_room(table, 2)
        catch_up(table.model, row)


@kernel
def replay_beginnings(recorder: LogRecorder, table: Table, operators: Ints, values: Ints) -> None:
    """Count the entries and handovers. `operators` has the operator of each, or NONE."""
    beginnings, entries = recorder.log.beginnings, table.entries
    for row, operator in enumerate(operators):
        beginning, count = beginnings.events[row], beginnings.own[row, 0]
        make_room(table, 2)
        state = _state_at(recorder, beginning[0], beginning[1], values)
        source = _state_at(recorder, beginning[3], beginning[4], values)
        if state != NONE and operator != NONE:
            join_class(entries, operator, state)
        if state != NONE and beginning[3] == 0:
            entries.counts[state] += count
        elif state != NONE and source != NONE:
            ending = find_edge(table.model, source, beginning[5], SUCCESS)
            if ending != NONE:
                count_handover(entries, ending, state, count)


@kernel
def _state_at(recorder: LogRecorder, schema_key: int, logged: int, values: Ints) -> int:
    schema = _schema_of(recorder, schema_key)
    if schema == NONE:
        return NONE
    key = _project(recorder, schema_key, logged, values)[0] if recorder.selects[schema] else logged
    return NONE if key == NONE else state_of(recorder.model, schema, key)


@kernel
def _schema_of(recorder: LogRecorder, schema_key: int) -> int:
    for schema, key in enumerate(recorder.reader.symbolic.operators.schema_keys):
        if key == schema_key:
            return schema
    return NONE
