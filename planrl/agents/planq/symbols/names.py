"""Names for ground operators that mean the same in every symbolic state.

A step across the northern border of any region amounts to some `(north ?from ?to)`, and the state
decides which. So an operator is named by its schema and its free arguments: those that the state
does not decide. `(take k1)` keeps its argument, since several keys could be taken.
"""

import functools
from collections import Counter

import numpy as np

from planrl.agents.planq.symbols.single_valued import single_valued_predicates
from planrl.agents.symbolic.operators import Operators
from planrl.jit import IntTable
from planrl.jit.hashing import text_key
from planrl.planning.pddl.model import Literal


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

    def either(self, operator: int) -> tuple[int, int]:
        """Return both names that `among` may give an operator."""
        return self.of(operator), self.ground(operator)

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


def _count_distinct(rows: IntTable, columns: list[int]) -> int:
    keys = np.zeros(len(rows), np.int64)
    for column in columns:
        keys = keys * 1_000_003 + rows[:, column]
    return len(set(keys.tolist()))
