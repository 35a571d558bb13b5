"""The thesis' greedy policy. It follows its own plan, so that acting never disturbs learning."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.choice import best_action
from planrl.agents.planq.classic.executor import (
    Executor,
    forget_episode,
    monitor_step,
    outlasts_preconditions,
    select_operator,
)
from planrl.agents.planq.classic.planning import PlanMaker
from planrl.agents.planq.classic.skill import QLearner, greedy_action, is_served
from planrl.agents.planq.engine import Actor
from planrl.agents.planq.episodes import EpisodeStarts, ResetDetector
from planrl.agents.planq.execution.planner import Replanners, no_plan_error
from planrl.agents.planq.skills.interface import Attempt, Context, Policy, Skill
from planrl.agents.planq.skills.stepping import random_action
from planrl.agents.planq.transition import IDLE
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, is_active, update_symbolic_state
from planrl.domains.adapter import action_range
from planrl.domains.masks import Mask, apply_mask, forbids
from planrl.domains.simulator import Simulator, step
from planrl.jit import Floats, Struct, UInts, entry_point, kernel
from planrl.planning.plans import reaches_goal


@dataclass
class Learned:
    """All that actors read of the learner."""

    context: Context
    skills: list[Skill]
    learner: QLearner
    starts: EpisodeStarts
    plan_maker: PlanMaker
    replanners: Replanners  # the actors' own
    revision: int = 0  # counts the merges and loads, which change skills without a step

    def skill_of(self, observer: Observer, operator: int) -> Skill:
        name, _ = observer.operators.task.operators[operator]
        return next(skill for skill in self.skills if name in skill.names)


class _Acting(Struct):
    """Its Python functions are the `ClassicActor`'s methods of the same names."""

    executor: Executor
    learner: QLearner
    rng: UInts
    guesses_resets: bool
    is_new_episode: Callable[[bool], bool]
    act_otherwise: Callable[[], int]


class ClassicActor(Actor):
    """It begins with the task and the names of `like`."""

    def __init__(self, learned: Learned, like: Observer) -> None:
        self._learned, self._agent = learned, learned.context.agent
        self._observer = observer = Observer(like.groundings, like.operators, self._agent.env)
        homes = dict(learned.context.observer.roster.seats)
        observer.roster = Roster(like.operators.scope.capacities, like.roster.seating(), homes)
        self._executor = Executor(PlanMaker(observer, learned.replanners, is_learner=False))
        observer.on_reground = self._executor.reground
        self._acting = _Acting(
            executor=self._executor,
            learner=learned.learner,
            rng=np.array([learned.learner.seed]),
            guesses_resets=observer.operators.has_invariant.any(),
            is_new_episode=self._is_new_episode,
            act_otherwise=self._act_otherwise,
        )
        self._detector, self._mask = ResetDetector(learned.starts), Mask(len(self._agent.actions))
        self._policies: dict[Skill, Policy] = {}
        self._policies_made_at = 0, 0
        self._watched: Simulator | None = None
        self._asked: ClassicActor | None = None

    def reset(self) -> None:
        self._acting.guesses_resets = False
        self._begin_episode()

    def act(self, observation: Any, mask: Any = None) -> Any:
        actions = self._agent.actions
        self._mask.is_given = False
        if (mask := self._agent.masks.for_act(observation, mask)) is not None:
            self._mask.hold(mask, actions)
        self._show(observation)
        self._share_origin()
        action = entry_point(_act)(self._acting, self._mask)
        return actions[action] if actions else self._observer.source.given_action

    def play(self, simulator: Simulator, steps: int) -> None:
        if simulator is not self._watched:
            self._observer.watch(simulator)
            self._watched = simulator
        if simulator.episode_steps == 0:
            self.reset()
        self._share_origin()
        entry_point(_play)(self._acting, simulator, steps)

    def values(self, observation: Any) -> Floats:
        action_range(self._agent.env)  # It refuses actions that are not discrete.
        asked = self._for_query(observation)
        entry_point(_act)(asked._acting, asked._mask)
        return self._learned.learner.q.values.copy()

    def plan(self, observation: Any) -> list[str]:
        asked = self._for_query(observation)
        entry_point(_decide)(asked._acting)
        executor, observer = asked._executor, asked._observer
        if executor.dead_end and observer.symbolic.running == IDLE:
            raise no_plan_error(observer, self._learned.replanners(observer.operators).has_given_up)
        return list(map(observer.to_pddl, executor.plan.remaining().tolist()))

    def _show(self, observation: Any) -> None:
        self._observer.show(observation)
        self._watched = None

    def _share_origin(self) -> None:
        """With the learner's origin, a first observation in a dead end is not the model's fault."""
        own, learners = self._executor.plan_maker, self._learned.plan_maker
        if own.origin is None and own.observer.operators is learners.observer.operators:
            own.origin = learners.origin

    def _begin_episode(self) -> None:
        entry_point(forget_episode)(self._executor)
        self._executor.last_schema = 0
        for policy in self._policies.values():
            policy.begin_episode()

    def _is_new_episode(self, outlasts: bool) -> bool:
        if is_new := self._detector.is_new_episode(self._observer.observation(), outlasts):
            self._begin_episode()
        return is_new

    def _for_query(self, observation: Any) -> "ClassicActor":
        """Return an actor at `observation` that knows only of this one's running operator."""
        operator = self._observer.symbolic.running
        operators = self._observer.operators
        goes_on = operator != IDLE and operators.has_invariant[operators.schemas[operator]]
        if goes_on and self._acting.guesses_resets:
            goes_on = not self._detector.copy().is_new_episode(observation, True)
        like = self._observer if goes_on else self._learned.context.observer
        # Using the last one again is far quicker, but it would remember the label's names.
        asked, has_names = self._asked, like.groundings.model.objects_from_label
        if asked is None or has_names or asked._observer.operators is not like.operators:
            asked = self._asked = ClassicActor(self._learned, like)
        asked.reset()
        asked._executor.plan_maker.origin, asked._acting.rng[0] = None, asked._acting.learner.seed
        asked._show(observation)
        if goes_on:
            asked._executor.plan.adopt(self._executor.plan.remaining())
            _take_over(asked._executor, operator)
        return asked

    def _act_otherwise(self) -> int:
        """Act by another kind of skill, or at random. Leave scores as `greedy_action` does."""
        operator, values = self._observer.symbolic.running, self._learned.learner.q.values
        if operator == IDLE:
            action, scores = (
                random_action(self._agent, self._observer, self._acting.rng),
                values[:0],
            )
        else:
            policy, steps = self._policy(operator), self._executor.steps
            action, scores = policy.act(Attempt(operator, steps=steps)), policy.scores()
        values[:] = scores if len(scores) else np.arange(len(values)) == action
        return action

    def _policy(self, operator: int) -> Policy:
        """Return the policy of an operator's skill, made anew if more has been learned."""
        now = self._agent.simulator.steps, self._learned.revision
        if now != self._policies_made_at:
            self._policies, self._policies_made_at = {}, now
        skill = self._learned.skill_of(self._observer, operator)
        if skill not in self._policies:
            self._policies[skill] = skill.policy(skill.model(explores=False), self._observer)
        return self._policies[skill]


@kernel
def _decide(acting: _Acting) -> None:
    """Choose the operator for the observation that the observer shows."""
    executor, symbolic = acting.executor, acting.executor.symbolic
    update_symbolic_state(symbolic)
    status = monitor_step(executor, False)
    if acting.guesses_resets and acting.is_new_episode(
        status == IN_PROGRESS and outlasts_preconditions(symbolic)
    ):
        update_symbolic_state(symbolic)
        status = IN_PROGRESS
    select_operator(executor, status, False)


@kernel
def _act(acting: _Acting, mask: Mask) -> int:
    _decide(acting)
    learner, symbolic = acting.learner, acting.executor.symbolic
    if is_served(learner, symbolic, symbolic.running):
        action = greedy_action(learner, symbolic, symbolic.running, acting.executor.steps)
    else:
        action = acting.act_otherwise()
    if not forbids(mask, action):
        return action
    apply_mask(learner.q.values, mask)
    return best_action(learner.q.values, acting.rng)


@kernel
def _play(acting: _Acting, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, _act(acting, simulator.mask))


def _take_over(executor: Executor, operator: int) -> None:
    """Go on with the adopted plan, if its first operator is under way without its preconditions."""
    symbolic = executor.symbolic
    symbolic.running = operator
    update_symbolic_state(symbolic)
    goal = symbolic.labeller.goal.get()
    if not (
        outlasts_preconditions(symbolic)
        and is_active(symbolic, symbolic.running)
        and reaches_goal(executor.plan, symbolic.holds, goal, True)
    ):
        forget_episode(executor)
