"""Reads conditions, effects and costs, checking every name in them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from planrl.errors import InputError
from planrl.planning.pddl.declarations import KEYWORDS, read_parameters
from planrl.planning.pddl.model import (
    EQUALS,
    OBJECT,
    TOTAL_COST,
    Arithmetic,
    Atom,
    Cost,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Signatures,
    Type,
    When,
)
from planrl.planning.pddl.syntax import Node, describe

_UNSUPPORTED = {
    **dict.fromkeys(["<", "<=", ">", ">="], "numeric conditions"),
    **dict.fromkeys(
        ["increase", "decrease", "assign", "scale-up", "scale-down"], "numeric effects"
    ),
    **dict.fromkeys(["oneof", "probabilistic"], "non-deterministic effects"),
    "unknown": "uncertain initial states",
    "preference": "preferences",
}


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
    """Reads formulas at one `place`, such as "the goal", with the variables of `scope` in view."""

    problem: Problem
    place: str
    scope: Mapping[str, Type] = field(default_factory=dict)

    def within(self, parameters: Iterable[Parameter]) -> "FormulaReader":
        return replace(self, scope={**self.scope, **dict(parameters)})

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
                parameters = self._variables(node)
                body = self.within(parameters).condition(node.child(2, "a condition"), positive)
                return Quantified((node.head == "forall") == positive, parameters, body)
            case "=":
                if any(isinstance(item, Node) for item in node):
                    raise unsupported(node, "numeric conditions")
                return Literal(self._term(node, {EQUALS: (OBJECT, OBJECT)}), positive)
        return Literal(self.atom(node), positive)

    def effect(self, node: Node, costs: list[Cost] | None) -> Formula:
        """Read an effect. What it adds to the total cost goes to `costs`, where that is allowed."""
        match node.head if node else "and":
            case "and":
                parts = [self.effect(part, costs) for part in node.children(1, "an effect")]
                return Junction(True, tuple(parts))
            case "forall":
                parameters = self._variables(node)
                body = self.within(parameters).effect(node.child(2, "an effect"), None)
                return Quantified(True, parameters, body)
            case "when":
                node.require_end(3)
                condition = self.condition(node.child(1, "a condition"))
                return When(condition, self.effect(node.child(2, "an effect"), None))
            case "increase" if node[1:2] in ([[TOTAL_COST]], [TOTAL_COST]):
                if costs is None:
                    raise unsupported(node, "costs under forall or when")
                node.require_end(3)
                costs.append(self._cost(node, 2))
                return Junction(True, ())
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
            if node.head in KEYWORDS:
                raise node.error(f"in {self.place}: expected an atom, found {describe(node)}")
        return self._term(node, self.problem.predicates)

    def function_term(self, node: Node) -> Atom:
        return self._term(node, self.problem.functions)

    def _term(self, node: Node, signatures: Signatures) -> Atom:
        atom = tuple([node.word(index, "a name") for index in range(len(node) or 1)])
        if fault := self.problem.find_fault(atom, signatures, self.scope, self.place):
            raise node.error(fault.message, fault.position)
        return atom

    def _variables(self, quantifier: Node) -> tuple[Parameter, ...]:
        quantifier.require_end(3)
        return read_parameters(quantifier.child(1, "a list of variables"), self.problem)

    def _cost(self, parent: Node, index: int) -> Cost:
        if index >= len(parent) or isinstance(node := parent[index], str):
            return read_cost(parent, index)
        if node.head == TOTAL_COST:
            raise unsupported(node, "costs that depend on the state")
        if node.head not in ("+", "-", "*", "/"):
            return FunctionTerm(self.function_term(node))
        operands = [self._cost(node, at) for at in range(1, max(3, len(node)))]
        return Arithmetic(node.head, tuple(operands))


def read_number(node: Node, index: int) -> float:
    word = node.word(index, "a number")
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise node.expected("a number", index)
    return value


def read_cost(node: Node, index: int) -> float:
    cost = read_number(node, index)
    if cost < 0:
        raise node.expected("a cost of at least 0", index)
    return cost
