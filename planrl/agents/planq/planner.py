"""Answers a monitor's calls for a plan, and times them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planrl.agents.planq.monitor import IDLE, Monitor
from planrl.agents.symbolic.perception import Perception
from planrl.errors import UnsolvableError
from planrl.jit import Floats, Int32s
from planrl.planning.pddl.model import spell
from planrl.planning.plans import Plan
from planrl.planning.replanning import Replanner

_ATOMS_SHOWN = 20


@dataclass
class PlanningEffort:
    """Plans made so far. One that was mended in place is not counted."""

    plans: int = 0
    slowest_seconds: float = 0.0


class PlanDesk:
    """Owns a `monitor`. `costs(rethink)` gives new operator costs, or None to keep the old."""

    def __init__(
        self,
        perception: Perception,
        replanner: Replanner,
        costs: Callable[[bool], Floats | None],
    ) -> None:
        self.replanner, self._costs = replanner, costs
        self.effort = PlanningEffort()
        self._holds, self._senses = perception.holds, perception.senses
        self._has_invariants = perception.operators.has_invariant.any()
        self._plan = Plan(perception.operators.strips)
        self.monitor = Monitor(
            perception=perception,
            plan=self._plan,
            operator=IDLE,
            replan=self._replan,
        )
        self.origin: Int32s | None = None
        """Where the episode's first plan began; None before that."""

    def _replan(self, rethink: bool) -> bool:
        started = time.perf_counter()
        if (costs := self._costs(rethink)) is not None:
            self.replanner.set_costs(costs)
        state, goal = self._holds.nonzero()[0].astype(np.int32), self._senses.goal.get().copy()
        goal.sort()
        steps = self._solve(state, goal)
        if steps is not None:
            self._plan.adopt(steps)
            if self.origin is None:
                self.origin = state
        elif self._senses.goal_changed:
            self._refuse_hopeless(state, goal)
        effort, seconds = self.effort, time.perf_counter() - started
        effort.plans += 1
        effort.slowest_seconds = max(effort.slowest_seconds, seconds)
        return steps is not None

    def _solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        """Keep a plan from opening with an operator that is stuck, or whose invariant is false."""
        steps, monitor = self.replanner.solve(state, goal), self.monitor
        if steps is None or not (self._has_invariants or monitor.stuck):
            return steps
        applicable, active = monitor.perception.applicable.get(), monitor.perception.active.get()
        doomed = set(applicable.tolist()) - set(active.tolist())
        doomed |= {monitor.operator} if monitor.stuck else set()
        if doomed.isdisjoint(steps[:1].tolist()):
            return steps
        return self.replanner.solve(state, goal, tuple(sorted(doomed)))

    def _refuse_hopeless(self, state: Int32s, goal: Int32s) -> None:
        """A goal that was out of reach from the start is a fault in the model, not a dead end."""
        if self.origin is None or self.replanner.solve(self.origin, goal) is None:
            state = state[state < self.replanner.task.strips.positive_count]
            relabelled = sorted(self.monitor.perception.operators.relabelled)
            hint = (
                f"; the label gives {', '.join(relabelled)}, so :init's facts of that are not used"
            )
            raise UnsolvableError(
                f"no plan reaches the goal {self._spell(goal)} when the label gives "
                f"{self._spell(state) or 'no atoms'}{hint if relabelled else ''}"
            )

    def _spell(self, atoms: Int32s) -> str:
        shown = [spell(self.replanner.task.atoms[atom]) for atom in atoms[:_ATOMS_SHOWN]]
        return " ".join(shown + ["..."] * (len(atoms) > _ATOMS_SHOWN))
