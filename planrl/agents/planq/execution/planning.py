"""Answers an executor's calls for a plan, and times them."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planrl.agents.planq.execution.executor import PlanExecutor
from planrl.agents.planq.skills.interface import ANYWHERE, UNKNOWN
from planrl.agents.symbolic.symbolic_state import is_active
from planrl.errors import UnsolvableError
from planrl.jit import Int32s
from planrl.planning.pddl.model import spell
from planrl.planning.replanning import Replanner

_ATOMS_SHOWN = 20


@dataclass
class PlanningEffort:
    """Plans made so far. One that was repaired in place is not counted."""

    plans: int = 0
    slowest_seconds: float = 0.0


class PlanMaker:
    """Becomes the executor's `replan`.

    `reprice(forced)` may give the replanner new costs first. With `resumes`, a state from which no
    plan starts is taken for the middle of an operator.
    """

    def __init__(
        self,
        executor: PlanExecutor,
        replanner: Replanner,
        reprice: Callable[[bool], None] | None = None,
        resumes: bool = False,
    ) -> None:
        self.replanner, self._reprice, self._resumes = replanner, reprice, resumes
        self._executor, self._symbolic, self._plan = executor, executor.symbolic, executor.plan
        self._holds, self._goal = self._symbolic.holds, self._symbolic.labeller.goal
        self._atom_ids = np.arange(len(self._holds), dtype=np.int32)
        operators = self._symbolic.operators
        self._guarded = np.flatnonzero(operators.has_invariant[operators.schemas])
        self.effort = PlanningEffort()
        self.origin: Int32s | None = None
        """Where the episode's first plan began; None before that."""
        executor.replan = self._replan

    def _replan(self, forced: bool) -> bool:
        if self._reprice:
            self._reprice(forced)
        started = time.perf_counter()
        state, goal = self._atom_ids[self._holds], self._goal.get().copy()
        goal.sort()
        steps = self.replanner.solve(state, goal)
        if steps is None:
            steps = self._resume(state, goal) if self._resumes else None
        elif len(self._guarded) or (forced and self._executor.stuck):
            steps = self._avoid_blocked(steps, state, goal)
        if steps is not None:
            self._plan.adopt(steps)
            if self.origin is None:
                self.origin = state
        elif self._symbolic.labeller.goal_changed:
            self._refuse_hopeless(state, goal)
        effort, seconds = self.effort, time.perf_counter() - started
        effort.plans += 1
        if seconds > effort.slowest_seconds:
            effort.slowest_seconds = seconds
        return steps is not None

    def _avoid_blocked(self, steps: Int32s, state: Int32s, goal: Int32s) -> Int32s | None:
        """Keep a plan from opening with an operator that is stuck, or whose invariant is false."""
        symbolic, executor = self._symbolic, self._executor
        applicable = symbolic.applicable.get().tolist()

        def is_blocked(operator: int) -> bool:
            stuck = executor.stuck and operator == executor.attempt.operator
            return stuck or (len(self._guarded) > 0 and not is_active(symbolic, operator))

        if not any(first in applicable and is_blocked(first) for first in steps[:1].tolist()):
            return steps
        return self.replanner.solve(state, goal, tuple(sorted(filter(is_blocked, applicable))))

    def _resume(self, state: Int32s, goal: Int32s) -> Int32s | None:
        """Return the cheapest plan that opens with an operator whose invariant holds."""
        executor, operators = self._executor, self._symbolic.operators
        least, best, seen = np.inf, None, set()
        for operator in self._guarded.tolist():
            group = operators.effect_groups[operator]
            if group in seen or not is_active(self._symbolic, operator):
                continue
            seen.add(group)
            rest = self.replanner.solve(self.replanner.state_after(state, operator), goal)
            policy = executor.policies[executor.skills[operator]]
            cost = policy.cost(policy, operator, ANYWHERE)
            cost = self.replanner.costs[operator] if cost == UNKNOWN else cost
            if rest is not None and cost + self.replanner.costs[rest].sum() < least:
                least = cost + self.replanner.costs[rest].sum()
                best = np.insert(rest, 0, operator)
        return best

    def _refuse_hopeless(self, state: Int32s, goal: Int32s) -> None:
        """A goal that was out of reach from the start is a fault in the model, not a dead end."""
        if self.origin is None or self.replanner.solve(self.origin, goal) is None:
            state = state[state < self.replanner.task.strips.positive_count]
            relabelled = sorted(self._symbolic.operators.relabelled)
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
