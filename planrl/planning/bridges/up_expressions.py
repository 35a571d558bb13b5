"""Turns unified-planning's expressions and effects into our formulas, node for node."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

from planrl.errors import InputError
from planrl.planning.pddl.arithmetic import exact
from planrl.planning.pddl.declarations import KEYWORDS
from planrl.planning.pddl.metric import TOTAL_TIME
from planrl.planning.pddl.model import (
    EQUALS,
    OBJECT,
    TOTAL_COST,
    Arithmetic,
    Atom,
    Expression,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Update,
    When,
    compare,
    undeclared,
)
from planrl.planning.pddl.syntax import MAX_NESTING

_MAX_NODES = 500_000
_RESERVED = {*KEYWORDS, *OBJECT, TOTAL_COST, TOTAL_TIME}
_PLAIN_NAME = re.compile(r"\w[\w-]*")
_ARITHMETIC = {"PLUS": "+", "MINUS": "-", "TIMES": "*", "DIV": "/"}
_COMPARISONS = {"EQUALS": EQUALS, "LE": "<=", "LT": "<"}
_ASSOCIATIVE = {"AND", "OR", "PLUS", "TIMES"}


def our_name(item: Any) -> str:
    """Return an item's name, in quotes if it could be taken for a keyword or a variable."""
    name = str(item.name)
    return name if _PLAIN_NAME.fullmatch(name) and name not in _RESERVED else repr(name)


class Place(NamedTuple):
    """A part of a problem that has no file and line."""

    name: str

    def error(self, message: str) -> InputError:
        return InputError(f"{self.name}: {message}")


class Converter:
    """Converts the expressions at one `place`. `unset` are the predicates with unknown atoms."""

    def __init__(self, problem: Problem, place: Place, unset: Collection[str] = ()) -> None:
        self._problem, self._place, self._unset = problem, place, unset
        self._variables: dict[Any, str] = {}
        # A parameter and any number of variables may share a name, so each gets a number.
        self._numbers = itertools.count()
        self._size = 0

    def declare(self, variables: Sequence[Any]) -> tuple[Parameter, ...]:
        """Return our parameters for an action's, or for a quantifier's variables."""
        self._variables |= {variable: f"?{next(self._numbers)}" for variable in variables}
        return tuple(Parameter(self._variables[v], (our_name(v.type),)) for v in variables)

    def requirement(self, node: Any) -> Formula:
        """Convert a precondition or a goal.

        An atom with no value fails a requirement just as a false one does. Anywhere else the two
        differ, and `condition` refuses it.
        """
        parts = _operands(node) if node.is_and() else [node]
        return Junction(
            True,
            tuple(
                Literal(self.atom(part)) if part.is_fluent_exp() else self.condition(part)
                for part in parts
            ),
        )

    def condition(self, node: Any, positive: bool = True, depth: int = 0) -> Formula:
        """Convert a condition, or its negation unless `positive`."""
        self._check_size(depth)

        def part(index: int, positive: bool) -> Formula:
            return self.condition(node.arg(index), positive, depth + 1)

        match kind := node.node_type.name:
            case "BOOL_CONSTANT":
                return Junction(node.is_true() == positive, ())
            case "AND" | "OR":
                parts = [self.condition(item, positive, depth + 1) for item in _operands(node)]
                return Junction((kind == "AND") == positive, tuple(parts))
            case "NOT":
                return part(0, not positive)
            case "IMPLIES":
                return Junction(not positive, (part(0, not positive), part(1, positive)))
            case "IFF":
                both = Junction(True, (part(0, True), part(1, positive)))
                neither = Junction(True, (part(0, False), part(1, not positive)))
                return Junction(False, (both, neither))
            case "FORALL" | "EXISTS":
                outer = dict(self._variables)
                parameters, body = self.declare(node.variables()), part(0, positive)
                self._variables = outer
                return Quantified((kind == "FORALL") == positive, parameters, body)
            case "EQUALS" if node.arg(0).type.is_user_type():
                return Literal((EQUALS, *map(self._term, node.args)), positive)
            case "FLUENT_EXP":
                if (atom := self.atom(node))[0] in self._unset:
                    raise self._place.error(
                        f"{node} may have no value: give {atom[0]} a default_initial_value"
                    )
                return Literal(atom, positive)
            case "EQUALS" | "LE" | "LT":
                sides = (self.number(side, depth + 1) for side in node.args)
                return compare(_COMPARISONS[kind], next(sides), next(sides), positive)
        raise self._place.error(f"not supported: {node}")

    def effect(self, effect: Any) -> Formula:
        parameters = self.declare(effect.forall)
        atom = self.atom(effect.fluent)
        change: Formula
        if not effect.fluent.type.is_bool_type():
            amount = self.number(effect.value)
            signed = Arithmetic("-", (0, amount)) if effect.is_decrease() else amount
            change = Update(atom, signed, assigns=effect.is_assignment())
        elif effect.value.is_bool_constant():
            change = Literal(atom, effect.value.is_true())
        else:
            outcomes = [
                When(self.condition(effect.value, truth), Literal(atom, truth))
                for truth in (True, False)
            ]
            change = Junction(True, tuple(outcomes))
        if effect.is_conditional():
            change = When(self.condition(effect.condition), change)
        return Quantified(True, parameters, change) if parameters else change

    def number(self, node: Any, depth: int = 0) -> Expression:
        self._check_size(depth)
        if node.is_constant():
            return exact(node.constant_value())
        if node.is_fluent_exp():
            return FunctionTerm(self.atom(node))
        operands = [self.number(operand, depth + 1) for operand in _operands(node)]
        return Arithmetic(_ARITHMETIC[node.node_type.name], tuple(operands))

    def atom(self, node: Any) -> Atom:
        name = our_name(node.fluent())
        if name not in self._problem.predicates and name not in self._problem.functions:
            known = [*self._problem.predicates, *self._problem.functions]
            raise self._place.error(undeclared("fluent", name, known))
        return name, *map(self._term, node.args)

    def _term(self, node: Any) -> str:
        if node.is_object_exp():
            if (name := our_name(node.object())) not in self._problem.objects:
                raise self._place.error(undeclared("object", name, self._problem.objects))
            return name
        variable = node.parameter() if node.is_parameter_exp() else node.variable()
        if variable not in self._variables:
            raise self._place.error(undeclared("variable", variable.name, ()))
        return self._variables[variable]

    def _check_size(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise self._place.error(f"expressions nest deeper than the limit of {MAX_NESTING}")
        # Expressions may share their parts, and `Iff` repeats its own, so few nodes can make many.
        self._size += 1
        if self._size > _MAX_NODES:
            raise self._place.error(f"written out, its expressions have over {_MAX_NODES:,} nodes")


def _operands(node: Any) -> Iterator[Any]:
    """Yield a node's operands. A chain such as `a & b & c`, however long, counts as one node."""
    pending = list(reversed(node.args))
    while pending:
        operand = pending.pop()
        if operand.node_type == node.node_type and node.node_type.name in _ASSOCIATIVE:
            pending += reversed(operand.args)
        else:
            yield operand
