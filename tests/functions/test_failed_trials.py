"""SciPy's solvers step back from a trial point at which a factorisation fails."""

import numpy as onp
import pytest
from numpy.testing import assert_allclose

import funcarr
import funcarr.numpy as np
from funcarr.scipy.optimize import least_squares, minimize


def log_root(x, tried):
    funcarr.debug.callback(lambda x: tried.append(x.min()), x)
    return np.log(np.diag(np.linalg.cholesky(np.diag(x))))


@pytest.mark.parametrize(
    "method", ["BFGS", "L-BFGS-B", "CG", "SLSQP", "Newton-CG", "trust-exact", "Nelder-Mead"]
)
def test_minimize(method):
    tried = []
    cost = lambda x: np.sum(50 * x - log_root(x, tried))
    assert_allclose(minimize(cost, np.array([0.5, 0.3]), method=method, tol=1e-9).x, 0.01, 1e-3)
    assert min(tried) <= 0


@pytest.mark.parametrize("method", ["trf", "dogbox", "lm"])
def test_least_squares(method):
    tried = []
    found = least_squares(lambda x: log_root(x, tried) + 3, np.array([0.5, 2.0]), method=method)
    assert_allclose(found.x, onp.exp(-6), 1e-5)
    assert min(tried) <= 0


@pytest.mark.parametrize("solver", [minimize, least_squares])
def test_other_failures_raise(solver):
    with pytest.raises(onp.linalg.LinAlgError):
        solver(lambda x: log_root(x, []).sum(), -np.ones(2))
    with pytest.raises(IndexError):
        solver(lambda x: (x[0] - 9) ** 2 + np.zeros(1)[x[0].astype(int)], np.array([0.5]))


def test_a_constraint_cannot_lead_to_a_result_that_has_no_value():
    below = {"type": "ineq", "fun": lambda x: -1 - x}
    with pytest.raises(onp.linalg.LinAlgError):
        minimize(lambda x: -log_root(x, []).sum(), np.ones(1), constraints=below)
