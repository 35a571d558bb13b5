"""The user's domain with any set of repairs, in the forms that a review needs."""

import functools
from collections.abc import Collection

from planrl.agents.planq.repair.evidence import Start
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.logic import Logic
from planrl.agents.planq.repair.prospect import Prospect
from planrl.agents.planq.repair.repairs import Repairs, repaired
from planrl.agents.symbolic.live_task import LiveTask
from planrl.errors import LimitError
from planrl.planning.pddl.model import Atom

_REMEMBERED_DOMAINS = 16


class Domains:
    """Remembers the latest of those that it has made."""

    def __init__(self, live: LiveTask) -> None:
        self._live, model = live, live.groundings.model
        self.declared = model.problem
        self.static_predicates = live.operators.task.static_predicates
        self.logic = Logic(model.problem, live.operators.static_facts)
        self._guarded = model.guarded
        self.explainer = functools.lru_cache(_REMEMBERED_DOMAINS)(self._explainer)
        self.prospect = functools.lru_cache(_REMEMBERED_DOMAINS)(self._prospect)

    def _explainer(self, repairs: Repairs) -> Explainer:
        return Explainer(self.logic, repaired(self.declared, repairs).schemas, self._guarded)

    def _prospect(self, repairs: Repairs) -> Prospect:
        groundings = self._live.groundings.changed(repaired(self.declared, repairs), None)
        return Prospect(groundings, self._live.operators.scope)

    def solves(self, repairs: Repairs, starts: Collection[Start]) -> bool:
        try:
            return all(self.prospect(repairs).solves(start) for start in starts)
        except LimitError:  # The changed domain is too large to ground.
            return False

    def lacking(self, repairs: Repairs, start: Start) -> list[Atom]:
        """Return the atoms that the goal may need, and that no operators lead to."""
        atoms = self.prospect(repairs).lacking(start)
        return [atom for atom in atoms if atom[0] in self.declared.predicates]
