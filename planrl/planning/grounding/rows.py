"""Writes instances as rows: an operator each, and a further row for each conditional effect."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from planrl.planning.budget import Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.bindings import Matcher
from planrl.planning.grounding.costs import ActionCosts
from planrl.planning.grounding.definitions import Definitions, has_value, notify_missing_value
from planrl.planning.grounding.expansion import Binding, Memo, literals
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Row, substitution
from planrl.planning.grounding.size import check_size
from planrl.planning.pddl.logic import TRUE, Condition
from planrl.planning.pddl.model import (
    Atom,
    Formula,
    Literal,
    Number,
    Schema,
    Update,
    all_updates,
    to_pddl,
)
from planrl.planning.task import HELPER, NO_OWNER, SURCHARGE, Change, Extension, Task, first_rows


class RowWriter:
    """Takes all operators first, then conditional effects and rules, and last the goals.

    Literals are ground a column at a time, for all the instances of a schema. A change is priced
    by its variable's entry in `weights`, unless the action's own cost has counted it.
    """

    def __init__(
        self, facts: Facts, assembly: Assembly, budget: Budget, weights: Mapping[Atom, Number]
    ) -> None:
        self._facts, self._assembly, self._budget = facts, assembly, budget
        self._weights = weights
        self._definitions = Definitions(facts, assembly)
        self._owners: dict[int, int] = {}
        self._changes: list[Change] = []
        self._value_readers: dict[Atom, int] = {}
        self._written_out = 0

    def add_operators(self, action: Matcher, costs: ActionCosts) -> dict[Row, int]:
        """Return each instance's operator, by its arguments."""
        schema, rows = action.schema, action.rows()
        names = [(schema.name, row) for row in rows]
        operators = self._assembly.add_operators(names, costs.fixed(rows))
        self._add_conditions(action, rows, operators, operators)
        self._add_effects(schema, rows, operators, operators, is_nested=False)
        if costs.any_varies:
            for operator, cost in zip(operators, costs.varying(rows), strict=True):
                if cost:
                    self._add_change(Change(operator, SURCHARGE, cost, False, 1), operator)
        return dict(zip(rows, operators, strict=True)) if action.has_effect_matchers else {}

    def add_conditional_effects(self, effect: Matcher, operators: dict[Row, int]) -> None:
        """An effect whose condition is settled by static facts joins its operator's own row."""
        rows, width = effect.rows(), len(next(iter(operators), ()))
        owners = targets = [operators[row[:width]] for row in rows]
        conditions = self._fluent_literals(effect.schema.preconditions)
        if conditions or effect.compounds:
            targets = [
                owner
                if not conditions and all(memo.expand(row) == TRUE for memo in effect.compounds)
                else self._assembly.add_operators([HELPER], [0])[0]
                for row, owner in zip(rows, owners, strict=True)
            ]
            self._owners.update(zip(targets, owners, strict=True))
            self._add_conditions(effect, rows, targets, owners)
        self._add_effects(effect.schema, rows, targets, owners, is_nested=True)

    def add_rules(self, rule: Matcher) -> None:
        schema, rows = rule.schema, rule.rows()
        heads, *columns = (
            substitution(schema.variables, atom)(rows)
            for atom, _ in self._fluent_literals(schema.effects + schema.preconditions)
        )
        signs = [positive for _, positive in self._fluent_literals(schema.preconditions)]
        for row, head, *atoms in self._budget.watch(zip(rows, heads, *columns, strict=True)):
            compounds = [memo.expand(row) for memo in rule.compounds]
            self._definitions.add_rule(head, [*map(Literal, atoms, signs), *compounds])

    def add_goal(self, parts: Iterable[Formula]) -> list[Literal]:
        definitions = self._definitions
        goal = [
            literal
            for part in parts
            for literal in definitions.literals(part) + definitions.values_read(part)
        ]
        self._assembly.ids(atom for atom, _ in goal)
        return goal

    def write_rules(self, all_derived: bool) -> None:
        """Define the derived atoms that something reads, or all that can ever hold."""
        self._definitions.write_rules(self._budget, all_derived)

    def extend(self, task: Task) -> Task:
        """Return a task that has all rows as its operators in its proper form."""
        known = self._facts.inequalities
        if not (self._owners or self._definitions.levels or self._changes or known):
            return task
        owners = np.arange(task.strips.operator_count, dtype=np.int32)
        owners[list(self._owners)] = list(self._owners.values())
        levels = np.zeros_like(owners)
        rules = list(self._definitions.levels)
        owners[rules], levels[rules] = NO_OWNER, list(self._definitions.levels.values())
        count = int(np.sum(owners == np.arange(len(owners))))
        inequalities = {at: known[atom] for at, atom in enumerate(task.atoms) if atom in known}
        self._report_missing_value(task)
        if count == len(owners) and not (inequalities or self._changes):
            return task
        values = self._facts.problem.function_values
        true = [atom for atom, inequality in inequalities.items() if inequality.holds(values)]
        return Task(
            task.atoms,
            task.operators[:count],
            task.static_predicates,
            np.union1d(task.initial, true).astype(np.int32),
            task.goal,
            first_rows(task.strips, count),
            Extension(task.strips, owners, levels, inequalities, self._changes, values),
            task.exact_costs[:count],
        )

    def _fluent_literals(self, formulas: Iterable[Formula]) -> list[Literal]:
        return [part for part in literals(formulas) if part.atom[0] in self._facts.fluents]

    def _link(
        self, schema: Schema, literal: Literal, rows: list[Row], ids: Sequence[int], effect: bool
    ) -> None:
        self._budget.check_time()
        atoms = substitution(schema.variables, literal.atom)(rows)
        self._assembly.link(ids, atoms, effect=effect, positive=literal.positive)

    def _add_conditions(
        self, matcher: Matcher, rows: list[Row], ids: Sequence[int], owners: Sequence[int]
    ) -> None:
        for literal in self._fluent_literals(matcher.schema.preconditions):
            self._link(matcher.schema, self._definitions.literal(literal), rows, ids, effect=False)
        for memo in matcher.compounds:
            self._add_compound(memo, rows, ids, owners)

    def _add_compound(
        self, memo: Memo[Condition], rows: list[Row], ids: Sequence[int], owners: Sequence[int]
    ) -> None:
        groups: dict[Row, list[int]] = {}
        for index, row in enumerate(rows):
            groups.setdefault(memo.key(row), []).append(index)
        for group in self._budget.watch(groups.values()):
            condition = memo.expand(rows[group[0]])
            needed, sharers = self._definitions.literals(condition), [ids[at] for at in group]
            self._written_out += len(needed) * len(group)
            check_size(self._written_out)
            for atom, positive in needed:
                atoms = itertools.repeat(atom, len(sharers))
                self._assembly.link(sharers, atoms, effect=False, positive=positive)
            for atom, _ in self._definitions.values_read(condition):
                for index in group:
                    self._require_value(owners[index], atom)

    def _add_effects(
        self,
        schema: Schema,
        rows: list[Row],
        ids: Sequence[int],
        owners: Sequence[int],
        is_nested: bool,
    ) -> None:
        for literal in literals(schema.effects):
            self._link(schema, literal, rows, ids, effect=True)
        for update in all_updates(schema.effects):
            memo = Memo(_ground_update, update, schema, self._facts)
            is_priced = is_nested or update.target[0] in self._facts.assigned
            for row, index, owner in self._budget.watch(zip(rows, ids, owners, strict=True)):
                change = memo.expand(row)
                price = self._weights.get(change.variable, 0) if is_priced else 0
                self._add_change(change._replace(row=index, price=price), owner)

    def _add_change(self, change: Change, owner: int) -> None:
        self._changes.append(change)
        if change.assigns and self._facts.lacks_value(change.variable):
            atoms = [has_value(change.variable)]
            self._assembly.link([change.row], atoms, effect=True, positive=True)
        # Whether a conditional effect reads a missing value is found out when it takes place.
        for variable in change.reads if change.row == owner else ():
            if self._facts.lacks_value(variable):
                self._require_value(owner, has_value(variable))

    def _require_value(self, operator: int, atom: Atom) -> None:
        self._assembly.link([operator], [atom], effect=False, positive=True)
        self._value_readers.setdefault(atom, operator)

    def _report_missing_value(self, task: Task) -> None:
        given = {has_value(change.variable) for change in self._changes if change.assigns}
        for atom, operator in self._value_readers.items():
            if atom not in given:
                name, arguments = task.operators[operator]
                notify_missing_value(atom[1], to_pddl((name, *arguments)))
                return


def _ground_update(update: Formula, binding: Binding, facts: Facts) -> Change:
    assert isinstance(update, Update)
    variable = tuple([binding.get(term, term) for term in update.target])
    return Change(0, variable, facts.linearise(update.amount, binding), update.assigns)
