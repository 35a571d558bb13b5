"""A lifted planning problem: what the reader makes and the grounder takes.

An atom is a tuple of names, its predicate first. Variables keep their "?". A type is a
tuple of type names, of which there are several for `either`.
"""

import difflib
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple, Protocol, TypeAlias

from planrl.errors import InputError

Atom: TypeAlias = tuple[str, ...]
Type: TypeAlias = tuple[str, ...]
Number: TypeAlias = int | Fraction
Signatures: TypeAlias = dict[str, tuple[Type, ...]]

OBJECT: Type = ("object",)
EQUALS = "="
TOTAL_COST = "total-cost"


class Origin(Protocol):
    """Where a part of the problem was given."""

    def error(self, message: str) -> InputError:
        """Return an error that points there."""


class Parameter(NamedTuple):
    name: str
    type: Type


class Literal(NamedTuple):
    atom: Atom
    positive: bool = True


class Junction(NamedTuple):
    """`and` if `conjunctive`, else `or`."""

    conjunctive: bool
    parts: tuple["Formula", ...]


class Quantified(NamedTuple):
    """`forall` if `universal`, else `exists`."""

    universal: bool
    parameters: tuple[Parameter, ...]
    body: "Formula"


class When(NamedTuple):
    condition: "Formula"
    effect: "Formula"


class Arithmetic(NamedTuple):
    """`symbol` is one of + - * /, applied from left to right to two or more operands."""

    symbol: str
    operands: tuple["Expression", ...]


class FunctionTerm(NamedTuple):
    atom: Atom


Expression: TypeAlias = Number | FunctionTerm | Arithmetic


class Comparison(NamedTuple):
    """left > right if `strict`, else left >= right."""

    left: Expression
    right: Expression
    strict: bool


class Update(NamedTuple):
    """Adds `amount` to the function term `target` or, if it `assigns`, sets the term to it."""

    target: Atom
    amount: Expression
    assigns: bool


# A condition or an effect. Negation has been pushed down to the literals, and no two quantifiers
# of one action, rule or goal share a variable.
Formula: TypeAlias = Literal | Comparison | Update | Junction | Quantified | When

DURATION = FunctionTerm(("?duration",))


class Schema(NamedTuple):
    """An action. `preconditions` and `effects` are conjunctions. `costs` is a sum: what the action
    adds to the metric by its duration, and by increases outside any `forall` or `when`.

    The rule of a derived predicate has this form too, with the derived atom as its one effect.
    """

    name: str
    parameters: tuple[Parameter, ...]
    preconditions: tuple[Formula, ...]
    effects: tuple[Formula, ...]
    costs: tuple[Expression, ...]
    source: Origin

    @property
    def variables(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]


class TimedConditions(NamedTuple):
    """Three conjunctions."""

    at_start: tuple[Formula, ...] = ()
    over_all: tuple[Formula, ...] = ()
    at_end: tuple[Formula, ...] = ()


class TimedEffect(NamedTuple):
    """`effect` takes place for all objects for `parameters` that meet the `conditions`."""

    at_end: bool
    effect: Formula
    parameters: tuple[Parameter, ...] = ()
    conditions: TimedConditions = TimedConditions()

    @property
    def untimed(self) -> Formula:
        """The same effect, if all its conditions were tested as it takes place."""
        tests = tuple(test for part in self.conditions for test in part)
        body = When(Junction(True, tests), self.effect) if tests else self.effect
        return Quantified(True, self.parameters, body) if self.parameters else body


class Bound(NamedTuple):
    """The duration stands to `value` as `symbol` says, which is one of < <= = >= >."""

    symbol: str
    value: Expression


class DurativeAction(NamedTuple):
    """A durative action as it was written. Its schema does the same in one step.

    `duration` is the one that plans give it, and `invariant` is what its `over all` asks beyond its
    own effects. `as_read` is its schema before any repair.
    """

    bounds: tuple[Bound, ...]
    conditions: TimedConditions
    effects: tuple[TimedEffect, ...]
    duration: Expression = 0
    invariant: tuple[Formula, ...] = ()
    as_read: Schema | None = None

    @property
    def formulas(self) -> list[Formula]:
        """Every bound, condition and effect, without its time."""
        bounds = [Comparison(value, value, False) for _, value in self.bounds]
        conditions = [condition for part in self.conditions for condition in part]
        return [*bounds, *conditions, *(effect.untimed for effect in self.effects)]


@dataclass
class Problem:
    """A domain and a problem together. Every collection keeps the order of the files."""

    domain_name: str
    name: str
    subtypes: dict[str, list[str]] = field(default_factory=lambda: {"object": []})
    objects: dict[str, Type] = field(default_factory=dict)
    predicates: Signatures = field(default_factory=dict)
    functions: Signatures = field(default_factory=dict)
    schemas: list[Schema] = field(default_factory=list)
    initial: list[Atom] = field(default_factory=list)
    function_values: dict[Atom, Number] = field(default_factory=dict)
    goal: tuple[Formula, ...] = ()
    minimises_cost: bool = False
    rules: list[Schema] = field(default_factory=list)
    constants: list[str] = field(default_factory=list)  # the objects that the domain declares
    # By action: its changes of total-cost, which are not among its effects.
    cost_updates: dict[str, list[Formula]] = field(default_factory=dict)
    # What the metric gains for each unit of a ground function term.
    weights: dict[Atom, Number] = field(default_factory=dict)
    durative: dict[str, DurativeAction] = field(default_factory=dict)
    _members: dict[Type, dict[str, None]] = field(default_factory=dict, repr=False, compare=False)

    @property
    def formulas(self) -> list[Formula]:
        """Every precondition, effect and goal."""
        schemas = self.schemas + self.rules
        return [*(part for s in schemas for part in s.preconditions + s.effects), *self.goal]

    @property
    def features(self) -> list[str]:
        """The names of what it uses that cannot be compiled to STRIPS."""
        is_numeric = any(not isinstance(leaf, Literal) for leaf in leaves(self.formulas))
        return ["numeric fluents"] * is_numeric + ["derived predicates"] * bool(self.rules)

    def descendants(self, kind: Type) -> set[str]:
        """Return the names in `kind`, and those of all types below them."""
        found, pending = set(kind), list(kind)
        while pending:
            fresh = set(self.subtypes[pending.pop()]) - found
            found |= fresh
            pending += fresh
        return set(self.subtypes) if "object" in found else found

    def members(self, kind: Type) -> Collection[str]:
        """Return the objects of a type."""
        if kind not in self._members:
            below = self.descendants(kind)
            self._members[kind] = {
                name: None for name, own in self.objects.items() if not below.isdisjoint(own)
            }
        return self._members[kind]

    def check_atom(self, atom: Atom) -> None:
        """Raise InputError for an unknown predicate or object, a wrong arity or a wrong type."""
        if fault := self.find_fault(atom, self.predicates, {}, to_pddl(atom)):
            raise InputError(fault.message)

    def find_fault(
        self, atom: Atom, signatures: Signatures, scope: Mapping[str, Type], place: str
    ) -> "Fault | None":
        """Check an atom or function term at a `place` whose variables are those of `scope`."""
        name = atom[0] if atom else ""
        if name not in signatures:
            what = "function" if signatures is self.functions else "predicate"
            return Fault(0, undeclared(what, name, signatures, place))
        kinds = signatures[name]
        if len(atom) != len(kinds) + 1:
            takes = f"{len(kinds)} argument{'s' * (len(kinds) != 1)}"
            return Fault(0, f"in {place}: ({name} ...) takes {takes}, found {len(atom) - 1}")
        for index, kind in enumerate(kinds, 1):
            term = atom[index]
            if term in self.members(kind) or (
                term in scope and self.types_overlap(scope[term], kind)
            ):
                continue
            if term not in scope and term not in self.objects:
                if str(term).startswith("?"):
                    return Fault(index, undeclared("variable", term, scope, place))
                return Fault(index, undeclared("object", term, self.objects, place))
            wanted, own = " or ".join(kind), " or ".join(scope.get(term) or self.objects[term])
            message = f"argument {index} of ({name} ...) must be of type {wanted}"
            return Fault(index, f"in {place}: {message}, found {term} of type {own}")
        return None

    def types_overlap(self, first: Type, second: Type) -> bool:
        # Domains often pass a variable of a wider type than the predicate declares.
        if OBJECT in (first, second) or first == second:
            return True
        if not self.descendants(first).isdisjoint(self.descendants(second)):
            return True
        return not set(self.members(first)).isdisjoint(self.members(second))


class Fault(NamedTuple):
    """What is wrong with the item at `position` in an atom."""

    position: int
    message: str


def leaves(formulas: Iterable[Formula]) -> Iterator[Literal | Comparison | Update]:
    """Yield every literal, comparison and update in the formulas, however deep it lies."""
    for formula in formulas:
        if isinstance(formula, Literal):
            yield formula
        elif isinstance(formula, Junction):
            yield from leaves(formula.parts)
        elif isinstance(formula, Quantified):
            yield from leaves([formula.body])
        elif isinstance(formula, When):
            yield from leaves(formula)
        else:
            yield formula


def all_literals(formulas: Iterable[Formula]) -> Iterator[Literal]:
    return (leaf for leaf in leaves(formulas) if isinstance(leaf, Literal))


def all_updates(formulas: Iterable[Formula]) -> Iterator[Update]:
    return (leaf for leaf in leaves(formulas) if isinstance(leaf, Update))


def changed_predicates(effects: Iterable[Formula]) -> Iterator[str]:
    for effect in effects:
        if isinstance(effect, Literal):
            yield effect.atom[0]
        elif isinstance(effect, Junction):
            yield from changed_predicates(effect.parts)
        elif isinstance(effect, Quantified | When):
            yield from changed_predicates([effect[-1]])


def expressions(formulas: Iterable[Formula]) -> Iterator[Expression]:
    """Yield the sides of every comparison, and the amount of every update."""
    for leaf in leaves(formulas):
        if isinstance(leaf, Comparison):
            yield from (leaf.left, leaf.right)
        elif isinstance(leaf, Update):
            yield leaf.amount


def function_terms(among: Iterable[Expression]) -> Iterator[Atom]:
    for expression in among:
        if isinstance(expression, FunctionTerm):
            yield expression.atom
        elif isinstance(expression, Arithmetic):
            yield from function_terms(expression.operands)


def mentioned(formula: Formula) -> list[Atom]:
    """Return every atom and function term in a formula."""
    return [
        *(literal.atom for literal in all_literals([formula])),
        *(update.target for update in all_updates([formula])),
        *function_terms(expressions([formula])),
    ]


def compare(symbol: str, left: Expression, right: Expression, positive: bool = True) -> Formula:
    """Return the condition that one of < <= = >= > makes, or its negation unless `positive`."""
    if symbol == EQUALS:
        halves = compare(">=", left, right, positive), compare("<=", left, right, positive)
        return Junction(positive, halves)
    if symbol.startswith(">") != positive:
        left, right = right, left
    return Comparison(left, right, strict=symbol.endswith("=") != positive)


def undeclared(what: str, name: str, known: Iterable[str], place: str = "") -> str:
    """Say that a name is unknown, and suggest the nearest known one."""
    name = str(name)[:80]
    nearest = difflib.get_close_matches(name.lower(), list(known), n=1)
    hint = f" (did you mean {nearest[0]}?)" if nearest else ""
    shown = name if name.isprintable() else repr(name)
    return f"undeclared {what} {shown}{place and f' in {place}'}{hint}"


def to_pddl(atom: Atom) -> str:
    """Write an atom, a complement atom or an operator as PDDL does."""
    if len(atom) > 1 and atom[0] == "not":
        return f"(not {to_pddl(atom[1:])})"
    return f"({' '.join(map(str, atom))})"
