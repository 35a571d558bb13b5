"""Improves the planner's plan by what the skills know of the present state and of their endings."""

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.execution.executor import PlanExecutor
from planrl.agents.planq.execution.operator_costs import Prices
from planrl.agents.planq.execution.plan_search import (
    DEPTH,
    ENDING,
    NO_NODE,
    OPERATOR,
    PARENT,
    QUOTED,
    PlanSearch,
    find_cheapest,
)
from planrl.agents.planq.execution.quotes import (
    COUNT,
    Quotes,
    forget_quotes,
    origin_after,
    quote_row,
)
from planrl.agents.planq.skills.interface import ANYWHERE, HERE, UNKNOWN
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import is_active, preconditions_hold
from planrl.jit import Floats, Ints, kernel
from planrl.planning.plans import bring_forward, list_movable

# However long searches have discovered nothing, each step pays for this much of the next.
_LEAST_WORK_PER_STEP = 0.2


class RevisingExecutor(PlanExecutor):
    """An actor searches whenever things are not as it foresaw. A learner must earn its searches."""

    constants: Constants
    finder: PlanSearch
    final: bool
    searchable: bool  # whether the plan is short, and no search has run out of time on it

    # By operator: what the last search chose for it, if `planned_in` is the number of this plan.
    endings: Ints
    foreseen_costs: Floats
    planned_in: Ints
    plans: int

    # Searches cost a learner time, so each one that leads to no discovery doubles the wait.
    searched_at: int
    discoveries_then: int
    work_owed: int
    work_per_step: float

    # A brief search that runs out of work is not tried again on so long a plan for a while.
    too_long: int
    too_long_until: int  # an update of the symbolic state

    def __init__(self, constants: Constants, prices: Prices, final: bool, **fields: object) -> None:
        super().__init__(revise=_revise, constants=constants, final=final, plans=1, **fields)
        self.endings, self.planned_in = np.zeros((2, len(self.skills)), np.int64)
        self.foreseen_costs = np.zeros(len(self.skills))
        self._prepare_search(prices)

    def reground(self, renumbering: Renumbering, skills: Ints) -> None:
        super().reground(renumbering, skills)
        for name in ("endings", "foreseen_costs", "planned_in"):
            setattr(self, name, renumbering.carry(getattr(self, name)))
        self._prepare_search(self.finder.quotes.prices)

    def restart(self) -> None:
        super().restart()
        self.too_long_until, self.searchable, self.plans = 0, False, self.plans + 1

    def _prepare_search(self, prices: Prices) -> None:
        quotes = Quotes(self.policies, self.skills, prices, self.symbolic)
        self.finder = PlanSearch(
            self.symbolic, self.constants, quotes, self.tabu, optimistic=not self.final
        )
        self.plan.reserve(max(self.constants.longest_plan + 1, len(self.plan.steps)))


@kernel
def _revise(executor: RevisingExecutor, is_new: bool) -> int:
    plan, constants = executor.plan, executor.constants
    operator, remaining = int(plan.steps[plan.position]), plan.length - plan.position
    if is_new:
        executor.searchable, executor.plans = (
            remaining <= constants.longest_plan,
            executor.plans + 1,
        )
    is_planned = executor.planned_in[operator] == executor.plans
    if (
        executor.searchable
        and _may_search(executor, remaining)
        and preconditions_hold(executor.symbolic, operator)
    ):
        if is_planned and not executor.symbolic.has_news and _is_as_foreseen(executor, operator):
            return int(executor.endings[operator])
        # While a plan works, no revision makes it longer. So revisions cannot go round in circles.
        _search(executor, constants.longest_plan if is_new else remaining)
        operator = int(plan.steps[plan.position])
        is_planned = executor.planned_in[operator] == executor.plans
    if is_planned:
        return int(executor.endings[operator])
    _cheapest_first(executor)
    return _best_ending(executor) if executor.final else ANYWHERE


@kernel
def _may_search(executor: RevisingExecutor, remaining: int) -> bool:
    if remaining >= executor.too_long and executor.symbolic.updates < executor.too_long_until:
        return False
    if executor.discoveries != executor.discoveries_then:
        executor.discoveries_then = executor.discoveries
        executor.work_per_step = executor.constants.work_per_step
    earned = (executor.now - executor.searched_at) * executor.work_per_step
    return executor.final or earned >= executor.work_owed


@kernel
def _is_as_foreseen(executor: RevisingExecutor, operator: int) -> bool:
    policy = executor.policies[executor.skills[operator]]
    cost = policy.cost(policy, operator, executor.endings[operator])
    return bool(abs(cost - executor.foreseen_costs[operator]) <= executor.constants.tolerance)


@kernel
def _search(executor: RevisingExecutor, longest: int) -> None:
    finder, plan = executor.finder, executor.plan
    if not executor.final:
        forget_quotes(finder.quotes)
    node = find_cheapest(finder, longest)
    executor.searched_at, executor.work_owed = executor.now, finder.work
    executor.work_per_step = max(executor.work_per_step / 2, _LEAST_WORK_PER_STEP)
    executor.plans += 1
    if node == NO_NODE:
        executor.searchable = finder.most_work < executor.constants.most_work
        if executor.searchable:
            executor.too_long = plan.length - plan.position
            executor.too_long_until = executor.symbolic.updates + executor.constants.work_per_step
        return
    plan.position, plan.length = 1, 1 + finder.nodes.steps[node, DEPTH]
    while node:
        step = finder.nodes.steps[node]
        operator = plan.steps[step[DEPTH]] = step[OPERATOR]
        executor.endings[operator], executor.planned_in[operator] = step[ENDING], executor.plans
        executor.foreseen_costs[operator] = finder.nodes.costs[node, QUOTED]
        node = step[PARENT]


@kernel
def _cheapest_first(executor: RevisingExecutor) -> None:
    """Of like steps that could come in any order, begin with the cheapest from here."""
    symbolic, plan = executor.symbolic, executor.plan
    schemas, first = symbolic.operators.schemas, plan.steps[plan.position]
    alike = 0
    for operator in listed(symbolic.applicable):
        alike += schemas[operator] == schemas[first]
    if alike < 2 or not preconditions_hold(symbolic, first):
        return
    policy, best, least = executor.policies[executor.skills[first]], plan.position, np.inf
    count = list_movable(plan, symbolic.holds, listed(symbolic.labeller.goal), schemas)
    for position in plan.movable[:count]:
        operator = plan.steps[position]
        if is_active(symbolic, operator):
            cost = policy.cost(policy, operator, ANYWHERE)
            if cost != UNKNOWN and cost < least:
                best, least = position, cost
    bring_forward(plan, best, plan.position)


@kernel
def _best_ending(executor: RevisingExecutor) -> int:
    """Return the ending of the next operator from which it and the one after it are cheapest."""
    plan, quotes = executor.plan, executor.finder.quotes
    position, rows = plan.position + 1, executor.symbolic.learned_as
    while position < plan.length and quotes.prices.instant[rows[plan.steps[position]]]:
        position += 1
    if position == plan.length:
        return ANYWHERE
    operator, follower = plan.steps[plan.position], plan.steps[position]
    here, best, least = quote_row(quotes, operator, HERE), ANYWHERE, np.inf
    for choice in range(quotes.facts[here, COUNT]):
        ending = quotes.endings[here, choice]
        row = quote_row(quotes, follower, origin_after(quotes, operator, ending))
        usual = quotes.prices.usual[rows[follower]]
        onward = quotes.costs[row, 0] if quotes.facts[row, COUNT] else usual
        if quotes.costs[here, choice] + onward < least - executor.constants.tolerance:
            best, least = ending, quotes.costs[here, choice] + onward
    return int(best)
