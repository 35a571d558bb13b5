"""`planrl bandit`: Kretchmar's parallel bandits."""

import statistics
from pathlib import Path
from typing import Any

import click

from planrl.commands.common import json_option, out_option, seed_option
from planrl.commands.group_options import processes_option
from planrl.commands.session import Session
from planrl.parallel.launcher import launched_ranks
from planrl.parallel.settings import AUTO, TRANSPORTS

_COUNT = click.IntRange(min=1)
_DEFAULT_AGENTS = 5


@click.command("bandit")
@click.option("--agents", type=_COUNT, help="[default: 5, or one for each MPI rank]")
@click.option("--arms", type=_COUNT, default=10)
@click.option("--trials", type=_COUNT, default=1000, help="Pulls by each agent in a run.")
@click.option("--runs", type=click.IntRange(1, 10**9), default=2000, help="Bandits to average.")
@click.option("--period", type=_COUNT, default=1, help="Trials between exchanges.")
@click.option("--epsilon", type=click.FloatRange(0, 1), default=0.1, help="Rate of exploration.")
@click.option("--transport", type=click.Choice(TRANSPORTS), default=AUTO)
@processes_option
@seed_option
@out_option
@json_option
def command(processes: int | None, out: Path | None, as_json: bool, **options: Any) -> None:
    """Play n-armed bandits with agents that pool their experience (Kretchmar 2002)."""
    with Session({"transport": options["transport"]}, out=out, as_json=as_json) as session:
        from planrl.experiments.bandits import BanditExperiment, panels

        if not (options["agents"] or launched_ranks() or options["transport"] == "mpi"):
            options["agents"] = _DEFAULT_AGENTS
        experiment = BanditExperiment(**options)
        session.folder()
        with session.progress("Playing") as show:
            results = {**options, **experiment.perform(processes, show)}
        if not session.is_root:
            return
        title = (
            f"{experiment.runs:,} bandits of {experiment.arms} arms, group of {results['agents']}"
        )
        session.publish(title, _rows(results), results, panels({"": results}))


def _rows(results: dict[str, Any]) -> dict[str, str]:
    rewards, rates = results["mean_reward"], results["optimal_action_rate"]
    trials = sorted({min(10**power, len(rewards)) for power in range(1, 10)})
    rows = {
        f"trial {trial:,}": f"reward {rewards[trial - 1]:.3f}, best arm {rates[trial - 1]:.1%}"
        for trial in trials
    }
    overall = f"reward {statistics.fmean(rewards):.3f}, best arm {statistics.fmean(rates):.1%}"
    return {**rows, "all trials": overall}
