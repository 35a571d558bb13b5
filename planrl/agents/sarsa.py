"""The SARSA(lambda) agent: the learning rule in a loop over an environment."""

from typing import Any

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.base import Agent
from planrl.agents.choice import Query
from planrl.agents.default_tiles import complete
from planrl.agents.knowledge import Knowledge
from planrl.agents.rates import Rates
from planrl.agents.sarsa_rule import SarsaRule, begin, follow, greedy, settle
from planrl.agents.tiles import TileCoder
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, reset, step
from planrl.jit import Floats, UInts, kernel


class Sarsa(Agent):
    """SARSA(lambda) over tile-coded observations. Alpha is shared out among the tilings."""

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        rank: int = 0,
        features: TileCoder | dict[str, Any] | None = None,
        alpha: float = 0.3,
        epsilon: float = 0.2,
        gamma: float = 0.99,
        lambda_: float = 0.8,
        initial_weight: float = 0.0,
    ) -> None:
        super().__init__(env, seed, rank)
        self.rates = Rates(alpha, epsilon, gamma, lambda_, initial_weight)
        space = self.simulator.source.flattener
        self.features = complete(features, space)
        tilings = self.features.place(self.group_seed)
        tilings.confine(space)
        self.rule = SarsaRule(tilings, len(self.actions), self.rng, self.rates)
        self._query = Query(space)

    def advance(self, steps: int, total: int) -> None:
        _learn(self.rule, self.simulator, steps, total)

    def act(self, observation: Any) -> int:
        return self.actions[self._query.answer(_act, self.rule, observation)]

    def play(self, simulator: Simulator, steps: int) -> None:
        _play(self.rule, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        settle(self.rule)
        return self.tables()

    def settings(self) -> dict[str, Any]:
        return {**vars(self.rates), "features": self.features.settings()}

    def tables(self) -> tuple[Knowledge, ...]:
        return (self.rule.estimates,)

    def memory(self) -> NamedArrays:
        return self.rule.memory()

    def recall(self, memory: Arrays) -> None:
        self.rule.recall(memory)


@kernel
def _learn(rule: SarsaRule, simulator: Simulator, steps: int, total: int) -> None:
    per_step = 1.0 / total
    for _ in range(steps):
        rule.decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            begin(rule, simulator.state)
        step(simulator, rule.action)
        follow(rule, simulator.reward, simulator.state, simulator.terminated)


@kernel
def _act(rule: SarsaRule, point: Floats, rng: UInts) -> int:
    return greedy(rule, point, rng)[0]


@kernel
def _play(rule: SarsaRule, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, _act(rule, simulator.state, simulator.rng))
