"""The options that every learning command shares."""

import dataclasses
import functools
from typing import Any

import click
from click.core import ParameterSource

from planrl.commands.common import (
    Command,
    Decorator,
    json_option,
    option_set,
    out_option,
    seed_option,
)
from planrl.commands.session import Session
from planrl.errors import InputError
from planrl.parallel import settings
from planrl.parallel.settings import AUTO, GroupConfig

_SESSION_OPTIONS = (
    *("runs", "processes", "seed", "out", "as_json"),
    *("checkpoint_every", "resume", "accept_changes"),
)


class _CountOrAuto(click.ParamType):  # type: ignore[type-arg]
    name = "count"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value == AUTO else click.IntRange(min=1).convert(value, param, ctx)


class _Cluster(click.ParamType):  # type: ignore[type-arg]
    name = "network"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value in settings.NETWORKS:
            return value
        try:
            return settings.Network(*map(float, value.split(",")))
        except InputError as error:
            self.fail(str(error))
        except (TypeError, ValueError):
            self.fail(f"expected {', '.join(settings.NETWORKS)} or three numbers, found {value!r}")


def _choice(name: str, choices: tuple[str, ...], help: str) -> Decorator:
    default = getattr(GroupConfig, name)
    return click.option(f"--{name}", type=click.Choice(choices), default=default, help=help)


_GROUP_OPTIONS = [
    click.option(
        "--agents",
        type=click.IntRange(min=1),
        help="Agents that learn together. Under mpiexec, one for each rank.",
    ),
    _choice(
        "method",
        settings.METHODS,
        "How the agents share. auto is the method whose options are given, or else async for up "
        "to 16 agents and selective for more.",
    ),
    _choice(
        "transport",
        settings.TRANSPORTS,
        "auto is mpi under mpiexec, processes where they save a Python environment time, threads "
        "for any other budget in seconds, and otherwise simulated.",
    ),
    click.option(
        "--period",
        type=_CountOrAuto(),
        metavar="N|auto",
        help="Steps between an agent's exchanges.  [default: auto]",
    ),
    click.option(
        "--message-size",
        type=_CountOrAuto(),
        metavar="N|auto",
        help="The most changes in a selective or asynchronous message.  [default: auto]",
    ),
    _choice("combination", settings.COMBINATIONS, "How selective combines changes to one weight."),
    _choice("update", settings.UPDATES, "How async takes in a change."),
    _choice("schedule", settings.SCHEDULES, "When the asynchronous methods broadcast."),
    _choice("topology", settings.TOPOLOGIES, "Send to all, or merge along a tree."),
    click.option(
        "--limit",
        type=float,
        help="max shares only weights above this.  [default: twice the initial weight]",
    ),
    click.option(
        "--tolerance",
        type=float,
        default=GroupConfig.tolerance,
        help="Leave out changes smaller than this share of their weight.",
    ),
    click.option(
        "--network",
        type=_Cluster(),
        metavar="|".join([*settings.NETWORKS, "S,L,B"]),
        help="Simulate a cluster's times: a preset, or seconds a step, seconds of latency, and "
        "bytes a second.",
    ),
]

resume_option = click.option(
    "--resume", is_flag=True, help="Go on with the work in the --out folder."
)
processes_option = click.option(
    "--processes",
    type=click.IntRange(min=1),
    help="Runs to perform at once.  [default: as the cores allow]",
)
_accept_changes_option = click.option(
    "--accept-changes",
    is_flag=True,
    help="Resume although the task's files have changed, as after mending a bug in them.",
)
_checkpoint_option = click.option(
    "--checkpoint-every",
    type=click.FloatRange(min=0),
    default=60.0,
    metavar="SECONDS",
    help="Save the group's state to the folder this often, and on Ctrl-C or SIGTERM.",
)


def learning_options(runs: int = 1) -> Decorator:
    """Add the group's options, --runs, --seed, --out, --json and those for resuming.

    The command gets them all as one argument, `session`. If it fails on one MPI rank, the job ends.
    """
    runs_option = click.option(
        "--runs", type=click.IntRange(1, 10**6), default=runs, help="Repeat with other seeds."
    )
    options = [*_GROUP_OPTIONS, runs_option, processes_option, seed_option, out_option]
    options += [_checkpoint_option, resume_option, _accept_changes_option, json_option]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def in_session(**given: Any) -> None:
            source = click.get_current_context().get_parameter_source
            values = {each.name: given.pop(each.name) for each in dataclasses.fields(GroupConfig)}
            group = {
                name: v for name, v in values.items() if source(name) != ParameterSource.DEFAULT
            }
            own = {name: given.pop(name) for name in _SESSION_OPTIONS}
            with Session(group, **own) as session:
                command(session=session, **given)

        return option_set(*options)(in_session)

    return decorate
