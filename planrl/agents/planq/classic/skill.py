"""The thesis' skill: only the running operator learns, by Q-learning.

Success pays 1 and failure -1. The environment's rewards play no part.
"""

import numpy as np

from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import Attempt, Context, Policy, Skill, SkillModel
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.transition import IDLE, Transition
from planrl.agents.symbolic import keyed_q
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SymbolicState, reward_for, state_key
from planrl.jit import Bools, Ints, Struct, UInts, kernel
from planrl.jit.hashing import extend_key


class QLearner(Struct):
    serves: Bools  # by schema
    q: keyed_q.KeyedQ
    actions: Ints  # 0, 1, ...
    alpha: float
    epsilon: float
    gamma: float
    seed: int
    tie_rng: UInts  # scratch

    def __init__(self, context: Context, rates: Hyperparameters) -> None:
        action_count = len(context.agent.actions)
        super().__init__(
            serves=np.zeros(len(context.operators.names)),
            q=keyed_q.KeyedQ(action_count),
            actions=np.arange(action_count),
            alpha=rates.alpha,
            epsilon=rates.epsilon,
            gamma=rates.gamma,
            seed=context.agent.seed % 2**63,
            tie_rng=np.zeros(1),
        )


@kernel(forceinline=True)
def is_served(learner: QLearner, symbolic: SymbolicState, operator: int) -> bool:
    return operator != IDLE and bool(learner.serves[symbolic.operators.schemas[operator]])


@kernel(forceinline=True)
def explore(learner: QLearner, state: int, progress: float, rng: UInts) -> int:
    """Return an epsilon-greedy action, where epsilon falls linearly to 0."""
    epsilon = learner.epsilon * (1.0 - progress)
    return keyed_q.choose(learner.q, state, learner.actions, epsilon, rng)


@kernel(forceinline=True)
def update(
    learner: QLearner, symbolic: SymbolicState, operator: int, state: int, action: int, status: int
) -> None:
    """Move Q(s, a) towards gamma * max Q(s', a'), or towards the reward if the operator ended."""
    target = reward_for(status)
    if status == IN_PROGRESS:
        next_state = state_key(symbolic, operator)
        target = learner.gamma * keyed_q.best_value(learner.q, next_state, learner.actions)
    keyed_q.update(learner.q, state, action, target, learner.alpha)


@kernel
def greedy_action(learner: QLearner, symbolic: SymbolicState, operator: int, steps: int) -> int:
    """Return the best action, and leave the values of all in `learner.q.values`."""
    state = state_key(symbolic, operator)
    # Ties break by the step count too, since one action for each unlearned state could loop.
    learner.tie_rng[0] = extend_key(learner.seed ^ state, steps) % 2**62
    return keyed_q.choose(learner.q, state, learner.actions, 0.0, learner.tie_rng)


class ClassicSkill(Skill):
    """Presents a `QLearner` as a skill, for reports, groups and files."""

    kind = "classic"

    def __init__(self, names: list[str], context: Context, learner: QLearner) -> None:
        self.names, self.context, self._learner = names, context, learner
        learner.serves = np.isin(context.operators.names, names)

    def policy(self, model: SkillModel, observer: Observer) -> Policy:
        return _Greedy(self.context.scale.horizon, self._learner, observer.symbolic)

    def learn(self, transition: Transition, symbols: Symbols) -> None:
        """The loop has called `update` already, without leaving compiled code."""

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._learner.q.table,)


class _Greedy(Policy):
    def __init__(self, horizon: float, learner: QLearner, symbolic: SymbolicState) -> None:
        super().__init__(horizon)
        self._learner, self._symbolic = learner, symbolic

    def act(self, attempt: Attempt) -> int:
        return greedy_action(self._learner, self._symbolic, attempt.operator, attempt.steps)
