"""Decides when operator costs are estimated again, and gathers them for the planner."""

import numpy as np

from planrl.agents.planq.costs import estimate
from planrl.agents.planq.replay import Replay
from planrl.agents.planq.sweeping import Values
from planrl.agents.planq.tiled import TiledSkills
from planrl.agents.symbolic.operators import Operators
from planrl.jit import Floats

# New costs empty the plan cache, so they wait for this share of the steps so far to pass.
_STALE_SHARE = 0.02


class Pricing:
    def __init__(self, operators: Operators, replay: Replay, tiled: TiledSkills) -> None:
        self._replay, self._tiled = replay, tiled
        # Costs that the PDDL declares say what steps cannot, such as a toll, and so are added.
        self._declared = operators.strips.costs * operators.problem.minimises_cost
        self.due = 0
        """The step from which the learner's costs count as stale."""
        # Load or compile the kernel now, so that no plan has to wait for that.
        self.for_acting(replay.values)

    def for_learning(self, now: int, rethink: bool) -> Floats | None:
        if now < self.due and not rethink:
            return None
        self.due = now + int(_STALE_SHARE * now)
        return self._estimate(self._replay.values, now, hopeful=True)

    def for_acting(self, values: Values) -> Floats:
        return self._estimate(values, 0, hopeful=False)

    def _estimate(self, values: Values, now: int, hopeful: bool) -> Floats:
        costs = np.zeros(len(self._declared))
        estimate(self._replay.costs, values, now, hopeful, costs)
        self._tiled.write_costs(costs, hopeful)
        return costs + self._declared
