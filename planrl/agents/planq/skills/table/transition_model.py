"""Every transition that the operators have seen, as a graph over abstract states, with counts.

A row of the tallies is one edge: (schema, state's key, action, next state's key). A group shares
the tallies. Where variables are selected it shares a log of steps too, which has the other amounts.
"""

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.jit import Floats, FloatTable, Int32s, Ints, IntTable, Struct, kernel, resized

# Three states that no action leaves. Their keys are their slots.
FAILURE, SUCCESS, CUT_SHORT = range(3)
NONE = -1

# Columns of `edges`.
SOURCE, ACTION, TARGET, NEXT_OUTCOME, NEXT_ARRIVAL = range(5)

# The tallies' amounts. All but the first are sums over the measured transitions, which those from a
# file of format 1 are not.
AMOUNTS = COUNT, _MEASURED, PENALTIES, SQUARES, _ATOM_CHANGES = range(5)


class TransitionModel(Struct):
    """Linked lists hold the outcomes of each (state, action), and the arrivals at each state."""

    tallies: Tallies
    states: KeyIndex
    schemas: Int32s  # by state
    tries: FloatTable  # by state and action
    first_outcome: IntTable  # by state and action: an edge, or NONE
    first_arrival: Ints  # by state
    edges: IntTable
    rows: Ints  # by edge: its row of the tallies, or NONE
    logged: FloatTable  # by edge: its amounts from the log
    counts: Floats  # by edge: all of them together
    edge_count: int
    event: Ints  # scratch

    def __init__(self, action_count: int) -> None:
        super().__init__(
            tallies=Tallies(event_width=4, amount_width=len(AMOUNTS)),
            states=KeyIndex(CUT_SHORT + 1),
            tries=np.zeros((0, action_count)),
            first_outcome=np.zeros((0, action_count)),
            edges=np.zeros((0, 5)),
            logged=np.zeros((0, len(AMOUNTS))),
            event=np.zeros(4),
        )
        # Small keys lie in the bucket of their own number.
        self.states.keys[:] = np.arange(CUT_SHORT + 1)
        self.states.buckets[: CUT_SHORT + 1] = self.states.keys + 1
        self.states.count = CUT_SHORT + 1

    def resize_states(self, capacity: int) -> None:
        self.states.resize(capacity)
        self.schemas, self.tries = resized(self.schemas, capacity), resized(self.tries, capacity)
        self.first_outcome = resized(self.first_outcome, capacity, NONE)
        self.first_arrival = resized(self.first_arrival, capacity, NONE)

    def resize_edges(self, capacity: int) -> None:
        self.edges, self.counts = resized(self.edges, capacity), resized(self.counts, capacity)
        self.rows, self.logged = resized(self.rows, capacity, NONE), resized(self.logged, capacity)

    def clear(self) -> None:
        """Forget the graph, but not the tallies."""
        states, edges = self.states.count, self.edge_count
        self.tries[:states] = self.counts[:edges] = self.logged[:edges] = 0.0
        self.first_outcome[:states] = self.first_arrival[:states] = self.rows[:edges] = NONE
        self.states.count, self.edge_count = CUT_SHORT + 1, 0
        self.states.resize(len(self.tries))


@kernel(forceinline=True)
def state_of(model: TransitionModel, schema: int, key: int) -> int:
    """Return the slot of an abstract state, adding it if it is new. The caller has made room."""
    state = find(model.states, key)
    if state < 0:
        state = insert(model.states, key)
        model.schemas[state] = schema
    return state


@kernel(forceinline=True)
def find_edge(model: TransitionModel, state: int, action: int, target: int) -> int:
    edge = int(model.first_outcome[state, action])
    while edge != NONE and model.edges[edge, TARGET] != target:
        edge = model.edges[edge, NEXT_OUTCOME]
    return edge


@kernel(forceinline=True)
def edge_of(model: TransitionModel, state: int, action: int, target: int) -> int:
    """Return an edge, adding it if it is new. The caller has made room."""
    edge = find_edge(model, state, action, target)
    if edge == NONE:
        edge, links = model.edge_count, model.edges[model.edge_count]
        links[SOURCE], links[ACTION], links[TARGET] = state, action, target
        links[NEXT_OUTCOME] = model.first_outcome[state, action]
        links[NEXT_ARRIVAL] = model.first_arrival[target]
        model.first_outcome[state, action] = model.first_arrival[target] = edge
        model.edge_count += 1
    return edge


@kernel(forceinline=True)
def count_transition(
    model: TransitionModel, edge: int, penalty: float, atoms_changed: bool, is_logged: bool
) -> None:
    """Count one of this agent's own transitions: in the tallies, unless the log has it."""
    if is_logged:
        add_step(model.logged[edge], penalty, atoms_changed)
    else:
        if model.rows[edge] == NONE:
            _add_row(model, edge)
        add_step(model.tallies.own[model.rows[edge]], penalty, atoms_changed)
        note(model.tallies.changes, model.rows[edge])
    model.counts[edge] += 1.0
    model.tries[model.edges[edge, SOURCE], model.edges[edge, ACTION]] += 1.0


@kernel(forceinline=True)
def add_step(amounts: Floats, penalty: float, atoms_changed: bool) -> None:
    amounts[COUNT] += 1.0
    amounts[_MEASURED] += 1.0
    amounts[PENALTIES] += penalty
    amounts[SQUARES] += penalty * penalty
    amounts[_ATOM_CHANGES] += atoms_changed


@kernel
def _add_row(model: TransitionModel, edge: int) -> None:
    event, keys, links = model.event, model.states.keys, model.edges[edge]
    event[0], event[1] = model.schemas[links[SOURCE]], keys[links[SOURCE]]
    event[2], event[3] = links[ACTION], keys[links[TARGET]]
    model.rows[edge] = row_of(model.tallies, event)
    update_count(model, edge)


@kernel
def catch_up(model: TransitionModel, row: int) -> int:
    """Bring the graph level with a row of the tallies, and return its edge. There must be room."""
    edge = row
    if row >= model.edge_count or model.rows[row] != row:
        event = model.tallies.events[row]
        source, target = state_of(model, event[0], event[1]), state_of(model, event[0], event[3])
        edge = edge_of(model, source, event[2], target)
        model.rows[edge] = row
    update_count(model, edge)
    return edge


@kernel
def update_count(model: TransitionModel, edge: int) -> None:
    added = _total(model, edge, COUNT) - model.counts[edge]
    model.counts[edge] += added
    model.tries[model.edges[edge, SOURCE], model.edges[edge, ACTION]] += added


@kernel
def _total(model: TransitionModel, edge: int, column: int) -> float:
    row, tallies = model.rows[edge], model.tallies
    shared = 0.0 if row == NONE else tallies.own[row, column] + tallies.others[row, column]
    return float(shared + model.logged[edge, column])


@kernel
def penalty_of(model: TransitionModel, edge: int, default: float) -> tuple[float, float]:
    """Return the mean and the variance of an edge's penalty."""
    measured = _total(model, edge, _MEASURED)
    if measured == 0:
        return default, 0.0
    mean = _total(model, edge, PENALTIES) / measured
    variance = _total(model, edge, SQUARES) / measured - mean * mean
    # Summing equal penalties leaves a variance that is only rounding.
    return mean, variance if variance > 1e-9 * mean * mean else 0.0


@kernel
def chance_of_new_atoms(model: TransitionModel, edge: int) -> float:
    """Return the share of an edge's steps that changed the atoms."""
    return _total(model, edge, _ATOM_CHANGES) / max(_total(model, edge, _MEASURED), 1.0)


@kernel(forceinline=True)
def has_varied(model: TransitionModel, state: int, action: int) -> bool:
    """Whether an action has led from this state to more than one other."""
    edge = model.first_outcome[state, action]
    return bool(edge != NONE and model.edges[edge, NEXT_OUTCOME] != NONE)


@kernel
def relink(model: TransitionModel, keys: Ints, schemas: Int32s, edges: IntTable) -> None:
    """Rebuild the graph of loaded tallies, giving the states and the edges their old slots."""
    for state, key in enumerate(keys):
        state_of(model, int(schemas[state]), key)
    for links in edges:
        update_count(model, edge_of(model, links[SOURCE], links[ACTION], links[TARGET]))
    for row in range(model.tallies.index.count):
        catch_up(model, row)
