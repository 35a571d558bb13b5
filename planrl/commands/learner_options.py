"""The options with which `train` gives a learner its settings."""

import json
from collections.abc import Callable
from typing import Any

import click

from planrl.errors import InputError

_ALL = "q", "sarsa", "planq", "hsmq"

# By the argument's name: the agents that take it, and the option.
_OPTIONS: dict[str, tuple[tuple[str, ...], dict[str, Any]]] = {
    "alpha": (_ALL, {"type": float, "help": "First step size. Defaults depend on the agent."}),
    "epsilon": (_ALL, {"type": float, "help": "First rate of exploration."}),
    "gamma": (_ALL, {"type": float, "help": "Discount."}),
    "lambda_": (("sarsa",), {"type": float, "help": "Decay of sarsa's traces."}),
    "initial_weight": (("q", "sarsa"), {"type": float, "help": "Every weight of q or sarsa."}),
    "tiles": (
        ("sarsa",),
        {"metavar": "N[,N...]", "help": "Sarsa's tiles along every dimension, or along each."},
    ),
    "tilings": (("sarsa",), {"type": int, "help": "The number of sarsa's tilings."}),
    "features": (
        ("sarsa",),
        {
            "metavar": "JSON",
            "help": 'Any arguments of sarsa\'s TileCoder, such as {"low": -2, "high": 2}, or a '
            "list of layers.",
        },
    ),
    "planner": (("planq",), {"help": "The planner of planq, as for `planrl plan`."}),
    "classic": (
        ("planq",),
        {"is_flag": True, "default": None, "help": "Give planq the thesis' learner."},
    ),
}


def all_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command. One that is left out is None."""
    for name, (_, option) in reversed(_OPTIONS.items()):
        command = click.option(_flag(name), name, **option)(command)
    return command


def settings_for(agent: str, options: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments that the options give to that kind of agent."""
    given = {name: options[name] for name in _OPTIONS if options[name] is not None}
    for name in given:
        if agent not in (takers := _OPTIONS[name][0]):
            raise InputError(f"{_flag(name)} is for --agent {' or '.join(takers)}, not {agent}")
    if given.keys() & {"tiles", "tilings", "features"}:
        given["features"] = _layers(
            given.pop("features", "{}"), given.pop("tiles", None), given.pop("tilings", None)
        )
    return given


def _layers(features: str, tiles: str | None, tilings: int | None) -> list[Any]:
    from planrl.agents.tiles import TileCoder

    shared: dict[str, Any] = {} if tilings is None else {"tilings": tilings}
    if tiles is not None:
        try:
            shared["tiles"] = [int(count) for count in tiles.strip("[]()").split(",")]
        except ValueError:
            raise InputError(f"--tiles: expected whole numbers and commas, found {tiles}") from None
    try:
        layers = json.loads(features)
        layers = layers if isinstance(layers, list) and layers else [layers]
        return [TileCoder(**layer | shared) for layer in layers]
    except (RecursionError, TypeError, ValueError):
        raise InputError(
            f"--features: expected a JSON object with some of {', '.join(vars(TileCoder()))}, or a "
            f"list of them, found {features}"
        ) from None


def _flag(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"
