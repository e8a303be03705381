"""The native CPU back end: a whole program, loops included, becomes one call of generated code."""

from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.backends.cpu.listing import STAGES as STAGES
from funcarr.backends.cpu.runtime import pool
from funcarr.core.devices import Device
from funcarr.core.keys import BoundedCache
from funcarr.core.program import Program

_LARGEST_KEPT_ARENA = 128 << 20  # the pool holds a larger one for as long as its program lives
_recent: BoundedCache[Program, CpuExecutable] = BoundedCache(64)


def compile(program: Program, device: Device) -> CpuExecutable:
    """A function that has been traced again finds its code by the program's structure."""
    executable = _recent.get(program) or CpuExecutable(program, device)
    if executable.arena_bytes <= _LARGEST_KEPT_ARENA and program not in _recent:
        _recent.remember(program, executable)
    return executable


def clear_caches() -> None:
    _recent.clear()
    pool.clear()
