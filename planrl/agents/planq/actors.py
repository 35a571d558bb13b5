"""Makes the greedy actors of a PlanQ agent, and renews them when it has learned more."""

import copy
import threading
from typing import Any

import numpy as np

from planrl.agents.planq import acting
from planrl.agents.planq.attempts import ACHIEVED, SUCCESS_STEPS
from planrl.agents.planq.execution.episode_boundary import BoundaryDetector
from planrl.agents.planq.execution.executor import PlanExecutor, forget_episode, is_guarded
from planrl.agents.planq.execution.operator_costs import Prices
from planrl.agents.planq.execution.planning import PlanMaker, PlanningEffort, Replanners, replanners
from planrl.agents.planq.execution.recognition import Recognition
from planrl.agents.planq.skills.interface import IDLE
from planrl.agents.planq.training import Trainer
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.symbolic_state import (
    is_active,
    preconditions_hold,
    update_symbolic_state,
)
from planrl.domains.simulator import Simulator
from planrl.jit import Floats
from planrl.planning.plans import reaches_goal


class GreedyActor:
    """Follows one stream of observations. It begins with the task and the names of `like`."""

    def __init__(
        self, trainer: Trainer, like: Observer, prices: Prices, replanners: Replanners
    ) -> None:
        agent, self._trainer, scope = trainer.agent, trainer, like.operators.scope
        self.observer = observer = Observer(like.groundings, like.operators, agent.env)
        homes = dict(trainer.observer.roster.seats)
        observer.roster = Roster(scope.capacities, like.roster.seating(), homes)
        observer.on_reground, observer.on_renaming = self._on_reground, self._on_renaming
        self._recognition = Recognition(observer, trainer.observer)
        self.executor = trainer.make_executor(observer, prices, final=True)
        self.plan_maker = PlanMaker(self.executor, observer, replanners, resumes=True)
        if observer.operators is trainer.operators:
            self.plan_maker.origin = trainer.plan_maker.origin
        self.boundaries = BoundaryDetector(trainer.starts)
        self._seed = agent.seed % 2**63
        rng = np.array([self._seed], np.uint64)
        self.actor = acting.Actor(
            executor=self.executor,
            overrun=trainer.constants.overrun,
            deadlines=prices.deadlines,
            action_count=len(agent.actions),
            values=np.zeros(len(agent.actions)),
            rng=rng,
            give_any_action=trainer.any_action_giver(observer, rng),
            has_invariants=trainer.operators.has_invariant.any(),
            is_new_episode=self._is_new_episode,
        )

    def _on_reground(self, renumbering: Renumbering) -> None:
        self._recognition.match_tasks()
        self.executor.reground(renumbering, self._trainer.skill_numbers(renumbering.new))
        self.plan_maker.reground(renumbering)

    def _on_renaming(self, slots: list[str]) -> None:
        if self._recognition.rename(slots):
            self.plan_maker.publish()

    def _is_new_episode(self, guarded: bool) -> bool:
        """Whether a reset shows, or the operator has run so long that one probably went unseen."""
        if self.boundaries.is_new_episode(self.observer.observation(), guarded):
            return True
        trainer, attempt = self._trainer, self.executor.attempt
        if not guarded or attempt.steps < trainer.constants.overrun:
            return False
        row = self.observer.symbolic.learned_as[attempt.operator]
        counts = trainer.loop.attempts.endings[row : row + 1].sum(axis=0)  # 0 if it has no row
        usual_steps = counts[SUCCESS_STEPS] / counts[ACHIEVED] if counts[ACHIEVED] else np.inf
        return bool(attempt.steps > trainer.constants.overrun * (usual_steps + 1))

    def restart(self) -> bool:
        """Become as a new actor is, which takes far less time than making one, if that is possible.

        It is not once the label's names have been given slots, or the task has been ground again.
        """
        executor, actor, trainer = self.executor, self.actor, self._trainer
        if trainer.model.objects_from_label or self.observer.operators is not trainer.operators:
            return False
        if not all(policy.restart() for policy in executor.policies):
            return False
        executor.restart()
        self.boundaries = BoundaryDetector(trainer.starts)
        actor.expected_cost, actor.rng[0] = 0.0, self._seed
        return True

    def take_over(self, other: PlanExecutor, observation: Any) -> None:
        """Go on with another actor's plan, as if this one had followed it so far."""
        executor, symbolic = self.executor, self.executor.symbolic
        executor.plan.adopt(other.plan.remaining())
        executor.attempt.operator = symbolic.running = other.attempt.operator
        executor.attempt.ending = other.attempt.ending
        self.observer.show(observation)
        update_symbolic_state(symbolic)
        operator, goal = executor.attempt.operator, symbolic.labeller.goal.get()
        if (
            operator != IDLE
            and is_active(symbolic, operator)
            and not preconditions_hold(symbolic, operator)
            and reaches_goal(executor.plan, symbolic.holds, goal, True)
        ):
            self.actor.expected_cost = np.inf
        else:
            forget_episode(executor)


class Actors:
    """One actor for each thread that calls `act`, and one for the simulator being played.

    An actor remembers its plan and what has failed. So each evaluation, and each call of `plan` or
    `values`, gets one with no past, and its result does not depend on what was asked before.
    """

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._prices = trainer, Prices()
        self._replanners = replanners(trainer.planner)
        self._planner_costs: Floats | None = None
        self._by_thread = threading.local()
        self._playing: tuple[Simulator, GreedyActor] | None = None
        self._is_stale = True
        self._made_at: tuple[int, ...] = ()
        self.effort = PlanningEffort()
        self.is_learning = False
        trainer.on_reground = self.invalidate

    def invalidate(self) -> None:
        """Note that more has been learned."""
        if not self._is_stale:
            self._is_stale, self._by_thread, self._playing = True, threading.local(), None

    def _invalidate_if_learned(self) -> None:
        """A callback or a signal handler may ask for actions while `advance` grows the tables."""
        agent = self._trainer.agent
        discoveries = (skill.learner.discoveries for skill in self._trainer.skills)
        now = agent.simulator.steps, *discoveries, *map(len, agent.parameters())
        if now != self._made_at:
            self.invalidate()
        self._made_at = now

    def _update_prices(self) -> None:
        """Work out the costs of what has been learned."""
        if self.is_learning:
            self._invalidate_if_learned()
        if self._is_stale and not self._trainer.classic:
            self._trainer.costs.write(self._prices, final=True)
            self._planner_costs = self._prices.for_planner()
        self._is_stale = False

    def costs(self) -> dict[str, float]:
        """Return what each ground operator usually costs, of those whose objects have names."""
        self._update_prices()
        observer, operators = self._trainer.observer, self._trainer.operators
        costs = operators.declared_costs if self._trainer.classic else self._prices.totals()
        named = {*observer.roster.names, *self._trainer.problem.objects}
        return {
            observer.to_pddl(operator): float(np.round(costs[operator], 2))
            for operator, (_, args) in enumerate(operators.task.operators)
            if named.issuperset(args)
        }

    def of_thread(self) -> GreedyActor:
        if self.is_learning:
            self._invalidate_if_learned()
        try:
            return self._by_thread.actor  # type: ignore[no-any-return]
        except AttributeError:
            self._by_thread.actor = actor = self.new()
            return actor

    def of_simulator(self, simulator: Simulator) -> GreedyActor:
        if self.is_learning:
            self._invalidate_if_learned()
        if self._playing is None or self._playing[0] is not simulator:
            self._playing = simulator, self.new()
            self._playing[1].observer.watch(simulator)
        return self._playing[1]

    def for_query(self, observation: Any) -> GreedyActor:
        """Return an actor at `observation` that knows only of this thread's running operator."""
        running = self.of_thread()
        goes_on = is_guarded(running.executor)
        goes_on = goes_on and not copy.copy(running.boundaries).is_new_episode(observation, True)
        like = running.observer if goes_on else self._trainer.observer
        asked: GreedyActor | None = getattr(self._by_thread, "asked", None)
        if not (asked and asked.observer.operators is like.operators and asked.restart()):
            self._by_thread.asked = asked = self.new(like)
        if goes_on:
            asked.take_over(running.executor, observation)
        asked.plan_maker.origin = None
        asked.observer.show(observation)
        return asked

    def plan(self, observation: Any) -> list[str]:
        asked = self.for_query(observation)
        acting.decide(asked.actor)
        if asked.executor.dead_end and asked.executor.attempt.operator == IDLE:
            raise asked.plan_maker.no_plan_error()
        return list(map(asked.observer.to_pddl, asked.executor.plan.remaining().tolist()))

    def new(self, like: Observer | None = None) -> GreedyActor:
        self._update_prices()
        trainer = self._trainer
        actor = GreedyActor(trainer, like or trainer.observer, self._prices, self._replanners)
        actor.plan_maker.effort = self.effort
        actor.plan_maker.publish(self._planner_costs)
        return actor
