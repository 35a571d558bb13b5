"""The SARSA(lambda) agent: the learning rule in a loop over an environment.

With no `epsilon` given it explores by holding a random action for a random number of steps. It
then learns the values of its greedy policy, as in Watkins's Q(lambda), since those of such a
reckless one would make it timid.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from planrl.agents import sarsa_rule
from planrl.agents.archive import Arrays, NamedArrays, in_folder
from planrl.agents.centring import centred, follow_update, rewards_are_flat
from planrl.agents.choice import (
    UNTRIED,
    any_action,
    best_action,
    epsilon_greedy,
    steady_action,
    steps_to_hold,
)
from planrl.agents.default_tiles import complete
from planrl.agents.discount import note_termination
from planrl.agents.flat import FlatAgent
from planrl.agents.flat_learner import FlatLearner
from planrl.agents.knowledge import Knowledge, is_known
from planrl.agents.mask_predictor import MaskPredictor, is_often_forbidden, train_predictor
from planrl.agents.sarsa_rule import SarsaRule
from planrl.agents.saved_fields import fields, load_totals
from planrl.agents.tiles import TileCoder, place_layers
from planrl.domains.adapter import Env
from planrl.domains.masks import Mask, allows_any, apply_mask, forbids
from planrl.domains.simulator import Simulator, reset, step
from planrl.jit import Floats, entry_point, kernel
from planrl.jit.rng import uniform

_ALPHA, _HALVING_VISITS = 0.9, 100.0
_EPSILON = 0.05
_TABLE_EPSILON = 0.25  # with one tiling, trying an action teaches nothing about other places

# Long holds find rewards that are far off. Where rewards already vary from step to step, they lead
# to states whose large errors spread through the coarse tiles to the states that matter.
_LONGEST_HOLD, _LONGEST_GUIDED_HOLD = 100, 10

# Under a shorter horizon, values far from the goal are smaller than the errors of shared tiles.
_HORIZON_PER_STEP = 2.5


class _Learner(FlatLearner):
    rule: SarsaRule
    predictor: MaskPredictor
    dimension_count: int
    lambda_: float


class Sarsa(FlatAgent):
    """SARSA(lambda) over tile-coded observations.

    Args:
        env: Where to learn.
        seed: Fixes agent and environment.
        rank: The agent's place in its group.
        features: One `TileCoder`, or several whose tilings are used together. By default they
            follow from the observation space.
        alpha: The first step size, shared out among the tilings. By default each weight has its
            own, which shrinks as it is visited.
        epsilon: The first rate of random actions. By default they are held for a while, and do not
            count against the actions before them.
        gamma: The discount. By default 0.995, or less where a later goal is seen to pay less.
        lambda_: The decay of the traces.
        initial_weight: Every weight at first. By default rewards are centred instead, unless both
            `alpha` and `epsilon` are given.

    Raises:
        InputError: A setting is out of range, the actions are not discrete, or the observations
            cannot be tiled.

    Example:
        agent = Sarsa(gymnasium.make("CartPole-v1"), seed=0).learn(50_000)
    """

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        rank: int = 0,
        features: TileCoder | Sequence[TileCoder] | None = None,
        alpha: float | None = None,
        epsilon: float | None = None,
        gamma: float | None = None,
        lambda_: float = 0.85,
        initial_weight: float | None = None,
    ) -> None:
        given = {"alpha": alpha, "epsilon": epsilon, "gamma": gamma, "lambda_": lambda_}
        given["initial_weight"] = initial_weight
        super().__init__(env, seed, rank, given, alpha=_ALPHA, epsilon=_EPSILON)
        space = self.simulator.source.flattener
        self.features, self.has_default_tiles = complete(features, space), features is None
        tilings = place_layers(self.features, self.group_seed)
        tilings.confine(space)
        self.rule = SarsaRule(tilings, len(self.actions), self.rng, self.rates)
        if epsilon is None and tilings.count == 1:
            self.rule.epsilon = _TABLE_EPSILON
        self.discount.horizon_per_step = _HORIZON_PER_STEP if tilings.count > 1 else 1.0
        self.rule.halving_visits = _HALVING_VISITS if alpha is None else 0.0
        self._learner: _Learner = _Learner(
            self.rule.values,
            act=_act,
            rule=self.rule,
            centring=self.centring,
            discount=self.discount,
            lambda_=self.rates.lambda_,
            holds_actions=epsilon is None,
            dimension_count=space.size,
            predictor=MaskPredictor(len(self.rule.estimates), tilings.count),
        )
        self.rule.mask = self.simulator.mask

    def _run_kernel(self, steps: int, total: int) -> None:
        entry_point(_learn)(self._learner, self.simulator, steps, total)

    def _policy(self, of_format_1: bool) -> Any:
        return _act_as_in_format_1 if of_format_1 else _act

    def _initial_value(self) -> float:
        return self.rates.initial_weight * self.rule.tilings.count

    def knowledge(self) -> tuple[Knowledge, ...]:
        sarsa_rule.flush_traces(self.rule)
        return (self.rule.estimates,)

    def settings(self) -> dict[str, Any]:
        layers = [layer.settings() for layer in self.features]
        return {**super().settings(), "features": layers if len(layers) > 1 else layers[0]}

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self.rule.estimates,)

    def state_dict(self) -> NamedArrays:
        predictor = in_folder("legality", self._learner.predictor.state_dict(self.rule.estimates))
        return super().state_dict() | self.rule.saved_traces() | predictor

    def load_state_dict(self, saved: Arrays) -> None:
        super().load_state_dict(saved)
        self.rule.load_traces(saved)
        self._learner.predictor.load_state_dict(self.rule.estimates, saved.within("legality"))

    def resume_state(self) -> NamedArrays:
        return self.rule.saved_step() | fields(self._learner, "steps_to_hold")

    def resume(self, saved: Arrays) -> None:
        self.rule.load_step(saved)
        if self._learner.holds_actions:
            load_totals(self._learner, "steps_to_hold", saved)


@kernel
def _learn(learner: _Learner, simulator: Simulator, steps: int, total: int) -> None:
    rule, per_step = learner.rule, 1.0 / total
    _set_gamma(learner, learner.discount.gamma)
    for _ in range(steps):
        rule.decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            sarsa_rule.begin(rule, simulator.state)
            learner.steps_to_hold = 0
            if rule.mask.is_given:
                _apply_and_learn_mask(learner)
        step(simulator, rule.action)
        if rule.halving_visits > 0.0:
            sarsa_rule.find_step_sizes(rule)  # early, so that its square roots hold nothing up
        # Choosing comes first, since the environment waits for that alone.
        action, value, explores = 0, 0.0, False
        if simulator.terminated:
            _set_gamma(learner, note_termination(learner.discount, simulator))
        else:
            sarsa_rule.evaluate(rule, simulator.state)
            if rule.mask.is_given:
                _apply_and_learn_mask(learner)
            action, value = _choose(learner)
            explores = learner.holds_actions and rule.values[action] < value
        reward = centred(learner.centring, simulator)
        follow_update(learner.centring, sarsa_rule.update(rule, reward, value, action))
        if explores:
            sarsa_rule.cut_traces(rule)
    rule.estimates.step_size = rule.step_size * len(rule.tiles) * rule.decay


@kernel(forceinline=True)
def _set_gamma(learner: _Learner, gamma: float) -> None:
    learner.rule.gamma, learner.rule.trace_decay = gamma, gamma * learner.lambda_


@kernel(forceinline=True)
def _choose(learner: _Learner) -> tuple[int, float]:
    """Return the next action, and the value to learn from."""
    rule = learner.rule
    values, epsilon = rule.values, rule.epsilon * rule.decay
    if not learner.holds_actions:
        action = epsilon_greedy(values, epsilon, rule.rng)
        return action, values[np.uint64(action)]
    action = best = best_action(values, rule.rng)
    if learner.steps_to_hold:
        learner.steps_to_hold -= 1
        action = rule.action
    elif uniform(rule.rng) < epsilon:
        action = any_action(values, rule.rng)
        longest = _LONGEST_HOLD if rewards_are_flat(learner.centring) else _LONGEST_GUIDED_HOLD
        learner.steps_to_hold = steps_to_hold(rule.rng, longest)
    return action, values[np.uint64(best)]


@kernel
def _apply_and_learn_mask(learner: _Learner) -> None:
    """Rule out the forbidden actions at the point just evaluated, and learn which they are."""
    rule = learner.rule
    apply_mask(rule.values, rule.mask)
    if forbids(rule.mask, rule.action):
        learner.steps_to_hold = 0
    for action in range(rule.action_count):
        _list_slots(learner, action)
        train_predictor(learner.predictor, forbids(rule.mask, action))


@kernel
def _list_slots(learner: _Learner, action: int) -> None:
    rule, slots = learner.rule, learner.predictor.slots
    for tiling in range(np.uint64(len(slots))):
        slots[tiling] = int(rule.next_tiles[tiling]) * rule.action_count + action


@kernel
def _act(learner: _Learner, point: Floats, mask: Mask) -> int:
    rule = learner.rule
    sarsa_rule.evaluate(rule, point)
    values = rule.values
    for action in range(rule.action_count):
        if _is_untried(rule, action):
            values[action] = UNTRIED
    if mask.is_given:
        apply_mask(values, mask)
    elif learner.predictor.has_seen_masks:
        for action in range(rule.action_count):
            _list_slots(learner, action)
            learner.learned_mask.entries[action] = not is_often_forbidden(learner.predictor)
        learner.learned_mask.is_given = allows_any(learner.learned_mask.entries)
        apply_mask(values, learner.learned_mask)
    # The tiles break ties, since a compiled state may have more digits than its observation.
    return steady_action(values, rule.next_tiles[: rule.tilings.count], learner.tie_rng)


@kernel
def _act_as_in_format_1(learner: _Learner, point: Floats, mask: Mask) -> int:
    sarsa_rule.evaluate(learner.rule, point)
    apply_mask(learner.values, mask)
    return steady_action(learner.values, point[: learner.dimension_count], learner.tie_rng)


@kernel(forceinline=True)
def _is_untried(rule: SarsaRule, action: int) -> bool:
    for tiling in range(rule.tilings.count):
        slot = int(rule.next_tiles[tiling]) * rule.action_count + action
        if rule.traces[slot] or is_known(rule.estimates, slot):
            return False
    return True
