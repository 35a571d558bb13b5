"""Finds the environment and the model that a command line names."""

import contextlib
import copy
import functools
import inspect
import json
import re
import sys
import sysconfig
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


def make_env(name: str, arguments: Mapping[str, Any], filmed: bool = False) -> "Env":
    """Return a new environment, by Gymnasium id or as `module:attribute`."""
    import gymnasium

    maker = _maker(name, arguments)
    rendering = {"render_mode": "rgb_array"} if filmed and _takes_render_mode(maker) else {}
    with _blaming(f"cannot make {name}"):
        env = maker(**{**arguments, **rendering}) if callable(maker) else maker
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"{name}: expected an environment or a function for one, found {env!r}"
            )
        if filmed and not rendering:
            env.unwrapped.render_mode = "rgb_array"
    return env


def _maker(name: str, arguments: Mapping[str, Any]) -> Any:
    import gymnasium

    import planrl.envs  # noqa: F401 (registers the built-in tasks)

    if not _REFERENCE.fullmatch(name):
        if name.endswith(".py") or Path(f"{name}.py").is_file():
            raise InputError(f"name the environment inside {name} too, as in {name}:make_env")
        if ":" in name:  # Gymnasium's own form, module:Id-v0
            _search(Path.cwd())
        return functools.partial(gymnasium.make, name)
    found = find(name)
    if not isinstance(found, gymnasium.Env):
        return found
    if arguments:
        raise InputError(f"{name} is already made, so it takes no --env-arg")
    return lambda: _copy_of(found, name)


def _copy_of(env: "Env", name: str) -> "Env":
    try:
        return copy.deepcopy(env)
    except TypeError as error:
        raise InputError(f"cannot copy {name} ({error}); name a function that makes it") from None


def _takes_render_mode(maker: Any) -> bool:
    try:
        inspect.signature(maker).bind_partial(render_mode=None)
    except (TypeError, ValueError):
        return False
    return True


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
    _search(file.parent if file else Path.cwd())
    with _blaming(f"cannot import {reference}"):
        module = import_module(file.stem if file else name)
        if file and Path(getattr(module, "__file__", "")).resolve() != file:
            raise InputError(f"{name}: another module is called {file.stem}; rename the file")
        return functools.reduce(getattr, attribute.split("."), module)


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


@contextlib.contextmanager
def running_users_code() -> Iterator[None]:
    """Keep standard output for our report, and report a fault in the user's code by its line."""
    with contextlib.redirect_stdout(sys.stderr), _blaming("your code failed", only_users=True):
        yield


@contextlib.contextmanager
def _blaming(failure: str, only_users: bool = False) -> Iterator[None]:
    """Report an exception as bad input, with the last line of the user's that it passed."""
    try:
        yield
    except PlanrlError:
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f" ({f.filename}:{f.lineno})" for f in frames if _is_users(Path(f.filename))]
        # Compiled code leaves no frames, but only the user's is compiled with bounds checks.
        if isinstance(error, IndexError) and str(error) == "index is out of bounds":
            places.append(" (in a compiled function; is the state or the parameters too short?)")
        if only_users and not places:
            raise
        raise InputError(
            f"{failure}: {type(error).__name__}: {error}{''.join(places[-1:])}"
        ) from None


def _is_users(file: Path) -> bool:
    libraries = Path(__file__).parents[1], Path(sysconfig.get_path("stdlib"))
    installed = {"site-packages", "dist-packages"} & set(file.parts)
    return file.is_file() and not installed and not any(map(file.is_relative_to, libraries))
