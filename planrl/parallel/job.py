"""Finds the job that this process is part of. MPI is started only if that has several ranks."""

from planrl.errors import InputError
from planrl.parallel.launcher import is_child_of_rank, launched_ranks
from planrl.parallel.world import World


def current_world(mpi: bool = False) -> World:
    """Return the MPI world if a launcher started several ranks or `mpi` is set."""
    if not mpi and (launched_ranks() or 1) == 1:
        return World()
    if is_child_of_rank():
        raise InputError(
            "this process was started by an MPI rank and is not one itself, so it cannot use the "
            "mpi transport: choose another"
        )
    from planrl.parallel.mpi_world import mpi_world

    return mpi_world()


def fail_together(message: str) -> None:
    """Under a launcher, end the whole job over bad input that was met before MPI started.

    A rank that simply exits at that point leaves the others waiting in MPI_Init for ever.
    """
    world = current_world()
    if world.size > 1:
        with world.guard():
            raise InputError(message)
