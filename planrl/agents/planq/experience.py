"""Every transition that the operators have seen, as a graph over abstract states, with counts.

A row of the tallies is one edge: (schema, state's key, action, next state's key). The tallies are
all that is saved and shared; the links here are an index over them.
"""

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.jit import Bools, Floats, FloatTable, Int32s, Ints, IntTable, Struct, grown, kernel

# Two states that no action leaves. Their keys are their slots.
FAILURE, SUCCESS = range(2)
NONE = -1

# Columns of `edges`.
SOURCE, ACTION, TARGET, NEXT_OUTCOME, NEXT_ARRIVAL = range(5)


class Experience(Struct):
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
    total_tries: float
    tried_pairs: int  # of state and action
    tried: Bools  # by schema: whether any action has been
    uncertain: Bools  # by schema: whether any pair has had two outcomes
    event: Ints  # scratch

    def __init__(self, action_count: int, schema_count: int) -> None:
        super().__init__(
            tallies=Tallies(event_width=4),
            states=KeyIndex(2),
            tries=np.zeros((0, action_count)),
            first_outcome=np.zeros((0, action_count)),
            edges=np.zeros((0, 5)),
            tried=np.zeros(schema_count),
            uncertain=np.zeros(schema_count),
            event=np.zeros(4),
        )
        insert(self.states, FAILURE)
        insert(self.states, SUCCESS)

    def resize_states(self, capacity: int) -> None:
        self.states.resize(capacity)
        self.schemas, self.tries = grown(self.schemas, capacity), grown(self.tries, capacity)
        self.first_outcome = grown(self.first_outcome, capacity, NONE)
        self.first_arrival = grown(self.first_arrival, capacity, NONE)

    def resize_edges(self, capacity: int) -> None:
        self.edges, self.counts = grown(self.edges, capacity), grown(self.counts, capacity)


@kernel
def state_of(experience: Experience, schema: int, key: int) -> int:
    """Return the slot of an abstract state, adding it if it is new. The caller has made room."""
    state = find(experience.states, key)
    if state < 0:
        state = insert(experience.states, key)
        experience.schemas[state] = schema
    return state


@kernel
def count_transition(experience: Experience, state: int, action: int, target: int) -> int:
    """Count one of this agent's own transitions, and return its edge."""
    edge = int(experience.first_outcome[state, action])
    while edge != NONE and experience.edges[edge, TARGET] != target:
        edge = experience.edges[edge, NEXT_OUTCOME]
    if edge == NONE:
        event, keys = experience.event, experience.states.keys
        event[0], event[1] = experience.schemas[state], keys[state]
        event[2], event[3] = action, keys[target]
        edge = row_of(experience.tallies, event)
    experience.tallies.own[edge, 0] += 1.0
    note(experience.tallies.changes, edge)
    catch_up(experience, edge)
    return edge


@kernel
def catch_up(experience: Experience, edge: int) -> None:
    """Bring the graph level with a row of the tallies. The caller has made room."""
    while experience.edge_count <= edge:
        _link_next_edge(experience)
    count = experience.tallies.own[edge, 0] + experience.tallies.others[edge, 0]
    added = count - experience.counts[edge]
    experience.counts[edge] = count
    state, action = experience.edges[edge, SOURCE], experience.edges[edge, ACTION]
    experience.tries[state, action] += added
    experience.total_tries += added


@kernel
def _link_next_edge(experience: Experience) -> None:
    edge = experience.edge_count
    experience.edge_count += 1
    event, links = experience.tallies.events[edge], experience.edges[edge]
    schema, action = event[0], event[2]
    source, target = state_of(experience, schema, event[1]), state_of(experience, schema, event[3])
    untried = experience.first_outcome[source, action] == NONE
    experience.tried_pairs += untried
    experience.tried[schema] = True
    experience.uncertain[schema] |= not untried
    links[SOURCE], links[ACTION], links[TARGET] = source, action, target
    links[NEXT_OUTCOME] = experience.first_outcome[source, action]
    links[NEXT_ARRIVAL] = experience.first_arrival[target]
    experience.first_outcome[source, action] = experience.first_arrival[target] = edge


@kernel
def is_certain(experience: Experience, state: int, action: int) -> bool:
    """Whether a tried action has only ever had one outcome in this state."""
    return bool(experience.edges[experience.first_outcome[state, action], NEXT_OUTCOME] == NONE)


@kernel
def relink(experience: Experience, keys: Ints, schemas: Int32s) -> None:
    """Rebuild the graph of loaded tallies, giving the states their old slots."""
    for state, key in enumerate(keys):
        state_of(experience, int(schemas[state]), key)
    for edge in range(experience.tallies.index.count):
        catch_up(experience, edge)
