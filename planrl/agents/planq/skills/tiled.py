"""Skills over continuous variables, which learn by tile-coded SARSA(lambda).

A step of cost c discounts what follows by gamma^(c / pace), so the skill goes round what is dear.
A setback s, by which the goal has become dearer than the operator's effects promised, counts as a
cost too. So an attempt's end is worth gamma^(s / pace), which is 1 for a plain success. A failure
is never worth more than staying in place, so failing early never pays. A death or a dead end is
worth -1.

The pace is 1, unless even the cheapest success costs so much that its value would vanish; then it
is that cost over gamma's horizon.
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
from planrl.agents.planq.skills.interface import UNKNOWN, Context
from planrl.agents.planq.skills.interpreted import InterpretedSkill
from planrl.agents.planq.transition import Transition
from planrl.agents.saved_fields import check_range
from planrl.agents.symbolic.model import Args, SkillSpec, View, check_discount
from planrl.agents.symbolic.symbolic_state import FAILED, IN_PROGRESS, INTERRUPTED, SUCCEEDED
from planrl.agents.tiles import TileCoder
from planrl.errors import InputError
from planrl.jit import Floats

_DEATH = -1.0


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
        self._pace, self._successes = 1.0, 0
        self._steps, self._cost = 0, 0.0  # of the attempt under way

    def act(self, observation: Any, args: Args) -> Any:
        return self._actions[self._greedy(observation, args)[0]]

    def scores(self) -> Floats:
        return self._rule.values.copy()

    def cost(self, observation: Any, args: Args) -> float:
        value = min(self._greedy(observation, args)[1], 1.0)
        return self._pace * (1 + math.log(value, self._spec.gamma)) if value > 0 else UNKNOWN

    def choose(self, observation: Any, args: Args, first_step: bool, progress: float) -> Any:
        self._rule.decay = 1.0 - progress
        if first_step:
            self._steps, self._cost = 0, 0.0
            sarsa_rule.begin(self._rule, self._point(observation, args))
        return self._actions[self._rule.action]

    def learn(self, transition: Transition, next_observation: Any, args: Args) -> None:
        if transition.status == INTERRUPTED:
            return
        rule, gamma = self._rule, self._spec.gamma
        steps, setback = transition.cost / self._pace, max(transition.setback, 0.0) / self._pace
        self._steps, self._cost = self._steps + 1, self._cost + transition.cost
        if transition.status == SUCCEEDED:
            pace = max(1.0, self._cost / max(self._steps, 1 / (1 - gamma)))
            self._pace = min(self._pace, pace) if self._successes else pace
            self._successes += 1
        rule.gamma = gamma ** (steps + setback)
        if transition.status == IN_PROGRESS and setback < math.inf:
            sarsa_rule.follow(rule, 0.0, self._point(next_observation, args), False)
            return
        reward = gamma ** (max(steps - 1, 0) + setback) if setback < math.inf else _DEATH
        if transition.status == FAILED:
            reward = min(reward, gamma**steps * self._value_before())
        # Once the attempt has ended the view may make no sense, and its value is not needed.
        sarsa_rule.follow(rule, reward, np.zeros(0), True)

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._rule.estimates,)

    def sync(self) -> None:
        sarsa_rule.flush_traces(self._rule)

    def state_dict(self) -> NamedArrays:
        pacing = {"pace": np.array(self._pace), "successes": np.array(self._successes)}
        return self._rule.saved_traces() | pacing

    def load_state_dict(self, saved: Arrays) -> None:
        self._rule.load_traces(saved)
        self._pace = saved.take("pace", np.float64).item()
        check_range(saved, "pace", self._pace, 1, np.inf)
        self._successes = saved.take("successes", np.int64, below=np.inf).item()

    def resume_state(self) -> NamedArrays:
        attempt = {"steps": np.array(self._steps), "cost": np.array(self._cost)}
        return self._rule.saved_step() | attempt

    def resume(self, saved: Arrays) -> None:
        self._rule.load_step(saved)
        self._steps = saved.take("steps", np.int64, below=np.inf).item()
        self._cost = saved.take("cost", np.float64, below=np.inf).item()

    def _value_before(self) -> float:
        """Return the value of the best action at the point from which the last step was taken."""
        rule = self._rule
        slots = rule.tiles[:, None] * rule.action_count + np.arange(rule.action_count)
        weights = rule.estimates.weights[slots] + rule.traces[slots] * rule.pending
        return float(weights.sum(axis=0).max())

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
