"""The container of saved files: a ZIP of a JSON header and NumPy arrays, replaced atomically."""

import contextlib
import functools
import io
import json
import os
import secrets
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike, NDArray

from planrl.errors import InputError

FORMAT = 3
_HEADER = "planrl.json"
_SMALL_BYTES = 2**18  # Such a file is made in memory, since each member costs system calls.
_NPY_PREFIX_BYTES = 10  # before the line of text that describes an array

Header = dict[str, Any]
NamedArrays = dict[str, NDArray[Any]]


class Arrays:
    """Arrays from a file. Each is checked as it is taken, because kernels trust what they get."""

    def __init__(
        self,
        arrays: Mapping[str, NDArray[Any]],
        origin: str,
        prefix: str = "",
        format: int = FORMAT,
    ) -> None:
        self._arrays, self.origin, self._prefix = arrays, origin, prefix
        self.format = format
        """That of the file. A snapshot in memory has today's."""

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._arrays

    def names(self) -> list[str]:
        """Return the names that `take` knows."""
        start = len(self._prefix)
        return [name[start:] for name in self._arrays if name.startswith(self._prefix)]

    def within(self, folder: str) -> "Arrays":
        """Return those whose names begin with `folder`/, as `in_folder` named them."""
        return Arrays(self._arrays, self.origin, f"{self._prefix}{folder}/", self.format)

    def updated(self, arrays: Mapping[str, Any]) -> "Arrays":
        """Return these with some added or replaced."""
        added = {self._prefix + name: np.asarray(array) for name, array in arrays.items()}
        return Arrays({**self._arrays, **added}, self.origin, self._prefix, self.format)

    def raw(self, name: str) -> NDArray[Any]:
        """Return an array unchecked, to pass on to whoever will `take` it."""
        if name not in self:
            raise self.damaged(f"{self._prefix}{name} is missing")
        return self._arrays[self._prefix + name]

    def take(
        self,
        name: str,
        dtype: DTypeLike,
        shape: tuple[int | None, ...] = (),
        below: float | None = None,
    ) -> NDArray[Any]:
        """Return an array with no NaN and, given `below`, with values in [0, below).

        None in `shape` stands for any length.
        """
        array = self.raw(name)
        fits = array.ndim == len(shape) and all(
            length in (None, found) for length, found in zip(shape, array.shape, strict=True)
        )
        if not fits or not np.can_cast(array.dtype, dtype, "equiv"):
            raise self.damaged(f"{self._prefix}{name} is {array.dtype} of shape {array.shape}")
        valid = array == array if below is None else (array >= 0) & (array < below)
        if not (valid.all() if array.ndim else valid):
            raise self.damaged(f"{self._prefix}{name} holds a value out of range")
        return array.astype(dtype, copy=False)

    def damaged(self, cause: str) -> InputError:
        """Return the error to raise for a file that makes no sense."""
        return _damaged(self.origin, cause)


def in_folder(folder: str, arrays: Mapping[str, Any]) -> NamedArrays:
    """Return `arrays` with `folder`/ before each name. Numbers become arrays of no dimensions."""
    return {f"{folder}/{name}": np.asarray(array) for name, array in arrays.items()}


@contextlib.contextmanager
def replacing(path: str | Path) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` once it is whole and on disk."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    partial = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}.partial"
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it exists and is not a file")
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_archive(
    path: str | Path, kind: str, header: Header, arrays: Mapping[str, NDArray[Any]]
) -> None:
    """Write a file of some `kind`, such as "agent". The same contents give the same bytes."""
    text = json.dumps({"kind": kind, "format": FORMAT, **header}, indent=1, allow_nan=False)
    with replacing(path) as file:
        if sum(array.nbytes for array in arrays.values()) > _SMALL_BYTES:
            _write_zip(file, text, arrays)
        else:
            _write_zip(whole := io.BytesIO(), text, arrays)
            file.write(whole.getbuffer())


def _write_zip(file: IO[bytes], text: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                member.write(_npy_header(array.dtype, array.shape))
                member.write(array.ravel().view(np.uint8).data)


# Most members are single numbers, for which NumPy's header is most of the work, in writing and
# in reading. So both remember the headers that they have met.
@functools.lru_cache(maxsize=256)
def _npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    header = io.BytesIO()
    entries = {"descr": npy.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(header, entries)
    return header.getvalue()


@functools.lru_cache(maxsize=256)
def _read_npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    file = io.BytesIO(header)
    npy.read_magic(file)
    return npy.read_array_header_1_0(file)


def read_archive(path: str | Path, kind: str) -> tuple[Header, Arrays]:
    """Read a file of this `kind`, or say whether it is missing, foreign, damaged or too new."""
    try:
        file = Path(path).expanduser().open("rb")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            # Members are stored as they are, so that a small file cannot unpack into a huge one.
            if sum(member.file_size for member in archive.infolist()) > file.seek(0, os.SEEK_END):
                raise ValueError("its contents are compressed")
            header = json.loads(archive.read(_HEADER))
            _check_header(path, header, kind)
            return header, Arrays(dict(_read_arrays(archive)), str(path), format=header["format"])
    except InputError:
        raise
    except Exception as error:
        # Depending on where bytes have changed, zipfile and NumPy raise almost anything.
        raise _damaged(path, f"{error}; or it is not a planrl {kind}") from None


def _check_header(path: str | Path, header: Header, kind: str) -> None:
    if header["kind"] != kind:
        raise InputError(f"{path}: expected a saved {kind}, found a saved {header['kind']}")
    if header["format"] > FORMAT:
        raise InputError(
            f"{path} has format {header['format']}, and this release reads up to {FORMAT}; "
            "upgrade planrl"
        )


def _read_arrays(archive: zipfile.ZipFile) -> Iterator[tuple[str, NDArray[Any]]]:
    for name in archive.namelist():
        if name != _HEADER:
            # Reading a member whole verifies its checksum before NumPy sees any of it.
            data = archive.read(name)
            start = data.index(b"\n", _NPY_PREFIX_BYTES) + 1
            shape, is_fortran, dtype = _read_npy_header(data[:start])
            flat = np.frombuffer(data, dtype, offset=start).copy()  # which refuses objects
            yield name.removesuffix(".npy"), flat.reshape(shape, order="F" if is_fortran else "C")


def _damaged(origin: str | Path, cause: str) -> InputError:
    return InputError(f"{origin} is damaged: {cause}")
