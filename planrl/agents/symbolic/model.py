"""The user's description of a task: PDDL, and functions that read an observation."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from planrl.arguments import check_float
from planrl.errors import InputError
from planrl.jit import Floats, Ints
from planrl.planning.pddl.model import Atom, undeclared
from planrl.planning.pddl.reader import read
from planrl.planning.pddl.syntax import Source

Args = tuple[str, ...]
Label = Callable[[Any], Iterable[tuple[Any, ...]]]
View = Callable[[Any, Args], Any]
Controller = Callable[[Any, Args], Any]
Invariant = Callable[[Collection[Atom], Args], bool]

CompiledLabel = Callable[[Floats, Floats, Ints], int]
CompiledView = Callable[[Floats, Floats, int, Ints, Ints], int]


class SkillSpec(ABC):
    """A kind of skill, as users name it in `abstraction=` in the place of a view.

    docs/architecture.md has an example of a new one.
    """

    @abstractmethod
    def shape(self) -> Any:
        """Return, as JSON, what a saved skill must have in common with the one that loads it."""

    def shares_with(self, other: object) -> bool:
        """Whether one skill serves the operators of both."""
        return False

    @abstractmethod
    def build(self, name: str, context: Any) -> Any:
        """Return the `Skill` of the operator `name`, given PlanQ's `Context`."""


class Select:
    """A view of whatever might matter. PlanQ's table keeps those of its entries that do.

    Args:
        view: `view(observation, args)` gives numbers or strings, in any nesting of tuples, arrays
            and dicts. The report calls them by their positions, keys or fields. For a
            `CompiledModel` it is a compiled abstraction.
            HSMQ and the classic learner take the view as it is.

    Raises:
        InputError: If `view` is no function.

    Example:
        go = planrl.Select(lambda seen, args: {"cell": seen[:2], "wind": seen[2], "to": args[0]})
        model = planrl.SymbolicModel(domain, problem, label, abstraction={"go": go})
        print(planrl.PlanQ(env, model).learn(2_000).report().operators["go"].variables)
    """

    def __init__(self, view: Callable[..., Any]) -> None:
        if not callable(view):
            raise InputError(f"Select needs a function that gives the variables, found {view!r}")
        self.view = view

    def __call__(self, observation: Any, args: Args) -> Any:
        return self.view(observation, args)


def check_discount(gamma: float) -> None:
    """An operator is rewarded only at its end, so it needs a discount to prefer short ways."""
    if check_float("gamma", gamma, 0, 1) in (0, 1):
        raise InputError(f"an operator needs a gamma above 0 and below 1, found {gamma}")


class Model:
    """The PDDL that both kinds of model hold."""

    def __init__(self, domain: Source, problem: Source | None) -> None:
        self.problem = read(domain, problem)
        self.objects_from_label = problem is None
        self.operator_names = sorted(schema.name for schema in self.problem.schemas)
        self.used_as_given: set[str] = set()
        """The operators whose variables are not selected."""
        self.guarded = set(self.problem.durative)
        """The operators that have an invariant."""


class SymbolicModel(Model):
    """PDDL with Python functions over raw observations. An atom is a tuple of strings.

    Args:
        domain, problem: The PDDL files. With no problem, the label and the goal give the objects
            and the static facts, and ("door", "d1") says that d1 is of the type door.
        label: `label(observation)` gives the atoms that hold, bar the problem's static facts, and
            numbers such as ("=", ("wood",), 3).
        goal: `goal(observation)` gives the goal's atoms, and comparisons such as
            (">=", ("wood",), 2). By default the problem's goal.
        abstraction: By operator name, `view(observation, args)`, which gives all that the skill
            needs to see as a tuple of ints; or a `Select`, `Spatial` or `Tiled`. By default the
            variables that matter, out of the observation and `args`.
        invariant: By operator name, `holds(atoms, args)`, which says whether the operator may go
            on. By default its preconditions, or a durative action's `over all` conditions.
        skills: By operator name, a skill of your own in the place of a learned one:
            `skill(observation, args)` gives an action. If it has a method `learn`, that gets each
            `Transition` that it ran; if it has `explore`, that acts while the agent learns; and
            if it has `begin_attempt(observation, args)`, that is called before each attempt.

    Raises:
        InputError: The PDDL is faulty, or a name or function does not fit it.

    Example:
        model = planrl.SymbolicModel(
            "domain.pddl",
            "problem.pddl",
            label=lambda cell: {("at", ROOMS[cell])},
            abstraction={"walk": lambda cell, args: (cell, args[-1])},
        )
    """

    def __init__(
        self,
        domain: Source,
        problem: Source | None = None,
        label: Label | None = None,
        goal: Label | None = None,
        abstraction: Mapping[str, View | SkillSpec] | None = None,
        invariant: Mapping[str, Invariant] | None = None,
        skills: Mapping[str, Controller] | None = None,
    ) -> None:
        if callable(problem):
            raise InputError(
                "with no problem file, give the functions by name: label=..., goal=..."
            )
        super().__init__(domain, problem)
        if problem is None and goal is None:
            raise InputError("a model with no problem file needs a goal function: goal=...")
        if not callable(label) or not (goal is None or callable(goal)):
            raise InputError("label and goal must be functions from an observation to atoms")
        self.label, self.goal = label, goal
        self.abstraction = self._by_operator("abstraction", abstraction)
        self.used_as_given = {
            name for name, view in self.abstraction.items() if not isinstance(view, Select)
        }
        self.invariant = self._by_operator("invariant", invariant)
        self.guarded.update(self.invariant)
        self.skills = self._by_operator("skills", skills)

    def _by_operator(self, what: str, functions: Mapping[str, Any] | None) -> dict[str, Any]:
        if functions is None:
            return {}
        if not isinstance(functions, Mapping):
            raise InputError(f"{what} must map operators' names to functions, found {functions!r}")
        for name, function in functions.items():
            if str(name).lower() not in self.operator_names:
                raise InputError(f"in {what}: {undeclared('operator', name, self.operator_names)}")
            is_spec = what == "abstraction" and isinstance(function, SkillSpec)
            if not (callable(function) or is_spec):
                role = what.removesuffix("s")
                raise InputError(f"the {role} of {name} must be a function, found {function!r}")
        return {name.lower(): function for name, function in functions.items()}


class CompiledModel(Model):
    """PDDL with functions that Numba compiles, so that no step returns to Python.

    Each function takes the flattened observation as `state`, writes integers into `out`, and
    returns how many it wrote.

    Args:
        domain, problem: The PDDL files.
        atoms: Every atom that the label or the goal may give.
        label: `label(state, parameters, out)` writes the positions in `atoms` of those that hold.
        goal: Likewise for the goal's atoms. By default the problem's goal.
        abstraction: `view(state, parameters, schema, args, out)` writes up to 64 values. `schema`
            is a position in `operator_names`, and `args` are positions in `problem.objects`. It
            may be in a `Select`.
        parameters: Numbers that every function is given.

    Raises:
        InputError: The PDDL is faulty or has numbers, or an atom does not fit it.

    Example:
        def label(state, parameters, out):
            out[0] = 0
            return int(state[0] == 20)

        model = planrl.CompiledModel("domain.pddl", "problem.pddl", [("arrived",)], label)
    """

    def __init__(
        self,
        domain: Source,
        problem: Source,
        atoms: Sequence[Atom],
        label: CompiledLabel,
        *,
        goal: CompiledLabel | None = None,
        abstraction: CompiledView | Select | None = None,
        parameters: ArrayLike = (),
    ) -> None:
        if problem is None:
            raise InputError("a CompiledModel needs a problem file; a SymbolicModel does not")
        super().__init__(domain, problem)
        if "numeric fluents" in self.problem.features:
            raise InputError("a compiled label cannot give numeric fluents; a SymbolicModel's can")
        for atom in atoms:
            self.problem.check_atom(atom)
            if any(rule.name == atom[0] for rule in self.problem.rules):
                raise InputError(f"{atom[0]} is derived, so the label cannot give it")
        if isinstance(abstraction, Select):
            abstraction = abstraction.view
        elif abstraction:
            self.used_as_given = set(self.operator_names)
        self.atoms, self.label, self.goal, self.abstraction = atoms, label, goal, abstraction
        self.parameters = np.array(parameters, np.float64).ravel()
