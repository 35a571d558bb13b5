"""Finds the variables that predict how an operator ends, what its steps cost, and one another.

States that agree on such a set have the same values (Li, Walsh and Littman 2006). It grows from
nothing, by the variables that explain conflicts in those targets, and then shrinks by those that
the others have made needless.
"""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np

from planrl.agents.planq.skills.select.control import Kinds
from planrl.agents.planq.skills.select.evidence import Conflicts
from planrl.agents.planq.skills.select.experience import COSTS, FAILS, SUCCEEDS, Experience
from planrl.jit import Ints

ENDINGS = [SUCCEEDS, FAILS]

# The evidence for an argument or a controlled variable need never give higher odds than this.
_MAX_LIKELY_ODDS = 1000.0
# The odds that any other variable must give, for each candidate of its sort.
_UNLIKELY_ODDS = 1000.0
# So many likely variables are tried together, in case none gives enough evidence alone.
_MAX_LIKELY_TOGETHER = 4
# Pairs are tried among so many variables, and on so many steps, at most.
_MAX_PAIRED, _MAX_PAIRED_STEPS = 32, 1024
# With fewer steps in conflict, no pair could give the evidence.
_MIN_PAIRED_CONFLICTS = math.log(_UNLIKELY_ODDS)


@dataclass(frozen=True)
class SubsetSearch:
    experience: Experience
    likely: list[int]  # the arguments, and what actions control
    steady: list[int]
    restless: list[int]
    value_counts: Ints
    paired: list[int]  # among these, two are looked for that matter only together

    @staticmethod
    def of(experience: Experience, kinds: Kinds, paired: list[int]) -> "SubsetSearch":
        likely = kinds.controlled + kinds.arguments
        return SubsetSearch(
            experience, likely, kinds.steady, kinds.restless, kinds.value_counts, paired
        )

    def narrowed(self, steps: Ints, likely: list[int]) -> "SubsetSearch":
        """Return a search of these steps alone, in which more variables are likely."""
        return replace(
            self,
            experience=self.experience.only(steps).for_each_operator(),
            likely=list(dict.fromkeys(likely + self.likely)),
            steady=[variable for variable in self.steady if variable not in likely],
            restless=[variable for variable in self.restless if variable not in likely],
            paired=[],
        )

    def run(self, targets: list[int], given: list[int]) -> list[int]:
        """Return what must be kept besides `given`, to predict `targets` and itself."""
        kept: list[int] = []
        waiting, cells = list(targets), self.experience.cells(given)
        while waiting:
            target = waiting.pop(0)
            if found := self._causes(self.experience.conflicts(target, cells), given + kept):
                kept += found
                # Costs are compared within cells, so they look different in the new ones.
                waiting += found + [COSTS] * (target == COSTS)
                cells = self.experience.cells(given + kept)
        size = None
        while size != len(kept):
            size = len(kept)
            for variable in sorted(kept, key=self._is_likely):
                others = [other for other in kept if other != variable]
                if not self.is_needed(variable, targets + others, given + others):
                    kept = others
        return kept

    def deciding(self, arguments: list[int]) -> list[int]:
        """Return the arguments by which one step ends some operators and not others.

        That takes no more evidence, since chance has no part in it.
        """
        if not arguments:
            return []
        experience, found = self.experience.for_each_operator(), list[int]()
        cells = experience.cells([n for n in range(len(self.value_counts)) if n not in arguments])
        for target in ENDINGS:
            conflicts = experience.conflicts(target, cells).given(found)
            if not conflicts.given(arguments):
                rest = [argument for argument in arguments if argument not in found]
                found += _fewest_to_resolve(conflicts, sorted(rest, key=self.value_counts.item))
        return found

    def is_needed(self, variable: int, targets: list[int], others: list[int]) -> bool:
        cells = self.experience.cells(others)
        return any(
            self._explains(self.experience.conflicts(target, cells), [variable])
            for target in targets
        )

    def _is_likely(self, variable: int) -> bool:
        return variable in self.likely

    def _causes(self, conflicts: Conflicts, kept: list[int]) -> list[int]:
        found: list[int] = []
        while (left := conflicts.given(found)) and (more := self._propose(left, kept + found)):
            found += more
        for variable in found[::-1] if len(found) > 1 else ():
            others = [other for other in found if other != variable]
            if not self._explains(conflicts.given(others), [variable]):
                found = others
        return found

    def _propose(self, conflicts: Conflicts, kept: list[int]) -> list[int]:
        """Return the first set that explains some of the conflicts, the likeliest sets first."""

        def ranked(variables: list[int], conflicts: Conflicts = conflicts) -> list[int]:
            return sorted(
                (variable for variable in variables if variable not in kept),
                key=lambda each: (-conflicts.evidence([each]), self.value_counts[each]),
            )

        likely, steady = ranked(self.likely), ranked(self.steady)
        if not conflicts.given(likely + steady):
            enough = _fewest_to_resolve(conflicts, likely + steady)
            if self._explains(conflicts, enough):
                return enough
        for count in range(1, min(len(likely), _MAX_LIKELY_TOGETHER) + 1):
            if self._explains(conflicts, likely[:count]):
                return likely[:count]
        # A variable may matter only in some places, and so only together with what actions control.
        if likely and (placed := conflicts.given(likely)):
            best = ranked(self.steady + self.restless, placed)[:1]
            if self._explains(placed, best):
                return best
        restless = ranked(self.restless)
        proposals = sorted([steady[:1], restless[:1]], key=conflicts.evidence, reverse=True)
        paired = [each for each in likely + steady + restless if each in self.paired]
        if len(paired) > 1 and conflicts.size > _MIN_PAIRED_CONFLICTS:
            pairs = itertools.combinations(paired[:_MAX_PAIRED], 2)
            sample = conflicts.first(_MAX_PAIRED_STEPS)
            proposals.append(max(map(list, pairs), key=sample.evidence, default=[]))
        return next((each for each in proposals if self._explains(conflicts, each)), [])

    def _explains(self, conflicts: Conflicts, variables: list[int]) -> bool:
        """Whether the evidence that these variables explain the conflicts is strong enough.

        The fewer the conflicts, the less evidence there can be, and the less is asked for. That
        holds for a likely variable, and for a steady one if no conflict is left. A steady variable
        multiplies the table by its values, so it must make up for that.
        """
        if not (conflicts and variables):
            return False
        candidates, threshold = len(self.steady) + len(self.restless), 0.0
        # Only a few of the likely variables are expected to matter, however many there are.
        likely_rivals = max(len(self.likely) / _MAX_LIKELY_TOGETHER, 1.0)
        for variable in variables:
            if self._is_likely(variable):
                odds = min(conflicts.size, _MAX_LIKELY_ODDS) * likely_rivals
            elif variable in self.steady and not conflicts.given(variables):
                odds = (
                    min(conflicts.size * self.value_counts[variable], _UNLIKELY_ODDS) * candidates
                )
            else:
                odds = _UNLIKELY_ODDS * candidates
            threshold += np.log(max(odds, 1.0))
        return conflicts.evidence(variables) >= threshold - 1e-9


def _fewest_to_resolve(conflicts: Conflicts, variables: list[int]) -> list[int]:
    """Return variables that leave no conflict, none of them needless, preferring the first ones.

    All together must leave none. This is QuickXplain (Junker 2004).
    """
    if not conflicts:
        return []
    if len(variables) == 1:
        return variables
    half = len(variables) // 2
    later = _fewest_to_resolve(conflicts.given(variables[:half]), variables[half:])
    return _fewest_to_resolve(conflicts.given(later), variables[:half]) + later
