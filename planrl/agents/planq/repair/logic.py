"""Evaluates a domain's lifted formulas in the states that a label gave, and lifts their atoms.

Numbers and derived predicates are left to the planner. Here a condition on them always holds, so
they can excuse a change, and are never the reason for a repair.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from planrl.agents.planq.repair.evidence import State
from planrl.planning.pddl.model import (
    EQUALS,
    Atom,
    Formula,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Schema,
    Type,
    When,
    all_literals,
)
from planrl.planning.pddl.writer import constants

Binding = Mapping[str, str]


def bind(atom: Atom, binding: Binding) -> Atom:
    # No predicate is named like a variable, so it passes through as the constants do.
    return tuple(map(binding.get, atom, atom))


def binding_of(schema: Schema, args: Sequence[str]) -> dict[str, str]:
    return dict(zip(schema.variables, args, strict=False))


def unify(pattern: Atom, atom: Atom, binding: Binding) -> dict[str, str] | None:
    """Return `binding` with what more it takes to make `pattern` into `atom`, if anything does."""
    if pattern[0] != atom[0]:
        return None
    extended = dict(binding)
    for term, name in zip(pattern[1:], atom[1:], strict=True):
        if (extended.setdefault(term, name) if term[0] == "?" else term) != name:
            return None
    return extended


@functools.lru_cache(1024)
def _variables(pattern: Atom) -> frozenset[str]:
    return frozenset(term for term in pattern if term[0] == "?")


class Logic:
    """`static` are the facts that hold in every state, and that no label lists."""

    def __init__(self, problem: Problem, static: Collection[Atom]) -> None:
        self.problem, self.static = problem, static
        self.derived = {rule.name for rule in problem.rules}
        self.predicates = {p: k for p, k in problem.predicates.items() if p not in self.derived}
        self.constants = constants(problem)
        self._indexes: dict[tuple[str, int], dict[str, list[Atom]]] = {}

    @functools.cached_property
    def static_by_predicate(self) -> dict[str, list[Atom]]:
        groups = defaultdict(list)
        for atom in self.problem.initial:
            if atom in self.static:
                groups[atom[0]].append(atom)
        return dict(groups)

    def atoms(self, items: Iterable[Atom]) -> list[Atom]:
        """Return in order the items of a state that an effect could change."""
        return sorted(item for item in items if item[0] in self.predicates)

    def changes(self, before: State, after: State) -> frozenset[Literal]:
        return frozenset(Literal(atom, atom in after) for atom in self.atoms(before ^ after))

    def of_known_objects(self, changes: Iterable[Literal], before: State) -> list[Literal]:
        """An object that comes into the label brings its facts along, which is nobody's doing."""
        known = set(self.members(("object",), before)) if changes else set()
        return [change for change in sorted(changes) if known.issuperset(change.atom[1:])]

    def holds(self, formula: Formula, binding: Binding, state: State) -> bool:
        if type(formula) is Literal:  # This is several times as fast as a pattern.
            atom = bind(formula.atom, binding)
            if atom[0] == EQUALS:
                return (atom[1] == atom[2]) == formula.positive
            is_true = atom in state or atom in self.static
            return is_true == formula.positive or atom[0] in self.derived
        match formula:
            case Junction(conjunctive, parts):
                return (all if conjunctive else any)(self.holds(p, binding, state) for p in parts)
            case Quantified(universal, parameters, body):
                cases = self.extensions(parameters, binding, state)
                return (all if universal else any)(self.holds(body, case, state) for case in cases)
        return True

    def effects(
        self, formulas: Iterable[Formula], binding: Binding, state: State
    ) -> Iterator[Literal]:
        """Yield the ground literals that some effects set when they start in `state`."""
        for formula in formulas:
            match formula:
                case Literal(pattern, positive):
                    yield Literal(bind(pattern, binding), positive)
                case Junction(_, parts):
                    yield from self.effects(parts, binding, state)
                case When(condition, effect) if self.holds(condition, binding, state):
                    yield from self.effects([effect], binding, state)
                case Quantified(_, parameters, body):
                    for case in self.extensions(parameters, binding, state):
                        yield from self.effects([body], case, state)

    def extensions(
        self, parameters: Iterable[Parameter], binding: Binding, state: State
    ) -> Iterator[dict[str, str]]:
        """Yield each way to give objects to the `parameters` that `binding` leaves open."""
        unbound = {
            name: self.members(kind, state) for name, kind in parameters if name not in binding
        }
        for names in itertools.product(*unbound.values()):
            yield {**binding, **dict(zip(unbound, names, strict=True))}

    def members(self, kind: Type, state: State) -> list[str]:
        """Return the problem's objects of a type, and those that only the label declares."""
        named = {name for item in state if item[0] != EQUALS for name in item[1:]}
        fresh = sorted(named - self.problem.objects.keys())
        return [*self.problem.members(kind), *(n for n in fresh if self.fits(n, kind, state))]

    def fits(self, name: str, kind: Type, state: State) -> bool:
        """Whether an object may be of a type. The label need not say which its own objects are."""
        problem = self.problem
        if name in problem.objects:
            return name in problem.members(kind)
        stated = tuple(own for own in problem.subtypes if (own, name) in state)
        return not stated or not problem.descendants(kind).isdisjoint(problem.descendants(stated))

    def join(
        self, patterns: Sequence[Atom], binding: Binding, atoms: Sequence[Atom]
    ) -> Iterator[Binding]:
        """Yield the extensions of `binding` under which each pattern is static or among `atoms`."""
        if not patterns:
            yield binding
            return
        # The pattern with the fewest open variables has the fewest matches.
        counts = [len(_variables(pattern).difference(binding)) for pattern in patterns]
        rest = list(patterns)
        first = rest.pop(counts.index(min(counts)))
        bound = bind(first, binding)
        if not min(counts):
            if bound in self.static or bound in atoms:
                yield from self.join(rest, binding, atoms)
            return
        for atom in self._static_like(bound) or [a for a in atoms if a[0] == first[0]]:
            if (extended := unify(first, atom, binding)) is not None:
                yield from self.join(rest, extended, atoms)

    def _static_like(self, pattern: Atom) -> list[Atom]:
        """Return static facts among which are all that match."""
        facts = self.static_by_predicate.get(pattern[0], [])
        position = next((n for n, term in enumerate(pattern) if n and term[0] != "?"), 0)
        if (pattern[0], position) not in self._indexes:
            index = self._indexes[pattern[0], position] = {}
            for atom in facts:
                index.setdefault(atom[position], []).append(atom)
        return self._indexes[pattern[0], position].get(pattern[position], [])

    def lifts(self, atom: Atom, binding: Binding) -> Iterator[Atom]:
        """Yield each way to write an atom with the bound variables and the domain's constants."""
        choices = [
            [variable for variable, bound in binding.items() if bound == name]
            + [name] * (name in self.constants)
            for name in atom[1:]
        ]
        return ((atom[0], *terms) for terms in itertools.product(*choices))

    def true_atoms(self, binding: Binding, state: State) -> list[Atom]:
        """Return the lifted atoms that hold, bar static ones that name no variable."""
        static = {
            atom
            for name in set(binding.values())
            for predicate in self.static_by_predicate
            for position in range(1, len(self.predicates[predicate]) + 1)
            for atom in self._static_like((predicate, *["?"] * (position - 1), name))
        }
        lifted = [lift for atom in sorted(static) for lift in self.lifts(atom, binding)]
        lifted = [atom for atom in lifted if not binding.keys().isdisjoint(atom)]
        return lifted + [lift for atom in self.atoms(state) for lift in self.lifts(atom, binding)]

    def is_well_typed(self, formula: Formula, schema: Schema) -> bool:
        """Whether every object that a parameter may take suits its places in the formula."""
        kinds, problem = dict(schema.parameters), self.problem
        return all(
            term not in kinds or problem.descendants(kinds[term]) <= problem.descendants(wanted)
            for literal in all_literals([formula])
            for term, wanted in zip(
                literal.atom[1:], self.predicates.get(literal.atom[0], ()), strict=False
            )
        )

    def length(self, formula: Formula, schema: Schema) -> float:
        """Return the bits that it takes to state a formula. The more it could be, the more bits."""
        bits = 0.0
        for literal in all_literals([formula]):
            bits += math.log2(2 * len(self.predicates)) + (not literal.positive)
            for term in literal.atom[1:]:
                among = schema.parameters if term[0] == "?" else self.constants
                bits += math.log2(max(len(among), 1)) + 2 * (term[0] != "?")
        return bits


def unused_variable(schema: Schema) -> str:
    """Return a name for a quantifier within the schema."""
    names = (f"?other{number or ''}" for number in itertools.count())
    return next(name for name in names if name not in schema.variables)
