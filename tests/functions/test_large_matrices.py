"""Sizes at which compiled code halves a matrix, or calls LAPACK for each of a stack."""

import functools
import itertools

import numpy as np
import pytest
import scipy.linalg

import funcarr
from funcarr import jit, lax
from funcarr.numpy import linalg as la
from funcarr.primitives import grams, halving, linalg
from funcarr.scipy import linalg as sla
from funcarr.test_util import check_grads
from tests.functions.table import uniform
from tests.functions.test_linalg import definite, same

DTYPES = pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])


@pytest.fixture
def halved_early(monkeypatch):
    """Matrices of 41 rows are then halved twice."""
    for name in ("_FEWEST_ROWS", "_FEWEST_SOLVED_ROWS"):
        monkeypatch.setattr(halving, name, 18)
    monkeypatch.setattr(halving, "_FEWEST_COLUMNS", 2)
    monkeypatch.setattr(linalg, "_FEWEST_HALVED_ROWS", 18)


def test_halves_at_their_real_sizes():
    a, b = uniform(601, 601), uniform(601, 67)
    spd = definite(a)
    found = jit(lambda a, spd, b: (sla.lu_factor(a), la.cholesky(spd), la.solve(spd, b)))(a, spd, b)
    same(found, (scipy.linalg.lu_factor(a), np.linalg.cholesky(spd), np.linalg.solve(spd, b)))


@DTYPES
def test_halved_factors_and_solves(halved_early, dtype):
    a, b = uniform(41, 41, dtype=dtype), uniform(41, 3, dtype=dtype)
    spd = definite(a)

    def results(lib, a, spd, b):
        options = itertools.product([0, 1], [False, True])
        return [
            [lib.lu_factor(x) for x in (a, a[:, :23], a[:23])],
            [lib.cholesky(spd, lower) for lower in (False, True)],
            [lib.solve_triangular(spd / 200, b, t, lower, t == lower) for t, lower in options],
            lib.solve(a, b),
        ]

    same(jit(lambda *xs: results(sla, *xs))(a, spd, b), results(scipy.linalg, a, spd, b))
    pulled = jit(lambda a, b: funcarr.vjp(lambda b: la.solve(a, b), b)[1](b))(a, b)
    same(pulled, np.linalg.solve(a.T, b))


@pytest.mark.parametrize("position", [0, 20, 40])
@pytest.mark.parametrize("function", [la.cholesky, la.inv])
def test_either_half_can_fail(halved_early, function, position):
    with pytest.raises(np.linalg.LinAlgError):
        jit(lambda a: function(a))(np.diag(1.0 * (np.arange(41) != position)))


def test_halving_inside_a_loop_leaves_its_operands_alone(halved_early):
    a, b = definite(uniform(41, 41)), uniform(41, 3)

    def steps(lib, loop, a, b):
        step = lambda _, x: lib.solve(a + x @ x.T, x) + lib.cholesky(a) @ x / 20
        return loop(0, 3, step, b), a

    python = lambda low, high, step, x: step(2, step(1, step(0, x)))
    same(jit(lambda *xs: steps(la, lax.fori_loop, *xs))(a, b), steps(np.linalg, python, a, b))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_halved_slope_of_cholesky(halved_early, dtype):
    a = definite(uniform(2, 41, 41, dtype=dtype))
    check_grads(lambda a: sla.cholesky(a, lower=True), (a,), order=2)


@DTYPES
def test_triangular_solves_take_any_layout(dtype):
    a = definite(uniform(12, 12, dtype=dtype))
    flips = [lambda x: funcarr.device_put(x), lambda x: funcarr.device_put(x.T).T]
    for left, right, columns, trans, lower in itertools.product(
        flips, flips, [1, 3], [0, 2], [0, 1]
    ):
        b = uniform(12, columns, dtype=dtype)
        wanted = scipy.linalg.solve_triangular(a, b, trans, lower)
        same(sla.solve_triangular(left(a), right(b), trans, lower), wanted)


@pytest.mark.parametrize("shape", [(3, 12, 9), (3, 9, 12), (10, 1), (1, 10)])
def test_compiled_decompositions_keep_their_operand(shape):
    def results(lib, a):
        square = a.mT @ a
        values = lib.eigvalsh(square, "L"), lib.svdvals(a), lib.svd(a)[1]
        return lib.qr(a), lib.qr(a, "complete"), lib.qr(a, "r"), values, square, a

    a = uniform(*shape)
    same(jit(lambda a: results(la, a + 1))(a), results(np.linalg, a + 1))
    u, s, vh = map(np.asarray, jit(la.svd)(a))
    same((u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :], a)
    for q in (u, vh):
        same(q @ q.mT, np.broadcast_to(np.eye(q.shape[-1]), q.shape))


@pytest.mark.parametrize("dtype", ["f8", "c16"])
def test_covariance_from_half_of_the_products(monkeypatch, dtype):
    monkeypatch.setattr(grams, "_FEWEST_ROWS", 18)
    x, weights = uniform(67, 19, dtype=dtype), abs(uniform(19))
    both = lambda lib, x, weights: [lib.cov(x), lib.cov(x, aweights=weights)]
    ours = functools.partial(both, funcarr.numpy)
    assert "gram" in str(funcarr.make_jaxpr(ours)(x, weights))
    same([ours(x, weights), jit(ours)(x, weights)], [both(np, x, weights)] * 2)
    check_grads(ours, (x, weights + 1), order=1)
