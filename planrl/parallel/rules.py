"""The merge rules: arithmetic on one weight, with no agent or transport in sight.

Notation, after Grounds (2007): an agent holds a `weight`, and a `reference`, the value that it last
knew the group to hold. Its `change` is weight - reference.

A synchronous rule must not care in what order the agents' changes meet, so that it can be computed
along a tree. Each keeps a summary of up to three statistics, which are added or compared, and
draws its conclusion from the summary of all.
"""

import numpy as np

from planrl.jit import Floats, FloatTable, Int32s, Ints, kernel

# The statistics: sum of emphasis * change, sum of emphasis, least change, greatest change.
TOTAL, EMPHASIS, LOWEST, HIGHEST = range(4)

MIN, MAX, GROUP_MEAN, VISIT_COUNT, SUM, CAPPED_SUM, LARGEST, MEAN, WEIGHTED_MEAN = range(9)
ALL_REDUCE_RULES = {"min": MIN, "max": MAX, "mean": GROUP_MEAN, "visit-count": VISIT_COUNT}
COMBINATION_RULES = {
    "sum": SUM,
    "capped-sum": CAPPED_SUM,
    "largest": LARGEST,
    "mean": MEAN,
    "weighted-mean": WEIGHTED_MEAN,
}
STATISTICS = {
    MIN: (LOWEST, EMPHASIS),
    MAX: (HIGHEST, EMPHASIS),
    GROUP_MEAN: (TOTAL,),
    VISIT_COUNT: (TOTAL, EMPHASIS),
    SUM: (TOTAL,),
    CAPPED_SUM: (TOTAL, LOWEST, HIGHEST),
    LARGEST: (LOWEST, HIGHEST),
    MEAN: (TOTAL, EMPHASIS),
    WEIGHTED_MEAN: (TOTAL, EMPHASIS),
}

ADD, CANCEL, FILTER, FILTER_CANCEL, OVERWRITE = range(5)
UPDATE_RULES = {"add": ADD, "cancel": CANCEL, "filter": FILTER, "filter-cancel": FILTER_CANCEL}

# A trace can change a weight that was not visited. Such a change counts for nothing beside a real
# visit, but where nobody visited, the changes are averaged and all still leave with one weight.
_GHOST_VISIT = 2.0**-60


@kernel(forceinline=True)
def summarise(rule: int, statistic: int, change: float, visits: float) -> float:
    """Return one statistic of a single agent's change."""
    if statistic >= LOWEST:
        return change
    emphasis = 1.0
    if rule == VISIT_COUNT:
        emphasis = visits + _GHOST_VISIT
    elif rule == WEIGHTED_MEAN:
        emphasis = abs(change)
    return emphasis * change if statistic == TOTAL else emphasis


@kernel(forceinline=True)
def conclude(rule: int, summary: Floats, agents: int) -> float:
    """Return the group's change, from the rule's `STATISTICS` over the agents that sent one.

    Merge functions: Grounds 4.4, where an agent that sent nothing has a change of zero.
    Combination functions: Grounds 5.3, over the changes sent.
    """
    first = float(summary[0])
    if rule == SUM:
        return first
    if rule == GROUP_MEAN:
        return first / agents
    second = float(summary[1])
    if rule == MIN:
        return first if second == agents else min(first, 0.0)
    if rule == MAX:
        return first if second == agents else max(first, 0.0)
    if rule == CAPPED_SUM:
        return min(max(first, second), float(summary[2]))
    if rule == LARGEST:
        return first if -first > second else second
    return first / second


@kernel(allocates=True)
def fold(rows: FloatTable, slots: Ints, places: Int32s, statistics: Ints) -> FloatTable:
    """Return one row for each slot, in order of first appearance, with its statistics combined.

    A row is a key and then the `statistics`. `places` is scratch, by slot: zeros, and left so.
    """
    targets, count = np.empty(len(rows), np.uint32), 0
    for row, slot in enumerate(slots):
        is_new = places[slot] == 0
        count += is_new
        places[slot] += is_new * count
        targets[row] = places[slot] - 1
    for slot in slots:
        places[slot] = 0

    # A column at a time, so that the loops have no branch to mispredict.
    folded, key_width = np.empty((count, rows.shape[1])), rows.shape[1] - len(statistics)
    for column in range(rows.shape[1]):
        source, result = rows[:, column], folded[:, column]
        if column < key_width:
            for row, target in enumerate(targets):
                result[target] = source[row]
        elif statistics[column - key_width] < LOWEST:
            result[:] = 0.0
            for row, target in enumerate(targets):
                result[target] += source[row]
        else:
            sign = 1.0 if statistics[column - key_width] == HIGHEST else -1.0
            result[:] = -sign * np.inf
            for row, target in enumerate(targets):
                result[target] = sign * max(sign * result[target], sign * source[row])
    return folded


@kernel(forceinline=True)
def update(
    rule: int, weight: float, reference: float, remote_change: float, remote_weight: float
) -> tuple[float, float]:
    """Return (weight, reference) after another agent's broadcast: Grounds, algorithms 6-12.

    Cancel leaves out what this agent had found too, but not yet sent. Filter moves no further than
    to the sender's weight, which also stops the overshoot of two broadcasts that cross.
    """
    if rule == OVERWRITE:
        return remote_weight, remote_weight
    if rule == ADD:
        return weight + remote_change, reference + remote_change
    change = weight - reference
    if rule == CANCEL:
        return weight + remote_change - _overlap(change, remote_change), reference + remote_change
    filtered = _overlap(remote_weight - weight, remote_change)
    cancels = (rule == FILTER_CANCEL) & (filtered * change > 0.0)
    return weight + filtered, (weight if cancels else reference) + filtered


@kernel(forceinline=True)
def _overlap(one: float, other: float) -> float:
    """Return the smaller of two moves in one direction, or zero if they are opposed."""
    return min(max(one, min(other, 0.0)), max(other, 0.0))
