"""Reads an operator's variables: its arguments and the observation, or what its view returns."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from planrl.agents.planq.skills.select.flattening import flatten, names_of, write_codes
from planrl.agents.planq.skills.select.selection import Selection, keys_of
from planrl.agents.planq.skills.table.hooks import Views
from planrl.agents.symbolic.labelling import LONGEST_COMPILED_VIEW
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.errors import InputError
from planrl.jit import Bools, Ints, kernel
from planrl.jit.hashing import text_key


class Reader(Views):
    """Follows one observer. An argument's value is the key of its name, the same in any problem."""

    symbolic: SymbolicState
    selection: Selection
    values: Ints  # the last that were read, and spare room
    object_keys: Ints  # by a compiled model's object
    python_read: Callable[[int], int]

    def __init__(self, observer: Observer, selects: Bools, selection: Selection) -> None:
        super().__init__(
            is_on=True,
            selects=selects,
            key=_key,
            symbolic=observer.symbolic,
            selection=selection,
            python_read=self._read,
        )
        self._observer, self._update, self._observation = observer, -1, np.zeros(0, np.int64)
        self._values = self.values  # A plain attribute is quicker to reach than a field.
        self.names: dict[str, list[str]] = {}
        """By schema, once it has left `unnamed`: the names of its observed variables."""
        self.unnamed: set[str] = set()
        self.fit()

    def fit(self) -> None:
        """Make room for what a compiled model can write in the observer's present task."""
        observer = self._observer
        if not observer.python:
            self.object_keys = _keys_of_names(tuple(observer.operators.object_ids))
            observed = max(observer.row_size, LONGEST_COMPILED_VIEW)
            self.values = np.zeros(observer.operators.arguments.shape[1] + observed, np.int64)

    def _read(self, operator: int) -> int:
        observer = self._observer
        name, args = observer.operator(operator)
        assert observer.python
        if view := observer.python.model.abstraction.get(name):
            assert callable(view)
            seen, args = view(observer.observation(), args), ()
            if seen is None:
                raise InputError(f"the view that {name} selects from must return values, not None")
            seen = tuple(seen) if isinstance(seen, Iterator) else seen
            observed = flatten(seen)
        else:
            if self._update != (update := observer.symbolic.updates):
                self._observation, self._update = flatten(observer.observation()), update
            observed = self._observation
        if name in self.unnamed:
            shown = (seen, "view") if view else (observer.observation(), "observation")
            self.names[name] = names_of(*shown)
            self.unnamed.remove(name)
        arity, count = len(args), len(args) + len(observed)
        if count > len(self._values):
            self.values = self._values = np.zeros(count, np.int64)
        if arity:
            self._values[:arity] = _keys_of_names(args)
        self._values[arity:count] = observed
        return count


@functools.lru_cache(4096)
def _keys_of_names(names: Args) -> Ints:
    return np.array([text_key(name) for name in names], np.int64)


@kernel
def read_values(reader: Reader, operator: int) -> int:
    """Fill `values`, which may be replaced, and return how many there are."""
    labeller = reader.symbolic.labeller
    if labeller.in_python:
        return reader.python_read(operator)
    args, values, count = labeller.arguments[operator], reader.values, 0
    if labeller.has_view:
        schema = labeller.operators.schemas[operator]
        return labeller.compiled_view(labeller.state, labeller.parameters, schema, args, values)
    while count < len(args) and args[count] >= 0:
        values[count], count = reader.object_keys[args[count]], count + 1
    write_codes(labeller.state, values[count:])
    return count + len(labeller.state)


@kernel
def schema_key_of(symbolic: SymbolicState, operator: int) -> int:
    return int(symbolic.operators.schema_keys[symbolic.operators.schemas[operator]])


@kernel
def _key(reader: Reader, operator: int) -> int:
    count = read_values(reader, operator)
    schema_key = schema_key_of(reader.symbolic, operator)
    return keys_of(reader.selection, schema_key, reader.values[:count])[0]
