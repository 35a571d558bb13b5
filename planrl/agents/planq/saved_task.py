"""Saves which ground task an agent is on, and the counts behind its report."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.declared import LITERAL_AXES
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.scope import Scope, load_seating, to_json


def task_state(observer: Observer, attempts: Attempts) -> NamedArrays:
    operators = observer.operators
    keys = {"key": operators.task_key, "literals_key": operators.literals_key}
    scope = {"parts": operators.scope.to_array(), "seating": to_json(observer.roster.seating())}
    return in_folder("scope", scope) | in_folder("task", keys | attempts.state_dict())


def load_task(observer: Observer, attempts: Attempts, saved: Arrays) -> bool:
    """Move to the saved task if this problem has all its names. Return whether it is the same."""
    if "scope/parts" in saved:
        scope = Scope.load(saved.within("scope"), "parts")
        if scope != observer.operators.scope and observer.groundings.covers(scope):
            observer.reground(scope)
        seating = load_seating(saved.within("scope"), "seating")
        observer.roster = Roster(observer.operators.scope.capacities, seating)
    task, operators = saved.within("task"), observer.operators
    if task.take("key", np.int64) != operators.task_key:
        return False
    # A domain that was edited may have the same operators, with other conditions or effects.
    same_literals = bool(task.take("literals_key", np.int64) == operators.literals_key)
    attempts.load_state_dict(task, skipped=() if same_literals else LITERAL_AXES)
    return same_literals


@contextlib.contextmanager
def reading(saved: Arrays, name: str) -> Iterator[Any]:
    """Yield a saved JSON text's value, and blame the file if that has the wrong form."""
    text = saved.take(name, np.uint8, (None,)).tobytes()
    try:
        yield json.loads(text)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError):
        raise saved.damaged(f"its {name} makes no sense") from None
