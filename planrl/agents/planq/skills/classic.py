"""The thesis' skill (Grounds 2007, section 7.2): only the running operator learns, by Q-learning.

Success pays 1 and failure -1. The environment's rewards play no part.
"""

import numpy as np

from planrl.agents.hyperparameters import Hyperparameters
from planrl.agents.knowledge import Knowledge
from planrl.agents.planq.skills.interface import (
    IDLE,
    UNKNOWN,
    Attempt,
    Context,
    Learner,
    Policy,
    Skill,
    Transition,
    ignore_episode,
    usual_quote,
)
from planrl.agents.symbolic import keyed_q
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import IN_PROGRESS, SymbolicState, reward_for, state_key
from planrl.jit import Bools, Ints, UInts, kernel
from planrl.jit.hashing import extend_key

# After this many steps in a row with no operator to run, a new episode is begun.
MOST_IDLE_STEPS = 20


class ClassicSkill(Skill):
    kind, takes_any_schema = "classic", True

    def __init__(self, names: list[str], context: Context, rates: Hyperparameters) -> None:
        agent, operators = context.agent, context.operators
        self.names, self._seed = names, agent.seed % 2**63
        self.learner = self._learner = _QLearner(
            begin_episode=ignore_episode,
            choose=_choose,
            learn=_learn,
            symbolic=context.observer.symbolic,
            serves=operators.of_schemas(names),
            q=keyed_q.KeyedQ(len(agent.actions)),
            actions=np.arange(len(agent.actions)),
            rng=agent.rng,
            alpha=rates.alpha,
            epsilon=rates.epsilon,
            gamma=rates.gamma,
        )

    def policy(self, observer: Observer, final: bool) -> Policy:
        return _Greedy(
            act=_act,
            cost=_cost,
            quote=usual_quote,
            symbolic=observer.symbolic,
            learner=self._learner,
            scores=self._learner.q.values,
            seed=self._seed,
            rng=np.zeros(1),
        )

    def reground(self, renumbering: Renumbering) -> None:
        self._learner.serves = renumbering.new.of_schemas(self.names)

    def parameters(self) -> tuple[Knowledge, ...]:
        return (self._learner.q.table,)


class _QLearner(Learner):
    symbolic: SymbolicState
    serves: Bools  # by operator
    q: keyed_q.KeyedQ
    actions: Ints  # 0, 1, ...
    rng: UInts
    alpha: float
    epsilon: float
    gamma: float
    state: int  # the key of the abstract state in which it chose last


@kernel
def _choose(learner: _QLearner, attempt: Attempt, progress: float) -> int:
    learner.state = state_key(learner.symbolic, attempt.operator)
    epsilon = learner.epsilon * (1.0 - progress)
    return keyed_q.choose(learner.q, learner.state, learner.actions, epsilon, learner.rng)


@kernel
def _learn(learner: _QLearner, transition: Transition, attempt: Attempt) -> None:
    if transition.operator == IDLE or not learner.serves[transition.operator]:
        return
    target = reward_for(transition.status)
    if transition.status == IN_PROGRESS:
        next_state = state_key(learner.symbolic, transition.operator)
        target = learner.gamma * keyed_q.best_value(learner.q, next_state, learner.actions)
    keyed_q.update(learner.q, learner.state, transition.action, target, learner.alpha)


class _Greedy(Policy):
    symbolic: SymbolicState
    learner: _QLearner
    seed: int
    rng: UInts


@kernel
def _act(policy: _Greedy, attempt: Attempt) -> int:
    state, learner = state_key(policy.symbolic, attempt.operator), policy.learner
    # Ties break by the step count too, since one action for each unlearned state could loop.
    policy.rng[0] = extend_key(policy.seed ^ state, attempt.steps) % 2**62
    return keyed_q.choose(learner.q, state, learner.actions, 0.0, policy.rng)


@kernel
def _cost(policy: _Greedy, operator: int, ending: int) -> float:
    return UNKNOWN
