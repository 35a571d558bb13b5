"""Decides when a learner solves its values afresh, and how large its envelopes may be.

Work is counted and not timed, so that one seed gives one run.
"""

import math
from dataclasses import dataclass

from planrl.agents.planq.execution.value_function import FULL_ALLOWANCE, ValueFunction

# Values are solved afresh once the steps have grown by the first share, or by the second if no
# skill has found anything new. They last for so many steps at least.
_GROWTH, _QUIET_GROWTH, _LEAST_WAIT = 1 / 4, 1, 16
# Each step pays for so many microseconds of modelling and solving. It pays more once the values are
# known to be wrong, since the steps that follow them are then wasted.
_WORK_PER_STEP, _WORK_PER_REFUTED_STEP = 20, 200
# In n steps, envelopes may have this many times the square root of n options in all.
_OPTIONS_PER_ROOT_STEP = 30


@dataclass
class SolvingSchedule:
    solved_at: int = 0  # a step
    discoveries: int = 0  # of the skills, by then
    options_spent: int = 0  # by the value functions before the present one
    is_forced: bool = False  # the domain has changed
    is_refuted: bool = False  # by an attempt that ran out of time, or whose cost was corrected

    def begin_if_due(self, now: int, discoveries: int, values: ValueFunction) -> bool:
        """Begin a new period if the values are due to be solved afresh. Return whether they are."""
        waited = now - self.solved_at
        growth = _QUIET_GROWTH if discoveries == self.discoveries else _GROWTH
        if not self.is_forced:
            if waited < max(_LEAST_WAIT, 0 if self.is_refuted else growth * self.solved_at):
                return False
            work = sum(model.work for model in values.snapshot.models)
            rate = _WORK_PER_REFUTED_STEP if self.is_refuted else _WORK_PER_STEP
            if waited < min(work / rate, self.solved_at):
                return False
        self.options_spent = min(
            self.options_spent + values.options_solved,
            int(_OPTIONS_PER_ROOT_STEP * math.sqrt(self.solved_at)),
        )
        self.solved_at, self.discoveries = now, discoveries
        self.is_forced = self.is_refuted = False
        return True

    def allowance(self, now: int, values: ValueFunction) -> int:
        """Return how many options the next envelope may have. Its root's are solved in any case."""
        earned = int(_OPTIONS_PER_ROOT_STEP * math.sqrt(now))
        return min(earned - self.options_spent - values.options_solved, FULL_ALLOWANCE)
