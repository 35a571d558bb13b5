"""The operators that the next step will train, and the abstract state of each."""

from collections.abc import Callable
from typing import Annotated, Self

import numpy as np

from planrl.agents.planq.skills.interface import IDLE, Attempt
from planrl.agents.planq.skills.table.entries import count_handover, join_class
from planrl.agents.planq.skills.table.hooks import Recorder, abstract_key
from planrl.agents.planq.skills.table.table import Table, make_room
from planrl.agents.planq.skills.table.transition_model import NONE, state_of
from planrl.agents.symbolic.labelling import IdList, append, fingerprint, listed
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import SymbolicState, is_active, preconditions_hold
from planrl.jit import COMPILED, Bools, Ints, Struct, kernel


class Watchers(Struct):
    symbolic: SymbolicState
    table: Table
    recorder: Recorder
    # These are methods so that they compile once. `relist` returns the number of new handovers.
    relist: Annotated[Callable[[Self, Attempt, bool], int], COMPILED]
    relocate: Annotated[Callable[[Self], None], COMPILED]
    operators: IdList
    all_watch: bool  # whether more than the running operator are listed
    observation: int  # its key, if an action's outcome may vary there
    endings: IdList  # the edges by which the last step made operators succeed

    # By operator.
    serves: Bools
    states: Ints
    located_in: Ints  # the update of the symbolic state that its state belongs to
    listed_in: Ints  # the update in which it was last put in `operators`
    applicable_in: Ints  # the last revision in which it was applicable

    # Far more operators may satisfy their invariants than are applicable, and those that add the
    # same atoms would learn the same. So of each such group, the last to be applicable learns.
    effect_groups: Ints  # by operator: the group, or NONE if it has no invariant
    representatives: Ints  # by group

    def __init__(
        self, symbolic: SymbolicState, table: Table, recorder: Recorder, names: list[str]
    ) -> None:
        super().__init__(symbolic=symbolic, table=table, recorder=recorder, relist=_relist)
        self.relocate = _relocate
        count = len(symbolic.operators.schemas)
        self.states, self.located_in, self.listed_in = np.zeros((3, count), np.int64)
        self.applicable_in = np.full(count, -1)
        self._serve(symbolic.operators, names)

    def reground(self, renumbering: Renumbering, names: list[str]) -> None:
        watching = renumbering.survivors(self.operators.get())
        self._serve(renumbering.new, names)
        self.operators.set(watching)
        for name in ("states", "located_in", "listed_in"):
            setattr(self, name, renumbering.carry(getattr(self, name)))
        self.applicable_in = renumbering.carry(self.applicable_in, -1)

    def _serve(self, operators: Operators, names: list[str]) -> None:
        self.serves = serves = operators.of_schemas(names)
        self.operators, self.endings = IdList(len(serves)), IdList(len(serves))
        guarded = np.flatnonzero(serves & operators.has_invariant[operators.schemas])
        self.effect_groups = np.full(len(serves), NONE)
        _, firsts, self.effect_groups[guarded] = np.unique(
            operators.effect_groups[guarded], return_index=True, return_inverse=True
        )
        self.representatives = guarded[firsts]


@kernel(forceinline=True)
def locate(watchers: Watchers, operator: int) -> int:
    """Return the abstract state of an operator, adding it if it is new."""
    symbolic = watchers.symbolic
    if watchers.located_in[operator] != symbolic.updates:
        key = abstract_key(watchers.recorder, symbolic, operator)
        schema = symbolic.operators.schemas[operator]
        watchers.states[operator] = state_of(watchers.table.model, schema, key)
        watchers.located_in[operator] = symbolic.updates
    return int(watchers.states[operator])


@kernel(forceinline=True)
def locate_all(watchers: Watchers) -> None:
    varies = False
    for operator in listed(watchers.operators):
        varies |= watchers.table.aliasing.varies[locate(watchers, operator)]
    if varies:
        watchers.observation = fingerprint(watchers.symbolic.labeller)


@kernel
def _relocate(watchers: Watchers) -> None:
    """Find the states again, in a table that has been made anew."""
    make_room(watchers.table, watchers.operators.count)
    for operator in listed(watchers.operators):
        watchers.located_in[operator] = 0
    locate_all(watchers)


@kernel
def _relist(watchers: Watchers, attempt: Attempt, new_episode: bool) -> int:
    list_watchers(watchers, attempt)
    return _count_entries(watchers, new_episode)


@kernel
def list_watchers(watchers: Watchers, attempt: Attempt) -> None:
    """List the operators that could be running or could start, and find their abstract states."""
    symbolic = watchers.symbolic
    make_room(watchers.table, symbolic.applicable.count + len(watchers.representatives) + 1)
    watchers.operators.count = 0
    for operator in listed(symbolic.applicable):
        if watchers.all_watch:
            _add(watchers, operator)
        if watchers.effect_groups[operator] != NONE:
            watchers.representatives[watchers.effect_groups[operator]] = operator
    for operator in watchers.representatives:
        if watchers.all_watch and is_active(symbolic, operator):
            _add(watchers, operator)
    if attempt.operator != IDLE and (
        is_active(symbolic, attempt.operator) or preconditions_hold(symbolic, attempt.operator)
    ):
        _add(watchers, attempt.operator)
    locate_all(watchers)


@kernel
def _add(watchers: Watchers, operator: int) -> None:
    if watchers.serves[operator] and watchers.listed_in[operator] != watchers.symbolic.updates:
        watchers.listed_in[operator] = watchers.symbolic.updates
        append(watchers.operators, operator)


@kernel
def _count_entries(watchers: Watchers, new_episode: bool) -> int:
    """Note where the applicable operators would begin, and after which endings."""
    symbolic, entries, recorder = watchers.symbolic, watchers.table.entries, watchers.recorder
    new_handovers = 0
    for operator in listed(symbolic.applicable):
        fresh = new_episode or watchers.applicable_in[operator] < symbolic.revision - 1
        watchers.applicable_in[operator] = symbolic.revision
        watches = watchers.all_watch and watchers.serves[operator]
        # No plan opens with a false invariant, so failing there should not raise the cost.
        if watches and (fresh or watchers.endings.count) and is_active(symbolic, operator):
            state, known = int(watchers.states[operator]), new_handovers
            entries.counts[state] += fresh
            join_class(entries, operator, state)
            for ending in listed(watchers.endings):
                new_handovers += count_handover(entries, ending, state, 1.0)
            if recorder.is_on:
                is_news = new_handovers > known or (fresh and entries.counts[state] == 1)
                recorder.enter(recorder, operator, state, fresh, is_news)
    return new_handovers
