"""One process at a time writes to a result folder or a checkpoint."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from planrl.errors import InputError

# The helpers of a job that was just killed take a moment to go.
_PATIENCE_SECONDS = 0.5


@contextlib.contextmanager
def owning(path: Path, lock_file: Path) -> Iterator[None]:
    """Hold a lock for `path`, which the system drops if the process is killed.

    Raises:
        InputError: Another job holds it, or its folder cannot be written.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(lock_file, timeout=_PATIENCE_SECONDS)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(f"{path} is in use by another job: wait, or choose another") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            lock_file.unlink()
        lock.release()
