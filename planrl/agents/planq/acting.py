"""PlanQ's greedy policy. Each stream of observations has its own, apart from the learner's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.planq.engine import Actor, PlanningEffort
from planrl.agents.planq.episodes import ResetDetector, may_have_ended_episode
from planrl.agents.planq.execution.executor import Executor, Step
from planrl.agents.planq.execution.planner import no_plan_error
from planrl.agents.planq.execution.prices import Snapshot
from planrl.agents.planq.execution.value_function import Question, ValueFunction
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.skills.interface import DEADLINE_FACTOR, DEFAULT_DEADLINE, UNKNOWN, Attempt
from planrl.agents.planq.skills.stepping import random_action
from planrl.agents.planq.transition import IDLE, AttemptResult, Ending
from planrl.agents.planq.valuation import Tasks, Valuation
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.domains.masks import Mask, apply_mask, forbids
from planrl.domains.shapes import OBSERVATION_SHAPE, observed_shape
from planrl.domains.simulator import Simulator, step
from planrl.errors import InputError
from planrl.jit import Floats, entry_point

# Each deadline of an attempt is so many steps later than its mean cost alone would make it.
_SLACK_STEPS = 50
# A step that lowers the cost-to-go by more than this many steps was not foreseen.
_LARGEST_FORESEEN_GAIN = 1.5
_UNTOLD = Step()


class GreedyActor(Actor):
    """`learned` returns all that has been learned so far: the same object until there is more."""

    def __init__(
        self,
        loop: Loop,
        learned: Callable[[], Snapshot],
        tasks: Tasks,
        effort: PlanningEffort,
        is_query: bool = False,
    ) -> None:
        self._loop, self._learned, self._tasks, self._effort = loop, learned, tasks, effort
        self._agent, self._is_query = loop.context.agent, is_query
        self._is_told, self._detector = False, ResetDetector(loop.starts)
        self._mask = Mask(len(self._agent.actions))
        self._asked: GreedyActor | None = None  # answers `values` and `plan`
        self._last_action: int | None = None
        self._lost_goal: set[int] = set()  # the actions that have done so in this episode
        self._has_read = False  # the simulator's present observation
        self._begin_on(loop.observer)

    def reset(self) -> None:
        self._is_told, self._is_new_episode, self._last_action = True, True, None

    def act(self, observation: Any, mask: Any = None) -> Any:
        agent = self._agent
        mask = agent.masks.for_act(observation, mask)
        allowed = None if mask is None else self._mask.hold(mask, agent.actions)
        with agent.fair_lock.held():
            self._catch_up()
            if not self._is_told:
                outlasts = self._executor.outlasts
                self._is_new_episode |= self._detector.is_new_episode(observation, outlasts)
            if self._is_new_episode:
                self._check_shape(observation)
            self._observer.show(observation)
            self._read()
            self._decide(self._is_told)
            action = self._action(allowed)
            return agent.actions[action] if agent.actions else self._observer.source.given_action

    def play(self, simulator: Simulator, steps: int) -> None:
        self._catch_up()
        self._observer.watch(simulator)
        if simulator.episode_steps == 0:
            self.reset()
        end = simulator.steps + steps
        while simulator.running and simulator.steps < end:
            if not self._has_read:
                self._read()
            self._decide(is_told=True)
            has_played = self._play_compiled(simulator, end - simulator.steps)
            self._has_read = has_played and simulator.running
            if not self._has_read and simulator.running:
                entry_point(step)(simulator, self._action(simulator.mask))

    def values(self, observation: Any) -> Floats:
        asked = self._query(observation)
        return asked._scores(asked._action(None))

    def plan(self, observation: Any) -> list[str]:
        asked = self._query(observation)
        executor, observer = asked._executor, asked._observer
        if executor.is_dead_end and executor.attempt.operator == IDLE:
            raise no_plan_error(observer, asked._valuation.current().task.has_given_up)
        return [observer.to_pddl(each) for each in executor.plan(asked._valuation.current())]

    def _begin_on(self, like: Observer) -> None:
        """Take the task and the objects' names of another observer, and begin an episode."""
        loop, capacities = self._loop, like.operators.scope.capacities
        self._observer = observer = Observer(like.groundings, like.operators, self._agent.env)
        observer.roster = Roster(
            capacities, like.roster.seating(), dict(loop.observer.roster.seats)
        )
        self._executor = Executor(observer, loop.executor.flicker.losses, is_learning=False)
        self._valuation = Valuation(observer, self._tasks, self._effort, not self._is_query)
        observer.on_reground, observer.on_renaming = self._on_reground, self._valuation.invalidate
        is_learners_task = like.operators is loop.observer.operators
        self._solvable_start = loop.solvable_start if is_learners_task else None
        self._last_action = None
        self._rng = np.array([self._agent.seed % 2**63], np.uint64)
        self._is_new_episode, self._has_read = True, False
        # Of the running attempt: its value a step ago, and its best at any deadline.
        self._last_value = self._best_value = 0.0

    def _catch_up(self) -> None:
        """Take in what has been learned since. The episode goes on, unless the domain changed."""
        if (snapshot := self._learned()) is not self._valuation.snapshot:
            if self._observer.groundings is not self._loop.observer.groundings:
                self._begin_on(self._loop.observer)
            self._valuation.adopt(snapshot)
            self._executor.decision = None

    def _check_shape(self, observation: Any) -> None:
        expected = self._loop.context.observation_shape
        if expected and (found := observed_shape(observation)) != expected:
            raise InputError(f"the agent needs {OBSERVATION_SHAPE} {expected}, but got {found}")

    def _read(self) -> None:
        symbolic = self._observer.symbolic
        if self._is_new_episode:
            symbolic.continuing, symbolic.running = False, ABSENT
        entry_point(update_symbolic_state)(symbolic)

    def _decide(self, is_told: bool) -> None:
        """Choose the operator for the observation that was read last."""
        executor, values, state = self._executor, self._valuation.current(), self._executor.state
        if not self._is_new_episode:
            self._extend_deadline(values)
            was_at_goal = executor.is_at_goal
            result = executor.after_step(values, _UNTOLD).result
            if was_at_goal and not executor.is_at_goal and self._last_action is not None:
                self._lost_goal.add(self._last_action)
            if result and result.ending == Ending.TIMED_OUT:
                self._resume_controller(values, result)
            if result and not is_told:
                event = values.symbols.explain(state, result.end)
                self._is_new_episode = may_have_ended_episode(result, event)
        if self._is_new_episode:
            for policy in values.policies:
                policy.begin_episode()
            executor.begin_episode(values)
        if self._is_new_episode or self._observer.labeller.goal_changed:
            self._is_new_episode, self._lost_goal = False, set()
        if self._observer.labeller.goal_changed:
            self._check_solvable(values)
        attempt = executor.attempt
        if attempt.steps == 0 and attempt.operator != IDLE:
            attempt.deadline = self._steps_allowed(values, attempt)
            self._last_value = self._best_value = 0.0
        elif attempt.operator != IDLE and executor.has_choice:
            self._reconsider(values)

    def _reconsider(self, values: ValueFunction) -> None:
        """Compare the options again, if that is cheap or the last step was not as foreseen."""
        executor, attempt = self._executor, self._executor.attempt
        policy = values.policy_of(attempt.operator)
        if not policy.is_cheap:
            last = self._last_value
            self._last_value = value = policy.value(attempt.operator, attempt.values)
            if not last or last <= value < last * math.exp(_LARGEST_FORESEEN_GAIN / policy.horizon):
                return
        executor.reconsider(values)
        if executor.attempt is not attempt:
            executor.attempt.deadline = self._steps_allowed(values, executor.attempt)
            self._last_value = self._best_value = 0.0

    def _extend_deadline(self, values: ValueFunction) -> None:
        """An attempt that is nearer its end than at its last deadline gets another."""
        attempt = self._executor.attempt
        is_late = attempt.operator != IDLE and attempt.steps >= attempt.deadline
        if is_late and not self._observer.labeller.atoms_changed:
            cost = values.policy_of(attempt.operator).cost(attempt.operator)
            value = 0.0 if cost == UNKNOWN else math.exp(-cost / values.snapshot.horizon)
            if value > self._best_value:
                attempt.deadline = attempt.steps + self._steps_allowed(values, attempt)
                self._best_value = value

    def _resume_controller(self, values: ValueFunction, late: AttemptResult) -> None:
        """A skill that shows no progress may only be slow, so it goes on if it is chosen again."""
        attempt, policy = self._executor.attempt, values.policy_of(late.operator)
        shows_progress = policy.foresees or policy.cost(late.operator) != UNKNOWN
        if (
            attempt.operator == late.operator
            and late.steps < DEFAULT_DEADLINE
            and not shows_progress
        ):
            attempt.steps = late.steps
            attempt.deadline = min(
                late.steps + self._steps_allowed(values, attempt), DEFAULT_DEADLINE
            )

    def _steps_allowed(self, values: ValueFunction, attempt: Attempt) -> int:
        record = values.prices.record(attempt.operator)
        if not (record and (mean := record.mean_success_cost())):
            return DEFAULT_DEADLINE
        correction = self._executor.corrections.costs.get(attempt.operator, 0.0)
        return _SLACK_STEPS + int(DEADLINE_FACTOR * mean + correction)

    def _check_solvable(self, values: ValueFunction) -> None:
        """No plan from a start is a fault in the model, unless objects or numbers may change."""
        executor, observer, start = self._executor, self._observer, self._solvable_start
        if not executor.is_dead_end:
            self._solvable_start = start or executor.state
        elif not (observer.groundings.model.objects_from_label or observer.operators.variable_ids):
            if start and values.distances(Question(start, executor.goal)).of(start) < math.inf:
                return
            self._is_new_episode = True
            raise no_plan_error(observer, values.task.has_given_up)

    def _action(self, mask: Mask | None) -> int:
        """Return the position of the operator's action or, if that is forbidden, the next best."""
        attempt = self._executor.attempt
        if attempt.operator != IDLE:
            action = self._valuation.current().policy_of(attempt.operator).act(attempt)
            attempt.steps += 1
            attempt.cost += 1.0
            self._last_action = action
        elif self._executor.is_dead_end:
            action = random_action(self._agent, self._observer, self._rng)
        else:
            action = self._last_action = self._action_at_goal()
        if mask is not None and mask.is_given and forbids(mask, action):
            apply_mask(scores := self._scores(action), mask)
            return best_action(scores, self._rng)
        return action

    def _action_at_goal(self) -> int:
        """Keep up the last action, as the label may have spoken too soon, unless that undoes it."""
        count, last = len(self._agent.actions), self._last_action
        if last is None:
            return random_action(self._agent, self._observer, self._rng)
        if last not in self._lost_goal or len(self._lost_goal) >= count:
            return last
        scores = np.zeros(count)
        scores[[*self._lost_goal]] = -1.0
        return best_action(scores, self._rng)

    def _scores(self, action: int) -> Floats:
        """Return the scores by which `action` has just been chosen, or else 1 for it alone."""
        if (operator := self._executor.attempt.operator) != IDLE:
            scores = self._valuation.current().policy_of(operator).scores()
            if len(scores):
                return scores.copy()
        return np.where(np.arange(len(self._agent.actions)) == action, 1.0, 0.0)

    def _play_compiled(self, simulator: Simulator, most_steps: int) -> bool:
        """Let the skill take many steps at once, if no other option could overtake it meanwhile."""
        executor, values, began = self._executor, self._valuation.current(), simulator.steps
        attempt, decision = executor.attempt, executor.decision
        if self._observer.python or attempt.operator == IDLE or not decision:
            return False
        if executor.flicker.lost or (executor.has_choice and not values.is_certain):
            return False
        repeats = 1
        if decision.may_repeat:
            repeats = max(decision.distances.repeats(executor.state, attempt.operator), 1)
        most_steps = min(most_steps, max(attempt.deadline - attempt.steps, 1) * repeats)
        successes = values.policy_of(attempt.operator).play(attempt, simulator, most_steps, repeats)
        attempt.steps += simulator.steps - began
        attempt.cost += simulator.steps - began
        if successes and simulator.running:
            executor.skip(successes, successes == repeats)
        return simulator.steps > began

    def _query(self, observation: Any) -> "GreedyActor":
        """Return an actor at `observation` that knows only of this one's running operator."""
        self._catch_up()
        goes_on = not self._is_new_episode and self._executor.is_guarded
        if goes_on and not self._is_told:
            goes_on = not self._detector.copy().is_new_episode(observation, self._executor.outlasts)
        if self._asked is None:
            self._asked = GreedyActor(self._loop, self._learned, self._tasks, self._effort, True)
        like = self._observer if goes_on else self._loop.observer
        self._asked._begin_at(
            observation, like, self._executor.attempt.operator if goes_on else IDLE
        )
        return self._asked

    def _begin_at(self, observation: Any, like: Observer, running: int) -> None:
        """Begin an episode on the task of another observer, one of whose operators may run."""
        is_other_task = like.operators is not self._observer.operators
        if is_other_task or like.groundings.model.objects_from_label:
            self._begin_on(like)
        self._catch_up()
        self._is_new_episode, self._solvable_start, self._last_action = True, None, None
        self._rng[0] = self._agent.seed % 2**63
        self._observer.show(observation)
        self._read()
        values = self._valuation.current()
        for policy in values.policies:
            policy.begin_episode()
        is_same_task = like.operators is self._observer.operators
        self._executor.begin_episode(values, running=running if is_same_task else IDLE)
        self._check_solvable(values)

    def _on_reground(self, renumbering: Renumbering) -> None:
        self._executor.reground(renumbering)
        self._valuation.invalidate()
        self._solvable_start = None
