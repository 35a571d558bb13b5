"""What each ground operator costs the planner, wherever it starts.

That is what its skill says, or else what its attempts have cost. What a skill cannot see, such as
one locked door among many that look alike, shows as a run of failures that is far longer than those
before its successes. The waste of that run is added, over the longest run that luck explains.

A learner is optimistic, so that no operator is written off by bad luck or while it was clumsy. With
n attempts at an operator's class, and k = optimism * log(all attempts), it charges n / (n + k) of
the cost: as if k further attempts had been free. It forgives waste after a while, and expects to
find a way that it lacks in as many steps as it has searched, over 1 + k.
"""

import numpy as np
from numpy.typing import NDArray

from planrl.agents.planq.execution.executor import LONGEST_ATTEMPT, PlanExecutor
from planrl.agents.planq.execution.outcomes import (
    ATTEMPTS,
    FAILED_AT,
    FAILURES_IN_A_ROW,
    FATAL_SHARE,
    MEAN_COST,
    MEAN_RUN,
    SEARCHED,
    SUCCESSES,
    WASTE,
    Outcomes,
    expected_costs,
    retire_users,
)
from planrl.agents.planq.skills.interface import UNKNOWN, Context, Skill
from planrl.jit import Bools, Floats, FloatTable, Ints, Struct, kernel, resized
from planrl.jit.arrays import Scalar
from planrl.planning.replanning import INFEASIBLE_COST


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
    deadlines: Floats  # the steps after which an actor looks for another way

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


@kernel
def cost_of_way_back(prices: Prices, executor: PlanExecutor, operator: int) -> float:
    """Return what the plan usually costs before it tries `operator` again, if it ever does."""
    plan, total = executor.plan, 0.0
    for step in plan.steps[plan.position : plan.length]:
        if step == operator:
            return total
        usual = prices.usual[executor.symbolic.learned_as[step]]
        total += usual if usual < np.inf else 0.0
    return 0.0


class OperatorCosts:
    def __init__(self, context: Context, skills: list[Skill], executor: PlanExecutor) -> None:
        self._context, self._skills, self._executor = context, skills, executor
        operators = context.operators
        self.outcomes = Outcomes(len(operators.schemas), len(operators.names), context.constants)

    def forget(self, slots: list[str]) -> bool:
        """Take in that these slots hold other objects. Return whether any price has changed."""
        operators, rows = self._context.operators, self._executor.symbolic.learned_as
        objects = np.array([operators.object_ids[slot] for slot in slots])
        return retire_users(self.outcomes, operators.arguments, operators.schemas, objects, rows)

    def write(self, prices: Prices, final: bool) -> None:
        """Bring `prices` up to date. `final` ones are for acting, and have no optimism."""
        operators, constants = self._context.operators, self._context.constants
        ledger = _Ledger(self.outcomes, self._context, final)
        schemas, attempts, waste = ledger.schemas, ledger.column(ATTEMPTS), ledger.waste()
        usual, classes = self._from_skills(ledger, final)
        usual[usual == UNKNOWN] = np.inf
        untried = (attempts == 0) & (usual == np.inf)
        prices.instant = instant = self._executor.skipped[schemas] & untried
        prices.usual, prices.classes = np.where(instant, 0.0, usual), classes
        trust = ledger.retry_discounts(usual)
        if final:
            prices.trust, prices.no_way = trust, np.full(len(usual), INFEASIBLE_COST)
            means = ledger.own_or_pooled(MEAN_COST)
            limits = constants.patience + constants.overrun * means
            prices.deadlines = np.where(means > 0, limits, LONGEST_ATTEMPT)
        else:
            retired, free = self.outcomes.retired[:, ATTEMPTS], ledger.free
            tried = np.bincount(classes, attempts, len(classes))[classes] + retired[schemas]
            share = tried / (tried + free)
            prices.trust = trust * share
            prices.no_way = ledger.column(SEARCHED) / (1.0 + free) + constants.patience * share
            since_failure = self._context.agent.simulator.steps - ledger.column(FAILED_AT)
            waste *= since_failure < constants.patience * waste
        # Costs that the PDDL declares say what the rewards do not, and so are added.
        declared = operators.declared_costs * operators.problem.minimises_cost
        prices.surcharges = waste + resized(declared, len(waste))

    def distrusted(self) -> Bools:
        """Tell by operator whether it has no known way, or its latest attempts have failed."""
        ledger = _Ledger(self.outcomes, self._context, True)
        has_no_way = self._from_skills(ledger, True)[0] == np.inf
        return np.asarray(has_no_way | ledger.is_out_of_luck())[: len(self.outcomes.records)]

    def _from_skills(self, ledger: "_Ledger", final: bool) -> tuple[Floats, Ints]:
        operators, schemas = self._context.operators, ledger.schemas
        count = len(operators.schemas)
        usual, classes = np.zeros(len(schemas)), np.arange(len(schemas))
        for skill in self._skills:
            serves = np.array([name in skill.names for name in operators.names], np.bool_)[schemas]
            if said := skill.usual_costs(final):
                own, strangers = np.flatnonzero(serves[:count]), np.flatnonzero(serves[count:])
                usual[own], classes[own] = said[0][own], said[1][own]
                means = _means(usual[own], schemas[own], len(operators.names), UNKNOWN)
                usual[count + strangers] = means[strangers]
            else:
                usual[serves] = ledger.measured_costs()[serves]
        return usual, classes


class _Ledger:
    """The records by row of the prices. Only those of the few that were tried are worked on."""

    def __init__(self, outcomes: Outcomes, context: Context, final: bool) -> None:
        operators, self._overrun = context.operators, context.constants.overrun
        self._horizon, self._retired = context.scale.horizon, outcomes.retired
        self.schemas: Ints = np.concatenate([operators.schemas, np.arange(len(operators.names))])
        self._tried = np.flatnonzero(outcomes.records[:, ATTEMPTS])
        self._records: FloatTable = outcomes.records[self._tried]
        self._pooled = outcomes.by_schema(operators.schemas)
        free = context.constants.optimism * np.log(2.0 + self._pooled[:, ATTEMPTS].sum())
        self.free: float = 0.0 if final else free + context.constants.tolerance

    def column(self, column: int) -> Floats:
        return self._spread(self._records[:, column], np.zeros(len(self._pooled)))

    def own_or_pooled(self, column: int) -> Floats:
        """Return a mean over each operator's successes, or over its schema's if it has none."""
        records, pooled = self._records, self._pooled[:, column]
        own = np.where(records[:, SUCCESSES], records[:, column], pooled[self.schemas[self._tried]])
        return self._spread(own, pooled)

    def is_out_of_luck(self) -> Bools:
        return self.column(FAILURES_IN_A_ROW) > self._longest_runs()

    def waste(self) -> Floats:
        longest = self._longest_runs()
        return self.column(WASTE) / longest * (self.column(FAILURES_IN_A_ROW) > longest)

    def _longest_runs(self) -> Floats:
        """One failure may be bad luck. The longest of n runs is about log(n) times their mean."""
        times: Floats = self._overrun + np.log1p(self._pooled[self.schemas, SUCCESSES])
        return 1.0 + times * self.own_or_pooled(MEAN_RUN)

    def measured_costs(self) -> Floats:
        """Price operators by their attempts, and those with none at their schema's mean."""
        schemas, count = self.schemas[self._tried], len(self._pooled)
        costs = expected_costs(self._records, self._pooled[schemas], self._horizon, self.free)
        past = expected_costs(self._retired, self._retired, self._horizon, self.free)
        means = _means(np.append(costs, past), np.append(schemas, np.arange(count)), count, 1.0)
        return self._spread(costs, means)

    def retry_discounts(self, usual: Floats) -> Floats:
        """A skill takes every failure for fatal. Return the share of its cost that retries take."""
        discounts, records = np.ones(len(usual)), self._records
        is_retried = (records[:, MEAN_RUN] > 0) | (records[:, FAILURES_IN_A_ROW] > 0)
        is_retried &= records[:, FATAL_SHARE] < 0.5
        past = (self._retired[:, MEAN_RUN] > 0) & (self._retired[:, FATAL_SHARE] < 0.5)
        if is_retried.any() or past.any():
            measured = self.measured_costs()
            is_lower = self._spread(is_retried, past) & (measured < usual) & (usual < np.inf)
            is_lower &= self._pooled[self.schemas, SUCCESSES] > 0
            np.divide(measured, usual, out=discounts, where=is_lower)
        return discounts

    def _spread(self, tried: NDArray[Scalar], by_schema: NDArray[Scalar]) -> NDArray[Scalar]:
        values = by_schema[self.schemas]
        values[self._tried] = tried
        return values


def _means(costs: Floats, schemas: Ints, schema_count: int, default: float) -> Floats:
    """Return by schema the mean of the costs that are known and finite."""
    known = (costs != UNKNOWN) & (costs < np.inf)
    counts = np.bincount(schemas[known], minlength=schema_count)
    totals = np.bincount(schemas[known], costs[known], schema_count)
    return np.where(counts > 0, totals / np.maximum(counts, 1), default)
