"""Measures what a group gains beside one agent, in steps and in seconds to a target."""

from dataclasses import dataclass

from planrl.errors import LimitError
from planrl.experiments.budgets import BudgetSearch
from planrl.experiments.runner import Runner
from planrl.experiments.studies import Study
from planrl.parallel.settings import GroupConfig, LearningBudget

# Searches are to within 9%, and take the median of at least this many runs.
_PRECISION, _FEWEST_RUNS = 2, 11


@dataclass(frozen=True)
class Need:
    """The least steps for each agent with which the median run reaches a target, and their time."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class Gain:
    """A need is None where even the largest budget misses the target."""

    target: float
    one_agent: Need | None
    group: Need | None


def measure_gain(study: Study, most_steps: int, runner: Runner) -> Gain:
    """Search for the needs of the study's group and of one agent. All ranks call this."""
    target = study.target
    assert target is not None
    study = study.changed(budget=LearningBudget(most_steps), runs=max(study.runs, _FEWEST_RUNS))
    alone = study.changed(group=GroupConfig(1, transport="simulated", network=study.group.network))
    return Gain(target, _need(alone, target, runner), _need(study, target, runner))


def _need(study: Study, target: float, runner: Runner) -> Need | None:
    search = BudgetSearch(study, target, runner)
    try:
        trial = search.trials[search.lowest_rung(_PRECISION)]
    except LimitError:
        return None
    assert trial.seconds is not None
    return Need(int(trial.budget), trial.seconds)
