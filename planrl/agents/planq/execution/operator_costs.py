"""What each ground operator costs the planner, wherever it starts.

That is what its skill says, or else what its attempts have cost. What a skill cannot see, such as
one locked door among many that look alike, shows as a run of failures, whose waste is added.

A learner is optimistic, so that no operator is written off by bad luck or while it was clumsy. With
n attempts at an operator's class, and k = optimism * log(all attempts), it charges n / (n + k) of
the cost: as if k further attempts had been free. It forgives waste after a while, and expects to
find a way that it lacks in as many steps as it has searched, over 1 + k.
"""

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.execution.executor import PlanExecutor
from planrl.agents.planq.skills.interface import UNKNOWN, Attempt, Context, Skill
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.jit import Bools, Floats, FloatTable, Int32s, Ints, IntTable, Struct, grown, kernel
from planrl.planning.replanning import INFEASIBLE_COST

# Columns of `records`. The means weigh the nth value by n, so that early clumsiness fades.
ATTEMPTS, SUCCESSES, SUCCESS_RATE, MEAN_COST, _FAILED_TRIALS = range(5)
FAILURES_IN_A_ROW, _WASTE, _FAILED_AT, _SEARCHED = range(5, 9)


class Outcomes(Struct):
    records: FloatTable  # by operator
    retired: FloatTable  # by schema: the first four columns, of the operators that are no more
    constants: Constants

    def __init__(self, operator_count: int, schema_count: int, constants: Constants) -> None:
        records, retired = np.zeros((operator_count, 9)), np.zeros((schema_count, 4))
        super().__init__(records=records, retired=retired, constants=constants)


@kernel
def _retire(outcomes: Outcomes, operator: int, schema: int) -> None:
    """Add an operator's record to its schema's, and clear it."""
    record, total = outcomes.records[operator], outcomes.retired[schema]
    for count, mean in ((ATTEMPTS, SUCCESS_RATE), (SUCCESSES, MEAN_COST)):
        total[count] += record[count]
        if record[count]:
            weight = 2.0 * record[count] / (total[count] + record[count])
            total[mean] += (record[mean] - total[mean]) * weight
    for column in range(len(record)):
        record[column] = 0.0


@kernel
def _retire_users(
    outcomes: Outcomes, arguments: IntTable, schemas: Int32s, objects: Ints, learned_as: Ints
) -> bool:
    """Make strangers of the operators that were tried on these objects. Tell if there were any."""
    found = False
    for operator, schema in enumerate(schemas):
        if outcomes.records[operator, ATTEMPTS]:
            for argument in arguments[operator]:
                for other in objects:
                    if argument == other:
                        _retire(outcomes, operator, int(schema))
                        learned_as[operator], found = len(schemas) + schema, True
    return found


@kernel(forceinline=True)
def record_outcome(
    outcomes: Outcomes, attempt: Attempt, succeeded: bool, truncated: bool, now: int
) -> None:
    """Take in an attempt that has ended. A time limit is its fault past twice its mean cost."""
    record = outcomes.records[attempt.operator]
    if truncated and attempt.cost <= 2 * record[MEAN_COST]:
        return
    record[ATTEMPTS] += 1.0
    record[SUCCESS_RATE] += (succeeded - record[SUCCESS_RATE]) * 2.0 / (record[ATTEMPTS] + 1.0)
    if succeeded:
        record[SUCCESSES] += 1.0
        record[MEAN_COST] += (attempt.cost - record[MEAN_COST]) * 2.0 / (record[SUCCESSES] + 1.0)
        for column in range(_FAILED_TRIALS, len(record)):
            record[column] = 0.0
    elif attempt.began_searching:
        record[_SEARCHED] += attempt.cost
    elif attempt.waste == 0:
        record[_FAILED_TRIALS] += 1.0
    else:
        record[FAILURES_IN_A_ROW], record[_FAILED_TRIALS] = record[FAILURES_IN_A_ROW] + 1.0, 0.0
        record[_WASTE], record[_FAILED_AT] = record[_WASTE] + attempt.waste, now


@kernel(forceinline=True)
def set_terms(outcomes: Outcomes, attempt: Attempt) -> None:
    """Give a new attempt time enough for its operator, and say whether it may explore.

    Trials say nothing of an operator, so after a run of failed ones it must take its best way.
    """
    record, overrun = outcomes.records[attempt.operator], outcomes.constants.overrun
    attempt.may_explore = record[_FAILED_TRIALS] < overrun
    attempt.deadline = max(attempt.deadline, int(min(overrun * record[MEAN_COST], 1e9)))


class Prices(Struct):
    """A row for each operator, and then one for a stranger of each schema: see `learned_as`.

    A skill's cost c is charged as trust * c, or `no_way`, plus the surcharge.
    """

    usual: Floats
    trust: Floats
    surcharges: Floats
    classes: Ints
    instant: Bools  # whether its effects can be expected to hold when its turn comes
    no_way: Floats

    def totals(self) -> Floats:
        known = self.usual < np.inf
        return (
            np.where(known, self.trust * np.where(known, self.usual, 0), self.no_way)
            + self.surcharges
        )

    def for_planner(self) -> Floats:
        """Return whole steps, since noise in the fractions would bend straight plans to zigzags."""
        totals = self.totals()
        return np.where(totals < 1, totals, np.rint(totals))


@kernel(forceinline=True)
def charge(prices: Prices, row: int, cost: float) -> float:
    cost = prices.trust[row] * cost if cost < np.inf else prices.no_way[row]
    return float(cost + prices.surcharges[row])


class OperatorCosts:
    def __init__(self, context: Context, skills: list[Skill], executor: PlanExecutor) -> None:
        self._context, self._skills, self._executor = context, skills, executor
        operators = context.operators
        self.outcomes = Outcomes(len(operators.schemas), len(operators.names), context.constants)

    def reground(self, renumbering: Renumbering) -> None:
        outcomes, schemas = self.outcomes, renumbering.old.schemas
        tried = np.flatnonzero(outcomes.records[:, ATTEMPTS])
        for operator in tried[renumbering.renumber(tried) == ABSENT].tolist():
            _retire(outcomes, operator, int(schemas[operator]))
        outcomes.records = renumbering.carry(outcomes.records)
        outcomes.retired = renumbering.schemas.carry(outcomes.retired)

    def forget(self, slots: list[str]) -> bool:
        """Take in that these slots hold other objects. Return whether any price has changed."""
        operators, learned_as = self._context.operators, self._executor.symbolic.learned_as
        objects = np.array([operators.object_ids[slot] for slot in slots])
        return _retire_users(
            self.outcomes, operators.arguments, operators.schemas, objects, learned_as
        )

    def write(self, prices: Prices, final: bool) -> None:
        """Bring `prices` up to date. `final` ones are for acting, and have no optimism."""
        operators, constants = self._context.operators, self._context.constants
        schemas, records = self._rows()
        usual, classes = self._from_skills(final)
        retired = self.outcomes.retired[:, ATTEMPTS]
        attempts = records[:, ATTEMPTS]
        usual[usual == UNKNOWN] = np.inf
        untried = (attempts == 0) & (usual == np.inf)
        prices.instant = instant = self._executor.skipped[schemas] & untried
        prices.usual, prices.classes = np.where(instant, 0.0, usual), classes
        # One failure may be bad luck.
        waste = records[:, _WASTE] * (records[:, FAILURES_IN_A_ROW] > 1)
        if final:
            prices.trust, prices.no_way = np.ones(len(usual)), np.full(len(usual), INFEASIBLE_COST)
        else:
            all_attempts = attempts.sum() + retired.sum()
            free = constants.optimism * np.log(2.0 + all_attempts) + constants.tolerance
            tried = np.bincount(classes, attempts, len(classes))[classes] + retired[schemas]
            prices.trust = tried / (tried + free)
            prices.no_way = records[:, _SEARCHED] / (1.0 + free) + constants.patience * prices.trust
            since_failure = self._context.agent.simulator.steps - records[:, _FAILED_AT]
            waste *= since_failure < constants.patience * waste
        # Costs that the PDDL declares say what the rewards do not, and so are added.
        declared = operators.declared_costs * operators.problem.minimises_cost
        prices.surcharges = waste + grown(declared, len(waste))

    def distrusted(self) -> Bools:
        """Tell by operator whether it has no known way, or its latest attempts have failed."""
        failures = self.outcomes.records[:, FAILURES_IN_A_ROW]
        return np.asarray((self._from_skills(True)[0][: len(failures)] == np.inf) | (failures > 1))

    def _rows(self) -> tuple[Ints, FloatTable]:
        """Return the schema and the record of each row of the prices."""
        operators = self._context.operators
        schemas: Ints = np.concatenate([operators.schemas, np.arange(len(operators.names))])
        return schemas, grown(self.outcomes.records, len(schemas))

    def _from_skills(self, final: bool) -> tuple[Floats, Ints]:
        operators, (schemas, records) = self._context.operators, self._rows()
        count = len(operators.schemas)
        usual, classes = np.zeros(len(schemas)), np.arange(len(schemas))
        for skill in self._skills:
            rows = np.flatnonzero(np.isin(operators.names, skill.names)[schemas])
            if said := skill.usual_costs(final):
                own, strangers = rows[rows < count], rows[rows >= count]
                usual[own], classes[own] = said[0][own], said[1][own]
                usual[strangers] = _means(usual[own], schemas[own], len(operators.names), UNKNOWN)[
                    strangers - count
                ]
            else:
                usual[rows] = self._measure(records[rows], schemas[rows])
        return usual, classes

    def _measure(self, records: FloatTable, schemas: Ints) -> Floats:
        """Price one skill's operators by their attempts, and those with none at the mean."""
        retired = self.outcomes.retired
        both = np.vstack([records[:, : retired.shape[1]], retired])
        with np.errstate(divide="ignore"):
            costs = both[:, MEAN_COST] - self._context.scale.horizon * np.log(both[:, SUCCESS_RATE])
        means = _means(costs, np.append(schemas, np.arange(len(retired))), len(retired), 1.0)
        return np.where(records[:, ATTEMPTS] > 0, costs[: len(records)], means[schemas])


def _means(costs: Floats, schemas: Ints, schema_count: int, default: float) -> Floats:
    """Return by schema the mean of the costs that are known and finite."""
    known = (costs != UNKNOWN) & (costs < np.inf)
    counts = np.bincount(schemas[known], minlength=schema_count)
    totals = np.bincount(schemas[known], costs[known], schema_count)
    return np.where(counts > 0, totals / np.maximum(counts, 1), default)
