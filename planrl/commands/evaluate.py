"""`planrl evaluate`: score a saved agent, and film it."""

import contextlib
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import planrl
from planrl.commands import task_options
from planrl.commands.common import (
    announce_compiling,
    json_option,
    print_json,
    print_summary,
    seed_option,
)
from planrl.errors import InputError

if TYPE_CHECKING:
    from planrl.experiments.evaluation import Evaluation


@click.command("evaluate")
@click.argument("env")
@click.argument(
    "saved", metavar="AGENT", type=click.Path(path_type=Path), callback=task_options.agent_file
)
@task_options.env_arguments_option
@task_options.model_option
@task_options.episodes_option
@task_options.max_steps_option
@click.option(
    "--gif",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Film the first episode, for --max-steps or else up to 500 steps.",
)
@seed_option
@json_option
def command(env: str, saved: Path, as_json: bool, **options: Any) -> None:
    """Play a saved agent's greedy policy in ENV, which is named as for `train`.

    AGENT is the file, or the folder that --out wrote.
    """
    from planrl.commands.user_code import running_users_code

    gif = options["gif"]
    if gif and gif.suffix.lower() != ".gif":
        raise InputError(f"--gif: expected a name that ends in .gif, found {gif}")
    if not saved.exists() and Path(env).exists():
        raise InputError(f"name the environment first: planrl evaluate {saved} {env}")
    announce_compiling()
    _note_other_arguments(saved.parent, env, options["env_arguments"])
    with running_users_code():
        agent, played = _play(env, saved, options)
    if as_json:
        print_json({**_fields(played), "env": env, "steps": agent.steps, "gif": gif and str(gif)})
    else:
        title = f"{type(agent).__name__} on {env}, after {agent.steps:,} steps"
        print_summary(title, _rows(played) | ({"film": str(gif)} if gif else {}))


def _note_other_arguments(folder: Path, env: str, arguments: dict[str, Any]) -> None:
    """Scoring on a variant of the task may be meant, or an --env-arg may have been forgotten."""
    from planrl.experiments.folders import SETTINGS, read_json

    with contextlib.suppress(InputError, LookupError, TypeError, AttributeError):
        settings = read_json(folder / SETTINGS)["settings"]
        left_out = {k: v for k, v in settings["env_arguments"].items() if k not in arguments}
        if settings["env"] == env and left_out:
            pairs = ", ".join(f"{name}={json.dumps(value)}" for name, value in left_out.items())
            click.echo(f"Note: the agent learned with --env-arg {pairs}, not given here.", err=True)


def _play(name: str, saved: Path, options: dict[str, Any]) -> tuple[Any, "Evaluation"]:
    from planrl.commands.task import UserTask

    seed, max_steps, gif = options["seed"], options["max_steps"], options["gif"]
    with UserTask(name, options["env_arguments"], options["model"], filmed=bool(gif)) as task:
        env, model = task.first
        agent = planrl.load(saved, env, **({} if model is None else {"model": model}))
        if gif:
            task.seed(env, ("scoring", seed))
            planrl.animate(agent, gif, env, seed, max_steps)
        task.seed(env, ("scoring", seed))
        return agent, planrl.evaluate(agent, env, options["episodes"], seed, max_steps)


def _fields(played: "Evaluation") -> dict[str, Any]:
    return {
        "episodes": len(played.returns),
        "mean_return": played.mean_return,
        "mean_episode_length": played.mean_length,
        "reward_per_step": played.reward_per_step,
        "share_cut": played.cut.mean(),
        "share_terminated": played.terminated.mean(),
        "returns": played.returns.tolist(),
        "episode_lengths": played.lengths.tolist(),
    }


def _rows(played: "Evaluation") -> dict[str, str]:
    returns, cut = played.returns, int(played.cut.sum())
    truncated = int((~played.terminated).sum()) - cut
    rows = {
        "return": f"mean {returns.mean():,.3f}, from {returns.min():,.6g} to {returns.max():,.6g}",
        "episode": f"mean {played.mean_length:,.1f} steps",
        "episodes": f"{len(returns):,}, of which {truncated:,} ran to the limit",
    }
    if cut:
        rows["cut short"] = f"{cut:,} episodes, which had not ended"
        rows["reward per step"] = f"{played.reward_per_step:,.6g}"
    return rows
