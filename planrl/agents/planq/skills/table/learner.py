"""Learns a table: every step trains every operator that could be running, whoever took it.

Once steps have long shown nothing new, that is mostly wasted time. Then the other operators watch
only the attempts that explore, and a share of the rest that falls as the quiet goes on.
"""

from collections.abc import Callable
from typing import Annotated, Self

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.skills.interface import IDLE, Attempt, Learner, Transition
from planrl.agents.planq.skills.table.aliasing import compare
from planrl.agents.planq.skills.table.entries import count_handover, join_class
from planrl.agents.planq.skills.table.exploration import Explorer, exploring_action
from planrl.agents.planq.skills.table.information import estimate_visits
from planrl.agents.planq.skills.table.policy import TablePolicy, greedy_action
from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    FAILURE,
    NONE,
    SUCCESS,
    TransitionModel,
    catch_up,
    count_transition,
    has_varied,
    state_of,
)
from planrl.agents.planq.skills.table.values import (
    ValueFunction,
    cost_of_value,
    reprice,
    solve,
    sweep,
)
from planrl.agents.symbolic.labelling import IdList, append, fingerprint, listed
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.starts import note_start
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    SymbolicState,
    is_active,
    outcome,
    preconditions_hold,
    state_key,
)
from planrl.jit import COMPILED, Bools, Ints, IntTable, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer


class TableLearner(Learner):
    symbolic: SymbolicState
    constants: Constants
    model: TransitionModel
    function: ValueFunction
    explorer: Explorer
    policy: TablePolicy
    serves: Bools  # by operator
    rng: UInts
    make_room: Callable[[int], None]
    relist: Annotated[Callable[[Self, Attempt, bool], None], COMPILED]  # a method, to compile once
    scale_version: int  # of the cost scale under which the values were worked out
    backup_credit: int

    # The operators that the next step will train, with the abstract state of each.
    active_operators: IdList
    states: Ints  # by operator
    located_in: Ints  # by operator: the update of the symbolic state that its state belongs to
    listed_in: Ints  # by operator: the update in which it was last put in `active_operators`
    applicable_in: Ints  # by operator: the last revision in which it was applicable
    quiet_steps: int  # since a transition was new
    all_watch: bool  # whether more than the running operator are listed
    observation: int  # its key, if an action's outcome may vary there

    # Far more operators may satisfy their invariants than are applicable, and those that add the
    # same atoms would learn the same. So of each such group, the last to be applicable learns.
    effect_groups: Ints  # by operator: the group, or NONE if it has no invariant
    representatives: Ints  # by group

    endings: IdList  # scratch: the edges by which the last step made operators succeed
    counted: IntTable  # by state: the last update that counted a transition from it, and where to

    def __init__(self, **fields: object) -> None:
        super().__init__(begin_episode=_begin_episode, choose=_choose, learn=_learn, **fields)
        self.relist, count = _relist, len(self.serves)
        self.active_operators, self.endings = IdList(count), IdList(count)
        self.states, self.located_in, self.listed_in = np.zeros((3, count), np.int64)
        self.applicable_in, self.counted = np.full(count, -1), np.zeros((0, 2), np.int64)

    def reground(self, renumbering: Renumbering, **fields: object) -> None:
        active, count = renumbering.survivors(self.active_operators.get()), len(renumbering.sources)
        self.active_operators, self.endings = IdList(count), IdList(count)
        self.active_operators.set(active)
        for name in ("states", "located_in", "listed_in"):
            setattr(self, name, renumbering.carry(getattr(self, name)))
        self.applicable_in = renumbering.carry(self.applicable_in, -1)
        self.policy.operator = self.policy.trail.operator = IDLE
        for name, value in fields.items():
            setattr(self, name, value)


@kernel
def _choose(learner: TableLearner, attempt: Attempt, progress: float) -> int:
    """Explore for a while, and then get the job done, so that later operators have their turn."""
    state, constants = int(learner.states[attempt.operator]), learner.constants
    value = learner.function.values[state]
    attempt.searching = value == 0
    if attempt.steps == 0:
        attempt.began_searching = attempt.searching
    if attempt.steps == 0 or attempt.exploring or attempt.searching:
        steps_left = 0.0 if attempt.searching else cost_of_value(learner.function, value)
        action = NONE
        is_patient = attempt.may_explore and attempt.steps < constants.patience + steps_left
        if attempt.searching or is_patient:
            action = exploring_action(learner.explorer, state, learner.rng)
        attempt.exploring = attempt.searching or action != NONE
        if attempt.searching:
            attempt.deadline = constants.patience * (attempt.steps // constants.patience + 1)
        else:
            steps_left = min(steps_left, constants.most_work)
            attempt.deadline = attempt.steps + int(constants.overrun * (steps_left + 1))
        if action != NONE:
            return action
    return greedy_action(learner.policy, attempt, state, learner.rng)


@kernel
def _begin_episode(learner: TableLearner, attempt: Attempt) -> None:
    learner.policy.trail.operator, learner.endings.count = IDLE, 0
    note_start(learner.policy.starts, fingerprint(learner.symbolic.labeller))
    learner.all_watch = True
    learner.relist(learner, attempt, True)


@kernel
def _learn(learner: TableLearner, transition: Transition, attempt: Attempt) -> None:
    symbolic, function, constants = learner.symbolic, learner.function, learner.constants
    _make_room(learner, 2 * learner.active_operators.count)
    learner.endings.count = 0
    for operator in listed(learner.active_operators):
        state = int(learner.states[operator])
        target = _target(learner, transition, operator)
        # Operators that share an abstract state saw one transition, not several.
        counted = learner.counted[state]
        if target != NONE and (counted[0] != symbolic.updates or counted[1] != target):
            counted[0], counted[1] = symbolic.updates, target
            _count(learner, transition, operator, state, target)

    work = constants.work_per_step
    learner.explorer.credit = min(learner.explorer.credit + work, constants.most_work)
    learner.backup_credit = min(learner.backup_credit + work, constants.most_work)
    if learner.scale_version != function.scale.version:
        learner.scale_version = function.scale.version
        solve(function)
        estimate_visits(learner.explorer.information, learner.policy.entries.counts)
        learner.explorer.version += 1
    elif function.first_in_queue != NONE:
        learner.backup_credit = sweep(function, learner.backup_credit)

    if transition.terminated:
        return
    learner.quiet_steps += 1
    joining = attempt.exploring and not learner.all_watch
    if symbolic.labeller.atoms_changed or attempt.operator != transition.operator or joining:
        learner.all_watch = (
            attempt.exploring
            or attempt.operator == IDLE
            or not learner.serves[attempt.operator]
            or integer(learner.rng, learner.quiet_steps) < constants.patience**2
        )
        learner.relist(learner, attempt, False)
    else:
        _locate_all(learner)


@kernel(forceinline=True)
def _target(learner: TableLearner, transition: Transition, operator: int) -> int:
    """Return the state to which the step has led `operator`, or NONE if it teaches it nothing."""
    running = operator == transition.operator
    status = outcome(learner.symbolic, operator, transition.terminated)
    if running and transition.status == FAILED:
        return FAILURE
    if status == SUCCEEDED:
        return SUCCESS
    if transition.won:
        # The running operator must count its try, or it would make it again for ever.
        return CUT_SHORT if running else NONE
    return _locate(learner, operator) if status == IN_PROGRESS else FAILURE


@kernel(forceinline=True)
def _count(
    learner: TableLearner, transition: Transition, operator: int, state: int, target: int
) -> None:
    model, aliasing, action = learner.model, learner.policy.aliasing, transition.action
    atoms_changed = learner.symbolic.labeller.atoms_changed
    edge = count_transition(model, state, action, target, transition.penalty, atoms_changed)
    tries, is_new = int(model.tries[state, action]), model.counts[edge] == 1
    if is_new or tries & (tries - 1) == 0:
        reprice(learner.function, edge)
        learner.quiet_steps *= not is_new
        chosen = operator == transition.operator and learner.explorer.actions[state] == action
        learner.explorer.version += is_new or chosen
    if atoms_changed and operator == transition.operator and target > CUT_SHORT:
        learner.explorer.version += learner.explorer.interrupts[edge] != transition.dropped
        learner.explorer.interrupts[edge] = transition.dropped
    if target == SUCCESS:
        append(learner.endings, edge)
    if has_varied(model, state, action):
        if aliasing.varies[state]:
            compare(aliasing, model, edge, extend_key(learner.observation, operator))
        aliasing.varies[state] = True


@kernel(forceinline=True)
def _make_room(learner: TableLearner, extra: int) -> None:
    model = learner.model
    states, edges = model.states.count + extra, model.edge_count + extra
    if states > len(learner.counted) or edges > len(model.edges):
        learner.make_room(extra)


@kernel(forceinline=True)
def _locate(learner: TableLearner, operator: int) -> int:
    """Return the abstract state of an operator, adding it if it is new."""
    symbolic = learner.symbolic
    if learner.located_in[operator] != symbolic.updates:
        schema = symbolic.operators.schemas[operator]
        learner.states[operator] = state_of(learner.model, schema, state_key(symbolic, operator))
        learner.located_in[operator] = symbolic.updates
    return int(learner.states[operator])


@kernel
def _relist(learner: TableLearner, attempt: Attempt, new_episode: bool) -> None:
    list_active_operators(learner, attempt)
    _count_entries(learner, new_episode)


@kernel
def list_active_operators(learner: TableLearner, attempt: Attempt) -> None:
    """List the operators that could be running or could start, and find their abstract states."""
    symbolic = learner.symbolic
    _make_room(learner, symbolic.applicable.count + len(learner.representatives) + 1)
    learner.active_operators.count = 0
    for operator in listed(symbolic.applicable):
        if learner.all_watch:
            _add_active(learner, operator)
        if learner.effect_groups[operator] != NONE:
            learner.representatives[learner.effect_groups[operator]] = operator
    for operator in learner.representatives:
        if learner.all_watch and is_active(symbolic, operator):
            _add_active(learner, operator)
    if attempt.operator != IDLE and (
        is_active(symbolic, attempt.operator) or preconditions_hold(symbolic, attempt.operator)
    ):
        _add_active(learner, attempt.operator)
    _locate_all(learner)


@kernel(forceinline=True)
def _locate_all(learner: TableLearner) -> None:
    varies = False
    for operator in listed(learner.active_operators):
        varies |= learner.policy.aliasing.varies[_locate(learner, operator)]
    if varies:
        learner.observation = fingerprint(learner.symbolic.labeller)


@kernel
def _add_active(learner: TableLearner, operator: int) -> None:
    if learner.serves[operator] and learner.listed_in[operator] != learner.symbolic.updates:
        learner.listed_in[operator] = learner.symbolic.updates
        append(learner.active_operators, operator)


@kernel
def _count_entries(learner: TableLearner, new_episode: bool) -> None:
    """Note where the operators that are applicable would begin, and after which endings."""
    symbolic, entries = learner.symbolic, learner.policy.entries
    for operator in listed(symbolic.applicable):
        fresh = new_episode or learner.applicable_in[operator] < symbolic.revision - 1
        learner.applicable_in[operator] = symbolic.revision
        # No plan opens with a false invariant, so failing there should not raise the cost.
        if learner.all_watch and learner.serves[operator] and is_active(symbolic, operator):
            state = int(learner.states[operator])
            entries.counts[state] += fresh
            if fresh or learner.endings.count:
                join_class(entries, operator, state)
            for ending in listed(learner.endings):
                learner.discoveries += count_handover(entries, ending, state, 1.0)


@kernel
def absorb(learner: TableLearner, rows: Ints) -> None:
    """Learn from rows of the tallies that others have added to. The caller has made room."""
    for edge in rows:
        catch_up(learner.model, edge)
        reprice(learner.function, edge)
    learner.explorer.version += 1
    credit = learner.backup_credit + learner.constants.work_per_step * len(rows)
    learner.backup_credit = sweep(learner.function, min(credit, learner.constants.most_work))
