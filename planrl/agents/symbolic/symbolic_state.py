"""The symbolic state of the moment: which atoms hold, and which operators could be running."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from planrl.agents.symbolic.extended_state import ExtendedState, complete
from planrl.agents.symbolic.labelling import IdList, Labeller, append, listed, read, view_key
from planrl.agents.symbolic.operators import Operators, all_hold, effects_hold
from planrl.agents.symbolic.over_all import over_all_holds
from planrl.agents.symbolic.renumbering import ABSENT, Renumbering
from planrl.jit import COMPILED, Bools, Ints, Struct, kernel
from planrl.jit.hashing import extend_key, sequence_key
from planrl.planning.plans import add_effects, delete_effects, preconditions

# An operator is interrupted when the episode is won by other means, which says nothing against it.
IN_PROGRESS, SUCCEEDED, FAILED, INTERRUPTED = range(4)


class SymbolicState(Struct):
    """All that follows from the latest observation."""

    operators: Operators
    labeller: Labeller
    holds: Bools  # by atom, complements included
    atoms: IdList  # as in the labeller, kept so that they can be cleared
    key: int  # of those atoms
    revision: int  # counts changes of the atoms
    updates: int
    held_in: Ints  # by atom: the last revision in which it held
    appeared: int  # an atom that the last change made true, or -1
    has_news: bool  # whether the last update brought an object, or an atom that no operator adds
    last_goal: IdList
    met_last_goal: bool  # when the goal changed last
    continuing: bool  # whether the next update follows on from the last; false for a new episode
    regrounded: bool  # since the last update
    running: int  # the operator whose attempt is under way, or ABSENT

    # By operator: the row that holds what the learner knows of it. That is its number in the
    # learner's task or, if that task lacks it, that task's count plus its schema.
    learned_as: Ints

    # `complete` is set, and so compiled, only for a task that `is_extended`.
    is_extended: bool
    extended: ExtendedState
    complete: Annotated[Callable[[ExtendedState, Labeller, int, bool], None], COMPILED]

    applicable: IdList  # the operators whose preconditions hold, and whose effects do not yet
    # An operator is active while its invariant holds, and its effects do not. The user's invariants
    # are called only on demand, since far more operators may satisfy one than are applicable.
    active_in: Ints  # by operator: the last revision in which it was active
    checked_in: Ints  # by operator: the last revision in which its invariant was called

    def __init__(self, labeller: Labeller) -> None:
        super().__init__(labeller=labeller, running=ABSENT)
        self._allocate()

    def _allocate(self) -> None:
        self.operators = operators = self.labeller.operators
        strips = operators.strips
        self.holds = np.arange(strips.atom_count) >= strips.positive_count
        self.atoms, self.applicable = IdList(strips.atom_count), IdList(strips.operator_count)
        self.last_goal = IdList(strips.atom_count)
        self.held_in = np.zeros(strips.atom_count, np.int64)
        self.checked_in, self.active_in = np.zeros((2, strips.operator_count), np.int64)
        self.learned_as = np.arange(strips.operator_count)
        self.is_extended = operators.task.extension is not None
        if self.is_extended:
            self.extended, self.complete = ExtendedState(operators), complete

    def reground(self, renumbering: Renumbering) -> None:
        """Move to another task with the labeller. Both keep what they last read."""
        labeller, atoms = self.labeller, renumbering.atoms
        labelled, goal = labeller.atoms.get(), labeller.goal.get()
        true, applicable, held_in = self.atoms.get(), self.applicable.get(), self.held_in
        checked_in, active_in, last_goal = self.checked_in, self.active_in, self.last_goal.get()
        extended = self.extended if self.is_extended else None
        labeller.use(renumbering.new)
        labeller.atoms.set(atoms.survivors(labelled))
        if labeller.has_goal:
            labeller.goal.set(atoms.survivors(goal))
        self._allocate()
        self.atoms.set(true := atoms.survivors(true))
        opposites = renumbering.new.strips.complement[true]
        self.holds[true], self.holds[opposites[opposites >= 0]] = True, False
        self.applicable.set(renumbering.survivors(applicable))
        self.held_in = atoms.carry(held_in)
        self.last_goal.set(atoms.survivors(last_goal))
        self.checked_in, self.active_in = map(renumbering.carry, (checked_in, active_in))
        self.running, self.regrounded = renumbering.renumber(self.running), True
        if self.is_extended:
            self.extended.take_over(extended, renumbering, self.holds)


@kernel
def update_symbolic_state(symbolic: SymbolicState) -> None:
    """Read the current observation. That may reground, so take no array from before it."""
    labeller = symbolic.labeller
    # Left false if the user's code raises, so that the next update takes nothing for granted.
    continuing, symbolic.continuing = symbolic.continuing, False
    symbolic.updates, symbolic.has_news = symbolic.updates + 1, False
    read(labeller)
    labeller.atoms_changed |= symbolic.regrounded or not continuing
    labeller.goal_changed = (labeller.has_goal and labeller.goal_changed) or not continuing
    if labeller.atoms_changed:
        symbolic.revision, symbolic.regrounded = symbolic.revision + 1, False
        if symbolic.is_extended:
            symbolic.complete(symbolic.extended, labeller, symbolic.updates, continuing)
        _replace_atoms(
            symbolic, symbolic.extended.atoms if symbolic.is_extended else labeller.atoms
        )
        symbolic.key = atoms_key(symbolic, symbolic.atoms)
        _list_operators(symbolic)
    if labeller.goal_changed:
        _replace_goal(symbolic)
    symbolic.continuing = True


@kernel
def _replace_goal(symbolic: SymbolicState) -> None:
    last_goal, running = symbolic.last_goal, symbolic.running
    if len(symbolic.labeller.values):
        # The old goal's bounds are overwritten, so it counts as met if an operator just succeeded.
        symbolic.met_last_goal = running != ABSENT and _has_succeeded(symbolic, running)
    else:
        symbolic.met_last_goal = all_hold(symbolic.holds, listed(last_goal))
    last_goal.count = 0
    for atom in listed(symbolic.labeller.goal):
        append(last_goal, int(atom))


@kernel(forceinline=True)
def begin_attempt(symbolic: SymbolicState, operator: int) -> None:
    """Numeric effects count from here on."""
    symbolic.running = operator
    if symbolic.is_extended:
        symbolic.extended.since = symbolic.updates


@kernel
def _replace_atoms(symbolic: SymbolicState, true: IdList) -> None:
    holds, complement = symbolic.holds, symbolic.operators.strips.complement
    for atom in listed(symbolic.atoms):
        holds[atom] = False
        if complement[atom] >= 0:
            holds[complement[atom]] = True
    symbolic.atoms.count, symbolic.appeared = 0, -1
    for atom in listed(true):
        if not holds[atom]:
            append(symbolic.atoms, int(atom))
        if symbolic.held_in[atom] < symbolic.revision - 1:
            symbolic.appeared = atom
            symbolic.has_news |= symbolic.operators.is_given[atom]
        holds[atom], symbolic.held_in[atom] = True, symbolic.revision
        if complement[atom] >= 0:
            holds[complement[atom]] = False


@kernel(forceinline=True)
def has_nothing_to_do(symbolic: SymbolicState, operator: int) -> bool:
    """Whether an operator's effects hold already. An increase or a decrease never does."""
    if symbolic.is_extended and symbolic.extended.has_more_to_do[operator]:
        return False
    return effects_hold(symbolic.operators.strips, symbolic.holds, operator)


@kernel
def _list_operators(symbolic: SymbolicState) -> None:
    operators, holds, atoms = symbolic.operators, symbolic.holds, symbolic.atoms
    strips, starts = operators.strips, operators.trigger_starts
    symbolic.applicable.count = 0
    for position in range(atoms.count + 1):
        trigger = atoms.ids[position] if position < atoms.count else strips.positive_count
        for index in range(starts[trigger], starts[trigger + 1]):
            operator = int(operators.triggered[index])
            if has_nothing_to_do(symbolic, operator):
                continue
            if all_hold(holds, preconditions(strips, operator)):
                append(symbolic.applicable, operator)
                if not operators.has_invariant[operators.schemas[operator]]:
                    symbolic.active_in[operator] = symbolic.revision


@kernel(forceinline=True)
def is_active(symbolic: SymbolicState, operator: int) -> bool:
    if symbolic.active_in[operator] == symbolic.revision:
        return True
    operators = symbolic.operators
    return operators.has_invariant[operators.schemas[operator]] and _check(symbolic, operator)


@kernel
def _check(symbolic: SymbolicState, operator: int) -> bool:
    """Call an operator's invariant, unless it has been found false in this revision."""
    if symbolic.checked_in[operator] == symbolic.revision:
        return False
    active = not has_nothing_to_do(symbolic, operator) and _invariant_holds(symbolic, operator)
    symbolic.checked_in[operator] = symbolic.revision
    symbolic.active_in[operator] = symbolic.revision if active else 0
    return active


@kernel
def _invariant_holds(symbolic: SymbolicState, operator: int) -> bool:
    operators = symbolic.operators
    if operators.has_users_invariant[operators.schemas[operator]]:
        return symbolic.labeller.invariant_holds(operator)
    # Where a durative action may start, its effects at the start see to the rest of `over all`.
    may_start = preconditions_hold(symbolic, operator)
    return may_start or over_all_holds(operators.over_all, symbolic.holds, operator)


@kernel
def preconditions_hold(symbolic: SymbolicState, operator: int) -> bool:
    return all_hold(symbolic.holds, preconditions(symbolic.operators.strips, operator))


@kernel
def reached_goal(symbolic: SymbolicState) -> bool:
    """Whether the last step reached the goal. A goal function may at once give the next one."""
    return (symbolic.labeller.goal_changed and symbolic.met_last_goal) or goal_holds(symbolic)


@kernel
def goal_holds(symbolic: SymbolicState) -> bool:
    return all_hold(symbolic.holds, listed(symbolic.labeller.goal))


@kernel
def state_key(symbolic: SymbolicState, operator: int) -> int:
    """Return the key of an operator's abstract state.

    Starting where its invariant does not hold, it will probably fail whatever it does. Those states
    are kept apart, so that the failures do not spoil what the same view means elsewhere.
    """
    key = view_key(symbolic.labeller, operator)
    return key if is_active(symbolic, operator) else extend_key(key, 0)


@kernel
def outcome(symbolic: SymbolicState, operator: int, terminated: bool) -> int:
    """Return how `operator` stands after a step (thesis 7.2).

    Its effects count first, unless they came with an end of the episode that misses the goal: to
    enter a room by falling into its lava is no success.
    """
    # An operator that has raised a number could go on to raise it again, and so is still active.
    done = symbolic.is_extended and symbolic.extended.done_in[operator] == symbolic.updates
    if not done and is_active(symbolic, operator):
        return FAILED if terminated else IN_PROGRESS
    if terminated and not reached_goal(symbolic):
        return FAILED
    return SUCCEEDED if _has_succeeded(symbolic, operator) else FAILED


@kernel(forceinline=True)
def _has_succeeded(symbolic: SymbolicState, operator: int) -> bool:
    if symbolic.is_extended and symbolic.extended.depends_on_state[operator]:
        return bool(symbolic.extended.done_in[operator] == symbolic.updates)
    return effects_hold(symbolic.operators.strips, symbolic.holds, operator)


@kernel
def reward_for(status: int) -> float:
    """Return the reward that an operator derives from its outcome."""
    return 1.0 if status == SUCCEEDED else -1.0 if status == FAILED else 0.0


@kernel
def atoms_key(symbolic: SymbolicState, atoms: IdList) -> int:
    """Return a key of a set of atoms."""
    key = 0
    for atom in listed(atoms):
        key ^= symbolic.operators.atom_keys[atom]
    return key


@kernel(forceinline=True)
def whole_key(symbolic: SymbolicState) -> int:
    """Return a key of the atoms and the numbers."""
    return (
        sequence_key(symbolic.key, symbolic.extended.state)
        if symbolic.is_extended
        else symbolic.key
    )


@kernel
def key_after(symbolic: SymbolicState, operator: int) -> int:
    """Return the key that the atoms would have if just the operator's effects came about."""
    strips, key = symbolic.operators.strips, symbolic.key
    for atoms, true in (
        (add_effects(strips, operator), True),
        (delete_effects(strips, operator), False),
    ):
        for atom in atoms:
            if atom < strips.positive_count and symbolic.holds[atom] != true:
                key ^= symbolic.operators.atom_keys[atom]
    return key
