"""PlanQ's greedy policy. It follows its own plan, so that acting never disturbs learning.

It is told nothing of episodes. It keeps to its plan while each observation fits that, and otherwise
plans afresh from the observation alone.
"""

from collections.abc import Callable

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.planq.execution.executor import (
    PlanExecutor,
    forget_chain,
    forget_episode,
    is_guarded,
    monitor_step,
    select_operator,
)
from planrl.agents.planq.execution.tabu import make_tabu
from planrl.agents.planq.skills.interface import IDLE
from planrl.agents.symbolic.symbolic_state import (
    IN_PROGRESS,
    preconditions_hold,
    update_symbolic_state,
)
from planrl.domains.masks import Mask, apply_mask, forbids
from planrl.domains.simulator import Simulator, step
from planrl.jit import Floats, Struct, UInts, kernel
from planrl.jit.rng import integer


class Actor(Struct):
    executor: PlanExecutor
    expected_cost: float  # of the running operator, before the last step
    atoms_key: int  # likewise
    overrun: float  # `Constants.overrun`: a rise in cost by 1 / overrun of itself is a setback
    deadlines: Floats  # in steps, by row of the prices; empty for the thesis' agent
    action_count: int
    values: Floats  # scratch, by action
    rng: UInts  # for when there is nothing to do
    give_any_action: Callable[[], None]  # where actions have no numbers

    has_invariants: bool
    is_new_episode: Callable[[bool], bool]  # given `is_guarded`


@kernel
def decide(actor: Actor) -> None:
    """Choose the operator for the observation that the labeller points at."""
    executor, attempt, symbolic = actor.executor, actor.executor.attempt, actor.executor.symbolic
    if actor.has_invariants and actor.is_new_episode(is_guarded(executor)):
        forget_episode(executor)
    update_symbolic_state(symbolic)
    status = monitor_step(executor, False)
    # An operator's best way may undo another's work. If its cost has just fallen by about one step,
    # that was no reset, and so may be part of a circle.
    executor.is_on_course = (
        status == IN_PROGRESS
        and symbolic.labeller.atoms_changed
        and 0 < actor.expected_cost - _expected_cost(executor) < 1.5
    )
    select_operator(executor, status, False)
    cost = _expected_cost(executor)
    if attempt.operator != IDLE and _should_replan(actor, cost):
        symbolic.labeller.goal_changed = False
        select_operator(executor, IN_PROGRESS, True)
        cost = _expected_cost(executor)
    actor.expected_cost, actor.atoms_key = cost, symbolic.key


@kernel(forceinline=True)
def _should_replan(actor: Actor, cost: float) -> bool:
    """Whether to plan afresh, since the running operator is stuck, set back or overdue.

    Every step should bring its end nearer. If not, the choice may be out of date: after a slip, in
    a new episode, or where the atoms hide what is in its way.
    """
    executor, before = actor.executor, actor.expected_cost
    attempt, symbolic, tabu = executor.attempt, executor.symbolic, executor.tabu
    is_newly_stuck = attempt.steps == 0 or before < np.inf or symbolic.key != actor.atoms_key
    if cost == np.inf and is_newly_stuck:
        executor.stuck = True
        make_tabu(tabu, attempt.operator, False)
        return True
    if attempt.steps == 0 or cost < before:
        return False
    atoms_changed = symbolic.key != actor.atoms_key and not symbolic.has_news
    set_back = atoms_changed or cost > before + max(1.0, before / actor.overrun)
    set_back = set_back and preconditions_hold(symbolic, attempt.operator)
    row = symbolic.learned_as[attempt.operator]
    overdue = len(actor.deadlines) > 0 and attempt.steps > actor.deadlines[row]
    if executor.plan.position + 1 == executor.plan.length and not executor.dead_end:
        # A plan's last operator may have been running through many episodes.
        overdue = overdue and tabu.is_any
        if set_back or overdue:
            forget_chain(executor)
    elif overdue:
        make_tabu(tabu, attempt.operator, True)
    return bool(set_back or overdue)


@kernel
def _expected_cost(executor: PlanExecutor) -> float:
    attempt = executor.attempt
    if attempt.operator == IDLE:
        return 0.0
    policy = executor.policies[executor.skills[attempt.operator]]
    return float(policy.cost(policy, attempt.operator, attempt.ending))


@kernel
def act(actor: Actor) -> int:
    """Return the greedy action for the observation that the labeller points at."""
    decide(actor)
    attempt = actor.executor.attempt
    if attempt.operator != IDLE:
        policy = actor.executor.policies[actor.executor.skills[attempt.operator]]
        return int(policy.act(policy, attempt))
    if actor.action_count == 0:
        actor.give_any_action()
    return integer(actor.rng, actor.action_count)


@kernel
def write_scores(actor: Actor, action: int, values: Floats) -> None:
    """Write the scores by which `act` has just chosen `action`, or else 1 for it alone."""
    executor = actor.executor
    for each in range(len(values)):
        values[each] = each == action
    if executor.attempt.operator != IDLE:
        scores = executor.policies[executor.skills[executor.attempt.operator]].scores
        for each, score in enumerate(scores):
            values[each] = score


@kernel
def best_allowed(actor: Actor, action: int, mask: Mask) -> int:
    """Return the action that `act` has just chosen or, if that is not allowed, the next best."""
    if not forbids(mask, action):
        return action
    write_scores(actor, action, actor.values)
    apply_mask(actor.values, mask)
    return best_action(actor.values, actor.rng)


@kernel
def rollout(actor: Actor, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, best_allowed(actor, act(actor), simulator.mask))
