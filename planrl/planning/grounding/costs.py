"""Works out what each instance of an action costs, in exact arithmetic."""

import dataclasses
import itertools
from typing import TypeAlias

from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Row, substitution
from planrl.planning.notices import notify
from planrl.planning.numeric import LARGEST
from planrl.planning.pddl.arithmetic import Linear, changing_functions, linearise, varies
from planrl.planning.pddl.model import (
    TOTAL_COST,
    Arithmetic,
    Atom,
    Comparison,
    Expression,
    Formula,
    Number,
    Problem,
    Schema,
    Update,
    function_terms,
    to_pddl,
)
from planrl.planning.task import SURCHARGE

_Key: TypeAlias = tuple[Number | Atom, ...]


class ActionCosts:
    """The costs of one schema's instances, which are 1 unless the problem has a metric.

    A cost that is negative or depends on the state is `varying`, and the `fixed` one is then 0.
    Learners take one cost for each operator, so unless the task is ground `in_full`, a cost is the
    one in the initial state, and at least 0.

    `ruled_out` has an instance whose cost or duration is of no use, and the term to blame if any.
    """

    def __init__(self, schema: Schema, facts: Facts, in_full: bool) -> None:
        problem = facts.problem
        self._schema, self._facts, self._in_full = schema, facts, in_full
        self._cost = Arithmetic("+", (0, *schema.costs)) if problem.minimises_cost else 1
        action = problem.durative.get(schema.name)
        self._duration = action.duration if action else 0
        terms = list(dict.fromkeys(function_terms([self._cost, self._duration])))
        self.static_terms = [term for term in terms if term[0] not in facts.changing_functions]
        self._terms = terms
        self._costs: dict[_Key, Linear | None] = {}
        self._fixed: dict[_Key, Number] = {}
        self._varying: dict[_Key, Linear] = {}
        self.ruled_out: tuple[Row, Atom | None] | None = None

    @property
    def any_varies(self) -> bool:
        return bool(self._varying)

    def admit(self, rows: list[Row]) -> list[Row]:
        """Work out the costs of new instances, and return those that can be used."""
        keys = self._keys(rows)
        # In reverse, so that each key keeps its first instance, which a message may name.
        for key, row in dict(zip(reversed(keys), reversed(rows), strict=True)).items():
            if key in self._costs:
                continue
            if cost := self._costs.setdefault(key, self._evaluate(row)):
                is_fixed = not cost.weights and cost.constant >= 0
                self._fixed[key] = cost.constant if is_fixed else 0
                if self._in_full and not is_fixed:
                    self._varying[key] = cost
        return list(itertools.compress(rows, map(self._costs.get, keys)))

    def fixed(self, rows: list[Row]) -> list[Number]:
        return list(map(self._fixed.__getitem__, self._keys(rows)))

    def varying(self, rows: list[Row]) -> list[Linear | None]:
        """Return the whole cost of each instance whose cost is negative or depends on the state."""
        return list(map(self._varying.get, self._keys(rows)))

    def _keys(self, rows: list[Row]) -> list[_Key]:
        """Return keys that are equal for instances with equal costs. Most schemas have few."""
        values, columns = self._facts.problem.function_values, []
        for term in self._terms:
            ground = substitution(self._schema.variables, term)(rows)
            known = values if term in self.static_terms else {}
            columns.append([known.get(each, each) for each in ground])
        return list(zip(*columns, strict=True)) if columns else [()] * len(rows)

    def _evaluate(self, row: Row) -> Linear | None:
        binding = dict(zip(self._schema.variables, row, strict=True))
        values, changing = self._facts.problem.function_values, self._facts.changing_functions
        cost, duration = (
            linearise(expression, binding, values, changing if self._in_full else ())
            for expression in (self._cost, self._duration)
        )
        missing = [term for term in cost.weights | duration.weights if term[0] not in changing]
        if missing or (duration.constant < 0 and not varies(self._duration, changing)):
            self.ruled_out = self.ruled_out or (row, next(iter(missing), None))
            return None
        if not 0 <= cost.constant <= LARGEST:
            self._check_range(cost.constant, to_pddl((self._schema.name, *row)))
        return cost

    def _check_range(self, cost: Number, step: str) -> None:
        if not -LARGEST <= cost <= LARGEST:
            raise self._schema.source.error(f"the cost of {step} is beyond {float(LARGEST):g}")
        if varies(self._cost, self._facts.changing_functions):
            return
        # PDDL forbids a negative action cost, so it is probably a mistake and not meant as a gain.
        if self._facts.problem.weights == {(TOTAL_COST,): 1}:
            found = f"found {float(cost):g} for {step}"
            raise self._schema.source.error(f"expected a cost of at least 0, {found}")
        if not self._in_full:
            notify(f"learners seek no gains, so what {self._schema.name} gains is not counted")


def with_varying_costs(problem: Problem) -> Problem:
    """Return a problem whose actions do all that a search needs to find their costs in full."""
    changing = changing_functions(problem)

    def completed(schema: Schema) -> Schema:
        updates = problem.cost_updates.get(schema.name, [])
        is_measured = (TOTAL_COST,) in problem.weights
        nested = [effect for effect in updates if is_measured and not isinstance(effect, Update)]
        action = problem.durative.get(schema.name)
        duration: Expression = action.duration if action else 0
        limits: list[Formula] = [Comparison(duration, 0, False)] * varies(duration, changing)
        return schema._replace(
            preconditions=(*schema.preconditions, *limits), effects=(*schema.effects, *nested)
        )

    return dataclasses.replace(
        problem,
        schemas=list(map(completed, problem.schemas)),
        function_values={(TOTAL_COST,): 0, SURCHARGE: 0, **problem.function_values},
    )
