"""Takes a unified-planning `Problem` in, and hands a plan back to it.

The problem is converted directly. Its PDDL would not mean the same: the writer merges a type called
`object` with the root type, rounds numbers, and cannot write constant conditions.
"""

import collections
import itertools
import math
from collections.abc import Iterable
from typing import Any

from unified_planning import model
from unified_planning.plans import ActionInstance, SequentialPlan

from planrl.errors import InputError
from planrl.planning.bridges.up_expressions import Converter, Place, our_name
from planrl.planning.grounding.size import TooLarge, check_size
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.model import Atom, Problem, Schema

# A feature that a later release of unified-planning adds is refused until it is listed here.
_SUPPORTED = {
    *("ACTION_BASED", "FLAT_TYPING", "HIERARCHICAL_TYPING"),
    *("NEGATIVE_CONDITIONS", "DISJUNCTIVE_CONDITIONS", "EQUALITIES"),
    *("EXISTENTIAL_CONDITIONS", "UNIVERSAL_CONDITIONS", "CONDITIONAL_EFFECTS", "FORALL_EFFECTS"),
    *("STATIC_FLUENTS_IN_BOOLEAN_ASSIGNMENTS", "FLUENTS_IN_BOOLEAN_ASSIGNMENTS"),
    *("SIMPLE_NUMERIC_PLANNING", "GENERAL_NUMERIC_PLANNING", "INT_FLUENTS", "REAL_FLUENTS"),
    *("BOUNDED_TYPES", "INCREASE_EFFECTS", "DECREASE_EFFECTS"),
    *("STATIC_FLUENTS_IN_NUMERIC_ASSIGNMENTS", "FLUENTS_IN_NUMERIC_ASSIGNMENTS"),
    *("PLAN_LENGTH", "MAKESPAN", "ACTIONS_COST", "STATIC_FLUENTS_IN_ACTIONS_COST"),
    *("INT_NUMBERS_IN_ACTIONS_COST", "REAL_NUMBERS_IN_ACTIONS_COST"),
    *("UNDEFINED_INITIAL_NUMERIC", "UNDEFINED_INITIAL_SYMBOLIC"),
}


class ConvertedProblem:
    """Holds `problem`, our form of a unified-planning problem."""

    def __init__(self, source: Any) -> None:
        if not isinstance(source, model.AbstractProblem):
            raise InputError(
                "expected a domain and a problem file, or a unified-planning Problem, "
                f"found one {type(source).__name__}"
            )
        self._source, self._place = source, Place(f"problem {source.name}")
        if features := sorted(source.kind.features - _SUPPORTED):
            names = ", ".join(feature.lower().replace("_", " ") for feature in features)
            raise self._place.error(f"not supported: {names}")
        if len(source.quality_metrics) > 1:
            raise self._place.error("not supported: several quality metrics")
        self.problem = Problem(source.name, source.name)
        self._declare()
        self._unset = self._set_initial_state()
        costs = [metric for metric in source.quality_metrics if metric.is_minimize_action_costs()]
        self.problem.minimises_cost = bool(costs)
        self.problem.schemas = [self._schema(action, costs) for action in source.actions]
        self.problem.goal = conjuncts(map(self._converter("the goal").requirement, source.goals))
        named = [*source.fluents, *source.actions, *source.all_objects]
        self._names = {our_name(item): item.name for item in named}

    def original_names(self, atom: Atom) -> Atom:
        """Take the quotes off the names in an atom or a step."""
        return tuple(self._names.get(name, name) for name in atom)

    def _converter(self, part: str) -> Converter:
        return Converter(self.problem, Place(f"{self._place.name}, {part}"), self._unset)

    def _declare(self) -> None:
        source, problem = self._source, self.problem
        for kind in source.user_types:
            problem.subtypes.setdefault(our_name(kind), [])
            if kind.father is not None:
                problem.subtypes.setdefault(our_name(kind.father), []).append(our_name(kind))
        problem.objects = {our_name(item): (our_name(item.type),) for item in source.all_objects}
        for fluent in source.fluents:
            signatures = problem.predicates if fluent.type.is_bool_type() else problem.functions
            signatures[our_name(fluent)] = tuple((our_name(p.type),) for p in fluent.signature)

    def _set_initial_state(self) -> set[str]:
        """Return the predicates that have atoms with no value."""
        source, problem = self._source, self.problem
        converter = Converter(problem, Place(f"{self._place.name}, the initial state"))
        stated = {converter.atom(node): v for node, v in source.explicit_initial_values.items()}
        stated_counts = collections.Counter(atom[0] for atom in stated)
        defaults: dict[Atom, Any] = {}
        unset = set()
        for fluent in source.fluents:
            name, default = our_name(fluent), source.fluents_defaults.get(fluent)
            choices = [problem.members((our_name(p.type),)) for p in fluent.signature]
            count = math.prod(map(len, choices))
            if default is None:
                if stated_counts[name] < count:
                    unset.add(name)
            elif not default.is_false():  # Atoms that are false by default may be billions.
                try:
                    check_size(count * (1 + len(choices)))
                except TooLarge as error:
                    error.place = f"the default value of {name}"
                    raise
                defaults |= dict.fromkeys(itertools.product([name], *choices), default)
        for atom, value in (defaults | stated).items():
            if atom[0] in problem.functions:
                problem.function_values[atom] = float(value.constant_value())
            elif value.is_true():
                problem.initial.append(atom)
        return unset

    def _schema(self, action: Any, cost_metrics: list[Any]) -> Schema:
        converter = self._converter(f"action {action.name}")
        costs = [metric.get_action_cost(action) for metric in cost_metrics]
        if any(cost is None for cost in costs):
            raise self._place.error(f"the metric has no cost for {action.name}")
        return Schema(
            our_name(action),
            converter.declare(action.parameters),
            conjuncts(map(converter.requirement, action.preconditions)),
            conjuncts(map(converter.effect, action.effects)),
            tuple(map(converter.number, costs)),
            self._place,
        )


def sequential_plan(steps: Iterable[Atom], problem: Any) -> Any:
    objects = {item.name: item for item in problem.all_objects}
    return SequentialPlan(
        [
            ActionInstance(problem.action(name), [objects[argument] for argument in arguments])
            for name, *arguments in steps
        ],
        problem.environment,
    )
