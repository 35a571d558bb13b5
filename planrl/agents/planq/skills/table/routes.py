"""Ways to each ending of an operator, for when it matters where the operator ends.

Leaving the greedy policy for action a costs its disadvantage, H log(V(s) / Q(s, a)). The extra cost
of an ending is the least sum of these along a path to it, which Dijkstra's search finds. That is
exact in a certain world. In a random one the path follows each action's likeliest outcome, and is
searched again after a slip. No route goes out of its way by a step that changes the atoms, since
the rest of the plan counts on them.
"""

import math
from collections.abc import Callable
from typing import Annotated, Self

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.skills.interface import Quote
from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    chance_of_new_atoms,
)
from planrl.agents.planq.skills.table.values import ValueFunction, action_value, cost_of_value
from planrl.jit import COMPILED, Floats, Ints, Struct, kernel, resized
from planrl.planning.budget import DEFAULT_BUDGET
from planrl.planning.search.meter import Meter
from planrl.planning.search.queue import Queue, clear, pop, push

UNFORESEEN = 1 << 40
"""An ending that is no edge, for a quote that cannot tell where the operator will end."""


class Routes(Struct):
    function: ValueFunction
    constants: Constants
    queue: Queue  # of edges
    quote: Quote  # scratch
    # A method, so that it is compiled once and not into each caller.
    quote_endings: Annotated[Callable[[Self, int, int, Quote], None], COMPILED]
    searches: int
    # By state.
    reached_in: Ints  # a search
    arrivals: Ints  # the edge by which that search came

    # The route that is being followed.
    ending: int
    route: int  # counts them
    on_route: Ints  # by state: a route
    departures: Ints  # by state: the edge by which the route leaves
    extras: Floats  # by state: the extra cost so far
    extra_left: Floats  # by state: the route's extra cost from there on

    def __init__(self, function: ValueFunction, constants: Constants) -> None:
        queue = Queue(Meter(DEFAULT_BUDGET))
        super().__init__(function=function, constants=constants, queue=queue, quote=Quote())
        self.quote_endings = _quote_endings
        self.ending, self.route = NONE, 1
        self.resize(len(function.values))

    def resize(self, capacity: int) -> None:
        for name in ("reached_in", "arrivals", "on_route", "departures", "extras", "extra_left"):
            setattr(self, name, resized(getattr(self, name), capacity))


@kernel
def _quote_endings(routes: Routes, start: int, last: int, quote: Quote) -> None:
    """Fill `quote` with the nearest endings up to `last`, from a state that knows a way."""
    function, model, queue = routes.function, routes.function.model, routes.queue
    least_cost = cost_of_value(function, function.values[start])
    routes.searches += 1
    clear(queue)
    quote.count = quote.work = 0
    _note_arrival(routes, start, NONE, 0.0)
    _expand(routes, start)
    while queue.size and quote.work < routes.constants.most_work and quote.count < len(quote.costs):
        edge = pop(queue)
        target = model.edges[edge, TARGET]
        if target == SUCCESS:
            quote.endings[quote.count], quote.costs[quote.count] = edge, least_cost + queue.key
            quote.count += 1
            if edge == last:
                return
        elif routes.arrivals[target] == edge:
            quote.work += model.tries.shape[1]
            _expand(routes, target)


@kernel
def _note_arrival(routes: Routes, state: int, edge: int, extra: float) -> None:
    routes.reached_in[state], routes.arrivals[state] = routes.searches, edge
    routes.extras[state] = extra


@kernel
def _expand(routes: Routes, state: int) -> None:
    """Queue the edges by which a route may leave this state."""
    function, model, extra = routes.function, routes.function.model, routes.extras[state]
    for action, edge in enumerate(model.first_outcome[state]):
        value, likeliest, most = action_value(function, state, action), NONE, 0.0
        if value == 0:
            continue
        loss = function.scale.horizon * math.log(function.values[state] / value)
        is_greedy = loss <= function.tolerance
        onward = extra if is_greedy else extra + loss
        while edge != NONE:
            target = model.edges[edge, TARGET]
            if target == SUCCESS:
                push(routes.queue, onward, edge)
            elif target > CUT_SHORT and target != state and model.counts[edge] > most:
                likeliest, most = edge, model.counts[edge]
            edge = model.edges[edge, NEXT_OUTCOME]
        target = model.edges[likeliest, TARGET] if most else state
        is_nearer = routes.reached_in[target] != routes.searches or onward < routes.extras[target]
        if (
            is_nearer
            and function.values[target] > 0
            and (is_greedy or chance_of_new_atoms(model, likeliest) < 0.5)
        ):
            _note_arrival(routes, target, likeliest, onward)
            push(routes.queue, onward, likeliest)


@kernel
def lay_route(routes: Routes, start: int, ending: int) -> bool:
    """See that a route leads from `start` to `ending`, if there is one."""
    if routes.ending == ending and routes.on_route[start] == routes.route:
        return True
    if ending == UNFORESEEN:
        return False
    quote, function = routes.quote, routes.function
    routes.quote_endings(routes, start, ending, quote)
    if quote.count == 0 or quote.endings[quote.count - 1] != ending:
        return False
    routes.route, routes.ending, edge = routes.route + 1, ending, ending
    total = quote.costs[quote.count - 1] - cost_of_value(function, function.values[start])
    while edge != NONE:
        state = function.model.edges[edge, SOURCE]
        routes.on_route[state], routes.departures[state] = routes.route, edge
        routes.extra_left[state] = total - routes.extras[state]
        edge = routes.arrivals[state]
    return True
