"""Taylor mode against nested `jvp`, and against series that are known."""

import math

import mpmath
import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, jvp, lax, vmap
from funcarr.core.types import is_inexact
from funcarr.experimental.jet import jet, jet2, zero_series
from funcarr.scipy import linalg, sparse, special
from funcarr.scipy.integrate import odeint
from tests import test_primitives as declared
from tests.checks import close, refused

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")
X, SPD = np.array([0.3, 0.8, 1.4]), np.array([[3.0, 1, 0], [1, 4, 1], [0, 1, 6]])


def nested(f, primals, series):
    def along(t):
        step = lambda k, term: fnp.asarray(t ** (k + 1) / math.factorial(k + 1), term.dtype) * term
        return f(*(x + sum(map(step, range(9), terms)) for x, terms in zip(primals, series)))

    found = []
    for _ in series[0]:
        along = lambda t, g=along: jvp(g, (t,), (1.0,))[1]
        found.append(along(0.0))
    return found


def check(f, *primals, order=3, tolerance=1e-9):
    series = [[declared.random_like(RNG, x) for _ in range(order)] for x in primals]
    terms = jet(f, primals, series)[1]
    for got, want in zip(terms, nested(f, primals, series), strict=True):
        np.testing.assert_allclose(got, want, tolerance, tolerance)


@funcarr.custom_jvp
def ruled(x):
    return lax.stop_gradient(fnp.exp(x))


ruled.defjvp(lambda xs, ts: (ruled(*xs), ruled(*xs) * ts[0]))
pulled = funcarr.custom_vjp(fnp.sin)
pulled.defvjp(lambda x: (fnp.sin(x), x), lambda x, g: (g * fnp.cos(x),))


def looped(x):
    carry, rows = lax.scan(lambda c, v: (fnp.sin(c) * v + x[0], c * c), 1.0, x)
    grown = lax.while_loop(lambda v: v < 20, lambda v: v * (1 + x[1]), x[0])
    return rows + carry + grown + lax.cond(x[0] > 0, fnp.exp, fnp.ones_like, x)


def rooted(x):
    newton = lambda f, y: lax.fori_loop(0, 9, lambda _, y: y - f(y) / grad(f)(y), y)
    return lax.custom_root(lambda y: y**3 + y - x.prod(), 1.0, newton, lambda g, y: y / g(1.0))


FUNCTIONS = {
    "arithmetic": lambda x: fnp.tanh(x) / (1 + x[::-1] ** 2) + x**x - fnp.arctan2(x, x.sum()),
    "choices": lambda x: fnp.where(x > 0.5, fnp.sqrt(x - 0.5), abs(x)).max() * fnp.cumprod(x),
    "matrices": lambda x: fnp.linalg.cholesky(SPD * x * x[:, None]) @ fnp.linalg.solve(SPD + x, x),
    "rules": lambda x: ruled(x) * pulled(x * x) + funcarr.checkpoint(jit(fnp.log))(x),
    "control flow": looped,
    "a gradient": grad(lambda x: special.logsumexp(x * x[0])),
    "sparse": lambda x: sparse.linalg.spsolve(sparse.diags_array(x) + sparse.csr_array(SPD), x),
}
SLOW = {
    "root": rooted,
    "eigh": lambda x: fnp.linalg.eigh(SPD * x)[1] ** 2,
    "expm": lambda x: linalg.expm(SPD * x / 9),
    "odeint": lambda x: odeint(lambda y, t: -x * y, x, fnp.arange(2.0), rtol=1e-12, atol=1e-12),
}


@pytest.mark.parametrize(
    "name", [*FUNCTIONS, *(pytest.param(k, marks=pytest.mark.slow) for k in SLOW)]
)
def test_it_agrees_with_nested_jvp(name):
    check((FUNCTIONS | SLOW)[name], X, tolerance=1e-8)


@pytest.mark.slow
@declared.for_each(lambda x: declared.has_jvp(x) and declared.inexact_samples(x))
def test_every_primitive(primitive):
    operands, params = declared.precise_samples(primitive)[0]
    f, point = declared.most_differentiable(declared.function(primitive, params), operands)
    joined = lambda *xs: fnp.concatenate([y.ravel() * 1.0 for y in f(*xs)])
    if all(is_inexact(x.dtype) and x.dtype.char in "dD" for x in point):
        with declared.unless_it_declines():
            check(joined, *point, tolerance=1e-7)


def test_high_orders_are_right_and_their_cost_is_polynomial():
    def f(x, np=fnp, bessel=special.jv):
        return np.exp(np.sin(x)) / (2 + x * x) + np.log(1 + x) ** 1.5 + bessel(0.5, x)

    def terms(x, order):
        return jet2(f, (x,), ([1.0] + [0.0] * (order - 1),))[1]

    with mpmath.workdps(40):
        wanted = mpmath.taylor(lambda x: f(x, mpmath, mpmath.besselj), 0.75, 14)[1:]
    close(fnp.stack(terms(0.75, 14)), list(map(float, wanted)), 1e-10)
    low, high = (len(funcarr.make_jaxpr(terms, 1)(0.75, k).equations) for k in (7, 14))
    assert high < 2**4 * low


def test_pytrees_constants_and_other_transforms(run):
    f = lambda tree, n: {"y": tree["a"] * tree["b"] ** 2 * n, "n": n}
    series = [{"a": 1.0, "b": 0.0}, {"a": 0.0, "b": 1.0}], zero_series
    value, terms = run(lambda: jet(f, ({"a": 2.0, "b": 3.0}, 2), series))()
    assert (value, terms) == ({"y": 36, "n": 2}, {"y": [18, 24], "n": [0, 0]})
    third = lambda x: jet(fnp.sin, (x,), ([1.0, 0.0, 0.0],))[1][2]
    close(run(vmap(grad(third)))(X), np.sin(X))
    assert third(np.float32(1)).dtype == "f4"


def test_python_may_branch_and_effects_happen_once():
    seen = []

    def f(x):
        funcarr.debug.callback(seen.append, x)
        return x**3 if x > 0 else x

    assert jet(f, (2.0,), ([1.0, 0.0, 0.0],)) == (8, [12, 12, 6])
    assert len(seen) == 1


def test_a_kink_has_no_false_curvature():
    path = (0.0,), ([1.0, 0.0],)
    assert jet(lambda x: abs(x) ** 2, *path)[1] == [0, 2]
    assert np.isnan(jet(lambda x: fnp.cos(abs(x)), *path)[1][1])


def test_bad_series_are_refused():
    with refused(ValueError, "lengths [1, 2]"):
        jet(fnp.add, (1.0, 1.0), ([1.0], [1.0, 0.0]))
    with refused(ValueError, "shape (2,)"):
        jet(fnp.sin, (X,), ([X[:2]],))
    with refused(TypeError, "Write 1.0"):
        jet(fnp.sin, (1,), ([1],))
