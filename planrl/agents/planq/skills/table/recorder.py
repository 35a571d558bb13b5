"""Records each step for every operator that could be running, whichever took it (off-policy)."""

from collections.abc import Callable
from typing import Annotated, Self

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.declared import DeclaredStruct, Field
from planrl.agents.planq.skills.stepping import Stepper
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.abstraction import Locator
from planrl.agents.planq.skills.table.aliasing import Aliasing, compare
from planrl.agents.planq.skills.table.experience import tally
from planrl.agents.planq.skills.table.scout import NONE, Scout, note_try, slot_of
from planrl.agents.symbolic.labelling import fingerprint
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SUCCEEDED, is_active, outcome
from planrl.jit import COMPILED, Bools, FloatTable, Ints, IntTable, kernel
from planrl.jit.hashing import extend_key

# Columns of `watchers`. Python gives the first four: the operator, its full name or 0 if it is not
# applicable, its short name, and the key of the next step's event. The rest are its abstract state.
OPERATOR, GROUND_NAME, NAME, EVENT = range(4)
RECORDED, SLOT, FINE_SLOT, PROBES = range(4, 8)
# Columns of `exits`.
_SCHEMA, _SOURCE, _ACTION, _EVENT, _NAME, _IS_WANTED = range(6)
# Beyond so many handovers at one step, only those after a success or the running operator count.
_MOST_HANDOVERS = 256


class Recorder(DeclaredStruct):
    stepper: Stepper
    locator: Locator
    steps: Tallies
    entries: Tallies
    handovers: Tallies
    aliasing: Aliasing
    scout: Scout  # its first slots are the states of the learner's model
    fine_scout: Scout
    # By state of that model.
    recent_tries: FloatTable  # by action too: since the model was made
    varies: Bools  # whether one of its actions has had two outcomes

    watchers: IntTable  # the operators that learn from the next step
    count: int
    context: int  # the key of that step's
    observation: int  # its key, if an outcome may vary there

    exits: IntTable  # of the last step
    exit_count: int
    has_led: Bools  # scratch, by schema
    row: Ints  # scratch

    # Kernels call these by address, so that each compiles once.
    locate: Annotated[Callable[[Self, int], None], COMPILED]
    record_step: Annotated[Callable[[Self, int], None], COMPILED]

    FIELDS = {  # noqa: RUF012
        "watchers": Field("watchers", PROBES + 1, is_saved=False),
        "exits": Field("watchers", _IS_WANTED + 1, is_saved=False),
        "has_led": Field("schemas", is_saved=False),
        "row": Field("columns", is_saved=False),
        "recent_tries": Field("states", "actions", least=0),
    }

    def __init__(self, **fields: object) -> None:
        super().__init__(locate=locate, record_step=record_step, **fields)


@kernel
def locate(recorder: Recorder, index: int) -> None:
    """Find the abstract state of a watcher."""
    locator, watcher = recorder.locator, recorder.watchers[index]
    locator.probes = 0
    locator.locate(locator, watcher[OPERATOR])
    watcher[RECORDED], watcher[PROBES] = locator.recorded, locator.probes
    watcher[SLOT] = slot = slot_of(recorder.scout, locator.key)
    watcher[FINE_SLOT] = slot_of(recorder.fine_scout, locator.fine_key) if locator.probes else NONE
    if slot < len(recorder.varies) and recorder.varies[slot] and not recorder.observation:
        recorder.observation = fingerprint(locator.symbolic.labeller)


@kernel
def record_step(recorder: Recorder, running: int) -> None:
    """Record the stepper's last step, and find the next state of each watcher that goes on."""
    stepper, symbolic, row = recorder.stepper, recorder.stepper.symbolic, recorder.row
    schemas = symbolic.operators.schemas
    action, penalty = stepper.action, -stepper.simulator.reward
    observation = recorder.observation
    recorder.observation = recorder.exit_count = 0
    for index in range(recorder.count):
        recorder.has_led[schemas[recorder.watchers[index, OPERATOR]]] = False
    if running != NONE:
        recorder.has_led[schemas[running]] = True
    last_slot = NONE
    for index in range(recorder.count):
        watcher = recorder.watchers[index]
        operator, slot = watcher[OPERATOR], watcher[SLOT]
        fine_slot, probes = watcher[FINE_SLOT], watcher[PROBES]
        schema = schemas[operator]
        status = outcome(symbolic, operator, stepper.simulator.terminated)
        row[column.SCHEMA] = symbolic.operators.schema_keys[schema]
        row[column.SOURCE] = watcher[RECORDED]
        row[column.ACTION] = action
        row[column.TARGET] = column.SUCCEEDED if status == SUCCEEDED else column.FAILED
        row[column.EVENT] = watcher[EVENT]
        row[column.CONTEXT] = recorder.context
        watcher[EVENT] = 0
        watcher[SLOT] = watcher[FINE_SLOT] = NONE
        if status == IN_PROGRESS:
            recorder.locate(recorder, index)
            row[column.TARGET] = watcher[RECORDED]
        note_try(recorder.scout, slot, 1, action, watcher[SLOT])
        if fine_slot != NONE:
            note_try(recorder.fine_scout, fine_slot, probes, action, watcher[FINE_SLOT])
        is_distinct = slot != last_slot
        last_slot = slot
        if slot < len(recorder.varies):
            recorder.recent_tries[slot, action] += is_distinct
        # An episode that was won by other means does not show where this operator would be.
        if stepper.won and status != SUCCEEDED and is_active(symbolic, operator):
            continue
        if slot < len(recorder.varies) and recorder.varies[slot] and observation:
            _compare(recorder, slot, extend_key(observation, operator), schema, watcher[SLOT])
        number = tally(recorder.steps, row[: column.CONTEXT + 1])
        amounts = recorder.steps.own[number]
        # A bonus for winning pays for this goal, and would make the step look free under any other.
        if not (stepper.won and penalty < 0):
            amounts[column.MEASURED] += 1.0
            amounts[column.PENALTIES] += penalty
            amounts[column.SQUARES] += penalty * penalty
        amounts[column.DISTINCT] += is_distinct
        amounts[column.LEADING] += operator == running or not recorder.has_led[schema]
        recorder.has_led[schema] = True
        if status != IN_PROGRESS or row[column.EVENT]:
            found = recorder.exits[recorder.exit_count]
            recorder.exit_count += 1
            found[_SCHEMA], found[_SOURCE] = row[column.SCHEMA], row[column.SOURCE]
            found[_ACTION], found[_EVENT] = action, row[column.EVENT]
            found[_NAME] = watcher[NAME]
            found[_IS_WANTED] = status == SUCCEEDED or operator == running


@kernel(forceinline=True)
def _compare(recorder: Recorder, slot: int, observation: int, schema: int, next_slot: int) -> None:
    keys, row = recorder.scout.states.keys, recorder.row
    pair = extend_key(keys[slot] + recorder.context, row[column.ACTION])
    target = row[column.TARGET] if next_slot == NONE else keys[next_slot]
    if compare(recorder.aliasing, schema, pair, observation, target):
        example = recorder.aliasing.examples[schema]
        example[0], example[1] = keys[slot], row[column.ACTION]


@kernel
def record_entries(recorder: Recorder) -> None:
    """Locate new watchers. Count where the applicable ones would begin, and after which exits."""
    operators, row = recorder.stepper.symbolic.operators, recorder.row
    recorder.observation = 0
    wants_all = recorder.count * recorder.exit_count <= _MOST_HANDOVERS
    for index in range(recorder.count):
        recorder.locate(recorder, index)
        watcher = recorder.watchers[index]
        if not watcher[GROUND_NAME]:
            continue
        schema_key = operators.schema_keys[operators.schemas[watcher[OPERATOR]]]
        row[column.SCHEMA], row[column.SOURCE] = schema_key, watcher[RECORDED]
        row[column.GROUND_NAME], row[column.NAME] = watcher[GROUND_NAME], watcher[NAME]
        tally(recorder.entries, row[: column.NAME + 1])
        row[column.NEXT_SCHEMA], row[column.NEXT_STATE] = schema_key, watcher[RECORDED]
        for number in range(recorder.exit_count):
            found = recorder.exits[number]
            if wants_all or found[_IS_WANTED]:
                row[column.SCHEMA], row[column.SOURCE] = found[_SCHEMA], found[_SOURCE]
                row[column.ACTION], row[column.EVENT] = found[_ACTION], found[_EVENT]
                row[column.NEXT_NAME] = extend_key(found[_NAME], watcher[NAME])
                tally(recorder.handovers, row)
    recorder.exit_count = 0
