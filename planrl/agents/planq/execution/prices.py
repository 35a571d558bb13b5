"""What each ground operator usually costs, by its skill's word or else by its past attempts.

A learner is optimistic about a measured operator, so that none is written off by bad luck or while
it was clumsy. With n attempts and k = _OPTIMISM * log(all attempts), it charges n / (n + k) of the
cost, as if k further attempts had been free.
"""

import copy
import functools
import math
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.records import OperatorKey, Record, Records
from planrl.agents.planq.skills.interface import Skill, SkillModel
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.symbolic.observer import Observer
from planrl.jit import Floats

_OPTIMISM = 3.0
# Each operator costs this much more, so that of two plans that cost the same the shorter is taken.
_TIE_BREAKER = 3 * TOLERANCE
# One timeout may be bad luck.
_TIMEOUTS_TO_CHARGE = 2
# A learner tries an operator again after this many times as many steps as it has wasted.
_WAIT_PER_WASTE = 10


Raises = tuple[tuple[int, float], ...]
"""Operators, and how much more each costs."""


class Snapshot(NamedTuple):
    """All that had been learned at one step."""

    skills: list[Skill]
    models: list[SkillModel]  # by skill
    records: Records
    horizon: float
    step: int
    explores: bool  # whether it is the learner's, and so optimistic


class Prices:
    """The prices of the operators of an observer's task, under the names that its objects have now.

    `surcharges` are the part of `costs` that no skill sees: what the PDDL declares, and the waste
    of an operator that keeps running out of time, as at one locked door among many alike.
    """

    def __init__(self, snapshot: Snapshot, symbols: Symbols, observer: Observer) -> None:
        self._snapshot, self._observer, operators = snapshot, observer, symbols.operators
        records, schemas = snapshot.records, operators.schemas
        attempts = sum(record.attempts for (_, args), record in records.items() if args is None)
        self._free = _OPTIMISM * math.log(2 + attempts) if snapshot.explores else 0.0
        pooled = [records.get((key, None)) for key in operators.schema_keys.tolist()]
        costs = np.array([self._measured_cost(record) for record in pooled])[schemas]
        # A learner must try each operator, unless new objects keep bringing more of them.
        self._tries_each = snapshot.explores and not observer.groundings.model.objects_from_label
        if self._tries_each:
            costs /= 1.0 + self._free
        self.surcharges = operators.declared_costs * operators.problem.minimises_cost + _TIE_BREAKER
        for operator, record in self._own_records(operators.schema_keys.tolist()):
            costs[operator] = self._measured_cost(record)
            self.surcharges[operator] += record.waste * self._is_distrusted(record)
        for skill, model in zip(snapshot.skills, snapshot.models, strict=True):
            if (said := model.usual_costs(symbols)) is not None:
                np.copyto(costs, said, where=operators.of_schemas(skill.names))
        self.costs = costs + self.surcharges

    @functools.cached_property
    def for_planner(self) -> Floats:
        """Whole steps, since noise in the fractions would bend straight plans into zigzags."""
        return np.asarray(np.where(self.costs < 1, self.costs, np.rint(self.costs)))

    def raised(self, corrections: Raises) -> "Prices":
        """Return these prices, with more added for some operators."""
        raised = copy.copy(self)
        raised.costs, raised.surcharges = self.costs.copy(), self.surcharges.copy()
        vars(raised).pop("for_planner", None)
        for operator, cost in corrections:
            raised.costs[operator] += cost
            raised.surcharges[operator] += cost
        return raised

    def record(self, operator: int) -> Record | None:
        records, key = self._snapshot.records, key_of(self._observer, operator)
        return records.get(key) if self._tries_each else records.nearest(key)

    def setback_rate(self, operator: int) -> float:
        """Return the share of attempts that have ended in a setback: its own, or its schema's."""
        schema, args = key_of(self._observer, operator)
        records = [self._snapshot.records.get((schema, each)) for each in (args, None)]
        return max([record.setbacks / record.weight for record in records if record], default=0.0)

    def trust(self, record: Record) -> float:
        """Return the share of a measured cost that is charged."""
        return record.attempts / (record.attempts + self._free)

    def _measured_cost(self, record: Record | None) -> float:
        if record is None:
            return 1.0 / (1.0 + self._free)
        return self.trust(record) * record.usual_cost(self._snapshot.horizon)

    def _is_distrusted(self, record: Record) -> bool:
        is_recent = self._snapshot.step - record.wasted_at < _WAIT_PER_WASTE * record.waste
        return record.timeouts >= _TIMEOUTS_TO_CHARGE and (is_recent or not self._snapshot.explores)

    def _own_records(self, schema_keys: list[int]) -> list[tuple[int, Record]]:
        operators, roster = self._observer.operators, self._observer.roster
        names = dict(zip(schema_keys, operators.names, strict=True))
        slots = {name: slot for slot, name in roster.names.items()}
        found = []
        for (schema, args), record in self._snapshot.records.items():
            if args is not None and schema in names:
                ground = names[schema], tuple([slots.get(arg, arg) for arg in args])
                found += [(operator, record) for operator in operators.numbers.get(ground, ())]
        return found


def key_of(observer: Observer, operator: int) -> OperatorKey:
    operators = observer.operators
    return int(operators.schema_keys[operators.schemas[operator]]), observer.operator(operator)[1]
