"""The command line: reads options, calls the library, prints.

A command's module imports the library inside its function, so that `--help` answers at once.
"""

import signal
from importlib import import_module
from typing import Any

import click

from planrl.errors import PlanrlError
from planrl.experiments.signals import stop_signals
from planrl.parallel.job import fail_together

# Each is the function `command` in the module of that name.
_COMMANDS = [
    "plan",
    "planq",
    "train",
    "evaluate",
    "parallel",
    "bandit",
    "budget",
    "reproduce",
    "plot",
]

# As in a shell, the signal's number is added.
_STOPPED_BY_SIGNAL = 128


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"planrl.commands.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        with stop_signals() as stop:
            try:
                return super().invoke(ctx)
            except click.UsageError as error:
                fail_together(error.format_message())
                raise
            except PlanrlError as error:
                click.echo(f"Error: {error}", err=True)
                ctx.exit(error.exit_status)
            except KeyboardInterrupt:
                click.echo("Interrupted.", err=True)
                ctx.exit(_STOPPED_BY_SIGNAL + (stop.signal or signal.SIGINT))


@click.group(cls=_Commands, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(package_name="planrl")
def main() -> None:
    """Reinforcement learning scaled up by PDDL planning and by parallel agents."""
