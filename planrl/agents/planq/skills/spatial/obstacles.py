"""Marks the cells that an operator could clear, so that a search may dig or fight its way through.

Such an operator must be applicable, and only add: to run it unplanned then spoils no plan.
"""

from collections.abc import Mapping
from numbers import Real

import numpy as np

from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.models import Clearer
from planrl.agents.planq.skills.spatial.scene import SceneReader, TargetsOf
from planrl.agents.planq.skills.spatial.targets import Clearing
from planrl.agents.symbolic.observer import Observer
from planrl.planning.pddl.model import Formula, Literal, Update


class Obstacles:
    def __init__(self, observer: Observer, reader: SceneReader, targets: Mapping[str, TargetsOf]):
        self._observer, self._reader, self._functions = observer, reader, targets
        self.clearing = Clearing()
        self._clearers: dict[int, Clearer] | None = None
        self._usable: dict[str, tuple[int, Clearer]] = {}

    def update(self, clearers: dict[int, Clearer]) -> bool:
        """Mark the present map. Return whether there is any clearer that may be used."""
        clearing, size = self.clearing, len(self._reader.grid.kinds)
        if clearers is not self._clearers:
            self._take(clearers)
        if clearing.count or (self._usable and len(clearing.clearers) != size):
            clearing.clearers, clearing.count = np.full(size, NONE), 0
        if self._usable:
            clearing.kinds = (
                np.zeros(size, np.int64) if len(clearing.kinds) != size else clearing.kinds
            )
            self._mark()
        return bool(self._usable)

    def _take(self, clearers: dict[int, Clearer]) -> None:
        schemas = self._observer.operators.problem.schemas
        harmless = {schema.name for schema in schemas if all(map(_only_adds, schema.effects))}
        names = list(self._functions)
        usable = [schema for schema in clearers if names[schema] in harmless]
        usable = [schema for schema in usable if np.any(clearers[schema].actions != NONE)]
        self._usable = {names[schema]: (row, clearers[schema]) for row, schema in enumerate(usable)}
        self._clearers = clearers
        if usable:
            self.clearing.actions = np.array([clearers[schema].actions for schema in usable])
            self.clearing.discounts = np.array([clearers[schema].discounts for schema in usable])

    def _mark(self) -> None:
        clearing, observer, reader = self.clearing, self._observer, self._reader
        for operator in observer.symbolic.applicable.get().tolist():
            name, args = observer.operator(operator)
            if name in self._usable:
                row, clearer = self._usable[name]
                cells = reader.targets(self._functions[name], observer.observation(), name, args)
                kinds = reader.grid.kinds[cells]
                for kind, cleared in clearer.kinds.items():
                    alike = cells[kinds == kind]
                    clearing.clearers[alike], clearing.kinds[alike] = row, cleared
                    clearing.count += len(alike)


def _only_adds(effect: Formula) -> bool:
    if isinstance(effect, Update):
        return not effect.assigns and isinstance(effect.amount, Real) and effect.amount > 0
    return isinstance(effect, Literal) and effect.positive
