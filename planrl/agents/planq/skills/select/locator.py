"""Reads an operator's variables, and finds the abstract state that the kept ones make.

The variables are its arguments and the observation, or else what its view returns.
"""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from planrl.agents.knowledge import Tallies
from planrl.agents.planq.skills.select.flattening import flatten, names_of, write_codes
from planrl.agents.planq.skills.select.pieces import ValueLists, remember
from planrl.agents.planq.skills.select.selection import Selection, keys_of, probes_of
from planrl.agents.planq.skills.table.abstraction import Locator
from planrl.agents.planq.skills.table.experience import TableExperience
from planrl.agents.symbolic.labelling import LONGEST_COMPILED_VIEW, view_key
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.errors import InputError
from planrl.jit import Bools, Ints, kernel
from planrl.jit.hashing import text_key

MAX_ROWS = 1 << 18
"""Once the lists and the table's experience have this many rows, no more lists are stored."""


class SelectingLocator(Locator):
    """An argument's value is the key of its name, which is the same in any problem."""

    selects: Bools  # by schema
    selection: Selection
    values: Ints  # the last that were read, and spare room
    object_keys: Ints  # by a compiled model's object
    python_read: Callable[[int], int]

    # These matter only to a locator that records.
    lists: ValueLists
    steps: Tallies
    entries: Tallies
    handovers: Tallies
    max_rows: int

    def __init__(
        self,
        observer: Observer,
        selects: Mapping[str, bool],
        selection: Selection,
        lists: ValueLists,
        experience: TableExperience,
        names: dict[str, list[str]] | None = None,
    ) -> None:
        """One that is given `names` records, and writes there the names of what it observes."""
        super().__init__(
            symbolic=observer.symbolic,
            locate=_locate,
            selection=selection,
            python_read=self._read,
            lists=lists,
            steps=experience.steps,
            entries=experience.entries,
            handovers=experience.handovers,
            max_rows=0 if names is None else MAX_ROWS,
        )
        self._observer, self._update, self._observation = observer, -1, np.zeros(0, np.int64)
        self._names = names
        self._values = self.values  # A plain attribute is quicker to reach than a field.
        self.fit(selects)

    def fit(self, selects: Mapping[str, bool]) -> None:
        """Follow the observer's present task, given by name whether each schema selects."""
        observer = self._observer
        self.selects = np.array([selects.get(name, False) for name in observer.operators.names])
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
        if self._names is not None and name not in self._names:
            shown = (seen, "view") if view else (observer.observation(), "observation")
            self._names[name] = names_of(*shown)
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
def stores_lists(locator: SelectingLocator) -> bool:
    """Whether states are recorded with all their variables, and not just by the table's key."""
    rows = locator.lists.pieces.index.count + locator.steps.index.count
    return rows + locator.entries.index.count + locator.handovers.index.count < locator.max_rows


@kernel
def _locate(locator: SelectingLocator, operator: int) -> None:
    operators = locator.symbolic.operators
    schema = operators.schemas[operator]
    if not locator.selects[schema]:
        key = view_key(locator.symbolic.labeller, operator)
        locator.recorded, locator.key, locator.fine_key, locator.probes = key, key, key, 0
        return
    count = _read_values(locator, operator)
    schema_key, values = operators.schema_keys[schema], locator.values[:count]
    key, fine_key = keys_of(locator.selection, schema_key, values)
    if stores_lists(locator):
        locator.recorded, locator.key = remember(locator.lists, values), key
        locator.fine_key = fine_key
        locator.probes = probes_of(locator.selection, schema_key, values)
    else:
        locator.recorded, locator.key, locator.fine_key, locator.probes = key, key, key, 0


@kernel
def _read_values(locator: SelectingLocator, operator: int) -> int:
    """Fill `values`, which may be replaced, and return how many there are."""
    labeller = locator.symbolic.labeller
    if labeller.in_python:
        return locator.python_read(operator)
    args, values, count = labeller.arguments[operator], locator.values, 0
    if labeller.has_view:
        schema = labeller.operators.schemas[operator]
        return labeller.compiled_view(labeller.state, labeller.parameters, schema, args, values)
    while count < len(args) and args[count] >= 0:
        values[count], count = locator.object_keys[args[count]], count + 1
    write_codes(labeller.state, values[count:])
    return count + len(labeller.state)
