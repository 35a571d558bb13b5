"""The PlanQ agent, as users and groups see it."""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq import acting, format_1, loop, serialization
from planrl.agents.planq.actors import Actors
from planrl.agents.planq.diagnostics.findings import Report
from planrl.agents.planq.diagnostics.report import Reporter
from planrl.agents.planq.execution.planning import PlanningEffort
from planrl.agents.planq.repair.saved import with_shared_log, without_found_operators
from planrl.agents.planq.training import Trainer
from planrl.agents.saving import restore, snapshot
from planrl.agents.symbolic.model import CompiledModel, Model, check_discount
from planrl.domains.adapter import Env, action_range
from planrl.domains.masks import Mask, apply_mask
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit import Floats
from planrl.planning.pddl.writer import write_domain

_DEFAULT_RATES = {"gamma": 0.996}
_CLASSIC_RATES = {"alpha": 0.1, "epsilon": 1.0, "gamma": 0.9}


class PlanQ(Agent):
    """Plans with the model's operators, and learns to carry each out at the least cost.

    Args:
        env: A Gymnasium environment. Its actions must be discrete, unless all skills are yours.
        model: A `SymbolicModel` or a `CompiledModel` of it.
        seed: Fixes the agent and the environment. By default a random one.
        rank: The agent's place in a group.
        planner: The name of a planner, as for `planrl.plan`.
        classic: Use the thesis' Q-learner, which ignores rewards and the present state's costs.
        alpha, epsilon: The classic learner's step size (0.1) and first exploration rate (1).
        gamma: Sets what a risk of failure is worth: at 0.996, an even chance costs as much as 173
            of the dearest steps. The classic learner's discount is 0.9.

    Raises:
        InputError: The model does not fit the environment, or a setting does not fit the learner.

    Example:
        agent = planrl.PlanQ(gymnasium.make("Taxi-v4"), model, seed=0).learn(3_000)
    """

    def __init__(
        self,
        env: Env,
        model: Model,
        *,
        seed: int | None = None,
        rank: int = 0,
        planner: str = "auto",
        classic: bool = False,
        alpha: float | None = None,
        epsilon: float | None = None,
        gamma: float | None = None,
    ) -> None:
        flatten = isinstance(model, CompiledModel)
        super().__init__(env, seed, rank, flatten=flatten, any_actions=True)
        self.model, self.planner, self.classic = model, planner, bool(classic)
        self._defaults = _CLASSIC_RATES if classic else _DEFAULT_RATES
        self.rates = _rates(self._defaults, alpha=alpha, epsilon=epsilon, gamma=gamma)
        self.trainer = Trainer(self, model, planner, self.classic, self.rates)
        self._actors = Actors(self.trainer)
        self._mask = Mask(len(self.actions))

    def advance(self, steps: int, total: int) -> None:
        try:
            self._actors.is_learning = True
            loop.train_steps(self.trainer.loop, steps, total)
        finally:
            self._actors.is_learning = False
            self._actors.invalidate()

    def _check_learning(self, start: int) -> None:
        if self.trainer.repairer:
            self.trainer.repairer.check_planned_since(start)

    def act(self, observation: Any, mask: Any = None) -> Any:
        allowed = None if mask is None else self._mask.hold(mask, self.actions)
        greedy = self._actors.of_thread()
        greedy.observer.show(observation)
        action = acting.act(greedy.actor)
        if allowed is not None:
            action = acting.best_allowed(greedy.actor, action, allowed)
        return self.actions[action] if self.actions else greedy.observer.source.given_action

    def values(self, observation: Any, mask: Any = None) -> Floats:
        """Return how the skill that `act` would run from here scores each action.

        Asking does not disturb a loop over `act`.

        Args:
            observation: As the environment gives it.
            mask: As for `act`. An action that it forbids gets minus infinity.

        Returns:
            A score for each of `actions`, where higher is better. A skill that does not compare
            its actions, such as one of your own, gives 1 to its choice and 0 to the rest.

        Raises:
            InputError: The actions are not discrete.
            UnsolvableError: No plan reaches the goal.

        Example:
            best = agent.actions[agent.values(observation).argmax()]
        """
        actor = self._actors.for_query(observation).actor
        values = np.zeros(len(action_range(self.env)))
        acting.write_scores(actor, acting.act(actor), values)
        if mask is not None:
            apply_mask(values, self._mask.hold(mask, self.actions))
        return values

    def play(self, simulator: Simulator, steps: int) -> None:
        acting.rollout(self._actors.of_simulator(simulator).actor, simulator, steps)

    def plan(self, observation: Any) -> list[str]:
        """Return the operators that `act` would run from here, without disturbing it.

        Args:
            observation: As the environment gives it.

        Returns:
            The operators as PDDL writes them, or an empty list if the goal holds.

        Raises:
            UnsolvableError: No plan reaches the goal.

        Example:
            assert agent.plan(observation) == ["(fetch red)", "(deliver blue)"]
        """
        return self._actors.plan(observation)

    def costs(self) -> dict[str, float]:
        """Return what each ground operator usually costs, counted in ordinary steps.

        Example:
            agent.costs()["(fetch red)"]
        """
        return self._actors.costs()

    def report(self) -> Report:
        """Say how each operator has fared while learning, and what looks wrong with the model.

        Returns:
            A `Report`, which prints as a table. It has the figures of each schema in `operators`,
            and also `repairs` and `lessons`.

        Example:
            agent.report().operators["fetch"].success_rate
        """
        trainer = self.trainer
        distrusted = trainer.costs.distrusted()
        return Reporter(trainer.observer, trainer.loop.attempts, trainer.skills, distrusted).report(
            trainer.repairer.repairs if trainer.repairer else ()
        )

    def domain(self) -> str:
        """Return the domain that the agent plans with, its repairs included, as PDDL text.

        Example:
            Path("repaired.pddl").write_text(agent.domain())
        """
        return write_domain(self.trainer.problem)

    def transfer(self, env: Env, model: Model | None = None) -> "PlanQ":
        """Return a new agent with these skills, for another environment, problem or goal.

        Args:
            env: Where the new agent acts and learns. It needs the same actions.
            model: One with the same schemas and shapes of abstraction. By default this agent's.

        Raises:
            InputError: The skills do not fit.

        Example:
            planrl.evaluate(agent.transfer(larger_env))
        """
        agent = PlanQ(env, model or self.model, seed=self.seed, rank=self.rank, **self.settings())
        restore(agent, *snapshot(self))
        return agent

    @property
    def planning(self) -> PlanningEffort:
        """The plans made while learning, and the time of the slowest while learning or acting."""
        learning, greedy = self.trainer.plan_maker.effort, self._actors.effort
        return PlanningEffort(learning.plans, max(learning.slowest_seconds, greedy.slowest_seconds))

    def knowledge(self) -> tuple[Knowledge, ...]:
        for skill in self.trainer.skills:
            skill.sync()
        return self.parameters()

    def parameters(self) -> tuple[Knowledge, ...]:
        tables = [table for skill in self.trainer.skills for table in skill.parameters()]
        repairer = self.trainer.repairer
        return (*tables, repairer.ledger.tallies) if repairer else tuple(tables)

    def on_merged(self) -> None:
        self._actors.invalidate()
        if self.trainer.repairer:
            self.trainer.repairer.on_merged()
        for skill in self.trainer.skills:
            skill.on_merged()

    def settings(self) -> dict[str, Any]:
        rates = {name: getattr(self.rates, name) for name in self._defaults}
        return {"planner": self.planner, "classic": self.classic, **rates}

    def signature(self) -> dict[str, Any]:
        return self.trainer.ground.shape

    def signature_for(self, saved: Arrays) -> dict[str, Any]:
        return without_found_operators(self.signature(), saved)

    def state_dict(self) -> NamedArrays:
        return serialization.state_dict(self.trainer)

    def upgrade(self, saved: Arrays) -> Arrays:
        saved = with_shared_log(saved, self.trainer.skills, self.parameters())
        return format_1.upgrade(self.trainer, saved)

    def load_state_dict(self, saved: Arrays) -> None:
        self._actors.invalidate()
        serialization.load_state_dict(self.trainer, saved)


def _rates(defaults: dict[str, float], **given: float | None) -> Hyperparameters:
    chosen = {name: rate for name, rate in given.items() if rate is not None}
    if unused := chosen.keys() - defaults:
        raise InputError(f"the default learner has no {min(unused)}; only classic=True does")
    rates = Hyperparameters(**{"alpha": 0.0, "epsilon": 0.0, **defaults, **chosen})
    check_discount(rates.gamma)
    return rates
