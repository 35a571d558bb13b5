"""The interface through which a table calls `select/`, for schemas whose variables are selected.

The methods are called by address, so a model with only plain views never compiles them.
"""

from collections.abc import Callable
from typing import Annotated, Self

from planrl.agents.planq.skills.interface import Transition
from planrl.agents.symbolic.symbolic_state import SymbolicState, is_active, state_key
from planrl.jit import COMPILED, Bools, Struct, kernel
from planrl.jit.hashing import extend_key


class Views(Struct):
    """key(operator): the key of the variables that it keeps, if its schema `selects`."""

    is_on: bool
    selects: Bools  # by schema
    key: Annotated[Callable[[Self, int], int], COMPILED]


class Recorder(Views):
    """The views of a learner, which tells them what happens.

    record(transition, operator, edge): return whether the step has gone into the log.
    enter(operator, state, fresh, is_news): the operator is applicable.
    scout(operator): an action to try for the sake of what the table leaves out, or NONE.
    review(): choose the variables anew, and return whether the states have changed with them.
    """

    record: Annotated[Callable[[Self, Transition, int, int], bool], COMPILED]
    enter: Annotated[Callable[[Self, int, int, bool, bool], None], COMPILED]
    scout: Annotated[Callable[[Self, int], int], COMPILED]
    review: Callable[[], bool]
    review_is_due: bool


@kernel(forceinline=True)
def abstract_key(views: Views, symbolic: SymbolicState, operator: int) -> int:
    """Return `state_key`, or its like over the selected variables."""
    if not (views.is_on and views.selects[symbolic.operators.schemas[operator]]):
        return state_key(symbolic, operator)
    key = views.key(views, operator)
    return key if is_active(symbolic, operator) else extend_key(key, 0)
