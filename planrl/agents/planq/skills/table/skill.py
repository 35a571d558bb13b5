"""The default kind of skill: a model of the steps between the operators' abstract states."""

from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.interface import (
    Attempt,
    Context,
    Policy,
    Skill,
    SkillModel,
    Variables,
)
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.abstraction import Abstraction
from planrl.agents.planq.skills.table.aliasing import Aliasing
from planrl.agents.planq.skills.table.choice import Chooser
from planrl.agents.planq.skills.table.experience import TableExperience
from planrl.agents.planq.skills.table.explorer import Explorer, take_steps
from planrl.agents.planq.skills.table.indices import positions_of
from planrl.agents.planq.skills.table.model import TableModel
from planrl.agents.planq.skills.table.policy import TablePolicy, look_up
from planrl.agents.planq.skills.table.recorder import Recorder, record_entries
from planrl.agents.planq.skills.table.scout import NONE, Scout, can_be_covered
from planrl.agents.planq.skills.table.transitions import Rows, Transitions
from planrl.agents.planq.skills.table.values import solve
from planrl.agents.planq.skills.table.watchers import Watchers
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import Transition
from planrl.agents.saved_fields import check_range
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.jit import FloatTable, Ints, entry_point

# A schema's states never recur if, after this many steps, more than this share were in new ones.
_STEPS_TO_RECUR, _NEW_SHARE = 1000, 0.9

MakeAbstraction = Callable[[list[str], TableExperience], Abstraction]


class TableSkill(Skill):
    """One table holds the abstract states of all its schemas, whose keys keep them apart."""

    kind = "table"
    takes_any_schema = tries_every_action = True

    def __init__(
        self, names: list[str], context: Context, make_abstraction: MakeAbstraction
    ) -> None:
        self.names, self.context, self._actions = names, context, len(context.agent.actions)
        self.experience = experience = TableExperience()
        self._abstraction = make_abstraction(names, experience)
        schemas = len(context.operators.names)
        self._aliasing = Aliasing(schemas)
        no_states = np.zeros(0, np.int64)
        self._recorder = recorder = Recorder(
            stepper=context.stepper,
            locator=self._abstraction.locator(context.observer, records=True),
            steps=experience.steps,
            entries=experience.entries,
            handovers=experience.handovers,
            aliasing=self._aliasing,
            scout=Scout(no_states, self._actions),
            fine_scout=Scout(no_states, self._actions),
        )
        sizes = {"watchers": 8, "schemas": schemas, "states": 0, "actions": self._actions}
        recorder.allocate(sizes | {"columns": column.NEXT_NAME + 1})
        self._watchers = Watchers(recorder, experience, names)
        chooser = Chooser(context.observer.labeller, self._actions)
        self._explorer = Explorer(recorder=recorder, chooser=chooser)
        self._explorer.allocate({})
        self._last_model: tuple[object, TableModel] | None = None

    def model(self, explores: bool) -> TableModel:
        if explores:
            if self._abstraction.review():
                self._aliasing.comparisons[:] = 0
            rows = self._usable_rows()
            return self._explore_by(rows, self.context.scale.measured_now(), self._aliased())
        now = self.context.stepper.steps, *map(len, self.parameters())
        if self._last_model is None or self._last_model[0] != now:
            scale = self.context.scale.measured_now()
            model = self._model_of(self._usable_rows(), scale, self._aliased(), explores=False)
            self._last_model = now, model
        return self._last_model[1]

    def policy(self, model: SkillModel, observer: Observer) -> Policy:
        assert isinstance(model, TableModel)
        locator = self._abstraction.locator(observer, records=False)
        return TablePolicy(model, locator, self.context.agent.seed)

    def compile(self) -> None:
        for each in (take_steps, record_entries, look_up, solve):
            entry_point(each)

    def begin_episode(self, symbols: Symbols, state: State) -> None:
        self._recorder.exit_count = 0
        self._watchers.enter(symbols, state)

    def run(self, attempt: Attempt, most_steps: int, progress: float) -> None:
        self._explorer.run(attempt, self._watchers.index_of(attempt.operator), most_steps)

    def learn(self, transition: Transition, symbols: Symbols) -> None:
        self._watchers.learn(transition, symbols)
        if transition.ends_attempt:
            self._explorer.end_attempt()

    def discoveries(self) -> int:
        return len(self.experience.steps)

    def reground(self, renumbering: Renumbering) -> None:
        self._abstraction.reground(renumbering, self.names)
        self._aliasing.reground(renumbering)
        self._recorder.reground(renumbering)
        self._recorder.locator = self._abstraction.locator(self.context.observer, records=True)
        self._watchers.reground(renumbering, self.names)

    def parameters(self) -> tuple[Knowledge, ...]:
        return *self.experience.tables(), *self._abstraction.parameters()

    def on_merged(self) -> None:
        self._last_model = None
        for table in self.experience.tables():
            table.arrivals.drain()

    def variables(self, name: str) -> Variables | None:
        return self._abstraction.variables(name)

    def aliasing_example(self, name: str) -> str | None:
        schema, python = self.context.operators.names.index(name), self.context.observer.python
        if not self._aliasing.merges_states()[schema]:
            return None
        state, action = self._aliasing.examples[schema].tolist()
        for (_, view), key in (python.views if python else {}).items():
            if key == state:
                return f"{_text_of(view)} under action {self.context.agent.actions[action]}"
        return ""

    def never_recurs(self, name: str) -> bool:
        tries = self._tries(name, self.model(explores=False)).sum(axis=1)
        return bool(tries.sum() >= _STEPS_TO_RECUR and len(tries) > _NEW_SHARE * tries.sum())

    def mean_tries(self, name: str) -> float:
        tries = self._tries(name, self._explorer.model)
        return float(tries.mean()) if len(tries) else 0.0

    def state_dict(self) -> NamedArrays:
        return self._aliasing.state_dict() | in_folder("select", self._abstraction.state_dict())

    def load_state_dict(self, saved: Arrays) -> None:
        self._check_tables(saved)
        self._aliasing.load_state_dict(saved)
        check_range(saved, "examples", self._aliasing.examples[:, 1], 0, self._actions)
        self._abstraction.load_state_dict(saved.within("select"))
        self._recorder.locator = self._abstraction.locator(self.context.observer, records=True)
        self._last_model = None

    def resume_state(self) -> NamedArrays:
        explorer, recorder = self._explorer, self._recorder
        scale, aliased = self._made_from
        rows = explorer.model.transitions.given
        arrays = {name: amounts for name, (_, amounts) in rows._asdict().items()}
        arrays |= {"scale": np.array([scale.unit, scale.floor, scale.horizon]), "aliased": aliased}
        arrays |= {"counted": explorer.tries_counted(), "latest": self._aliasing.latest}
        arrays |= self._watchers.resume_state()
        for part in (explorer, explorer.chooser, recorder):
            arrays |= part.state_dict()
        arrays |= in_folder("scout", recorder.scout.saved())
        arrays |= in_folder("fine", recorder.fine_scout.saved())
        return arrays | in_folder("select", self._abstraction.resume_state())

    def resume(self, saved: Arrays) -> SkillModel:
        self._abstraction.resume(saved.within("select"))
        tables = []
        for name, (events, amounts) in Rows.of(self.experience)._asdict().items():
            then = saved.take(name, np.float64, (None, amounts.shape[1]))[: len(events)]
            tables.append((events[: len(then)], then))
        scale = self.context.scale.measured_now()
        scale.unit, scale.floor, scale.horizon = saved.take("scale", np.float64, (3,), below=np.inf)
        model = self._explore_by(Rows(*tables), scale, saved.take("aliased", np.int64, (None,)))
        explorer, recorder = self._explorer, self._recorder
        for part in (explorer, explorer.chooser, recorder):
            part.load_state_dict(saved)
        self._aliasing.latest[:] = saved.take("latest", np.int64, self._aliasing.latest.shape)
        recorder.scout = Scout.load(saved.within("scout"), self._actions)
        recorder.fine_scout = Scout.load(saved.within("fine"), self._actions)
        return model

    def resume_episode(self, saved: Arrays, attempt: Attempt | None) -> None:
        self._watchers.resume(saved)
        self._explorer.counted = saved.take("counted", np.float64, (None,), below=np.inf)
        if attempt and attempt.steps:
            self._explorer.take_up(attempt, self._explorer.counted)

    def _usable_rows(self) -> Rows:
        """A step whose next state is still unknown would look like a dead end, so it counts 0."""
        rows = Rows.of(self.experience)
        rows.steps[1][self._abstraction.awaits_target(rows.steps[0])] = 0.0
        return rows

    def _model_of(self, rows: Rows, scale: CostScale, aliased: Ints, explores: bool) -> TableModel:
        transitions = Transitions(rows, self.experience, self._abstraction, scale, self._actions)
        return TableModel(transitions, scale, aliased, explores)

    def _explore_by(self, rows: Rows, scale: CostScale, aliased: Ints) -> TableModel:
        """Make the learner's model, and begin its scouts and its count of tries afresh."""
        model = self._model_of(rows, scale, aliased, explores=True)
        self._made_from = scale, aliased
        recorder, graph, actions = self._recorder, model.transitions, self._actions
        steps, amounts = graph.rows.steps
        recorder.scout = Scout(graph.index.keys[: graph.state_count], actions)
        recorder.scout.note_tries(graph.pairs, graph.targets, graph.counts, 1)
        sources, targets = graph.fine_sources, graph.fine_targets
        fine = sources.probes != 0
        keys = np.union1d(sources.fine_keys[fine], targets.fine_keys[targets.probes != 0])
        recorder.fine_scout = Scout(keys, actions)
        pairs = positions_of(sources.fine_keys[fine], keys) * actions + steps[fine, column.ACTION]
        ends = np.where(targets.probes != 0, positions_of(targets.fine_keys, keys), NONE)[fine]
        counts = amounts[fine, column.COUNT]
        recorder.fine_scout.note_tries(pairs, ends, counts, sources.probes[fine])
        recorder.recent_tries = np.zeros((graph.state_count, actions))
        recorder.varies = np.asarray(graph.varies.reshape(-1, actions).any(axis=1))
        taken = float(amounts[fine, column.LEADING].sum())
        self._explorer.explores_dropped = can_be_covered(len(keys), actions, taken)
        self._explorer.follow(model)
        if self.context.agent.simulator.running:
            self._watchers.relocate()
        return model

    def _aliased(self) -> Ints:
        return self.context.operators.schema_keys[self._aliasing.merges_states()]

    def _tries(self, name: str, model: TableModel) -> FloatTable:
        graph, operators = model.transitions, self.context.operators
        is_own = graph.schemas == operators.schema_keys[operators.names.index(name)]
        tries = graph.tries.reshape(-1, self._actions)[is_own]
        return np.asarray(tries[tries.any(axis=1)])

    def _check_tables(self, saved: Arrays) -> None:
        rows = Rows.of(self.experience)
        for events, amounts in rows:
            check_range(saved, "counts", amounts[:, column.COUNT], 0, 2.0**63)
            if np.isin(events[:, column.SOURCE], (column.FAILED, column.SUCCEEDED)).any():
                raise saved.damaged("a transition leaves an end state")
        for events, _ in (rows.steps, rows.handovers):
            check_range(saved, "actions", events[:, column.ACTION], 0, self._actions)


def _text_of(view: Any) -> str:
    return f"({', '.join(map(str, view))})" if isinstance(view, tuple) else str(view)
