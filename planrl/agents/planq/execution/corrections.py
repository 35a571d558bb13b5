"""Costs that rise within an episode where a choice keeps going wrong, as in LRTA* (Korf 1990).

The values already count the setbacks that learning has seen, at their frequencies. So a choice is
corrected only once its setbacks are too many to be chance.
"""

import math
from dataclasses import dataclass, field

from planrl.agents.planq.symbols.graph import State
from planrl.agents.planq.transition import AttemptResult, Ending

# A run of setbacks is no chance once it is less probable than this, divided among the choices that
# have had any (Bonferroni). None counts as rarer than the second number, so a single one never is.
_IMPLAUSIBLE, _LEAST_PROBABILITY = 1e-3, 0.01

_LARGEST_COST = 1e4

Choice = tuple[State, int]


@dataclass
class Corrections:
    costs: dict[int, float] = field(default_factory=dict)  # what is added to each operator's
    corrected: set[Choice] = field(default_factory=set)  # where that was earned
    probabilities: dict[Choice, float] = field(default_factory=dict)  # of its setbacks so far
    # The choices since the last setback. To make one of them again is to go in a circle.
    successes: set[Choice] = field(default_factory=set)

    def extra_cost(self, state: State, operator: int) -> float:
        """A correction counts twice where it was earned, so that even a planner that is blind to
        costs is made to try the operator from another state.
        """
        return self.costs[operator] if (state, operator) in self.corrected else 0.0

    def note(self, state: State, result: AttemptResult, setback_rate: float) -> bool:
        """Take in an attempt that was last chosen in `state`. Return whether a cost has risen."""
        choice = state, result.operator
        if result.ending == Ending.ACHIEVED and result.setback <= 0:
            is_wrong = choice in self.successes
            self.successes.add(choice)
        else:
            self.successes.clear()
            is_wrong = result.ending == Ending.TIMED_OUT and not result.explored
            if result.setback > 0 and not result.explored and result.ending != Ending.REPLACED:
                probability = self.probabilities.get(choice, 1.0)
                self.probabilities[choice] = probability * max(setback_rate, _LEAST_PROBABILITY)
                is_wrong |= self.probabilities[choice] < _IMPLAUSIBLE / len(self.probabilities)
        if is_wrong:
            # Doubling gets past an alternative of any cost in few rounds.
            self.corrected.add(choice)
            lost = max(result.cost, 1.0) + (result.setback if result.setback < math.inf else 0.0)
            self.costs[result.operator] = min(
                2 * self.costs.get(result.operator, 0.0) + lost, _LARGEST_COST
            )
        return is_wrong
