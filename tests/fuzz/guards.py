"""Running compiled code between pages that fault, on memory that starts as rubbish."""

import ctypes
import mmap
import os

import numpy as np

from funcarr.backends.cpu import compilation, executable
from funcarr.backends.cpu.runtime import frame
from funcarr.backends.cpu.runtime.entry import runtime
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.compiler.ir.buffers import Place
from funcarr.compiler.passes.memory import Arena
from funcarr.core.array import Array
from tests.fuzz.checker import buffers_of

PAGE = mmap.PAGESIZE
POISON = 0xFF  # NaN as any float, and no boolean at all
_NO_ACCESS, _READ_ONLY = (1, 2) if os.name == "nt" else (0, mmap.PROT_READ)


def _protect(memory, access):
    if not memory.size:
        return
    place, size = ctypes.c_void_p(memory.ctypes.data), ctypes.c_size_t(memory.size)
    if os.name == "nt":
        earlier = ctypes.byref(ctypes.c_ulong())
        assert ctypes.windll.kernel32.VirtualProtect(place, size, access, earlier)
    else:
        assert not ctypes.CDLL(None).mprotect(place, size, access)


def _whole_pages(size):
    return size + -size % PAGE


def guarded(size, side, contents=None):
    """Bytes with a faulting page right after or before them. Given contents are read-only."""
    whole = np.frombuffer(mmap.mmap(-1, _whole_pages(size) + 2 * PAGE), np.uint8)
    inner = whole[PAGE:-PAGE]
    inner[:] = POISON
    _protect(whole[:PAGE], _NO_ACCESS)
    _protect(whole[-PAGE:], _NO_ACCESS)
    start = PAGE if side == "before" else PAGE + inner.size - size
    memory = whole[start : start + size]
    if contents is not None:
        memory[:] = np.frombuffer(contents, np.uint8)
        _protect(inner, _READ_ONLY)
    return memory


def _set_apart(buffers, side):
    """Give each buffer pages of its own. Returns the bytes needed, and where the gaps are."""
    size, gaps = 0, []
    for buffer in buffers:
        room = _whole_pages(buffer.nbytes)
        buffer.offset = size + (0 if side == "before" else room - buffer.nbytes)
        gaps.append(size + room)
        size += room + PAGE
    return size, gaps


def install(patch, mode):
    """Guard what is compiled from now on.

    With "packed", temporaries share the arena as planned. With "after" or "before", each has a
    faulting page on that side. Arguments and results always do.
    """
    plan, create, gaps = compilation.plan_memory, executable.CpuExecutable.__init__, []

    def plan_apart(statements):
        arena, buffers = plan(statements), buffers_of(statements)
        if mode == "packed":
            return arena
        (shared, fixed), (private, own) = (
            _set_apart([b for b in buffers if b.place is place], mode)
            for place in (Place.SHARED, Place.PRIVATE)
        )
        gaps[:] = fixed + [shared + k * private + g for k in range(thread_count()) for g in own]
        return Arena(shared, private)

    def created(self, *args):
        create(self, *args)
        self.gaps = gaps[:]

    def call(self, arguments):
        arena = guarded(self.arena_bytes, mode)
        for gap in getattr(self, "gaps", ()):
            _protect(arena[gap : gap + PAGE], _NO_ACCESS)
        slots = [
            guarded(x.type.nbytes, mode, None if k in self._overwrites.values() else x.tobytes())
            for k, x in enumerate(arguments)
        ]
        for k in self._overwrites.values():
            slots[k][:] = np.frombuffer(arguments[k].tobytes(), np.uint8)
        results = [guarded(t.nbytes, mode) for t in self._outputs]
        _run(self, arena, slots + results)
        typed = list(zip(results, self._outputs))
        for position, source in self._overwrites.items():
            typed.insert(position, (slots[source], self._inputs[source]))
        return [Array(memory.copy().view(t.dtype).reshape(t.shape), t) for memory, t in typed]

    patch.setattr(compilation, "plan_memory", plan_apart)
    patch.setattr(executable.CpuExecutable, "__init__", created)
    patch.setattr(executable.CpuExecutable, "__call__", call)
    patch.setattr(executable.CpuExecutable, "shortcut", lambda *_: None)


def _run(compiled, arena, slots):
    """What the usual entry does, but on this memory."""
    words = np.zeros(frame.slot(len(slots) + compiled._image.spare_slots) // 8, np.uint64)
    words[frame.ARENA // 8] = arena.ctypes.data
    for k, memory in enumerate(slots):
        words[frame.slot(k) // 8] = memory.ctypes.data
    if compiled._image.uses_threads:
        runtime()._start_workers(0)
    ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(compiled._code.main)(words.ctypes.data)
    if words[frame.ERROR // 8]:
        executable._raise_failure(compiled._image.failures, words.ctypes.data)
