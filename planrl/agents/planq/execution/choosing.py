"""Chooses the option that is worth the most from the present observation."""

import math

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.corrections import Corrections
from planrl.agents.planq.execution.value_function import Decision, Question, ValueFunction
from planrl.agents.planq.skills.interface import Option
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import is_active
from planrl.agents.symbolic.under_way import operators_under_way
from planrl.jit import entry_point

# The running operator is replaced only by one that is better by this many steps.
_LEAST_GAIN = 10 * TOLERANCE
# An option that knows no way is valued at this share of its success, and so comes last.
_NO_WAY_SHARE = 1e-30


def choose(
    values: ValueFunction, question: Question, corrections: Corrections, running: int
) -> tuple[Decision, Option | None]:
    """Return the options, and the best if there is one. `running` could go on, or is IDLE."""
    decision = values.decide(question)
    is_dead_end = not decision.options and decision.distances.of(question.state) > 0
    if is_dead_end and (resumable := operators_under_way(values.observer.symbolic)):
        decision = values.decide(question._replace(outlasting=resumable))
    best = best_option(values, decision, corrections, running)
    if best is None or _is_doubted(values, decision, best):
        # Only the likely operators were offered, so the others are asked for.
        doubted = [
            each.operator for each in decision.options if _is_doubted(values, decision, each)
        ]
        if doubted:
            hint = question.hint._replace(avoided=tuple(doubted))
            decision = values.decide(question._replace(hint=hint))
            best = best_option(values, decision, corrections, running)
    return decision, best


def best_option(
    values: ValueFunction, decision: Decision, corrections: Corrections, running: int
) -> Option | None:
    usable = [each for each in decision.options if may_run(values.observer, each.operator)]
    if len(usable) < 2:
        return usable[0] if usable else None

    def cost_to_go(option: Option) -> float:
        operator = option.operator
        value = option.factor * values.policy_of(operator).value(operator, option.values)
        value = max(value, _NO_WAY_SHARE * option.values.success, math.ulp(0.0))
        cost = -values.snapshot.horizon * math.log(value)
        cost += corrections.extra_cost(decision.question.state, operator)
        return cost - _LEAST_GAIN if operator == running else cost

    return min(usable, key=cost_to_go)


def may_run(observer: Observer, operator: int) -> bool:
    """Tell whether an operator's invariant holds, if it has one."""
    operators = observer.operators
    has_invariant = operators.has_invariant[operators.schemas[operator]]
    return not has_invariant or entry_point(is_active)(observer.symbolic, operator)


def _is_doubted(values: ValueFunction, decision: Decision, option: Option) -> bool:
    """Tell whether an option cannot run, or knows no way."""
    operator = option.operator
    if not may_run(values.observer, operator):
        return True
    if decision.may_repeat:
        return False
    return values.policy_of(operator).value(operator, option.values) == 0
