"""`planrl parallel`: a group of SARSA(lambda) agents on one of the benchmark tasks."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planrl.agents.tasks import TASKS
from planrl.commands.common import duration, option_set
from planrl.commands.group_options import learning_options
from planrl.commands.session import Session
from planrl.commands.summaries import describe
from planrl.errors import InputError
from planrl.parallel.settings import AUTO, GroupConfig, LearningBudget

if TYPE_CHECKING:
    from planrl.experiments.gains import Gain
    from planrl.experiments.studies import Study

_DEFAULT_AGENTS = 4

HEADROOM = 4
"""A search that is given no largest budget goes up to this many times the usual one."""

study_options = option_set(
    click.option("--domain", type=click.Choice(list(TASKS)), default="mountain-car"),
    click.option(
        "--map",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A picture of another grid world.",
    ),
    click.option("--steps", type=click.IntRange(min=1), help="The budget, for each agent."),
    click.option("--seconds", type=float, help="A budget in time instead."),
    click.option("--reward", type=click.IntRange(1, 2), help="Which of the task's two rewards."),
    click.option("--alpha", type=float, help="First step size. Defaults depend on the task."),
    click.option("--epsilon", type=float, help="First rate of exploration."),
    click.option("--gamma", type=float, help="Discount."),
    click.option("--lambda", "lambda_", type=float, help="Decay of the traces."),
    click.option("--initial-weight", type=float, help="Of every tile."),
)


def study_of(
    session: Session, domain: str, steps: int | None, seconds: float | None, **settings: Any
) -> "Study":
    """Return the study that the `study_options` ask for."""
    from planrl.experiments.benchmark_tasks import task_study, thesis_exchange
    from planrl.parallel.resolve import place

    options = session.group_options
    budget = LearningBudget(
        TASKS[domain].steps if steps is None and seconds is None else steps, seconds
    )
    group = place(GroupConfig(**options), budget, _DEFAULT_AGENTS)
    study = task_study(domain, budget, group, **settings)
    study = study.changed(runs=session.runs, seed=session.seed)
    if group.transport == "simulated" and not group.network:
        usual = thesis_exchange(TASKS[domain])
        return study.changed(
            **{name: usual[name] for name in usual if getattr(group, name) == AUTO}
        )
    return study


@click.command("parallel")
@study_options
@click.option(
    "--compare",
    is_flag=True,
    help="Also find the steps and seconds in which the group, and one agent, reach the task's "
    "target. That takes some hundred more runs.",
)
@learning_options()
def command(session: Session, compare: bool, **task: Any) -> None:
    """Learn a benchmark task with a group of SARSA(lambda) agents: by default 4.

    On the simulated transport with no --network, exchanges cost nothing, and the period and message
    size default to those of Grounds (2007).
    """
    study = study_of(session, **task)
    if compare and study.target is None:
        raise InputError("another map has no usual target: use `planrl budget --target` on it")
    results = session.run(study)
    gain = _measure_gain(session, study, task["domain"]) if compare else None
    if not results:
        return
    lengths, at_limit = results.summary()["scores"]["episode_length"], results.mean("at_limit")
    rows = {"greedy episode": describe(lengths)}
    if at_limit or session.runs > 1:
        rows["at the limit"] = f"{at_limit:.0%} of the runs"
    fields = {
        "domain": task["domain"],
        "episode_lengths": lengths["runs"],
        "mean_episode_length": lengths["mean"],
        "median_episode_length": lengths["median"],
        "confidence_interval": lengths["interval"],
        "share_at_limit": at_limit,
    }
    if gain:
        rows |= _describe_gain(gain, simulated=bool(study.group.network))
        fields["gain"] = dataclasses.asdict(gain)
    session.report(results, f"SARSA(lambda) on {task['domain']}", rows, fields)


def _measure_gain(session: Session, study: "Study", domain: str) -> "Gain":
    from planrl.experiments.gains import measure_gain
    from planrl.experiments.runner import Runner

    with session.progress("Comparing") as show:
        runner = Runner(processes=session.processes, progress=show)
        return measure_gain(study, HEADROOM * TASKS[domain].steps, runner)


def _describe_gain(gain: "Gain", simulated: bool) -> dict[str, str]:
    rows = {"target": f"a median episode of {gain.target:,g}"}
    for name, need in (("one agent needs", gain.one_agent), ("the group needs", gain.group)):
        rows[name] = (
            f"{need.steps:,} steps per agent, {duration(need.seconds)}{' simulated' * simulated}"
            if need
            else f"more than {HEADROOM} times the usual steps"
        )
    if (one := gain.one_agent) and (group := gain.group):
        rows["speed-up"] = (
            f"{one.steps / group.steps:.2f} in steps, {one.seconds / group.seconds:.2f} in seconds"
        )
    return rows
