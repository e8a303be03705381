"""The choice between threads and the calling thread alone, on a clock that the test sets."""

import ctypes

import numpy
import pytest

import funcarr.numpy as np
from funcarr import jit
from funcarr.backends.cpu import machine
from funcarr.backends.cpu.runtime import frame, pacing
from funcarr.backends.llvm.builder import address


@pytest.fixture
def goes_alone(monkeypatch):
    """One call of an entry, given the ticks that it would take each way."""
    clock, record = ctypes.c_int64(1), (ctypes.c_int64 * 3)(*pacing.FIRST_RECORD)
    words, now = (ctypes.c_int64 * 8)(), address(ctypes.addressof(clock))
    monkeypatch.setattr(pacing, "_now", lambda f: f.load("i64", now))
    module, call_frame = machine.host().module(), address(ctypes.addressof(words))
    f = module.function("call", "i64", ["i64", "i64"])
    with pacing.paced(f, address(ctypes.addressof(record)), call_frame):
        is_alone = f.op("icmp ne", f.load("i64", call_frame, frame.ALONE_UNTIL), 0)
        f.store(f.op("add", f.load("i64", now), f.select(is_alone, *f.parameters)), now)
    f.ret(f.cast("zext", is_alone, "i64"))
    code = machine.NativeCode.of(module)
    call = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 3)(code.address("call"))
    yield lambda alone, shared: call(alone, shared)


def test_it_keeps_to_the_quicker_way_and_follows_a_change(goes_alone):
    for alone, shared in [(2000, 1000), (2000, 5000), (2000, 1000), (500, 1000)]:
        choices = [goes_alone(alone, shared) for _ in range(1000)][300:]
        assert 0 < choices.count(alone > shared) < 0.05 * len(choices)


def test_one_slow_call_changes_nothing(goes_alone):
    for _ in range(10):
        goes_alone(2000, 1000)
    assert [goes_alone(2000, ticks) for ticks in (10**9, 1000, 1000)] == [0, 0, 0]


def test_both_ways_give_the_same_bits():
    x, f = numpy.random.default_rng(0).normal(size=100_000), jit(lambda x: np.sum(np.sin(x)))
    assert len({float(f(x)) for _ in range(8)}) == 1
