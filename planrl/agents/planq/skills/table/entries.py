"""Where operators begin: the abstract states in which they become applicable, and after what.

An operator's usual cost is what today's values promise from its entries. The mean of past attempts
would remember how clumsy it once was, and could lock the planner on to a worse route.

Operators with an entry in common form a class with one cost. The skill cannot tell them apart, and
differences between them would be noise that bends straight plans into zigzags.
"""

import numpy as np

from planrl.agents.knowledge import Tallies, row_of
from planrl.agents.planq.skills.interface import UNKNOWN, Quote
from planrl.agents.planq.skills.table.transition_model import NONE
from planrl.agents.planq.skills.table.values import ValueFunction, cost_of_value
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.jit import Floats, FloatTable, Int32s, Ints, Struct, kernel, resized


class Entries(Struct):
    counts: Floats  # by state: how often an operator became applicable there
    entrants: Ints  # by state: one such operator, or NONE
    parents: Ints  # by operator: a union-find forest of the classes

    # A handover is an (ending, state) in which some operator was applicable right after the ending.
    # An ending is an edge into SUCCESS, and has a linked list of its handovers.
    handovers: Tallies
    first_handover: Ints  # by edge
    next_handover: Ints  # by handover

    # Scratch.
    event: Ints
    least_costs: Floats  # by class; infinite outside `keep_useful_endings`

    def __init__(self, operator_count: int) -> None:
        super().__init__(parents=np.arange(operator_count), event=np.zeros(2))
        self.least_costs = np.full(operator_count, np.inf)
        self.clear()

    def clear(self) -> None:
        self.counts[:], self.entrants[:], self.first_handover[:] = 0.0, NONE, NONE
        self.parents[:] = np.arange(len(self.parents))
        self.handovers = Tallies(event_width=2)
        grow = self.handovers.grow

        def grow_links() -> None:
            grow()
            self.next_handover = resized(self.next_handover, len(self.handovers.own))

        self.handovers.grow = grow_links
        self.next_handover = np.zeros(len(self.handovers.own), np.int64)

    def resize(self, states: int, edges: int) -> None:
        self.counts, self.entrants = (
            resized(self.counts, states),
            resized(self.entrants, states, NONE),
        )
        self.first_handover = resized(self.first_handover, edges, NONE)

    def reground(self, renumbering: Renumbering) -> None:
        """A class lives on in those of its operators that remain, under the last of them."""
        old_classes, operators = self.classes(), np.arange(len(renumbering.sources))
        classes = renumbering.carry(old_classes, NONE)
        heads = np.full(len(old_classes) + 1, NONE)
        heads[classes[classes != NONE]] = operators[classes != NONE]
        self.parents = np.where(classes == NONE, operators, heads[classes])
        self.entrants = heads[np.append(old_classes, NONE)[self.entrants]]
        self.least_costs = np.full(len(operators), np.inf)

    def classes(self) -> Ints:
        """Return the head of each operator's class."""
        heads = self.parents
        while np.any(heads != (higher := heads[heads])):
            heads = higher
        return heads.copy()

    def cautious_costs(self, function: ValueFunction) -> FloatTable:
        """Return by operator what an actor assumes where it cannot foresee the start, or 0.

        If a plan that loses track of the state had the usual costs, the search would find ways to
        lose track. So column 0, for a start that is new to the table, has the class's dearest
        entry. Column 1 is for a start from anywhere, and leaves the usual cost. But a class that
        has never followed an ending, as others of its schema have, may be cheap only because it
        always came first: both columns give it the schema's dearest entry.
        """
        classes, schemas = self.classes(), function.model.schemas
        followed = self.handovers.events[: len(self.handovers), 1]
        states = np.union1d(np.flatnonzero(self.counts), followed)
        states = states[(self.entrants[states] != NONE) & (function.values[states] > 0)]
        costs, owners = -np.log(function.values[states]), classes[self.entrants[states]]
        by_class, by_schema = np.zeros((len(classes), 2)), np.zeros(schemas.max() + 1)
        np.maximum.at(by_class[:, 0], owners, costs)
        follows = np.isin(states, followed)
        np.maximum.at(by_schema, schemas[states[follows]], costs[follows])
        leads = ~np.isin(owners, owners[follows])
        for column in by_class.T:
            np.maximum.at(column, owners[leads], by_schema[schemas[states[leads]]])
        return np.asarray(function.scale.horizon * by_class[classes])

    def usual_costs(
        self, function: ValueFunction, schemas: Int32s, final: bool
    ) -> tuple[Floats, Ints]:
        """Return each operator's mean cost over its class's entries, or else its schema's."""
        classes, states = self.classes(), np.flatnonzero(self.counts)
        values, horizon = function.values[states], function.scale.horizon
        known = self.counts[states] * (values > 0)
        weights = self.counts[states], known, known * -horizon * np.log(values + (values == 0))

        def means(groups: Ints | Int32s, count: int) -> Floats:
            entered, known, costs = (np.bincount(groups, each, count) for each in weights)
            with np.errstate(divide="ignore", invalid="ignore"):
                # A learner may yet find the ways that it lacks. Later they are a risk of failure.
                risk = horizon * np.log(entered / known) if final else 0.0
                return np.where(known > 0, costs / known + risk, np.where(entered, np.inf, UNKNOWN))

        # Entries with no entrant come from another problem, and go to a class that nobody is in.
        by_class = means(np.append(classes, len(classes))[self.entrants[states]], len(classes))[
            classes
        ]
        by_schema = means(function.model.schemas[states], schemas.max(initial=0) + 1)[schemas]
        return np.where(by_class == UNKNOWN, by_schema, by_class), classes


@kernel(forceinline=True)
def class_of(entries: Entries, operator: int) -> int:
    parents = entries.parents
    while parents[operator] != operator:
        operator = parents[operator]
    return operator


@kernel(forceinline=True)
def join_class(entries: Entries, operator: int, state: int) -> None:
    """Note that `operator` is applicable in this abstract state, where others may have been."""
    if entries.entrants[state] == NONE:
        entries.entrants[state] = operator
    own, other = class_of(entries, operator), class_of(entries, entries.entrants[state])
    entries.parents[own] = entries.parents[operator] = other


@kernel(forceinline=True)
def count_handover(entries: Entries, ending: int, state: int, count: float) -> bool:
    """Return whether the handover is new."""
    entries.event[0], entries.event[1] = ending, state
    known = entries.handovers.index.count
    row = row_of(entries.handovers, entries.event)
    entries.handovers.own[row, 0] += count
    if row == known:
        entries.next_handover[row] = entries.first_handover[ending]
        entries.first_handover[ending] = row
    return row == known


@kernel
def keep_useful_endings(
    entries: Entries, function: ValueFunction, quote: Quote, curious: bool
) -> None:
    """Keep the cheapest ending, and those that are the best way on to some class of operator.

    A `curious` learner also keeps the endings of which it has seen less than of others.
    """
    kept, most_seen, least_costs = 0, 0, entries.least_costs
    for keeping in (False, True):
        for index in range(quote.count):
            ending, cost, seen, useful = quote.endings[index], quote.costs[index], 0, index == 0
            handover = entries.first_handover[ending]
            while handover != NONE:
                state = entries.handovers.events[handover, 1]
                if entries.entrants[state] != NONE:
                    follower = class_of(entries, entries.entrants[state])
                    total = cost + cost_of_value(function, function.values[state])
                    if not keeping:
                        least_costs[follower] = min(least_costs[follower], total)
                    elif total - function.tolerance <= least_costs[follower] < np.inf:
                        # The first to reach the least cost has it alone.
                        useful, least_costs[follower] = True, np.inf
                seen, handover = seen + 1, entries.next_handover[handover]
            most_seen, quote.work = max(most_seen, seen), quote.work + seen
            if keeping and (useful or (curious and seen < most_seen)):
                quote.endings[kept], quote.costs[kept], kept = ending, cost, kept + 1
    quote.count = kept
