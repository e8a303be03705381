"""What the host does in a repeated call of the benchmarks' programs. No kernel is run."""

import collections
import sys
import weakref
from unittest import mock

import numpy as np
import pytest

import funcarr
from benchmarks.race import load_library
from funcarr.backends.cuda import driver, plan, ptx
from funcarr.transforms.collector import collector_paused
from tests.gpu import fake_cupy
from tests.gpu.test_plans import PROGRAMS

QUICK = "logistic_regression", "gru_gradient", "sgemm_512"


@pytest.fixture
def idle(emulated, monkeypatch):
    """A card that does no work, and whose pool gives freed blocks out again, as CuPy's does."""
    free, malloc = collections.defaultdict(list), fake_cupy.MemoryPool.malloc

    def reusing(pool, size):
        block = free[size].pop(0) if free[size] else malloc(pool, size)
        weakref.finalize(lent := block + 0, free[size].append, block)
        return lent

    monkeypatch.setattr(fake_cupy.MemoryPool, "malloc", reusing)
    monkeypatch.setattr(fake_cupy.Stream, "_do", lambda *_: None)
    monkeypatch.setattr(fake_cupy.Module, "load", lambda *_: None)
    monkeypatch.setattr(fake_cupy.Module, "_module", mock.Mock(), raising=False)
    monkeypatch.setattr(ptx, "assemble", lambda ir: "")
    if not driver.driver(0).libraries.may_record:
        pytest.skip("nvmath-python is not installed")
    monkeypatch.setattr(plan.Plan, "_upload_frame", lambda *_: None)  # one copy, if results move
    return emulated


def python_calls(gpu, function, args):
    """Those that a warm plan makes. Around it, each argument and result takes a few more."""
    compiled, placed, names = funcarr.jit(function, backend="gpu"), gpu.put(args), []
    for _ in range(12):
        compiled(*placed)

    def note(frame, event, _):
        caller = frame.f_back
        while caller and caller.f_code is not plan.Plan.run.__code__:
            caller = caller.f_back
        if event == "call" and caller:
            names.append(frame.f_code.co_name)

    gpu.calls.clear()
    with collector_paused():  # or its callbacks and finalisers would count, whenever it ran
        sys.setprofile(note)
        try:
            compiled(*placed)
        finally:
            sys.setprofile(None)
    return names


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in PROGRAMS]
)
def test_a_repeated_call_is_one_launch(idle, name):
    least = python_calls(idle, lambda x: x + 1, (np.ones(3),))
    calls = python_calls(idle, *PROGRAMS[name](load_library("funcarr"), np.random.default_rng(0)))
    assert idle.calls == {"replay": 1}
    assert calls == least
