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
from planrl.planning.pddl.arithmetic import check_linear, exact
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.metric import Metric, set_costs
from planrl.planning.pddl.model import (
    TOTAL_COST,
    Arithmetic,
    Atom,
    Formula,
    FunctionTerm,
    Literal,
    Problem,
    Schema,
    Update,
    compare,
)

# A feature that a later release of unified-planning adds is refused until it is listed here.
_SUPPORTED = {
    *("ACTION_BASED", "FLAT_TYPING", "HIERARCHICAL_TYPING"),
    *("NEGATIVE_CONDITIONS", "DISJUNCTIVE_CONDITIONS", "EQUALITIES"),
    *("EXISTENTIAL_CONDITIONS", "UNIVERSAL_CONDITIONS", "CONDITIONAL_EFFECTS", "FORALL_EFFECTS"),
    *("STATIC_FLUENTS_IN_BOOLEAN_ASSIGNMENTS", "FLUENTS_IN_BOOLEAN_ASSIGNMENTS"),
    *("SIMPLE_NUMERIC_PLANNING", "GENERAL_NUMERIC_PLANNING", "INT_FLUENTS", "REAL_FLUENTS"),
    *("BOUNDED_TYPES", "INCREASE_EFFECTS", "DECREASE_EFFECTS"),
    *("STATIC_FLUENTS_IN_NUMERIC_ASSIGNMENTS", "FLUENTS_IN_NUMERIC_ASSIGNMENTS"),
    *("PLAN_LENGTH", "MAKESPAN", "FINAL_VALUE", "ACTIONS_COST", "STATIC_FLUENTS_IN_ACTIONS_COST"),
    *("INT_NUMBERS_IN_ACTIONS_COST", "REAL_NUMBERS_IN_ACTIONS_COST"),
    *("UNDEFINED_INITIAL_NUMERIC", "UNDEFINED_INITIAL_SYMBOLIC"),
}

# A derived predicate. The names that come from the problem have a space only inside quotes.
_OUT_OF_BOUNDS = "a number is out of its bounds"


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
        self._limits = self._define_limits()
        self.problem.schemas = list(map(self._schema, source.actions))
        goal = conjuncts(map(self._converter("the goal").requirement, source.goals))
        self.problem.goal = goal + self._limits
        set_costs(self.problem, self._metric())
        check_linear(self.problem, self._place)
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
                problem.function_values[atom] = exact(value.constant_value())
            elif value.is_true():
                problem.initial.append(atom)
        return unset

    def _define_limits(self) -> tuple[Formula, ...]:
        """Return a condition that holds while every number is within its type's bounds.

        Each action needs it, and so does the goal. So no plan passes through any other state.
        """
        source, problem = self._source, self.problem
        changed = {effect.fluent.fluent() for action in source.actions for effect in action.effects}
        for fluent in source.fluents:
            if fluent in changed and not fluent.type.is_bool_type():
                variables = Converter(problem, self._place).declare(fluent.signature)
                term = FunctionTerm((our_name(fluent), *(name for name, _ in variables)))
                bounds = {"<": fluent.type.lower_bound, ">": fluent.type.upper_bound}
                problem.rules += [
                    Schema(
                        _OUT_OF_BOUNDS,
                        variables,
                        (compare(symbol, term, exact(bound)),),
                        (Literal((_OUT_OF_BOUNDS,)),),
                        (),
                        self._place,
                    )
                    for symbol, bound in bounds.items()
                    if bound is not None
                ]
        return (Literal((_OUT_OF_BOUNDS,), False),) if problem.rules else ()

    def _schema(self, action: Any) -> Schema:
        converter = self._converter(f"action {action.name}")
        parameters = converter.declare(action.parameters)
        preconditions = conjuncts(map(converter.requirement, action.preconditions)) + self._limits
        effects = conjuncts(map(converter.effect, action.effects))
        for metric in self._source.quality_metrics:
            if metric.is_minimize_action_costs():
                if (cost := metric.get_action_cost(action)) is None:
                    raise self._place.error(f"the metric has no cost for {action.name}")
                effects += (Update((TOTAL_COST,), converter.number(cost), assigns=False),)
        return Schema(our_name(action), parameters, preconditions, effects, (), self._place)

    def _metric(self) -> Metric | None:
        for metric in self._source.quality_metrics:
            if metric.is_minimize_action_costs():
                return Metric(FunctionTerm((TOTAL_COST,)), self._place)
            if metric.is_minimize_expression_on_final_state():
                return Metric(self._converter("the metric").number(metric.expression), self._place)
            if metric.is_maximize_expression_on_final_state():
                gain = self._converter("the metric").number(metric.expression)
                return Metric(Arithmetic("-", (0, gain)), self._place)
        return None


def sequential_plan(steps: Iterable[Atom], problem: Any) -> Any:
    objects = {item.name: item for item in problem.all_objects}
    return SequentialPlan(
        [
            ActionInstance(problem.action(name), [objects[argument] for argument in arguments])
            for name, *arguments in steps
        ],
        problem.environment,
    )
