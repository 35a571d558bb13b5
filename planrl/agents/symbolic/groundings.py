"""Grounds a model's problem for any scope, and remembers the latest tasks for all its observers."""

import functools
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from planrl.agents.symbolic.comparisons import BOUNDS, formula_of, sides_of
from planrl.agents.symbolic.facts import FactReader
from planrl.agents.symbolic.model import Model, SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.over_all import with_invariant_rules
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.slots import PRESENT, with_slots
from planrl.planning.grounding.grounder import ground
from planrl.planning.pddl.arithmetic import changing_functions, check_linear
from planrl.planning.pddl.model import TOTAL_COST, Problem

REMEMBERED_TASKS = 4
_MOST_SAVED_SLOTS = 1_000_000


class Groundings:
    """`labelled` are predicates and functions that the label gives, and which so cannot be static.

    `names` are the schemas, to which a changed problem adds at the end. One that it drops keeps
    its place, since what was learned is filed under these positions. A schema whose entry in
    `versions` changes gets other keys, and so is learned afresh.
    """

    def __init__(
        self,
        model: Model,
        problem: Problem,
        labelled: Collection[str],
        names: list[str],
        versions: Mapping[str, str] | None = None,
    ) -> None:
        self.model, self.problem, self._labelled = model, problem, labelled
        self.names = names + sorted({schema.name for schema in problem.schemas} - set(names))
        self.versions = dict(versions or {})
        self.reader = FactReader(model, problem)
        self._unstated = set(problem.predicates) - {atom[0] for atom in problem.initial}
        valued = {term[0] for term in problem.function_values} - changing_functions(problem)
        self._static_functions = valued - set(labelled)
        functions = problem.functions.keys() - self._static_functions - {TOTAL_COST}
        self._observed = {*self._unstated, *functions, *labelled, *BOUNDS, PRESENT}
        if problem.schemas:
            check_linear(problem, problem.schemas[0].source, functions)
        self.operators = functools.lru_cache(REMEMBERED_TASKS)(self._ground)
        """Returns the operators for a scope."""

    def changed(
        self, problem: Problem, versions: Mapping[str, str] | None, first_names: Sequence[str] = ()
    ) -> "Groundings":
        names = list(dict.fromkeys([*first_names, *self.names]))
        return Groundings(self.model, problem, self._labelled, names, versions)

    def covers(self, scope: Scope) -> bool:
        """Whether a scope from elsewhere names only this problem's types, atoms and functions."""
        problem, kinds = self.problem, dict(scope.capacities)
        if (kinds or scope.facts) and not self.model.objects_from_label:
            return False
        if not kinds.keys() <= problem.subtypes.keys() or sum(kinds.values()) > _MOST_SAVED_SLOTS:
            return False
        problem, _ = with_slots(problem, Scope(scope.capacities))
        forms = {form for form in scope.goals if form and form[0] in BOUNDS}
        named = [(atom, problem.predicates) for atom in scope.facts | (scope.goals - forms)]
        named += [(t, problem.functions) for form in forms for t in sides_of(form) if t != form]
        return not any(problem.find_fault(atom, known, {}, "") for atom, known in named)

    def _ground(self, scope: Scope) -> Operators:
        problem, model = with_invariant_rules(self.problem), self.model
        pruning: frozenset[str] = frozenset()
        if model.objects_from_label:
            problem, pruning = with_slots(problem, scope)
        task = ground(
            problem,
            from_any_state=True,
            observed=self._observed,
            extended=model.objects_from_label,
            also=list(map(formula_of, sorted(scope.goals))),
        )
        if task.extension:
            task.extension.start = np.zeros(len(task.extension.variables))
        invariants = model.invariant if isinstance(model, SymbolicModel) else {}
        operators = Operators(problem, task, self.names, self.versions, invariants)
        operators.scope, operators.pruning = scope, pruning
        stated = (problem.predicates.keys() - self._unstated) & set(self._labelled)
        operators.relabelled = stated - operators.changed_predicates()
        operators.static_functions = self._static_functions
        return operators
