"""Acts while the agent learns, tallies each step, and decides when the models are out of date."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.recency import recent_mean
from planrl.agents.planq.skills.interface import (
    Attempt,
    Context,
    Learner,
    Transition,
    ignore_episode,
)
from planrl.agents.planq.skills.spatial.experience import CELLS, DIED, NEXT_POSE, tally
from planrl.agents.planq.skills.spatial.explorer import MapExplorer, explore
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.grid import WINDOW
from planrl.agents.planq.skills.spatial.models import (
    MEAN_COST,
    SINCE_SUCCESS,
    SUCCESS_COUNT,
    USUAL_COST,
    SpatialModels,
)
from planrl.agents.planq.skills.spatial.motion import pose_number
from planrl.agents.planq.skills.spatial.navigator import Navigator, act, find_way, look
from planrl.agents.planq.skills.spatial.step import Step, begin_step, changed_neighbours, end_step
from planrl.agents.planq.skills.spatial.success import ACTION, CHANGED, MOVED, POSE, SCHEMA, TARGETS
from planrl.agents.planq.skills.spatial.targets import targets_near
from planrl.agents.symbolic.symbolic_state import INTERRUPTED, SUCCEEDED
from planrl.jit import Ints, kernel

# Past this many rows, a step notes only the targets next to it and those where a rule looks.
_MOST_DETAILED_ROWS = 4096


class SpatialLearner(Learner):
    experience: SpatialModels
    navigator: Navigator
    explorer: MapExplorer
    scale: CostScale
    step: Step
    is_stepping: bool  # whether the step under way is this skill's
    shapes: int  # of the grid, when it began
    offsets: Ints  # all of the window, the nearest first
    event: Ints  # scratch

    # The motion's last fit.
    steps_since_fit: int
    recorded_then: float
    horizon_then: float
    unit_then: float
    fit_motion: Callable[[int], None]
    forget: Callable[[int], None]

    def __init__(self, navigator: Navigator, context: Context) -> None:
        models = navigator.models
        super().__init__(
            begin_episode=ignore_episode,
            choose=_choose,
            learn=_learn,
            experience=models.experience,
            navigator=navigator,
            explorer=MapExplorer(navigator.route, models.experience.motion),
            scale=context.scale,
            step=Step(models.experience.motion),
            offsets=np.arange(WINDOW),
            event=np.zeros(MOVED + 1),
            fit_motion=models.fit_motion,
            forget=models.forget,
        )

    def on_merged(self) -> None:
        """Take in what the others have counted. The motion waits for its next fit."""
        experience = self.experience
        experience.motion.absorb()
        rows = experience.successes.arrivals.drain()
        if len(rows) + len(experience.changes.arrivals.drain()):
            self.navigator.models.forget(*experience.successes.events[rows, SCHEMA].tolist())


@kernel
def _choose(learner: SpatialLearner, attempt: Attempt, progress: float) -> int:
    navigator = learner.navigator
    route, grid = navigator.route, navigator.grid
    navigator.has_ended = False
    look(navigator)
    _fit_if_due(learner)
    find_way(navigator, attempt.operator)
    attempt.searching = route.action == NONE
    if attempt.searching:
        attempt.deadline = min(attempt.deadline, attempt.steps + route.constants.patience)
    elif attempt.steps == 0:
        steps = route.constants.overrun * route.cost / route.motion.step_cost
        attempt.deadline = max(attempt.deadline, int(steps))
    if attempt.steps == 0:
        attempt.began_searching = attempt.searching
    action = NONE
    if attempt.may_explore or attempt.searching:
        action = explore(learner.explorer, route.cost)
    attempt.exploring = action != NONE or not route.completion.has_rules
    if action == NONE:
        action = act(navigator, attempt)
    row = pose_number(route.motion, grid.pose) * route.motion.actions + action
    begin_step(learner.step, route.motion, grid, row)
    learner.is_stepping, learner.shapes = True, grid.shapes
    return action


@kernel
def _fit_if_due(learner: SpatialLearner) -> None:
    """Fit after a surprise, and whenever the recorded steps have doubled.

    A fit takes time in proportion to the rows, so it waits until enough steps have passed.
    """
    navigator, experience, scale = learner.navigator, learner.experience.motion, learner.scale
    motion, pose = navigator.models.motion, navigator.grid.pose
    learner.steps_since_fit += 1
    is_rescaled = scale.unit != learner.unit_then or scale.horizon != learner.horizon_then
    is_stale = learner.step.is_surprising or experience.recorded > 2 * learner.recorded_then
    earned = learner.steps_since_fit * navigator.route.constants.work_per_step
    is_earned = earned >= experience.tallies.index.count + len(motion.moves)
    if ((is_stale or is_rescaled) and is_earned) or pose_number(motion, pose) == NONE:
        learner.fit_motion(pose)
        learner.steps_since_fit, learner.recorded_then = 0, experience.recorded
        learner.step.is_surprising = False
        learner.unit_then, learner.horizon_then = scale.unit, scale.horizon


@kernel
def _learn(learner: SpatialLearner, transition: Transition, attempt: Attempt) -> None:
    if not learner.is_stepping:
        return
    navigator, learner.is_stepping = learner.navigator, False
    succeeded = transition.status == SUCCEEDED
    _note_cost(learner, transition.cost, succeeded)
    navigator.has_ended = transition.terminated
    look(navigator)
    if navigator.grid.shapes == learner.shapes:
        end_step(learner.step, navigator.route.motion, navigator.grid, transition)
        if transition.status != INTERRUPTED and not learner.step.event[DIED]:
            _learn_success(learner, transition.action, succeeded)


@kernel
def _note_cost(learner: SpatialLearner, cost: float, succeeded: bool) -> None:
    spent = learner.experience.spent[learner.navigator.schema]
    spent[SINCE_SUCCESS] += cost
    mean, count = spent[MEAN_COST], spent[SUCCESS_COUNT] + 1.0
    if succeeded:
        spent[MEAN_COST] = spent[USUAL_COST] = recent_mean(mean, spent[SINCE_SUCCESS], count, 1.0)
        spent[SINCE_SUCCESS], spent[SUCCESS_COUNT] = 0.0, count
    else:
        spent[USUAL_COST] = recent_mean(mean, mean + spent[SINCE_SUCCESS], count, 1.0)


@kernel
def _learn_success(learner: SpatialLearner, action: int, succeeded: bool) -> None:
    """The route still has the targets from before the step."""
    navigator, tallies, event = learner.navigator, learner.experience.successes, learner.event
    route, grid, completion = navigator.route, navigator.grid, navigator.route.completion
    cell, pose_key = learner.step.landing, learner.step.event[NEXT_POSE]
    is_detailed = tallies.index.count < _MOST_DETAILED_ROWS
    nearest = learner.offsets[: len(grid.shifts) if is_detailed else grid.neighbours]
    near = targets_near(route.targets, grid, cell, nearest)
    if not is_detailed:
        near |= targets_near(route.targets, grid, cell, completion.offsets)
    if not near:
        return
    event[SCHEMA], event[ACTION], event[POSE] = navigator.schema, action, pose_key
    event[TARGETS], event[MOVED] = near, cell != learner.step.cell
    event[CHANGED] = changed_neighbours(learner.step, grid) if succeeded else 0
    tally(tallies, event, 1.0 * succeeded)
    pose = pose_number(route.motion, pose_key)
    if pose == NONE:
        return
    row, expected, chance = pose * route.motion.actions + action, 0, 0.0
    for offset in completion.offsets:
        if near >> offset & 1 and completion.chances[row, offset] > chance:
            expected, chance = offset, completion.chances[row, offset]
    is_known = chance > 0.0 and completion.known[row, expected] > 0.0
    if succeeded and is_known and grid.cell == learner.step.cell:
        _note_change(learner, expected)
    completion.tries_left[row, expected] -= chance > 0.0
    is_discovery = succeeded and not is_known
    if is_discovery or (chance > 0.0 and completion.tries_left[row, expected] <= 0):
        learner.discoveries += is_discovery
        learner.forget(navigator.schema)


@kernel
def _note_change(learner: SpatialLearner, offset: int) -> None:
    """Count what became of the target that the success is credited to."""
    grid, changes, event = learner.navigator.grid, learner.experience.changes, learner.event
    event[0], event[1] = learner.navigator.schema, learner.step.event[CELLS + offset] >> 1
    event[2], rows = grid.kinds[grid.cell + grid.shifts[offset]], changes.index.count
    tally(changes, event[:3], 0.0)
    if changes.index.count > rows:
        learner.forget(learner.navigator.schema)
