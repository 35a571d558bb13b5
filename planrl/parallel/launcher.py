"""What an MPI launcher has started, and how to end a job whose ranks have not all joined MPI.

If a rank exits before MPI_Init, the others may wait there for ever. MPICH's launcher ends the job
only if that rank died of a signal, and Open MPI's only if it failed or another had got that far.
"""

import atexit
import contextlib
import functools
import os
import re
import signal
import stat
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")
_LOCAL_SIZE_VARIABLES = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_AGENTS = b"hydra", b"mpiexec", b"mpirun", b"orte", b"prte"  # that start the ranks of one node
_IMPORTED_IN = os.getpid()

# Until a rank has started Open MPI, nothing else tells its child from a wrapper's.
_MARK = "PLANRL_RANK_PROCESS"
_MARKED_BY = os.environ.get(_MARK)
if "PMIX_RANK" in os.environ:
    os.environ[_MARK] = str(_IMPORTED_IN)

LEFT_EARLY = "an MPI rank ended before it had joined the others"
LEAVING_NOTICE = "planrl-rank-left"
"""The name that a rank publishes if it exits with MPI started, but without having met the rest."""

_LOOK_SECONDS = 0.2

# The launcher drops output that it has not passed on yet.
OUTPUT_SECONDS = 0.2


def launched_ranks() -> int | None:
    """Return how many ranks a launcher has started, or None if this process is not one of them."""
    names = [*_SIZE_VARIABLES, *["SLURM_STEP_NUM_TASKS"] * ("PMIX_RANK" in os.environ)]
    sizes = [int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()]
    return None if not sizes or is_child_of_rank() else max(sizes)


def is_child_of_rank() -> bool:
    """Whether the launcher's variables were only inherited, so that starting MPI would abort.

    A wrapper such as `sh -c` or `time` is different: it leaves the rank's place to its child.
    """
    if not any(name in os.environ for name in (*_SIZE_VARIABLES, "PMIX_RANK")):
        return False
    return os.getpid() != _IMPORTED_IN or _was_started_by_rank()


@functools.cache
def _was_started_by_rank() -> bool:
    if _started_mpi():
        return False
    if (descriptor := os.environ.get("PMI_FD", "")).isdecimal():
        try:
            if not stat.S_ISSOCK(os.fstat(int(descriptor)).st_mode):
                return True
        except OSError:  # the connection to the launcher was not passed on
            return True
    return any(
        str(process) == _MARKED_BY or b"/libmpi" in _about(process, "maps")
        for process in _ancestors()[:-1]
    )


def _ancestors() -> list[int]:
    """Return those that have a rank's variables, nearest first, and last the launcher's agent."""
    processes = [os.getppid()]
    while _has_rank(processes[-1]):
        processes.append(int(_about(processes[-1], "stat").rpartition(b")")[2].split()[1]))
    return processes


def _has_rank(process: int) -> bool:
    """Whether a live process has the variables of a rank."""
    return any(name in _about(process, "environ") for name in (b"PMI_RANK=", b"PMIX_RANK="))


def _ranks_started_by(agent: int) -> list[int]:
    threads = [path.name for path in Path(f"/proc/{agent}/task").glob("*")]
    children = b" ".join(_about(agent, f"task/{thread}/children") for thread in threads)
    return list(filter(_has_rank, map(int, children.split())))


def _about(process: int, name: str) -> bytes:
    """Return what Linux says of a process, or nothing."""
    try:
        return Path(f"/proc/{process}/{name}").read_bytes()
    except OSError:
        return b""


def _started_mpi() -> Any:
    """Return mpi4py's module if MPI is running in this process."""
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def has_finished_neighbour() -> bool:
    """Whether MPICH has a rank on this node whose program has ended, and that waits for the rest.

    One that ends before it has imported planrl runs none of our code, and MPI does not tell. But
    Python gives up its handler of Ctrl-C as it shuts down, just before mpi4py finalizes MPI, and
    MPICH then waits on its socket to the launcher.
    """
    agent, own = _ancestors()[-1], os.getpid()
    if not (_about(agent, "comm").startswith(b"hydra") and _heeds_ctrl_c(own)):
        return False
    return any(
        _about(rank, "wchan").startswith(b"unix_stream")
        and not _heeds_ctrl_c(rank)
        and b"/mpi4py/" in _about(rank, "maps")
        for rank in _ranks_started_by(agent)
    )


def _heeds_ctrl_c(process: int) -> bool:
    """Whether a process handles or ignores SIGINT, where the default is to die of it."""
    masks = re.findall(rb"Sig(?:Cgt|Ign):\s*(\w+)", _about(process, "status"))
    return any(int(mask, 16) >> (signal.SIGINT - 1) & 1 for mask in masks)


@contextlib.contextmanager
def watching_for_missing_ranks() -> Iterator[None]:
    """Surround MPI_Init, and end the job if the launcher has lost a rank on this node.

    The watcher is a process, since mpi4py holds the GIL meanwhile.
    """
    counts = (os.environ.get(name, "") for name in _LOCAL_SIZE_VARIABLES)
    expected, agent = next(filter(str.isdecimal, counts), ""), _ancestors()[-1]
    if _started_mpi() or not (expected and _about(agent, "comm").startswith(_AGENTS)):
        yield
        return
    rank = os.getpid()
    if not (watcher := os.fork()):
        try:
            misses = 0  # several in a row, since the launcher may still be starting ranks
            while misses < 10 and os.getppid() == rank:
                time.sleep(_LOOK_SECONDS)
                misses = misses + 1 if 0 < len(_ranks_started_by(agent)) < int(expected) else 0
            if os.getppid() == rank:
                os.write(2, f"Error: {LEFT_EARLY}\n".encode())
                time.sleep(OUTPUT_SECONDS)
                os.kill(rank, signal.SIGKILL)
        finally:
            os._exit(0)
    try:
        yield
    finally:
        os.kill(watcher, signal.SIGKILL)
        os.waitpid(watcher, 0)


def leave_without_joining() -> None:
    """At a rank's exit, see that no other waits for it. `MpiWorld` takes this over."""
    if (launched_ranks() or 1) == 1:
        return
    mpi, failed = _started_mpi(), isinstance(getattr(sys, "last_value", None), Exception)
    if failed:
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(OUTPUT_SECONDS)
        if mpi:
            mpi.COMM_WORLD.Abort(1)
        elif "PMI_FD" in os.environ:
            os.kill(os.getpid(), signal.SIGKILL)
    elif mpi:
        # This harms no program whose other ranks never look for it.
        with contextlib.suppress(mpi.Exception):
            mpi.Publish_name(LEAVING_NOTICE, "left")


atexit.register(leave_without_joining)
