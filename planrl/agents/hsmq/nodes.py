"""The one view of a hierarchy that the kernels have, whether it comes from PDDL or is hand-made.

A child is a node's number, or -1 - a for the primitive action a. From PDDL, node o is ground
operator o, and the root chooses among the applicable ones by the atoms and the goal.
"""

from collections.abc import Callable

from planrl.agents.symbolic.labelling import fingerprint, listed
from planrl.agents.symbolic.symbolic_state import (
    IN_PROGRESS,
    SymbolicState,
    atoms_key,
    outcome,
    reward_for,
    state_key,
    update_symbolic_state,
)
from planrl.jit import Ints, Struct, kernel
from planrl.jit.hashing import extend_key

# A subtask that is cut off has not reached a terminal state, and so its values still bootstrap.
RUNNING, TERMINATED, CUT_OFF = range(3)

_LONGEST_OPERATOR = 200


class Nodes(Struct):
    root: int
    action_count: int

    # What `describe` found.
    children: Ints
    choices: Ints  # the children's keys
    child_count: int

    by_hand: bool
    python_describe: Callable[[int], int]
    python_status: Callable[[int, int], int]
    python_reward: Callable[[int], float]
    python_fingerprint: Callable[[], int]

    symbolic: SymbolicState
    operator_keys: Ints


@kernel
def observe(nodes: Nodes, new_episode: bool) -> None:
    """Take in the current observation."""
    if not nodes.by_hand:
        nodes.symbolic.continuing &= not new_episode
        update_symbolic_state(nodes.symbolic)


@kernel
def observation_key(nodes: Nodes) -> int:
    return nodes.python_fingerprint() if nodes.by_hand else fingerprint(nodes.symbolic.labeller)


@kernel
def describe(nodes: Nodes, node: int) -> int:
    """List the children that `node` may choose now, and return its abstract state's key.

    A node with no subtask to choose falls back on the primitive actions.
    """
    nodes.child_count = 0
    if nodes.by_hand:
        key = nodes.python_describe(node)
    elif node != nodes.root:
        key = state_key(nodes.symbolic, node)
    else:
        symbolic = nodes.symbolic
        for operator in listed(symbolic.applicable):
            _add_child(nodes, int(operator), nodes.operator_keys[operator])
        goal = atoms_key(symbolic, symbolic.labeller.goal)
        key = extend_key(symbolic.key, extend_key(0, goal))
    if nodes.child_count == 0:
        for action in range(nodes.action_count):
            _add_child(nodes, -1 - action, action)
    return key


@kernel
def _add_child(nodes: Nodes, child: int, choice: int) -> None:
    nodes.children[nodes.child_count], nodes.choices[nodes.child_count] = child, choice
    nodes.child_count += 1


@kernel
def status(nodes: Nodes, node: int, steps: int) -> int:
    """Return how a node stands after running for `steps`."""
    if nodes.by_hand:
        return nodes.python_status(node, steps)
    if node == nodes.root:
        return RUNNING
    if outcome(nodes.symbolic, node, False) != IN_PROGRESS:
        return TERMINATED
    return (
        CUT_OFF if nodes.symbolic.labeller.goal_changed or steps >= _LONGEST_OPERATOR else RUNNING
    )


@kernel
def reward(nodes: Nodes, node: int, earned: float, terminated: bool) -> float:
    """Return what a node learns from, when its child has `earned` that from the environment.

    An operator learns from its own reward alone: where every step costs, failing fast would pay.
    """
    if nodes.by_hand:
        return earned + nodes.python_reward(node)
    return earned if node == nodes.root else reward_for(outcome(nodes.symbolic, node, terminated))
