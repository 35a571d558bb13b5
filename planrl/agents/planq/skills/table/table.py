"""The parts of a table that are kept by state or by edge, and so grow and are cleared together."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.skills.interface import Context
from planrl.agents.planq.skills.table.aliasing import Aliasing
from planrl.agents.planq.skills.table.entries import Entries
from planrl.agents.planq.skills.table.exploration import Explorer
from planrl.agents.planq.skills.table.information import Information
from planrl.agents.planq.skills.table.routes import Routes
from planrl.agents.planq.skills.table.side_effects import no_side_effects
from planrl.agents.planq.skills.table.transition_model import TransitionModel
from planrl.agents.planq.skills.table.values import ValueFunction
from planrl.jit import IntTable, Struct, kernel, resized


class Table(Struct):
    model: TransitionModel
    function: ValueFunction
    explorer: Explorer
    entries: Entries
    aliasing: Aliasing
    routes: Routes
    side_effects: IntTable  # see `side_effects.py`
    counted: IntTable  # by state: the last update that counted a transition from it, and where to
    grow: Callable[[int], None]

    def __init__(self, context: Context) -> None:
        operators, constants = context.operators, context.constants
        action_count = len(context.agent.actions)
        model = TransitionModel(action_count)
        function = ValueFunction(model, context.scale, constants.tolerance, len(operators.names))
        information = Information(function, action_count, constants.surprise_prior)
        super().__init__(
            model=model,
            function=function,
            explorer=Explorer(
                function=function,
                constants=constants,
                versions=np.ones(len(operators.names)),
                credits=np.zeros(len(operators.names)),
                try_gains=np.zeros((0, action_count)),
                information=information,
            ),
            entries=Entries(len(operators.schemas)),
            aliasing=Aliasing(action_count, len(operators.names)),
            routes=Routes(function, constants),
            side_effects=no_side_effects(len(operators.names)),
            counted=np.zeros((0, 2)),
            grow=self._grow,
        )
        self._grow(512)

    def clear(self) -> None:
        """Forget all but the tallies. No array shrinks, so a stale slot is never out of range."""
        for part in (self.model, self.function, self.explorer, self.entries, self.aliasing):
            part.clear()
        self.routes.route += 1

    def _grow(self, extra: int) -> None:
        """Make room for `extra` more states, and as many edges."""
        model, states, edges = self.model, len(self.counted), len(self.model.edges)
        if model.states.count + extra > states:
            states = 2 * (model.states.count + extra)
            model.resize_states(states)
            for part in (self.explorer, self.routes, self.aliasing):
                part.resize(states)
            self.counted = resized(self.counted, states)
        if model.edge_count + extra > edges:
            edges = 2 * (model.edge_count + extra)
            model.resize_edges(edges)
            self.explorer.interrupts = resized(self.explorer.interrupts, edges)
        if (states, edges) != (len(self.function.values), len(self.function.discounts)):
            self.function.resize(states, edges)
            self.entries.resize(states, edges)


@kernel(forceinline=True)
def make_room(table: Table, extra: int) -> None:
    model = table.model
    if model.states.count + extra > len(table.counted) or model.edge_count + extra > len(
        model.edges
    ):
        table.grow(extra)
