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
from planrl.agents.planq.skills.interface import UNKNOWN, Attempt, Context, Skill
from planrl.jit import Bools, Floats, FloatTable, Ints, Struct, kernel
from planrl.planning.replanning import INFEASIBLE_COST

# Columns of `records`. The means weigh the nth value by n, so that early clumsiness fades.
ATTEMPTS, SUCCESSES, SUCCESS_RATE, MEAN_COST, _FAILED_TRIALS = range(5)
FAILURES_IN_A_ROW, _WASTE, _FAILED_AT, _SEARCHED = range(5, 9)


class Outcomes(Struct):
    records: FloatTable  # by operator
    constants: Constants

    def __init__(self, operator_count: int, constants: Constants) -> None:
        super().__init__(records=np.zeros((operator_count, 9)), constants=constants)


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
    """By operator. A skill's cost c is charged as trust * c, or `no_way`, plus the surcharge."""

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
def charge(prices: Prices, operator: int, cost: float) -> float:
    cost = prices.trust[operator] * cost if cost < np.inf else prices.no_way[operator]
    return float(cost + prices.surcharges[operator])


class OperatorCosts:
    def __init__(self, context: Context, skills: list[Skill], skipped: Bools) -> None:
        operators = context.operators
        self._context, self._skipped = context, skipped
        self._skills = [(skill, operators.of_schemas(skill.names)) for skill in skills]
        # Costs that the PDDL declares say what the rewards do not, and so are added.
        self._declared = operators.declared_costs * operators.problem.minimises_cost
        self.outcomes = Outcomes(len(self._declared), context.constants)

    def write(self, prices: Prices, final: bool) -> None:
        """Bring `prices` up to date. `final` ones are for acting, and have no optimism."""
        schemas, constants = self._context.operators.schemas, self._context.constants
        records = self.outcomes.records
        usual, classes = self._from_skills(final)
        attempts = records[:, ATTEMPTS]
        usual[usual == UNKNOWN] = np.inf
        prices.instant = instant = self._skipped[schemas] & (attempts == 0) & (usual == np.inf)
        prices.usual, prices.classes = np.where(instant, 0.0, usual), classes
        # One failure may be bad luck.
        waste = records[:, _WASTE] * (records[:, FAILURES_IN_A_ROW] > 1)
        if final:
            prices.trust, prices.no_way = np.ones(len(usual)), np.full(len(usual), INFEASIBLE_COST)
        else:
            free = constants.optimism * np.log(2.0 + attempts.sum()) + constants.tolerance
            tried = np.bincount(classes, attempts, len(classes))[classes]
            prices.trust = tried / (tried + free)
            prices.no_way = records[:, _SEARCHED] / (1.0 + free) + constants.patience * prices.trust
            since_failure = self._context.agent.simulator.steps - records[:, _FAILED_AT]
            waste *= since_failure < constants.patience * waste
        prices.surcharges = waste + self._declared

    def distrusted(self) -> Bools:
        """Tell by operator whether it has no known way, or its latest attempts have failed."""
        failures = self.outcomes.records[:, FAILURES_IN_A_ROW]
        return np.asarray((self._from_skills(True)[0] == np.inf) | (failures > 1))

    def _from_skills(self, final: bool) -> tuple[Floats, Ints]:
        usual, classes = np.zeros(len(self._declared)), np.arange(len(self._declared))
        for skill, serves in self._skills:
            if said := skill.usual_costs(final):
                usual[serves], classes[serves] = said[0][serves], said[1][serves]
            else:
                usual[serves] = self._measure(serves)
        return usual, classes

    def _measure(self, operators: Bools) -> Floats:
        """Price one skill's operators by their attempts, and those with none at the mean."""
        records = self.outcomes.records[operators]
        with np.errstate(divide="ignore"):
            risk = -self._context.scale.horizon * np.log(records[:, SUCCESS_RATE])
        costs = records[:, MEAN_COST] + risk
        working = costs[costs < np.inf]
        return np.where(records[:, ATTEMPTS] > 0, costs, working.mean() if len(working) else 1.0)
