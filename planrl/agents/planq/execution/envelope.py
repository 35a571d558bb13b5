"""The cost-to-go V(z, x) over an envelope of symbolic states z (Dean et al. 1995).

In each state, each skill solves its own abstract states x, with every exit worth the value of the
state to which it leads (Hauskrecht et al. 1998). That is repeated until no value changes. A state
beyond the envelope is worth its distance. Values are relative to the root's distance.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.distances import Distances
from planrl.agents.planq.execution.prices import Prices
from planrl.agents.planq.skills.interface import Option, Policy, Values
from planrl.agents.planq.symbols.events import is_success
from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import IDLE

# Values go round a cycle of states, as after a failed gamble, at most this often.
_MOST_PASSES = 50
# A value is at most exp of this, so that sums of them stay finite.
_LARGEST_EXPONENT = 500.0

Choices = dict[State, list[int]]
"""The operators to compare in each state of an envelope. The root comes first."""


class EnvelopeLimits(NamedTuple):
    options: int  # that an envelope may hold; those that it is given are solved in any case
    solves: float  # of options, after which no further pass begins


def nearby_states(
    distances: Distances, root: State, first: list[int], most_options: int
) -> Choices:
    """Grow an envelope from the root's choices, through the states of the cheapest plans first."""
    choices, count = {root: first}, len(first)
    frontier: list[tuple[float, int, float, State]] = []
    state, spent, pushed = root, 0.0, 0
    while count < most_options:
        for operator in choices[state]:
            cost, pushed = spent + distances.costs[operator], pushed + 1
            total = round(cost + distances.after(state, operator), 2)
            heapq.heappush(frontier, (total, pushed, cost, distances.graph.apply(state, operator)))
        while frontier and (state in choices or not 0 < distances.of(state) < math.inf):
            _, _, spent, state = heapq.heappop(frontier)
        if state in choices or not 0 < distances.of(state) < math.inf:
            break
        choices[state] = distances.choices(state)
        count += len(choices[state])
    return choices


def one_of_each_schema(distances: Distances, root: State) -> Choices:
    """Grow an envelope by one step of each schema that is on the way, in every order.

    Where operators are interchangeable, more steps of a schema would only repeat these values. All
    orders end in one state, so that none gains by where the envelope happens to end.
    """
    schemas, choices = distances.symbols.operators.schemas, Choices()
    for state, used in (queue := [(root, frozenset[int]())]):
        left = [each for each in distances.graph.successors(state) if schemas[each] not in used]
        steps = [each for each in left if distances.is_on_the_way(state, each)]
        if steps and state not in choices:
            choices[state] = steps
            queue += [(distances.graph.apply(state, s), used | {int(schemas[s])}) for s in steps]
    return choices


class Envelope:
    """Implements `CostToGo` for the skills. `policy_of` gives the policy of an operator."""

    def __init__(
        self,
        distances: Distances,
        choices: Choices,
        prices: Prices,
        policy_of: Callable[[int], Policy],
        horizon: float,
        limits: EnvelopeLimits,
    ) -> None:
        self.symbols, self.horizon, self.distance = distances.symbols, horizon, distances.of
        self._distances, self._prices, self._policy_of = distances, prices, policy_of
        self.choices, self._options = choices, dict[State, list[Option]]()
        root, first = next(iter(choices.items()))
        self._base = min(distances.after(root, operator) for operator in first)
        self._room = limits.options - sum(map(len, choices.values()))
        # Otherwise its values differ by how soon it happens to end beyond each state.
        self._holds_every_plan = self._room > 0
        # Which states have read each one's value, and so must be solved again when it changes.
        self._readers, self._solving = defaultdict[State, set[State]](set), root
        self._stale = set(choices)
        self._first, self._most_solves, self.solves = (root, len(first)), limits.solves, 0

    def solve(self) -> list[Option]:
        """Solve every state, and return the options of the operators that the root was given."""
        for _ in range(_MOST_PASSES):
            for state in sorted(self.choices, key=self.distance):
                if state in self._stale:
                    self._solve_state(state)
            if not self._stale or self.solves >= self._most_solves:
                break
        root, count = self._first
        return self._options[root][:count]

    def options(self, state: State, running: int = IDLE) -> list[Option]:
        if self._room > 0 and self.distance(state) > 0:
            may_start = running == IDLE or running in self.symbols.applicable(state)
            self._admit(state, [] if may_start else [running])
        self._readers[state].add(self._solving)
        return [
            each
            for each in self._options.get(state, ())
            if each.operator == running or each.operator in self.symbols.applicable(state)
        ]

    def covers(self, state: State) -> bool:
        return (self._holds_every_plan and state in self.choices) or self.distance(state) == 0

    def value(self, state: State | None) -> float:
        if state is None:
            return 0.0
        if options := self.options(state):
            return max([option.factor * option.values.typical for option in options])
        if state in self.choices:
            return 0.0  # It has yet to be solved.
        return math.exp(min((self._base - self.distance(state)) / self.horizon, _LARGEST_EXPONENT))

    def measured(self, state: State, operator: int) -> Values:
        """V = sum over exits of p * exp(-cost / horizon) * V(exit), solved for those that stay."""
        prices, success = self._prices, self.value(self.symbols.graph.apply(state, operator))
        record = prices.record(operator)
        if (
            record is None
            or not (record.successes and success)
            or len(record.weights) == 1 == len(next(iter(record.weights)))
        ):
            cost = prices.costs[operator] - prices.surcharges[operator]
        else:
            onward, leaving = 0.0, record.weight
            for event, weight in record.weights.items():
                weight *= math.exp(-record.costs[event] / weight / self.horizon)
                after = self.symbols.replay(state, event, operator)
                if after == state and not is_success(event):
                    leaving -= weight
                else:
                    onward += weight * self.value(after)
            ratio = onward / leaving / success
            cost = -prices.trust(record) * self.horizon * math.log(ratio) if ratio else math.inf
        return Values(
            self._rounded(success * math.exp(-cost / self.horizon)), self._rounded(success)
        )

    def _admit(self, state: State, outlasting: list[int]) -> None:
        """Take in a state to which an accident leads, and operators that would go on there."""
        if state in self.choices:
            known, added = self.choices[state], []
        elif self.distance(state) < math.inf:
            known, added = [], self._distances.choices(state)
        else:
            known, added = [], []
        if added := [*added, *(each for each in outlasting if each not in known)]:
            self.choices[state] = known + added
            self._room -= len(added)
            self._stale.add(state)

    def _solve_state(self, state: State) -> None:
        self._stale.remove(state)
        self._solving = state
        options = [self._option(state, operator) for operator in self.choices[state]]
        self.solves += len(options)
        if options != self._options.get(state):
            self._options[state] = options
            self._stale |= self._readers[state]

    def _option(self, state: State, operator: int) -> Option:
        factor = math.exp(-self._prices.surcharges[operator] / self.horizon)
        return Option(operator, self._policy_of(operator).solve(state, operator, self), factor)

    def _rounded(self, value: float) -> float:
        """Round to the tolerance, so that a value which has settled compares as equal."""
        steps = self.horizon / TOLERANCE
        return math.exp(round(math.log(value) * steps) / steps) if value else 0.0
