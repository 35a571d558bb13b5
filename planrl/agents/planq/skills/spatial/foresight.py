"""Values an operator from every place on the present map, given what is best to do after it.

So errands are put in order by where each one ends, the best of several targets is the one that
suits what follows, and a way keeps clear of the targets of operators that would undo the plan.
Places and landings are as in `whole_map`.
"""

import math
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.interface import CostToGo, Values
from planrl.agents.planq.skills.spatial.completion import Completion
from planrl.agents.planq.skills.spatial.grid import Grid
from planrl.agents.planq.skills.spatial.models import ARRIVING, NO_OPTIMISM, OPTIMISMS, Models
from planrl.agents.planq.skills.spatial.whole_map import WholeMap, iterate_values, write_finishes
from planrl.agents.planq.symbols.graph import State
from planrl.jit import Floats, Ints, entry_point


class Aim(NamedTuple):
    """An operator's schema, by its position among the skill's own, and its targets."""

    schema: int
    cells: Ints


@dataclass(frozen=True, eq=False)
class MapValues(Values):
    """`typical` is the geometric mean over the places, so it does not depend on the agent's."""

    # The rest holds for these alone, though an executor may lend the values to a like operator.
    operator: int
    situation: Hashable

    by_place: Floats  # 0 where no way is known
    usual: float  # the value at the operator's usual cost, which stands in for those zeros

    # What the search needs in order to take the same way. Neither is above 1.
    finish_factors: Floats  # by place: what follows from there, over the best of such places
    landing_factors: Floats  # by landing: U / V


class _Finishes(NamedTuple):
    chances: Floats  # by landing
    landings: Ints  # those with a chance
    in_passing: Ints  # those of them whose action moves or turns, and so may serve another end


class Foresight:
    """Holds for one map, with one set of targets for each operator in `aims`."""

    def __init__(self, situation: Hashable, grid: Grid, models: Models, aims: Mapping[int, Aim]):
        self.situation, self.aims = situation, aims
        self.backups = 0
        self._grid, self._models, self._motion = grid, models, models.motion
        self._whole: WholeMap | None = None
        self._finishes: dict[int, tuple[Completion, _Finishes]] = {}

    def solve(
        self, state: State, operator: int, cost_to_go: CostToGo, presumed: Set[int]
    ) -> Values:
        """A schema with no rule is valued by its untried ways to succeed.

        One that is `presumed` to work is valued as if it were enough to arrive at a target.
        """
        usual, (schema, cells) = cost_to_go.measured(state, operator), self.aims[operator]
        if not len(cells):
            return usual
        finishes = self._known_finishes(operator)
        if not len(finishes.landings):
            purpose = ARRIVING if schema in presumed else schema * OPTIMISMS + NO_OPTIMISM
            finishes = self._finishes_by(self._models.completion(purpose), cells)
        whole, graph = self._whole_map(cost_to_go.horizon), cost_to_go.symbols.graph
        after = self._values_of(graph.apply(state, operator), cost_to_go)
        strays, aside = self._other_exits(state, operator, cost_to_go, len(finishes.chances))
        values = np.zeros(len(after))
        self.backups += entry_point(iterate_values)(
            whole, finishes.chances, after, strays, aside, values
        )
        known = values[whole.is_entered & (values > 0)]
        if not len(known):
            return usual
        onward = values.repeat(whole.actions)
        kept = np.divide(aside, onward, out=np.ones(len(aside)), where=aside < onward)
        # The search discounts by the horizon for which the motion was fitted.
        power = whole.horizon / self._motion.horizon
        best = after[finishes.landings // whole.actions].max()
        # It is rounded to the tolerance, so that values which have settled compare as equal.
        grain = TOLERANCE / whole.horizon
        return MapValues(
            typical=math.exp(grain * round(np.log(known).mean() / grain)),
            success=usual.success,
            operator=operator,
            situation=self.situation,
            by_place=values,
            usual=usual.typical,
            finish_factors=np.minimum(after / best, 1.0) ** power,
            landing_factors=(1.0 - strays * (1.0 - kept)) ** power,
        )

    def _other_exits(
        self, state: State, operator: int, cost_to_go: CostToGo, landings: int
    ) -> tuple[Floats, Floats]:
        """Return by landing the chance that it completes another operator, and its value then."""
        strays, aside = np.zeros((2, landings))
        for other, next_state in cost_to_go.symbols.graph.successors(state).items():
            if other == operator or other not in self.aims or not len(self.aims[other].cells):
                continue
            chances, _, passed = self._known_finishes(other)
            if not len(passed):
                continue
            if cost_to_go.options(next_state):
                values = self._values_of(next_state, cost_to_go)
                strays[passed], aside[passed] = (
                    chances[passed],
                    values[passed // self._motion.actions],
                )
            elif (setback := cost_to_go.distance(next_state) - cost_to_go.distance(state)) > 0:
                # Usual costs do not compare with the values of places, but their differences do.
                strays[passed] = -chances[passed] * math.expm1(-setback / cost_to_go.horizon)
                aside[passed] = 0.0
        return strays, aside

    def _values_of(self, state: State, cost_to_go: CostToGo) -> Floats:
        """Return by place the value of a symbolic state."""
        options = cost_to_go.options(state)
        best = np.zeros(len(self._grid.kinds) * len(self._motion.poses))
        for _, values, factor in options:
            if isinstance(values, MapValues) and values.situation == self.situation:
                own = np.where(values.by_place > 0, values.by_place, values.usual)
                np.maximum(best, factor * own, out=best)
            else:
                np.maximum(best, factor * values.typical, out=best)
        return best if options else best + cost_to_go.value(state)

    def _whole_map(self, horizon: float) -> WholeMap:
        if self._whole is None or self._whole.horizon != horizon:
            self._whole = WholeMap(self._grid, self._motion, horizon)
        return self._whole

    def _known_finishes(self, operator: int) -> _Finishes:
        schema, cells = self.aims[operator]
        completion = self._models.known_completion(schema)
        if operator not in self._finishes or self._finishes[operator][0] is not completion:
            self._finishes[operator] = completion, self._finishes_by(completion, cells)
        return self._finishes[operator][1]

    def _finishes_by(self, completion: Completion, cells: Ints) -> _Finishes:
        inert = self._motion.inert
        chances = np.zeros(len(self._grid.kinds) * len(inert))
        entry_point(write_finishes)(self._grid, completion, cells, chances)
        landings = np.flatnonzero(chances)
        return _Finishes(chances, landings, landings[~inert[landings % len(inert)]])
