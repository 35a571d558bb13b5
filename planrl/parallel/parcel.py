"""Pickles work for a fresh process, which runs neither the user's script nor the notebook again.

cloudpickle sends functions and classes with the globals that they read. It does so here for all of
the user's own modules, since a program may have changed their globals after importing them.
"""

import contextlib
import dataclasses
import dis
import functools
import importlib.util
import io
import itertools
import marshal
import os
import pickle
import pkgutil
import subprocess
import sys
import threading
import types
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cloudpickle
import gymnasium

from planrl.jit.cache import is_compiled
from planrl.user_modules import is_users_module, module_files, users_modules

_LOCKS: dict[type, Callable[[], Any]] = {
    type(threading.Lock()): threading.Lock,
    type(threading.RLock()): threading.RLock,
}
_CACHED_FUNCTION = type(functools.cache(len))
# These would pickle, but the copy would wait for ever or use an unrelated file descriptor.
_TIED_TO_PROCESS = Connection, subprocess.Popen, threading.Thread
_DEFINITIONS = type, types.FunctionType, types.ModuleType
_MODULE_ATTRIBUTES = "__name__", "__package__", "__file__", "__path__"


class CannotSend(Exception):
    """The work does not pickle, or a fresh process cannot take it up. The message says why."""


class Parcel:
    """Objects for one process, each as it was when it was added. What they share stays shared."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._pickler = _Pickler(self._buffer)
        self._failure: Exception | None = None
        self.add(_registrations(self._pickler.modules))

    @property
    def descriptors(self) -> list[int]:
        """Those of the open files in it, which the process must inherit."""
        return self._pickler.descriptors

    def add(self, item: object) -> None:
        """Add an object. If it does not pickle, `contents` says so."""
        try:
            with _by_value(self._pickler.modules):
                self._pickler.dump(item)
                while names := self._pickler.take_imports():
                    self._pickler.dump(_Imports({n: self._pickler.modules[n] for n in names}))
        except Exception as error:  # an object's own pickling may raise anything
            self._failure = self._failure or error

    def contents(self) -> bytes:
        """Return what `unpack` takes.

        Raises:
            CannotSend: One of the objects does not pickle.
        """
        if self._failure:
            raise CannotSend(f"{type(self._failure).__name__}: {self._failure}")
        return self._buffer.getvalue()


def unpack(contents: bytes) -> list[Any]:
    """Return the objects of a parcel, and register the environments that its sender knew."""
    buffer, items = io.BytesIO(contents), []
    unpickler = pickle.Unpickler(buffer)
    with contextlib.suppress(EOFError):
        while True:
            items.append(unpickler.load())
    gymnasium.registry.update(items[0])
    for imports in [item for item in items if isinstance(item, _Imports)]:
        imports.install()
    return [item for item in items[1:] if not isinstance(item, _Imports)]


class _Imports(dict[str, types.ModuleType]):
    """Modules that functions import as they run. A fresh import would not be the one they know."""

    def install(self) -> None:
        sys.modules.update(self)
        for name, module in self.items():
            package, _, own_name = name.rpartition(".")
            if package:
                vars(importlib.import_module(package)).setdefault(own_name, module)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules = _plain_modules()
        self.descriptors: list[int] = []
        self._imports: set[str] = set()
        self._taken: set[str] = set()
        self._global_names = {
            id(value): f"{name}:{key}"
            for name, module in self.modules.items()
            for key, value in vars(module).items()
            if not isinstance(value, _DEFINITIONS)
        }
        # cloudpickle would give a module and its functions separate copies of its globals.
        for module in self.modules.values():
            self.globals_ref[id(vars(module))] = _Globals(module)

    def take_imports(self) -> list[str]:
        """Return the user's modules that the functions pickled so far import, each only once."""
        names = sorted((self._imports & self.modules.keys()) - self._taken)
        self._taken.update(names)
        return names

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, types.FunctionType) and is_users_module(item.__module__):
            self._imports.update(_imported_by(item.__code__, item.__globals__.get("__package__")))
        if isinstance(item, types.ModuleType) and item.__name__ in self.modules:
            state = {k: v for k, v in vars(item).items() if not k.startswith("__")}
            return _same, (self.globals_ref[id(vars(item))].module,), state
        if isinstance(item, types.CodeType):  # cloudpickle drops the file that a traceback names.
            return marshal.loads, (marshal.dumps(item),)
        if item is sys.stdout or item is sys.stderr:
            return getattr, (sys, "stdout" if item is sys.stdout else "stderr")
        if isinstance(item, io.IOBase) and item.closed:  # as `with open(...) as file` leaves it
            return _closed_file, ()
        if _writes_plainly(item):
            item.flush()
            self.descriptors.append(item.fileno())
            return _reopen, (item.fileno(), getattr(item, "encoding", None))
        if type(item) in _LOCKS:
            return _LOCKS[type(item)], ()
        if type(item) is _CACHED_FUNCTION and not _is_installed(item):
            return _cache, (item.__wrapped__, item.cache_parameters())
        if is_compiled(item) and _is_installed(item):
            return item.__qualname__  # Numba would send the source, and compile it again.
        if id(item) in self._global_names and not _pickles(item):
            return _import_again, (self._global_names[id(item)],)
        if isinstance(item, _TIED_TO_PROCESS):
            raise TypeError(f"cannot pickle {type(item).__name__!r} object")
        return super().reducer_override(item)


class _EmptyModule:
    """Unpickles as a module, which the functions that were sent from it then fill."""

    def __init__(self, module: types.ModuleType) -> None:
        self._state = {k: v for k, v in vars(module).items() if k in _MODULE_ATTRIBUTES}

    def __reduce__(self) -> tuple[Any, ...]:
        return types.ModuleType, (self._state["__name__"],), self._state


class _Globals:
    """Unpickles as the globals of an `_EmptyModule`."""

    def __init__(self, module: types.ModuleType) -> None:
        self.module = _EmptyModule(module)

    def __reduce__(self) -> tuple[Any, ...]:
        return vars, (self.module,)


def _imported_by(code: types.CodeType, package: str | None) -> Iterator[str]:
    """Yield every name that the import statements in a function may load as a module."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname == "IMPORT_NAME":
            with contextlib.suppress(ImportError):  # a relative import outside a package
                name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                yield from itertools.accumulate(name.split("."), "{}.{}".format)
                yield from (f"{name}.{member}" for member in members.argval or ())
    for nested in code.co_consts:
        if isinstance(nested, types.CodeType):
            yield from _imported_by(nested, package)


def _plain_modules() -> dict[str, types.ModuleType]:
    """Return the user's importable modules, but for packages with parts that are not Python."""
    mixed = {n.partition(".")[0] for n, file in module_files().items() if not file.endswith(".py")}
    modules = {name: sys.modules[name] for name in users_modules()}
    return {
        name: module
        for name, module in modules.items()
        if module.__name__ == name != "__main__" and name.partition(".")[0] not in mixed
    }


@contextlib.contextmanager
def _by_value(modules: dict[str, types.ModuleType]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        # A command forgets the task's modules in order to import them again.
        for name in (
            modules.keys() & sys.modules.keys()
        ) - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        yield


def _registrations(modules: dict[str, types.ModuleType]) -> dict[str, Any]:
    """Return Gymnasium's registry, with the user's classes themselves in place of their names."""
    specs = dict(gymnasium.registry)
    for key, spec in specs.items():
        module, _, name = str(spec.entry_point).partition(":")
        if module in (*modules, "__main__") and hasattr(sys.modules[module], name):
            specs[key] = dataclasses.replace(spec, entry_point=getattr(sys.modules[module], name))
    return specs


def _is_installed(function: Any) -> bool:
    name = function.__module__
    return (
        not is_users_module(name) and vars(sys.modules[name]).get(function.__qualname__) is function
    )


def _pickles(item: object) -> bool:
    try:
        cloudpickle.dumps(item)
    except Exception:
        return False
    return not isinstance(item, _TIED_TO_PROCESS)


def _writes_plainly(item: object) -> bool:
    """Whether it is a file that others may write to as well, unlike a compressed one."""
    binary = item.buffer if isinstance(item, io.TextIOWrapper) else item
    raw = binary.raw if isinstance(binary, io.BufferedWriter | io.BufferedRandom) else binary
    is_appendable = isinstance(item, io.TextIOWrapper | io.BufferedWriter)
    return is_appendable and isinstance(raw, io.FileIO) and raw.writable()


def _closed_file() -> io.StringIO:
    with io.StringIO() as file:
        return file


def _import_again(name: str) -> Any:
    """Return `module:variable`. The module must not empty a file, such as the caller's log."""
    is_importing = True

    def refuse_overwriting(event: str, arguments: tuple[Any, ...]) -> None:
        if is_importing and event == "open" and arguments[2] & os.O_TRUNC:
            file = arguments[0]
            if not isinstance(file, int) and Path(os.fsdecode(file)).is_file():
                raise RuntimeError(f"{name} does not pickle, and its module would overwrite {file}")

    if name.partition(":")[0] not in sys.modules:
        sys.addaudithook(refuse_overwriting)
    try:
        return pkgutil.resolve_name(name)
    finally:
        is_importing = False


def _same(item: Any) -> Any:
    return item


def _cache(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reopen(descriptor: int, encoding: str | None) -> Any:
    """Write whole lines at once, since other processes write to the same file."""
    mode, buffering = ("w", 1) if encoding else ("wb", 0)
    return open(descriptor, mode, buffering, encoding, closefd=False)
