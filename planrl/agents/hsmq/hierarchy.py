"""Hand-made hierarchies."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from planrl.agents.hsmq.nodes import CUT_OFF, RUNNING, TERMINATED, Nodes
from planrl.agents.symbolic.value_keys import never_recurs, value_key
from planrl.arguments import check_float
from planrl.domains.actions import Actions, number_of
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit.hashing import extend_key, text_key


@dataclass(frozen=True, eq=False)
class Subtask:
    """A node of a hand-made hierarchy, for `HSMQ`.

    Args:
        name: Unique in the hierarchy. What the subtask learns is saved under it.
        children: What it chooses among: primitive actions and other subtasks.
        terminated: `terminated(observation)` says whether it is over, and so cannot be chosen.
        abstraction: `abstraction(observation)` gives all that it needs to see, as ints. By default
            the observation.
        reward: `reward(observation)` is added to the environment's each time a child returns.
        max_steps: When it hands control back, though it is not over.

    Raises:
        InputError: It has no children, or an argument is of the wrong kind.

    Example:
        along = planrl.Subtask("along", [0, 1, 2, 3], terminated=lambda cell: cell % 12 == 11)
        root = planrl.Subtask("root", [along, 2])
    """

    name: str
    children: Sequence[Any]
    _: KW_ONLY
    terminated: Callable[[Any], bool] | None = None
    abstraction: Callable[[Any], Any] | None = None
    reward: Callable[[Any], float] | None = None
    max_steps: int = 1000

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise InputError(f"a subtask's name must be a string, found {self.name!r}")
        where = f"of subtask {self.name}"
        if not isinstance(self.children, Iterable):
            raise InputError(f"the children {where} must be in a list, found {self.children!r}")
        for role in ("terminated", "abstraction", "reward"):
            if not ((function := getattr(self, role)) is None or callable(function)):
                raise InputError(f"the {role} {where} must be a function, found {function!r}")
        if not isinstance(self.max_steps, numbers.Real):
            raise InputError(f"max_steps {where} must be a number, found {self.max_steps!r}")
        # A tuple cannot later be made to hold its own ancestor.
        object.__setattr__(self, "children", tuple(self.children))
        if not self.children:
            raise InputError(f"subtask {self.name} has no children")


class HandMade:
    """Answers the kernels' questions about the subtasks below `root`."""

    def __init__(self, root: Subtask, actions: Actions) -> None:
        self.subtasks = _all_below(root)
        self.observe: Callable[[], Any] = lambda: None
        self._keys = [text_key(subtask.name) for subtask in self.subtasks]
        node_of = {subtask: node for node, subtask in enumerate(self.subtasks)}
        self._children = [
            [
                node_of[child] if isinstance(child, Subtask) else _action(child, subtask, actions)
                for child in subtask.children
            ]
            for subtask in self.subtasks
        ]
        widest = max(len(actions), *map(len, self._children))
        self.nodes = Nodes(
            action_count=len(actions),
            children=np.zeros(widest),
            choices=np.zeros(widest),
            by_hand=True,
            python_describe=self._describe,
            python_status=self._status,
            python_reward=self._reward,
            python_fingerprint=lambda: value_key(self.observe()),
        )

    def watch(self, running: Simulator) -> None:
        self.observe = running.observe

    def show(self, observation: Any) -> None:
        self.observe = lambda: observation

    def _is_over(self, node: int) -> bool:
        terminated = self.subtasks[node].terminated
        return terminated is not None and bool(terminated(self.observe()))

    def _describe(self, node: int) -> int:
        children = [
            child for child in self._children[node] if child < 0 or not self._is_over(child)
        ]
        count = self.nodes.child_count = len(children)
        self.nodes.children[:count] = children
        self.nodes.choices[:count] = [-1 - c if c < 0 else self._keys[c] for c in children]
        subtask, observation = self.subtasks[node], self.observe()
        view = subtask.abstraction(observation) if subtask.abstraction else observation
        if view is None or never_recurs(view):
            raise InputError(f"subtask {subtask.name} needs an abstraction to ints, found {view!r}")
        return extend_key(self._keys[node], value_key(view))

    def _status(self, node: int, steps: int) -> int:
        if self._is_over(node):
            return TERMINATED
        return CUT_OFF if steps >= self.subtasks[node].max_steps else RUNNING

    def _reward(self, node: int) -> float:
        subtask = self.subtasks[node]
        if subtask.reward is None:
            return 0.0
        return check_float(f"the reward of subtask {subtask.name}", subtask.reward(self.observe()))


def _all_below(root: Subtask) -> list[Subtask]:
    """Return each subtask once, the root first."""
    by_name, subtasks = {root.name: root}, [root]
    for subtask in subtasks:
        for child in subtask.children:
            if isinstance(child, Subtask) and child.name not in by_name:
                by_name[child.name] = child
                subtasks.append(child)
            elif isinstance(child, Subtask) and by_name[child.name] is not child:
                raise InputError(f"two subtasks are called {child.name}")
    return subtasks


def _action(child: Any, parent: Subtask, actions: Actions) -> int:
    if (position := number_of(actions, child)) is None:
        raise InputError(
            f"a child of subtask {parent.name} must be a Subtask or an action from "
            f"{actions[0]} to {actions[-1]}, found {child!r}"
        )
    return -1 - position
