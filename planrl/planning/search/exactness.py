"""Makes sure that rounding never passes for a plan, or for a proof that there is none."""

import numpy as np

from planrl.errors import LimitError
from planrl.jit import Int32s
from planrl.planning.search.core import Search, advance_state, as_ids, restart
from planrl.planning.search.states import holds, is_applicable
from planrl.planning.task import Extension, Task


def check_rounding(task: Task, search: Search, state: Int32s, plan: Int32s | None) -> Int32s | None:
    """Return the answer that `search` has just given, or raise LimitError if it is in doubt."""
    if task.extension is None or not search.transitions.numbers.rounded:
        return plan
    if task.extension.start is not None:  # Values that were observed are not exact to begin with.
        return plan
    if plan is None:
        raise LimitError("no plan was found, but numbers had to be rounded, so that is no proof")
    if not _agrees(task.extension, search, state, plan):
        raise LimitError(
            "numbers had to be rounded, and the plan that was found fails without that"
        )
    return plan


def _agrees(extension: Extension, search: Search, state: Int32s, plan: Int32s) -> bool:
    """Whether every inequality along the plan comes out the same in exact arithmetic."""
    values = dict(extension.values)

    def are_alike() -> bool:
        return all(
            holds(search.state, np.uint32(atom)) == test.holds(values)
            for atom, test in extension.inequalities.items()
        )

    restart(search, as_ids(state), as_ids(state[:0]))
    for operator in plan.astype(np.uint32):
        if not are_alike():
            return False
        amounts = [
            (change, change.amount.given(values).constant)
            for change in extension.changes_by_operator.get(int(operator), [])
            if is_applicable(search.transitions.rows, np.uint32(change.row), search.state)
        ]
        for change, amount in amounts:
            values[change.variable] = amount + (0 if change.assigns else values[change.variable])
        advance_state(search, operator, search.state)
    return are_alike()
