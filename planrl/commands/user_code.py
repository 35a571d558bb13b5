"""Imports what a command line names, and reports a fault in that code by its line."""

import contextlib
import functools
import re
import sys
import traceback
import warnings
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from planrl.errors import InputError, PlanrlError
from planrl.parallel.world import WorkerTraceback
from planrl.user_modules import is_users, users_modules

REFERENCE = re.compile(r"(.+):([^\W\d][\w.]*)")


class Importer:
    """Finds `module:attribute` and `file.py:attribute`, and can run their modules again."""

    def __init__(self) -> None:
        self._there_before = set(sys.modules)
        self._folders: set[Path] = set()
        self._packages: set[str] = set()

    def find(self, reference: str) -> Any:
        """Import `module:attribute` from the working folder, or `path/to/file.py:attribute`."""
        if not (match := REFERENCE.fullmatch(reference)):
            raise InputError(f"expected module:attribute or file.py:attribute, found {reference!r}")
        module = self.load(match[1], reference)
        with as_input_error(f"cannot import {reference}"):
            return functools.reduce(getattr, match[2].split("."), module)

    def load(self, name: str, reference: str) -> ModuleType:
        """Import a module by its name or its file, as a part of `reference`."""
        file = Path(name).expanduser().resolve() if name.endswith(".py") else None
        if file and not file.is_file():
            raise InputError(f"{name}: no such file")
        folder = file.parent if file else Path.cwd()
        self._folders.add(folder)
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        # A module that registers an environment does so again when it is imported again.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        with as_input_error(f"cannot import {reference}"):
            module = import_module(file.stem if file else name)
        if file and Path(getattr(module, "__file__", "")).resolve() != file:
            raise InputError(f"{name}: another module is called {file.stem}; rename the file")
        self._packages.add(module.__name__.partition(".")[0])
        return module

    def modules(self, packages: bool = True) -> dict[str, ModuleType]:
        """Return those from the searched folders, and from named, installed `packages`."""
        if not self._folders:
            return {}
        files = users_modules()
        local = {n for n in files if any(map(Path(files[n]).is_relative_to, self._folders))}
        named = self._packages - self._there_before if packages else set()
        names = sorted(sys.modules.keys() - self._there_before)
        return {n: sys.modules[n] for n in names if n in local or n.partition(".")[0] in named}

    def forget(self, packages: bool = False) -> None:
        """Make the next `find` run those modules again, and so make their objects anew."""
        for name, module in self.modules(packages).items():
            # An extension module cannot be loaded twice.
            if (getattr(module, "__file__", None) or ".py").endswith(".py"):
                del sys.modules[name]


@contextlib.contextmanager
def running_users_code() -> Iterator[None]:
    """Keep standard output for our report, and report a fault in the user's code by its line."""
    with (
        contextlib.redirect_stdout(sys.stderr),
        as_input_error("your code failed", only_users=True),
    ):
        yield


@contextlib.contextmanager
def as_input_error(failure: str, only_users: bool = False) -> Iterator[None]:
    """Report an exception as bad input, with the last line of the user's that it passed."""
    try:
        yield
    except PlanrlError:
        raise
    # A `sys.exit()` in an environment would end the command with no result and status 0.
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        if isinstance(error.__cause__, WorkerTraceback):
            frames = error.__cause__.frames
        places = [
            f" ({frame.filename}:{frame.lineno})"
            for frame in frames
            if Path(frame.filename).is_file() and is_users(frame.filename)
        ]
        # Compiled code leaves no frames, but only the user's is compiled with bounds checks.
        if isinstance(error, IndexError) and str(error) == "index is out of bounds":
            places.append(" (in a compiled function; is the state or the parameters too short?)")
        if only_users and not places:
            raise
        raise InputError(
            f"{failure}: {type(error).__name__}: {error}{''.join(places[-1:])}"
        ) from None
