"""`planrl evaluate`: score a saved agent, and film it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import planrl
from planrl.commands import environments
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
@click.argument("saved", metavar="AGENT", type=click.Path(path_type=Path))
@environments.env_arguments_option
@environments.model_option
@environments.episodes_option
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    help="Cut each episode short.  [default: the environment's limit, or else 10000]",
)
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
    gif = options["gif"]
    if gif and gif.suffix.lower() != ".gif":
        raise InputError(f"--gif: expected a name that ends in .gif, found {gif}")
    if not saved.exists() and Path(env).exists():
        raise InputError(f"name the environment first: planrl evaluate {saved} {env}")
    announce_compiling()
    with environments.running_users_code():
        agent, played = _play(env, saved / "agent.planrl" if saved.is_dir() else saved, options)
    if as_json:
        print_json({**_fields(played), "env": env, "steps": agent.steps, "gif": gif and str(gif)})
    else:
        title = f"{type(agent).__name__} on {env}, after {agent.steps:,} steps"
        print_summary(title, _rows(played) | ({"film": str(gif)} if gif else {}))


def _play(name: str, saved: Path, options: dict[str, Any]) -> tuple[Any, "Evaluation"]:
    from planrl.domains.adapter import compiled_core

    arguments, seed, max_steps = options["env_arguments"], options["seed"], options["max_steps"]
    env = environments.make_env(name, arguments)
    given = {"model": environments.find_model(options["model"])} if options["model"] else {}
    agent = planrl.load(saved, env, **given)
    if options["gif"]:
        filmed = environments.make_env(name, arguments, filmed=not compiled_core(env))
        planrl.animate(agent, options["gif"], filmed, seed, max_steps)
    return agent, planrl.evaluate(agent, env, options["episodes"], seed, max_steps)


def _fields(played: "Evaluation") -> dict[str, Any]:
    return {
        "episodes": len(played.returns),
        "mean_return": played.mean_return,
        "mean_episode_length": played.mean_length,
        "share_terminated": played.terminated.mean(),
        "returns": played.returns.tolist(),
        "episode_lengths": played.lengths.tolist(),
    }


def _rows(played: "Evaluation") -> dict[str, str]:
    returns, cut = played.returns, int((~played.terminated).sum())
    return {
        "return": f"mean {returns.mean():,.3f}, from {returns.min():,.6g} to {returns.max():,.6g}",
        "episode": f"mean {played.mean_length:,.1f} steps",
        "episodes": f"{len(returns):,}, of which {cut:,} ran to the limit",
    }
