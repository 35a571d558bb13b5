"""Names for ground operators that mean the same in every symbolic state.

A step across the northern border of any region amounts to some `(north ?from ?to)`, and the state
decides which. So an operator is named by its schema and its free arguments: those that the state
does not decide. `(take k1)` keeps its argument, since several keys could be taken.
"""

import functools
from collections import Counter

import numpy as np

from planrl.agents.symbolic.operators import Operators
from planrl.jit import IntTable
from planrl.jit.hashing import text_key
from planrl.planning.pddl.model import Atom, Formula, Literal, Problem, Schema


class OperatorNames:
    """All names are keys, and so are the same for every agent."""

    def __init__(self, operators: Operators) -> None:
        self._operators = operators
        self.single_valued = single_valued_predicates(operators.problem)
        self._free = functools.cache(self._free_positions)
        self.of, self.ground = functools.cache(self._name), functools.cache(self._ground_name)

    def among(self, applicable: list[int]) -> dict[int, int]:
        """Name operators that apply together. Any that would share a name keep every argument."""
        names = {operator: self.of(operator) for operator in applicable}
        if len(set(names.values())) == len(names):
            return names
        counts = Counter(names.values())
        return {
            each: name if counts[name] == 1 else self.ground(each) for each, name in names.items()
        }

    @functools.cached_property
    def are_interchangeable(self) -> bool:
        """Whether each schema only moves one single-valued atom on, as the steps on a grid do."""
        operators = self._operators
        return operators.task.extension is None and all(
            len(schema.effects) == 2
            and all(
                isinstance(e, Literal) and e.atom[0] in self.single_valued for e in schema.effects
            )
            and not self._free(schema.name)
            for schema in operators.problem.schemas
        )

    def _name(self, operator: int) -> int:
        schema, args = self._operators.task.operators[operator]
        free = [f"{position}:{args[position]}" for position in self._free(schema)]
        return text_key(" ".join([self._operators.identities[operator][0], *free]))

    def _ground_name(self, operator: int) -> int:
        schema, args = self._operators.identities[operator]
        return text_key(f"({' '.join([schema, *args])})")

    def _free_positions(self, name: str) -> list[int]:
        operators = self._operators
        schema = next(schema for schema in operators.problem.schemas if schema.name == name)
        decided = {
            literal.atom[self.single_valued[literal.atom[0]]]
            for literal in schema.preconditions
            if isinstance(literal, Literal) and literal.positive
            if literal.atom[0] in self.single_valued
        }
        kept = list(range(len(schema.parameters)))
        free = [position for position in kept if schema.variables[position] not in decided]
        if not decided:
            return free
        # The static facts may tie an argument to the others, as (successor ?from ?to) does.
        rows = operators.arguments[operators.schemas == operators.names.index(name)]
        distinct = _count_distinct(rows, kept)
        for position in free[::-1]:
            if _count_distinct(rows, [other for other in kept if other != position]) == distinct:
                kept.remove(position)
                free.remove(position)
        return free


def single_valued_predicates(problem: Problem) -> dict[str, int]:
    """Return the predicates with an argument that operators only ever replace, and its position."""
    replaced: dict[str, set[int]] = {}
    for schema in problem.schemas:
        for atom in _atoms(schema.effects, True):
            positions = _replaced_positions(schema, atom)
            replaced[atom[0]] = replaced.get(atom[0], positions) & positions
    return {predicate: max(positions) for predicate, positions in replaced.items() if positions}


def _replaced_positions(schema: Schema, added: Atom) -> set[int]:
    return {
        position
        for deleted in _atoms(schema.effects, False)
        for position in range(1, len(added))
        if deleted[:position] + deleted[position + 1 :] == added[:position] + added[position + 1 :]
    }


def _atoms(formulas: tuple[Formula, ...], positive: bool) -> list[Atom]:
    return [
        part.atom for part in formulas if isinstance(part, Literal) and part.positive == positive
    ]


def _count_distinct(rows: IntTable, columns: list[int]) -> int:
    keys = np.zeros(len(rows), np.int64)
    for column in columns:
        keys = keys * 1_000_003 + rows[:, column]
    return len(set(keys.tolist()))
