"""The default kind of skill: a model-based `table/`, over variables that `select/` may choose."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import IDLE, Attempt, Context, Policy, Skill, Variables
from planrl.agents.planq.skills.select import serialization as selection_files
from planrl.agents.planq.skills.select.selector import Selector, selecting
from planrl.agents.planq.skills.table import serialization
from planrl.agents.planq.skills.table.aliasing import merges_states
from planrl.agents.planq.skills.table.hooks import Recorder, Views
from planrl.agents.planq.skills.table.learner import TableLearner, absorb
from planrl.agents.planq.skills.table.policy import LoopDetector, TablePolicy
from planrl.agents.planq.skills.table.routes import Routes
from planrl.agents.planq.skills.table.side_effects import price_side_effects
from planrl.agents.planq.skills.table.table import Table
from planrl.agents.planq.skills.table.transition_model import NONE
from planrl.agents.planq.skills.table.values import ValueFunction, solve
from planrl.agents.planq.skills.table.watchers import Watchers
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.starts import make_starts
from planrl.jit import Bools, Floats, Ints

# Nine steps in ten in a new abstract state mean that nothing is learned twice.
_STEPS_TO_RECUR, _NEW_SHARE = 1000, 0.9


class TableSkill(Skill):
    """One table holds the abstract states of all its schemas, whose keys keep them apart."""

    kind, takes_any_schema = "table", True

    def __init__(self, names: list[str], context: Context, sees_one_number: bool) -> None:
        self.names, self._context, self._sees_one_number = names, context, sees_one_number
        self._table = table = Table(context)
        self._starts = make_starts()
        self._final: ValueFunction | None = None
        self._final_at = 0, 0, 0
        self._selector: Selector | None = None
        self.learner = self._learner = TableLearner(
            symbolic=context.observer.symbolic,
            constants=context.constants,
            table=table,
            watchers=Watchers(context.observer.symbolic, table, Recorder(), names),
            policy=self._make_policy(context.observer, table.function, table.routes),
            rng=context.agent.rng,
        )
        self._begin_selecting()
        # A group must have the same tables throughout, so a log that is begun later is not shared.
        self._shared = table.model.tallies, *(self._selector.tables() if self._selector else ())

    def policy(self, observer: Observer, final: bool) -> Policy:
        if not final:
            return self._learner.policy
        function = self._values(final)
        return self._make_policy(observer, function, Routes(function, self._context.constants))

    def usual_costs(self, final: bool) -> tuple[Floats, Ints]:
        schemas = self._context.operators.schemas
        return self._table.entries.usual_costs(self._values(final), schemas, final)

    def reground(self, renumbering: Renumbering) -> None:
        table, policy = self._table, self._learner.policy
        table.entries.reground(renumbering)
        table.aliasing.comparisons = renumbering.schemas.carry(table.aliasing.comparisons)
        table.explorer.versions = renumbering.schemas.carry(table.explorer.versions, 1)
        table.explorer.credits = renumbering.schemas.carry(table.explorer.credits)
        table.side_effects = renumbering.schemas.carry(table.side_effects)
        function = table.function
        function.side_effect_costs = renumbering.schemas.carry(function.side_effect_costs)
        self._learner.watchers.reground(renumbering, self.names)
        policy.operator = policy.trail.operator = IDLE
        if self._selector:
            self._selector.reground(renumbering, self._selects())
        else:
            self._begin_selecting()

    def parameters(self) -> tuple[Knowledge, ...]:
        return self._shared

    def on_merged(self) -> None:
        rows = self._table.model.tallies.arrivals.drain()
        logged = self._selector.take_arrivals() if self._selector else 0
        if len(rows) or logged:
            self._final = None
            self._table.grow(2 * len(rows))
        # This runs with nothing to absorb too, which is how a group compiles it beforehand.
        absorb(self._learner, rows, logged)

    def state_dict(self) -> NamedArrays:
        arrays = serialization.state_dict(self._learner)
        if self._selector:
            arrays |= in_folder("select", selection_files.state_dict(self._selector, self._shared))
        return arrays

    def load_state_dict(self, saved: Arrays, same_task: bool, running: Attempt | None) -> None:
        self._final, selected = None, saved.within("select")
        selection_files.check_selects(self._selector, self._context.operators.names, selected)
        if self._selector:
            selection_files.load_state_dict(self._selector, self._shared, selected)
        serialization.load_state_dict(self._learner, saved, same_task, running)

    def variables(self, name: str) -> Variables | None:
        return self._selector.variables(name) if self._selector else None

    def aliasing_example(self, name: str) -> str | None:
        schema, model = self._context.operators.names.index(name), self._table.model
        if not merges_states(self._table.aliasing, schema):
            return None
        surprises = self._table.aliasing.surprises * (model.schemas == schema)[:, None]
        state, action = np.unravel_index(surprises.argmax(), surprises.shape)
        python = self._context.observer.python
        for (_, view), key in (python.views if python else {}).items():
            if key == model.states.keys[state]:
                return f"{_text_of(view)} under action {self._context.agent.actions[action]}"
        return ""

    def never_recurs(self, name: str) -> bool:
        model = self._table.model
        tries = model.tries[model.schemas == self._context.operators.names.index(name)].sum(axis=1)
        steps = tries.sum()
        return bool(steps >= _STEPS_TO_RECUR and np.count_nonzero(tries) > _NEW_SHARE * steps)

    def mean_tries(self, name: str) -> float:
        model = self._table.model
        tries = model.tries[model.schemas == self._context.operators.names.index(name)]
        return float(tries[tries.any(axis=1)].mean()) if tries.any() else 0.0

    def _selects(self) -> Bools:
        return selecting(self._context, self.names, self._sees_one_number)

    def _begin_selecting(self) -> None:
        """Give the table a selector, if one of its schemas has variables to select from."""
        learner = self._learner
        if (selects := self._selects()).any():
            self._selector = selector = Selector(self._context, selects, learner)
            learner.watchers.recorder, learner.policy.views = selector.recorder, selector.reader

    def _values(self, final: bool) -> ValueFunction:
        """The final values are worked out apart, so that acting does not disturb learning."""
        if not final:
            return self._table.function
        context, model = self._context, self._table.model
        now = context.agent.simulator.steps, model.edge_count, self._learner.discoveries
        if self._final is None or self._final_at != now:
            scale, self._final_at = context.scale.measured_now(), now
            counts = self._table.side_effects
            self._final = ValueFunction(model, scale, context.constants.tolerance, len(counts))
            price_side_effects(counts, self._final.side_effect_costs)
            self._final.resize(model.states.count, model.edge_count)
            solve(self._final)
        return self._final

    def _make_policy(
        self, observer: Observer, function: ValueFunction, routes: Routes
    ) -> TablePolicy:
        context, is_final = self._context, function is not self._table.function
        entries = self._table.entries
        return TablePolicy(
            symbolic=observer.symbolic,
            views=self._selector.reader_for(observer) if self._selector else Views(),
            function=function,
            entries=entries,
            aliasing=self._table.aliasing,
            explorer=self._table.explorer,
            routes=routes,
            trail=LoopDetector(context.constants.patience),
            starts=self._starts,
            sole_endings=np.full(len(function.values) if is_final else 0, NONE),
            cautious_costs=entries.cautious_costs(function) if is_final else np.zeros((0, 2)),
            scores=np.zeros(len(context.agent.actions)),
            seed=context.agent.seed % 2**63,
        )


def _text_of(view: Any) -> str:
    return f"({', '.join(map(str, view))})" if isinstance(view, tuple) else str(view)
