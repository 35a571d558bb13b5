"""Tells a table's recorder which operators learn from the next step, and what the last one did."""

import functools

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.planq.skills.table import recorder as column
from planrl.agents.planq.skills.table.experience import TableExperience
from planrl.agents.planq.skills.table.recorder import Recorder, locate, record_entries, record_step
from planrl.agents.planq.skills.table.scout import NONE, Scout
from planrl.agents.planq.symbols.events import DEATH, SUCCESS, Symbols
from planrl.agents.planq.symbols.graph import REMEMBERED_STATES, State
from planrl.agents.planq.transition import IDLE, Transition
from planrl.agents.saved_fields import check_range
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SUCCEEDED, is_active, outcome
from planrl.jit import IntTable, entry_point


class Watchers:
    """An operator watches while it is applicable, or while its invariant holds.

    Far more operators may satisfy their invariants than are applicable, and those that add the
    same atoms would learn the same. So of each such group, only the last to be applicable watches.
    """

    def __init__(self, recorder: Recorder, experience: TableExperience, names: list[str]) -> None:
        self._recorder, self._experience = recorder, experience
        self._symbolic = recorder.stepper.symbolic
        self.operators: list[int] = []
        self._serve(names)

    def reground(self, renumbering: Renumbering, names: list[str]) -> None:
        recorder = self._recorder
        rows = recorder.watchers[: recorder.count].copy()
        rows[:, column.OPERATOR] = renumbering.renumber(rows[:, column.OPERATOR])
        self._serve(names)
        self._set(rows[rows[:, column.OPERATOR] != ABSENT])

    def learn(self, transition: Transition, symbols: Symbols) -> None:
        """Record a step, and list the next one's watchers if it changed the label."""
        recorder, state, next_state = self._recorder, transition.state, transition.next_state
        label_changed = state != next_state or self._symbolic.labeller.atoms_changed
        if transition.terminated and not transition.won:
            recorder.watchers[: recorder.count, column.EVENT] = self._experience.key_of(DEATH)
        elif label_changed:
            for index, operator in enumerate(self.operators):
                own = operator if self._has_succeeded(operator, transition) else ABSENT
                # The state is held still while a flicker is ignored, but a success is one anyway.
                is_held = state == next_state and own != ABSENT
                event = SUCCESS if is_held else symbols.explain(state, next_state, own)
                recorder.watchers[index, column.EVENT] = self._experience.key_of(event)
        is_replaced = transition.ends_attempt and transition.status == IN_PROGRESS and label_changed
        left = self._slots_of(transition.operator) if is_replaced else []
        entry_point(record_step)(recorder, transition.operator)
        # A route by this step would be cut short again, and so never reach what it was to try.
        for scout, slot in left:
            scout.following[slot, transition.action] = NONE
        if label_changed and not transition.terminated:
            running = IDLE if transition.ends_attempt else transition.operator
            self.enter(symbols, next_state, running)

    def enter(self, symbols: Symbols, state: State, running: int = IDLE) -> None:
        """List the watchers of a symbolic state, among which is any `running` one."""
        rows, self._recorder.context = self._applicable(symbols, state)
        if self._representatives or self._symbolic.labeller.in_python:
            rows = self._with_invariants(symbols, rows, running)
        self._set(rows)
        entry_point(record_entries)(self._recorder)

    def resume_state(self) -> NamedArrays:
        recorder = self._recorder
        return {
            "watchers": recorder.watchers[: recorder.count, : column.EVENT],
            "context": np.array(recorder.context),
            "representatives": np.array([*self._representatives.values()], np.int64),
        }

    def resume(self, saved: Arrays) -> None:
        rows, count = saved.take("watchers", np.int64, (None, column.EVENT)), len(self._serves)
        check_range(saved, "watchers", rows[:, column.OPERATOR], 0, count)
        chosen = saved.take("representatives", np.int64, (None,), below=count).tolist()
        self._make_representatives(chosen)
        self._recorder.context = int(saved.take("context", np.int64))
        self._set(rows)
        self.relocate()

    def relocate(self) -> None:
        self._recorder.observation = 0
        for index in range(len(self.operators)):
            entry_point(locate)(self._recorder, index)

    def index_of(self, operator: int) -> int:
        """Return an operator's row, which is added if the operator is not watching yet."""
        if operator not in self.operators:
            recorder = self._recorder
            row = np.zeros(column.PROBES + 1, np.int64)
            row[column.OPERATOR] = operator
            self._set(np.vstack([recorder.watchers[: recorder.count], row]))
            entry_point(locate)(recorder, recorder.count - 1)
        return self.operators.index(operator)

    def _slots_of(self, operator: int) -> list[tuple[Scout, int]]:
        """Return each scout that has a watcher's present state, with the slot of that state."""
        if operator not in self.operators:
            return []
        recorder = self._recorder
        row = recorder.watchers[self.operators.index(operator)].tolist()
        slots = (recorder.scout, row[column.SLOT]), (recorder.fine_scout, row[column.FINE_SLOT])
        return [(scout, slot) for scout, slot in slots if slot != NONE]

    def _has_succeeded(self, operator: int, transition: Transition) -> bool:
        status: int = entry_point(outcome)(self._symbolic, operator, transition.terminated)
        return status == SUCCEEDED

    def _serve(self, names: list[str]) -> None:
        operators = self._symbolic.operators
        self._serves = operators.of_schemas(names)
        has_invariant = self._serves & operators.has_invariant[operators.schemas]
        # They are reversed so that each group's first operator is the one left to represent it.
        guarded = np.flatnonzero(has_invariant)[::-1].tolist()
        self._groups = {operator: int(operators.effect_groups[operator]) for operator in guarded}
        self._representatives = {group: operator for operator, group in self._groups.items()}
        self._applicable = functools.lru_cache(REMEMBERED_STATES)(self._list_applicable)

    def _make_representatives(self, operators: list[int]) -> None:
        for operator in operators:
            if operator in self._groups:
                self._representatives[self._groups[operator]] = operator

    def _list_applicable(self, symbols: Symbols, state: State) -> tuple[IntTable, int]:
        names, ground = symbols.applicable(state), symbols.names.ground
        rows = [(each, ground(each), name, 0) for each, name in names.items() if self._serves[each]]
        context = self._experience.key_of(symbols.context(state)) if rows or self._groups else 0
        return np.array(rows, np.int64).reshape(-1, column.EVENT + 1), context

    def _with_invariants(self, symbols: Symbols, rows: IntTable, running: int) -> IntTable:
        """While a flicker is ignored, an operator may seem applicable that the label rules out."""
        applicable = rows[:, column.OPERATOR].tolist()
        self._make_representatives(applicable)
        wanted = list(self._representatives.values())
        if running != IDLE and self._serves[running]:
            wanted.append(running)
        others = [each for each in dict.fromkeys(wanted) if each not in applicable]
        if others:
            rows = np.vstack([rows, [(each, 0, symbols.names.of(each), 0) for each in others]])
        are_active = [entry_point(is_active)(self._symbolic, each) for each in applicable + others]
        return rows if all(are_active) else rows[are_active]

    def _set(self, rows: IntTable) -> None:
        recorder = self._recorder
        if len(rows) > len(recorder.watchers):
            recorder.resize("watchers", 2 * len(rows))
        recorder.watchers[: len(rows), : rows.shape[1]] = rows
        recorder.count, self.operators = len(rows), rows[:, column.OPERATOR].tolist()
