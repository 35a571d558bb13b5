"""Learns a table: every step trains every operator that could be running, whoever took it.

Once steps have long shown nothing new, that is mostly wasted time. Then the other operators watch
only the attempts that explore, and a share of the rest that falls as the quiet goes on.
"""

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.skills.interface import ANYWHERE, IDLE, Attempt, Learner, Transition
from planrl.agents.planq.skills.table.aliasing import compare
from planrl.agents.planq.skills.table.exploration import exploring_action, outdate_searches
from planrl.agents.planq.skills.table.information import estimate_visits
from planrl.agents.planq.skills.table.policy import TablePolicy, greedy_action
from planrl.agents.planq.skills.table.side_effects import count_step, price_side_effects
from planrl.agents.planq.skills.table.table import Table, make_room
from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    FAILURE,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    catch_up,
    count_transition,
    edge_of,
    has_varied,
)
from planrl.agents.planq.skills.table.values import cost_of_value, reprice, solve, sweep
from planrl.agents.planq.skills.table.watchers import Watchers, locate, locate_all
from planrl.agents.symbolic.labelling import append, fingerprint, listed
from planrl.agents.symbolic.starts import note_start
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    SymbolicState,
    outcome,
)
from planrl.jit import Ints, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer


class TableLearner(Learner):
    symbolic: SymbolicState
    constants: Constants
    table: Table
    watchers: Watchers
    policy: TablePolicy
    rng: UInts
    scale_version: int  # of the cost scale under which the values were worked out
    backup_credit: int
    quiet_steps: int  # since a transition was new

    def __init__(self, **fields: object) -> None:
        super().__init__(begin_episode=_begin_episode, choose=_choose, learn=_learn, **fields)


@kernel
def _choose(learner: TableLearner, attempt: Attempt, progress: float) -> int:
    """Explore for a while, and then get the job done, so that later operators have their turn."""
    state, constants = int(learner.watchers.states[attempt.operator]), learner.constants
    value = learner.table.function.values[state]
    credits, schema = learner.table.explorer.credits, learner.table.model.schemas[state]
    credits[schema] = min(credits[schema] + constants.work_per_step, constants.most_work)
    attempt.searching = value == 0
    if attempt.steps == 0:
        attempt.began_searching = attempt.searching
    if attempt.steps == 0 or attempt.exploring or attempt.searching:
        steps_left = 0.0 if attempt.searching else cost_of_value(learner.table.function, value)
        action = NONE
        is_patient = attempt.may_explore and attempt.steps < constants.patience + steps_left
        if attempt.searching or is_patient:
            action = _trial(learner, attempt, state)
        attempt.exploring = attempt.searching or action != NONE
        if attempt.searching:
            attempt.deadline = constants.patience * (attempt.steps // constants.patience + 1)
        else:
            steps_left = min(steps_left, constants.most_work)
            attempt.deadline = attempt.steps + int(constants.overrun * (steps_left + 1))
        if action != NONE:
            return action
    return greedy_action(learner.policy, attempt, state, learner.rng)


@kernel(forceinline=True)
def _trial(learner: TableLearner, attempt: Attempt, state: int) -> int:
    """Return the explorer's action or the scout's, or NONE if neither has anything to try.

    With no way known, the variables that the table leaves out are more promising than a retry.
    """
    explorer, recorder = learner.table.explorer, learner.watchers.recorder
    action = exploring_action(explorer, state, learner.rng)
    if recorder.is_on and (action == NONE or (attempt.searching and not explorer.seeks_untried)):
        scouted = recorder.scout(recorder, attempt.operator)
        return action if scouted == NONE else scouted
    return action


@kernel
def _begin_episode(learner: TableLearner, attempt: Attempt) -> None:
    watchers = learner.watchers
    learner.policy.trail.operator, watchers.endings.count = IDLE, 0
    note_start(learner.policy.starts, fingerprint(learner.symbolic.labeller))
    watchers.all_watch = True
    learner.discoveries += watchers.relist(watchers, attempt, True)
    _review(learner, attempt)


@kernel
def _learn(learner: TableLearner, transition: Transition, attempt: Attempt) -> None:
    symbolic, watchers = learner.symbolic, learner.watchers
    make_room(learner.table, 2 * watchers.operators.count)
    watchers.endings.count = 0
    for operator in listed(watchers.operators):
        state = int(watchers.states[operator])
        target = _target(learner, transition, operator)
        if target != NONE:
            _count(learner, transition, operator, state, target)
    if transition.operator != IDLE:
        schema, atoms_changed = (
            symbolic.operators.schemas[transition.operator],
            symbolic.labeller.atoms_changed,
        )
        count_step(learner.table.side_effects, schema, transition, atoms_changed)
    _update_values(learner)
    if transition.terminated:
        return
    learner.quiet_steps += 1
    begins_exploring = attempt.exploring and not watchers.all_watch
    has_switched = attempt.operator != transition.operator
    if symbolic.labeller.atoms_changed or has_switched or begins_exploring:
        watchers.all_watch = (
            attempt.exploring
            or attempt.operator == IDLE
            or not watchers.serves[attempt.operator]
            or integer(learner.rng, learner.quiet_steps) < learner.constants.patience**2
        )
        learner.discoveries += watchers.relist(watchers, attempt, False)
    else:
        locate_all(watchers)
    _review(learner, attempt)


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
    return locate(learner.watchers, operator) if status == IN_PROGRESS else FAILURE


@kernel(forceinline=True)
def _count(
    learner: TableLearner, transition: Transition, operator: int, state: int, target: int
) -> None:
    symbolic, table, recorder = learner.symbolic, learner.table, learner.watchers.recorder
    edge = edge_of(table.model, state, transition.action, target)
    is_logged = recorder.is_on and recorder.record(recorder, transition, operator, edge)
    # Operators that share an abstract state saw one transition, not several.
    counted = table.counted[state]
    if counted[0] != symbolic.updates or counted[1] != target:
        counted[0], counted[1] = symbolic.updates, target
        atoms_changed = symbolic.labeller.atoms_changed
        count_transition(table.model, edge, transition.penalty, atoms_changed, is_logged)
        _propagate(learner, transition, operator, edge)


@kernel(forceinline=True)
def _propagate(learner: TableLearner, transition: Transition, operator: int, edge: int) -> None:
    """Pass a transition that has been counted on to the values, the explorer and the report."""
    model, explorer, aliasing = learner.table.model, learner.table.explorer, learner.table.aliasing
    state, action, target = model.edges[edge, SOURCE], transition.action, model.edges[edge, TARGET]
    tries, is_new = int(model.tries[state, action]), model.counts[edge] == 1
    running, schema = operator == transition.operator, model.schemas[state]
    has_doubled = tries & (tries - 1) == 0
    if is_new or has_doubled:
        reprice(learner.table.function, edge)
        learner.quiet_steps *= not is_new
        explorer.versions[schema] += is_new or (running and explorer.actions[state] == action)
    if learner.symbolic.labeller.atoms_changed and running and target > CUT_SHORT:
        explorer.versions[schema] += explorer.interrupts[edge] != transition.dropped
        explorer.interrupts[edge] = transition.dropped
    if target == SUCCESS:
        append(learner.watchers.endings, edge)
    if has_varied(model, state, action):
        if aliasing.varies[state]:
            compare(aliasing, model, edge, extend_key(learner.watchers.observation, operator))
        aliasing.varies[state] = True


@kernel(forceinline=True)
def _update_values(learner: TableLearner) -> None:
    function, explorer, constants = (
        learner.table.function,
        learner.table.explorer,
        learner.constants,
    )
    learner.backup_credit = min(
        learner.backup_credit + constants.work_per_step, constants.most_work
    )
    if learner.scale_version != function.scale.version:
        learner.scale_version = function.scale.version
        price_side_effects(learner.table.side_effects, function.side_effect_costs)
        solve(function)
        estimate_visits(explorer.information, learner.table.entries.counts)
        outdate_searches(explorer)
    elif function.first_in_queue != NONE:
        learner.backup_credit = sweep(function, learner.backup_credit)


@kernel(forceinline=True)
def _review(learner: TableLearner, attempt: Attempt) -> None:
    """Let the variables be chosen anew, now that the table is between two steps."""
    watchers = learner.watchers
    if watchers.recorder.review_is_due and watchers.recorder.review():
        attempt.ending = ANYWHERE
        watchers.relocate(watchers)


@kernel
def absorb(learner: TableLearner, rows: Ints, logged_rows: int) -> None:
    """Learn from rows of the tallies that others have added to. The caller has made room."""
    table, constants, count = learner.table, learner.constants, len(rows) + logged_rows
    for row in rows:
        reprice(table.function, catch_up(table.model, row))
    if count:
        outdate_searches(table.explorer)
        credit = learner.backup_credit + constants.work_per_step * count
        learner.backup_credit = sweep(table.function, min(credit, constants.most_work))
