"""What is known before any action is taken, as tables to join against."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from planrl.planning.grounding.joins import Table
from planrl.planning.pddl.model import EQUALS, Atom, Formula, Junction, Literal, Problem, Type


class Facts:
    """`fluents` are the predicates that can change. `initial` includes the atoms of equality."""

    def __init__(self, problem: Problem, observed: Collection[str]) -> None:
        self.problem = problem
        effects = (effect for schema in problem.schemas for effect in schema.effects)
        self.fluents = frozenset([*_changed_predicates(effects), *observed])
        self.initial = dict.fromkeys(problem.initial)
        self.initial.update(dict.fromkeys((EQUALS, name, name) for name in problem.objects))
        self.predicates = _tables(self.initial)
        self.functions = _tables(problem.function_values)
        self._types: dict[Type, Table] = {}

    def agrees_with(self, literal: Literal) -> bool:
        return (literal.atom in self.initial) == literal.positive

    def type_table(self, kind: Type) -> Table:
        if kind not in self._types:
            self._types[kind] = Table(("", name) for name in self.problem.members(kind))
        return self._types[kind]


def _changed_predicates(effects: Iterable[Formula]) -> Iterator[str]:
    for effect in effects:
        if isinstance(effect, Literal):
            yield effect.atom[0]
        else:
            parts = effect.parts if isinstance(effect, Junction) else [effect[-1]]
            yield from _changed_predicates(parts)


def _tables(atoms: Iterable[Atom]) -> defaultdict[str, Table]:
    tables: defaultdict[str, Table] = defaultdict(Table)
    for atom in atoms:
        tables[atom[0]].atoms.append(atom)
    return tables
