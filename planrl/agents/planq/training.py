"""Wires a model, a planner and the skills into the loop that learns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.constants import Constants
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.execution.episode_boundary import EpisodeStarts
from planrl.agents.planq.execution.executor import PlanExecutor, keep_plan
from planrl.agents.planq.execution.operator_costs import OperatorCosts, Prices
from planrl.agents.planq.execution.planning import PlanMaker, replanners
from planrl.agents.planq.execution.revision import RevisingExecutor
from planrl.agents.planq.loop import Loop
from planrl.agents.planq.repair.repairer import Repairer
from planrl.agents.planq.skills.building import build_skills
from planrl.agents.planq.skills.classic import MOST_IDLE_STEPS
from planrl.agents.planq.skills.interface import IDLE, Attempt, Context, Transition
from planrl.agents.planq.watch import Watch
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.model import Model
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.sampling import ActionSampler
from planrl.errors import InputError
from planrl.jit import Ints, UInts
from planrl.jit.hashing import extend_key
from planrl.jit.rng import integer
from planrl.planning.pddl.model import Problem

# Prices hold until the steps have grown by this share.
_PRICE_LIFE = 0.2


class Trainer:
    """Owns all that learns. Actors read it, and change none of it."""

    def __init__(
        self, agent: Agent, model: Model, planner: str, classic: bool, rates: Hyperparameters
    ):
        self.agent, self.model, self.planner, self.classic = agent, model, planner, classic
        self.ground = GroundModel(model, agent.env)
        self.observer = observer = self.ground.observer()
        observer.watch(agent.simulator)
        observer.on_reground, observer.on_renaming = self._on_reground, self._on_renaming
        self.on_reground: Callable[[], None] = lambda: None
        self.constants = constants = Constants()
        scale = CostScale(rates.gamma, constants)
        context = Context(agent, observer, Transition(), scale, constants)
        self.skills = build_skills(
            model, context, rates if classic else None, self.ground.sees_one_number
        )
        if observer.python:
            # Python calls this kernel for keys. It must not first compile in a timed run.
            extend_key(0, 0)
        self.starts = EpisodeStarts(self.ground.starts)

        self.prices, self._simulator = Prices(), agent.simulator
        self.reprice_at = [0, 0]
        """The step from which prices are stale: as a rule, and after a failure."""
        executor = self.make_executor(observer, self.prices, final=False)
        self.costs = OperatorCosts(context, self.skills, executor)
        reprice = None if classic else self._reprice
        self.plan_maker = PlanMaker(executor, observer, replanners(planner), reprice)
        self.costs.write(self.prices, final=False)
        self.loop = Loop(
            simulator=agent.simulator,
            executor=executor,
            learners=[skill.learner for skill in self.skills],
            skill_count=len(self.skills),
            scale=scale,
            outcomes=self.costs.outcomes,
            prices=self.prices,
            attempts=Attempts(self.operators),
            watch=Watch(),
            transition=context.transition,
            rng=agent.rng,
            classic=classic,
            most_idle_steps=MOST_IDLE_STEPS if classic else constants.patience,
            on_new_episode=self._on_new_episode,
            on_passing=lambda: self.starts.note_passing(observer.observation()),
            give_any_action=self.any_action_giver(observer, agent.rng),
        )
        parts = self.loop, observer, self.plan_maker, constants, self.skills
        self.repairer = (
            None if classic else Repairer(*parts, self.reground, self.learns_new_schemas)
        )

    @property
    def operators(self) -> Operators:
        """The learner's ground task of the moment."""
        return self.observer.operators

    @property
    def problem(self) -> Problem:
        """The lifted problem that the agent plans with."""
        return self.observer.groundings.problem

    @property
    def learns_new_schemas(self) -> bool:
        """Whether there is a skill to take the schemas that a changed problem adds."""
        return bool(self.skills) and self.skills[0].takes_any_schema

    def reground(
        self, problem: Problem, versions: Mapping[str, str] | None = None, names: Sequence[str] = ()
    ) -> None:
        """Plan with a changed problem from now on. Call this between two steps.

        Skills keep what they have learned, and records carry over by the operators' names and
        arguments. The episode goes on, and its plan is checked after the next step. A schema whose
        entry in `versions` has changed starts afresh. `names` get the first places, though their
        schemas may come later. Only an agent that has learned nothing may reorder its schemas.
        """
        groundings = self.observer.groundings.changed(problem, versions, names)
        if groundings.names != self.operators.names and not self.learns_new_schemas:
            raise InputError(f"no skill of this model can learn {groundings.names[-1]}")
        self.observer.reground(self.operators.scope, groundings)

    def _on_reground(self, renumbering: Renumbering) -> None:
        loop = self.loop
        if added := [name for name in renumbering.new.names if name not in renumbering.old.names]:
            self.skills[0].names = [*self.skills[0].names, *added]
        for skill in self.skills:
            skill.reground(renumbering)
        loop.transition.operator = renumbering.renumber(loop.transition.operator)
        loop.executor.reground(renumbering, self.skill_numbers(renumbering.new))
        for part in (loop.attempts, loop.outcomes, self.plan_maker):
            part.reground(renumbering)
        self._write_prices()
        self.on_reground()

    def _on_renaming(self, slots: list[str]) -> None:
        if self.costs.forget(slots):
            self.plan_maker.publish()

    def skill_numbers(self, operators: Operators) -> Ints:
        """Return the skill of each operator."""
        numbers = {name: n for n, skill in enumerate(self.skills) for name in skill.names}
        return np.array([numbers[name] for name in operators.names], np.int64)[operators.schemas]

    def make_executor(self, observer: Observer, prices: Prices, final: bool) -> PlanExecutor:
        """Return an executor for the learner or, if `final`, for an actor."""
        operators = observer.operators
        fields: dict[str, Any] = {
            "symbolic": observer.symbolic,
            "attempt": Attempt(operator=IDLE),
            "policies": [skill.policy(observer, final) for skill in self.skills],
            "skills": self.skill_numbers(operators),
            "skipped": np.zeros(len(operators.names)),
            "undoes_goals": self.loop.executor.undoes_goals
            if final
            else np.zeros(len(operators.names)),
            "is_learner": not final,
            "heeds_news": not self.classic,
        }
        if self.classic:
            return PlanExecutor(revise=keep_plan, **fields)
        return RevisingExecutor(self.constants, prices, final, **fields)

    def any_action_giver(self, observer: Observer, rng: UInts) -> Callable[[], None]:
        """Return a function that draws the next action at random, where actions have no numbers."""
        sampler = ActionSampler(self.agent.env.action_space)
        return lambda: setattr(observer.source, "given_action", sampler.draw(integer(rng, 2**53)))

    def _on_new_episode(self) -> None:
        self.plan_maker.origin = None
        if self.observer.python:
            self.observer.python.begin_learning_episode()
        if self.ground.starts:
            self.starts.note_start(self.observer.observation())

    def _reprice(self, forced: bool) -> None:
        """New prices take time and empty the plan cache, so they wait for some steps to pass.

        They wait longer as learning goes on, and less after a failure.
        """
        now = self._simulator.steps
        usual_step, step_after_failure = self.reprice_at
        if now >= (step_after_failure if forced else usual_step):
            constants = self.constants
            self._write_prices()
            waits = now * _PRICE_LIFE, now / constants.work_per_step
            least = len(self.operators.schemas) / constants.work_per_step
            self.reprice_at = [now + int(max(wait, least)) for wait in waits]

    def _write_prices(self) -> None:
        self.costs.write(self.prices, final=False)
        self.observer.symbolic.learned_as = np.arange(len(self.operators.schemas))
        self.publish_prices()

    def publish_prices(self) -> None:
        if not self.classic:
            self.plan_maker.publish(self.prices.for_planner() + self.constants.tolerance)
