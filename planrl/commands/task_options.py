"""The options with which `train` and `evaluate` name a task and score it."""

import json
from pathlib import Path
from typing import Any

import click

_PYTHON_SPELLINGS = {"True": True, "False": False, "None": None}


def _keywords(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> Any:
    keywords: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, found {pair!r}")
        try:
            keywords[name] = json.loads(text)
        except ValueError:
            keywords[name] = _PYTHON_SPELLINGS.get(text, text)
    return keywords


def agent_file(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Let the folder that --out wrote stand for the agent in it."""
    return path / "agent.planrl" if path and path.is_dir() else path


env_arguments_option = click.option(
    "--env-arg",
    "env_arguments",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_keywords,
    help="An argument for the environment, such as is_rainy=true. May be repeated.",
)
model_option = click.option(
    "--model", metavar="MODULE:ATTRIBUTE", help="The SymbolicModel or hierarchy of PlanQ or HSMQ."
)
episodes_option = click.option(
    "--episodes", type=click.IntRange(min=1), default=100, help="Greedy episodes to score."
)
max_steps_option = click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    help="Cut each greedy episode short.  [default: only one that has no end]",
)
