"""Finds the least budget with which the median run reaches a target (Grounds 2007, section 4.5).

Rates decay over the budget, so a short run is not the start of a long one: each budget is tried
afresh. All are tried with the same seeds.
"""

import math
import statistics
from dataclasses import dataclass

from planrl.arguments import check_float
from planrl.errors import LimitError
from planrl.experiments.runner import Runner
from planrl.experiments.studies import Run, Study
from planrl.parallel.settings import LearningBudget

# Budgets are rungs of a ladder, 4.4% apart, that hangs from the study's own budget at rung 0.
RUNGS_PER_DOUBLING = 16
_FIRST_RUNG = -10 * RUNGS_PER_DOUBLING
_SHORTEST_SECONDS = 1e-6

# How many rungs from the answer to look for each end of its interval.
_INTERVAL_STRIDES = (2, 4, 8, 16, 32)

_USUAL_TRIALS_TO_GO = 5  # for the progress bar

_TAIL = 0.025
# The fewest runs that a sign test at that level can tell from chance: 2^-6 < 0.025.
_FIRST_RUNS = 6


@dataclass(frozen=True)
class BudgetTrial:
    """The runs at one budget. One that diverged has no score."""

    budget: float
    scores: list[float | None]
    hits: int
    reached: bool
    period: int | None
    message_size: int | None
    transport: str | None = None
    seconds: float | None = None
    """That the median run took to learn."""


@dataclass(frozen=True)
class LeastBudget:
    """In the unit of the study's budget: steps for each agent, or seconds."""

    budget: float
    low: float | None
    """With `high`, a 95% confidence interval: the nearest budgets tried at which a sign test says
    that the median run misses the target, and that it reaches it. None if none within 4x does."""
    high: float | None
    trial: BudgetTrial
    trials: list[BudgetTrial]


def least_budget(
    study: Study, target: float, runner: Runner | None = None, precision: int = 1
) -> LeastBudget:
    """Search below the study's own budget, to within `precision` steps of 4.4%.

    Raises LimitError if even that budget misses the target.
    """
    search = BudgetSearch(study, target, runner or Runner())
    rung = search.lowest_rung(precision)
    strides = [stride for stride in _INTERVAL_STRIDES if stride > precision]
    low = search.first_beyond_doubt([rung - stride for stride in strides], reached=False)
    high = search.first_beyond_doubt([min(0, rung + stride) for stride in strides], reached=True)
    trials = [search.trials[each] for each in sorted(search.trials)]
    return LeastBudget(search.trials[rung].budget, low, high, search.trials[rung], trials)


class BudgetSearch:
    """Tries budgets, and remembers how they went."""

    def __init__(self, study: Study, target: float, runner: Runner) -> None:
        self._study = study.placed().without_curve()
        self._target, self._runner = check_float("target", target), runner
        self.trials: dict[int, BudgetTrial] = {}

    def lowest_rung(self, precision: int) -> int:
        """Double a small budget until it is enough, since small ones are cheap; then bisect."""
        enough = _FIRST_RUNG
        while self.attempt(enough).reached and self._budget(enough) not in (1, _SHORTEST_SECONDS):
            enough -= RUNGS_PER_DOUBLING
        enough = self._climb(enough, RUNGS_PER_DOUBLING, thorough=False)
        missed = enough - RUNGS_PER_DOUBLING
        while enough - missed > precision:
            middle = (missed + enough) // 2
            missed, enough = (missed, middle) if self.attempt(middle).reached else (middle, enough)
        return self._climb(enough, precision, thorough=True)

    def first_beyond_doubt(self, rungs: list[int], reached: bool) -> float | None:
        """Return the first of these budgets at which a sign test confirms that outcome."""
        for rung in rungs if self._study.runs >= _FIRST_RUNS else ():
            trial = self.attempt(rung)
            runs = len(trial.scores)
            agreeing = trial.hits if reached else runs - trial.hits
            if sum(math.comb(runs, k) for k in range(agreeing, runs + 1)) / 2**runs <= _TAIL:
                return trial.budget
        return None

    def attempt(self, rung: int, thorough: bool = False) -> BudgetTrial:
        """Run the study with one budget. Unless `thorough`, stop if the first runs all agree."""
        known = self.trials.get(rung)
        if not known or (thorough and len(known.scores) < self._study.runs):
            budget = self._budget(rung)
            name = f"{'all' if thorough else 'some'} runs at {budget}"
            known = self._runner.remembered(name, BudgetTrial, lambda: self._try(budget, thorough))
            self.trials[rung] = known
            self._runner.progress(len(self.trials) / (len(self.trials) + _USUAL_TRIALS_TO_GO))
        return known

    def _climb(self, rung: int, stride: int, thorough: bool) -> int:
        while not (trial := self.attempt(rung, thorough)).reached:
            if rung == 0:
                raise self._unreachable(trial)
            rung = min(0, rung + stride)
        return rung

    def _try(self, budget: float, thorough: bool) -> BudgetTrial:
        timed = self._study.budget.seconds
        study = self._study.changed(
            budget=LearningBudget(seconds=budget) if timed else LearningBudget(int(budget))
        )
        numbers = list(range(study.runs))
        runs = self._runner.spread(study, study.unless_diverged, numbers[:_FIRST_RUNS])
        if thorough or len({self._hits(_score(run)) for run in runs}) > 1:
            runs += self._runner.spread(study, study.unless_diverged, numbers[_FIRST_RUNS:])
        scores = [_score(run) for run in runs]
        sound = [run for run in runs if run]
        hits, reached = sum(map(self._hits, scores)), self._hits(self._median(scores))
        if not sound:
            return BudgetTrial(budget, scores, hits, reached, None, None)
        first, seconds = sound[0], statistics.median(run.seconds for run in sound)
        return BudgetTrial(
            budget,
            scores,
            hits,
            reached,
            first.period,
            first.message_size,
            first.transport,
            seconds,
        )

    def _budget(self, rung: int) -> float:
        ceiling, share = self._study.budget, math.pow(2, rung / RUNGS_PER_DOUBLING)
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

    def _unreachable(self, trial: BudgetTrial) -> LimitError:
        unit = "seconds" if self._study.budget.seconds else "steps"
        median = self._median(trial.scores)
        outcome = f"scored {median:.6g}" if math.isfinite(median) else "diverged"
        return LimitError(
            f"the target {self._target:g} was not reached: with the largest budget, "
            f"{trial.budget:,} {unit}, the median run {outcome}"
        )


def _score(run: Run | None) -> float | None:
    return run.score if run else None
