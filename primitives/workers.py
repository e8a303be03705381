"""The processors that fall to this process: how many threads it may use, and their caches."""

import ctypes
import functools
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

__all__ = ["allowed_threads", "cache_bytes"]

_RANKS_ON_HOST = ("MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE")
_GROUPS, _OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
_DEVICES = Path("/sys/devices")
_FULL_CAPACITY = 1024
_LEAST_SHARE_OF_BEST_CAPACITY = 0.6  # ARM's little cores lie below this, and its middle ones above


@functools.cache
def allowed_threads() -> int:
    """`FUNCARR_NUM_THREADS`, or else the processors that fall to this process."""
    given = os.environ.get("FUNCARR_NUM_THREADS")
    if given and not (given.isdecimal() and int(given)):
        raise ValueError(f"FUNCARR_NUM_THREADS must be a positive integer, not {given!r}")
    return int(given or _share_of_processors())


def cache_bytes(level: int) -> int:
    """The size of a processor's first or second data cache, or 0 if the system does not say."""
    for folder in _DEVICES.glob("system/cpu/cpu0/cache/index*"):
        found, kind, size = (_read(folder / name).strip() for name in ("level", "type", "size"))
        if found == str(level) and kind != "Instruction" and size.endswith("K"):
            return int(size[:-1]) << 10
    return int.from_bytes(_sysctl(f"hw.{('l1d', 'l2')[level - 1]}cachesize"), sys.byteorder)


def _share_of_processors() -> int:
    """The ranks on a host share their launcher's processors, unless it gave each one fewer.

    Efficiency cores are not counted: a job ends only when its slowest thread does.
    """
    ranks = max(_slurm_tasks(), *(int(os.environ.get(name, 1)) for name in _RANKS_ON_HOST))
    if not hasattr(os, "sched_getaffinity"):
        return max(1, ((os.cpu_count() or 1) - _apple_efficiency_cores()) // ranks)
    own = os.sched_getaffinity(0)
    shared = own | os.sched_getaffinity(os.getppid()) if ranks > 1 else own
    allotted = int(os.environ.get("SLURM_CPUS_ON_NODE", len(shared)))
    return max(1, min(len(own), min(len(_fast(shared)), allotted, *_quotas()) // ranks))


def _slurm_tasks() -> int:
    """How many tasks `srun` started on this node. Its "2(x3),1" means 2, 2, 2 and 1."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_STEP_TASKS_PER_NODE", ""))
    by_node = [int(tasks) for tasks, nodes in runs for _ in range(int(nodes or 1))]
    node = int(os.environ.get("SLURM_NODEID", 0))
    return by_node[node] if node < len(by_node) else 1


def _fast(processors: set[int]) -> set[int]:
    """Those that are not efficiency cores, by what Linux says of ARM's and of Intel's."""
    if atoms := processors & _listed(_read(_DEVICES / "cpu_atom" / "cpus")):
        # One is about as quick as a hyperthread, so where they are the most they are worth having.
        return processors if 2 * len(atoms) > len(processors) else processors - atoms
    files = {k: _DEVICES / f"system/cpu/cpu{k}/cpu_capacity" for k in processors}
    capacity = {k: int(_read(file) or _FULL_CAPACITY) for k, file in files.items()}
    least = _LEAST_SHARE_OF_BEST_CAPACITY * max(capacity.values())
    return {k for k in processors if capacity[k] >= least}


def _listed(text: str) -> set[int]:
    """The numbers in a list such as "0-3,8"."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", text)
    return {k for first, last in spans for k in range(int(first), int(last or first) + 1)}


def _apple_efficiency_cores() -> int:
    """macOS sorts cores into levels, the fastest first. Some chips' last level is fast too."""
    last = int.from_bytes(_sysctl("hw.nperflevels"), sys.byteorder) - 1
    if last < 1 or _sysctl(f"hw.perflevel{last}.name").startswith(b"Performance"):
        return 0
    return int.from_bytes(_sysctl(f"hw.perflevel{last}.logicalcpu"), sys.byteorder)


def _sysctl(name: str) -> bytes:
    """The value of one of macOS's settings, or no bytes if there is none."""
    value, size = ctypes.create_string_buffer(64), ctypes.c_size_t(64)
    request = name.encode(), value, ctypes.pointer(size), None, ctypes.c_size_t(0)
    is_known = sys.platform == "darwin" and ctypes.CDLL(None).sysctlbyname(*request) == 0
    return value.raw[: size.value] if is_known else b""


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
