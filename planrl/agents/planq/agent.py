"""The PlanQ agent: wires a model, a planner and the operators' learners together."""

from typing import Any

import numpy as np

from planrl.agents import sarsa_rule
from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq import acting, learning
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.behaviour import Behaviour
from planrl.agents.planq.findings import Report
from planrl.agents.planq.memory import recall, remember
from planrl.agents.planq.planner import PlanDesk, PlanningEffort
from planrl.agents.planq.pricing import Pricing
from planrl.agents.planq.replay import Replay
from planrl.agents.planq.report import Reporter
from planrl.agents.planq.tiled import TiledSkills
from planrl.agents.rates import Rates
from planrl.agents.saving import restore, snapshot
from planrl.agents.symbolic.grounded import GroundModel
from planrl.agents.symbolic.keyed_q import KeyedQ
from planrl.agents.symbolic.model import CompiledModel, Model, check_discount
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.starts import make_starts
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit import Floats
from planrl.planning.replanning import Replanner

# By `classic`.
_DEFAULT_RATES = {False: {"gamma": 0.995}, True: {"alpha": 0.1, "epsilon": 1.0, "gamma": 0.9}}


class PlanQ(Agent):
    """Plans with the model's operators, and learns to carry each out.

    The default learner counts transitions, replays them, explores optimistically and gives the
    planner learned costs; `gamma` (0.995) sets how many steps a risk of failure is worth to it.
    `classic` is the thesis' Q-learner, with `alpha` 0.1, `gamma` 0.9 and `epsilon` from 1 to 0.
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
        super().__init__(env, seed, rank, flatten=isinstance(model, CompiledModel))
        self.model, self.planner, self.classic = model, planner, bool(classic)
        self.rates = _rates(self.classic, alpha=alpha, epsilon=epsilon, gamma=gamma)
        self._ground = GroundModel(model, env)
        self.operators = operators = self._ground.operators
        self.observer = Observer(model, operators, env)
        self.observer.watch(self.simulator)
        self.tiled = TiledSkills(model, operators, self)
        continuous = np.isin(operators.names, list(self.tiled.rules))
        self.replay = Replay(operators, len(self.actions), self.rates.gamma, continuous)
        self.pricing = Pricing(operators, self.replay, self.tiled)
        self.desk = self._make_desk(self.observer, self._learning_costs)
        self.desk.monitor.takes_detours = True
        self.learner = learning.Learner(
            simulator=self.simulator,
            monitor=self.desk.monitor,
            skills=learning.Skills(
                actions=np.arange(len(self.actions)),
                continuous=continuous,
                classic=classic,
                q=KeyedQ(len(self.actions)),
            ),
            behaviour=Behaviour(replay=self.replay),
            attempts=Attempts(operators.strips),
            starts=make_starts(),
            rng=self.rng,
            begin_episode=lambda: setattr(self.desk, "origin", None),
            alpha=self.rates.alpha,
            gamma=self.rates.gamma,
            epsilon=self.rates.epsilon,
            tiled_action=self.tiled.choose,
            tiled_learn=self.tiled.learn,
        )
        self._policy: _Policy | None = None
        self._policy_is_stale = True

    def advance(self, steps: int, total: int) -> None:
        self._policy_is_stale = True
        learning.learn(self.learner, steps, total)

    def act(self, observation: Any) -> int:
        policy = self._current_policy()
        policy.observer.show(observation)
        return self.actions[acting.act(policy.actor)]

    def play(self, simulator: Simulator, steps: int) -> None:
        policy = self._current_policy()
        policy.observer.watch(simulator)
        acting.play(policy.actor, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        for rule in self.tiled.rules.values():
            sarsa_rule.settle(rule)
        return self.tables()

    def tables(self) -> tuple[Knowledge, ...]:
        table = self.learner.skills.q.table if self.classic else self.replay.experience.tallies
        return table, *(rule.estimates for rule in self.tiled.rules.values())

    def absorb(self) -> None:
        self._policy_is_stale = True
        self.replay.absorb()

    def report(self) -> Report:
        """Say how each operator has fared while learning, and what looks wrong with the model."""
        views = self.observer.python.views if self.observer.python else {}
        reporter = Reporter(self.operators, self.learner.attempts, self.replay, views)
        return reporter.report(self.actions)

    def costs(self) -> dict[str, float]:
        """Return what the planner takes each ground operator to cost when the agent acts."""
        costs = self._current_policy().desk.replanner.costs
        return {
            self.operators.spell(operator): cost for operator, cost in enumerate(costs.tolist())
        }

    def transfer(self, env: Env, model: Model | None = None) -> "PlanQ":
        """Return a new agent with these skills, for another environment, problem or goal."""
        agent = PlanQ(env, model or self.model, seed=self.seed, rank=self.rank, **self.settings())
        restore(agent, *snapshot(self))
        return agent

    @property
    def planning(self) -> PlanningEffort:
        """The plans made while learning, and the time of the slowest while learning or acting."""
        desks = [self.desk, self._policy.desk] if self._policy else [self.desk]
        slowest = max(desk.effort.slowest_seconds for desk in desks)
        return PlanningEffort(self.desk.effort.plans, slowest)

    def settings(self) -> dict[str, Any]:
        rates = {name: getattr(self.rates, name) for name in _DEFAULT_RATES[self.classic]}
        return {"planner": self.planner, "classic": self.classic, **rates}

    def task(self) -> dict[str, Any]:
        return self._ground.shape

    def memory(self) -> NamedArrays:
        return remember(self)

    def recall(self, memory: Arrays) -> None:
        self._policy_is_stale = True
        recall(self, memory)

    def _make_desk(self, observer: Observer, costs: Any) -> PlanDesk:
        replanner = Replanner(self.operators.task, self.planner, cheapest=not self.classic)
        desk = PlanDesk(observer.perception, replanner, costs)
        desk.monitor.values = self.replay.values
        return desk

    def _learning_costs(self, rethink: bool) -> Floats | None:
        return None if self.classic else self.pricing.for_learning(self.steps, rethink)

    def _current_policy(self) -> "_Policy":
        if self._policy is None:
            observer = Observer(self.model, self.operators, self.env)
            self._policy = _Policy(self, observer, self._make_desk(observer, lambda rethink: None))
        if self._policy_is_stale and not self.classic:
            actor = self._policy.actor
            actor.monitor.values, actor.rethink = self.replay.values.settled(), True
            actor.merges_states = self.replay.aliasing.merges_states()
            self._policy.desk.replanner.set_costs(self.pricing.for_acting(actor.monitor.values))
        self._policy_is_stale = False
        return self._policy


def _rates(classic: bool, **given: float | None) -> Rates:
    chosen = {name: rate for name, rate in given.items() if rate is not None}
    if unused := chosen.keys() - _DEFAULT_RATES[classic]:
        raise InputError(f"the default learner has no {min(unused)}; only classic=True does")
    rates = Rates(**{"alpha": 0.0, "epsilon": 0.0, **_DEFAULT_RATES[classic], **chosen})
    check_discount(rates.gamma)
    return rates


class _Policy:
    def __init__(self, agent: PlanQ, observer: Observer, desk: PlanDesk) -> None:
        self.observer, self.desk = observer, desk
        self.actor = acting.Actor(
            monitor=desk.monitor,
            skills=agent.learner.skills,
            starts=agent.learner.starts,
            tiled_action=lambda operator: agent.tiled.greedy(operator, observer.observation()),
            seed=agent.seed % 2**63,
            rng=np.zeros(1),
        )
