"""The thread pool, as generated code.

A job is up to 64 chunks, with a bit for each that a thread sets to claim it. The caller works too,
and takes any chunk that nobody has started, so a busy machine only ever slows a job a little. Idle
workers spin briefly, and then sleep on one of CPython's portable locks.
"""

import _thread
import ctypes
import os
import sys
from collections.abc import Callable

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.runtime import pacing
from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.llvm.binding import compiling
from funcarr.backends.llvm.builder import TRUE, Function, Module, Value, address, integer
from funcarr.backends.llvm.expressions import intrinsic
from funcarr.primitives.blas_limit import limit_this_thread
from funcarr.primitives.workers import allowed_threads

_NAP_MICROSECONDS, _NAPS_BETWEEN_POLLS, _YIELDS_IN_A_NAP = 20, 256, 128

# The pool's state, in words. What threads write often has a cache line of its own.
_STARTED, _BUSY, _NAP_LOCK, _TASK, _CLOSURE, _CHUNKS, _CLAIMS, _DONE = 0, 1, 2, 8, 9, 10, 11, 24
_ASLEEP, _LOCKS = 32, 32 + tuning.MOST_CHUNKS
_state = (ctypes.c_int64 * (_LOCKS + tuning.MOST_CHUNKS))()
python.keep_for_good(_state)  # workers outlive the interpreter


def thread_count() -> int:
    return min(allowed_threads(), tuning.MOST_CHUNKS)


def _field(f: Function, word: int, index: Value | int = 0) -> Value:
    return f.offset(address(ctypes.addressof(_state) + 8 * word), index, "i64")


def _read(f: Function, word: int) -> Value:
    return f.here(f"load atomic i64, {_field(f, word)} seq_cst, align 8", "i64")


def _change(f: Function, operation: str, field: Value, value: Value) -> Value:
    return f.here(f"atomicrmw {operation} {field}, {value} seq_cst", "i64")


def _pause(f: Function) -> None:
    if host().is_x86:
        f.call("llvm.x86.sse2.pause", "void")
    else:  # ARM's `yield` takes no time at all, and this barrier about as long as `pause`
        f.call("llvm.aarch64.isb", "void", integer(15, "i32"))


def _yield(f: Function) -> None:
    """Offer the core to any thread that waits for it."""
    if sys.platform == "win32":
        function = ctypes.WinDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    f.call(address(ctypes.cast(function, ctypes.c_void_p).value or 0), "i32")


def _give_way(f: Function, spin: Value) -> None:
    """Yield now and then. No job is held up here."""
    turn = f.op("urem", spin, tuning.SPINS_BETWEEN_YIELDS)
    with f.when(f.op("icmp eq", turn, tuning.SPINS_BETWEEN_YIELDS // 8)):
        _yield(f)


def _nap(f: Function, chunks: Value) -> None:
    """Leave the core to others for a moment, while they finish a job of so many chunks."""
    if sys.platform == "win32":  # its shortest sleep is 1 to 15 ms
        with f.loop(_YIELDS_IN_A_NAP) as loop:
            _yield(f)
            loop.leave = f.op("icmp eq", _read(f, _DONE), chunks)
    else:
        nap = f.load("ptr", _field(f, _NAP_LOCK)), integer(_NAP_MICROSECONDS), integer(0, "i32")
        python.call(f, "PyThread_acquire_lock_timed", "i32", *nap)


def has_started(f: Function) -> Value:
    return f.op("icmp ne", _read(f, _STARTED), 0)


def define(module: Module) -> None:
    """Add `parallel(task, closure, chunks, work)` and `worker(number)`, after `poll`."""
    _define_work(module)
    _define_worker(module)
    _define_parallel(module)


def _define_work(module: Module) -> None:
    f = module.function("work", "void", ["i64"], "internal")
    (worker,) = f.parameters
    with f.forever() as leave_if:
        free = f.op("xor", _read(f, _CLAIMS), -1)
        leave_if(f.op("icmp eq", free, 0))
        # Each thread starts on its own share, whose data is probably still in its cache.
        own = f.op("udiv", f.op("mul", _read(f, _CHUNKS), worker), thread_count())
        ahead = intrinsic(f, "cttz", intrinsic(f, "fshr", free, free, own), TRUE)
        chunk = f.op("and", f.op("add", ahead, own), 63)
        bit = f.op("shl", integer(1), chunk)
        with f.when(
            f.op("icmp eq", f.op("and", _change(f, "or", _field(f, _CLAIMS), bit), bit), 0)
        ):
            # The job cannot end before this chunk does, so only now is it safe to read.
            task, closure = (f.load("ptr", _field(f, word)) for word in (_TASK, _CLOSURE))
            f.call(task, "void", closure, chunk, worker)
            _change(f, "add", _field(f, _DONE), integer(1))
    f.ret()


def _define_worker(module: Module) -> None:
    f = module.function("worker", "void", ["i64"])
    (worker,) = f.parameters

    def has_work() -> Value:
        return f.op("icmp ne", _read(f, _CLAIMS), -1)

    with f.forever():
        f.call("work", "void", worker)
        with f.loop(tuning.SPINS) as spin:
            _pause(f)
            _give_way(f, spin.index)
            spin.leave = has_work()
        with f.when(f.negated(has_work())):
            asleep = _field(f, _ASLEEP, worker)
            _change(f, "xchg", asleep, integer(1))
            sleeps = f.variable(TRUE)
            with f.when(has_work()):  # a caller that has cleared the flag will release the lock
                f.store(f.op("icmp eq", _change(f, "xchg", asleep, integer(0)), 0), sleeps)
            with f.when(f.load("i1", sleeps)):
                lock = f.load("ptr", _field(f, _LOCKS, worker))
                python.call(f, "PyThread_acquire_lock", "i32", lock, integer(1, "i32"))


def _define_parallel(module: Module) -> None:
    f = module.function("parallel", "void", ["ptr", "ptr", "i64", "i64"])
    task, closure, chunks, work = f.parameters

    def alone() -> None:
        with f.loop(chunks) as loop:
            f.call(task, "void", closure, loop.index, integer(0))

    call_frame = f.load("ptr", closure)
    with f.when(pacing.prefers_alone(f, call_frame, work)):
        alone()
        f.ret()
    with f.when(f.op("icmp ne", _change(f, "xchg", _field(f, _BUSY), integer(1)), 0)):
        alone()  # another Python thread has the pool
        f.ret()
    for word, value in ((_TASK, task), (_CLOSURE, closure), (_CHUNKS, chunks), (_DONE, integer(0))):
        f.store(value, _field(f, word))
    _change(f, "xchg", _field(f, _CLAIMS), f.op("shl", integer(-2), f.op("sub", chunks, 1)))
    if thread_count() > 1:
        _wake_workers(f, chunks)
    f.call("work", "void", integer(0))
    with pacing.waiting(f, call_frame, work) as has_napped:
        f.store(f.op("icmp sgt", _wait(f, chunks, call_frame), 0), has_napped)
    _change(f, "xchg", _field(f, _BUSY), integer(0))
    f.ret()


def _wake_workers(f: Function, chunks: Value) -> None:
    with f.loop(intrinsic(f, "smin", chunks, integer(thread_count())), start=1) as loop:
        asleep = _field(f, _ASLEEP, loop.index)
        is_asleep = f.here(f"load atomic i64, {asleep} seq_cst, align 8", "i64")
        with (
            f.when(f.op("icmp ne", is_asleep, 0)),
            f.when(f.op("icmp ne", _change(f, "xchg", asleep, integer(0)), 0)),
        ):
            python.call(
                f, "PyThread_release_lock", "void", f.load("ptr", _field(f, _LOCKS, loop.index))
            )


def _wait(f: Function, chunks: Value, call_frame: Value) -> Value:
    """Wait for the chunks that others have taken. Gives the number of naps, if positive."""
    count = f.variable(integer(0))
    with f.forever() as leave_if:
        leave_if(f.op("icmp eq", _read(f, _DONE), chunks))
        turn = f.load("i64", count)
        f.store(f.op("add", turn, 1), count)
        _pause(f)
        with f.when(f.op("icmp sgt", turn, 2 * tuning.SPINS)):
            _nap(f, chunks)
            with f.when(f.op("icmp eq", f.op("urem", turn, _NAPS_BETWEEN_POLLS), 0)):
                f.call("poll", "void", call_frame, integer(0))
    return f.op("sub", f.load("i64", count), 2 * tuning.SPINS)


def start(worker_code: int) -> None:
    """Start the workers, at the first job of this process."""
    with compiling:  # any lock that a fork leaves free would do
        if _state[_STARTED]:
            return
        for word in (_NAP_LOCK, *range(_LOCKS + 1, _LOCKS + thread_count())):
            _state[word] = _held_lock()
        _state[_CLAIMS] = -1
        _state[_STARTED] = 1  # last, as other threads begin jobs once they see it
        worker = ctypes.CFUNCTYPE(None, ctypes.c_int64)(worker_code)
        for number in range(1, thread_count()):
            _thread.start_new_thread(_serve, (worker, number))


def _serve(worker: Callable[[int], None], number: int) -> None:
    limit_this_thread()
    worker(number)


def _held_lock() -> int:
    lock: int = python.c_function("PyThread_allocate_lock", ctypes.c_void_p)()
    python.c_function("PyThread_acquire_lock", ctypes.c_int, ctypes.c_void_p, ctypes.c_int)(lock, 1)
    return lock


if hasattr(os, "register_at_fork"):  # a child has no workers, and no job of another thread
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_state, 0, ctypes.sizeof(_state)))
