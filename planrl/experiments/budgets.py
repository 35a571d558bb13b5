"""Finds the least budget with which the median run reaches a target (Grounds 2007, section 4.5).

Rates decay over the budget, so a short run is not the start of a long one: each budget is tried
afresh. All are tried with the same seeds.
"""

import math
import statistics
from dataclasses import dataclass

from planrl.arguments import number
from planrl.errors import InputError, LimitError
from planrl.experiments.runner import Runner
from planrl.experiments.studies import Study
from planrl.parallel.choices import place
from planrl.parallel.settings import Budget

# Budgets are rungs of a ladder, 4.4% apart, that hangs from the study's own budget at rung 0.
_RUNGS_PER_DOUBLING = 16
_FIRST_RUNG = -12 * _RUNGS_PER_DOUBLING
_SHORTEST_SECONDS = 1e-6

# How many rungs from the answer to look for each end of its interval.
_INTERVAL_STRIDES = (2, 4, 8, 12, 16, 24, 32)

_TAIL = 0.025
# The fewest runs that a sign test at that level can tell from chance: 2^-6 < 0.025.
_FIRST_RUNS = 6


@dataclass(frozen=True)
class Trial:
    """The runs at one budget. One that diverged has no score."""

    budget: float
    scores: list[float | None]
    hits: int
    reached: bool
    period: int | None
    message_size: int | None


@dataclass(frozen=True)
class LeastBudget:
    """In the unit of the study's budget: steps for each agent, or seconds."""

    budget: float
    low: float | None
    """With `high`, a 95% confidence interval: the nearest budgets tried at which a sign test says
    that the median run misses the target, and that it reaches it. None if none within 4x does."""
    high: float | None
    trial: Trial
    trials: list[Trial]


def least_budget(study: Study, target: float, runner: Runner | None = None) -> LeastBudget:
    """Search below the study's own budget. Raises LimitError if even that misses the target."""
    search = Search(study, target, runner or Runner())
    rung = search.lowest_rung()
    low = search.bound(rung, -1)
    high = search.bound(rung, +1)
    trials = [search.trials[each] for each in sorted(search.trials)]
    return LeastBudget(search.trials[rung].budget, low, high, search.trials[rung], trials)


class Search:
    """Tries budgets, each at most once."""

    def __init__(self, study: Study, target: float, runner: Runner) -> None:
        self._study = study.changed(group=place(study.group, study.budget), probe=None)
        self._target, self._runner = number("target", target), runner
        self.trials: dict[int, Trial] = {}

    def lowest_rung(self) -> int:
        """Double a small budget until it is enough, since small ones are cheap; then bisect."""
        missed, enough = _FIRST_RUNG - _RUNGS_PER_DOUBLING, _FIRST_RUNG
        while self._reaches(missed) and self._budget(missed) not in (1, _SHORTEST_SECONDS):
            missed, enough = missed - _RUNGS_PER_DOUBLING, missed
        while not self._reaches(enough):
            if enough == 0:
                raise self._unreachable()
            missed, enough = enough, enough + _RUNGS_PER_DOUBLING
        while enough - missed > 1:
            middle = (missed + enough) // 2
            missed, enough = (missed, middle) if self._reaches(middle) else (middle, enough)
        return enough

    def bound(self, rung: int, direction: int) -> float | None:
        """Return the nearest budget on one side of `rung` at which the outcome is beyond doubt."""
        for stride in _INTERVAL_STRIDES if self._study.runs >= _FIRST_RUNS else ():
            trial = self.attempt(min(0, rung + direction * stride))
            runs = len(trial.scores)
            agreeing = trial.hits if direction > 0 else runs - trial.hits
            if sum(math.comb(runs, k) for k in range(agreeing, runs + 1)) / 2**runs <= _TAIL:
                return trial.budget
        return None

    def attempt(self, rung: int) -> Trial:
        """Run the study with one budget, but give up if the first runs all miss."""
        if rung not in self.trials:
            self.trials[rung] = self._runner.remembered(
                f"budget {self._budget(rung)}", Trial, lambda: self._try(self._budget(rung))
            )
        return self.trials[rung]

    def _try(self, budget: float) -> Trial:
        timed = self._study.budget.seconds
        study = self._study.changed(budget=Budget(seconds=budget) if timed else Budget(int(budget)))

        def perform(run: int) -> tuple[float | None, int | None, int | None]:
            try:
                record = study.perform(run)[0]
            except InputError as error:
                # Under MPI the other ranks are still waiting for this one.
                if "diverged" not in str(error) or study.group.transport == "mpi":
                    raise
                return None, None, None
            return record.score, record.period, record.message_size

        runs = list(range(study.runs))
        outcomes = self._runner.spread(study, perform, runs[:_FIRST_RUNS])
        if any(self._hits(score) for score, _, _ in outcomes):
            outcomes += self._runner.spread(study, perform, runs[_FIRST_RUNS:])
        scores = [score for score, _, _ in outcomes]
        hits = sum(map(self._hits, scores))
        return Trial(budget, scores, hits, self._hits(self._median(scores)), *outcomes[0][1:])

    def _reaches(self, rung: int) -> bool:
        return self.attempt(rung).reached

    def _budget(self, rung: int) -> float:
        ceiling, share = self._study.budget, math.pow(2, rung / _RUNGS_PER_DOUBLING)
        if ceiling.seconds:
            return max(_SHORTEST_SECONDS, ceiling.seconds * share)
        return max(1, round((ceiling.steps or 0) * share))

    def _hits(self, score: float | None) -> bool:
        if score is None:
            return False
        return score <= self._target if self._study.lower_is_better else score >= self._target

    def _median(self, scores: list[float | None]) -> float:
        worst = math.inf if self._study.lower_is_better else -math.inf
        return statistics.median(worst if score is None else score for score in scores)

    def _unreachable(self) -> LimitError:
        trial = self.trials[0]
        unit = "seconds" if self._study.budget.seconds else "steps"
        median = self._median(trial.scores)
        outcome = f"scored {median:.6g}" if math.isfinite(median) else "diverged"
        return LimitError(
            f"the target {self._target:g} was not reached: with the largest budget, "
            f"{trial.budget:,} {unit}, the median run {outcome}"
        )
