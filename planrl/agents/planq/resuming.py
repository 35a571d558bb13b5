"""What a learner needs in order to go on exactly as it would have. A later release may discard it.

Nothing that was solved is saved. The snapshot is made again from the amounts that it had, and the
same questions are put to it again. Each class lists its own state in `RESUMED`.
"""

import dataclasses
from collections import Counter
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.execution.corrections import Corrections
from planrl.agents.planq.execution.prices import Snapshot
from planrl.agents.planq.execution.records import Records
from planrl.agents.planq.execution.routes import Hint
from planrl.agents.planq.execution.value_function import Question
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.saved_task import reading
from planrl.agents.planq.schedule import SolvingSchedule
from planrl.agents.planq.skills.interface import Attempt
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import IDLE
from planrl.agents.saved_fields import check_range, fields, load_fields
from planrl.agents.symbolic.scope import to_json
from planrl.agents.symbolic.symbolic_state import begin_attempt, update_symbolic_state

# The only types that a file can name, each with the function that makes one from its items.
_TYPES: dict[str, Any] = {
    **{kind.__name__: lambda items, kind=kind: kind(*items) for kind in (State, Hint, Question)},
    **{
        kind.__name__: lambda items, kind=kind: kind(**dict(items))
        for kind in (Attempt, Corrections, SolvingSchedule)
    },
    **{kind.__name__: kind for kind in (tuple, list, set, frozenset, dict, bytes)},
    "Counter": lambda items: Counter(dict(items)),
    "ndarray": lambda items: np.array(items, np.int32),
}
_TIMES = "since moved_in done_in"


def resume_state(loop: Loop) -> NamedArrays:
    """An episode in a Python environment cannot go on, and so needs nothing."""
    if loop.simulator.in_python or (snapshot := loop.valuation.snapshot) is None:
        return {}
    values, symbolic = loop.valuation.current(), loop.observer.symbolic
    notes = {
        "parts": [[getattr(part, name) for name in part.RESUMED] for part in _parts(loop)],
        "snapshot": [snapshot.horizon, snapshot.step, [model.work for model in snapshot.models]],
        "questions": [values.task.states.roots, values.goals(), values.solved],
        "totals": [loop.stepper.steps, loop.stepper.total_cost, values.options_solved],
    }
    arrays = {"notes": to_json(_plain(notes)), "records": to_json(snapshot.records.to_json())}
    if symbolic.is_extended:  # A loaded agent counts its updates afresh, so times are kept as ages.
        arrays |= {
            name: symbolic.updates - time
            for name, time in fields(symbolic.extended, _TIMES).items()
        }
    for number, skill in enumerate(loop.skills):
        arrays |= in_folder(f"skill{number}", skill.resume_state())
    return arrays | in_folder("repair", loop.domain_learner.resume_state())


def resume(loop: Loop, saved: Arrays) -> None:
    simulator, observer, executor = loop.simulator, loop.observer, loop.executor
    is_running, simulator.running = simulator.running, False
    if "notes" not in saved or simulator.in_python:
        return
    if is_running:
        operators = observer.operators
        if observer.python:
            observer.python.begin_learning_episode()
        update_symbolic_state(observer.symbolic)
        if observer.operators is not operators:
            return
    models = [skill.resume(saved.within(f"skill{n}")) for n, skill in enumerate(loop.skills)]
    with reading(saved, "records") as listed:
        records = Records.from_json(listed)
    with reading(saved, "notes") as plain:
        notes, plans = _rebuilt(plain), loop.effort.plans
        (horizon, step, work), (roots, goals, questions) = notes["snapshot"], notes["questions"]
        loop.valuation.adopt(Snapshot(loop.skills, models, records, horizon, step, explores=True))
        values, goal = loop.valuation.current(), frozenset(observer.labeller.goal.get().tolist())
        values.replay(roots, goals, questions)
        for part, state in zip(_parts(loop), notes["parts"], strict=True):
            vars(part).update(zip(part.RESUMED, state, strict=True))
        named = np.append(
            [] if executor.route is None else executor.route, executor.attempt.operator
        )
        check_range(saved, "operators", named, IDLE, max(len(observer.operators.schemas), 1))
        if is_running and goal == executor.goal:
            _go_on(loop, saved)
        loop.stepper.steps, loop.stepper.total_cost, values.options_solved = notes["totals"]
        loop.effort.plans = plans
        for model, done in zip(models, work, strict=True):
            model.work = done
    loop.domain_learner.resume(saved.within("repair"))


def _go_on(loop: Loop, saved: Arrays) -> None:
    executor, symbolic, values = loop.executor, loop.observer.symbolic, loop.valuation.current()
    executor.recall_decision(values)
    operator = executor.attempt.operator
    begin_attempt(symbolic, operator)
    if symbolic.is_extended:
        load_fields(symbolic.extended, _TIMES, saved)
        for name in _TIMES.split():
            setattr(symbolic.extended, name, symbolic.updates - getattr(symbolic.extended, name))
    for number, skill in enumerate(loop.skills):
        is_own = operator != IDLE and values.skill_of(operator) == number
        skill.resume_episode(saved.within(f"skill{number}"), executor.attempt if is_own else None)
    loop.simulator.running = True


def _parts(loop: Loop) -> list[Any]:
    return [loop, loop.executor, loop.executor.flicker]


def _plain(value: Any) -> Any:
    """Return a value as JSON can hold it, with the names of its types."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if dataclasses.is_dataclass(value):
        items = [(f.name, getattr(value, f.name)) for f in dataclasses.fields(value) if f.compare]
    else:
        items = list(value.items() if isinstance(value, dict) else value)
    listed = [_plain(item) for item in items]
    return {
        type(value).__name__: sorted(listed, key=repr)
        if isinstance(value, set | frozenset)
        else listed
    }


def _rebuilt(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    ((kind, items),) = plain.items()
    return _TYPES[kind]([_rebuilt(item) for item in items])
