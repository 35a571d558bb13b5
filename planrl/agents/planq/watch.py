"""The learning loop's side of repair: a few counters, and calls to Python only when they pay."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.attempts import ACHIEVED, UNCOUNTED
from planrl.agents.planq.execution.executor import PlanExecutor
from planrl.agents.planq.skills.interface import IDLE, Transition
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SUCCEEDED
from planrl.jit import IntTable, Struct, UInts, kernel
from planrl.jit.rng import integer
from planrl.planning.plans import reaches_goal

_WANDERING_ROWS = 1 << 13
# A failure wastes the steps that led up to it too, however soon it comes.
LEAST_WASTE = 10


class Watch(Struct):
    """Only wasted steps and surprises earn `credit`, so an exact model is soon not watched."""

    review_at: int  # a step
    review: Callable[[], None]
    wasted: int  # steps since the last review, in attempts that went wrong or with no plan
    surprises: int  # successes since then after which the atoms were not as predicted
    credit: int  # calls of `notice` that are left until the next review
    notice: Callable[[bool], None]  # of a change or an ending; given whether an episode begins

    # What `notice` is told of the attempt that took the last step.
    ending: int  # as the report counts it
    steps: int
    upset: bool  # the step broke the plan
    in_earnest: bool  # the step was not a trial in the place of a known way

    hopeless: bool  # there has been no plan since the goal was set
    planned_at: int  # the last step at which there was known to be one
    steering: bool  # the running operator is an experiment, and no part of a plan for the goal
    wanderings: IntTable  # by a hash of the observation: the tries of each action with no plan

    def __init__(self) -> None:
        super().__init__(review_at=np.iinfo(np.int64).max)

    def prepare_to_wander(self, action_count: int) -> None:
        if not len(self.wanderings):
            self.wanderings = np.zeros((_WANDERING_ROWS, action_count), np.int64)


@kernel(forceinline=True)
def before_moving_on(watch: Watch, executor: PlanExecutor, transition: Transition) -> None:
    """Note how the attempt stands. An experiment's operator runs to its end, whatever the plan."""
    symbolic, attempt, plan = executor.symbolic, executor.attempt, executor.plan
    # Trying things out can end an attempt early, but is no excuse for running out of time.
    is_late = transition.last and transition.status == IN_PROGRESS
    watch.steps, watch.in_earnest = (
        attempt.steps,
        attempt.searching or is_late or not attempt.exploring,
    )
    succeeded, labeller = transition.status == SUCCEEDED, symbolic.labeller
    is_surprise = succeeded and symbolic.key != executor.predicted_key
    watch.surprises += is_surprise
    may_upset = (
        watch.in_earnest
        and (is_surprise or transition.status == IN_PROGRESS)
        and labeller.atoms_changed
        and attempt.operator != IDLE
        and not (labeller.goal_changed or watch.steering or executor.dead_end or transition.won)
    )
    plan.position += succeeded
    watch.upset = may_upset and not reaches_goal(
        plan, symbolic.holds, listed(labeller.goal), not succeeded
    )
    plan.position -= succeeded
    watch.steering &= not (transition.last or labeller.goal_changed)


@kernel(forceinline=True)
def after_moving_on(
    watch: Watch, executor: PlanExecutor, ending: int, now: int, is_new_episode: bool
) -> None:
    went_wrong = watch.upset or (ending != ACHIEVED and ending != UNCOUNTED and watch.in_earnest)
    if went_wrong and not is_new_episode:
        watch.wasted += max(watch.steps, LEAST_WASTE)
    watch.hopeless &= executor.dead_end
    if not watch.hopeless:
        watch.planned_at = now
    if watch.credit:
        watch.ending = ending
        watch.notice(is_new_episode)


@kernel
def wander(watch: Watch, observation: int, rng: UInts) -> int:
    """Return one of the actions least tried here, which gets further than a random walk."""
    tries = watch.wanderings[observation & (_WANDERING_ROWS - 1)]
    chosen, ties = 0, 1
    for action in range(1, len(tries)):
        if tries[action] <= tries[chosen]:
            ties = ties + 1 if tries[action] == tries[chosen] else 1
            chosen = action if integer(rng, ties) == 0 else chosen
    tries[chosen] += 1
    return chosen
