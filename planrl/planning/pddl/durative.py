"""Turns a durative action into one step that does the same, given that nothing runs meanwhile.

The state then changes only at the action's start and end. So its later conditions and effects are
regressed through the effects at its start, and those at its end have the last word.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from planrl.planning.notices import notify
from planrl.planning.pddl.arithmetic import linearise
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.logic import (
    FALSE,
    TRUE,
    all_of,
    join,
    negate,
    replace_leaves,
    replace_terms,
)
from planrl.planning.pddl.model import (
    DURATION,
    EQUALS,
    Arithmetic,
    Bound,
    Comparison,
    DurativeAction,
    Expression,
    Formula,
    Junction,
    Literal,
    Number,
    Parameter,
    Problem,
    Quantified,
    Schema,
    TimedEffect,
    Update,
    When,
    compare,
)
from planrl.planning.pddl.regression import Regression, SimpleEffect, setting, simple_effects

# The time between two actions of a plan, and between a duration and a strict bound on it.
SEPARATION = Fraction(1, 100)


def add_durative_action(heading: Schema, action: DurativeAction, problem: Problem) -> Schema:
    """Enter an action in `problem.durative`, and return `heading` with all that it does."""
    duration = _choose_duration(action.bounds)
    early = [
        effect
        for timed in action.effects
        if not timed.at_end
        for effect in simple_effects(
            timed.effect, timed.parameters, join(True, timed.conditions.at_start)
        )
    ]
    regression = Regression(problem, heading, early)
    late = [e for timed in action.effects if timed.at_end for e in _regressed(timed, regression)]
    at_start, over_all, at_end = action.conditions
    later = join(True, map(regression.condition, over_all + at_end))
    if later == FALSE:
        notify(f"action {heading.name} can never be used: its effects at start undo a condition")
    lasting = [condition for condition in over_all if regression.condition(condition) != TRUE]
    problem.durative[heading.name] = action._replace(
        duration=duration, invariant=tuple(with_duration(c, duration) for c in lasting)
    )
    limits = [_meets(duration, bound) for bound in action.bounds]
    condition = with_duration(join(True, [*at_start, later, *limits]), duration)
    effects = _nested(_in_sequence(early, late, regression), duration)
    return heading._replace(preconditions=conjuncts([condition]), effects=effects)


def with_duration(formula: Formula, duration: Expression) -> Formula:
    """Put an expression in the place of ?duration."""

    def number(expression: Expression) -> Expression:
        return replace_terms(expression, lambda term: duration if term == DURATION else term)

    match formula:
        case Comparison(left, right, strict):
            return Comparison(number(left), number(right), strict)
        case Update(target, amount, assigns):
            return Update(target, number(amount), assigns)
        case Junction(conjunctive, parts):
            return Junction(conjunctive, tuple(with_duration(part, duration) for part in parts))
        case Quantified(universal, parameters, body):
            return Quantified(universal, parameters, with_duration(body, duration))
        case When(condition, effect):
            return When(with_duration(condition, duration), with_duration(effect, duration))
    return formula


def always_meets_bounds(action: DurativeAction) -> bool:
    """Tell whether the chosen duration is within the action's bounds, whatever their values."""
    return all(_meets(action.duration, bound) == TRUE for bound in action.bounds)


def _choose_duration(bounds: tuple[Bound, ...]) -> Expression:
    """Return the least duration that is allowed or, with no lower bound above 0, the greatest."""
    lower, upper = ([bound for bound in bounds if bound.symbol[0] == side] for side in "><")
    lower.sort(key=lambda bound: -(_constant(bound.value) or 0))
    upper.sort(key=lambda bound: _constant(bound.value) or 0)
    exact = [bound for bound in bounds if bound.symbol == EQUALS]
    positive = [b for b in lower if (least := _constant(b.value)) is None or least > 0]
    symbol, value = next(iter(exact + positive + upper), Bound(">", 0))
    if symbol.endswith(EQUALS):
        return value
    return Arithmetic("+" if symbol == ">" else "-", (value, SEPARATION))


def _constant(expression: Expression) -> Number | None:
    weights, constant = linearise(expression, {}, {}, ())
    return None if weights else constant


def _meets(duration: Expression, bound: Bound) -> Formula:
    """Return a condition that has no numbers where it can, since fewer planners take those."""
    if duration == bound.value and bound.symbol.endswith(EQUALS):
        return TRUE

    def settled(test: Formula) -> Formula:
        assert isinstance(test, Comparison)
        margin = _constant(Arithmetic("-", (test.left, test.right)))
        if margin is None:
            return test
        return TRUE if margin > 0 or (margin == 0 and not test.strict) else FALSE

    return replace_leaves(compare(bound.symbol, duration, bound.value), settled)


def _regressed(timed: TimedEffect, regression: Regression) -> Iterator[SimpleEffect]:
    """Yield an effect at the end, with its conditions and amounts in terms of the start."""
    at_start, over_all, at_end = timed.conditions
    effects = simple_effects(timed.effect, timed.parameters, join(True, over_all + at_end))
    for parameters, test, change in effects:
        regression.declare(parameters)
        condition = join(True, [*at_start, regression.condition(test)])
        if isinstance(change, Literal):
            yield SimpleEffect(parameters, condition, change)
            continue
        for case, amount in regression.cases(change.amount):
            update = change._replace(amount=amount)
            yield SimpleEffect(parameters, join(True, [condition, case]), update)


def _in_sequence(
    early: list[SimpleEffect], late: list[SimpleEffect], regression: Regression
) -> Iterator[SimpleEffect]:
    """Yield simultaneous effects that come to the same as the early ones and then the late."""

    def unless(effect: SimpleEffect, others: list[SimpleEffect]) -> SimpleEffect:
        spared = negate(regression.reaches(effect.atom, others))
        return effect._replace(condition=join(True, [effect.condition, spared]))

    for effect in early:
        regression.declare(effect.parameters)
        change = effect.change
        if isinstance(change, Literal):
            overruled = unless(effect, setting(late, not change.positive))
            # An add wins over a delete in any case, so a delete needs no condition for that.
            yield overruled if change.positive or overruled.condition == FALSE else effect
        elif not change.assigns:
            yield unless(effect, _updates(late, assigns=True))
        else:
            parameters, condition, _ = unless(effect, _updates(late, assigns=True))
            increases = _updates(late, assigns=False)
            for case, amount in regression.updated(change.target, change.amount, increases):
                update = change._replace(amount=amount)
                yield SimpleEffect(parameters, join(True, [condition, case]), update)
    for effect in late:
        is_increase = isinstance(effect.change, Update) and not effect.change.assigns
        yield unless(effect, _updates(early, assigns=True)) if is_increase else effect


def _updates(effects: Iterable[SimpleEffect], assigns: bool) -> list[SimpleEffect]:
    return [e for e in effects if isinstance(e.change, Update) and e.change.assigns == assigns]


def _nested(effects: Iterable[SimpleEffect], duration: Expression) -> tuple[Formula, ...]:
    """Put the effects that share their variables and condition under one `forall` and `when`."""
    groups: dict[tuple[tuple[Parameter, ...], Formula], list[Formula]] = {}
    for parameters, condition, change in effects:
        if condition != FALSE:
            groups.setdefault((parameters, condition), []).append(with_duration(change, duration))
    nested = []
    for (parameters, condition), changes in groups.items():
        effect = all_of(tuple(changes))
        if condition != TRUE:
            effect = When(with_duration(condition, duration), effect)
        nested.append(Quantified(True, parameters, effect) if parameters else effect)
    return conjuncts(nested)
