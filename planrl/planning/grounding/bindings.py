"""Finds the arguments with which each schema may ever apply.

This is Datalog, evaluated semi-naively: deletes, numbers and negative conditions on changing atoms
are ignored, and each round joins only the atoms that the round before reached. So the time is
linear in the matches found, however many rounds they take.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from planrl.planning.budget import Budget
from planrl.planning.grounding.costs import ActionCosts
from planrl.planning.grounding.definitions import notify_missing_value
from planrl.planning.grounding.expansion import Memo, literals, simplify
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import (
    AtomTable,
    Pattern,
    Query,
    Row,
    is_variable,
    substitution,
)
from planrl.planning.grounding.normal_form import tabulate_static_choices
from planrl.planning.grounding.size import BYTES_PER_PART, check_expansion, check_size, naming_place
from planrl.planning.notices import notify
from planrl.planning.pddl.logic import FALSE
from planrl.planning.pddl.model import Atom, Literal, Schema, to_pddl

# Tables grow, so a join that has made this many partial matches is ordered afresh.
_WORK_PER_ORDER = 2000


class Matcher:
    """A schema as patterns to join, and the argument rows found so far.

    Args:
        place: What an error calls the schema.
        reachable_only: Whether changing atoms must have been reached, or only static facts count.
        needed: Function terms that must have a value.
        costs: For an action, its costs, which rule out the instances that have none.
        owner: For a conditional effect, the matcher of its action.
    """

    def __init__(
        self,
        schema: Schema,
        facts: Facts,
        place: str,
        reachable_only: bool = True,
        needed: Iterable[Atom] = (),
        costs: ActionCosts | None = None,
        owner: "Matcher | None" = None,
    ) -> None:
        self.schema = schema = tabulate_static_choices(schema, facts)
        self.place, self._costs = place, costs
        self.compounds = [
            Memo(simplify, condition, schema, facts)
            for condition in schema.preconditions
            if not isinstance(condition, Literal)
        ]
        self.parts_per_match = sum(
            map(len, (schema.parameters, schema.preconditions, schema.effects))
        )
        self._facts, self._needed = facts, list(dict.fromkeys(needed))
        self._matches: dict[Row, None] = {}
        self._queries: dict[int | None, Query] = {}
        self._adds = [
            substitution(schema.variables, atom)
            for atom, positive in literals(schema.effects)
            if positive and reachable_only
        ]
        joined = [
            Literal(atom, positive)
            for atom, positive in literals(schema.preconditions)
            if atom[0] not in facts.fluents
            # A changing atom with no variable binds nothing; pruning deals with it later.
            or (reachable_only and positive and any(map(is_variable, atom)))
        ]
        self.triggers = {
            at: atom[0] for at, (atom, _) in enumerate(joined) if atom[0] in facts.fluents
        }
        self.has_effect_matchers = False
        if owner:
            joined.append(owner._publish())
            self.triggers[len(joined) - 1] = joined[-1].atom[0]
        self._conditions = list(map(facts.pattern, joined))
        values = [Pattern(facts.functions[term[0]], term[1:]) for term in self._needed]
        self._patterns = self._with_types(self._conditions + values)

    def rows(self) -> list[Row]:
        return sorted(self._matches)

    def new_matches(self, first: int | None, news: AtomTable | None, budget: Budget) -> list[Row]:
        """Join with pattern `first` held to `news`, and return the matches not seen before."""
        if first not in self._queries or self._queries[first].work > _WORK_PER_ORDER:
            self._queries[first] = Query(self.schema.variables, self._patterns, first)
        rows = list(
            itertools.filterfalse(self._matches.__contains__, self._queries[first].run(news))
        )
        if self.compounds:
            count = len(self._matches) + len(rows)
            check_expansion(sum(memo.size(count) for memo in self.compounds))
            rows = list(filter(self._may_apply, budget.watch(rows)))
        if self._costs:
            rows = self._costs.admit(rows)
        self._matches.update(dict.fromkeys(rows))
        return rows

    def added_atoms(self, rows: list[Row]) -> Iterator[Atom]:
        return itertools.chain.from_iterable([add(rows) for add in self._adds])

    def report_missing_value(self, budget: Budget) -> None:
        """Name one instance that only a function with no value has ruled out, if there is any."""
        if self._costs and self._costs.ruled_out:
            row, blamed = self._costs.ruled_out
            step = to_pddl((self.schema.name, *row))
            if blamed:
                notify_missing_value(to_pddl(blamed), step)
            else:
                notify(f"{step} has a negative duration, so it can never be used")
        variables = self.schema.variables
        for term in self._needed:
            undefined = Pattern(self._facts.functions[term[0]], term[1:], positive=False)
            rows = Query(variables, self._with_types([*self._conditions, undefined])).stream()
            for row in filter(self._may_apply, budget.watch(rows)):
                (missing,) = substitution(variables, term)([row])
                notify_missing_value(to_pddl(missing), to_pddl((self.schema.name, *row)))
                return

    def _may_apply(self, row: Row) -> bool:
        return all(memo.expand(row) != FALSE for memo in self.compounds)

    def _publish(self) -> Literal:
        """Return a literal that each match adds, for the schema's conditional effects to join."""
        atom = (f"{self.schema.name} applies", *self.schema.variables)
        if not self.has_effect_matchers:
            self._adds.append(substitution(self.schema.variables, atom))
            self.has_effect_matchers = True
        return Literal(atom)

    def _with_types(self, patterns: list[Pattern]) -> list[Pattern]:
        bound = {term for pattern in patterns if pattern.positive for term in pattern.terms}
        tables = {name: self._facts.type_table(kind) for name, kind in self.schema.parameters}
        return patterns + [
            Pattern(table, (name,))
            for name, table in tables.items()
            if name not in bound or len(table.atoms) < len(self._facts.problem.objects)
        ]


def find_bindings(matchers: Sequence[Matcher], facts: Facts, budget: Budget) -> None:
    """Run the matchers until none finds more."""
    triggers = defaultdict(list)
    for matcher in matchers:
        for position, predicate in matcher.triggers.items():
            triggers[predicate].append((matcher, position))
    reached, size = set(facts.initial), 0
    jobs: list[tuple[Matcher, int | None, AtomTable | None]] = [(m, None, None) for m in matchers]
    while jobs:
        news: defaultdict[str, AtomTable] = defaultdict(AtomTable)
        for matcher, first, table in budget.watch(jobs):
            with naming_place(matcher.place):
                rows = matcher.new_matches(first, table, budget)
                check_size(size := size + len(rows) * matcher.parts_per_match)
            budget.check_memory(size * BYTES_PER_PART, "grounding")
            for atom in matcher.added_atoms(rows) if rows else ():
                if atom not in reached:
                    reached.add(atom)
                    news[atom[0]].atoms.append(atom)
        jobs = []
        for predicate, table in news.items():
            facts.predicates[predicate].atoms += table.atoms
            jobs += [(matcher, position, table) for matcher, position in triggers[predicate]]
    for matcher in matchers:
        matcher.report_missing_value(budget)
