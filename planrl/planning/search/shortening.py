"""Removes needless operators from a plan (action elimination: Nakhost and Müller 2010).

Leave one operator out, and with it each later one that then no longer applies. If the goal is still
reached, none of them was needed.
"""

import numpy as np

from planrl.jit import Int32s, kernel
from planrl.planning.search.core import Search, advance_state, as_ids, restart
from planrl.planning.search.meter import tick
from planrl.planning.search.states import Ids, contains, copy, is_applicable

# The time is quadratic in the plan's length, so a very long plan is only shortened this far.
_MAX_WORK = 2**23


def shorten(search: Search, state: Int32s, goal: Int32s, plan: Int32s) -> Int32s:
    steps = plan.astype(np.uint32)
    length = _shorten(search, as_ids(state), as_ids(goal), steps, np.empty_like(steps))
    return steps[:length].astype(np.int32)


@kernel
def _shorten(search: Search, state: Int32s, goal: Int32s, plan: Ids, rest: Ids) -> int:
    restart(search, state, goal)
    operators = search.operators
    length, skipped = len(plan), 0
    while skipped < length and search.meter.work < _MAX_WORK:
        tick(search.meter, length - skipped + operators.word_count)
        copy(search.state, search.successor)
        kept = 0
        for operator in plan[skipped + 1 : length]:
            if is_applicable(operators, operator, search.successor):
                advance_state(search, operator, search.successor)
                rest[kept] = operator
                kept += 1
        if contains(search.successor, search.goal):
            for index in range(kept):
                plan[skipped + index] = rest[index]
            length = skipped + kept
        else:
            advance_state(search, plan[skipped], search.state)
            skipped += 1
    return length
