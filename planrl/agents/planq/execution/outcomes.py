"""The record of each ground operator's attempts, and what it says that the operator costs.

A failure that ends the episode, or leads to a dead end, is *fatal*. Any other costs its own steps
and those of the way back to where the operator can be tried again.
"""

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.recency import recent_mean
from planrl.agents.planq.skills.interface import Attempt
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.jit import Floats, FloatTable, Int32s, Ints, IntTable, Struct, kernel
from planrl.planning.search.states import wide

# Columns of `records`: three counts, and then means over each. The run is that of the failures in
# a row before a success.
ATTEMPTS, SUCCESSES, FAILURES, SUCCESS_RATE, MEAN_COST, MEAN_RUN, FATAL_SHARE, _SETBACK = range(8)
# These are since the last success.
_FAILED_TRIALS, FAILURES_IN_A_ROW, WASTE, FAILED_AT, SEARCHED = range(8, 13)

_COUNT_OF = ATTEMPTS, SUCCESSES, SUCCESSES, FAILURES, FAILURES  # by mean


class Outcomes(Struct):
    records: FloatTable  # by operator
    retired: FloatTable  # by schema: the counts and means of the operators that are no more
    constants: Constants

    def __init__(self, operator_count: int, schema_count: int, constants: Constants) -> None:
        super().__init__(
            records=np.zeros((operator_count, SEARCHED + 1)),
            retired=np.zeros((schema_count, _FAILED_TRIALS)),
            constants=constants,
        )

    def reground(self, renumbering: Renumbering) -> None:
        tried = np.flatnonzero(self.records[:, ATTEMPTS])
        for operator in tried[renumbering.renumber(tried) == ABSENT].tolist():
            _retire(self, operator, int(renumbering.old.schemas[operator]))
        self.records = renumbering.carry(self.records)
        self.retired = renumbering.schemas.carry(self.retired)

    def by_schema(self, schemas: Int32s) -> FloatTable:
        """Return the counts and means of all each schema's operators, past and present."""
        tried = np.flatnonzero(self.records[:, ATTEMPTS])
        records = np.vstack([self.records[tried, :_FAILED_TRIALS], self.retired])
        records[:, SUCCESS_RATE:] *= records[:, _COUNT_OF]
        totals = records[len(tried) :]
        np.add.at(totals, schemas[tried], records[: len(tried)])
        totals[:, SUCCESS_RATE:] /= np.maximum(totals[:, _COUNT_OF], 1.0)
        return totals


def expected_costs(records: FloatTable, pooled: FloatTable, horizon: float, free: float) -> Floats:
    """Return what it costs to try until an operator succeeds, with the risk of a fatal failure.

    `pooled` has the row of each record's schema. An operator that has never succeeded is given one
    more attempt at its schema's rate, so that bad luck does not write it off. Retries
    are counted as if `free` further attempts had succeeded.
    """
    is_proven = records[:, SUCCESSES] > 0
    hope = pooled[:, SUCCESS_RATE] / (1.0 + records[:, ATTEMPTS])
    success = np.where(is_proven, records[:, SUCCESS_RATE], hope)
    retry = (1.0 - success) * (1.0 - records[:, FATAL_SHARE])
    with np.errstate(divide="ignore", invalid="ignore"):
        retries = retry / (1.0 - retry + free / np.maximum(records[:, ATTEMPTS], 1.0))
        chance = success / (1.0 - retry)
        costs = retries * records[:, _SETBACK] - horizon * np.log(np.minimum(chance, 1.0))
    costs += np.where(is_proven, records[:, MEAN_COST], pooled[:, MEAN_COST])
    return np.where(success > 0, costs, np.inf)


@kernel(forceinline=True)
def record_outcome(
    outcomes: Outcomes, attempt: Attempt, succeeded: bool, truncated: bool, now: int
) -> bool:
    """Take in an attempt that has ended, and return whether it counts as a failure.

    A time limit is its fault past twice its mean cost.
    """
    record = outcomes.records[attempt.operator]
    if truncated and attempt.cost <= 2 * record[MEAN_COST]:
        return False
    record[ATTEMPTS] += 1.0
    record[SUCCESS_RATE] = recent_mean(record[SUCCESS_RATE], 1.0 * succeeded, record[ATTEMPTS], 1.0)
    if succeeded:
        record[SUCCESSES] += 1.0
        for mean, value in ((MEAN_COST, attempt.cost), (MEAN_RUN, record[FAILURES_IN_A_ROW])):
            record[mean] = recent_mean(record[mean], value, record[SUCCESSES], 1.0)
        for column in range(_FAILED_TRIALS, len(record)):
            record[column] = 0.0
    elif attempt.began_searching:
        record[SEARCHED] += attempt.cost
    elif attempt.waste == 0:
        record[_FAILED_TRIALS] += 1.0
    else:
        record[FAILURES_IN_A_ROW], record[_FAILED_TRIALS] = record[FAILURES_IN_A_ROW] + 1.0, 0.0
        record[WASTE], record[FAILED_AT] = record[WASTE] + attempt.waste, now
    return not succeeded


@kernel(forceinline=True)
def record_setback(outcomes: Outcomes, operator: int, cost: float, fatal: bool) -> None:
    """Take in what a failure has cost, once the next plan is known."""
    record = outcomes.records[operator]
    record[FAILURES] += 1.0
    for mean, value in ((_SETBACK, cost), (FATAL_SHARE, 1.0 * fatal)):
        record[mean] = recent_mean(record[mean], value, record[FAILURES], 1.0)


@kernel(forceinline=True)
def set_limits(outcomes: Outcomes, attempt: Attempt) -> None:
    """Give a new attempt time enough for its operator, and say whether it may explore.

    Trials say nothing of an operator, so after a run of failed ones it must take its best way.
    """
    record, constants = outcomes.records[attempt.operator], outcomes.constants
    attempt.may_explore &= record[_FAILED_TRIALS] < constants.failed_trials
    attempt.deadline = max(attempt.deadline, int(min(constants.overrun * record[MEAN_COST], 1e9)))


@kernel
def _retire(outcomes: Outcomes, operator: int, schema: int) -> None:
    """Add an operator's record to its schema's, and clear it."""
    record, total = outcomes.records[operator], outcomes.retired[schema]
    for count in range(SUCCESS_RATE):
        total[count] += record[count]
    for offset, count in enumerate(_COUNT_OF):
        if record[count]:
            mean = SUCCESS_RATE + offset
            total[mean] = recent_mean(total[mean], record[mean], total[count], record[count])
    for column in range(len(record)):
        record[column] = 0.0


@kernel
def retire_users(
    outcomes: Outcomes, arguments: IntTable, schemas: Int32s, objects: Ints, learned_as: Ints
) -> bool:
    """Make strangers of the operators that were tried on these objects. Tell if there were any."""
    found = False
    for operator, schema in enumerate(schemas):
        if outcomes.records[operator, ATTEMPTS]:
            for argument in arguments[operator]:
                for other in objects:
                    if argument == other:
                        _retire(outcomes, operator, wide(schema))
                        learned_as[operator], found = len(schemas) + schema, True
    return found
