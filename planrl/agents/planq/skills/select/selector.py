"""Reviews which variables each schema keeps, and makes the table anew when they change."""

import numpy as np

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.skills.interface import IDLE, Context, Variables
from planrl.agents.planq.skills.select import replay
from planrl.agents.planq.skills.select.choice import choose
from planrl.agents.planq.skills.select.control import Kinds, continuous_movers
from planrl.agents.planq.skills.select.experience import SUCCEEDS, Experience
from planrl.agents.planq.skills.select.flattening import flatten
from planrl.agents.planq.skills.select.log import Log, rows_in
from planrl.agents.planq.skills.select.reader import Reader
from planrl.agents.planq.skills.select.recorder import CONFLICT, DUE, SOON, STEPS, LogRecorder
from planrl.agents.planq.skills.select.scout import Scout
from planrl.agents.planq.skills.select.selection import Choice, Selection
from planrl.agents.planq.skills.table.learner import TableLearner
from planrl.agents.planq.skills.table.transition_model import COUNT, NEXT_OUTCOME, NONE
from planrl.agents.planq.skills.table.values import solve
from planrl.agents.symbolic.live_task import signals_held
from planrl.agents.symbolic.model import CompiledModel, SymbolicModel
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.errors import InputError
from planrl.jit import Bools, FloatTable, Ints, resized

# Reviews come whenever a schema's steps have doubled. After a conflict they come sooner, once its
# steps have grown by this share, and never less than so many steps apart.
_HASTE, _LEAST_WAIT = 1 / 8, 16


def selecting(context: Context, names: list[str], sees_one_number: bool) -> Bools:
    """Tell by schema whether it is among `names`, and has variables to select from."""
    model = context.observer.groundings.model
    return np.array(
        [
            name in names
            and name not in model.used_as_given
            and bool(not sees_one_number or _arguments(context, name) or _has_view(context, name))
            for name in context.operators.names
        ]
    )


class Selector:
    """Serves one table. `reader` is for the learner's policy, and `recorder` for the learner."""

    def __init__(self, context: Context, selects: Bools, learner: TableLearner) -> None:
        self.context, self._learner, self.log = context, learner, Log()
        self._action_count = len(context.agent.actions)
        constants = context.constants
        self.reader = Reader(context.observer, selects, Selection.of_everything())
        self.reader.unnamed = set(context.operators.names)
        self.recorder = LogRecorder(
            self.reader,
            model=learner.table.model,
            log=self.log,
            scouts=Scout(self._action_count),
            rng=context.agent.rng,
            work_per_step=constants.work_per_step,
            most_work=constants.most_work,
            operator_keys=context.operators.keys,
            review=self._review,
        )
        self.absorbed: FloatTable = self.log.steps.others[:0].copy()
        """By row of the log's steps: the part of the others' amounts that the table has."""
        self._compile()

    def tables(self) -> tuple[Tallies, Tallies]:
        return self.log.steps, self.log.pieces

    def reader_for(self, observer: Observer) -> Reader:
        return Reader(observer, self.reader.selects, self.reader.selection)

    def reground(self, renumbering: Renumbering, selects: Bools) -> None:
        recorder, names = self.recorder, renumbering.new.names
        known = dict(zip(renumbering.old.names, self.reader.selects, strict=True))
        self.reader.fit()
        self.reader.unnamed |= set(names) - known.keys()
        selects = np.array(list(map(known.get, names, selects)))
        self.reader.selects = recorder.selects = selects
        recorder.schedule = renumbering.schemas.carry(recorder.schedule)
        recorder.latest = renumbering.carry(recorder.latest)
        recorder.earlier = renumbering.carry(recorder.earlier)
        recorder.endings = np.zeros((len(recorder.latest), 3), np.int64)
        recorder.ending_count, recorder.operator_keys = 0, renumbering.new.keys

    def take_arrivals(self) -> int:
        """Count into the table what the group has logged. Return the number of rows."""
        rows = self.log.steps.arrivals.drain()
        self._replay(rows, replay.ARRIVED)
        return len(rows)

    def variables(self, name: str) -> Variables | None:
        schema = self.context.operators.names.index(name)
        if not self.reader.selects[schema]:
            return None
        experience = self._experience(schema)
        kinds = Kinds.of(experience, len(_arguments(self.context, name)))
        names, key = self._names(name, experience), self.context.operators.schema_keys[schema]
        kept = self.reader.selection.kept(key, len(names))
        return Variables(
            tuple(names[each] for each in kept if kinds.value_counts[each] > 1),
            tuple(names[each] for each in continuous_movers(experience, kinds) if each not in kept),
        )

    def _compile(self) -> None:
        """Run a review's kernels on nothing, so that no timed run sees them compile."""
        nothing, table = np.zeros(0, np.int64), self._learner.table
        self._replay(nothing, replay.SCOUT)
        replay.replay_tallies(table, 0)
        replay.replay_beginnings(self.recorder, table, nothing, nothing)
        solve(table.function)
        rows_in(self.log)
        flatten(0.5)
        Selection.of_everything().changed(1, Choice(nothing, {(1,): nothing}, []))
        experience = self._experience(0)
        experience.conflicts(SUCCEEDS, experience.cells([])).evidence([])

    def _review(self) -> bool:
        """A full log lacks some of the table's steps, so from then on the variables stay."""
        recorder, old = self.recorder, self.reader.selection
        recorder.review_is_due, selection, has_doubled = False, old, False
        for schema, times in enumerate(recorder.schedule):
            steps, is_due = times[STEPS], bool(times[STEPS] >= times[DUE])
            if steps and (is_due or (times[CONFLICT] and steps >= times[SOON])):
                times[DUE] = steps + max(steps, _LEAST_WAIT) if is_due else times[DUE]
                times[SOON] = min(steps + max(int(steps * _HASTE), _LEAST_WAIT), times[DUE])
                times[CONFLICT], has_doubled = False, has_doubled or is_due
                if rows_in(self.log) < self.log.most_rows:
                    selection = self._chosen(selection, schema, thorough=is_due)
        changed = not (selection.keeps_the_same(old) and selection.scouts_the_same(old))
        if changed:
            with signals_held():
                self._adopt(selection)
        model = recorder.model
        if has_doubled and np.any(model.edges[: model.edge_count, NEXT_OUTCOME] != NONE):
            recorder.scouts.start_over()
        return changed

    def _adopt(self, selection: Selection) -> None:
        recorder, old, scout = self.recorder, self.reader.selection, Scout(self._action_count)
        self.reader.selection, self._learner.policy.operator = selection, IDLE
        scout.credit, recorder.scouts = recorder.scouts.credit, scout
        if selection.keeps_the_same(old):
            self._replay(np.arange(len(self.log.steps)), replay.SCOUT)
        else:
            self._remake_table()

    def _chosen(self, selection: Selection, schema: int, thorough: bool) -> Selection:
        operators, experience = self.context.operators, self._experience(schema)
        if not len(experience.actions):
            return selection
        name = operators.names[schema]
        kinds = Kinds.of(experience, len(_arguments(self.context, name)))
        if name in self.context.observer.groundings.model.operator_names:
            self._refuse_continuous(name, experience, kinds)
        # Trying all pairs is slow. A hasty review must still try the kept ones, or lose them.
        key, count = operators.schema_keys[schema], experience.values.shape[1]
        paired = list(range(count)) if thorough else selection.kept(key, count)
        return selection.changed(key, choose(experience, kinds, paired))

    def _refuse_continuous(self, name: str, experience: Experience, kinds: Kinds) -> None:
        steps = len(experience.moves().actions)
        if any(kinds.recurs(variable, steps) for variable in kinds.controlled + kinds.restless):
            return
        if movers := continuous_movers(experience, kinds):
            found = ", ".join(self._names(name, experience)[each] for each in movers[:4])
            raise InputError(
                f"operator {name} needs whole numbers to learn from, and all that changes as it "
                f"runs is continuous: {found}. Give it an abstraction that returns a tuple of "
                "ints, or a planrl.Tiled one for floats"
            )

    def _remake_table(self) -> None:
        learner, table, beginnings = self._learner, self._learner.table, self.log.beginnings
        table.clear()
        replay.replay_tallies(table, len(table.model.tallies))
        self._replay(np.arange(len(self.log.steps)), replay.TABLE)
        numbers = {key: number for number, key in enumerate(self.recorder.operator_keys.tolist())}
        keys = beginnings.events[: len(beginnings), 2].tolist()
        operators = np.array([numbers.get(key, NONE) for key in keys], np.int64)
        replay.replay_beginnings(self.recorder, table, operators, self._room_for_values())
        solve(table.function)
        # The next step works out the rest of what the explorer needs.
        learner.scale_version, learner.quiet_steps = 0, 0
        learner.discoveries += 1

    def _replay(self, rows: Ints, purpose: int) -> None:
        steps = self.log.steps
        if len(self.absorbed) < len(steps.others):
            self.absorbed = resized(self.absorbed, len(steps.others))
        others = steps.others[rows]
        amounts = (
            others - self.absorbed[rows] if purpose == replay.ARRIVED else others + steps.own[rows]
        )
        table = self._learner.table
        replay.replay_steps(self.recorder, table, rows, amounts, self._room_for_values(), purpose)
        if purpose != replay.SCOUT:
            done = amounts[:, COUNT] == 0
            self.absorbed[rows[done]] = others[done]

    def _room_for_values(self) -> Ints:
        return np.zeros(self.log.longest(), np.int64)

    def _experience(self, schema: int) -> Experience:
        return Experience.of(self.log, self.context.operators.schema_keys[schema])

    def _names(self, name: str, experience: Experience) -> list[str]:
        names = _arguments(self.context, name)
        word = "view" if _has_view(self.context, name) else "observation"
        observed = self.reader.names.get(name, [])
        count = experience.values.shape[1] - len(names)
        names += observed + [f"{word}[{index}]" for index in range(len(observed), count)]
        return names[: experience.values.shape[1]]


def _has_view(context: Context, name: str) -> bool:
    model = context.observer.groundings.model
    if isinstance(model, SymbolicModel):
        return name in model.abstraction
    return isinstance(model, CompiledModel) and model.abstraction is not None


def _arguments(context: Context, name: str) -> list[str]:
    """Return the parameters that are a schema's first variables. A view takes their place."""
    schemas = [] if _has_view(context, name) else context.operators.problem.schemas
    return [each.name for schema in schemas if schema.name == name for each in schema.parameters]
