"""Joining the other ranks, keeping in step with them, and ending the job together."""

import atexit
import contextlib
import functools
import multiprocessing
import os
import sys
import time
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from funcarr.core.errors import error

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

__all__ = ["communicator", "join_if_launched", "rank", "require_agreement", "size"]

_SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
_FINISHED = -1
_SECONDS_TO_FORWARD_OUTPUT = 0.2


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    return int(world.rank) if (world := communicator()) else 0


def size() -> int:
    """How many processes run this script."""
    return int(world.size) if (world := communicator()) else 1


def _launched_size() -> int:
    return max(int(os.environ.get(name, 0)) for name in _SIZE_VARIABLES)


def _is_launched() -> bool:
    return _launched_size() > 1 or "PMIX_RANK" in os.environ


def join_if_launched() -> None:
    """The others would wait for a rank that failed before joining. Its children stay out."""
    if _is_launched() and multiprocessing.current_process().name == "MainProcess":
        communicator()


@functools.cache
def communicator() -> Any:
    """All the ranks, apart from any messages of the user's. None if there is only one."""
    if not _is_launched() and "mpi4py.MPI" not in sys.modules:
        return None
    try:
        from mpi4py import MPI
    except ImportError as missing:
        message = "running under `mpiexec` needs mpi4py: pip install 'funcarr[mpi]'"
        raise error(ImportError, message) from missing
    if MPI.COMM_WORLD.size < (launched := _launched_size()):
        raise error(
            RuntimeError,
            f"`mpiexec` started {launched} ranks, but mpi4py sees {MPI.COMM_WORLD.size}. Use the "
            f"`mpiexec` of the library that mpi4py loaded, which is {MPI.get_vendor()[0]}.",
        )
    if MPI.COMM_WORLD.size == 1:
        return None
    world = MPI.COMM_WORLD.Dup()
    _end_together(world)
    _share_blas_threads()
    return world


def _agree(world: "Intracomm", code: int) -> bool:
    """Whether every rank passes the same code."""
    from mpi4py import MPI

    extremes = np.array([code, -code], np.int64)
    world.Allreduce(MPI.IN_PLACE, extremes, MPI.MAX)
    return bool(extremes[0] == -extremes[1])


def require_agreement(step: str) -> None:
    """Raise unless every rank is about to take this step. MPI would hang, or mix up the data."""
    if not _agree(communicator(), zlib.crc32(step.encode())):
        raise error(
            RuntimeError,
            f"rank {rank()} reached {step}, but another rank has finished or reached something "
            "else. Every rank must call the same collectives in the same order, on trees with "
            "the same keys, the same shapes and dtypes, and differentiate the same leaves.",
        )


def _end_together(world: "Intracomm") -> None:
    """An uncaught exception aborts the job. A rank that exits tells any that wait for it."""
    from mpi4py import MPI

    report, process = sys.excepthook, os.getpid()

    def is_member() -> bool:  # a forked child inherits these hooks
        return os.getpid() == process and not MPI.Is_finalized()

    def abort(*exception: Any) -> None:
        try:
            report(*exception)
        finally:
            if is_member():
                for stream in (sys.stdout, sys.stderr):
                    with contextlib.suppress(OSError, ValueError):
                        stream.flush()
                time.sleep(_SECONDS_TO_FORWARD_OUTPUT)  # the launcher drops what it has not read
                MPI.COMM_WORLD.Abort(1)

    def finish() -> None:
        while is_member() and not _agree(world, _FINISHED):
            pass

    sys.excepthook = abort
    atexit.register(finish)


def _share_blas_threads() -> None:
    """Limit BLAS to this rank's share of the machine's cores."""
    import scipy.linalg  # noqa: F401  (it brings a BLAS of its own)
    from threadpoolctl import ThreadpoolController

    from funcarr.backends.cpu.runtime.threads import thread_count

    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(library.get_num_threads(), thread_count()))
