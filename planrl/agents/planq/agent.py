"""The PlanQ agent, as users and groups see it."""

import threading
from typing import Any

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.default_engine import DefaultEngine
from planrl.agents.planq.diagnostics.findings import Report
from planrl.agents.planq.diagnostics.report import Reporter
from planrl.agents.planq.engine import Actor, Engine, PlanningEffort
from planrl.agents.planq.repair.repairer import Repairer
from planrl.agents.planq.repair.saved import without_found_operators
from planrl.agents.planq.skills.interface import Context, Skill
from planrl.agents.planq.skills.select.selector import Selector
from planrl.agents.planq.skills.table.skill import TableSkill
from planrl.agents.saving import restore, snapshot
from planrl.agents.symbolic.grounded import GroundModel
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
    """Plans with the model's operators, and learns to carry each out at the least cost to the goal.

    Every way out of an operator is worth the cost-to-go from where it leads. To play episodes, call
    `reset` before each and `act` at each step, or use `predict`.

    Args:
        env: A Gymnasium environment. Its actions must be discrete, unless all skills are yours.
        model: A `SymbolicModel` or a `CompiledModel` of it.
        seed: Fixes the agent and the environment. By default a random one.
        rank: The agent's place in a group.
        planner: The name of a planner, as for `planrl.plan`. With "auto", the default learner
            solves a task of up to 5,000 symbolic states exactly (500 if the label gives the
            objects), and calls the planner only for a larger one. Any other is always called.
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
        self._ground = GroundModel(model, env)
        self._repairer: Repairer | None = None
        self.engine = self._classic_engine() if classic else self._default_engine()
        self._by_thread = threading.local()
        self._player: tuple[Simulator, Actor] | None = None

    def _classic_engine(self) -> Engine:
        from planrl.agents.planq.classic.engine import ClassicEngine

        return ClassicEngine(self, self._ground, self.planner, self.rates)

    def _default_engine(self) -> Engine:
        def make_table(names: list[str], context: Context) -> Skill:
            is_number = self._ground.sees_one_number
            return TableSkill(
                names, context, lambda names, seen: Selector(context, names, seen, is_number)
            )

        def make_repairer(context: Context, skills: list[Skill]) -> Repairer:
            may_add = bool(skills) and skills[0].takes_any_schema
            self._repairer = Repairer(self, context.observer, skills, self.planner, may_add)
            return self._repairer

        return DefaultEngine(
            self, self._ground, self.planner, self.rates.gamma, make_table, make_repairer
        )

    def _actor(self) -> Actor:
        """Return the actor of this thread."""
        if not hasattr(self._by_thread, "actor"):
            self._by_thread.actor = self.engine.new_actor()
        return self._by_thread.actor  # type: ignore[no-any-return]

    def advance(self, steps: int, total: int) -> None:
        self.engine.advance(steps, total)

    def _check_learning(self, start: int) -> None:
        if self._repairer:
            self._repairer.check_planned_since(start)

    def reset(self) -> None:
        super().reset()
        self._actor().reset()

    def act(self, observation: Any, mask: Any = None) -> Any:
        return self._actor().act(observation, mask)

    def new_stream(self) -> Actor:
        return self.engine.new_actor()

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
            LimitError: No plan was found, but there may be one.

        Example:
            best = agent.actions[agent.values(observation).argmax()]
        """
        action_range(self.env)
        values = self._actor().values(observation)
        if (mask := self.masks.for_act(observation, mask)) is not None:
            apply_mask(values, Mask(len(self.actions)).hold(mask, self.actions))
        return values

    def play(self, simulator: Simulator, steps: int) -> None:
        if self._player is None or self._player[0] is not simulator:
            self._player = simulator, self.engine.new_actor()
        self._player[1].play(simulator, steps)

    def plan(self, observation: Any) -> list[str]:
        """Return the operators that `act` would run from here, without disturbing it.

        Args:
            observation: As the environment gives it.

        Returns:
            The operators as PDDL writes them, or an empty list if the goal holds.

        Raises:
            UnsolvableError: No plan reaches the goal.
            LimitError: No plan was found, but there may be one.

        Example:
            assert agent.plan(observation) == ["(fetch red)", "(deliver blue)"]
        """
        return self._actor().plan(observation)

    def costs(self) -> dict[str, float]:
        """Return what each ground operator usually costs, counted in ordinary steps.

        Example:
            agent.costs()["(fetch red)"]
        """
        observer, costs = self.engine.observer, self.engine.costs()
        named = {*observer.roster.names, *observer.groundings.problem.objects}
        return {
            observer.to_pddl(operator): round(float(costs[operator]), 2)
            for operator, (_, args) in enumerate(observer.operators.task.operators)
            if named.issuperset(args)
        }

    def report(self) -> Report:
        """Say how each operator has fared while learning, and what looks wrong with the model.

        Returns:
            A `Report`, which prints as a table. It has the figures of each schema in `operators`,
            and also `repairs` and `lessons`.

        Example:
            agent.report().operators["fetch"].success_rate
        """
        engine, repairs = self.engine, self._repairer.repairs if self._repairer else ()
        reporter = Reporter(engine.observer, engine.attempts, engine.skills, engine.distrusted())
        return reporter.report(repairs, engine.flickering())

    def domain(self) -> str:
        """Return the domain that the agent plans with, its repairs included, as PDDL text.

        Example:
            Path("repaired.pddl").write_text(agent.domain())
        """
        return write_domain(self.engine.observer.groundings.problem)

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
        return self.engine.effort

    def knowledge(self) -> tuple[Knowledge, ...]:
        for skill in self.engine.skills:
            skill.sync()
        return self.parameters()

    def parameters(self) -> tuple[Knowledge, ...]:
        return self.engine.parameters()

    def on_merged(self) -> None:
        self.engine.on_merged()

    def settings(self) -> dict[str, Any]:
        rates = {name: getattr(self.rates, name) for name in self._defaults}
        return {"planner": self.planner, "classic": self.classic, **rates}

    def signature(self) -> dict[str, Any]:
        return self._ground.shape

    def signature_for(self, saved: Arrays) -> dict[str, Any]:
        return without_found_operators(self.signature(), saved)

    def state_dict(self) -> NamedArrays:
        return self._ground.probe.state_dict() | self.engine.state_dict()

    def upgrade(self, saved: Arrays) -> Arrays:
        return self.engine.upgrade(saved)

    def load_state_dict(self, saved: Arrays) -> None:
        self.engine.load_state_dict(saved)

    def resume_state(self) -> NamedArrays:
        return self.engine.resume_state()

    def resume(self, saved: Arrays) -> None:
        self.engine.resume(saved)


def _rates(defaults: dict[str, float], **given: float | None) -> Hyperparameters:
    chosen = {name: rate for name, rate in given.items() if rate is not None}
    if unused := chosen.keys() - defaults:
        raise InputError(f"the default learner has no {min(unused)}; only classic=True does")
    rates = Hyperparameters(**{"alpha": 0.0, "epsilon": 0.0, **defaults, **chosen})
    check_discount(rates.gamma)
    return rates
