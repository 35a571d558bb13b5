"""Makes the greedy actors of a PlanQ agent, and renews them when it has learned more."""

import copy
import threading
from typing import Any

import numpy as np

from planrl.agents.planq import acting
from planrl.agents.planq.diagnostics.attempts import ACHIEVED, SUCCESS_STEPS
from planrl.agents.planq.execution.episode_boundary import BoundaryDetector
from planrl.agents.planq.execution.executor import PlanExecutor, is_guarded
from planrl.agents.planq.execution.operator_costs import Prices
from planrl.agents.planq.execution.planning import PlanMaker, PlanningEffort
from planrl.agents.planq.training import Trainer
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import (
    is_active,
    preconditions_hold,
    update_symbolic_state,
)
from planrl.domains.simulator import Simulator
from planrl.jit import Floats
from planrl.planning.plans import reaches_goal
from planrl.planning.replanning import Replanner


class GreedyActor:
    """Follows one stream of observations."""

    def __init__(self, trainer: Trainer, prices: Prices, replanner: Replanner) -> None:
        agent, self._trainer = trainer.agent, trainer
        self.observer = observer = Observer(trainer.model, trainer.operators, agent.env)
        self.executor = trainer.make_executor(observer, prices, final=True)
        self.plan_maker = PlanMaker(self.executor, replanner, resumes=True)
        self.plan_maker.origin = trainer.plan_maker.origin
        self.boundaries = BoundaryDetector(trainer.starts)
        rng = np.array([agent.seed % 2**63], np.uint64)
        self.actor = acting.Actor(
            executor=self.executor,
            action_count=len(agent.actions),
            rng=rng,
            give_any_action=trainer.any_action_giver(observer, rng),
            has_invariants=trainer.operators.has_invariant.any(),
            is_new_episode=self._must_start_over,
        )

    def _must_start_over(self, guarded: bool) -> bool:
        """An operator that has run far too long may have outlasted a reset that went unnoticed."""
        if self.boundaries.is_new_episode(self.observer.observation(), guarded):
            return True
        trainer, attempt = self._trainer, self.executor.attempt
        if not guarded or attempt.steps < trainer.constants.overrun:
            return False
        counts = trainer.loop.attempts.endings[attempt.operator]
        usual_steps = counts[SUCCESS_STEPS] / counts[ACHIEVED] if counts[ACHIEVED] else np.inf
        return bool(attempt.steps > trainer.constants.overrun * (usual_steps + 1))

    def take_over(self, other: PlanExecutor, observation: Any) -> None:
        """Go on with another actor's plan, as if this one had followed it so far."""
        self.observer.show(observation)
        update_symbolic_state(self.executor.symbolic)
        symbolic, plan = self.executor.symbolic, self.executor.plan
        plan.adopt(other.plan.remaining())
        goal = symbolic.labeller.goal.get()
        operator = other.attempt.operator
        goes_on = is_active(symbolic, operator) and not preconditions_hold(symbolic, operator)
        if goes_on and reaches_goal(plan, symbolic.holds, goal, True):
            self.executor.attempt.operator = operator
            self.actor.expected_cost = np.inf
        else:
            symbolic.continuing = False


class Actors:
    """One actor for each thread that calls `act`, and one for the simulator being played."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self._prices = trainer, Prices()
        self._replanner: Replanner | None = None
        self._by_thread = threading.local()
        self._playing: tuple[Simulator, GreedyActor] | None = None
        self._is_stale = True
        self._made_at: tuple[int, ...] = ()
        self.effort = PlanningEffort()
        self.is_learning = False

    def invalidate(self) -> None:
        """Note that more has been learned."""
        if not self._is_stale:
            self._is_stale, self._by_thread, self._playing = True, threading.local(), None

    def _catch_up(self) -> None:
        """The user's code may ask for actions at any point of learning, as the tables grow."""
        agent = self._trainer.agent
        now = agent.simulator.steps, *map(len, agent.tables())
        if now != self._made_at:
            self.invalidate()
        self._made_at = now

    def replanner(self) -> Replanner:
        """Return the planner, with the costs of what has been learned."""
        if self.is_learning:
            self._catch_up()
        trainer = self._trainer
        self._replanner = self._replanner or trainer.make_replanner()
        if self._is_stale and not trainer.classic:
            trainer.costs.write(self._prices, final=True)
            self._replanner.set_costs(self._prices.for_planner())
        self._is_stale = False
        return self._replanner

    def costs(self) -> Floats:
        """Return what each ground operator usually costs."""
        replanner = self.replanner()
        return replanner.costs if self._trainer.classic else self._prices.totals()

    def of_thread(self) -> GreedyActor:
        if self.is_learning:
            self._catch_up()
        try:
            return self._by_thread.actor  # type: ignore[no-any-return]
        except AttributeError:
            self._by_thread.actor = actor = self.new()
            return actor

    def of_simulator(self, simulator: Simulator) -> GreedyActor:
        if self.is_learning:
            self._catch_up()
        if self._playing is None or self._playing[0] is not simulator:
            self._playing = simulator, self.new()
            self._playing[1].observer.watch(simulator)
        return self._playing[1]

    def plan(self, observation: Any) -> list[int]:
        """Let a new actor decide, which knows of any operator that this thread has under way."""
        running, asked = self.of_thread(), self.new()
        boundaries = copy.copy(running.boundaries)
        if is_guarded(running.executor) and not boundaries.is_new_episode(observation, True):
            asked.take_over(running.executor, observation)
        asked.plan_maker.origin = None
        asked.observer.show(observation)
        acting.decide(asked.actor)
        steps: list[int] = asked.executor.plan.remaining().tolist()
        return steps

    def new(self) -> GreedyActor:
        actor = GreedyActor(self._trainer, self._prices, self.replanner())
        actor.plan_maker.effort = self.effort
        return actor
