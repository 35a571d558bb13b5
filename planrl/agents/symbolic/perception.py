"""The symbolic state of the moment: which atoms hold, and which operators could be running."""

import numpy as np

from planrl.agents.symbolic.operators import Operators, all_hold, effects_hold
from planrl.agents.symbolic.senses import IdList, Senses, append, listed, read, view_key
from planrl.jit import Bools, Ints, Struct, kernel
from planrl.jit.hashing import extend_key
from planrl.planning.plans import add_effects, delete_effects, preconditions

IN_PROGRESS, SUCCEEDED, FAILED = range(3)


class Perception(Struct):
    """All that follows from the latest `look`."""

    operators: Operators
    senses: Senses
    holds: Bools  # by atom, complements included
    atoms: IdList  # as in the senses, kept so that they can be cleared
    key: int  # of those atoms
    revision: int  # counts changes of the atoms
    continuing: bool  # whether the next look follows on from the last; clear it for a new episode

    # Operators whose effects do not hold yet.
    applicable: IdList  # those whose preconditions hold
    active: IdList  # those whose invariant, by default their preconditions, holds
    active_in: Ints  # by operator: the last revision in which it was active

    def __init__(self, senses: Senses) -> None:
        strips = senses.operators.strips
        super().__init__(
            operators=senses.operators,
            senses=senses,
            holds=np.arange(strips.atom_count) >= strips.positive_count,
            atoms=IdList(strips.atom_count),
            applicable=IdList(strips.operator_count),
            active=IdList(strips.operator_count),
            active_in=np.zeros(strips.operator_count),
        )


@kernel
def look(perception: Perception) -> None:
    """Read the current observation."""
    senses = perception.senses
    # Left false if the user's code raises, so that the next look takes nothing for granted.
    continuing, perception.continuing = perception.continuing, False
    read(senses)
    senses.atoms_changed |= not continuing
    senses.goal_changed = (senses.has_goal and senses.goal_changed) or not continuing
    if senses.atoms_changed:
        perception.revision += 1
        _replace_atoms(perception)
        perception.key = atoms_key(perception, perception.atoms)
        _list_operators(perception)
    perception.continuing = True


@kernel
def _replace_atoms(perception: Perception) -> None:
    holds, complement = perception.holds, perception.operators.strips.complement
    for atom in listed(perception.atoms):
        holds[atom] = False
        if complement[atom] >= 0:
            holds[complement[atom]] = True
    perception.atoms.count = 0
    for atom in listed(perception.senses.atoms):
        if not holds[atom]:
            append(perception.atoms, int(atom))
        holds[atom] = True
        if complement[atom] >= 0:
            holds[complement[atom]] = False


@kernel
def _list_operators(perception: Perception) -> None:
    operators, holds, atoms = perception.operators, perception.holds, perception.atoms
    strips, starts = operators.strips, operators.trigger_starts
    perception.applicable.count = perception.active.count = 0
    for position in range(atoms.count + 1):
        trigger = atoms.ids[position] if position < atoms.count else strips.positive_count
        for index in range(starts[trigger], starts[trigger + 1]):
            operator = int(operators.triggered[index])
            if effects_hold(strips, holds, operator):
                continue
            if all_hold(holds, preconditions(strips, operator)):
                append(perception.applicable, operator)
                if not operators.has_invariant[operators.schemas[operator]]:
                    append(perception.active, operator)
    for upheld in listed(perception.senses.upheld):
        if not effects_hold(strips, holds, int(upheld)):
            append(perception.active, int(upheld))
    for active in listed(perception.active):
        perception.active_in[active] = perception.revision


@kernel(forceinline=True)
def is_active(perception: Perception, operator: int) -> bool:
    return bool(perception.active_in[operator] == perception.revision)


@kernel
def goal_holds(perception: Perception) -> bool:
    return all_hold(perception.holds, listed(perception.senses.goal))


@kernel
def state_key(perception: Perception, operator: int) -> int:
    """Return the key of an operator's abstract state.

    Starting where its invariant does not hold, it will probably fail whatever it does. Those states
    are kept apart, so that the failures do not spoil what the same view means elsewhere.
    """
    key = view_key(perception.senses, operator)
    return key if is_active(perception, operator) else extend_key(key, 0)


@kernel
def outcome(perception: Perception, operator: int, terminated: bool) -> int:
    """Return how `operator` stands after a step (thesis 7.2).

    Its effects count first, unless they came with an end of the episode that misses the goal: to
    enter a room by falling into its lava is no success.
    """
    if is_active(perception, operator):
        return FAILED if terminated else IN_PROGRESS
    if terminated and not (perception.senses.goal_changed or goal_holds(perception)):
        return FAILED
    done = effects_hold(perception.operators.strips, perception.holds, operator)
    return SUCCEEDED if done else FAILED


@kernel
def reward_for(standing: int) -> float:
    """Return the reward that an operator derives from its outcome."""
    return 1.0 if standing == SUCCEEDED else -1.0 if standing == FAILED else 0.0


@kernel
def atoms_key(perception: Perception, atoms: IdList) -> int:
    """Return a key of a set of atoms."""
    key = 0
    for atom in listed(atoms):
        key ^= perception.operators.atom_keys[atom]
    return key


@kernel
def key_after(perception: Perception, operator: int) -> int:
    """Return the key that the atoms would have if just the operator's effects came about."""
    strips, key = perception.operators.strips, perception.key
    for atoms, true in (
        (add_effects(strips, operator), True),
        (delete_effects(strips, operator), False),
    ):
        for atom in atoms:
            if atom < strips.positive_count and perception.holds[atom] != true:
                key ^= perception.operators.atom_keys[atom]
    return key
