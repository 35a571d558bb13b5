"""Hand-made hierarchies."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from planrl.agents.hsmq.nodes import CUT_OFF, GOING, TERMINATED, Nodes
from planrl.agents.symbolic.value_keys import never_recurs, value_key
from planrl.arguments import check_float
from planrl.domains.actions import Actions, number_of
from planrl.domains.simulator import Simulator
from planrl.errors import InputError
from planrl.jit.hashing import extend_key, text_key


@dataclass(frozen=True, eq=False)
class Subtask:
    """A node of a hierarchy, whose `children` are primitive actions and other subtasks.

    terminated(observation): whether it is over; then it cannot be chosen either.
    abstraction(observation): all that it needs to see, as ints. By default the observation.
    reward(observation): its local reward each time a child returns, added to the environment's.
    max_steps: when to hand control back, though it is not over.
    """

    name: str
    children: Sequence[Any]
    _: KW_ONLY
    terminated: Callable[[Any], bool] | None = None
    abstraction: Callable[[Any], Any] | None = None
    reward: Callable[[Any], float] | None = None
    max_steps: int = 1000

    def __post_init__(self) -> None:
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
        numbers = {subtask: node for node, subtask in enumerate(self.subtasks)}
        self._children = [
            [
                numbers[child] if isinstance(child, Subtask) else _action(child, subtask, actions)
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
        return CUT_OFF if steps >= self.subtasks[node].max_steps else GOING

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
