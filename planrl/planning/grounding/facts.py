"""What is known before any action is taken, as tables to join against."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from planrl.planning.grounding.joins import AtomTable, Pattern, Row
from planrl.planning.pddl.arithmetic import Inequality, Linear, linearise
from planrl.planning.pddl.model import (
    EQUALS,
    Atom,
    Expression,
    Literal,
    Problem,
    Type,
    all_updates,
    changed_predicates,
)


class Facts:
    """`fluents` are the predicates that can change, derived ones among them. `initial` includes the
    atoms of equality. Only `assigned` functions can get a value that they lack at first.

    The state gives `observed` predicates and functions. Such a function always has a value.

    Each ground comparison stands in conditions as an atom, whose meaning is in `inequalities`.
    """

    def __init__(self, problem: Problem, observed: Collection[str]) -> None:
        self.problem, self.observed = problem, frozenset(observed)
        effects = [
            effect for schema in problem.schemas + problem.rules for effect in schema.effects
        ]
        self.fluents = frozenset([*changed_predicates(effects), *observed])
        self.initial = dict.fromkeys(problem.initial)
        self.initial.update(dict.fromkeys((EQUALS, name, name) for name in problem.objects))
        self.predicates = _tables(self.initial)
        self.functions = _tables(problem.function_values)
        updates = list(all_updates(effects))
        self.assigned = {update.target[0] for update in updates if update.assigns} | self.observed
        self.inequalities: dict[Atom, Inequality] = {}
        self.changing_functions = {update.target[0] for update in updates} | self.observed
        self._types: dict[Type, AtomTable] = {}

    def agrees_with(self, literal: Literal) -> bool:
        return (literal.atom in self.initial) == literal.positive

    def lacks_value(self, variable: Atom) -> bool:
        return variable not in self.problem.function_values and variable[0] not in self.observed

    def pattern(self, literal: Literal) -> Pattern:
        return Pattern(self.predicates[literal.atom[0]], literal.atom[1:], literal.positive)

    def type_table(self, kind: Type) -> AtomTable:
        if kind not in self._types:
            self._types[kind] = AtomTable(("", name) for name in self.problem.members(kind))
        return self._types[kind]

    def add_table(self, rows: Iterable[Row]) -> str:
        """Return a new static predicate that holds of `rows`. No name in PDDL has a space."""
        name = f"table {len(self.predicates)}"
        atoms = dict.fromkeys((name, *row) for row in rows)
        self.predicates[name] = AtomTable(atoms)
        self.initial |= atoms
        return name

    def linearise(self, expression: Expression, binding: Mapping[str, str]) -> Linear:
        values = self.problem.function_values
        return linearise(expression, binding, values, self.changing_functions)

    def atom_of(self, inequality: Inequality) -> Atom:
        self.inequalities[atom := inequality.atom] = inequality
        return atom


def _tables(atoms: Iterable[Atom]) -> defaultdict[str, AtomTable]:
    tables: defaultdict[str, AtomTable] = defaultdict(AtomTable)
    for atom in atoms:
        tables[atom[0]].atoms.append(atom)
    return tables
