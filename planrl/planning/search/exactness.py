"""Makes sure that rounding never passes for a plan, or for a proof that there is none."""

from collections.abc import Iterator, Mapping

import numpy as np

from planrl.errors import LimitError
from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET
from planrl.planning.pddl.model import Atom, Number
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
    return all(
        holds(search.state, np.uint32(atom)) == test.holds(values)
        for values, _ in replay(extension, search, state, plan)
        for atom, test in extension.inequalities.items()
    )


def replay(
    extension: Extension, search: Search, state: Int32s, plan: Int32s
) -> Iterator[tuple[Mapping[Atom, Number], Number]]:
    """Run a plan in `search.state`, and yield the exact values and the surcharges so far.

    It yields before each step and after the last. The values are overwritten by the next step.
    """
    values: dict[Atom, Number] = dict(extension.values)
    surcharges: Number = 0
    restart(search, as_ids(state), as_ids(state[:0]))
    for operator in plan.astype(np.uint32):
        yield values, surcharges
        amounts = [
            (change, change.amount.given(values).constant)
            for change in extension.changes_by_operator.get(int(operator), [])
            if is_applicable(search.transitions.rows, np.uint32(change.row), search.state)
        ]
        for change, amount in amounts:
            old = values.get(change.variable, 0)
            values[change.variable] = amount if change.assigns else old + amount
            surcharges += change.price * (values[change.variable] - old)
        advance_state(search, operator, search.state)
    yield values, surcharges


def exact_cost(task: Task, plan: Int32s, search: Search | None = None) -> Number:
    """Return what a plan from the initial state costs. A `search` of the task saves making one."""
    cost: Number = sum(map(task.exact_costs.__getitem__, plan.tolist()))
    if task.extension and task.extension.has_prices:
        search = search or Search(task, DEFAULT_BUDGET, ())
        *_, (_, surcharges) = replay(task.extension, search, task.initial, plan)
        cost += surcharges
    return cost
