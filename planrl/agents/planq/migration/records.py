"""Converts the old rows of counts and means, by operator, into records of exits."""

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.planq.attempts import ACHIEVED, DEAD_END, ENDINGS, SUCCESS_STEPS, TERMINATED
from planrl.agents.planq.execution.prices import key_of
from planrl.agents.planq.execution.records import Record, Records
from planrl.agents.planq.symbols.events import DEATH, NOTHING, SUCCESS
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.jit import Floats, FloatTable, Ints

# Columns of a row: three counts, and then means. A run is the failures in a row before a success.
_ATTEMPTS, _SUCCESSES, _FAILURES, _RATE, _COST, _RUN, _FATAL_SHARE, _FAILURE_COST = range(8)
_COUNT_OF_MEAN = _ATTEMPTS, _SUCCESSES, _SUCCESSES, _FAILURES, _FAILURES
# These are since the last success, and a schema's row lacks them.
_FAILED_TRIALS, _FAILURES_IN_A_ROW, _WASTE, _FAILED_AT, _SEARCHED = range(8, 13)
# Waste was charged after a run of failures this many times the mean, plus log(successes) times.
_UNLUCKY_RUNS = 5


def load_records(records: Records, observer: Observer, saved: Arrays) -> None:
    """Fill a new agent's records. Of another task, only those of operators that had gone remain."""
    operators, rows = observer.operators, _rows(saved.within("task"))
    if _is_same_task(saved, operators, rows):
        for operator in np.flatnonzero(rows[:, _ATTEMPTS] >= 1).tolist():
            records[key_of(observer, operator)] = _record(rows[operator])
    for key, row in zip(operators.schema_keys.tolist(), _by_schema(saved, operators), strict=True):
        if row[_ATTEMPTS] >= 1:
            records[key, None] = _record(row)


def setback_costs(saved: Arrays, operators: Operators) -> Floats | None:
    """Return by schema what a failed attempt cost beyond a successful one.

    Returns None if a failure may be fatal: one has been, or the file does not tell.
    """
    by_schema = _by_schema(saved, operators)
    rows = np.vstack([_rows(saved.within("task")), by_schema])
    overall = _pooled(rows, np.zeros(len(rows), np.int64), 1)[0]
    # The rows' fatal share will not do, since it includes the episodes that ran out of time.
    endings = saved.take("task/endings", np.int64, (None, SUCCESS_STEPS + 1))
    if endings[:, [TERMINATED, DEAD_END]].any() or not overall[_FAILURES]:
        return None
    by_schema[by_schema[:, _FAILURES] == 0] = overall
    return np.maximum(by_schema[:, _FAILURE_COST] - by_schema[:, _COST], 0.0)


def _is_same_task(saved: Arrays, operators: Operators, rows: FloatTable) -> bool:
    key = saved.take("task/key", np.int64).item()
    return (key, len(rows)) == (operators.task_key, len(operators.schemas))


def _by_schema(saved: Arrays, operators: Operators) -> FloatTable:
    count, rows = len(operators.names), _rows(saved.within("task"))
    retired = np.zeros((count, _SEARCHED + 1))
    if saved.format > 1:
        means = saved.take("scope/retired", np.float64, (None, _FAILED_TRIALS), below=np.inf)
        retired[: len(means), :_FAILED_TRIALS] = means[:count]
    if not _is_same_task(saved, operators, rows):
        return retired
    return _pooled(np.vstack([rows, retired]), np.append(operators.schemas, range(count)), count)


def _pooled(rows: FloatTable, groups: Ints, count: int) -> FloatTable:
    """Return the counts and means of each group of rows."""
    totals, means = np.zeros((count, _SEARCHED + 1)), slice(_RATE, _FAILED_TRIALS)
    np.add.at(totals[:, :_RATE], groups, rows[:, :_RATE])
    np.add.at(totals[:, means], groups, rows[:, means] * rows[:, _COUNT_OF_MEAN])
    totals[:, means] /= np.maximum(totals[:, _COUNT_OF_MEAN], 1.0)
    return totals


def _rows(task: Arrays) -> FloatTable:
    if task.format > 1:
        return task.take("records", np.float64, (None, _SEARCHED + 1), below=np.inf)
    endings = task.take("endings", np.int64, (None, SUCCESS_STEPS + 1))
    rows = np.zeros((len(endings), _SEARCHED + 1))
    rows[:, _ATTEMPTS], rows[:, _SUCCESSES] = endings[:, ENDINGS].sum(axis=1), endings[:, ACHIEVED]
    rows[:, _RATE] = endings[:, ACHIEVED] > 0
    rows[:, _COST] = task.take("costs", np.float64, (len(rows),))
    troubles = task.take("troubles", np.float64, (len(rows), 5))
    rows[:, [_SEARCHED, _FAILED_TRIALS, _FAILURES_IN_A_ROW, _WASTE, _FAILED_AT]] = troubles
    return np.maximum(rows, 0.0)


def _record(row: Floats) -> Record:
    """The old means weighed the nth attempt n too."""
    attempts = int(row[_ATTEMPTS])
    total, rate = attempts * (attempts + 1) / 2, min(row[_RATE], 1.0)
    fatal = total * (1 - rate) * min(row[_FATAL_SHARE], 1.0)
    failure_cost = row[_FAILURE_COST] or max((row[_WASTE] + row[_SEARCHED]) / attempts, 1.0)
    exits = {
        SUCCESS: (total * rate, row[_COST]),
        NOTHING: (total * (1 - rate) - fatal, failure_cost),
        DEATH: (fatal, 0.0),
    }
    record = Record(attempts, fatal=float(fatal))
    for event, (weight, cost) in exits.items():
        if weight > 0:
            record.weights[event], record.costs[event] = float(weight), float(weight * cost)
    longest_run = 1 + (_UNLUCKY_RUNS + np.log1p(row[_SUCCESSES])) * row[_RUN]
    if row[_FAILURES_IN_A_ROW] > longest_run:
        record.timeouts, record.wasted_at = int(row[_FAILURES_IN_A_ROW]), int(row[_FAILED_AT])
        record.waste = float(row[_WASTE] / longest_run)
    return record
