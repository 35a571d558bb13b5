"""Options and output that the commands share."""

import functools
import gc
import json
import os
import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import click

from planrl.errors import InputError
from planrl.garbage import collector_paused

Command = Callable[..., None]
Decorator = Callable[[Command], Command]

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object and nothing else."
)
seed_option = click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="One seed gives one result."
)
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Write settings, results and pictures to this folder.",
)


def option_set(*options: Decorator) -> Decorator:
    """Return one decorator that adds all these options to a command, in the order of its help."""
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)


def print_json(results: Mapping[str, Any]) -> None:
    """Print `results` as the one object that --json promises."""
    _print(json.dumps(results, allow_nan=False))


def print_summary(title: str, rows: Mapping[str, str]) -> None:
    """Print labelled figures for a person."""
    width = max(map(len, rows))
    lines = [f"  {label:<{width}}  {figure}" for label, figure in rows.items()]
    _print("\n".join([click.style(title, bold=True), *lines]))


def _print(text: str) -> None:
    try:
        click.echo(text)
    except BrokenPipeError:
        raise  # click ends quietly, as after `| head`
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


def load_plots() -> ModuleType:
    """Import `planrl.experiments.plots`, which draws into files and so takes no backend.

    A notebook passes its own on to `!planrl`, and Matplotlib fails to import if it lacks that one.
    """
    backend = os.environ.pop("MPLBACKEND", None)
    try:
        return import_module("planrl.experiments.plots")
    finally:
        if backend is not None:
            os.environ["MPLBACKEND"] = backend


def duration(seconds: float) -> str:
    """Write a time in the unit that suits it."""
    if seconds >= 1:
        return f"{seconds:,.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} us"


def _import_numba() -> None:
    """Hide its objects from the garbage collector, which would spend 0.2 s on them at the exit."""
    if "numba" not in sys.modules:
        with collector_paused():
            import_module("numba")
        gc.freeze()


def announce_compiling() -> None:
    """From now on, say once on standard error if a kernel has to be compiled."""
    _import_numba()
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, started: Any) -> None:
            module = started.data["dispatcher"].py_func.__module__ or ""
            if module.startswith("planrl.") and not self.announced:
                self.announced = True
                click.echo("Compiling; later runs start at once.", err=True)

        def on_end(self, ended: Any) -> None:
            pass

    event.register("numba:compile", Announcer())
