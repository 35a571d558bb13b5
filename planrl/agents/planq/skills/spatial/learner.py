"""Acts while the agent learns, tallies each step, and decides when the models are out of date."""

from collections.abc import Callable, Mapping

import numpy as np

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.recency import recent_mean
from planrl.agents.planq.skills.interface import Attempt, Context
from planrl.agents.planq.skills.spatial.completion import Completion
from planrl.agents.planq.skills.spatial.experience import CELLS, NEXT_POSE, tally
from planrl.agents.planq.skills.spatial.explorer import MapExplorer, explore
from planrl.agents.planq.skills.spatial.foresight import Aim
from planrl.agents.planq.skills.spatial.graph import NONE
from planrl.agents.planq.skills.spatial.models import (
    MEAN_COST,
    SINCE_SUCCESS,
    SUCCESS_COUNT,
    USUAL_COST,
    SpatialModels,
)
from planrl.agents.planq.skills.spatial.motion import pose_number
from planrl.agents.planq.skills.spatial.navigator import Navigator, act, find_way, look
from planrl.agents.planq.skills.spatial.search import steps_to_pay
from planrl.agents.planq.skills.spatial.step import (
    Step,
    begin_step,
    changed_neighbours,
    end_step,
    has_died,
)
from planrl.agents.planq.skills.spatial.success import ACTION, CHANGED, MOVED, POSE, SCHEMA, TARGETS
from planrl.agents.planq.skills.spatial.targets import cells_near
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.transition import Transition
from planrl.agents.symbolic.symbolic_state import INTERRUPTED, SUCCEEDED
from planrl.jit import Floats, Ints, Struct, entry_point, kernel

# Past this many rows, a step notes only the targets next to it and those where a rule looks.
_MOST_DETAILED_ROWS = 4096
# An attempt that knows no way is cut off after this many steps, so that others get their turn.
_SEARCHING_STEPS = 50
# One that knows a way gets at least this many times the steps that it expects.
_DEADLINE_FACTOR = 5.0
# Each step pays for fitting the motion to this many rows, or to this many moves.
_FITTED_ROWS_PER_STEP, _FITTED_MOVES_PER_STEP = 128, 8


class SpatialLearner(Struct):
    experience: SpatialModels
    navigator: Navigator
    explorer: MapExplorer
    scale: CostScale
    step: Step
    shapes: int  # of the grid, when the step began
    discoveries: int  # counts the successes that no rule foresaw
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
            experience=models.experience,
            navigator=navigator,
            explorer=MapExplorer(navigator.route, models.experience.motion),
            scale=context.scale,
            step=Step(models.experience.motion),
            event=np.zeros(MOVED + 1),
            fit_motion=models.fit_motion,
            forget=models.forget,
        )

    def choose(self, attempt: Attempt) -> int:
        action, is_trial, steps = entry_point(_choose)(self, attempt.operator, attempt.may_explore)
        if steps == np.inf:
            attempt.deadline = min(attempt.deadline, attempt.steps + _SEARCHING_STEPS)
        elif attempt.steps == 0:
            attempt.deadline = max(attempt.deadline, int(_DEADLINE_FACTOR * steps))
        attempt.explored |= is_trial
        # The navigator may price other operators before the step is learned from.
        route = self.navigator.route
        self._running = self.navigator.schema, route.cells, route.completion
        return int(action)

    def learn(self, transition: Transition, symbols: Symbols, aims: Mapping[int, Aim]) -> None:
        """Learn from the last `choose`. Operators in `aims` learn from it too, off-policy."""
        running, succeeded = transition.operator, transition.status == SUCCEEDED
        successors = symbols.graph.successors(transition.state) if aims else {}
        others = [each for each in successors if each in aims and each != running]
        done = [each for each in others if successors[each] == transition.next_state]
        # What another operator has done is due to its target, and not to the kinds of the cells.
        setback = 0.0 if done and not transition.terminated else transition.setback
        if transition.next_state == transition.state and setback < np.inf:
            setback = 0.0  # The attempt has run out of time, which is no fault of these cells.
        self.navigator.has_ended = transition.terminated
        schema, cells, completion = self._running
        outcome = transition.cost, -transition.reward, setback, succeeded
        if not entry_point(_learn_motion)(self, schema, *outcome):
            return
        done += [running] * succeeded
        credited = self._nearest(done, aims) if len(done) > 1 else done
        learn, action = entry_point(_learn_success), transition.action
        if transition.status != INTERRUPTED:
            learn(self, schema, cells, completion, action, running in credited)
        for other in others:
            schema, cells = aims[other]
            if len(cells):
                completion = self.navigator.models.known_completion(schema)
                learn(self, schema, cells, completion, action, other in credited)

    def _nearest(self, operators: list[int], aims: Mapping[int, Aim]) -> list[int]:
        """Of operators with the same effects, return those whose targets were nearest the step."""
        places = self.navigator.grid.coordinates
        offsets = [places[aims[each].cells] - places[self.step.landing] for each in operators]
        gaps = [np.min((rows**2.0).sum(axis=1), initial=np.inf) for rows in offsets]
        return [each for each, gap in zip(operators, gaps, strict=True) if gap == min(gaps)]

    def on_merged(self) -> None:
        """Take in what the others have counted. The motion waits for its next fit."""
        experience = self.experience
        experience.motion.absorb()
        rows = experience.successes.arrivals.drain()
        if len(rows) + len(experience.changes.arrivals.drain()):
            self.navigator.models.forget(*experience.successes.events[rows, SCHEMA].tolist())


@kernel
def _choose(learner: SpatialLearner, operator: int, may_explore: bool) -> tuple[int, bool, float]:
    """Return the action, whether it is a trial, and the steps of the best known way."""
    navigator = learner.navigator
    route, grid = navigator.route, navigator.grid
    look(navigator)
    _fit_if_due(learner)
    find_way(navigator, operator)
    steps, action = route.cost / route.motion.step_cost, NONE
    if may_explore or route.action == NONE:
        action = explore(learner.explorer, route.cost)
    is_trial = action != NONE or not route.completion.has_rules
    if action == NONE:
        action = act(navigator, operator)
    row = pose_number(route.motion, grid.pose) * route.motion.actions + action
    begin_step(learner.step, route.motion, grid, row)
    learner.shapes = grid.shapes
    return action, is_trial, steps


@kernel
def _fit_if_due(learner: SpatialLearner) -> None:
    """Fit after a surprise, and whenever the recorded steps have doubled.

    A fit takes time in proportion to the rows and moves, and the search must then be made again.
    So it waits until enough steps have passed.
    """
    navigator, experience, scale = learner.navigator, learner.experience.motion, learner.scale
    motion, pose = navigator.models.motion, navigator.grid.pose
    learner.steps_since_fit += 1
    is_rescaled = scale.unit != learner.unit_then or scale.horizon != learner.horizon_then
    is_stale = learner.step.is_surprising or experience.recorded > 2 * learner.recorded_then
    wait = experience.tallies.index.count // _FITTED_ROWS_PER_STEP
    wait += len(motion.moves) // _FITTED_MOVES_PER_STEP
    wait += steps_to_pay(navigator.route)
    is_earned = learner.steps_since_fit >= wait
    if ((is_stale or is_rescaled) and is_earned) or pose_number(motion, pose) == NONE:
        learner.fit_motion(pose)
        learner.steps_since_fit, learner.recorded_then = 0, experience.recorded
        learner.step.is_surprising = False
        learner.unit_then, learner.horizon_then = scale.unit, scale.horizon


@kernel
def _learn_motion(
    learner: SpatialLearner,
    schema: int,
    cost: float,
    penalty: float,
    setback: float,
    succeeded: bool,
) -> bool:
    """Return whether the step also tells what completes an operator."""
    navigator = learner.navigator
    _note_cost(learner.experience.spent[schema], cost, succeeded)
    look(navigator)
    if navigator.grid.shapes != learner.shapes:
        return False
    end_step(learner.step, navigator.route.motion, navigator.grid, penalty, setback, succeeded)
    return succeeded or not has_died(learner.step)


@kernel
def _note_cost(spent: Floats, cost: float, succeeded: bool) -> None:
    spent[SINCE_SUCCESS] += cost
    mean, count = spent[MEAN_COST], spent[SUCCESS_COUNT] + 1.0
    if succeeded:
        if count == 1.0:
            # The steps until the first success went on finding out how, and will not recur.
            spent[SINCE_SUCCESS] = cost
        spent[MEAN_COST] = spent[USUAL_COST] = recent_mean(mean, spent[SINCE_SUCCESS], count, 1.0)
        spent[SINCE_SUCCESS], spent[SUCCESS_COUNT] = 0.0, count
    else:
        spent[USUAL_COST] = recent_mean(mean, mean + spent[SINCE_SUCCESS], count, 1.0)


@kernel
def _learn_success(
    learner: SpatialLearner,
    schema: int,
    targets: Ints,
    completion: Completion,
    action: int,
    succeeded: bool,
) -> None:
    tallies, event = learner.experience.successes, learner.event
    route, grid = learner.navigator.route, learner.navigator.grid
    cell, pose_key = learner.step.landing, learner.step.event[NEXT_POSE]
    near = cells_near(targets, grid, cell)
    if tallies.index.count >= _MOST_DETAILED_ROWS:
        noted = (1 << grid.neighbours) - 1
        for offset in completion.offsets:
            noted |= 1 << offset
        near &= noted
    if not near:
        return
    event[SCHEMA], event[ACTION], event[POSE] = schema, action, pose_key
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
        _note_change(learner, schema, expected)
    completion.tries_left[row, expected] -= chance > 0.0
    is_discovery = succeeded and not is_known
    if is_discovery or (chance > 0.0 and completion.tries_left[row, expected] <= 0):
        learner.discoveries += is_discovery
        learner.forget(schema)


@kernel
def _note_change(learner: SpatialLearner, schema: int, offset: int) -> None:
    """Count what became of the target that the success is credited to."""
    grid, changes, event = learner.navigator.grid, learner.experience.changes, learner.event
    event[0], event[1] = schema, learner.step.event[CELLS + offset] >> 1
    event[2], rows = grid.kinds[grid.cell + grid.shifts[offset]], changes.index.count
    tally(changes, event[:3], 0.0)
    if changes.index.count > rows:
        learner.forget(schema)
