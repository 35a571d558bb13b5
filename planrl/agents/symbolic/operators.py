"""The ground operators, indexed so that a change of atoms costs only the operators it concerns."""

import functools
from collections.abc import Collection, Mapping

import numpy as np

from planrl.agents.symbolic.over_all import OverAll
from planrl.agents.symbolic.scope import Scope
from planrl.jit import Bools, Int32s, Ints, IntTable, Struct, kernel
from planrl.jit.hashing import bytes_key, sequence_key, text_key
from planrl.planning.pddl.model import Atom, Problem, to_pddl
from planrl.planning.plans import add_effects, delete_effects
from planrl.planning.task import NO_OWNER, Operator, Strips, Task, item_rows, row_starts


class Operators(Struct):
    """A problem grounded for any state and any goal within a scope. Observers share it."""

    strips: Strips
    schemas: Int32s  # by operator: its position in `names`
    schema_keys: Ints  # by schema
    has_invariant: Bools  # by schema
    has_users_invariant: Bools  # by schema; it takes the place of a durative action's
    over_all: OverAll
    atom_keys: Ints
    is_given: Bools  # by atom: whether only the label can make it true

    # An operator can apply only when its trigger holds: the precondition that fewest others share.
    # Those with no positive precondition are filed under one extra atom, `positive_count`.
    trigger_starts: Int32s
    triggered: Int32s

    def __init__(
        self,
        problem: Problem,
        task: Task,
        names: list[str],
        versions: Mapping[str, str],
        invariants: Collection[str],
    ) -> None:
        self.problem, self.task, self.names = problem, task, names
        self.identities = task.operators
        """By operator: its name with the version of its schema, and its arguments."""
        if versions:
            self.identities = [
                (name + versions.get(name, ""), args) for name, args in task.operators
            ]
        self.declared_costs = task.strips.costs
        self.scope = Scope()
        self.pruning: frozenset[str] = frozenset()
        """Predicates of which only the scope's facts may hold."""
        self.relabelled: set[str] = set()
        """Predicates that would be static if the label did not give them."""
        self.static_functions: set[str] = set()
        variables = task.extension.variables if task.extension else []
        self.variable_ids = {variable: index for index, variable in enumerate(variables)}
        positions = {name: position for position, name in enumerate(names)}
        triggers = _triggers(task.strips)
        super().__init__(
            strips=task.strips,
            schemas=[positions[name] for name, _ in task.operators],
            schema_keys=[text_key(name + versions.get(name, "")) for name in names],
            has_invariant=[name in invariants or name in problem.durative for name in names],
            has_users_invariant=[name in invariants for name in names],
            over_all=OverAll(problem, task),
            atom_keys=[text_key(" ".join(atom)) for atom in task.atoms],
            is_given=_given_atoms(task),
            trigger_starts=row_starts(triggers, task.strips.positive_count + 1),
            triggered=np.argsort(triggers, kind="stable"),
        )

    def changed_predicates(self) -> set[str]:
        changed = np.unique(np.append(self.strips.add_effects, self.strips.delete_effects))
        return {self.task.atoms[atom][0] for atom in changed.tolist()}

    def of_schemas(self, names: Collection[str]) -> Bools:
        """Tell by operator whether its schema is among `names`."""
        return np.isin(self.names, list(names))[self.schemas]

    def to_pddl(self, operator: int) -> str:
        """Write an operator over the task's own objects. An observer knows the label's names."""
        name, args = self.task.operators[operator]
        return to_pddl((name, *args))

    @functools.cached_property
    def static_facts(self) -> frozenset[Atom]:
        static = self.task.static_predicates
        return frozenset(atom for atom in self.problem.initial if atom[0] in static)

    @functools.cached_property
    def later_goals(self) -> dict[Atom, list[int]]:
        """The atoms that stand for each of the scope's goals."""
        parts = zip(sorted(self.scope.goals), self.task.later_goals, strict=True)
        return {part: atoms.tolist() for part, atoms in parts}

    @functools.cached_property
    def numbers(self) -> dict[Operator, list[int]]:
        """By name and arguments: the operator, or one for each of its cases."""
        numbers: dict[Operator, list[int]] = {}
        for number, operator in enumerate(self.task.operators):
            numbers.setdefault(operator, []).append(number)
        return numbers

    @functools.cached_property
    def object_ids(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.problem.objects)}

    @functools.cached_property
    def arguments(self) -> IntTable:
        """By operator: the ids of its arguments, padded with -1."""
        ids, operators = self.object_ids, self.task.operators
        width = max((len(schema.parameters) for schema in self.problem.schemas), default=0)
        rows = [[ids[name] for name in args] + [-1] * (width - len(args)) for _, args in operators]
        return np.array(rows, np.int64).reshape(len(operators), width)

    @functools.cached_property
    def depends_on_state(self) -> Bools:
        """By operator: whether it has numeric or conditional effects."""
        depends = np.zeros(len(self.schemas), np.bool_)
        if extension := self.task.extension:
            owners = extension.owners[len(depends) :]
            depends[[*owners[owners != NO_OWNER], *extension.changes_by_operator]] = True
        return depends

    @functools.cached_property
    def keys(self) -> Ints:
        """By operator: a key made from its name and arguments, the same in any problem."""
        return np.array(
            [text_key(to_pddl((name, *args))) for name, args in self.identities], np.int64
        )

    @functools.cached_property
    def effect_groups(self) -> Ints:
        """By operator: a number that it shares with those that add the same atoms."""
        strips = self.strips
        sums = np.append(0, np.cumsum(self.atom_keys[strips.add_effects]))[strips.add_starts]
        is_alone = (np.diff(strips.add_starts) == 0) | self.depends_on_state
        keys = np.where(is_alone, np.arange(strips.operator_count), np.diff(sums))
        return np.unique(keys, return_inverse=True)[1]

    @functools.cached_property
    def task_key(self) -> int:
        """A key that differs if any operator or atom would have another number."""
        return sequence_key(sequence_key(0, self.keys), self.atom_keys)

    @functools.cached_property
    def literals_key(self) -> int:
        """A key that differs if any operator has other preconditions or effects."""
        strips = self.strips
        starts = strips.precondition_starts, strips.add_starts, strips.delete_starts
        atoms = strips.preconditions, strips.add_effects, strips.delete_effects
        return bytes_key(
            np.concatenate([*starts, *atoms]).tobytes() + str([*self.variable_ids]).encode()
        )


def _given_atoms(task: Task) -> Bools:
    is_given, extension = np.ones(task.strips.atom_count, np.bool_), task.extension
    is_given[(extension.rows if extension else task.strips).add_effects] = False
    is_given[list(extension.inequalities if extension else ())] = False
    return is_given


def _triggers(strips: Strips) -> Int32s:
    positive = strips.preconditions < strips.positive_count
    atoms, operators = (
        strips.preconditions[positive],
        item_rows(strips.precondition_starts)[positive],
    )
    rarest_last = np.argsort(-np.bincount(atoms)[atoms], kind="stable")
    triggers = np.full(strips.operator_count, strips.positive_count, np.int32)
    triggers[operators[rarest_last]] = atoms[rarest_last]
    return triggers


@kernel
def all_hold(holds: Bools, atoms: Int32s) -> bool:
    for atom in atoms:
        if not holds[atom]:
            return False
    return True


@kernel
def effects_hold(strips: Strips, holds: Bools, operator: int) -> bool:
    for atom in delete_effects(strips, operator):
        if holds[atom]:
            return False
    return all_hold(holds, add_effects(strips, operator))
