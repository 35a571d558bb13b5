"""Tries a changed domain out: has it a plan where the agent has been, and what does it lack?"""

import numpy as np

from planrl.agents.planq.repair.evidence import Start
from planrl.agents.symbolic.groundings import Groundings
from planrl.agents.symbolic.labelled_objects import LabelledObjects
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.agents.symbolic.translation import FixedObjects
from planrl.jit import Bools
from planrl.planning.pddl.model import Atom
from planrl.planning.replanning import CACHED_PLANS, NO_VALUES, Replanner, State
from planrl.planning.task import item_rows

# Beside this cost, the other operators' is 1.
_FAVOURED_COST = 1e-3


class Prospect:
    """Has a ground task of its own, so that asking disturbs neither learning nor acting."""

    def __init__(self, groundings: Groundings, scope: Scope) -> None:
        self._live = live = LiveTask(groundings, groundings.operators(scope))
        self._translator = (
            LabelledObjects if groundings.model.objects_from_label else FixedObjects
        )(live)
        self._replanner: Replanner | None = None
        self._plans: dict[tuple[Start, str], list[Atom] | None] = {}
        live.labeller.in_python = True

    @property
    def has_given_up(self) -> bool:
        return bool(self._replanner and self._replanner.has_given_up)

    def solves(self, start: Start) -> bool:
        return self.plan(start) is not None

    def plan(self, start: Start, favoured: str = "") -> list[Atom] | None:
        """Return a plan that uses the `favoured` schema wherever it helps."""
        if (start, favoured) not in self._plans:
            if len(self._plans) == CACHED_PLANS:
                self._plans.clear()
            self._show(start)
            symbolic, operators = self._live.symbolic, self._live.operators
            costs = np.where(operators.of_schemas([favoured]), _FAVOURED_COST, 1.0)
            if not self._replanner or self._replanner.task is not operators.task:
                self._replanner = Replanner(operators.task, "auto", costs, limited=True)
            self._replanner.set_costs(costs)
            goal = np.sort(symbolic.labeller.goal.get())
            steps = self._replanner.solve(present_state(self._live), goal)
            named = map(self._live.operator, () if steps is None else steps.tolist())
            plan = [(name, *args) for name, args in named]
            self._plans[start, favoured] = None if steps is None else plan
        return self._plans[start, favoured]

    def lacking(self, start: Start) -> list[Atom]:
        """Return the atoms that the goal may need, and that are out of reach with deletes ignored.

        Those that no operator adds come first.
        """
        self._show(start)
        symbolic, strips = self._live.symbolic, self._live.operators.strips
        reached = reachable(self._live)
        needed = np.zeros_like(reached)
        needed[symbolic.labeller.goal.get()] = True
        adders, users = item_rows(strips.add_starts), item_rows(strips.precondition_starts)
        while True:
            needed &= ~reached
            wanted = strips.preconditions[np.isin(users, adders[needed[strips.add_effects]])]
            if (needed | reached)[wanted].all():
                break
            needed[wanted] = True
        atoms = np.flatnonzero(needed)
        atoms = atoms[np.argsort(np.isin(atoms, strips.add_effects), kind="stable")]
        return list(map(self._live.atom, atoms.tolist()))

    def _show(self, start: Start) -> None:
        live, derived = self._live, {rule.name for rule in self._live.groundings.problem.rules}
        label = frozenset(item for item in start.state if item[0] not in derived)
        live.labeller.has_goal = start.goal is not None
        live.labeller.python_read = lambda: self._translator.translate(label, start.goal, False)
        live.symbolic.continuing = False
        update_symbolic_state(live.symbolic)


def present_state(live: LiveTask) -> State:
    symbolic = live.symbolic
    values = symbolic.extended.values.copy() if symbolic.is_extended else NO_VALUES
    return State(np.flatnonzero(symbolic.holds).astype(np.int32), values)


def reachable(live: LiveTask, avoiding: str = "") -> Bools:
    """Tell by atom whether the operators lead to it from the present state, if deletes are ignored.

    What only numbers, rules or conditional effects make true is taken to be within reach.
    """
    strips, reached = live.operators.strips, live.symbolic.holds.copy()
    if extension := live.operators.task.extension:
        rows = extension.rows
        reached[rows.add_effects[rows.add_starts[strips.operator_count] :]] = True
        reached[list(extension.inequalities)] = True
    adders, users = item_rows(strips.add_starts), item_rows(strips.precondition_starts)
    allowed = ~live.operators.of_schemas([avoiding])[adders]
    while True:
        blocked = users[~reached[strips.preconditions]]
        added = strips.add_effects[allowed & ~np.isin(adders, blocked)]
        if reached[added].all():
            return reached
        reached[added] = True
