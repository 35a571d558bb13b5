"""Takes a unified-planning `Problem` in, by way of PDDL, and hands a plan back to it."""

import copy
import itertools
import re
from collections.abc import Iterable
from typing import Any

from unified_planning import model
from unified_planning.exceptions import UPException
from unified_planning.io import PDDLWriter
from unified_planning.model.fluent import get_all_fluent_exp
from unified_planning.plans import ActionInstance, SequentialPlan

from planrl.errors import InputError
from planrl.planning.pddl.model import Atom
from planrl.planning.pddl.syntax import Text

# An item of an atom is one name, or a whole formula in a disjunctive goal.
_NAME = re.compile(r"[^\s()]+")

# The writer drops or trips on these. Everything else reaches our reader, which refuses by name.
_UNWRITABLE = {
    "BOOL_ACTION_PARAMETERS",
    "BOOL_FLUENT_PARAMETERS",
    "BOUNDED_INT_ACTION_PARAMETERS",
    "BOUNDED_INT_FLUENT_PARAMETERS",
    "CONTINGENT",
    "OBJECT_FLUENTS",
    "OVERSUBSCRIPTION",
    "SIMULATED_EFFECTS",
    "TEMPORAL_OVERSUBSCRIPTION",
}


class _SparseProblem(model.Problem):  # type: ignore[misc]
    """Leaves out of `initial_values` the atoms that are false by default, which may be billions."""

    @property
    def initial_values(self) -> dict[Any, Any]:
        defaults = {
            atom: value
            for fluent, value in self.fluents_defaults.items()
            if not value.is_false()
            for atom in get_all_fluent_exp(self, fluent)
        }
        return {**defaults, **self.explicit_initial_values}


class WrittenProblem:
    """A problem's PDDL, in which the writer may have changed names."""

    def __init__(self, problem: Any) -> None:
        if not isinstance(problem, model.Problem):
            raise InputError(
                "expected a domain and a problem file, or a unified-planning Problem, "
                f"found one {type(problem).__name__}"
            )
        _check_writable(problem)
        if type(problem) is model.Problem:
            problem = copy.copy(problem)
            problem.__class__ = _SparseProblem
        self._writer = PDDLWriter(problem, rewrite_bool_assignments=True)
        try:
            self.domain = Text(f"<domain of {problem.name}>", self._writer.get_domain())
            self.problem = Text(f"<problem {problem.name}>", self._writer.get_problem())
        except UPException as error:
            raise InputError(f"problem {problem.name}: {error}") from error

    def original_names(self, atom: Atom) -> Atom:
        """Undo the writer's changes to the names in an atom or a step."""
        return tuple(_NAME.sub(self._original_name, item) for item in atom)

    def _original_name(self, name: re.Match[str]) -> str:
        try:
            return str(self._writer.get_item_named(name[0]).name)
        except UPException:
            return name[0]  # A word of our own, such as "not".


def _check_writable(problem: Any) -> None:
    if features := sorted(problem.kind.features & _UNWRITABLE):
        names = ", ".join(feature.lower().replace("_", " ") for feature in features)
        raise InputError(f"problem {problem.name}: not supported: {names}")
    for metric, action in itertools.product(problem.quality_metrics, problem.actions):
        if metric.is_minimize_action_costs() and metric.get_action_cost(action) is None:
            raise InputError(f"problem {problem.name}: the metric has no cost for {action.name}")


def sequential_plan(steps: Iterable[Atom], problem: Any) -> Any:
    objects = {item.name: item for item in problem.all_objects}
    return SequentialPlan(
        [
            ActionInstance(problem.action(name), [objects[argument] for argument in arguments])
            for name, *arguments in steps
        ],
        problem.environment,
    )
