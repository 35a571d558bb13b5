"""Lays out each move's precondition and its copy of a tree as `Motion` holds them.

A copy leaves out the questions that the move itself answers, which leaves most with one number.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from planrl.agents.planq.skills.spatial.examples import Examples, Place
from planrl.agents.planq.skills.spatial.motion import LEAF
from planrl.agents.planq.skills.spatial.preconditions import Condition, Precondition
from planrl.agents.planq.skills.spatial.trees import Split, Tree


class Questions:
    """Each `add` method returns the root of what it has added."""

    def __init__(self, examples: Examples) -> None:
        self._examples, self._kinds = examples, examples.kinds.tolist()
        self._any_kind = frozenset(range(len(self._kinds)))
        self._numbers: dict[tuple[Any, ...], int] = {}
        self.table: list[tuple[int, ...]] = []
        self.leaves: list[float] = []
        self.largest: list[float] = []
        """By question: the largest leaf below it."""

    def add(
        self, tree: Tree, move: int, leaf: Callable[[float], float], given: Sequence[Condition] = ()
    ) -> int:
        """Add a tree for cells that meet `given`. `leaf` turns a prediction into what to store."""

        def add(tree: Tree, possible: dict[Place, frozenset[int]]) -> int:
            tree = self._past_facts(tree, move)
            if not isinstance(tree, Split):
                return self._add_leaf(leaf(tree))
            place = self._examples.place(tree.feature, move)
            kinds = possible.get(place, self._any_kind)
            yes, no = kinds & tree.values, kinds - tree.values
            if not (yes and no):
                return add(tree.among if yes else tree.other, possible)
            among = add(tree.among, possible | {place: yes})
            return self._add_test(place, yes, among, add(tree.other, possible | {place: no}))

        if not isinstance(tree := self._past_facts(tree, move), Split):
            return self._add_leaf(leaf(tree))
        possible = {Place(0): self._examples.stood_on}
        for place, kinds, is_among in given:
            before = possible.get(place, self._any_kind)
            possible[place] = before & kinds if is_among else before - kinds
        return add(tree, possible)

    def add_excess(self, tree: Tree, move: int, horizon: float) -> int:
        """Add the discount for as much of a cost as depends on the cells."""

        def least(tree: Tree) -> float:
            tree = self._past_facts(tree, move)
            return min(least(tree.among), least(tree.other)) if isinstance(tree, Split) else tree

        unavoidable = least(tree)
        return self.add(tree, move, lambda cost: math.exp((unavoidable - cost) / horizon))

    def add_precondition(self, preconditions: Sequence[Precondition], move: int, root: int) -> int:
        """Add what gives the value of `root` where a move's precondition holds, and elsewhere 0."""
        never = self._add_leaf(0.0)
        for rival in preconditions[move].rivals:
            root = self._add_conjunction(preconditions[rival].conditions, never, root)
        return self._add_conjunction(preconditions[move].conditions, root, never)

    def _add_conjunction(self, conditions: Sequence[Condition], met: int, unmet: int) -> int:
        for place, kinds, is_among in reversed(conditions):
            met = self._add_test(place, kinds, *((met, unmet) if is_among else (unmet, met)))
        return met

    def _add_test(self, place: Place, kinds: frozenset[int], among: int, other: int) -> int:
        largest = max(self.largest[among], self.largest[other])
        for kind in sorted(kinds) if among != other else ():
            other = self._number((*place, self._kinds[kind], among, other), 0.0, largest)
        return other

    def _add_leaf(self, value: float) -> int:
        return self._number((LEAF, 0, 0, 0, 0), value, value)

    def _past_facts(self, tree: Tree, move: int) -> Tree:
        """Skip the first splits, as long as the move itself answers them."""
        while isinstance(tree, Split):
            if (fact := self._examples.fact(tree.feature, move)) is None:
                break
            tree = tree.among if fact in tree.values else tree.other
        return tree

    def _number(self, question: tuple[int, ...], value: float, largest: float) -> int:
        number = self._numbers.setdefault((question, value), len(self.table))
        if number == len(self.table):
            self.table.append(question)
            self.leaves.append(value)
            self.largest.append(largest)
        return number
