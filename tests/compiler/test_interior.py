"""The second body that a nest runs away from its edges."""

import numpy
import pytest

import funcarr.numpy as np
from funcarr import grad, jit, lax
from funcarr.backends.cpu import nests
from tests.fuzz import guards


def padded(x):
    def step(_, u):
        around = np.pad(u, 1)
        return around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] * around[1:-1, 2:]

    return lax.fori_loop(0, 3, step, x[::-1] + x)[1:]


def shifts(x):
    return sum(np.roll(x, shift, axis) for shift in (-1, 19) for axis in range(x.ndim))


STENCILS = {
    "rolls": (shifts, (90, 203)),
    "rolls in several blocks": (shifts, (50_003,)),
    "rolls down the rows alone": (lambda x: np.roll(x, 1, 0) - np.roll(x, -2, 0), (9, 7, 101)),
    "a roll read backwards": (lambda x: x * shifts(x)[::-1], (301,)),
    "a sum": (lambda x: np.sum(shifts(x) * x), (1001,)),
    "sums of rows": (lambda x: np.sum(np.roll(x, 2, 0) * x, axis=1), (23, 301)),
    "a heavy body": (lambda x: np.floor(np.exp(shifts(x) % 3)), (5, 403)),
    "shifted indices": (lambda x: x[shifts(x.astype(int))] + shifts(x), (777,)),
    "a diagonal": (lambda x: x + np.eye(*x.shape, 3, x.dtype), (150, 133)),
    "a band, backwards": (lambda x: x * shifts(np.eye(*x.shape, dtype=int)[:, ::-1]), (170, 140)),
    "a gradient": (grad(lambda x: np.sum(x[2:, 1:-1] * x[:-2, 2:] * x[1:-1, :-2])), (40, 131)),
}


@pytest.fixture(params=["before", "after"])
def check(request, monkeypatch):
    """Compares with NumPy, where a read beyond one side of a buffer would fault."""
    found, interior = [], nests.interior
    monkeypatch.setattr(nests, "interior", lambda *a: found.append(interior(*a)) or found[-1])
    guards.install(monkeypatch, request.param)

    def compare(function, x):
        anew = jit(lambda x: (function(x), len(request.param)))  # so no code is shared
        numpy.testing.assert_array_equal(anew(x)[0], jit(function, backend="numpy")(x))
        assert any(found)

    return compare


@pytest.mark.parametrize("name", STENCILS)
def test_the_interior_agrees_with_the_edges(name, check):
    function, shape = STENCILS[name]
    check(function, numpy.random.default_rng(0).integers(0, 9, shape).astype("float32"))


@pytest.mark.parametrize("dtype", ["bool", "int8", "int16", "int64"])
def test_padding_in_each_width_of_lane(dtype, check):
    check(padded, (numpy.random.default_rng(0).random((70, 131)) < 0.02).astype(dtype))
