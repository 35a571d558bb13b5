"""The merge rules: arithmetic on one weight, with no agent or transport in sight.

Notation, after Grounds (2007): an agent holds a `weight`, and a `reference`, the value that it last
knew the group to hold. Its `change` is weight - reference.

A synchronous rule must not care in what order the agents' changes meet, so that it can be computed
along a tree. Each keeps a summary of up to three statistics, which are added or compared:
`lift` makes one agent's, `fold` combines several, and `finalize` turns that of all into a change.
"""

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

# After this many visits a weight is taken to have reached its target. 10 does about as well.
_VISITS_TO_ARRIVE = 30.0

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
def finalize(rule: int, summary: Floats, agents: int) -> float:
    """Return the group's change, from the rule's `STATISTICS` over the agents that sent one.

    Merge functions: Grounds 4.4, where an agent that sent nothing has a change of zero.
    Combination functions: Grounds 5.3, over the changes sent.
    """
    if rule in (VISIT_COUNT, MEAN, WEIGHTED_MEAN):
        weighted_changes, importance = summary[0], summary[1]
        return float(weighted_changes / importance)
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
def compose(
    weight: float,
    reference: float,
    remote_change: float,
    remote_weight: float,
    visits: float,
    agents: int,
) -> tuple[float, float]:
    """Return (weight, reference) after a broadcast, as if one agent had made both changes.

    A change from few `visits` is a step towards a distant target, and two such steps add up. One
    from many has arrived, and adding would overshoot. So of the overlap of the two changes, the
    share 1 - visits / 30 counts twice. Beyond two agents that share is halved, so that any number
    of equal changes add up to at most 1 + 1/2 + 1/4 + ... = 2 times one of them.

    That assumes a small step size. Q-learning's maximum keeps any overshoot, so this is no default.
    As in filter, the reference moves no further than to the sender's weight, in case of crossing.
    """
    news = _overlap(remote_weight - reference, remote_change)
    twice = max(0.0, 1.0 - visits / _VISITS_TO_ARRIVE) * (1.0 if agents == 2 else 0.5)
    return weight + news - (1.0 - twice) * _overlap(weight - reference, news), reference + news


@kernel(forceinline=True)
def _overlap(one: float, other: float) -> float:
    """Return the smaller of two moves in one direction, or zero if they are opposed."""
    return min(max(one, min(other, 0.0)), max(other, 0.0))
