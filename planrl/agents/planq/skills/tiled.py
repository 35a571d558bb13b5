"""Skills over continuous variables, which learn by tile-coded SARSA(lambda).

Success pays 1 and failure -1. A step of cost c discounts what follows by gamma^(c / pace), so the
skill goes round what is dear, and failing early never pays. The pace is 1, unless even the cheapest
success costs so much that its value would vanish; then it is that cost over gamma's horizon.
"""

import contextlib
import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents import sarsa_rule
from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import UNKNOWN, Attempt, Context, Policy, Transition
from planrl.agents.planq.skills.interpreted import InterpretedSkill
from planrl.agents.saved_fields import fields, load_fields
from planrl.agents.symbolic.model import Args, SkillSpec, View, check_discount
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, INTERRUPTED, SUCCEEDED, reward_for
from planrl.agents.tiles import TileCoder
from planrl.errors import InputError
from planrl.jit import Floats, Struct


@dataclass(frozen=True)
class Tiled(SkillSpec):
    """An abstraction over continuous variables, whose operator learns by tile-coded SARSA(lambda).

    Args:
        view: `view(observation, args)` gives a point, one float for each dimension of `features`.
        features: The tile coder.
        alpha: The first step size.
        epsilon: The first chance of a random action.
        gamma: The discount for an ordinary step.
        lambda_: The trace decay.

    Raises:
        InputError: If `view` is no function, `features` no TileCoder, or `gamma` out of range.

    Example:
        climb = planrl.Tiled(lambda seen, args: seen[:2], planrl.TileCoder([0, 0], [1, 1]))
        model = planrl.SymbolicModel(domain, problem, label, abstraction={"climb": climb})
    """

    view: View
    features: TileCoder
    alpha: float = 0.5
    epsilon: float = 0.05
    gamma: float = 0.98
    lambda_: float = 0.8

    def __post_init__(self) -> None:
        if not callable(self.view) or not isinstance(self.features, TileCoder):
            raise InputError("Tiled takes a function and a planrl.TileCoder")
        check_discount(self.gamma)

    def shape(self) -> Any:
        return self.features.settings()

    def build(self, name: str, context: Context) -> "TiledSkill":
        return TiledSkill(name, context, self)


class _Pacing(Struct):
    pace: float
    successes: int
    steps: int  # of the attempt under way
    cost: float


_PACING = "pace successes steps cost"


class TiledSkill(InterpretedSkill):
    kind = "tiled"

    def __init__(self, name: str, context: Context, spec: Tiled) -> None:
        super().__init__(name, context)
        self._spec, agent = spec, context.agent
        self._actions = agent.actions
        tilings = spec.features.place(agent.group_seed)
        # Every value starts at the most that an operator can earn, which draws it to explore.
        weight = 1.0 / len(tilings.starts)
        rates = Hyperparameters(spec.alpha, spec.epsilon, spec.gamma, spec.lambda_, weight)
        self._rule = sarsa_rule.SarsaRule(tilings, len(agent.actions), agent.rng, rates)
        self._pacing = _Pacing(pace=1.0)

    def act(self, observation: Any, args: Args) -> Any:
        return self._actions[self._greedy(observation, args)[0]]

    def policy(self, observer: Observer, final: bool) -> Policy:
        policy = super().policy(observer, final)
        policy.scores = self._rule.values[: len(self._actions)]
        return policy

    def cost(self, observation: Any, args: Args) -> float:
        value = min(self._greedy(observation, args)[1], 1.0)
        return self._pacing.pace * (1 + math.log(value, self._spec.gamma)) if value > 0 else UNKNOWN

    def choose(self, observation: Any, args: Args, first_step: bool, progress: float) -> Any:
        self._rule.decay = 1.0 - progress
        if first_step:
            self._pacing.steps, self._pacing.cost = 0, 0.0
            sarsa_rule.begin(self._rule, self._point(observation, args))
        return self._actions[self._rule.action]

    def learn(self, transition: Transition, next_observation: Any, args: Args) -> None:
        if transition.status == INTERRUPTED:
            return
        pacing, gamma = self._pacing, self._spec.gamma
        steps = transition.cost / pacing.pace
        pacing.steps, pacing.cost = pacing.steps + 1, pacing.cost + transition.cost
        if transition.status == SUCCEEDED:
            pace = max(1.0, pacing.cost / max(pacing.steps, 1 / (1 - gamma)))
            pacing.pace = min(pacing.pace, pace) if pacing.successes else pace
            pacing.successes += 1
        self._rule.gamma = gamma**steps
        if transition.status == IN_PROGRESS:
            sarsa_rule.follow(self._rule, 0.0, self._point(next_observation, args), False)
        else:
            # Once the attempt has ended the view may make no sense, and its value is not needed.
            reward = min(reward_for(transition.status), gamma ** max(steps - 1, 0))
            sarsa_rule.follow(self._rule, reward, np.zeros(0), True)

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._rule.estimates,)

    def sync(self) -> None:
        sarsa_rule.flush_traces(self._rule)

    def state_dict(self) -> NamedArrays:
        return self._rule.state_dict() | fields(self._pacing, _PACING)

    def load_state_dict(self, saved: Arrays, same_task: bool, running: Attempt | None) -> None:
        self._rule.load_state_dict(saved)
        limits = {"pace": (1, np.inf), "successes": (0, np.inf)}
        load_fields(self._pacing, _PACING, saved, limits=limits)

    def _greedy(self, observation: Any, args: Args) -> tuple[int, float]:
        point = self._point(observation, args)
        return sarsa_rule.greedy(self._rule, point, np.array([zlib.crc32(point.data)], np.uint64))

    def _point(self, observation: Any, args: Args) -> Floats:
        view, size = self._spec.view(observation, args), len(self._rule.tilings.axes)
        with contextlib.suppress(TypeError, ValueError):
            point = np.array(view, np.float64, ndmin=1)
            if point.shape == (size,) and not np.isnan(point).any():
                return point
        raise InputError(
            f"the abstraction of {self.name} must return {size} numbers, found {view!r}"
        )
