"""Numeric expressions as linear functions of the numbers that change, in exact arithmetic."""

import functools
from collections.abc import Collection, Mapping
from fractions import Fraction
from typing import NamedTuple

from planrl.errors import InputError
from planrl.planning.pddl.model import (
    Arithmetic,
    Atom,
    Expression,
    FunctionTerm,
    Number,
    Origin,
    Problem,
    all_updates,
    expressions,
    function_terms,
    to_pddl,
)

# A quotient by zero is a term of this function, which never has a value.
QUOTIENT = "/"


class Linear(NamedTuple):
    """constant + the sum of weight * variable, where a variable is a ground function term.

    A weight of 0 is kept, since reading a variable that has no value makes a difference.
    """

    weights: dict[Atom, Number]
    constant: Number

    def plus(self, other: "Linear") -> "Linear":
        weights = dict(self.weights)
        for variable, weight in other.weights.items():
            weights[variable] = weights.get(variable, 0) + weight
        return Linear(weights, self.constant + other.constant)

    def times(self, factor: Number) -> "Linear":
        weights = {variable: weight * factor for variable, weight in self.weights.items()}
        return Linear(weights, self.constant * factor)

    def given(self, values: Mapping[Atom, Number]) -> "Linear":
        """Put in the variables that `values` has."""
        known = sum(weight * values[v] for v, weight in self.weights.items() if v in values)
        weights = {v: weight for v, weight in self.weights.items() if v not in values}
        return Linear(weights, self.constant + known)


class Inequality(NamedTuple):
    """margin > 0 if `strict`, else margin >= 0."""

    margin: Linear
    strict: bool

    def holds(self, values: Mapping[Atom, Number]) -> bool:
        unknown, margin = self.margin.given(values)
        return not unknown and (margin > 0 if self.strict else margin >= 0)

    def opposite(self) -> "Inequality":
        return Inequality(self.margin.times(-1), not self.strict)

    @property
    def atom(self) -> Atom:
        """The inequality as PDDL writes it, such as (">=", "(wood)", "2")."""
        weights = sorted(self.margin.weights.items())
        lead = next((weight for _, weight in weights if weight), 1)
        scale = lead if lead in (1, -1) else 1 / Fraction(lead)
        terms = [
            to_pddl(variable) if weight == lead else f"(* {weight * scale} {to_pddl(variable)})"
            for variable, weight in weights
        ]
        return (
            (">" if lead > 0 else "<") + "=" * (not self.strict),
            terms[0] if len(terms) == 1 else to_pddl(("+", *terms)),
            str(-self.margin.constant * scale),
        )


def exact(value: float | Fraction) -> Number:
    """Return the number that was written: 0.1 is a tenth. Whole ones are ints, which are faster."""
    fraction = Fraction(repr(value)) if isinstance(value, float) else Fraction(value)
    return fraction.numerator if fraction.denominator == 1 else fraction


def changing_functions(problem: Problem) -> frozenset[str]:
    return frozenset(update.target[0] for update in all_updates(problem.formulas))


def linearise(
    expression: Expression,
    binding: Mapping[str, str],
    values: Mapping[Atom, Number],
    changing: Collection[str],
) -> Linear:
    """Ground an expression. Its variables are the terms that are `changing` or have no value."""
    if isinstance(expression, FunctionTerm):
        term = tuple([binding.get(name, name) for name in expression.atom])
        is_constant = term[0] not in changing and term in values
        return Linear({}, values[term]) if is_constant else Linear({term: 1}, 0)
    if isinstance(expression, Arithmetic):
        operands = [linearise(part, binding, values, changing) for part in expression.operands]
        if expression.symbol == QUOTIENT and Linear({}, 0) in operands[1:]:
            return Linear({(QUOTIENT, *(_spell(o, binding) for o in expression.operands)): 1}, 0)
        return functools.reduce(functools.partial(_combine, expression.symbol), operands)
    return Linear({}, expression)


def _spell(expression: Expression, binding: Mapping[str, str]) -> str:
    if isinstance(expression, FunctionTerm):
        return to_pddl(tuple([binding.get(name, name) for name in expression.atom]))
    if isinstance(expression, Arithmetic):
        return to_pddl((expression.symbol, *(_spell(o, binding) for o in expression.operands)))
    return str(expression)


def _combine(symbol: str, left: Linear, right: Linear) -> Linear:
    if symbol == "-":
        return left.plus(right.times(-1))
    if symbol == "*" and not left.weights:
        return right.times(left.constant)
    if symbol == "+" or right.weights:
        # A product gets here only if a factor never has a value, and then the sum has none either.
        return left.plus(right)
    if symbol == "*":
        return left.times(right.constant)
    return left.times(1 / Fraction(right.constant))


def no_value(term: str) -> str:
    """Say that a function term or a quotient, as PDDL writes it, is undefined."""
    return f"{term} is a quotient by zero" if term[1] == QUOTIENT else f"{term} has no value"


def varies(expression: Expression, changing: Collection[str]) -> bool:
    return any(term[0] in changing for term in function_terms([expression]))


def is_linear(expression: Expression, changing: Collection[str]) -> bool:
    if not isinstance(expression, Arithmetic):
        return True
    symbol, operands = expression
    varying = [varies(operand, changing) for operand in operands]
    if (symbol == "*" and sum(varying) > 1) or (symbol == "/" and any(varying[1:])):
        return False
    return all(is_linear(operand, changing) for operand in operands)


def check_linear(problem: Problem, goal_source: Origin, observed: Collection[str] = ()) -> None:
    """`observed` functions change though no action changes them."""
    if not (changing := changing_functions(problem).union(observed)):
        return
    places = [(s.preconditions + s.effects, s.source, s.name) for s in problem.schemas]
    places += [(rule.preconditions, rule.source, rule.name) for rule in problem.rules]
    for formulas, source, name in [*places, (problem.goal, goal_source, "the goal")]:
        if not all(is_linear(expression, changing) for expression in expressions(formulas)):
            raise non_linear(source, name)


def non_linear(source: Origin, place: str) -> InputError:
    return source.error(
        f"non-linear expressions are not supported: {place} multiplies two numbers "
        "that change, or divides by one"
    )
