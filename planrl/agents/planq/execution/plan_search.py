"""Finds the cheapest plan when what an operator costs depends on where the one before it ended.

This is Dijkstra's search over pairs of the atoms and an origin (see `quotes`). The first operator
is priced from the present state.
"""

import numpy as np

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.execution.operator_costs import charge
from planrl.agents.planq.execution.quotes import (
    AVERAGED,
    COUNT,
    UNTRIED,
    Quotes,
    origin_after,
    quote_row,
)
from planrl.agents.planq.execution.relevance import Relevance, find_relevant, is_relevant
from planrl.agents.planq.execution.tabu import TabuList
from planrl.agents.planq.skills.interface import ANYWHERE, HERE, UNKNOWN
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.symbolic_state import SymbolicState, is_active
from planrl.jit import Floats, FloatTable, Ints, IntTable, Struct, kernel
from planrl.planning.budget import DEFAULT_BUDGET
from planrl.planning.replanning import INFEASIBLE_COST
from planrl.planning.search.core import Search, advance_state, restart
from planrl.planning.search.meter import Buffer
from planrl.planning.search.queue import Queue, clear, pop, push
from planrl.planning.search.registry import register
from planrl.planning.search.states import contains, copy, find_applicable, include, wide

NO_NODE = -1
_LOOKS_PER_WORK = 16
# A search in which no skill offers an ending gets the work of this many steps.
_BRIEF_SEARCH_STEPS = 5

# Columns of `steps` and of `costs`.
PARENT, OPERATOR, ENDING, DEPTH = range(4)
_PATH_COST, QUOTED = range(2)


class PlanNodes(Buffer):
    """By the registry's number: the last step of the cheapest way there."""

    steps: IntTable
    costs: FloatTable


class PlanSearch(Struct):
    """The last word of a state is its origin, less HERE."""

    symbolic: SymbolicState
    constants: Constants
    quotes: Quotes
    optimistic: bool  # whether an operator is free after an ending that it has never followed
    tabu: TabuList
    relevance: Relevance
    search: Search
    queue: Queue
    nodes: PlanNodes
    work: int
    most_work: int
    best: int  # the node at which the cheapest plan so far ends
    ceiling: float  # its cost

    # A skill takes the cheapest way to its effects, so no plan gets there sooner by a detour. That
    # bounds an averaged cost, which would otherwise make any step that is near look like a saving.
    effect_groups: Ints  # by operator
    direct_costs: Floats  # by group: from here, or 0 if none of it is applicable

    def __init__(
        self,
        symbolic: SymbolicState,
        constants: Constants,
        quotes: Quotes,
        tabu: TabuList,
        optimistic: bool,
    ) -> None:
        operators = symbolic.operators
        search = Search(operators.task, DEFAULT_BUDGET, (), extra_words=1)
        columns = {"steps": np.zeros((0, 4)), "costs": np.zeros((0, 2))}
        super().__init__(
            symbolic=symbolic,
            constants=constants,
            quotes=quotes,
            optimistic=optimistic,
            tabu=tabu,
            relevance=Relevance(operators),
            search=search,
            queue=Queue(search.meter),
            nodes=PlanNodes(search.meter, tuple(columns), **columns),
            effect_groups=operators.effect_groups,
            direct_costs=np.zeros(len(operators.schemas)),
        )


@kernel
def find_cheapest(finder: PlanSearch, longest: int) -> int:
    """Return the last node of the cheapest plan of up to `longest` steps, if found in time."""
    search, queue, nodes, symbolic = finder.search, finder.queue, finder.nodes, finder.symbolic
    restart(search, listed(symbolic.atoms), listed(symbolic.labeller.goal))
    for complement in range(search.strips.positive_count, search.strips.atom_count):
        if symbolic.holds[complement]:
            include(search.state, np.uint32(complement))
    if symbolic.is_extended:
        copy(symbolic.extended.state, search.state)
    clear(queue)
    finder.best, finder.ceiling, finder.quotes.work = NO_NODE, np.inf, 0
    finder.work = find_relevant(finder.relevance, symbolic, longest) // _LOOKS_PER_WORK
    # Until a skill offers an ending, only the first step's price can differ from the planner's.
    constants = finder.constants
    finder.most_work = finder.work + _BRIEF_SEARCH_STEPS * constants.work_per_step
    root = register(search.registry, search.state)
    nodes.steps[root, DEPTH], nodes.costs[root, _PATH_COST] = 0, 0.0
    _price_first_steps(finder)
    push(queue, 0.0, root)
    while queue.size and finder.work < finder.most_work:
        node = pop(queue)
        if queue.key >= finder.ceiling:
            break
        if queue.key == nodes.costs[node, _PATH_COST] and nodes.steps[node, DEPTH] < longest:
            _expand(finder, node)
    for operator in listed(symbolic.applicable):
        finder.direct_costs[finder.effect_groups[operator]] = 0.0
    return finder.best if finder.work < finder.most_work else NO_NODE


@kernel
def _price_first_steps(finder: PlanSearch) -> None:
    """Note the direct costs, and offer each operator that reaches the goal by itself."""
    search, quotes = finder.search, finder.quotes
    for operator in listed(finder.symbolic.applicable):
        if not is_relevant(finder.relevance, operator):
            continue
        policy, group = quotes.policies[quotes.skills[operator]], finder.effect_groups[operator]
        cost = policy.cost(policy, operator, ANYWHERE)
        if cost != UNKNOWN and cost < np.inf:
            direct = quotes.prices.trust[finder.symbolic.learned_as[operator]] * cost
            known = finder.direct_costs[group]
            finder.direct_costs[group] = min(direct, known) if known else direct
        copy(search.state, search.successor)
        advance_state(search, np.uint32(operator), search.successor)
        if contains(search.successor, search.goal):
            _offer(finder, 0, operator, ANYWHERE, ANYWHERE, cost, 0.0)


@kernel
def _expand(finder: PlanSearch, node: int) -> None:
    search, quotes, successor = finder.search, finder.quotes, finder.search.successor
    copy(search.registry.states[node], search.state)
    origin = search.state[-1] + HERE
    for index in range(find_applicable(search.operators, search.state, search.applicable)):
        operator = wide(search.applicable[index])
        finder.work += 1
        if not is_relevant(finder.relevance, operator):
            continue
        copy(search.state, successor)
        advance_state(search, np.uint32(operator), successor)
        changes = not (contains(successor, search.state) and contains(search.state, successor))
        direct = finder.direct_costs[finder.effect_groups[operator]]
        is_last = contains(successor, search.goal)
        if not changes or (origin == HERE and (is_last or direct >= finder.ceiling)):
            continue
        if quotes.prices.instant[finder.symbolic.learned_as[operator]]:
            _offer(finder, node, operator, ANYWHERE, max(origin, ANYWHERE), UNKNOWN, 0.0)
            continue
        row = quote_row(quotes, operator, origin)
        finder.work, quotes.work = finder.work + quotes.work, 0
        facts = quotes.facts[row]
        if facts[COUNT] and quotes.endings[row, 0] != ANYWHERE:
            finder.most_work = finder.constants.most_work
        least = direct if facts[AVERAGED] else 0.0
        if facts[UNTRIED] and finder.optimistic:
            _offer(finder, node, operator, ANYWHERE, ANYWHERE, 0.0, 0.0)
        elif facts[COUNT] == 0:
            _offer(finder, node, operator, ANYWHERE, ANYWHERE, UNKNOWN, least)
        for choice in range(min(facts[COUNT], 1) if is_last else facts[COUNT]):
            ending = ANYWHERE if is_last else quotes.endings[row, choice]
            after = origin_after(quotes, operator, ending)
            _offer(finder, node, operator, ending, after, quotes.costs[row, choice], least)


@kernel
def _offer(
    finder: PlanSearch,
    parent: int,
    operator: int,
    ending: int,
    next_origin: int,
    quoted: float,
    least: float,
) -> None:
    """Queue `search.successor`, at a path cost of `least` or more, unless it has a cheaper way."""
    search, nodes, prices = finder.search, finder.nodes, finder.quotes.prices
    finder.work += 1
    row = finder.symbolic.learned_as[operator]
    cost = charge(prices, row, prices.usual[row] if quoted == UNKNOWN else quoted)
    cost += INFEASIBLE_COST * finder.tabu.counts[operator]
    if parent == 0 and not (prices.instant[row] or is_active(finder.symbolic, operator)):
        cost += INFEASIBLE_COST
    # Of two plans with one cost, the shorter has fewer places to go wrong.
    tolerance = finder.constants.tolerance
    path_cost = max(nodes.costs[parent, _PATH_COST] + cost, least + tolerance) + tolerance
    if path_cost >= finder.ceiling:
        return
    search.successor[-1], size = next_origin - HERE, search.registry.size
    child = register(search.registry, search.successor)
    if child == nodes.capacity:
        nodes.grow()
    if child < size and path_cost >= nodes.costs[child, _PATH_COST] - tolerance / 2:
        return
    step = nodes.steps[child]
    step[PARENT], step[OPERATOR], step[ENDING] = parent, operator, ending
    step[DEPTH] = nodes.steps[parent, DEPTH] + 1
    nodes.costs[child, _PATH_COST], nodes.costs[child, QUOTED] = path_cost, quoted
    if contains(search.successor, search.goal):
        finder.best, finder.ceiling = child, path_cost - tolerance / 2
    else:
        push(finder.queue, path_cost, child)
