"""Notes what the files of a task hold, so that work is not resumed on a task that has changed.

They are the user's own Python modules, and whatever the task opens for reading: PDDL, maps, data.
"""

import ast
import builtins
import contextlib
import functools
import hashlib
import io
import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from planrl.errors import InputError
from planrl.user_modules import is_users, users_modules

_CACHES_AND_RESULTS = ".pyc", ".nbi", ".nbc", ".planrl"

_recorders: list["TaskFiles"] = []
_recorders_lock = threading.Lock()


class TaskFiles:
    """Digests by path, each taken when the file was first read."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self._seen: set[str] = set()

    def add(self, file: str | Path, name: str | None = None) -> None:
        """Note a file under its path, or under a `name` that stands for it wherever it lies."""
        path = str(Path(file).expanduser().absolute())
        if name or path not in self._seen:
            self._seen.add(path)
            if digest := _digest(path):
                self.digests[name or path] = digest

    def ignore(self, *files: str | Path) -> None:
        """Never note these files."""
        for path in (str(Path(file).absolute()) for file in files):
            self._seen.add(path)
            self.digests.pop(path, None)

    def add_modules(self) -> None:
        """Note all of the user's modules that are loaded by now."""
        for file in users_modules().values():
            self.add(file)

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Note the user's files that are read meanwhile, bar those that are written too."""
        with contextlib.ExitStack() as undo:
            with _recorders_lock:
                undo.callback(_stop_recording, self)
                _recorders.append(self)
                for module in _opening_modules():
                    if not isinstance(module.open, _WatchedOpen):
                        module.open = _WatchedOpen(module.open)
            yield

    def check(self, saved: Mapping[str, str], work: Path, remedy: str) -> None:
        """Refuse to resume `work` if its files have changed. They may have moved."""
        present, began_with = set(self.digests.values()), set(saved.values())
        # Each of these has changed, or has not been read yet, as with a level that `reset` loads.
        unread = {path: digest for path, digest in saved.items() if digest not in present}
        names = {Path(path).name for path in unread}
        changed = [
            path
            for path, digest in self.digests.copy().items()
            if Path(path).name in names and digest not in began_with
        ]
        changed += [path for path, digest in unread.items() if _digest(path) not in (None, digest)]
        if changed:
            raise InputError(
                f"cannot resume {work}: {changed[0]} has changed since the work began. "
                f"If the task is still the same, {remedy}"
            )
        self._seen |= unread.keys()
        self.digests = unread | self.digests

    def _opened(self, path: str, mode: str) -> None:
        if "r" not in mode or "+" in mode:
            self.ignore(path)
        elif not path.endswith(_CACHES_AND_RESULTS) and is_users(path):
            self.add(path)


class _WatchedOpen:
    """Stands in for `open` while recording.

    An audit hook would see more, but can never be removed, and is called for every `id()`: that
    made an environment which uses `copy.deepcopy` nearly twice as slow.
    """

    def __init__(self, original: Callable[..., Any]) -> None:
        self.original = original

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        file = self.original(*arguments, **keywords)
        name, mode = getattr(file, "name", None), getattr(file, "mode", None)
        if isinstance(name, str | bytes) and isinstance(mode, str):
            for recorder in _recorders.copy():
                recorder._opened(str(Path(os.fsdecode(name)).absolute()), mode)
        return file


def _opening_modules() -> list[Any]:
    """`numpy.loadtxt` and its kin have an `open` of their own."""
    modules = builtins, io, sys.modules.get("numpy.lib._datasource")
    return [module for module in modules if hasattr(module, "open")]


def _stop_recording(recorder: TaskFiles) -> None:
    with _recorders_lock:
        _recorders.remove(recorder)
        for module in _opening_modules():
            if not _recorders and isinstance(module.open, _WatchedOpen):
                module.open = module.open.original


def _digest(path: str) -> str | None:
    """Return None for what is no readable file. Reading a pipe would take the user's data."""
    file = Path(path)
    try:
        if not file.is_file():
            return None
        if file.suffix == ".py":
            return _code_digest(file.read_bytes())
        with file.open("rb") as contents:
            return hashlib.file_digest(contents, "sha256").hexdigest()[:32]
    except OSError:
        return None


@functools.lru_cache(maxsize=1024)
def _code_digest(source: bytes) -> str:
    """Comments, layout and line endings do not count."""
    with warnings.catch_warnings(), contextlib.suppress(SyntaxError, ValueError, RecursionError):
        warnings.simplefilter("ignore")
        source = ast.unparse(ast.parse(source)).encode()
    return hashlib.sha256(source).hexdigest()[:32]
