"""Whether a program's short jobs are worth sharing out, learnt from timing its calls.

What it costs to hand work and data to another core differs tenfold between machines, and from one
minute to the next on a virtual one. So each entry times both ways, keeps to the quicker, and tries
the other now and then. Results never depend on who runs a chunk.

The choice is one deadline in the call's frame, before which short jobs stay on the calling thread.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.runtime import frame
from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.expressions import intrinsic

# The words of an entry's record: a call's ticks with threads and alone, and the calls to a trial.
_SHARED, _ALONE, _COUNTDOWN = 0, 8, 16
FIRST_RECORD = 1 << 40, 1 << 41, 3
_FEWEST_CALLS, _CALLS_PER_LOSS, _MOST_CALLS = 16, 64, 256
_ALONE_PER_STALL = 16  # so that stalls take a few percent of the time


def _now(f: Function) -> Value:
    return f.call("llvm.readcyclecounter", "i64")  # on ARM, a timer of 24 MHz or more


def prefers_alone(f: Function, call_frame: Value, work: Value) -> Value:
    is_in_time = f.op("icmp ult", _now(f), f.load("i64", call_frame, frame.ALONE_UNTIL))
    return f.op("and", is_in_time, f.op("icmp slt", work, tuning.LONGEST_SHORT_JOB))


@contextmanager
def paced(f: Function, record: Value, call_frame: Value) -> Iterator[None]:
    """Choose a way for the call inside, and note its time. A trial is two calls, one to warm up."""
    shared, alone, countdown = (f.load("i64", record, at) for at in (_SHARED, _ALONE, _COUNTDOWN))
    is_trial = f.op("icmp sle", countdown, 1)
    is_alone = f.op("xor", f.op("icmp ult", alone, shared), is_trial)
    start = _now(f)
    # A call that would have ended by now with threads takes them after all.
    f.store(
        f.select(is_alone, f.op("add", start, shared), integer(0)), call_frame, frame.ALONE_UNTIL
    )
    yield
    ticks, usual = f.op("sub", _now(f), start), f.select(is_alone, alone, shared)
    field = f.select(is_alone, f.offset(record, _ALONE), f.offset(record, _SHARED))
    f.store(f.op("sub", countdown, 1), record, _COUNTDOWN)
    with f.when(f.op("icmp sgt", countdown, 1)):
        f.store(_followed(f, usual, ticks), field)
    with f.when(f.op("icmp slt", countdown, 1)):
        f.store(ticks, field)
        f.store(_calls_to_trial(f, ticks, f.select(is_alone, shared, alone)), record, _COUNTDOWN)


@contextmanager
def waiting(f: Function, call_frame: Value, work: Value) -> Iterator[Value]:
    """Around the wait for a job's workers, which sets the flag that it is given if it was long.

    A short job is only held up so by a worker that has lost its core. Others want the cores, then,
    and the next jobs would wait too.
    """
    start, was_long = _now(f), f.variable(integer(0, "i1"))
    yield was_long
    is_short = f.op("icmp slt", work, tuning.LONGEST_SHORT_JOB)
    with f.when(f.op("and", f.load("i1", was_long), is_short)):
        now = _now(f)
        pause = f.op("mul", f.op("sub", now, start), _ALONE_PER_STALL)
        f.store(f.op("add", now, pause), call_frame, frame.ALONE_UNTIL)


def _followed(f: Function, usual: Value, ticks: Value) -> Value:
    """An estimate that falls at once but rises slowly, as one slow call says little."""
    return intrinsic(f, "umin", ticks, f.op("add", f.op("add", usual, 1), f.op("udiv", usual, 16)))


def _calls_to_trial(f: Function, a: Value, b: Value) -> Value:
    """Enough that trials cost a few percent."""
    quick, slow = intrinsic(f, "umin", a, b), intrinsic(f, "umax", a, b)
    loss = f.op("mul", f.op("sub", slow, quick), _CALLS_PER_LOSS)
    calls = f.op("add", f.op("udiv", loss, f.op("or", quick, 1)), _FEWEST_CALLS)
    return intrinsic(f, "umin", calls, integer(_MOST_CALLS))
