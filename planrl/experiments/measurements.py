"""A cell is one measurement, described by plain settings. Experiments are tables of cells.

Settings are the fields of a `GroupConfig`, a budget (`steps` or `seconds`, `timed`, `decays`),
`runs`, `seed`, and either `domain` with changes to that task, or the fields of a `RegionSetup` or a
`BanditExperiment`.
"""

import dataclasses
import statistics
from typing import Any

from planrl.agents.tasks import TASKS
from planrl.errors import LimitError
from planrl.experiments.bandits import BanditExperiment
from planrl.experiments.benchmark_tasks import TARGETS, task_study
from planrl.experiments.budgets import BudgetSearch, least_budget
from planrl.experiments.regions import RegionSetup
from planrl.experiments.results import Results
from planrl.experiments.runner import Runner
from planrl.experiments.statistics import wilson_interval
from planrl.experiments.studies import Study
from planrl.parallel.settings import GroupConfig, LearningBudget

Settings = dict[str, Any]


def study_of(settings: Settings) -> Study:
    """Return a cell's study. With `timed`, its budget is what its steps take on the network."""
    rest = dict(settings)
    names = [field.name for field in dataclasses.fields(GroupConfig) if field.name in rest]
    group = GroupConfig(transport="simulated", **{name: rest.pop(name) for name in names})
    repeats = {name: rest.pop(name) for name in ("runs", "seed")}
    steps, timed = rest.pop("steps", None), rest.pop("timed", False)
    decays, seconds = rest.pop("decays", True), rest.pop("seconds", None)
    if "domain" not in rest:
        setup = RegionSetup(**rest)
        budget = LearningBudget(steps or setup.usual_steps)
        return Study(setup.make_agent, setup.score, budget, group, **repeats)
    steps = steps or TASKS[rest["domain"]].steps
    budget = LearningBudget(steps, decays=decays)
    if timed and group.cluster:
        budget = LearningBudget(seconds=seconds or steps * group.cluster.step_seconds)
    return task_study(rest.pop("domain"), budget, group, **rest).changed(**repeats)


def learn(settings: Settings) -> dict[str, Any]:
    """Measure the learning curve, the scores and the time, of the runs that do not diverge."""
    study = study_of(settings)
    runs = [run for number in range(study.runs) if (run := study.unless_diverged(number))]
    results = Results(study, runs)
    found = {"curve": results.curve(), **results.summary()} if runs else {}
    return {**found, "diverged": study.runs - len(runs)}


def search(settings: Settings) -> dict[str, Any]:
    """Measure the least budget that reaches the `target`, which is None if none does."""
    rest = dict(settings)
    target, precision = rest.pop("target", None) or TARGETS[rest["domain"]], rest.pop("precision")
    try:
        found = least_budget(study_of(rest), target, Runner(processes=1, alone=True), precision)
    except LimitError as error:
        return {"budget": None, "low": None, "high": None, "note": str(error)}
    return {"low": found.low, "high": found.high, **vars(found.trial)}


def attempt(settings: Settings) -> dict[str, Any]:
    """Measure the share of the runs that reach the task's target, with its 95% interval.

    This tells settings apart at a fraction of the cost of a search, if the budget is well chosen.
    """
    runner = Runner(processes=1, alone=True)
    trial = BudgetSearch(study_of(settings), TARGETS[settings["domain"]], runner).attempt(
        0, thorough=True
    )
    low, high = wilson_interval(trial.hits, len(trial.scores))
    return {"share": trial.hits / len(trial.scores), "low": low, "high": high, **vars(trial)}


def play(settings: Settings) -> dict[str, Any]:
    """Measure a bandit experiment's curves, and their means overall and over the last tenth."""
    results = BanditExperiment(transport="simulated", **settings).perform(processes=1)
    rates = results["optimal_action_rate"]
    return {
        **results,
        "overall_reward": statistics.fmean(results["mean_reward"]),
        "final_optimal_rate": statistics.fmean(rates[-len(rates) // 10 :]),
    }
