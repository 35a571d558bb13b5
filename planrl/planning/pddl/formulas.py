"""Reads conditions, effects and numeric expressions, checking every name in them."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

from planrl.errors import InputError
from planrl.planning.pddl.arithmetic import exact
from planrl.planning.pddl.declarations import KEYWORDS, read_parameters
from planrl.planning.pddl.model import (
    DURATION,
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
    Number,
    Parameter,
    Problem,
    Quantified,
    Signatures,
    Type,
    Update,
    When,
    compare,
)
from planrl.planning.pddl.syntax import Node, describe

COMPARISONS = ("<", "<=", EQUALS, ">=", ">")
_UPDATES = ("increase", "decrease", "assign", "scale-up", "scale-down")
_UNSUPPORTED = {
    **dict.fromkeys(["oneof", "probabilistic"], "non-deterministic effects"),
    "unknown": "uncertain initial states",
    "preference": "preferences",
    "is-violated": "preferences",
}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_LONGEST_NUMBER = 400


def unsupported(node: Node, feature: str) -> InputError:
    return node.error(f"{feature} are not supported, found {describe(node)}")


def conjuncts(formulas: Iterable[Formula]) -> tuple[Formula, ...]:
    """Flatten nested conjunctions."""
    flat: list[Formula] = []
    for formula in formulas:
        if isinstance(formula, Junction) and formula.conjunctive:
            flat += conjuncts(formula.parts)
        else:
            flat.append(formula)
    return tuple(flat)


@dataclass(frozen=True)
class FormulaReader:
    """Reads formulas at one `place`, such as "the goal", with the variables of `scope` in view.

    A quantifier that reuses a variable's name gets an alias for it. `uses` counts each name.
    """

    problem: Problem
    place: str
    scope: Mapping[str, Type] = field(default_factory=dict)
    aliases: Mapping[str, str] = field(default_factory=dict)
    uses: dict[str, int] = field(default_factory=dict)
    knows_duration: bool = False

    def within(self, parameters: Iterable[Parameter]) -> "FormulaReader":
        scope, aliases = dict(self.scope), dict(self.aliases)
        for name, kind in parameters:
            alias = name
            while alias in self.uses:
                self.uses[name] += 1
                alias = f"{name}-{self.uses[name]}"
            scope[name], aliases[name], self.uses[alias] = kind, alias, 1
        return replace(self, scope=scope, aliases=aliases)

    def condition(self, node: Node, positive: bool = True) -> Formula:
        """Read a condition, or its negation unless `positive`."""
        match node.head if node else "and":
            case "and" | "or":
                parts = [self.condition(part, positive) for part in node.children(1, "a condition")]
                return Junction((node.head != "or") == positive, tuple(parts))
            case "not":
                node.require_end(2)
                return self.condition(node.child(1, "a condition"), not positive)
            case "imply":
                node.require_end(3)
                premise = self.condition(node.child(1, "a condition"), not positive)
                conclusion = self.condition(node.child(2, "a condition"), positive)
                return Junction(not positive, (premise, conclusion))
            case "forall" | "exists":
                parameters, inner = self.quantify(node)
                body = inner.condition(node.child(2, "a condition"), positive)
                return Quantified((node.head == "forall") == positive, parameters, body)
            case "=" if not any(map(self._is_numeric, node)):
                return Literal(self._term(node, {EQUALS: (OBJECT, OBJECT)}), positive)
            case symbol if symbol in COMPARISONS:
                node.require_end(3)
                return compare(symbol, self.number(node, 1), self.number(node, 2), positive)
        return Literal(self.atom(node), positive)

    def effect(self, node: Node) -> Formula:
        match node.head if node else "and":
            case "and":
                return Junction(True, tuple(map(self.effect, node.children(1, "an effect"))))
            case "forall":
                parameters, inner = self.quantify(node)
                return Quantified(True, parameters, inner.effect(node.child(2, "an effect")))
            case "when":
                node.require_end(3)
                condition = self.condition(node.child(1, "a condition"))
                return When(condition, self.effect(node.child(2, "an effect")))
            case head if head in _UPDATES and (
                head not in self.problem.predicates or any(isinstance(item, Node) for item in node)
            ):
                return self._update(node)
        return self.literal(node)

    def literal(self, node: Node) -> Literal:
        if node.head != "not":
            return Literal(self.atom(node))
        node.require_end(2)
        return Literal(self.atom(node.child(1, "an atom")), False)

    def atom(self, node: Node) -> Atom:
        if node.head not in self.problem.predicates:
            if node.head in _UNSUPPORTED:
                raise unsupported(node, _UNSUPPORTED[node.head])
            if node.head in (*KEYWORDS, *COMPARISONS, *_UPDATES):
                raise node.error(f"in {self.place}: expected an atom, found {describe(node)}")
        return self._term(node, self.problem.predicates)

    def function_term(self, parent: Node, index: int) -> Atom:
        """Read item `index`. A function with no arguments needs no parentheses."""
        item = parent[index] if index < len(parent) else ""
        if isinstance(item, str) and self.problem.functions.get(item) == ():
            return (item,)
        node = parent.child(index, "a function term, such as (distance a b)")
        if node.head in _UNSUPPORTED and node.head not in self.problem.functions:
            raise unsupported(node, _UNSUPPORTED[node.head])
        return self._term(node, self.problem.functions)

    def number(self, parent: Node, index: int) -> Expression:
        """Read item `index` as a numeric expression."""
        node = parent[index] if index < len(parent) else ""
        if node == "#t":
            raise parent.error("continuous effects are not supported, found #t", index)
        if self.knows_duration and (node,) == DURATION.atom:
            return DURATION
        if isinstance(node, str) and node not in self.problem.functions:
            return read_number(parent, index)
        if isinstance(node, str) or node.head not in ("+", "-", "*", "/"):
            return FunctionTerm(self.function_term(parent, index))
        if node.head == "-" and len(node) == 2:
            return Arithmetic("-", (0, self.number(node, 1)))
        operands = [self.number(node, at) for at in range(1, max(3, len(node)))]
        return Arithmetic(node.head, tuple(operands))

    def _is_numeric(self, item: Node | str) -> bool:
        if isinstance(item, Node) or _NUMBER.fullmatch(item):
            return True
        if self.knows_duration and (item,) == DURATION.atom:
            return True
        return item in self.problem.functions and item not in self.problem.objects

    def _update(self, node: Node) -> Update:
        node.require_end(3)
        target, amount = self.function_term(node, 1), self.number(node, 2)
        match node.head:
            case "increase":
                if target == (TOTAL_COST,) and isinstance(amount, Number) and amount < 0:
                    raise node.expected("a cost of at least 0", 2)
            case "decrease":
                amount = Arithmetic("-", (0, amount))
            case "scale-up" | "scale-down":
                symbol = "*" if node.head == "scale-up" else "/"
                amount = Arithmetic(symbol, (FunctionTerm(target), amount))
        return Update(target, amount, assigns=node.head not in ("increase", "decrease"))

    def _term(self, node: Node, signatures: Signatures) -> Atom:
        atom = tuple([item for item in node if isinstance(item, str)])
        if not atom or len(atom) < len(node):
            raise node.expected("a name", [*map(type, node), Node].index(Node))
        if fault := self.problem.find_fault(atom, signatures, self.scope, self.place):
            raise node.error(fault.message, fault.position)
        return tuple([self.aliases.get(term, term) for term in atom]) if self.aliases else atom

    def quantify(self, node: Node) -> tuple[tuple[Parameter, ...], "FormulaReader"]:
        """Return a quantifier's variables, and the reader of its body."""
        node.require_end(3)
        parameters = read_parameters(node.child(1, "a list of variables"), self.problem)
        inner = self.within(parameters)
        return tuple(Parameter(inner.aliases[name], kind) for name, kind in parameters), inner


def read_number(node: Node, index: int) -> Number:
    word = node.word(index, "a number")
    if not (_NUMBER.fullmatch(word) and math.isfinite(float(word))):
        raise node.expected("a number", index)
    # A float's range keeps an exponent from making a number of a billion digits.
    if len(word) > _LONGEST_NUMBER or float(word) == 0:
        return exact(float(word))
    return int(word) if word.isdecimal() else exact(Fraction(word))
