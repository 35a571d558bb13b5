"""The one test that every repair must pass.

A repair is a rule: a condition holds at every success, or an effect always comes, or never. Its
evidence is -log2 of the chance that the observations would keep to that rule by coincidence. The
rule is believed when that exceeds the bits that it takes to state, by a margin. The length pays for
having picked the rule from all those like it, as in a Bonferroni correction.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from planrl.agents.planq.domain_learner import Repair

MARGIN_BITS = 4.0

LEAST_FAILURES = 5
"""An operator is in trouble once it has gone wrong this often for each success, or the square of
this more often than it has gone well."""

# A label may be wrong now and then, so a rule survives one exception in this many cases.
_CASES_PER_EXCEPTION = 25


class Tally(NamedTuple):
    """The cases that keep to a rule, and those that break it."""

    support: int
    exceptions: int

    @property
    def is_refuted(self) -> bool:
        return self.exceptions * _CASES_PER_EXCEPTION > self.support + self.exceptions

    @property
    def is_rule(self) -> bool:
        return self.support > 0 and not self.is_refuted

    def __str__(self) -> str:
        return f"{self.support} of {self.support + self.exceptions}"


class Proposal(NamedTuple):
    """A rule that the evidence keeps to. `surplus` is its evidence less its length, in bits."""

    repair: Repair
    surplus: float

    @property
    def is_believed(self) -> bool:
        return self.surplus >= MARGIN_BITS


def shares(lengths: list[float]) -> list[float]:
    """Return the bits that single out each of some rules, when no others are in question."""
    unused = -math.log2(sum(2**-length for length in lengths) or 1.0)
    return [length - unused for length in lengths]


def is_trouble(failures: int, successes: int) -> bool:
    return failures >= min(LEAST_FAILURES * max(successes, 1), LEAST_FAILURES**2 + successes)


def best_first(proposals: Iterable[Proposal]) -> list[Proposal]:
    return sorted(proposals, key=lambda proposal: -proposal.surplus)
