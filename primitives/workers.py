"""How many threads this process may use, for generated code and for libraries alike."""

import functools
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

__all__ = ["allowed_threads"]

_RANKS_ON_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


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
    return max(1, min(len(own), min([len(shared), *_quotas()]) // ranks))


def _quotas() -> Iterator[int]:
    """The processors that each control group above this process allows, in either version."""
    for line in _read(_OWN_GROUPS).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                words = _read(_GROUPS / folder / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                files = (f"cpu.cfs_{part}_us" for part in ("quota", "period"))
                words = [_read(_GROUPS / "cpu" / folder / file).strip() for file in files]
            else:
                break
            if words and all(map(str.isdecimal, words)):  # no limit is "max" or -1
                yield math.ceil(int(words[0]) / int(words[1]))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
