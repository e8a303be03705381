"""`funm`, above all where eigenvalues repeat or nearly do."""

import mpmath
import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, jvp, vmap
from funcarr.scipy.linalg import expm, funm, spectral
from tests.checks import close, refused

RNG = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("reseeded")
Q = np.linalg.qr(RNG.normal(size=(4, 4)))[0]
E, W = (x + x.T for x in RNG.normal(size=(2, 4, 4)))
GAPS = [0, 1e-15, 1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.1]


def with_values(*values):
    return Q * np.array(values) @ Q.T


def hermitian(f):
    return lambda a: funm(a, f, hermitian=True)


def slopes(f, direction=E):
    first = lambda a: jvp(f, (a,), (fnp.asarray(direction, a.dtype),))[1]
    return lambda a: jvp(first, (a,), (fnp.asarray(direction, a.dtype),))


def exact_slopes(f, a):
    """By central differences in 60 digits."""

    def at(t):
        w, v = mpmath.eigsy(mpmath.matrix((a + a.T) / 2) + t * mpmath.matrix(E))
        return v * mpmath.diag([f(x) for x in w]) * v.T

    with mpmath.workdps(60):
        h = mpmath.mpf(10) ** -18
        low, middle, high = map(at, (-h, 0, h))
        found = (high - low) / (2 * h), (high - 2 * middle + low) / h**2
        return [np.array(x.tolist(), float) for x in found]


def near(got, want, tolerance):
    assert abs(np.asarray(got) - want).max() <= tolerance * abs(np.asarray(want)).max()


CASES = {
    "exp": (lambda x, np: np.exp(x), 1.0, 1),
    "log of small values": (lambda x, np: np.log(x), 1e-6, 1e-6),
    "a wide function": (lambda x, np: np.exp(x / 1e5), 1.0, 1),
    "a narrow function": (lambda x, np: np.tanh(1e3 * (x - 1)), 1.0, 0.01),
    "a formula that cancels": (lambda x, np: np.log(1 + x), 0.0, 1),
    "a step": (lambda x, np: (x < 1.5) * 1.0, 1.0, 1),
}


@pytest.mark.parametrize(
    "name",
    [k if k in ("exp", "a step") else pytest.param(k, marks=pytest.mark.slow) for k in CASES],
)
def test_two_derivatives_at_every_gap(name):
    f, centre, scale = CASES[name]
    stack = np.stack(
        [with_values(*centre + scale * np.array([0, gap, 2.5 * gap, 2])) for gap in GAPS]
    )
    found = vmap(slopes(hermitian(lambda x: f(x, fnp))))(stack)
    for a, first, second in zip(stack, *found):
        wanted = exact_slopes(lambda x: f(x, mpmath), a)
        near(first, wanted[0], 1e-11)
        near(second, wanted[1], 1e-9)


@pytest.mark.parametrize("run", [lambda f: f, pytest.param(jit, marks=pytest.mark.slow)])
def test_reverse_mode_at_repeated_values(run):
    a = with_values(1, 1, 1, -2)
    ours, theirs = (
        lambda a, f=f: fnp.sum(W * f((a + a.T) / 2) ** 2) for f in (hermitian(fnp.exp), expm)
    )
    curvature = lambda f: jvp(grad(f), (a,), (E,))
    for got, want in zip(run(lambda: curvature(ours))(), curvature(theirs)):
        near(got, want, 1e-12)


@pytest.mark.slow
def test_a_jitted_function_a_third_derivative_and_rows_in_turn(monkeypatch):
    monkeypatch.setattr(spectral, "_MOST_AT_ONCE", 0)
    along = lambda f: lambda t: fnp.sum(W * f(fnp.eye(4) + t * E))
    ours, theirs = along(jit(hermitian(fnp.exp))), along(expm)
    for _ in range(3):
        ours, theirs = grad(ours), grad(theirs)
        close(ours(0.0), theirs(0.0), 1e-10)


def test_a_derivative_that_the_series_lacks_is_nan():
    program = funcarr.make_jaxpr(hermitian(fnp.exp))(E)
    kept = lambda a: funcarr.core.interpret.interpret(program, [a])[0]
    first, second = slopes(kept)(fnp.asarray(W))
    near(first, slopes(expm)(fnp.asarray(W))[0], 1e-12)
    assert np.isnan(second).all()


def test_a_step_gives_a_projector(run):
    projector = run(hermitian(lambda x: x < 0))(with_values(-1, -1, 2, 2))
    near(projector, Q[:, :2] @ Q[:, :2].T, 1e-14)


def test_parameters_of_the_function():
    a = with_values(1, 1, 4, -5)
    mixed = lambda f, t: grad(lambda a: grad(lambda t: fnp.sum(W * f(a, t)))(t))(a)
    found = mixed(lambda a, t: funm(a, lambda x: 1 + t * fnp.exp(x), hermitian=True), 0.0)
    near(found, mixed(lambda a, t: t * expm((a + a.T) / 2), 0.0), 1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("c16", 1e-12), ("c8", 1e-4)])
def test_complex_matrices_and_functions(dtype, tolerance):
    twist = np.exp(1j * np.arange(4))
    a, direction = (twist[:, None] * x * twist.conj() for x in (with_values(1, 1, 1 + 1e-7, 3), E))
    found = jvp(hermitian(lambda x: fnp.exp(1j * x)), *((x.astype(dtype),) for x in (a, direction)))
    for got, want in zip(found, scipy.linalg.expm_frechet(1j * a, 1j * direction)):
        assert got.dtype == dtype
        near(got, want, tolerance)


def test_a_general_matrix(run):
    basis = RNG.normal(size=(4, 4))
    stack = np.stack([basis, basis * [1, 1, 2, 1] @ np.linalg.inv(basis)])
    near(
        run(lambda a: funm(a, fnp.sin))(stack), np.stack(list(map(scipy.linalg.sinm, stack))), 1e-11
    )
    with pytest.raises(LinAlgError, match="independent eigenvectors"):
        run(lambda a: funm(a, fnp.sin))(np.eye(2, k=1))
    assert funm(np.eye(2, k=1), fnp.sin, disp=False)[1] == 1
    assert funm(E, fnp.sin, disp=False)[1] < 1e-14


def test_bad_input():
    with refused(ValueError, "square"):
        funm(np.ones((2, 3)), fnp.sin)
    with refused(ValueError, "element by element"):
        funm(E, lambda x: fnp.ones(3), hermitian=True)


def test_debug_nans_points_here():
    with pytest.raises(FloatingPointError, match="funm"), funcarr.debug_nans():
        grad(lambda a: fnp.linalg.eigh(a)[1].sum())(np.eye(3))
