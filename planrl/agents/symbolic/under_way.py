"""Finds the operators that may be under way in a state, though their preconditions do not hold."""

import numpy as np

from planrl.agents.symbolic.symbolic_state import SymbolicState, is_active
from planrl.jit import entry_point


def operators_under_way(symbolic: SymbolicState) -> tuple[int, ...]:
    """Return one such operator for each effect. An agent with no plan may finish one of them."""
    operators, holds_invariant = symbolic.operators, entry_point(is_active)
    by_effect: dict[int, int] = {}
    for operator in np.flatnonzero(operators.has_invariant[operators.schemas]).tolist():
        effect = operators.effect_groups[operator]
        if effect in by_effect or not holds_invariant(symbolic, operator):
            continue
        is_users = operators.has_users_invariant[operators.schemas[operator]]
        if is_users or _may_have_started(symbolic, operator):
            by_effect[effect] = operator
    return tuple(by_effect.values())


def _may_have_started(symbolic: SymbolicState, operator: int) -> bool:
    """Whether a durative action lacks only preconditions that it changes itself.

    Its `over all` is often empty, so by that alone it could run without its conditions at start.
    """
    strips = symbolic.operators.strips
    needed, added, deleted = (
        atoms[starts[operator] : starts[operator + 1]].tolist()
        for starts, atoms in (
            (strips.precondition_starts, strips.preconditions),
            (strips.add_starts, strips.add_effects),
            (strips.delete_starts, strips.delete_effects),
        )
    )
    return all(symbolic.holds[atom] or atom in added or atom in deleted for atom in needed)
