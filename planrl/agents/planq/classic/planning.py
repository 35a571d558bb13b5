"""Asks the planner for a plan from the present state, at the costs that the PDDL declares."""

import time
from collections import Counter

import numpy as np

from planrl.agents.planq.engine import PlanningEffort
from planrl.agents.planq.execution.planner import Replanners, no_plan_error
from planrl.agents.planq.symbols.graph import StateGraph
from planrl.agents.planq.transition import IDLE
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import is_active
from planrl.agents.symbolic.under_way import operators_under_way
from planrl.jit import Int32s
from planrl.planning.replanning import NO_VALUES, Replanner, State

# A learner with no plan runs each operator this often, before it acts at random and starts anew.
_MOST_LOOKS = 3


class PlanMaker:
    """Plans for one observer: the learner's, or an actor's."""

    def __init__(self, observer: Observer, replanners: Replanners, is_learner: bool) -> None:
        self.observer, self.is_learner, self._replanners = observer, is_learner, replanners
        self.effort = PlanningEffort()
        self.origin: State | None = None
        """Where the episode's first plan began; None before that."""
        self._model = observer.groundings.model
        self._has_invariants = bool(observer.operators.has_invariant.any())
        self._looks: Counter[tuple[str, Args]] = Counter()
        replanners(observer.operators)  # A planner that does not suit the task says so now.

    def state(self) -> State:
        symbolic = self.observer.symbolic
        values = symbolic.extended.values.copy() if symbolic.is_extended else NO_VALUES
        return State(symbolic.holds.nonzero()[0].astype(np.int32), values)

    def plan(self) -> Int32s | None:
        """Return a plan for the present goal, or None in a dead end."""
        observer, effort = self.observer, self.effort
        replanner, started = self._replanners(observer.operators), time.perf_counter()
        state, goal = self.state(), observer.labeller.goal.get().copy()
        goal.sort()
        steps = replanner.solve(state, goal)
        if steps is None and not self.is_learner:
            steps = self._finish_an_operator(replanner, goal)
        elif steps is not None and len(steps) and not self._may_begin(steps[0]):
            applicable = sorted(observer.symbolic.applicable.get().tolist())
            blocked = tuple(each for each in applicable if not self._may_begin(each))
            steps = replanner.solve(state, goal, blocked)
        effort.plans += 1
        effort.slowest_seconds = max(effort.slowest_seconds, time.perf_counter() - started)
        if steps is not None:
            self.origin = self.origin or state
            self._looks.clear()
        elif observer.labeller.goal_changed and self._is_hopeless(replanner, state, goal):
            raise no_plan_error(observer, replanner.has_given_up)
        return steps

    def look_around(self, running: int) -> int:
        """Return the operator to run in a dead end, since objects not yet seen may bring a plan.

        That is the `running` one if there is one, and otherwise the one that has run least.
        """
        observer, looks, name_of = self.observer, self._looks, self.observer.operator
        if not self._model.objects_from_label:
            return IDLE
        if observer.labeller.goal_changed or len(looks) > len(observer.operators.schemas):
            looks.clear()
        if running != IDLE:
            return running
        startable = filter(self._may_begin, observer.symbolic.applicable.get().tolist())
        costs = observer.operators.declared_costs
        least = min(startable, key=lambda each: (looks[name_of(each)], costs[each]), default=IDLE)
        if least == IDLE or (self.is_learner and looks[name_of(least)] >= _MOST_LOOKS):
            return IDLE
        looks[name_of(least)] += 1
        return least

    def _may_begin(self, operator: int) -> bool:
        """Whether an operator is not both applicable and barred by its invariant."""
        symbolic = self.observer.symbolic
        if not self._has_invariants or operator not in symbolic.applicable.get():
            return True
        return is_active(symbolic, int(operator))

    def _finish_an_operator(self, replanner: Replanner, goal: Int32s) -> Int32s | None:
        """Return the cheapest plan that opens with an operator whose invariant holds."""
        operators, symbolic = self.observer.operators, self.observer.symbolic
        graph, plans = StateGraph(operators), []
        for operator in operators_under_way(symbolic):
            after = graph.for_planner(graph.apply(graph.present(symbolic), operator))
            if (rest := replanner.solve(after, goal)) is not None:
                plans.append(np.insert(rest, 0, operator))
        return min(plans, key=lambda steps: replanner.costs[steps].sum(), default=None)

    def _is_hopeless(self, replanner: Replanner, state: State, goal: Int32s) -> bool:
        """A goal that was out of reach from the start is a fault in the model, not a dead end.

        Objects and numbers that the label gives may yet change that.
        """
        if self._model.objects_from_label or len(state.values):
            return False
        return self.origin is None or replanner.solve(self.origin, goal) is None
