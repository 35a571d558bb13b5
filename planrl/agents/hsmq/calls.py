"""Algorithm 13 of the thesis, with an explicit stack so that it can stop after any step.

When a child of node n, chosen in abstract state S, returns after k steps with discounted reward r:

    Q(n, S, child) += alpha * (r + R + gamma^k * max_c Q(n, S', c) - Q(n, S, child))

R is n's local reward. Unlike the printed algorithm, the max is left out once n has terminated.
"""

import numpy as np

from planrl.agents.choice import UNTRIED, best_action
from planrl.agents.hsmq import nodes as hierarchy
from planrl.agents.hsmq.nodes import RUNNING, TERMINATED, Nodes
from planrl.agents.symbolic import keyed_q
from planrl.agents.symbolic.keyed_q import KeyedQ
from planrl.agents.symbolic.starts import is_start, note_start
from planrl.domains.masks import Mask, apply_mask, forbids
from planrl.domains.simulator import Simulator, reset, step, try_step
from planrl.jit import Floats, FloatTable, IntTable, Struct, UInts, kernel

# Columns of `frames` and of `sums`.
NODE, _STEPS, _STATE, _CHOICE, _STATUS = range(5)
_EARNED, _DISCOUNT = range(2)


class CallStack(Struct):
    """The subtasks that are running, from the root down."""

    nodes: Nodes
    q: KeyedQ
    starts: IntTable
    rng: UInts
    alpha: float
    gamma: float
    epsilon: float
    depth: int  # 0 before an episode's first choice
    frames: IntTable
    sums: FloatTable  # since the frame's child was chosen
    values: Floats  # scratch, by action

    def __init__(self, max_depth: int, **fields: object) -> None:
        super().__init__(frames=np.zeros((max_depth, 5)), sums=np.zeros((max_depth, 2)), **fields)
        self.values = np.zeros(self.nodes.action_count)


@kernel
def _push(calls: CallStack, node: int) -> None:
    calls.frames[calls.depth, NODE], calls.frames[calls.depth, _STEPS] = node, 0
    calls.depth += 1


@kernel
def _descend(calls: CallStack, epsilon: float) -> int:
    """Choose children from the innermost running node down, and return the primitive action."""
    nodes = calls.nodes
    if calls.depth == 0:
        _push(calls, nodes.root)
    while True:
        frame, sums = calls.frames[calls.depth - 1], calls.sums[calls.depth - 1]
        frame[_STATE] = hierarchy.describe(nodes, frame[NODE])
        choices = nodes.choices[: nodes.child_count]
        position = keyed_q.choose(calls.q, frame[_STATE], choices, epsilon, calls.rng)
        frame[_CHOICE], sums[_EARNED], sums[_DISCOUNT] = choices[position], 0.0, 1.0
        child = int(nodes.children[position])
        if child < 0:
            return -1 - child
        _push(calls, child)


@kernel
def _count_step(calls: CallStack) -> int:
    """Return how many frames go on after this step. A subtask's end ends all below it."""
    survivors = calls.depth
    for level in range(calls.depth - 1, -1, -1):
        frame = calls.frames[level]
        frame[_STEPS] += 1
        frame[_STATUS] = hierarchy.status(calls.nodes, frame[NODE], frame[_STEPS])
        if level and frame[_STATUS] != RUNNING:
            survivors = level
    return survivors


@kernel
def learn(calls: CallStack, simulator: Simulator, steps: int, total: int) -> None:
    end = simulator.steps + steps
    while simulator.steps < end:
        if not simulator.running:
            reset(simulator)
            hierarchy.observe(calls.nodes, True)
            note_start(calls.starts, hierarchy.observation_key(calls.nodes))
            calls.depth = 0
        action = _descend(calls, calls.epsilon * max(0.0, 1.0 - simulator.steps / total))
        # A primitive action's key is its number, and a mask may put another in its place.
        calls.frames[calls.depth - 1, _CHOICE] = try_step(simulator, action, calls.rng)
        hierarchy.observe(calls.nodes, False)
        survivors = _count_step(calls)
        for level in range(calls.depth - 1, -1, -1):
            sums = calls.sums[level]
            sums[_EARNED] += sums[_DISCOUNT] * simulator.reward
            sums[_DISCOUNT] *= calls.gamma
            # A child that was stopped from above, or by a time limit, says nothing of its worth.
            returned = level + 1 == calls.depth or calls.frames[level + 1, _STATUS] != RUNNING
            if returned or simulator.terminated:
                _update(calls, level, simulator.terminated)
        calls.depth = survivors


@kernel
def _update(calls: CallStack, level: int, terminated: bool) -> None:
    nodes, frame, sums = calls.nodes, calls.frames[level], calls.sums[level]
    target = hierarchy.reward(nodes, frame[NODE], sums[_EARNED], terminated)
    if not terminated and frame[_STATUS] != TERMINATED:
        next_state = hierarchy.describe(nodes, frame[NODE])
        choices = nodes.choices[: nodes.child_count]
        target += sums[_DISCOUNT] * keyed_q.best_value(calls.q, next_state, choices)
    keyed_q.update(calls.q, frame[_STATE], frame[_CHOICE], target, calls.alpha)


@kernel
def act(calls: CallStack, guesses_resets: bool) -> int:
    """Return the greedy action for the observation that the nodes point at.

    If the caller does not say where episodes begin, a subtask might run on into the next one. With
    `guesses_resets`, control returns to the root at any observation that began one in training.
    """
    if guesses_resets and is_start(calls.starts, hierarchy.observation_key(calls.nodes)):
        calls.depth = 0
    return _continue(calls)


@kernel
def _continue(calls: CallStack) -> int:
    hierarchy.observe(calls.nodes, calls.depth == 0)
    calls.depth = _count_step(calls)
    return _descend(calls, 0.0)


@kernel
def write_values(calls: CallStack, otherwise: float) -> None:
    """Put in `values` those of the primitive actions among which a subtask has just chosen."""
    calls.values[:] = otherwise
    for position, child in enumerate(calls.nodes.children[: calls.nodes.child_count]):
        if child < 0:
            calls.values[-1 - child] = calls.q.values[position]


@kernel
def best_allowed(calls: CallStack, action: int, mask: Mask) -> int:
    """Return the action that `act` has just chosen or, if that is not allowed, the next best."""
    if not forbids(mask, action):
        return action
    write_values(calls, UNTRIED)
    apply_mask(calls.values, mask)
    return best_action(calls.values, calls.rng)


@kernel
def play(calls: CallStack, simulator: Simulator, steps: int) -> None:
    if simulator.steps == 0:
        calls.rng[0] = ~simulator.rng[0]
    if simulator.episode_steps == 0:
        calls.depth = 0
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, best_allowed(calls, _continue(calls), simulator.mask))
