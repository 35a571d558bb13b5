"""Takes a unified-planning `Problem` in, and hands a plan back to it.

The problem is converted directly. Its PDDL would not mean the same: the writer merges a type called
`object` with the root type, rounds numbers, and cannot write constant conditions.
"""

import collections
import itertools
import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from unified_planning import model
from unified_planning.plans import ActionInstance, SequentialPlan, TimeTriggeredPlan

from planrl.errors import InputError
from planrl.planning.bridges.up_expressions import Converter, Place, our_name
from planrl.planning.grounding.size import TooLarge, check_size
from planrl.planning.pddl.arithmetic import check_linear, exact
from planrl.planning.pddl.durative import add_durative_action
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.metric import Metric, set_costs
from planrl.planning.pddl.model import (
    EQUALS,
    TOTAL_COST,
    Arithmetic,
    Atom,
    Bound,
    DurativeAction,
    Formula,
    FunctionTerm,
    Literal,
    Problem,
    Schema,
    TimedConditions,
    TimedEffect,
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
    *("UNDEFINED_INITIAL_NUMERIC", "UNDEFINED_INITIAL_SYMBOLIC", "FLUENTS_IN_ACTIONS_COST"),
    *("CONTINUOUS_TIME", "DURATION_INEQUALITIES", "SELF_OVERLAPPING", "INT_TYPE_DURATIONS"),
    *("REAL_TYPE_DURATIONS", "STATIC_FLUENTS_IN_DURATIONS", "FLUENTS_IN_DURATIONS"),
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
        effects = [effect for action in source.actions for _, effect in _timed_effects(action)]
        changed = {effect.fluent.fluent() for effect in effects}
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
        heading = Schema(our_name(action), parameters, (), (), (), self._place)
        if isinstance(action, model.DurativeAction):
            return add_durative_action(heading, self._durative(action, converter), self.problem)
        preconditions = conjuncts(map(converter.requirement, action.preconditions)) + self._limits
        effects = conjuncts(map(converter.effect, action.effects)) + self._cost(action, converter)
        return heading._replace(preconditions=preconditions, effects=effects)

    def _durative(self, action: Any, converter: Converter) -> DurativeAction:
        at_start, over_all = list(self._limits), list(self._limits)
        at_end: list[Formula] = []
        for interval, nodes in action.conditions.items():
            starts, ends = interval.lower.is_from_start(), interval.upper.is_from_end()
            for conditions, applies in (
                (at_start, starts and not interval.is_left_open()),
                (over_all, starts and ends),
                (at_end, ends and not interval.is_right_open()),
            ):
                conditions += conjuncts(map(converter.requirement, nodes)) if applies else ()
        effects = [TimedEffect(late, converter.effect(e)) for late, e in _timed_effects(action)]
        effects += [TimedEffect(False, cost) for cost in self._cost(action, converter)]
        timed = TimedConditions(tuple(at_start), tuple(over_all), tuple(at_end))
        return DurativeAction(_bounds(action.duration, converter), timed, tuple(effects))

    def _cost(self, action: Any, converter: Converter) -> tuple[Formula, ...]:
        """Return the effect that charges an action's cost, if the metric has one."""
        for metric in self._source.quality_metrics:
            if metric.is_minimize_action_costs():
                if (cost := metric.get_action_cost(action)) is None:
                    raise self._place.error(f"the metric has no cost for {action.name}")
                return (Update((TOTAL_COST,), converter.number(cost), assigns=False),)
            if metric.is_minimize_sequential_plan_length() and _is_temporal(self._source):
                return (Update((TOTAL_COST,), 1, assigns=False),)
        return ()

    def _metric(self) -> Metric | None:
        for metric in self._source.quality_metrics:
            counts_steps = metric.is_minimize_sequential_plan_length() and self.problem.durative
            if metric.is_minimize_action_costs() or counts_steps:
                return Metric(FunctionTerm((TOTAL_COST,)), self._place)
            if metric.is_minimize_expression_on_final_state():
                return Metric(self._converter("the metric").number(metric.expression), self._place)
            if metric.is_maximize_expression_on_final_state():
                gain = self._converter("the metric").number(metric.expression)
                return Metric(Arithmetic("-", (0, gain)), self._place)
        return None


def _is_temporal(problem: Any) -> bool:
    return any(isinstance(action, model.DurativeAction) for action in problem.actions)


def _timed_effects(action: Any) -> list[tuple[bool, Any]]:
    """Return each effect of an action, after whether it comes at the end of a durative one."""
    if not isinstance(action, model.DurativeAction):
        return [(False, effect) for effect in action.effects]
    timed = action.effects.items()
    return [(timing.is_from_end(), effect) for timing, effects in timed for effect in effects]


def _bounds(interval: Any, converter: Converter) -> tuple[Bound, ...]:
    lower = Bound(">" if interval.is_left_open() else ">=", converter.number(interval.lower))
    upper = Bound("<" if interval.is_right_open() else "<=", converter.number(interval.upper))
    is_fixed = (lower, upper) == ((">=", upper.value), ("<=", lower.value))
    return (Bound(EQUALS, lower.value),) if is_fixed else (lower, upper)


def up_plan(
    steps: Iterable[Atom], schedule: Sequence[tuple[Fraction, Fraction]], problem: Any
) -> Any:
    objects = {item.name: item for item in problem.all_objects}
    instances = [
        ActionInstance(problem.action(name), [objects[argument] for argument in arguments])
        for name, *arguments in steps
    ]
    if not _is_temporal(problem):
        return SequentialPlan(instances, problem.environment)
    timed = [
        (start, step, duration if isinstance(step.action, model.DurativeAction) else None)
        for step, (start, duration) in zip(instances, schedule, strict=True)
    ]
    return TimeTriggeredPlan(timed, problem.environment)
