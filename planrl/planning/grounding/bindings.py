"""Finds the arguments with which each schema may ever apply.

This is Datalog, evaluated semi-naively: deletes and negative conditions on changing atoms are
ignored, and each round joins only the atoms that the round before reached. So the time is linear in
the matches found, however many rounds they take.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

from planrl.planning.budget import Budget
from planrl.planning.grounding.expansion import FALSE, Expander, is_strips, literals
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Pattern, Query, Row, Table, is_variable, substitution
from planrl.planning.grounding.size import BYTES_PER_PART, TooLarge, check_expansion, check_size
from planrl.planning.notices import notify
from planrl.planning.pddl.model import (
    Arithmetic,
    Atom,
    Cost,
    FunctionTerm,
    Schema,
    spell,
)


def find_bindings(facts: Facts, reachable_only: bool, budget: Budget) -> list[list[Row]]:
    """Return each schema's sorted argument rows; all that static facts allow, unless told to keep
    to those `reachable_only` from the initial state."""
    rules = [_Rule(schema, facts, reachable_only) for schema in facts.problem.schemas]
    triggers = defaultdict(list)
    for rule in rules:
        for position, predicate in rule.triggers:
            triggers[predicate].append((rule, position))
    reached, size = set(facts.initial), 0
    jobs: list[tuple[_Rule, int | None, Table | None]] = [(rule, None, None) for rule in rules]
    while jobs:
        news: defaultdict[str, Table] = defaultdict(Table)
        for rule, first, table in budget.watch(jobs):
            try:
                rows = rule.new_matches(first, table)
                check_size(size := size + len(rows) * rule.parts_per_match)
            except TooLarge as error:
                error.place = f"action {rule.schema.name}"
                raise
            budget.check_memory(size * BYTES_PER_PART, "grounding")
            for atom in rule.added_atoms(rows, budget) if reachable_only and rows else ():
                if atom not in reached:
                    reached.add(atom)
                    news[atom[0]].atoms.append(atom)
        jobs = []
        for predicate, table in news.items():
            facts.predicates[predicate].atoms += table.atoms
            jobs += [(rule, position, table) for rule, position in triggers[predicate]]
    for rule in budget.watch(rules):
        rule.report_missing_value()
    return [sorted(rule.matches) for rule in rules]


class _Rule:
    """A schema as patterns to join, and the matches found so far."""

    def __init__(self, schema: Schema, facts: Facts, reachable_only: bool) -> None:
        self.schema = schema
        self._expander = None if is_strips(schema) else Expander(schema, facts)
        self.parts_per_match = sum(
            map(len, (schema.parameters, schema.preconditions, schema.effects))
        )
        self.matches: dict[Row, None] = {}
        self._adds = [
            substitution(schema.variables, atom) for atom, sign in literals(schema.effects) if sign
        ]
        self._queries: dict[int | None, Query] = {}
        joined = [
            (atom, positive)
            for atom, positive in literals(schema.preconditions)
            if atom[0] not in facts.fluents
            # A changing atom with no variable binds nothing; pruning deals with it later.
            or (reachable_only and positive and any(map(is_variable, atom)))
        ]
        self.triggers = [
            (position, atom[0])
            for position, (atom, _) in enumerate(joined)
            if atom[0] in facts.fluents
        ]
        self._facts = facts
        self._conditions = [Pattern(facts.predicates[a[0]], a[1:], sign) for a, sign in joined]
        # An action whose cost is undefined cannot apply.
        self._terms = list(_function_terms(schema.costs if facts.problem.minimises_cost else ()))
        values = [Pattern(facts.functions[term[0]], term[1:]) for term in self._terms]
        self._patterns = self._with_types(self._conditions + values)

    def _with_types(self, patterns: list[Pattern]) -> list[Pattern]:
        bound = {term for pattern in patterns if pattern.positive for term in pattern.terms}
        tables = {name: self._facts.type_table(kind) for name, kind in self.schema.parameters}
        return patterns + [
            Pattern(table, (name,))
            for name, table in tables.items()
            if name not in bound or len(table.atoms) < len(self._facts.problem.objects)
        ]

    def report_missing_value(self) -> None:
        """Name one instance that only a function with no value has ruled out, if there is any."""
        variables = self.schema.variables
        for term in self._terms:
            undefined = Pattern(self._facts.functions[term[0]], term[1:], positive=False)
            for row in Query(variables, self._with_types([*self._conditions, undefined])).stream():
                if not self._expander or self._expander.instantiate(row).precondition != FALSE:
                    (missing,) = substitution(variables, term)([row])
                    step = spell((self.schema.name, *row))
                    notify(f"{spell(missing)} has no value, so {step} can never be used")
                    return

    def new_matches(self, first: int | None, news: Table | None) -> list[Row]:
        """Join with pattern `first` held to `news`, and return the matches not seen before."""
        if first not in self._queries:
            self._queries[first] = Query(self.schema.variables, self._patterns, first)
        rows = list(
            itertools.filterfalse(self.matches.__contains__, self._queries[first].run(news))
        )
        self.matches.update(dict.fromkeys(rows))
        if self._expander:
            check_expansion(self._expander.size(len(self.matches)))
        return rows

    def added_atoms(self, rows: list[Row], budget: Budget) -> Iterator[Atom]:
        if not self._expander:
            return itertools.chain.from_iterable([add(rows) for add in self._adds])
        return itertools.chain.from_iterable(
            self._expander.instantiate(row).possible_adds() for row in budget.watch(rows)
        )


def _function_terms(costs: Iterable[Cost]) -> Iterator[Atom]:
    for cost in costs:
        if isinstance(cost, FunctionTerm):
            yield cost.atom
        elif isinstance(cost, Arithmetic):
            yield from _function_terms(cost.operands)
