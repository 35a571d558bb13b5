"""The default kind of skill: wires a table's parts together, and saves them."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Attempt, Context, Policy, Skill
from planrl.agents.planq.skills.table import learner as learning
from planrl.agents.planq.skills.table import serialization
from planrl.agents.planq.skills.table.aliasing import Aliasing, merges_states
from planrl.agents.planq.skills.table.entries import Entries
from planrl.agents.planq.skills.table.exploration import Explorer
from planrl.agents.planq.skills.table.information import Information
from planrl.agents.planq.skills.table.policy import TablePolicy, Trail
from planrl.agents.planq.skills.table.routes import Routes
from planrl.agents.planq.skills.table.transition_model import NONE, TransitionModel
from planrl.agents.planq.skills.table.values import ValueFunction, solve
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.starts import make_starts
from planrl.jit import Floats, Ints, grown

# Nine steps in ten in a new abstract state mean that nothing is learned twice.
_STEPS_TO_RECUR, _NEW_SHARE = 1000, 0.9


class TableSkill(Skill):
    """One table holds the abstract states of all its schemas, whose keys keep them apart."""

    kind, takes_any_schema = "table", True

    def __init__(self, names: list[str], context: Context) -> None:
        self.names, self._context = names, context
        operators, constants = context.operators, context.constants
        action_count = len(context.agent.actions)
        self._model = TransitionModel(action_count)
        self._entries = Entries(len(operators.schemas))
        self._aliasing = Aliasing(action_count, len(operators.names))
        self._starts = make_starts()
        self._final: ValueFunction | None = None
        self._final_at = 0, 0

        function = ValueFunction(self._model, context.scale, constants.tolerance)
        self.learner = self._learner = learning.TableLearner(
            symbolic=context.observer.symbolic,
            constants=constants,
            model=self._model,
            function=function,
            explorer=Explorer(
                function=function,
                constants=constants,
                version=1,
                information=Information(function, action_count, constants.surprise_prior),
            ),
            policy=self._make_policy(context.observer, function),
            rng=context.agent.rng,
            make_room=self._reserve,
            **self._served_operators(),
        )
        self._reserve(512)

    def policy(self, observer: Observer, final: bool) -> Policy:
        return self._make_policy(observer, self._values(final)) if final else self._learner.policy

    def usual_costs(self, final: bool) -> tuple[Floats, Ints]:
        schemas = self._context.operators.schemas
        return self._entries.usual_costs(self._values(final), schemas, final)

    def reground(self, renumbering: Renumbering) -> None:
        self._entries.reground(renumbering)
        self._aliasing.comparisons = renumbering.schemas.carry(self._aliasing.comparisons)
        self._learner.reground(renumbering, **self._served_operators())

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._model.tallies,)

    def on_merged(self) -> None:
        tallies = self._model.tallies
        if len(rows := tallies.arrivals.drain()):
            self._final = None
            self._reserve(2 * (len(tallies) - self._model.edge_count))
            learning.absorb(self._learner, rows)

    def state_dict(self) -> NamedArrays:
        return serialization.state_dict(self._learner)

    def load_state_dict(self, saved: Arrays, same_task: bool, running: Attempt | None) -> None:
        self._final = None
        serialization.load_state_dict(self._learner, saved, same_task, running)

    def merged_example(self, name: str) -> str | None:
        schema, model = self._context.operators.names.index(name), self._model
        if not merges_states(self._aliasing, schema):
            return None
        surprises = self._aliasing.surprises * (model.schemas == schema)[:, None]
        state, action = np.unravel_index(surprises.argmax(), surprises.shape)
        python = self._context.observer.python
        for (_, view), key in (python.views if python else {}).items():
            if key == model.states.keys[state]:
                return f"{_text_of(view)} under action {self._context.agent.actions[action]}"
        return ""

    def never_recurs(self, name: str) -> bool:
        model = self._model
        tries = model.tries[model.schemas == self._context.operators.names.index(name)].sum(axis=1)
        steps = tries.sum()
        return bool(steps >= _STEPS_TO_RECUR and np.count_nonzero(tries) > _NEW_SHARE * steps)

    def _served_operators(self) -> dict[str, Any]:
        operators = self._context.operators
        serves = operators.of_schemas(self.names)
        guarded = np.flatnonzero(serves & operators.has_invariant[operators.schemas])
        groups = np.full(len(serves), NONE)
        _, firsts, groups[guarded] = np.unique(
            operators.effect_groups[guarded], return_index=True, return_inverse=True
        )
        return {"serves": serves, "effect_groups": groups, "representatives": guarded[firsts]}

    def _values(self, final: bool) -> ValueFunction:
        """The final values are worked out apart, so that acting does not disturb learning."""
        if not final:
            return self._learner.function
        context = self._context
        now = context.agent.simulator.steps, self._model.edge_count
        if self._final is None or self._final_at != now:
            scale, self._final_at = context.scale.measured_now(), now
            self._final = ValueFunction(self._model, scale, context.constants.tolerance)
            self._final.resize(self._model.states.count, self._model.edge_count)
            solve(self._final)
        return self._final

    def _make_policy(self, observer: Observer, function: ValueFunction) -> TablePolicy:
        context = self._context
        return TablePolicy(
            symbolic=observer.symbolic,
            function=function,
            entries=self._entries,
            aliasing=self._aliasing,
            routes=Routes(function, context.constants),
            trail=Trail(context.constants.patience),
            starts=self._starts,
            sole_endings=np.full(len(function.values), NONE),
            scores=np.zeros(len(context.agent.actions)),
            seed=context.agent.seed % 2**63,
        )

    def _reserve(self, extra: int) -> None:
        """Make room for `extra` more states, and as many edges."""
        model, learner = self._model, self._learner
        states, edges = len(learner.counted), len(model.edges)
        if model.states.count + extra > states:
            states = 2 * (model.states.count + extra)
            model.resize_states(states)
            for part in (learner.explorer, learner.policy.routes, self._aliasing):
                part.resize(states)
            learner.counted = grown(learner.counted, states)
        if len(model.tallies) + extra > edges:
            edges = 2 * (len(model.tallies) + extra)
            model.resize_edges(edges)
            learner.explorer.interrupts = grown(learner.explorer.interrupts, edges)
        if (states, edges) != (len(learner.function.values), len(learner.function.discounts)):
            learner.function.resize(states, edges)
            self._entries.resize(states, edges)


def _text_of(view: Any) -> str:
    return f"({', '.join(map(str, view))})" if isinstance(view, tuple) else str(view)
