"""`planrl budget`: takes another command's study, and searches for the least budget it needs."""

import dataclasses
import functools
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from planrl.commands import parallel, planq, train
from planrl.commands.common import Command, duration
from planrl.commands.group_options import learning_options
from planrl.commands.recipe import opened_recipe
from planrl.commands.session import Session
from planrl.errors import InputError
from planrl.parallel.settings import LearningBudget

if TYPE_CHECKING:
    from planrl.experiments.budgets import LeastBudget
    from planrl.experiments.studies import Study

_RUNS = 20

_target_option = click.option(
    "--target",
    type=float,
    help="The median episode length, optimality or return to reach. The built-in tasks have "
    "defaults.",
)


def _unless_subcommand(search: Command) -> Command:
    """Click calls a group's own function before its subcommand's. Then it has nothing to do."""

    @functools.wraps(search)
    def alone(**options: Any) -> None:
        context = click.get_current_context()
        if not context.invoked_subcommand:
            search(**options)
        elif ParameterSource.COMMANDLINE in map(context.get_parameter_source, options):
            raise click.UsageError(f"options go after `{context.invoked_subcommand}`")

    return alone


@click.group("budget", invoke_without_command=True, subcommand_metavar="[planq|train ...]")
@_target_option
@parallel.study_options
@_unless_subcommand
@learning_options(_RUNS)
def command(session: Session, target: float | None, **options: Any) -> None:
    """Find the least steps, or with --seconds the least time, that reach a target.

    The options are those of `parallel`, or of the command that follows. --steps or --seconds is
    the largest budget to try: by default four times the usual steps.
    """
    study = _widened(parallel.study_of(session, **options), target, options)
    _report(session, study, _search(session, study))


@command.command("planq")
@_target_option
@planq.study_options
@learning_options(_RUNS)
def _planq(session: Session, target: float | None, **options: Any) -> None:
    """Search as `planq` would learn."""
    study = _widened(planq.study_of(session, **options), target, options)
    _report(session, study, _search(session, study))


@command.command("train")
@_target_option
@train.study_options
@learning_options(_RUNS)
def _train(session: Session, target: float | None, **options: Any) -> None:
    """Search as `train` would learn."""
    with opened_recipe(session, options) as recipe:
        study = _widened(recipe.study(session), target, options)
        found = _search(session, study)
    _report(session, study, found)


def _widened(study: "Study", target: float | None, options: dict[str, Any]) -> "Study":
    """Return the study with its target, and with the largest budget that the search may try."""
    if options["steps"] is None and options.get("seconds") is None:
        study = study.changed(budget=LearningBudget(parallel.HEADROOM * (study.budget.steps or 0)))
    return study.changed(target=study.target if target is None else target).placed()


def _search(session: Session, study: "Study") -> "LeastBudget":
    from planrl.experiments.budgets import least_budget
    from planrl.experiments.runner import Runner

    if study.target is None:
        raise InputError("this task has no usual target: give one with --target")
    folder = session.folder(group=study.group)
    with session.progress("Searching") as show:
        runner = Runner(folder, processes=session.processes, progress=show)
        return least_budget(study, study.target, runner)


def _report(session: Session, study: "Study", found: "LeastBudget") -> None:
    if not session.is_root:
        return
    group, timed = study.group, study.budget.seconds
    group = dataclasses.replace(group, transport=found.trial.transport or group.transport)
    unit = "seconds" if timed else "steps"
    label = f"{'simulated ' * bool(group.network)}seconds" if timed else "steps per agent"
    fields = {
        unit: found.budget,
        "interval": [found.low, found.high],
        "target": study.target,
        **{name: getattr(group, name) for name in ("agents", "method", "transport")},
        "clock": "simulated" if group.network else "real",
        "runs": study.runs,
        "period": found.trial.period,
        "message_size": found.trial.message_size,
        "trials": [vars(trial) for trial in found.trials],
    }
    budget, low, high = (
        "unknown" if value is None else duration(value) if timed else f"{value:,}"
        for value in (found.budget, found.low, found.high)
    )
    rows = {
        label: f"{budget} (95%: {low} to {high})",
        "runs on target": f"{found.trial.hits} of {study.runs}",
    }
    if group.agents != 1:
        rows["group"] = f"{group.agents} agents, {group.method}, {group.transport}"
    title = f"Least budget for a median of {study.target:g}"
    line = {
        "x_label": label,
        "y_label": "share of the runs on target",
        "x": [trial.budget for trial in found.trials],
        "y": [trial.hits / len(trial.scores) for trial in found.trials],
    }
    session.publish(title, rows, fields, {title: {"": line}})
