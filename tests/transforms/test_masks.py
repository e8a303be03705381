"""What is not selected adds exactly nothing to a derivative, even if it is NaN or infinite."""

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, hessian, jacfwd, jacrev, jit, lax, vmap
from tests.checks import close

NAN, INF = numpy.nan, numpy.inf
X = numpy.array([4.0, -1.0, 9.0, 0.0])
GOOD, KEPT = X > 0, numpy.array([0, 2])
SLOPE, CURVATURE = [1 / 4, 0, 1 / 6, 0], [-1 / 32, 0, -1 / 108, 0]


def kept(y):
    return np.sum(np.where(GOOD, y, 0.0))


def branch(x):
    return lax.cond(x > 0, np.sqrt, lambda x: 0.0, x)


def root_outside_branch(x):
    return lax.cond(x > 0, lambda root: root, lambda root: 0.0, np.sqrt(x))


def scan_total(term, xs):
    return lax.scan(lambda total, x: (total + term(x), None), 0.0, xs)[0]


def closing_over(constant, term):
    return scan_total(lambda i: term(constant, i), KEPT)


def scan_rows(f, xs):
    return lax.scan(lambda _, x: (None, f(x)), None, xs)[1]


# Each is the sum of the square roots of the positive elements.
ROUTES = {
    "where": lambda x: kept(np.sqrt(x)),
    "where, other side": lambda x: np.sum(np.where(x <= 0, 0.0, np.sqrt(x))),
    "nested where": lambda x: np.sum(np.where(x >= 0, np.where(x != 0, np.sqrt(x), 0.0), 0.0)),
    "elementwise chain": lambda x: kept(np.exp(np.log(x) / 2)),
    "two uses": lambda x: (kept(root := np.sqrt(x)) + root[0] + root[2]) / 2,
    "slice": lambda x: np.sum(np.sqrt(x)[::2]),
    "reversed slice": lambda x: np.sum(np.sqrt(x)[::-1][1::2]),
    "elements": lambda x: (root := np.sqrt(x))[0] + root[2],
    "gather": lambda x: np.sum(np.sqrt(x)[KEPT]),
    "gather, then where": lambda x: kept(np.sqrt(x)[np.arange(4)]),
    "overwritten": lambda x: np.sum(np.sqrt(x).at[KEPT + 1].set(0.0)),
    "overwritten slice": lambda x: np.sum(np.sqrt(x).at[1::2].set(0.0)),
    "reshape and transpose": lambda x: np.sum(np.sqrt(x).reshape(2, 2).T[0]),
    "concatenate": lambda x: np.sum(np.concatenate([np.sqrt(x), np.log(x)])[:4:2]),
    "broadcast and sum": lambda x: kept(np.sum(np.sqrt(x)[:, None] * np.full(2, 0.5), axis=1)),
    "cumsum": lambda x: np.cumsum(np.sqrt(x)[np.array([0, 2, 1, 3])])[1],
    "product rows": lambda x: kept((np.sqrt(x)[:, None] * np.ones(2)) @ np.full(2, 0.5)),
    "product columns": lambda x: kept(np.full(2, 0.5) @ (np.ones((2, 1)) * np.sqrt(x))),
    "jit": lambda x: kept(jit(np.sqrt)(x)),
    "cond": lambda x: sum(map(branch, x)),
    "batched cond": lambda x: np.sum(vmap(branch)(x)),
    "operand of cond": lambda x: sum(map(root_outside_branch, x)),
    "operand of batched cond": lambda x: np.sum(vmap(root_outside_branch)(x)),
    "result of cond": lambda x: kept(lax.cond(x[0] > 0, np.sqrt, np.sin, x)),
    "where in cond": lambda x: lax.cond(x[0] > 0, kept, np.sum, np.sqrt(x)),
    "where in scan": lambda x: scan_total(lambda v: np.where(v > 0, np.sqrt(v), 0.0), x),
    "cond in scan": lambda x: scan_total(branch, x),
    "rows into scan": lambda x: scan_total(lambda r: np.where(r > 0, r, 0.0), np.sqrt(x)),
    "rows out of scan": lambda x: kept(scan_rows(np.sqrt, x)),
    "carry into scan": lambda x: kept(lax.fori_loop(0, 2, lambda i, v: v * 1.0, np.sqrt(x))),
    "carry out of scan": lambda x: kept(lax.fori_loop(0, 1, lambda i, v: np.sqrt(v), x)),
    "constant of scan": lambda x: closing_over(np.sqrt(x), lambda r, i: kept(r) / 2),
    "gather in scan": lambda x: closing_over(np.sqrt(x), lambda r, i: r[i]),
    "slice in scan": lambda x: scan_total(lambda r: r[0], np.sqrt(x).reshape(2, 2)),
}


@pytest.mark.parametrize("route", ROUTES)
def test_first_derivative(run, route):
    close(run(funcarr.value_and_grad(ROUTES[route]))(X), (5, SLOPE))


@pytest.mark.parametrize("route", ROUTES)
def test_forward_and_batched(route):
    close(jacfwd(ROUTES[route])(X), SLOPE)
    close(vmap(grad(ROUTES[route]))(numpy.stack([X, X])), [SLOPE, SLOPE])
    close(grad(lambda xs: np.sum(vmap(ROUTES[route])(xs)))(numpy.stack([X, X])), [SLOPE, SLOPE])


@pytest.mark.parametrize("route", ROUTES)
def test_second_derivative(route):
    close(hessian(ROUTES[route])(X), numpy.diag(CURVATURE))
    close(jacrev(grad(ROUTES[route]))(X), numpy.diag(CURVATURE))


def test_a_shared_parameter_ignores_missing_data(run):
    data = numpy.array([1.0, NAN, 3.0, INF])
    close(run(grad(lambda w: kept((w * data) ** 2)))(2.0), 40)
    rows = numpy.stack([data, 2 * data], axis=1)
    loss = lambda w: np.sum(np.where(GOOD[:, None], np.square(rows @ w), 0.0))
    close(run(grad(loss))(numpy.eye(2)), 2 * rows[GOOD].T @ rows[GOOD])


def test_steps_of_a_scan_that_are_not_selected_add_nothing(run):
    def early_state(w):
        step = lambda state, x: (state * w * x,) * 2
        return lax.scan(step, 1.0, np.array([2.0, 3.0, NAN, INF]))[1][1]

    close(run(grad(early_state))(5.0), 60)


def test_what_is_selected_is_never_hidden(run):
    close(run(grad(lambda x: np.sum(np.where(x != 4, np.sqrt(x), 0.0))))(X), [0, NAN, 1 / 6, INF])
    close(run(grad(lambda x: np.sum(np.sqrt(x) * GOOD)))(X), [1 / 4, NAN, 1 / 6, NAN])
    close(run(grad(lambda x: np.sqrt(x) ** 2))(0.0), NAN)


@pytest.mark.parametrize("side", [4, 40])
def test_masks_go_round_a_stencil_of_any_size(run, side):
    def f(u):
        step = lambda u, _: (np.pad(np.sqrt(u)[1:-1, 2:], 1) + 1, None)
        return lax.scan(step, u, length=3)[0].sum()

    start = numpy.ones((side, side))
    start[0] = start[:, 0] = 0
    assert np.isfinite(run(grad(f))(start)).all()


@pytest.mark.parametrize("factor", [3.0, INF, NAN])
def test_a_constant_factor_lets_nothing_through_a_slice(factor):
    def total(x):
        return np.sum((np.cumsum(np.sqrt(x)[::-1])[::-1] * factor)[2:3])

    close(jit(grad(total))(abs(X) + np.array([-4, -1, 0, 1.0]))[:2], [0, 0])


def test_an_empty_result_passes_nothing_back():
    def total(x):
        return np.sum(lax.conv(np.sqrt(x)[None, None], np.ones((1, 1, 9)), (1,), "VALID"))

    close(grad(total)(X), np.zeros(4))
