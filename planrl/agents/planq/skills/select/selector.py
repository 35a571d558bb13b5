"""The abstraction that chooses, from a table's own experience, the variables of each schema."""

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Context, Variables
from planrl.agents.planq.skills.select.choice import choose
from planrl.agents.planq.skills.select.control import Kinds, continuous_movers
from planrl.agents.planq.skills.select.experience import Experience
from planrl.agents.planq.skills.select.locator import SelectingLocator, stores_lists
from planrl.agents.planq.skills.select.pieces import ValueLists
from planrl.agents.planq.skills.select.projection import project
from planrl.agents.planq.skills.select.schedule import Schedule, conflict_level
from planrl.agents.planq.skills.select.selection import Selection
from planrl.agents.planq.skills.select.warm_up import compile_review
from planrl.agents.planq.skills.table.abstraction import Abstraction, Locator, Projection
from planrl.agents.planq.skills.table.experience import (
    ACTION,
    FAILED,
    LEADING,
    SCHEMA,
    SOURCE,
    SUCCEEDED,
    TARGET,
    TableExperience,
    rows_of,
)
from planrl.agents.symbolic.model import CompiledModel, SymbolicModel
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.errors import InputError
from planrl.jit import Bools, FloatTable, Ints, IntTable

_MAX_VARIABLES_IN_ERROR = 4


class Selector(Abstraction):
    """Serves the schemas `names` of one table. While none of them selects, it compiles nothing.

    A schema does not select if its view is used as given, or if all that it has is an observation
    of one number.
    """

    def __init__(
        self, context: Context, names: list[str], experience: TableExperience, sees_one_number: bool
    ) -> None:
        self._context, self._experience = context, experience
        self._sees_one_number = sees_one_number
        self._lists, self._selection = ValueLists(), Selection.of_everything()
        self._selects: dict[str, bool] = {}  # by schema's name
        self._observed_names: dict[str, list[str]] = {}  # by schema's name
        self._schedules: dict[int, Schedule] = {}  # by schema's key
        self._recorder: SelectingLocator | None = None
        self._admit(context.operators.names, names)

    def locator(self, observer: Observer, records: bool) -> Locator:
        if not any(self._selects.values()):
            return super().locator(observer, records)
        parts = observer, self._selects, self._selection, self._lists, self._experience
        if not records:
            return SelectingLocator(*parts)
        if self._recorder is None:
            self._recorder = SelectingLocator(*parts, self._observed_names)
            compile_review(self._recorder)
        return self._recorder

    def project(self, schemas: Ints, recorded: Ints) -> Projection:
        if not len(self._lists.pieces):
            return super().project(schemas, recorded)
        return project(self._lists, self._selection, schemas, recorded)

    def awaits_target(self, steps: IntTable) -> Bools:
        if not (len(self._lists.pieces) and self._experience.steps.others.any()):
            return super().awaits_target(steps)
        # Only a state whose list is known has probes.
        source_is_known, target_is_known = self._project_ends(steps).probes.reshape(-1, 2).T != 0
        goes_on = ~np.isin(steps[:, TARGET], (FAILED, SUCCEEDED))
        return np.asarray(source_is_known & goes_on & ~target_is_known)

    def review(self) -> bool:
        # A state that was recorded by the table's key would be lost under another selection.
        if self._recorder is None or not stores_lists(self._recorder):
            return False
        operators, before = self._context.operators, self._selection
        steps, amounts = rows_of(self._experience.steps)
        for name, key in zip(operators.names, operators.schema_keys.tolist(), strict=True):
            if self._selects[name]:
                own = steps[:, SCHEMA] == key
                self._review_if_due(name, key, steps[own], amounts[own])
        return not self._selection.equals(before)

    def reground(self, renumbering: Renumbering, names: list[str]) -> None:
        self._admit(renumbering.new.names, names)

    def variables(self, name: str) -> Variables | None:
        if not self._selects.get(name):
            return None
        operators = self._context.operators
        key = operators.schema_keys[operators.names.index(name)]
        steps, amounts = rows_of(self._experience.steps)
        own = steps[:, SCHEMA] == key
        experience = Experience.of(steps[own], amounts[own], self._lists, self._experience)
        kinds = Kinds.of(experience, len(self._arguments(name)))
        names = self._variable_names(name, experience.values.shape[1])
        kept = self._selection.kept(key, len(names))
        return Variables(
            tuple(names[each] for each in kept if kinds.value_counts[each] > 1),
            tuple(names[each] for each in continuous_movers(experience, kinds) if each not in kept),
        )

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._lists.pieces,)

    def state_dict(self) -> NamedArrays:
        lines = ("\t".join([schema, *names]) for schema, names in self._observed_names.items())
        return self._selection.state_dict() | {
            "selects": np.array([self._selects[name] for name in self._context.operators.names]),
            "names": np.frombuffer("\n".join(lines).encode(), np.uint8),
        }

    def load_state_dict(self, saved: Arrays) -> None:
        self._load_selects(saved)
        if not any(self._selects.values()) or "keys" not in saved:
            return
        self._lists.check(saved)
        self._adopt(Selection.load(saved))
        text = saved.take("names", np.uint8, (None,)).tobytes().decode(errors="replace")
        for schema, *names in (line.split("\t") for line in text.split("\n") if line):
            self._observed_names[schema] = names

    def resume_state(self) -> NamedArrays:
        rows = np.array(list(self._schedules.values()), np.int64)
        return {
            "scheduled": np.array(list(self._schedules), np.int64),
            "schedules": rows.reshape(-1, len(Schedule._fields)),
        }

    def resume(self, saved: Arrays) -> None:
        keys = saved.take("scheduled", np.int64, (None,)).tolist()
        rows = saved.take("schedules", np.int64, (len(keys), len(Schedule._fields))).tolist()
        self._schedules = {key: Schedule(*row) for key, row in zip(keys, rows, strict=True)}

    def _admit(self, schemas: list[str], served: list[str]) -> None:
        """Decide whether each new schema selects."""
        used_as_given = self._context.observer.groundings.model.used_as_given
        for name in schemas:
            if name not in self._selects:
                has_choice = not self._sees_one_number or self._has_view(name)
                has_choice = has_choice or bool(self._arguments(name))
                self._selects[name] = has_choice and name in served and name not in used_as_given
        if self._recorder:
            self._recorder.fit(self._selects)

    def _load_selects(self, saved: Arrays) -> None:
        """States that were recorded in one way are of no use to a schema that uses the other."""
        problem = f"{saved.origin} was saved for another task"
        if "selects" not in saved:
            if any(self._selects.values()):
                raise InputError(f"{problem}: it selected no variables")
            return
        selects = saved.take("selects", np.bool_, (None,)).tolist()
        for name, selected in zip(self._context.operators.names, selects, strict=False):
            if selected and not self._selects[name]:
                raise InputError(f"{problem}: {name} selected its variables")
            self._selects[name] = selected
        if self._recorder:
            self._recorder.fit(self._selects)

    def _review_if_due(self, name: str, key: int, steps: IntTable, amounts: FloatTable) -> None:
        schedule, count = self._schedules.get(key, Schedule()), int(amounts[:, LEADING].sum())
        if count == 0 or count < schedule.earliest:
            return
        is_thorough = count >= schedule.due
        if is_thorough or self._conflict_level(steps, amounts) != schedule.conflict_level:
            experience = Experience.of(steps, amounts, self._lists, self._experience)
            if len(experience.actions):
                self._choose(name, key, experience, is_thorough)
            level = self._conflict_level(steps, amounts)
            self._schedules[key] = Schedule.after_review(count, level)

    def _conflict_level(self, steps: IntTable, amounts: FloatTable) -> int:
        ends = self._project_ends(steps).keys
        return conflict_level(ends[::2], steps[:, ACTION], ends[1::2], amounts)

    def _project_ends(self, steps: IntTable) -> Projection:
        """Project the source of each step and then its target, by turns."""
        return self.project(np.repeat(steps[:, SCHEMA], 2), steps[:, [SOURCE, TARGET]].ravel())

    def _choose(self, name: str, key: int, experience: Experience, is_thorough: bool) -> None:
        kinds = Kinds.of(experience, len(self._arguments(name)))
        if name in self._context.observer.groundings.model.operator_names:
            self._refuse_continuous(name, experience, kinds)
        # Trying all pairs is slow. A quick review must still try the kept ones, or lose them.
        count = experience.values.shape[1]
        paired = list(range(count)) if is_thorough else self._selection.kept(key, count)
        self._adopt(self._selection.changed(key, choose(experience, kinds, paired)))

    def _adopt(self, selection: Selection) -> None:
        self._selection = selection
        if self._recorder:
            self._recorder.selection = selection

    def _refuse_continuous(self, name: str, experience: Experience, kinds: Kinds) -> None:
        steps = len(experience.moves().actions)
        if any(kinds.recurs(variable, steps) for variable in kinds.controlled + kinds.restless):
            return
        if movers := continuous_movers(experience, kinds):
            names = self._variable_names(name, experience.values.shape[1])
            found = ", ".join(names[each] for each in movers[:_MAX_VARIABLES_IN_ERROR])
            raise InputError(
                f"operator {name} needs whole numbers to learn from, and all that changes as it "
                f"runs is continuous: {found}. Give it an abstraction that returns a tuple of "
                "ints, or a planrl.Tiled one for floats"
            )

    def _variable_names(self, name: str, count: int) -> list[str]:
        arguments, observed = self._arguments(name), self._observed_names.get(name, [])
        word = "view" if self._has_view(name) else "observation"
        unnamed = [f"{word}[{index}]" for index in range(len(observed), count - len(arguments))]
        return (arguments + observed + unnamed)[:count]

    def _has_view(self, name: str) -> bool:
        model = self._context.observer.groundings.model
        if isinstance(model, SymbolicModel):
            return name in model.abstraction
        return isinstance(model, CompiledModel) and model.abstraction is not None

    def _arguments(self, name: str) -> list[str]:
        """Return the parameters that are a schema's first variables. A view takes their place."""
        schemas = [] if self._has_view(name) else self._context.operators.problem.schemas
        return [
            each.name for schema in schemas if schema.name == name for each in schema.parameters
        ]
