"""`funcarr.scipy.optimize`."""

import numpy
import pytest
import scipy.optimize

import funcarr.numpy as np
from funcarr.scipy.optimize import least_squares, minimize
from tests.checks import close, refused

TIMES = numpy.linspace(0, 2, 6)


def valley(p, steepness):
    return (1 - p["x"]) ** 2 + steepness * (p["y"][0] - p["x"] ** 2) ** 2


@pytest.mark.parametrize("method", [None, "L-BFGS-B", "trust-exact", "Newton-CG", "Nelder-Mead"])
def test_minimize_takes_pytrees(method):
    found = minimize(valley, {"x": -1, "y": np.ones(1)}, (10,), method=method, tol=1e-9)
    close(found.x, {"x": 1, "y": [1]}, 1e-4)


def test_derivatives_are_exact_and_traced_once():
    calls = []
    found = minimize(lambda x: calls.append(0) or np.sum(x**4), [1, 2], options={"maxiter": 3})
    assert len(calls) == 1
    close(4 * found.x**3, found.jac)


def test_python_control_flow_and_callbacks():
    seen = []
    f = lambda p: (p["a"] - 2) ** 2 if p["a"] > 0 else 4 - 4 * p["a"]
    found = minimize(f, {"a": np.float32(-1)}, callback=seen.append)
    close((found.x, seen[-1]), ({"a": 2}, {"a": 2}), 1e-4)
    assert found.x["a"].dtype == np.float32


def test_bounds():
    found = minimize(valley, {"x": 0.0, "y": np.ones(1)}, 10, bounds={"x": (None, 0.5), "y": None})
    close(found.x, {"x": 0.5, "y": [0.25]}, 1e-4)
    close(minimize(lambda x: x @ x, [3, 3], bounds=[(1, 4), (2, None)]).x, [1, 2])


@pytest.mark.parametrize(
    ("method", "constraint"),
    [
        ("SLSQP", {"type": "eq", "fun": lambda p, k: p["a"] * p["b"] - k, "args": (4,)}),
        ("trust-constr", scipy.optimize.NonlinearConstraint(lambda p: p["a"] * p["b"], 4, 4)),
    ],
)
def test_constraints(method, constraint):
    f = lambda p: p["a"] ** 2 + p["b"] ** 2
    found = minimize(f, {"a": 1.0, "b": 3.0}, method=method, constraints=constraint)
    close(found.x, {"a": 2, "b": 2}, 1e-3)


def test_least_squares():
    residuals = lambda p, y: p["height"] * np.exp(-p["rate"] * TIMES) - y
    start, args = {"height": 1, "rate": 1}, (3 * numpy.exp(-1.5 * TIMES),)
    found = least_squares(residuals, start, args=args, method="lm")
    close(found.x, {"height": 3, "rate": 1.5}, 1e-8)
    close(np.exp(-found.x["rate"] * TIMES), found.jac[:, 0])
    found = least_squares(residuals, start, args=args, bounds=(0, {"height": 2, "rate": None}))
    close(found.x["height"], 2, 1e-6)


def test_bad_problems():
    with refused(ValueError, "one number"):
        minimize(lambda x: x, np.ones(2))
    with refused(ValueError, "real numbers"):
        minimize(abs, 1j)
