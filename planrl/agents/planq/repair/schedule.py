"""Decides when the evidence is next reviewed, and how many events are recorded until then.

Only wasted steps and surprises earn records, so a correct domain is soon hardly watched.
"""

from dataclasses import dataclass

# The steps between two reviews: at least this many, and this share of the domain's age.
_SHORTEST_PERIOD, _PERIOD_SHARE = 250, 0.2
# If a smaller share of the steps was wasted, the next review waits for the domain's whole age.
_WASTEFUL_SHARE = 0.2
# The steps that a review waits after an event that may settle a doubt.
_PROMPT_REVIEW_STEPS = 50

# The events recorded between two reviews: if nothing has gone wrong, and at most.
_LEAST_CREDIT, _MOST_CREDIT = 64, 512
_CREDIT_PER_SURPRISE = 10
# A failure wastes the steps that led up to it too, however soon it comes.
_LEAST_WASTE = 10


@dataclass
class Schedule:
    """Times are counted in the agent's steps."""

    changed_at: int = 0  # when the domain last changed
    reviewed_at: int = 0
    review_at: int = _SHORTEST_PERIOD
    credit: int = _LEAST_CREDIT  # the events that may still be recorded before that review

    # Since the last review.
    wasted: int = 0  # steps in attempts that went wrong, or with no plan
    surprises: int = 0  # successes after which the atoms were not as predicted

    def period(self, now: int) -> int:
        """Reviews grow rarer as the domain stays the same."""
        return int(max(_SHORTEST_PERIOD, (now - self.changed_at) * _PERIOD_SHARE))

    def restart(self, now: int) -> None:
        self.changed_at = self.reviewed_at = now
        self.review_at = now + self.period(now)

    def note_new_domain(self, now: int) -> None:
        self.restart(now)
        self.credit = _MOST_CREDIT

    def note_failure(self, steps: int) -> None:
        self.wasted += max(steps, _LEAST_WASTE)

    def review_soon(self, now: int) -> None:
        self.review_at = min(self.review_at, now + _PROMPT_REVIEW_STEPS)

    def note_review(self, now: int, has_repairs: bool) -> None:
        """Repairs earn all the credit, since later evidence may turn against them."""
        is_wasteful = self.wasted >= (now - self.reviewed_at) * _WASTEFUL_SHARE
        self.review_at = now + max(self.period(now), 0 if is_wasteful else now - self.changed_at)
        earned = _LEAST_CREDIT + self.wasted + _CREDIT_PER_SURPRISE * self.surprises
        self.credit = _MOST_CREDIT if has_repairs else min(earned, _MOST_CREDIT)
        self.reviewed_at, self.wasted, self.surprises = now, 0, 0
