"""PlanQ's greedy policy. Each stream of observations has its own, so acting never disturbs learning."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.planq.engine import Actor, PlanningEffort
from planrl.agents.planq.episodes import ResetDetector, may_have_ended_episode
from planrl.agents.planq.execution.executor import Executor, Step
from planrl.agents.planq.execution.flicker import FlickerFilter
from planrl.agents.planq.execution.planner import no_plan_error
from planrl.agents.planq.execution.prices import Snapshot
from planrl.agents.planq.execution.value_function import Question, ValueFunction
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.skills.interface import DEFAULT_DEADLINE, Attempt
from planrl.agents.planq.skills.stepping import random_action
from planrl.agents.planq.transition import IDLE
from planrl.agents.planq.valuation import Tasks, Valuation
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.symbolic_state import update_symbolic_state
from planrl.domains.masks import Mask, apply_mask, forbids
from planrl.domains.simulator import Simulator, step
from planrl.jit import Floats, entry_point

# An attempt is overdue once it has got no nearer for so many steps, plus this many times its mean cost.
_SLACK_STEPS, _DEADLINE_FACTOR = 50, 5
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
        self._mask, self._asked = Mask(len(self._agent.actions)), None  # type: tuple[Mask, GreedyActor | None]
        self._begin_on(loop.observer)

    def reset(self) -> None:
        self._is_told, self._is_new_episode, self._last_action = True, True, None

    def act(self, observation: Any, mask: Any = None) -> Any:
        agent = self._agent
        allowed = None if mask is None else self._mask.hold(mask, agent.actions)
        with agent.fair_lock.held():
            self._catch_up()
            if not self._is_told and self._detector.is_new_episode(
                observation, self._executor.outlasts
            ):
                self._is_new_episode = True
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
            self._has_read = (
                self._play_compiled(simulator, end - simulator.steps) and simulator.running
            )
            if not self._has_read and simulator.running:
                entry_point(step)(simulator, self._action(simulator.mask))

    def values(self, observation: Any) -> Floats:
        asked = self._query(observation)
        return asked._scores(asked._action(None))

    def plan(self, observation: Any) -> list[str]:
        asked = self._query(observation)
        executor, observer = asked._executor, asked._observer
        if executor.is_dead_end and executor.attempt.operator == IDLE:
            raise no_plan_error(observer)
        return [
            observer.to_pddl(operator) for operator in executor.plan(asked._valuation.current())
        ]

    def _begin_on(self, like: Observer) -> None:
        """Take the task and the objects' names of another observer, and begin an episode."""
        learner = self._loop.observer
        self._observer = observer = Observer(like.groundings, like.operators, self._agent.env)
        observer.roster = Roster(
            like.operators.scope.capacities, like.roster.seating(), dict(learner.roster.seats)
        )
        self._executor = Executor(
            observer, FlickerFilter(self._loop.executor.flicker.losses, learns=False)
        )
        self._valuation = Valuation(observer, self._tasks, self._effort, not self._is_query)
        observer.on_reground, observer.on_renaming = self._on_reground, self._valuation.invalidate
        self._solvable_start = (
            self._loop.solvable_start if like.operators is learner.operators else None
        )
        self._last_action: int | None = None
        self._rng = np.array([self._agent.seed % 2**63], np.uint64)
        self._is_new_episode, self._has_read, self._last_value, self._best_value = (
            True,
            False,
            0.0,
            0.0,
        )

    def _catch_up(self) -> None:
        """Take in what has been learned since the last call. The episode goes on, if the domain does."""
        if (snapshot := self._learned()) is not self._valuation.snapshot:
            if self._observer.groundings is not self._loop.observer.groundings:
                self._begin_on(self._loop.observer)
            self._valuation.adopt(snapshot)
            self._executor.decision = None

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
            result = executor.after_step(values, _UNTOLD).result
            if result and not is_told:
                self._is_new_episode = may_have_ended_episode(
                    result, values.symbols.explain(state, result.end)
                )
        if self._is_new_episode:
            for policy in values.policies:
                policy.begin_episode()
            executor.begin_episode(values)
            self._is_new_episode = False
        if self._observer.labeller.goal_changed:
            self._check_solvable(values)
        attempt = executor.attempt
        if attempt.steps == 0 and attempt.operator != IDLE:
            attempt.deadline, self._last_value, self._best_value = (
                self._patience(values, attempt),
                0.0,
                0.0,
            )
        elif attempt.operator != IDLE and executor.has_choice:
            self._reconsider(values)

    def _reconsider(self, values: ValueFunction) -> None:
        """Compare the options again after each step, if that is cheap or the step was not as foreseen."""
        attempt, last = self._executor.attempt, self._last_value
        policy = values.policy_of(attempt.operator)
        self._last_value = value = (
            1.0 if policy.is_cheap else policy.value(attempt.operator, attempt.values)
        )
        is_foreseen = not last or last <= value < last * math.exp(
            _LARGEST_FORESEEN_GAIN / policy.horizon
        )
        if policy.is_cheap or not is_foreseen:
            self._executor.reconsider(values)
            if self._executor.attempt is not attempt:
                self._executor.attempt.deadline = self._patience(values, self._executor.attempt)

    def _extend_deadline(self, values: ValueFunction) -> None:
        """An attempt that is nearer its end than at its last deadline gets another."""
        attempt, labeller = self._executor.attempt, self._observer.labeller
        if (
            attempt.operator != IDLE
            and attempt.steps >= attempt.deadline
            and not labeller.atoms_changed
        ):
            cost = values.policy_of(attempt.operator).cost(attempt.operator)
            if (
                cost >= 0
                and (value := math.exp(-cost / values.snapshot.horizon)) > self._best_value
            ):
                attempt.deadline, self._best_value = (
                    attempt.steps + self._patience(values, attempt),
                    value,
                )

    def _patience(self, values: ValueFunction, attempt: Attempt) -> int:
        record = values.prices.record(attempt.operator)
        mean = record.mean_success_cost() if record else 0.0
        return int(_SLACK_STEPS + _DEADLINE_FACTOR * mean) if mean else DEFAULT_DEADLINE

    def _check_solvable(self, values: ValueFunction) -> None:
        """A goal with no plan from a start is a fault in the model, unless objects or numbers may change."""
        executor, observer, start = self._executor, self._observer, self._solvable_start
        if not executor.is_dead_end:
            self._solvable_start = start or executor.state
        elif not (observer.groundings.model.objects_from_label or observer.operators.variable_ids):
            if (
                start is None
                or values.distances(Question(start, executor.goal)).of(start) == math.inf
            ):
                self._is_new_episode = True
                raise no_plan_error(observer)

    def _action(self, mask: Mask | None) -> int:
        """Return the position of the running operator's action or, if that is forbidden, the next best."""
        attempt = self._executor.attempt
        if attempt.operator == IDLE:
            # At the goal the last action is kept up, since the label may have spoken too soon.
            is_held = self._last_action is not None and not self._executor.is_dead_end
            action = self._last_action if is_held else None
            action = (
                random_action(self._agent, self._observer, self._rng) if action is None else action
            )
        else:
            action = self._valuation.current().policy_of(attempt.operator).act(attempt)
            attempt.steps, attempt.cost, self._last_action = (
                attempt.steps + 1,
                attempt.cost + 1.0,
                action,
            )
        if mask is not None and mask.is_given and forbids(mask, action):
            apply_mask(scores := self._scores(action), mask)
            return best_action(scores, self._rng)
        return action

    def _scores(self, action: int) -> Floats:
        """Return the scores by which `action` has just been chosen, or else 1 for it alone."""
        operator = self._executor.attempt.operator
        scores = (
            np.zeros(0)
            if operator == IDLE
            else self._valuation.current().policy_of(operator).scores()
        )
        return (
            scores.copy() if len(scores) else 1.0 * (np.arange(len(self._agent.actions)) == action)
        )

    def _play_compiled(self, simulator: Simulator, most_steps: int) -> bool:
        """Let the skill take many steps at once, if no other option could become better on the way."""
        executor, values, began = self._executor, self._valuation.current(), simulator.steps
        attempt, decision = executor.attempt, executor.decision
        if (
            self._observer.python
            or attempt.operator == IDLE
            or not decision
            or executor.flicker.lost
        ):
            return False
        if executor.has_choice and not values.is_certain:
            return False
        repeats = (
            decision.distances.repeats(executor.state, attempt.operator)
            if decision.may_repeat
            else 1
        )
        most_steps = min(most_steps, max(attempt.deadline - attempt.steps, 1) * max(repeats, 1))
        successes = values.policy_of(attempt.operator).play(
            attempt, simulator, most_steps, max(repeats, 1)
        )
        attempt.steps += simulator.steps - began
        attempt.cost += simulator.steps - began
        if successes and simulator.running:
            executor.skip(successes, successes == repeats)
        return simulator.steps > began

    def _query(self, observation: Any) -> "GreedyActor":
        """Return an actor at `observation` that knows only of this one's running operator."""
        self._catch_up()
        goes_on = not self._is_new_episode and self._executor.is_guarded
        goes_on = goes_on and (
            self._is_told
            or not self._detector.copy().is_new_episode(observation, self._executor.outlasts)
        )
        like = self._observer if goes_on else self._loop.observer
        asked = self._asked = self._asked or GreedyActor(
            self._loop, self._learned, self._tasks, self._effort, True
        )
        if (
            like.operators is not asked._observer.operators
            or like.groundings.model.objects_from_label
        ):
            asked._begin_on(like)
        asked._catch_up()
        asked._is_new_episode, asked._solvable_start, asked._rng[0] = (
            True,
            None,
            self._agent.seed % 2**63,
        )
        asked._last_action = None
        asked._observer.show(observation)
        asked._read()
        values, executor = asked._valuation.current(), asked._executor
        for policy in values.policies:
            policy.begin_episode()
        goes_on = goes_on and like.operators is asked._observer.operators
        executor.begin_episode(values, running=self._executor.attempt.operator if goes_on else IDLE)
        asked._check_solvable(values)
        return asked

    def _on_reground(self, renumbering: Renumbering) -> None:
        self._executor.reground(renumbering)
        self._valuation.invalidate()
        self._solvable_start = None
