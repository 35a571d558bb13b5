"""Chooses the period and the message size."""

import dataclasses
import math
from typing import NamedTuple

from planrl.parallel.protocols import TREE_WIDTH
from planrl.parallel.settings import AUTO, Budget, Group


class Costs(NamedTuple):
    """A message of k entries takes message_seconds + k * entry_seconds to make, send and use."""

    step_seconds: float
    message_seconds: float
    entry_seconds: float
    steps_taken: float  # in measuring; no period can be shorter


def exchange_seconds(group: Group, costs: Costs, entries: float, table_size: int) -> float:
    """Return the time that an agent loses to one exchange, in which each offers `entries`."""
    assert group.agents
    levels = (group.agents - 1).bit_length()
    if group.topology == "direct":
        sizes = [entries] * (group.agents - 1)
    else:
        widths = [2**level for level in range(levels)] + [group.agents] * (levels - 1)
        sizes = [entries * min(width, TREE_WIDTH if group.selects else width) for width in widths]
    return sum(costs.message_seconds + costs.entry_seconds * min(s, table_size) for s in sizes)


def tune(group: Group, budget: Budget, costs: Costs, table_size: int) -> Group:
    """Fill in whichever of the period and the message size is automatic."""
    steps = budget.steps or (budget.seconds or 0) / costs.step_seconds
    size = 256 if group.message_size == AUTO else int(group.message_size)
    cost = exchange_seconds(group, costs, size if group.selects else table_size, table_size)
    period = max(1, costs.steps_taken, math.sqrt(steps * cost / costs.step_seconds / 50))
    chosen = round(period) if group.period == AUTO else group.period
    return dataclasses.replace(group, period=chosen, message_size=size)


def untimed(group: Group, budget: Budget) -> Group:
    """Fill them in for exchanges that cost nothing."""
    period = min(1000, max(1, (budget.steps or 10**6) // 100))
    return dataclasses.replace(
        group,
        period=period if group.period == AUTO else group.period,
        message_size=512 if group.message_size == AUTO else group.message_size,
    )
