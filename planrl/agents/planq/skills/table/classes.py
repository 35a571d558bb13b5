"""Operators that have begun in a common abstract state form a class, and share a usual cost."""

import functools

import numpy as np

from planrl.agents.planq.skills.table.indices import components, first_alike, positions_of
from planrl.agents.planq.skills.table.transitions import Transitions
from planrl.agents.planq.symbols.events import Kind, Symbols
from planrl.jit import Floats, Ints

NO_WAY = 10.0
"""An operator that knows no way costs this many horizons, and so is a last resort."""
# Operators that share a table may have so many families before their steps have joined them up.
_FEW_FAMILIES = 32


class OperatorClasses:
    """A class's usual cost is the mean, by these `values`, over its entries with a known way."""

    def __init__(self, graph: Transitions, values: Floats, horizon: float, explores: bool) -> None:
        self._graph, self._horizon, self._explores = graph, horizon, explores
        self._names, operators = np.unique(graph.entry_names, return_inverse=True)
        count = len(self._names)
        self._classes = components(count, operators, operators[first_alike(graph.entry_states)])
        self._by_name = dict(zip(self._names.tolist(), self._classes.tolist(), strict=True))
        self.are_shared = len(graph.family_starts) - 1 <= max(count / 2, _FEW_FAMILIES)
        self._entry_classes = self._classes[operators]
        self._entry_schemas = graph.schemas[graph.entry_states]

        values = values[graph.entry_states]
        self._weights = np.where(values > 0, graph.entry_counts, 0.0)
        self._weighted_costs = -horizon * np.log(np.where(values > 0, values, 1.0)) * self._weights
        weights = np.bincount(self._entry_classes, self._weights, count)
        costs = np.bincount(self._entry_classes, self._weighted_costs, count)
        self._costs = np.where(weights > 0, costs / np.maximum(weights, 1e-9), NO_WAY * horizon)

        changes = [change for event in graph.events for change in event]
        self._followers = {change.name for change in changes if change.kind == Kind.FOLLOWER}
        self._schema_cost = functools.cache(self._mean_cost_of)
        self._commonest_class = functools.cache(self._commonest_class_of)

    def class_of(self, symbols: Symbols, operator: int) -> int | None:
        """Return None if neither it nor an interchangeable operator has ever been applicable."""
        own_class = self._by_name.get(symbols.names.ground(operator))
        if own_class is None and symbols.names.are_interchangeable:
            return self._commonest_class(_schema_key(symbols, operator))
        return own_class

    def entries(self, own_class: int) -> tuple[Ints, Floats]:
        """Return the states in which a class's operators have begun, and how often."""
        rows = np.flatnonzero(self._entry_classes == own_class)
        return self._graph.entry_states[rows], self._graph.entry_counts[rows]

    def cost_without_class(self, symbols: Symbols, operator: int) -> float:
        """Return its schema's cost, or 0 if its effects have come with other operators' steps."""
        if symbols.names.of(operator) in self._followers:
            return 0.0
        return self._schema_cost(_schema_key(symbols, operator), symbols.names.are_interchangeable)

    def usual_costs(self, symbols: Symbols) -> Floats:
        """Return each operator's class's cost, or else what `cost_without_class` would."""
        operators, alike = symbols.operators, symbols.names.are_interchangeable
        by_schema = [self._schema_cost(key, alike) for key in operators.schema_keys.tolist()]
        costs = np.array(by_schema)[operators.schemas]
        known = positions_of(operators.keys, self._names)
        if self._followers:
            for operator in np.flatnonzero(known < 0).tolist():
                if symbols.names.of(operator) in self._followers:
                    costs[operator] = 0.0
        costs[known >= 0] = self._costs[self._classes[known[known >= 0]]]
        return np.asarray(costs)

    def _commonest_class_of(self, schema_key: int) -> int | None:
        classes = self._entry_classes[self._entry_schemas == schema_key]
        return int(np.bincount(classes).argmax()) if len(classes) else None

    def _mean_cost_of(self, schema_key: int, alike: bool) -> float:
        rows = self._entry_schemas == schema_key
        # A learner is optimistic, or else it might never go to where the operator applies.
        if (alike or not self._explores) and (weight := self._weights[rows].sum()):
            return float(self._weighted_costs[rows].sum() / weight)
        return 1.0 if self._explores else NO_WAY * self._horizon


def _schema_key(symbols: Symbols, operator: int) -> int:
    return int(symbols.operators.schema_keys[symbols.operators.schemas[operator]])
