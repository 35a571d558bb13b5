"""Wires a model, a planner and the skills into the loop that learns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.planq.constants import Constants
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.diagnostics.attempts import Attempts
from planrl.agents.planq.execution.episode_boundary import EpisodeStarts
from planrl.agents.planq.execution.executor import PlanExecutor, keep_plan
from planrl.agents.planq.execution.operator_costs import OperatorCosts, Prices
from planrl.agents.planq.execution.planning import PlanMaker
from planrl.agents.planq.execution.revision import RevisingExecutor
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.skills.building import build_skills
from planrl.agents.planq.skills.classic import MOST_IDLE_STEPS
from planrl.agents.planq.skills.interface import IDLE, Attempt, Context, Transition
from planrl.agents.rates import Rates
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.model import Model
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.sampling import ActionSampler
from planrl.jit import UInts
from planrl.jit.rng import integer
from planrl.planning.plans import Plan
from planrl.planning.replanning import Replanner


class Trainer:
    """Owns all that learns. Actors read it, and change none of it."""

    def __init__(self, agent: Agent, model: Model, planner: str, classic: bool, rates: Rates):
        self.agent, self.model, self.planner, self.classic = agent, model, planner, classic
        self.ground = GroundModel(model, agent.env)
        self.operators = operators = self.ground.operators
        self.observer = observer = Observer(model, operators, agent.env)
        observer.watch(agent.simulator)
        self.constants = constants = Constants()
        scale = CostScale(rates.gamma, constants)
        context = Context(agent, operators, observer, Transition(), scale, constants)
        self.skills = build_skills(model, context, rates if classic else None)
        numbers = {name: n for n, skill in enumerate(self.skills) for name in skill.names}
        self._skill_numbers = np.array([numbers[name] for name in operators.names])
        self.starts = EpisodeStarts(self.ground.starts)

        self.prices, self._simulator = Prices(), agent.simulator
        self.reprice_at = [0, 0]
        """The step from which prices are stale: as a rule, and after a failure."""
        executor = self.make_executor(observer, self.prices, final=False)
        self.costs = OperatorCosts(context, self.skills, executor.skipped)
        replanner = self.make_replanner()
        self.plan_maker = PlanMaker(executor, replanner, None if classic else self._reprice)
        self.costs.write(self.prices, final=False)
        self.loop = Loop(
            simulator=agent.simulator,
            executor=executor,
            learners=[skill.learner for skill in self.skills],
            skill_count=len(self.skills),
            scale=scale,
            outcomes=self.costs.outcomes,
            attempts=Attempts(operators),
            transition=context.transition,
            rng=agent.rng,
            classic=classic,
            most_idle_steps=MOST_IDLE_STEPS if classic else constants.patience,
            on_new_episode=self._on_new_episode,
            on_passing=lambda: self.starts.note_passing(observer.observation()),
            give_any_action=self.any_action_giver(observer, agent.rng),
        )

    def make_executor(self, observer: Observer, prices: Prices, final: bool) -> PlanExecutor:
        """Return an executor for the learner or, if `final`, for an actor."""
        operators = self.operators
        fields: dict[str, Any] = {
            "symbolic": observer.symbolic,
            "plan": Plan(operators.strips),
            "attempt": Attempt(operator=IDLE),
            "policies": [skill.policy(observer, final) for skill in self.skills],
            "skills": self._skill_numbers[operators.schemas],
            "skipped": np.zeros(len(operators.names)),
            "takes_detours": not final,
        }
        if self.classic:
            return PlanExecutor(revise=keep_plan, **fields)
        return RevisingExecutor(self.constants, prices, final, **fields)

    def make_replanner(self) -> Replanner:
        return Replanner(self.operators.task, self.planner, self.operators.declared_costs)

    def any_action_giver(self, observer: Observer, rng: UInts) -> Callable[[], None]:
        sampler = ActionSampler(self.agent.env.action_space)
        return lambda: setattr(observer.source, "given_action", sampler.draw(integer(rng, 2**53)))

    def _on_new_episode(self) -> None:
        self.plan_maker.origin = None
        if self.ground.starts:
            self.starts.note_start(self.observer.observation())

    def _reprice(self, forced: bool) -> None:
        """New prices take time and empty the plan cache, so they wait for some steps to pass.

        They wait longer as learning goes on, and less after a failure.
        """
        now = self._simulator.steps
        if now >= self.reprice_at[forced]:
            constants = self.constants
            self.costs.write(self.prices, final=False)
            self.publish_prices()
            waits = now / constants.overrun, now / constants.work_per_step
            least = len(self.prices.usual) / constants.work_per_step
            self.reprice_at = [now + int(max(wait, least)) for wait in waits]

    def publish_prices(self) -> None:
        self.plan_maker.replanner.set_costs(self.prices.for_planner() + self.constants.tolerance)
