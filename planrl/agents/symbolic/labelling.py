"""The one view of a model's functions that kernels have, whether they are compiled or Python."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

from planrl.agents.symbolic.model import CompiledLabel, CompiledModel, CompiledView
from planrl.agents.symbolic.operators import Operators
from planrl.errors import InputError
from planrl.jit import COMPILED, Floats, Int32s, Ints, IntTable, Struct, kernel
from planrl.jit.hashing import extend_key, sequence_key

LONGEST_COMPILED_VIEW = 64


class IdList(Struct):
    """Ids of atoms or of operators: `ids[:count]`."""

    ids: Int32s
    count: int

    def __init__(self, capacity: int) -> None:
        super().__init__(ids=np.zeros(capacity))

    def get(self) -> Int32s:
        return self.ids[: self.count]

    def set(self, ids: Int32s) -> None:
        self.ids[: len(ids)] = ids
        self.count = len(ids)


@kernel(inline="always")  # only when inlined may a kernel return a slice
def listed(ids: IdList) -> Int32s:
    return ids.ids[: ids.count]


@kernel(forceinline=True)
def append(ids: IdList, item: int) -> None:
    ids.ids[ids.count] = item
    ids.count += 1


class Labeller(Struct):
    """Reads the current observation: `state` if compiled, and otherwise through Python."""

    operators: Operators
    atoms: IdList  # the true atoms, without complements, comparisons and derived ones
    goal: IdList
    values: Floats  # by variable: the label's numbers, and the bounds of the goal's comparisons
    atoms_changed: bool
    goal_changed: bool

    in_python: bool
    python_read: Callable[[], None]
    python_view: Callable[[int], int]
    python_fingerprint: Callable[[], int]
    invariant_holds: Callable[[int], bool]  # of an operator that has one

    state: Floats
    parameters: Floats
    vocabulary: Int32s  # the atom id for each position in the model's atoms, or -1
    arguments: IntTable  # by operator
    operator_keys: Ints  # by operator; only with no abstraction
    out: Ints
    has_goal: bool
    has_view: bool
    compiled_label: Annotated[CompiledLabel, COMPILED]
    compiled_goal: Annotated[CompiledLabel, COMPILED]
    compiled_view: Annotated[CompiledView, COMPILED]

    def __init__(self, operators: Operators) -> None:
        super().__init__()
        self.use(operators)

    def use(self, operators: Operators) -> None:
        """Make room for a task, with no atoms and its problem's goal."""
        self.operators, count = operators, operators.strips.atom_count
        self.atoms, self.goal = IdList(count), IdList(count)
        self.values = np.zeros(len(operators.variable_ids))
        self.goal.set(operators.task.goal)


def link_compiled(labeller: Labeller, model: CompiledModel) -> None:
    """Let a labeller call the model's compiled functions. The caller sets its `state`."""
    operators = labeller.operators
    atom_ids = operators.task.atom_ids
    labeller.parameters = model.parameters
    labeller.vocabulary = np.array([atom_ids.get(atom, -1) for atom in model.atoms], np.int32)
    labeller.out = np.zeros(max(len(model.atoms), LONGEST_COMPILED_VIEW), np.int64)
    labeller.compiled_label, labeller.arguments = model.label, operators.arguments
    if model.goal:
        labeller.has_goal, labeller.compiled_goal = True, model.goal
    if model.abstraction:
        labeller.has_view, labeller.compiled_view = True, model.abstraction
    else:
        labeller.operator_keys = operators.keys


@kernel
def read(labeller: Labeller) -> None:
    """Bring the atoms and the goal up to date, and say which changed."""
    if labeller.in_python:
        labeller.python_read()
        return
    count = labeller.compiled_label(labeller.state, labeller.parameters, labeller.out)
    labeller.atoms_changed = _translate(labeller, count, labeller.atoms)
    if labeller.has_goal:
        count = labeller.compiled_goal(labeller.state, labeller.parameters, labeller.out)
        labeller.goal_changed = _translate(labeller, count, labeller.goal)
        if labeller.goal.count < count:
            raise InputError("the compiled goal gives an atom that no operator mentions")


@kernel
def _translate(labeller: Labeller, count: int, atoms: IdList) -> bool:
    """Replace `atoms` by the ids of `out[:count]`. Return whether they differ."""
    vocabulary, ids = labeller.vocabulary, atoms.ids
    changed, kept = False, 0
    for position in labeller.out[:count]:
        if not 0 <= position < len(vocabulary):
            raise InputError("a compiled label or goal wrote a position outside the model's atoms")
        if vocabulary[position] >= 0:
            if kept == len(ids):
                raise InputError("a compiled label or goal wrote an atom twice")
            changed |= ids[kept] != vocabulary[position]
            ids[kept] = vocabulary[position]
            kept += 1
    changed |= kept != atoms.count
    atoms.count = kept
    return bool(changed)


@kernel(forceinline=True)
def view_key(labeller: Labeller, operator: int) -> int:
    """Return the key of the abstract state in which `operator` finds itself."""
    if labeller.in_python:
        return labeller.python_view(operator)
    if not labeller.has_view:
        return extend_key(labeller.operator_keys[operator], fingerprint(labeller))
    schema = labeller.operators.schemas[operator]
    args, out = labeller.arguments[operator], labeller.out
    count = labeller.compiled_view(labeller.state, labeller.parameters, schema, args, out)
    return sequence_key(labeller.operators.schema_keys[schema], out[:count])


@kernel
def fingerprint(labeller: Labeller) -> int:
    """Return a key of the whole observation."""
    if labeller.in_python:
        return labeller.python_fingerprint()
    key = 0
    for number in labeller.state:
        key = extend_key(key, int(np.float64(number).view(np.int64)))
    return key
