"""The thread pool, as generated code.

A job's tasks are dealt into one share for each thread, whose counts lie in a cache line of their
own. A thread watches only that line, and takes from the other shares when it has finished its own.
The caller works too, so a busy machine only ever slows a job a little. Idle workers spin briefly,
and then sleep on one of CPython's portable locks. Each that wakes passes the call on to a few more.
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

# The pool's state, in words. Processors fetch lines in pairs, so the parts are two lines apart.
_STARTED, _BUSY, _NAP_LOCK, _TASK, _CLOSURE, _COUNT = 0, 1, 2, 16, 17, 18
_FIRST_SHARE, _SHARE_WORDS = 32, 16
_UNCLAIMED, _UNFINISHED, _ASLEEP, _LOCK = range(4)  # the words of a share
_memory = (ctypes.c_int64 * (_FIRST_SHARE + _SHARE_WORDS * (tuning.MOST_THREADS + 1)))()
_state = (ctypes.c_int64 * (len(_memory) - _SHARE_WORDS)).from_buffer(
    _memory, -ctypes.addressof(_memory) % (8 * _SHARE_WORDS)
)
python.keep_for_good(_state)  # workers outlive the interpreter


def thread_count() -> int:
    return min(allowed_threads(), tuning.MOST_THREADS)


def _field(word: int) -> Value:
    return address(ctypes.addressof(_state) + 8 * word)


def _share(f: Function, thread: Value, word: int) -> Value:
    return f.offset(_field(_FIRST_SHARE + word), f.op("mul", thread, _SHARE_WORDS), "i64")


def _read(f: Function, field: Value) -> Value:
    return f.here(f"load atomic i64, {field} seq_cst, align 8", "i64")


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


def _nap(f: Function, unfinished: Value) -> None:
    """Leave the core to others for a moment, while they bring a count down to 0."""
    if sys.platform == "win32":  # its shortest sleep is 1 to 15 ms
        with f.loop(_YIELDS_IN_A_NAP) as loop:
            _yield(f)
            loop.leave = f.op("icmp eq", _read(f, unfinished), 0)
    else:
        nap = f.load("ptr", _field(_NAP_LOCK)), integer(_NAP_MICROSECONDS), integer(0, "i32")
        python.call(f, "PyThread_acquire_lock_timed", "i32", *nap)


def has_started(f: Function) -> Value:
    return f.op("icmp ne", _read(f, _field(_STARTED)), 0)


def define(module: Module) -> None:
    """Add `parallel(task, closure, count, work)` and `worker(number)`, after `poll`."""
    _define_wake(module)
    _define_work(module)
    _define_worker(module)
    _define_parallel(module)


def _sharers(f: Function, count: Value) -> Value:
    """How many threads have a share in a job of so many tasks."""
    return intrinsic(f, "umin", count, integer(thread_count()))


def _first_task(f: Function, thread: Value, count: Value) -> Value:
    """A thread has the same part of every job, whose data is probably still in its cache."""
    return f.op("udiv", f.op("mul", thread, count), _sharers(f, count))


def _define_wake(module: Module) -> None:
    """`wake(thread)`, for the threads that this one answers for."""
    f = module.function("wake", "void", ["i64"], "internal")
    first = f.op("add", f.op("mul", f.parameters[0], tuning.WOKEN_BY_EACH), 1)
    left = f.op("sub", _sharers(f, _read(f, _field(_COUNT))), first)
    with f.each(intrinsic(f, "smin", left, integer(tuning.WOKEN_BY_EACH))) as k:
        asleep, lock = (_share(f, f.op("add", first, k), word) for word in (_ASLEEP, _LOCK))
        with (
            f.when(f.op("icmp ne", _read(f, asleep), 0)),
            f.when(f.op("icmp ne", _change(f, "xchg", asleep, integer(0)), 0)),
        ):
            python.call(f, "PyThread_release_lock", "void", f.load("ptr", lock))
    f.ret()


def _define_work(module: Module) -> None:
    """`work(thread)` goes once round the shares, from its own, and runs what it can claim."""
    f = module.function("work", "void", ["i64"], "internal")
    (worker,), sharers = f.parameters, _sharers(f, _read(f, _field(_COUNT)))
    f.call("wake", "void", worker)
    with f.each(sharers) as turn, f.forever() as leave_if:
        owner = f.op("urem", f.op("add", worker, turn), sharers)
        unclaimed = _share(f, owner, _UNCLAIMED)
        leave_if(f.op("icmp sle", _read(f, unclaimed), 0))
        left = _change(f, "sub", unclaimed, integer(1))
        leave_if(f.op("icmp sle", left, 0))
        # The job cannot end before this task does, so only now is it safe to read.
        task, closure = (f.load("ptr", _field(word)) for word in (_TASK, _CLOSURE))
        end = _first_task(f, f.op("add", owner, 1), f.load("i64", _field(_COUNT)))
        f.call(task, "void", closure, f.op("sub", end, left), worker)
        _change(f, "sub", _share(f, owner, _UNFINISHED), integer(1))
    f.ret()


def _define_worker(module: Module) -> None:
    f = module.function("worker", "void", ["i64"])
    (worker,) = f.parameters
    asleep, lock = _share(f, worker, _ASLEEP), _share(f, worker, _LOCK)

    def has_work() -> Value:
        return f.op("icmp sgt", _read(f, _share(f, worker, _UNCLAIMED)), 0)

    with f.forever():
        f.call("work", "void", worker)
        with f.loop(tuning.SPINS) as spin:
            _pause(f)
            _give_way(f, spin.index)
            spin.leave = has_work()
        with f.when(f.negated(has_work())):
            _change(f, "xchg", asleep, integer(1))
            sleeps = f.variable(TRUE)
            with f.when(has_work()):  # a thread that has cleared the flag will release the lock
                f.store(f.op("icmp eq", _change(f, "xchg", asleep, integer(0)), 0), sleeps)
            with f.when(f.load("i1", sleeps)):
                python.call(
                    f, "PyThread_acquire_lock", "i32", f.load("ptr", lock), integer(1, "i32")
                )


def _define_parallel(module: Module) -> None:
    f = module.function("parallel", "void", ["ptr", "ptr", "i64", "i64"])
    task, closure, count, work = f.parameters

    def alone() -> None:
        with f.loop(count) as loop:
            f.call(task, "void", closure, loop.index, integer(0))

    call_frame = f.load("ptr", closure)
    with f.when(pacing.prefers_alone(f, call_frame, work)):
        alone()
        f.ret()
    with f.when(f.op("icmp ne", _change(f, "xchg", _field(_BUSY), integer(1)), 0)):
        alone()  # another Python thread has the pool
        f.ret()
    for word, value in ((_TASK, task), (_CLOSURE, closure), (_COUNT, count)):
        f.store(value, _field(word))
    _deal(f, count)
    f.call("work", "void", integer(0))
    with pacing.waiting(f, call_frame, work) as has_napped:
        f.store(f.op("icmp sgt", _wait(f, count, call_frame), 0), has_napped)
    _change(f, "xchg", _field(_BUSY), integer(0))
    f.ret()


def _deal(f: Function, count: Value) -> None:
    with f.loop(_sharers(f, count)) as loop:
        first, end = (_first_task(f, f.op("add", loop.index, k), count) for k in (0, 1))
        size = f.op("sub", end, first)
        f.store(size, _share(f, loop.index, _UNFINISHED))
        f.do(f"store atomic {size}, {_share(f, loop.index, _UNCLAIMED)} release, align 8")
    f.do("fence seq_cst")  # a worker sees its share, or else is seen to be asleep


def _wait(f: Function, count: Value, call_frame: Value) -> Value:
    """Wait for the tasks that others have taken. Gives the number of naps, if positive."""
    turns = f.variable(integer(0))
    with f.loop(_sharers(f, count)) as loop, f.forever() as leave_if:
        unfinished = _share(f, loop.index, _UNFINISHED)
        leave_if(f.op("icmp eq", _read(f, unfinished), 0))
        turn = f.load("i64", turns)
        f.store(f.op("add", turn, 1), turns)
        _pause(f)
        with f.when(f.op("icmp sgt", turn, 2 * tuning.SPINS)):
            _nap(f, unfinished)
            with f.when(f.op("icmp eq", f.op("urem", turn, _NAPS_BETWEEN_POLLS), 0)):
                f.call("poll", "void", call_frame, integer(0))
    return f.op("sub", f.load("i64", turns), 2 * tuning.SPINS)


def start(worker_code: int) -> None:
    """Start the workers, at the first job of this process."""
    with compiling:  # any lock that a fork leaves free would do
        if _state[_STARTED]:
            return
        locks = (_FIRST_SHARE + _SHARE_WORDS * k + _LOCK for k in range(1, thread_count()))
        for word in (_NAP_LOCK, *locks):
            _state[word] = _held_lock()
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
