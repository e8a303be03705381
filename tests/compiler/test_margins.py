"""Stencils that read beyond the edges of a temporary, into its margins."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import jit, lax, make_jaxpr
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.passes.memory import plan_memory
from tests.fuzz import guards
from tests.fuzz.checker import buffers_of


def spread(x):
    def step(_, u):
        around = np.pad(u, 1)
        return around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] * around[1:-1, 2:]

    return lax.fori_loop(0, 3, step, x[::-1] + x)[1:]


@pytest.mark.parametrize("side", ["before", "after"])
@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "int64"])
def test_what_lies_in_a_margin_is_never_seen(dtype, side, monkeypatch):
    x = (numpy.random.default_rng(0).random((70, 61 + len(side))) < 0.02).astype(dtype)
    expected = jit(spread, backend="numpy")(x)
    statements = to_loops(make_jaxpr(spread)(x), CpuTarget())
    plan_memory(statements)
    assert any(buffer.margin for buffer in buffers_of(statements))
    guards.install(monkeypatch, side)
    numpy.testing.assert_array_equal(jit(spread)(x), expected)
