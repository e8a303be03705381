"""How many threads this process may use, for generated code and for libraries alike."""

import functools
import os
import sys

__all__ = ["allowed_threads"]

_RANKS_ON_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")


@functools.cache
def allowed_threads() -> int:
    """`FUNCARR_NUM_THREADS`, or else the processors that fall to this process."""
    given = os.environ.get("FUNCARR_NUM_THREADS")
    if given and not (given.isdecimal() and int(given)):
        raise ValueError(f"FUNCARR_NUM_THREADS must be a positive integer, not {given!r}")
    return int(given or _share_of_processors())


def _share_of_processors() -> int:
    """The MPI ranks on a host share their launcher's processors, unless it gave each one fewer."""
    ranks = max(int(os.environ.get(name, 1)) for name in _RANKS_ON_HOST)
    if sys.platform != "linux":
        return max(1, (os.cpu_count() or 1) // ranks)
    own = os.sched_getaffinity(0)
    shared = own | os.sched_getaffinity(os.getppid()) if ranks > 1 else own
    return max(1, min(len(own), len(shared) // ranks))
