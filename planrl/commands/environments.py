"""Finds the environment and the model that a command line names."""

import contextlib
import copy
import functools
import json
import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from planrl.errors import InputError, PlanrlError

if TYPE_CHECKING:
    from planrl.domains.adapter import Env

_REFERENCE = re.compile(r"(.+):([^\W\d][\w.]*)")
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


def make_env(name: str, arguments: Mapping[str, Any]) -> "Env":
    """Return a new environment, by Gymnasium id or as `module:attribute`."""
    import gymnasium

    import planrl.envs  # noqa: F401 (registers the built-in tasks)

    found = find(name) if _REFERENCE.fullmatch(name) else functools.partial(gymnasium.make, name)
    if isinstance(found, gymnasium.Env):
        if set(arguments) - {"render_mode"}:
            raise InputError(f"{name} is already made, so it takes no --env-arg")
        found = functools.partial(lambda env, **arguments: copy.deepcopy(env), found)
    with _blaming(f"cannot make {name}"):
        env = found(**arguments) if callable(found) else found
    if not isinstance(env, gymnasium.Env):
        raise InputError(f"{name}: expected an environment or a function for one, found {env!r}")
    return env


def find_model(reference: str) -> Any:
    """Return the model at `module:attribute`, calling it if it is a function."""
    from planrl import CompiledModel, Subtask, SymbolicModel

    found = find(reference)
    with _blaming(f"cannot make {reference}"):
        model = found() if callable(found) else found
    if not isinstance(model, SymbolicModel | CompiledModel | Subtask):
        raise InputError(f"{reference}: expected a SymbolicModel or a Subtask, found {model!r}")
    return model


def find(reference: str) -> Any:
    """Import `module:attribute` from the working folder, or `path/to/file.py:attribute`."""
    if not (match := _REFERENCE.fullmatch(reference)):
        raise InputError(f"expected module:attribute or file.py:attribute, found {reference!r}")
    name, attribute = match.groups()
    file = Path(name).expanduser().resolve() if name.endswith(".py") else None
    if file and not file.is_file():
        raise InputError(f"{name}: no such file")
    folder = str(file.parent if file else Path.cwd())
    if folder not in sys.path:
        sys.path.insert(0, folder)
    with _blaming(f"cannot import {reference}"):
        module = import_module(file.stem if file else name)
        if file and Path(getattr(module, "__file__", "")).resolve() != file:
            raise InputError(f"{name}: another module is called {file.stem}; rename the file")
        return functools.reduce(getattr, attribute.split("."), module)


@contextlib.contextmanager
def _blaming(failure: str) -> Iterator[None]:
    """Report an exception from the user's code as bad input, with the line that raised it."""
    try:
        yield
    except PlanrlError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        libraries = {"planrl", "site-packages", "importlib"}
        places = [
            f" ({frame.filename}:{frame.lineno})"
            for frame in frames
            if Path(frame.filename).is_file() and not libraries & set(Path(frame.filename).parts)
        ]
        raise InputError(
            f"{failure}: {type(error).__name__}: {error}{''.join(places[-1:])}"
        ) from None
