"""Chooses the period and the message size, which Grounds (2007, 8.1.3) found by trial and error.

Count time in learning steps. A run of B steps with period p makes B / p exchanges, each at a fixed
cost c. It also wastes work in proportion to p, as agents find what another has found but not yet
sent: about R * p steps. The sum c * B / p + R * p is least at

    p = sqrt(c * B / R),

and flat around there, so one R serves all tasks. Messages then get a set share of the time.
"""

import dataclasses
import math
from typing import NamedTuple

from planrl.parallel.protocols import TREE_WIDTH
from planrl.parallel.settings import AUTO, GroupConfig, LearningBudget

# Both fitted to the five benchmark tasks, with 2 and 16 agents. R is this times log2(2 * agents):
_WASTED_PERIODS = 4.0
# The most time that goes to the entries of messages, for each second of learning.
_EXCHANGE_SHARE = 0.5

# No clock ends a budget in steps, so every exchange makes the user wait longer. Their fixed costs
# are held to this share of the learning for each agent of the group, and to the share above.
_FIXED_SHARE_PER_AGENT = 1 / 40

# A budget in seconds that cannot pay for this many exchanges of this size is better spent alone.
_FEWEST_USEFUL_EXCHANGES, _STEPS_IN_A_USEFUL_MESSAGE = 12, 50

# A budget in steps always has this many exchanges, since its steps may be what is scarce.
_FEWEST_EXCHANGES = 8

# For the methods that send every change: about how many weights a step changes for the first time.
_CHANGES_PER_STEP = 0.25

_FEWEST_ENTRIES, _MOST_ENTRIES = 16, 10**6

# Where exchanges cost nothing, there is nothing to weigh.
_FREE_EXCHANGES, _LONGEST_FREE_PERIOD, _FREE_MESSAGE_SIZE = 100, 1000, 1000


class Costs(NamedTuple):
    """A message of k entries takes message_seconds + k * entry_seconds to make, send and use."""

    step_seconds: float
    message_seconds: float
    entry_seconds: float
    weights_per_step: float  # that a step visits
    steps_taken: float  # in measuring; no period can be shorter


def tune(group: GroupConfig, budget: LearningBudget, costs: Costs, table_size: int) -> GroupConfig:
    """Fill in whichever of the period and the message size is automatic."""
    period, size = group.period, group.message_size
    if period == AUTO:
        longest = (budget.steps or math.inf) / _FEWEST_EXCHANGES
        best = _best_period(group, budget, costs, table_size)
        if budget.steps:
            share = min(_EXCHANGE_SHARE, _FIXED_SHARE_PER_AGENT * (group.agents or 1))
            fixed_steps = len(_widths(group)) * costs.message_seconds / costs.step_seconds
            best = min(longest, max(best, fixed_steps / share))
        period = _round_up(max(costs.steps_taken, best))
        if budget.seconds and group.selects and not _pays_to_share(group, budget.seconds, costs):
            period = _round_up(2 * (group.agents or 1) * budget.seconds / costs.step_seconds)
    if size == AUTO:
        seconds = _EXCHANGE_SHARE * int(period) * costs.step_seconds
        seconds_per_entry = max(costs.entry_seconds * sum(_widths(group)), seconds / _MOST_ENTRIES)
        size = _round_up(max(_FEWEST_ENTRIES, seconds / seconds_per_entry))
    return dataclasses.replace(group, period=period, message_size=size)


def untimed(group: GroupConfig, budget: LearningBudget) -> GroupConfig:
    """Fill in an automatic period and message size, where exchanges cost nothing."""
    period = min(_LONGEST_FREE_PERIOD, max(1, (budget.steps or 10**9) // _FREE_EXCHANGES))
    return dataclasses.replace(
        group,
        period=period if group.period == AUTO else group.period,
        message_size=_FREE_MESSAGE_SIZE if group.message_size == AUTO else group.message_size,
    )


def _pays_to_share(group: GroupConfig, seconds: float, costs: Costs) -> bool:
    """With many tilings a few weights say little, and a slow network may have no time for more."""
    widths, entries = _widths(group), _STEPS_IN_A_USEFUL_MESSAGE * costs.weights_per_step
    exchange = len(widths) * costs.message_seconds + sum(widths) * entries * costs.entry_seconds
    return not entries or seconds > _FEWEST_USEFUL_EXCHANGES * exchange


def _best_period(
    group: GroupConfig, budget: LearningBudget, costs: Costs, table_size: int
) -> float:
    steps = budget.steps or (budget.seconds or 0) / costs.step_seconds
    wasted_periods = _WASTED_PERIODS * math.log2(2 * (group.agents or 1))

    def given(entries: float, most: float = math.inf) -> float:
        sizes = [min(entries * width, most) for width in _widths(group)]
        seconds = len(sizes) * costs.message_seconds + sum(sizes) * costs.entry_seconds
        return math.sqrt(seconds / costs.step_seconds * steps / wasted_periods)

    if group.selects:
        # An automatic message size grows with the period, so it is no part of the fixed cost.
        return given(0 if group.message_size == AUTO else int(group.message_size), table_size)
    return given(_CHANGES_PER_STEP * given(table_size, table_size), table_size)


def _widths(group: GroupConfig) -> list[int]:
    """For each message that an exchange waits for, how many agents' entries it can hold."""
    assert group.agents
    if group.topology == "direct":
        return [1] * (group.agents - 1)
    levels = (group.agents - 1).bit_length()
    widths = [2**level for level in range(levels)] + [group.agents] * (levels - 1)
    return [min(width, TREE_WIDTH) for width in widths] if group.selects else widths


def _round_up(value: float) -> int:
    """To two digits, since the choice is printed and is no more exact than that."""
    unit: int = 10 ** max(0, len(str(int(value))) - 2)
    return max(1, math.ceil(round(value / unit, 9)) * unit)
