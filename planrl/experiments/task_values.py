"""Notes the code and constants of a task that no file shows, such as those of a notebook.

They are found by following the names that the user's functions read, from `make_agent`, the
environment and the model. A value that changes during the work is state, and is not compared.
"""

import argparse
import collections
import contextlib
import dis
import enum
import functools
import hashlib
import itertools
import sys
import types
import zlib
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PurePath
from typing import Any

import gymnasium
import numpy as np

from planrl.errors import InputError
from planrl.jit.cache import is_compiled
from planrl.user_modules import is_users_module

_NUMBERS = bool, complex, Decimal, float, Fraction, int, np.generic
_PLAIN = *_NUMBERS, bytearray, bytes, enum.Enum, PurePath, range, str, types.NoneType
_CONTAINERS = collections.deque, dict, frozenset, list, set, tuple, types.MappingProxyType
_DEFINITIONS = type, types.FunctionType, types.BuiltinFunctionType

# These bound the time that a large data structure adds to each checkpoint.
_MOST_OBJECTS, _MOST_ITEMS, _DEEPEST = 10_000, 100_000, 20

# Bytecode differs between versions, so another version's digests are not compared.
_CODE = f" (as compiled by Python {sys.version_info.major}.{sys.version_info.minor})"


class TaskValues:
    """Digests by name. That of a value which has been seen to change is None."""

    def __init__(self) -> None:
        self.digests: dict[str, str | None] = {}
        self._roots: list[object] = []
        self._outside_files: set[str] = set()

    def add(self, *roots: object) -> None:
        """Note all that these lead to as well."""
        self.update()
        self._roots += roots
        self.digests = self._present() | _changing(self.digests)

    def update(self) -> None:
        """Look again, for the values that have changed."""
        present = self._present()
        self.digests = {
            name: digest if digest == present.get(name) else None
            for name, digest in (dict.fromkeys(present) | self.digests).items()
        }

    def check(
        self, saved: Mapping[str, str | None], work: Path, is_finished: bool, remedy: str
    ) -> None:
        """Refuse `work` if a constant has changed since it was saved.

        A script may compute a port or the name of a log anew in each job, and must still be able
        to finish its work. So there a change gives only a warning.
        """
        self.digests |= _changing(saved)
        for name, digest in saved.items():
            if self.digests.get(name) in (digest, None):
                continue
            change = f"{name.removesuffix(_CODE)} has changed since the work began"
            if is_finished or name in self._outside_files:
                raise InputError(
                    f"cannot resume {work}: {change}. To learn afresh, delete that file. If the "
                    f"task is still the same, {remedy}"
                )
            print(f"Warning: {work} is resumed, although {change}", file=sys.stderr)

    def _present(self) -> dict[str, str | None]:
        search = _Search(self._roots)
        self._outside_files |= search.outside_files
        return {
            name: hashlib.sha256(ascii(sorted(texts)).encode()).hexdigest()[:32]
            for name, texts in search.found.items()
        }


def _changing(digests: Mapping[str, str | None]) -> dict[str, str | None]:
    return {name: None for name, digest in digests.items() if digest is None}


def functions_of(holder: object) -> list[object]:
    """Return the class of a wrapper, environment or model, and the functions that it was given."""
    values = list(getattr(holder, "__dict__", {}).values())
    values += [item for each in values if isinstance(each, dict) for item in each.values()]
    return [type(holder), *filter(callable, values)]


class _Search:
    """Describes as text what the user's code reads. Installed code is not entered."""

    def __init__(self, roots: Iterable[object]) -> None:
        self.found: dict[str, set[str]] = collections.defaultdict(set)
        self.outside_files: set[str] = set()
        """The names that are read by code with no file."""
        self._assigned: set[str] = set()  # the attributes that a method other than __init__ sets
        self._seen: dict[int, object] = {}
        self._pending: collections.deque[object] = collections.deque()
        self._items_left = _MOST_ITEMS
        for root in roots:
            self._describe(root)
        while self._pending:
            self._enter(self._pending.popleft())
        for name in [name for name in self.found if name.partition(".")[2] in self._assigned]:
            del self.found[name]

    def _note(self, name: str, value: object, module: str | None) -> None:
        self._items_left = _MOST_ITEMS
        self.found[name].add(self._describe(value))
        if not _has_file(module):
            self.outside_files.add(name)

    def _describe(self, value: Any, depth: int = 0) -> str:
        self._items_left -= 1
        if isinstance(value, _PLAIN):
            return hex(value) if type(value) is int else repr(value)
        if isinstance(value, np.ndarray):
            if value.dtype.hasobject:
                return f"{value.shape}{self._describe(value.ravel().tolist(), depth)}"
            return f"{value.dtype}{value.shape}{zlib.crc32(value.ravel().view(np.uint8).data)}"
        if isinstance(value, _CONTAINERS) and depth < _DEEPEST:
            return self._describe_items(value, depth + 1)
        if id(value) not in self._seen and len(self._seen) < _MOST_OBJECTS:
            self._seen[id(value)] = value
            self._pending.append(value)
        if isinstance(value, np.ufunc):  # which has no __qualname__ in older NumPy
            return value.__name__
        return str((value if isinstance(value, _DEFINITIONS) else type(value)).__qualname__)

    def _describe_items(self, value: Any, depth: int) -> str:
        if isinstance(value, frozenset | set):  # whose order differs between processes
            return repr(sorted(self._describe(item, depth) for item in list(value)))
        items = list(value.items() if isinstance(value, Mapping) else value)
        looked_at = itertools.takewhile(lambda _: self._items_left > 0, items)
        return f"{len(items)}[{','.join(self._describe(item, depth) for item in looked_at)}]"

    def _enter(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, types.FunctionType):
            self._enter_function(value)
        elif isinstance(value, type):
            if _is_users_class(value):
                self._enter_attributes(value, value)
                self._describe(value.__bases__)
        elif isinstance(value, functools.partial):
            self._describe(value.func)
            self._note("an argument of a partial function", (value.args, value.keywords), __name__)
        elif _is_users_class(kind) or isinstance(value, argparse.Namespace | types.SimpleNamespace):
            self._enter_attributes(value, kind)
            self._describe(kind)
        else:
            self._describe(_wrapped_by(value))

    def _enter_attributes(self, holder: object, kind: type) -> None:
        for name, value in _attributes(holder).items():
            if not name.startswith("__") or isinstance(value, types.FunctionType):
                self._note(f"{kind.__name__}.{name}", value, kind.__module__)

    def _enter_function(self, function: types.FunctionType) -> None:
        self._describe(getattr(function, "__wrapped__", None))
        module, codes = function.__module__, _with_nested(function.__code__)
        if not is_users_module(module):
            return
        if not _has_file(module):
            self._note(function.__qualname__ + _CODE, list(map(_instructions, codes)), module)
        defaults = function.__defaults__, function.__kwdefaults__
        self._note(f"a default of {function.__qualname__}", defaults, module)
        steps = [step for code in codes for step in dis.get_instructions(code)]
        if function.__name__ not in ("__init__", "__post_init__"):
            self._assigned |= {step.argval for step in steps if step.opname == "STORE_ATTR"}
        read = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: function.__globals__[name] for name in read & function.__globals__.keys()}
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with contextlib.suppress(ValueError):  # the variable has no value yet
                values[name] = cell.cell_contents
        names = {name for code in codes for name in code.co_names}
        for name, value in sorted(values.items()):
            self._note(name, value, module)
            self._enter_module(value, names, module)

    def _enter_module(self, value: object, names: set[str], reader: str | None) -> None:
        """Note only those of a module's `names` that the reading function mentions."""
        if isinstance(value, types.ModuleType) and is_users_module(value.__name__):
            for name in sorted(names & vars(value).keys()):
                self._note(f"{name} of {value.__name__}", vars(value)[name], reader)
                self._enter_module(vars(value)[name], names - {name}, reader)


def _attributes(holder: object) -> dict[str, object]:
    """Return the entries of an object's `__dict__`, and those in its slots."""
    found = dict(getattr(holder, "__dict__", {}))
    for kind in filter(_is_users_class, type(holder).__mro__):
        for name, slot in vars(kind).items():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # the slot has no value yet
                    found[name] = slot.__get__(holder)
    return found


def _wrapped_by(value: Any) -> list[object]:
    """Return the user's objects that one of Python's, Numba's or Gymnasium's may stand for."""
    if is_compiled(value):
        return [value.py_func]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, classmethod | staticmethod | functools._lru_cache_wrapper):
        return [value.__wrapped__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    return [value.env] if isinstance(value, gymnasium.Wrapper) else []


def _is_users_class(kind: type) -> bool:
    if kind.__module__ == "builtins":  # as for one that `exec` has made in an empty namespace
        return any(isinstance(member, types.FunctionType) for member in vars(kind).values())
    return is_users_module(kind.__module__)


def _has_file(module: str | None) -> bool:
    return hasattr(sys.modules.get(module or ""), "__file__")


def _with_nested(code: types.CodeType) -> list[types.CodeType]:
    nested = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return [code, *itertools.chain.from_iterable(map(_with_nested, nested))]


def _instructions(code: types.CodeType) -> list[object]:
    """Comments, docstrings and line numbers do not count."""
    keywords = [each for each in code.co_consts if isinstance(each, tuple)]
    return [*((step.opname, step.argval) for step in dis.get_instructions(code)), *keywords]
