"""Logs what the learner sees, keeps the scout up to date, and says when a review is due."""

from collections.abc import Callable

import numpy as np

from planrl.agents.keys import note
from planrl.agents.knowledge import row_of
from planrl.agents.planq.skills.interface import IDLE, Transition
from planrl.agents.planq.skills.select import log as columns
from planrl.agents.planq.skills.select.log import (
    INACTIVE,
    INTERRUPTED,
    LEADING,
    Log,
    remember,
    rows_in,
)
from planrl.agents.planq.skills.select.reader import Reader, read_values, schema_key_of
from planrl.agents.planq.skills.select.scout import Scout, note_try, scouted_state, scouting_action
from planrl.agents.planq.skills.select.selection import keys_of, probes_of
from planrl.agents.planq.skills.table.hooks import Recorder
from planrl.agents.planq.skills.table.transition_model import (
    ACTION,
    CUT_SHORT,
    FAILURE,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    TransitionModel,
    add_step,
    has_varied,
)
from planrl.agents.symbolic.symbolic_state import is_active
from planrl.jit import Ints, IntTable, UInts, kernel

# A sighting is an operator's variables at one step. Its columns are: how many values, their key in
# the log or 0, whether the invariant held, the scout's state and probes, and then the values.
_COUNT, _KEY, _ACTIVE, _SCOUTED, _PROBES, VALUES = range(6)

# Columns of `schedule`. A review is due at DUE steps, or at SOON if a conflict has been met.
STEPS, DUE, SOON, CONFLICT, _LED_IN = range(5)

# Once the log is half full, it takes only so many tries of an action each time that they have
# doubled. Choosing steps by their outcomes would make false evidence.
_EXAMPLES = 16


class LogRecorder(Recorder):
    reader: Reader
    model: TransitionModel
    log: Log
    scouts: Scout
    rng: UInts
    work_per_step: int
    most_work: int
    schedule: IntTable  # by schema
    operator_keys: Ints

    # By operator: its latest sighting, and the one before.
    latest: IntTable
    earlier: IntTable
    widen: Callable[[], None]

    # The ways in which operators succeeded in the update `ended_in`, as `Log.beginnings` has them.
    endings: IntTable
    ending_count: int
    ended_in: int
    step: Ints  # scratch
    beginning: Ints  # scratch

    def __init__(self, reader: Reader, **fields: object) -> None:
        super().__init__(
            is_on=True,
            selects=reader.selects,
            key=_key,
            record=_record,
            enter=_enter,
            scout=_scout,
            reader=reader,
            widen=self._widen,
            step=np.zeros(columns.REMARKS + 1),
            beginning=np.zeros(6),
            **fields,
        )
        operators = reader.symbolic.operators
        self.schedule = np.zeros((len(operators.names), _LED_IN + 1), np.int64)
        self.latest, self.earlier = np.zeros((2, len(operators.schemas), VALUES), np.int64)
        self.endings = np.zeros((len(operators.schemas), 3), np.int64)

    def _widen(self) -> None:
        for name in ("earlier", "latest"):
            narrow = getattr(self, name)
            wide = np.zeros((len(narrow), VALUES + len(self.reader.values)), np.int64)
            wide[:, : narrow.shape[1]] = narrow
            setattr(self, name, wide)


@kernel
def _key(recorder: LogRecorder, operator: int) -> int:
    reader = recorder.reader
    count = read_values(reader, operator)
    if VALUES + count > recorder.latest.shape[1]:
        recorder.widen()
    latest, earlier, values = recorder.latest[operator], recorder.earlier[operator], reader.values
    for column in range(VALUES + latest[_COUNT]):
        earlier[column] = latest[column]
    for variable in range(count):
        latest[VALUES + variable] = values[variable]
    schema_key, active = (
        schema_key_of(reader.symbolic, operator),
        is_active(reader.symbolic, operator),
    )
    key, scouted = keys_of(reader.selection, schema_key, values[:count])
    latest[_COUNT], latest[_KEY], latest[_ACTIVE] = count, 0, active
    latest[_PROBES] = probes_of(reader.selection, schema_key, values[:count])
    latest[_SCOUTED] = scouted_state(recorder.scouts, scouted) if active else NONE
    return key


@kernel
def _scout(recorder: LogRecorder, operator: int) -> int:
    if not recorder.selects[recorder.reader.symbolic.operators.schemas[operator]]:
        return NONE
    latest = recorder.latest[operator]
    return scouting_action(recorder.scouts, latest[_SCOUTED], latest[_PROBES], recorder.rng)


@kernel
def _record(recorder: LogRecorder, transition: Transition, operator: int, edge: int) -> bool:
    symbolic, model, action = recorder.reader.symbolic, recorder.model, transition.action
    state, target = model.edges[edge, SOURCE], model.edges[edge, TARGET]
    schema, schema_key = symbolic.operators.schemas[operator], schema_key_of(symbolic, operator)
    if not recorder.selects[schema]:
        if target == SUCCESS:
            _note_ending(recorder, schema_key, model.states.keys[state], action)
        return False
    # The table makes nothing of an interrupted step, but where it led may show a conflict.
    goes_on, interrupted = target > CUT_SHORT, target == CUT_SHORT
    if interrupted and is_active(symbolic, operator):
        recorder.key(recorder, operator)
        goes_on = True
    # An operator that has ended was not looked at again.
    latest = recorder.latest[operator]
    source = recorder.earlier[operator] if goes_on else latest
    scouted = latest[_SCOUTED] if target > CUT_SHORT else NONE
    note_try(recorder.scouts, source[_SCOUTED], source[_PROBES], action, scouted)
    leads = _leads(recorder, transition, operator)
    if leads:
        scouts = recorder.scouts
        scouts.credit = min(scouts.credit + recorder.work_per_step, recorder.most_work)
    count_steps(recorder, schema, int(leads), edge)
    if not _has_room(recorder.log, _is_example(int(model.tries[state, action]))):
        return False

    step, steps = recorder.step, recorder.log.steps
    step[columns.SCHEMA], step[columns.SOURCE] = schema_key, _logged_key(recorder.log, source)
    step[columns.ACTION], ending = action, FAILURE if interrupted else target
    step[columns.TARGET] = _logged_key(recorder.log, latest) if goes_on else ending
    step[columns.REMARKS] = INACTIVE * (not source[_ACTIVE]) + INTERRUPTED * interrupted
    row = row_of(steps, step)
    add_step(steps.own[row], transition.penalty, symbolic.labeller.atoms_changed)
    steps.own[row, LEADING] += leads
    note(steps.changes, row)
    if target == SUCCESS and source[_ACTIVE]:
        _note_ending(recorder, schema_key, step[columns.SOURCE], action)
    return True


@kernel
def _leads(recorder: LogRecorder, transition: Transition, operator: int) -> bool:
    """Whether this operator's view of the step is the one that counts as evidence for its schema.

    That is the running operator's, or else the first watcher's.
    """
    symbolic = recorder.reader.symbolic
    schemas, running = symbolic.operators.schemas, transition.operator
    if running != IDLE and schemas[running] == schemas[operator]:
        return operator == running
    times = recorder.schedule[schemas[operator]]
    is_first, times[_LED_IN] = times[_LED_IN] != symbolic.updates, symbolic.updates
    return bool(is_first)


@kernel
def count_steps(recorder: LogRecorder, schema: int, steps: int, edge: int) -> None:
    """Count steps along an edge towards the schema's next review."""
    model, times = recorder.model, recorder.schedule[schema]
    count = int(model.counts[edge])
    times[STEPS] += steps
    if count & (count - 1) == 0:
        times[CONFLICT] |= has_varied(model, model.edges[edge, SOURCE], model.edges[edge, ACTION])
    recorder.review_is_due |= times[STEPS] >= (times[SOON] if times[CONFLICT] else times[DUE])


@kernel
def _is_example(tries: int) -> bool:
    doubled = 1
    while 2 * doubled <= tries:
        doubled *= 2
    return tries - doubled < _EXAMPLES


@kernel
def _has_room(log: Log, is_wanted: bool) -> bool:
    return rows_in(log) < (log.most_rows if is_wanted else log.most_rows // 2)


@kernel
def _logged_key(log: Log, sighting: Ints) -> int:
    if not sighting[_KEY]:
        sighting[_KEY] = remember(log, sighting[VALUES : VALUES + sighting[_COUNT]])
    return int(sighting[_KEY])


@kernel
def _note_ending(recorder: LogRecorder, schema_key: int, source: int, action: int) -> None:
    if recorder.ended_in != recorder.reader.symbolic.updates:
        recorder.ended_in, recorder.ending_count = recorder.reader.symbolic.updates, 0
    ending = recorder.endings[recorder.ending_count]
    ending[0], ending[1], ending[2] = schema_key, source, action
    recorder.ending_count += 1


@kernel
def _enter(recorder: LogRecorder, operator: int, state: int, fresh: bool, is_news: bool) -> None:
    symbolic, log, beginning = recorder.reader.symbolic, recorder.log, recorder.beginning
    if not _has_room(log, is_news):
        return
    if recorder.selects[symbolic.operators.schemas[operator]]:
        beginning[1] = _logged_key(log, recorder.latest[operator])
    else:
        beginning[1] = recorder.model.states.keys[state]
    beginning[0], beginning[2] = schema_key_of(symbolic, operator), recorder.operator_keys[operator]
    ending_count = recorder.ending_count if recorder.ended_in == symbolic.updates else 0
    for ending in range(-1 if fresh else 0, ending_count):
        for column in range(3):
            beginning[3 + column] = 0 if ending < 0 else recorder.endings[ending, column]
        row = row_of(log.beginnings, beginning)
        log.beginnings.own[row, 0] += 1.0
