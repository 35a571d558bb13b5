"""The `kernel` decorator, and a disk cache that cannot serve stale or damaged code.

Numba drops a function's cache when its own file changes, but not when a callee's does. Here the
stamp covers every planrl module that the file imports, directly or not.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast, overload

import numba
from llvmlite import binding as llvm
from numba.core import caching
from numba.core.runtime import rtsys

from planrl.jit.callees import Callee, Pipeline

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (planrl[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_SEAL_BYTES = hashlib.sha256().digest_size


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, allocates: bool = False, **options: Any) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, allocates: bool = False, **options: Any) -> Any:
    """Compile a function on first use: cached on disk, free of the GIL, with IEEE division.

    Unless it `allocates`, a kernel can create no array (slices and rows are fine; assigning one
    slice to another is not) and so counts no references. `options` go to `numba.njit`.
    """
    if function is None:
        return functools.partial(kernel, allocates=allocates, **options)
    compiled = numba.njit(
        function,
        pipeline_class=Pipeline,
        nogil=True,
        error_model="numpy",
        no_cfunc_wrapper=True,
        _nrt=allocates,
        **options,
    )
    if is_compiled(compiled):
        Callee(compiled)
        compiled._cache = _LazyCache(function)
    return compiled


def is_compiled(function: object) -> bool:
    """Whether Numba dispatches `function`. Under NUMBA_DISABLE_JIT nothing is."""
    return cast(bool, numba.extending.is_jitted(function))


class _LazyCache:
    """Opens a kernel's cache on first use. Most are only called by others, and never need one."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # The source is read now, since it may be edited before the kernel is first used.
        self._function, self._stamp = function, _stamp(function.__code__.co_filename)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._opened, name)

    @functools.cached_property
    def _opened(self) -> Any:
        try:
            return _KernelCache(self._function, (self._stamp, numba.config.BOUNDSCHECK))
        except RuntimeError:  # NUMBA_CACHE_LOCATOR_CLASSES leaves no folder to use.
            return caching.NullCache()


class _ReadOnlyLocator(caching.InTreeCacheLocator):
    """The last resort. Numba would have no cache at all where it can write to no folder."""

    def ensure_cache_path(self) -> None:
        pass


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = (*caching.CompileResultCacheImpl._locator_classes, _ReadOnlyLocator)


class _KernelCache(caching.FunctionCache):
    """Writes to the first folder that it can, as Numba does, but reads the read-only ones too."""

    _impl_class = _CacheImpl

    def __init__(self, function: Callable[..., Any], stamp: object) -> None:
        super().__init__(function)
        name = self._impl.filename_base
        read_only = [_KeyedFiles(folder, name, stamp) for folder in _read_only_folders(function)]
        self._cache_file = _KeyedFiles(self._cache_path, name, stamp, read_only)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would first import all of its compiler, and SciPy: 0.3 s that loading does not need.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    @contextlib.contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        # A full or read-only disk costs a recompilation, not the run.
        with contextlib.suppress(OSError):
            yield


def _read_only_folders(function: Callable[..., Any]) -> list[str]:
    kinds = [caching.UserProvidedCacheLocator] if numba.config.CACHE_DIR else []
    kinds += [caching.InTreeCacheLocator, caching.UserWideCacheLocator]
    folders = (kind(function, function.__code__.co_filename).get_cache_path() for kind in kinds)
    return [each for each in folders if os.access(each, os.R_OK) and not os.access(each, os.W_OK)]


class _KeyedFiles(caching.IndexDataCacheFile):
    def __init__(
        self, folder: str, name: str, stamp: object, fallbacks: Sequence["_KeyedFiles"] = ()
    ) -> None:
        super().__init__(folder, name, stamp)
        self._fallbacks = fallbacks

    def load(self, key: Any) -> Any:
        entries = (files.load(key) for files in self._fallbacks)
        return super().load(key) or next(filter(None, entries), None)

    def save(self, key: Any, data: Any) -> None:
        # Numba numbers its data files, so two processes that compile different signatures at once
        # can each claim number 1. A name made from the key cannot be claimed for other code.
        name = self._data_name(int(hashlib.sha256(repr(key).encode()).hexdigest()[:12], 16))
        self._save_data(name, _machine_code_only(*data))
        self._save_index({**self._load_index(), key: name})

    def _load_index(self) -> dict[Any, str]:
        return self._load_data(self._index_name) or {}

    def _save_index(self, overloads: dict[Any, str]) -> None:
        self._save_data(self._index_name, overloads)

    def _save_data(self, name: str, data: Any) -> None:
        contents = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(self._seal(name, contents) + contents)

    def _load_data(self, name: str) -> Any:
        """Return None for a file that is missing, stale or damaged: its code must never run."""
        try:
            stored = Path(self._data_path(name)).read_bytes()
        except OSError:
            return None
        seal, contents = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        return pickle.loads(contents) if seal == self._seal(name, contents) else None

    def _seal(self, name: str, contents: bytes) -> bytes:
        facts = name, self._version, self._source_stamp, len(contents), zlib.crc32(contents)
        return hashlib.sha256(repr(facts).encode()).digest()


def _machine_code_only(library: Any, description: Any, *rest: Any) -> tuple[Any, ...]:
    """Return a cache entry with empty functions in the place of its intermediate code.

    Numba keeps that code for callers to link in, but ours compile their callees anew. Parsing it
    would take a tenth of a second of PlanQ's start.
    """
    name, kind, (machine_code, _) = library
    entries = description.llvm_func_name, description.llvm_cpython_wrapper_name
    stubs = llvm.parse_assembly("".join(f'define void @"{x}"() {{ ret void }}' for x in entries))
    return (name, kind, (machine_code, stubs.as_bitcode())), description, *rest


@functools.cache
def _stamp(path: str) -> str:
    reached, pending = {path}, [path]
    while pending:
        fresh = _read(pending.pop())[1] - reached
        reached |= fresh
        pending += fresh
    return hashlib.sha256(b"".join(_read(file)[0] for file in sorted(reached))).hexdigest()


@functools.cache
def _read(path: str) -> tuple[bytes, frozenset[str]]:
    """Return a digest of a source file, and the planrl files that it imports at its top level."""
    source = Path(path).read_bytes()
    imported = (_files_of(*statement) for statement in _IMPORT.findall(source.decode()))
    return hashlib.sha256(source).digest(), frozenset().union(*imported)


@functools.cache
def _files_of(module: str, names: str) -> list[str]:
    """Return the files that `from module import names` may run."""
    base = _ROOT.joinpath(*module.split("."))
    if not base.is_dir():
        return [f"{base}.py"] if Path(f"{base}.py").is_file() else []
    candidates = (base / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)])
    return [str(file) for file in candidates if file.is_file()]
