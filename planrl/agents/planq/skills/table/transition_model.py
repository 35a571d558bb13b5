"""Every transition that the operators have seen, as a graph over abstract states, with counts.

A row of the tallies is one edge: (schema, state's key, action, next state's key). The tallies are
all that is shared; the links here are an index over them.
"""

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.jit import Floats, FloatTable, Int32s, Ints, IntTable, Struct, grown, kernel

# Three states that no action leaves. Their keys are their slots.
FAILURE, SUCCESS, CUT_SHORT = range(3)
NONE = -1

# Columns of `edges`.
SOURCE, ACTION, TARGET, NEXT_OUTCOME, NEXT_ARRIVAL = range(5)

# The tallies' amounts. All but the first are sums over the measured transitions, which those from a
# file of format 1 are not.
AMOUNTS = _COUNT, _MEASURED, _PENALTIES, _SQUARES, _ATOM_CHANGES = range(5)


class TransitionModel(Struct):
    """Linked lists hold the outcomes of each (state, action), and the arrivals at each state."""

    tallies: Tallies
    states: KeyIndex
    schemas: Int32s  # by state
    tries: FloatTable  # by state and action
    first_outcome: IntTable  # by state and action: an edge, or NONE
    first_arrival: Ints  # by state
    edges: IntTable
    counts: Floats  # by edge: own and others' together
    edge_count: int
    event: Ints  # scratch

    def __init__(self, action_count: int) -> None:
        super().__init__(
            tallies=Tallies(event_width=4, amount_width=len(AMOUNTS)),
            states=KeyIndex(CUT_SHORT + 1),
            tries=np.zeros((0, action_count)),
            first_outcome=np.zeros((0, action_count)),
            edges=np.zeros((0, 5)),
            event=np.zeros(4),
        )
        # Small keys lie in the bucket of their own number.
        self.states.keys[:] = np.arange(CUT_SHORT + 1)
        self.states.buckets[: CUT_SHORT + 1] = self.states.keys + 1
        self.states.count = CUT_SHORT + 1

    def resize_states(self, capacity: int) -> None:
        self.states.resize(capacity)
        self.schemas, self.tries = grown(self.schemas, capacity), grown(self.tries, capacity)
        self.first_outcome = grown(self.first_outcome, capacity, NONE)
        self.first_arrival = grown(self.first_arrival, capacity, NONE)

    def resize_edges(self, capacity: int) -> None:
        self.edges, self.counts = grown(self.edges, capacity), grown(self.counts, capacity)


@kernel(forceinline=True)
def state_of(model: TransitionModel, schema: int, key: int) -> int:
    """Return the slot of an abstract state, adding it if it is new. The caller has made room."""
    state = find(model.states, key)
    if state < 0:
        state = insert(model.states, key)
        model.schemas[state] = schema
    return state


@kernel(forceinline=True)
def count_transition(
    model: TransitionModel,
    state: int,
    action: int,
    target: int,
    penalty: float,
    atoms_changed: bool,
) -> int:
    """Count one of this agent's own transitions, and return its edge."""
    edge = int(model.first_outcome[state, action])
    while edge != NONE and model.edges[edge, TARGET] != target:
        edge = model.edges[edge, NEXT_OUTCOME]
    if edge == NONE:
        edge = _add_edge(model, state, action, target)
    amounts = model.tallies.own[edge]
    amounts[_COUNT] += 1.0
    amounts[_MEASURED] += 1.0
    amounts[_PENALTIES] += penalty
    amounts[_SQUARES] += penalty * penalty
    amounts[_ATOM_CHANGES] += atoms_changed
    note(model.tallies.changes, edge)
    model.counts[edge] += 1.0
    model.tries[state, action] += 1.0
    return edge


@kernel
def _add_edge(model: TransitionModel, state: int, action: int, target: int) -> int:
    event, keys = model.event, model.states.keys
    event[0], event[1] = model.schemas[state], keys[state]
    event[2], event[3] = action, keys[target]
    edge = row_of(model.tallies, event)
    catch_up(model, edge)
    return edge


@kernel
def catch_up(model: TransitionModel, edge: int) -> None:
    """Bring the graph level with a row of the tallies. The caller has made room."""
    while model.edge_count <= edge:
        _link_next_edge(model)
    added = _total(model, edge, _COUNT) - model.counts[edge]
    model.counts[edge] += added
    model.tries[model.edges[edge, SOURCE], model.edges[edge, ACTION]] += added


@kernel
def _link_next_edge(model: TransitionModel) -> None:
    edge = model.edge_count
    model.edge_count += 1
    event, links = model.tallies.events[edge], model.edges[edge]
    schema, action = event[0], event[2]
    source, target = state_of(model, schema, event[1]), state_of(model, schema, event[3])
    links[SOURCE], links[ACTION], links[TARGET] = source, action, target
    links[NEXT_OUTCOME] = model.first_outcome[source, action]
    links[NEXT_ARRIVAL] = model.first_arrival[target]
    model.first_outcome[source, action] = model.first_arrival[target] = edge


@kernel
def _total(model: TransitionModel, edge: int, column: int) -> float:
    return float(model.tallies.own[edge, column] + model.tallies.others[edge, column])


@kernel
def penalty_of(model: TransitionModel, edge: int, default: float) -> tuple[float, float]:
    """Return the mean and the variance of an edge's penalty."""
    measured = _total(model, edge, _MEASURED)
    if measured == 0:
        return default, 0.0
    mean = _total(model, edge, _PENALTIES) / measured
    variance = _total(model, edge, _SQUARES) / measured - mean * mean
    # Summing equal penalties leaves a variance that is only rounding.
    return mean, variance if variance > 1e-9 * mean * mean else 0.0


@kernel
def leaves_atoms_alone(model: TransitionModel, edge: int) -> bool:
    return 2 * _total(model, edge, _ATOM_CHANGES) < _total(model, edge, _MEASURED)


@kernel(forceinline=True)
def has_varied(model: TransitionModel, state: int, action: int) -> bool:
    """Whether an action has led from this state to more than one other."""
    edge = model.first_outcome[state, action]
    return bool(edge != NONE and model.edges[edge, NEXT_OUTCOME] != NONE)


@kernel
def relink(model: TransitionModel, keys: Ints, schemas: Int32s) -> None:
    """Rebuild the graph of loaded tallies, giving the states their old slots."""
    for state, key in enumerate(keys):
        state_of(model, int(schemas[state]), key)
    for edge in range(model.tallies.index.count):
        catch_up(model, edge)
