"""The merge rules: arithmetic on one weight, with no agent or transport in sight.

Notation, after Grounds (2007): an agent holds a `weight`, and a `reference`, the value that it last
knew the group to hold. Its `change` is weight - reference.

A synchronous rule must not care in what order the agents' changes meet, so that it can be computed
along a tree. Each keeps a summary of up to three statistics, which are added or compared:
`lift` turns one agent's change into a summary, `fold` combines several summaries into one, and
`finalize` turns the summary of all the agents back into a change.
"""

import math

import numpy as np

from planrl.jit import Floats, FloatTable, Int32s, Ints, kernel

# The statistics: sum of importance * change, sum of importance, least change, greatest change.
TOTAL, IMPORTANCE, LOWEST, HIGHEST = range(4)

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
    MIN: (LOWEST, IMPORTANCE),
    MAX: (HIGHEST, IMPORTANCE),
    GROUP_MEAN: (TOTAL,),
    VISIT_COUNT: (TOTAL, IMPORTANCE),
    SUM: (TOTAL,),
    CAPPED_SUM: (TOTAL, LOWEST, HIGHEST),
    LARGEST: (LOWEST, HIGHEST),
    MEAN: (TOTAL, IMPORTANCE),
    WEIGHTED_MEAN: (TOTAL, IMPORTANCE),
}

ADD, CANCEL, FILTER, FILTER_CANCEL, COMPOSE, OVERWRITE = range(6)
UPDATE_RULES = {
    "add": ADD,
    "cancel": CANCEL,
    "filter": FILTER,
    "filter-cancel": FILTER_CANCEL,
    "compose": COMPOSE,
}

# The drift is a running mean over about this many broadcasts.
_DRIFT_MEMORY = 4.0

# A trace can change a weight that was not visited. Such a change counts for nothing beside a real
# visit, but where nobody visited, the changes are averaged and all still leave with one weight.
_GHOST_VISIT = 2.0**-60


@kernel(forceinline=True)
def lift(rule: int, statistic: int, change: float, visits: float) -> float:
    """Return one statistic of a single agent's change."""
    if statistic >= LOWEST:
        return change
    importance = _importance(rule, change, visits)
    return importance * change if statistic == TOTAL else importance


@kernel(forceinline=True)
def _importance(rule: int, change: float, visits: float) -> float:
    """Return n in the weighted mean sum(n * change) / sum(n).

    That is the formula of visit-count (Grounds 4.4.4), and of the mean and weighted-mean
    combinations (5.3). They differ only in n.
    """
    if rule == VISIT_COUNT:
        return visits + _GHOST_VISIT
    return abs(change) if rule == WEIGHTED_MEAN else 1.0


@kernel(forceinline=True)
def accumulate(statistic: int, one: float, other: float) -> float:
    """Return the statistic of two sets of agents together."""
    if statistic < LOWEST:
        return one + other
    return min(one, other) if statistic == LOWEST else max(one, other)


@kernel(forceinline=True)
def neutral(statistic: int) -> float:
    """Return the statistic of no agent at all."""
    return 0.0 if statistic < LOWEST else np.inf if statistic == LOWEST else -np.inf


@kernel(forceinline=True)
def finalize(rule: int, summary: Floats | tuple[float, float, float], agents: int) -> float:
    """Return the group's change, from the rule's `STATISTICS` over the agents that sent one.

    Merge functions: Grounds 4.4, where an agent that sent nothing has a change of zero.
    Combination functions: Grounds 5.3, over the changes sent.
    """
    if rule in (VISIT_COUNT, MEAN, WEIGHTED_MEAN):
        weighted_changes, importance = summary[0], summary[1]
        return float(weighted_changes / (importance + (importance == 0.0)))  # 0 if nobody sent one
    if rule == SUM:
        return float(summary[0])
    if rule == GROUP_MEAN:
        return float(summary[0]) / agents
    if rule == CAPPED_SUM:
        total, lowest, highest = summary[0], summary[1], summary[2]
        return float(min(max(total, lowest), highest))
    if rule == LARGEST:
        lowest, highest = summary[0], summary[1]
        return float(lowest if -lowest > highest else highest)
    extreme, senders = float(summary[0]), summary[1]
    if senders == agents:
        return extreme
    return min(extreme, 0.0) if rule == MIN else max(extreme, 0.0)


@kernel(forceinline=True)
def adopt(
    rule: int, weight: float, reference: float, change: float, limit: float
) -> tuple[float, float]:
    """Return (weight, reference) after a merge. Max leaves own weights up to the `limit` alone."""
    merged = reference + change
    return (weight if (rule == MAX) & (merged <= limit) else merged), merged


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
        else:
            statistic = statistics[column - key_width]
            result[:] = neutral(statistic)
            for row, target in enumerate(targets):
                result[target] = accumulate(statistic, result[target], source[row])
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
def compose(
    weight: float, reference: float, remote_change: float, remote_weight: float, retained: float
) -> tuple[float, float]:
    """Return (weight, reference) after a broadcast, as if its change had come before this agent's.

    This agent's updates would then have left the share `retained` of that change beside their own.
    So small steps add up, and an agent that has arrived at its target stays there. The result is
    never short of the sender's weight. With nothing retained this is cancel, and with all, add.

    As in filter, the reference moves no further than to the sender's weight, in case of crossing.
    """
    news = _overlap(remote_weight - reference, remote_change)
    found_twice = _overlap(weight - reference, (1.0 - retained) * news)
    return weight + news - found_twice, reference + news


@kernel(forceinline=True)
def retention(step_size: float, visits: float, drift: float, agents: int) -> float:
    """Return the share of an earlier change to a weight that is left after `visits` to it.

    Steps towards a fixed target leave (1 - step_size)^visits. Composed by that share, no number of
    agents can pass the furthest of their targets. But the targets are made of other weights, so
    while the whole table drifts one way they recede, and more visits undo no more than the first.
    That part is divided among the senders, so that if the targets stop after all, the group moves
    less than twice as far as it should, and the error still shrinks.
    """
    after_one = max(1.0 - step_size, 1e-300)
    after_all = math.exp(visits * math.log(after_one))  # three times as fast as a power
    return after_all + (1.0 - after_all) * after_one * abs(drift) / (agents - 1)


@kernel(forceinline=True)
def follow_drift(drift: float, changes: Floats) -> float:
    """Return the running mean of sum(change) / sum(|change|), after a broadcast of `changes`.

    It is near 1 or -1 while the weights all move one way. Noise and oscillation cancel out in it.
    """
    net = gross = 0.0
    for change in changes:
        net, gross = net + change, gross + abs(change)
    return drift + (net / gross - drift) / _DRIFT_MEMORY if gross else drift


@kernel(forceinline=True)
def _overlap(one: float, other: float) -> float:
    """Return the smaller of two moves in one direction, or zero if they are opposed."""
    return min(max(one, min(other, 0.0)), max(other, 0.0))
