"""The 32-bit mode and `checks(False)`, with sparse arrays, solvers and mixed operands."""

import numpy
import pytest
import scipy.sparse

import funcarr
import funcarr.numpy as np
from funcarr import checks, enable_x64, grad, jit, lax
from funcarr.scipy import sparse
from funcarr.scipy.integrate import odeint, solve_ivp
from funcarr.scipy.linalg import funm
from funcarr.scipy.sparse.linalg import eigsh, spsolve
from tests.checks import close

SCIPYS, VECTOR = scipy.sparse.csr_array([[2.0, 1.0], [0.0, 4.0]]), numpy.array([1.0, 2.0])
SINGULAR = sparse.csr_array([[1.0, 2.0], [2.0, 4.0]])
both_ways = pytest.mark.parametrize("how", [lambda f: f, jit], ids=["eager", "jit"])


@both_ways
@pytest.mark.parametrize(
    "make",
    [
        lambda: sparse.diags_array([1, -2], offsets=[0, 1], shape=(2, 2)),
        lambda: sparse.csr_array(SCIPYS),
        lambda: sparse.kron(SCIPYS, SCIPYS),
        lambda: sparse.eye_array(2) @ VECTOR,
        lambda: VECTOR @ sparse.eye_array(2),
        lambda: sparse.eye_array(2) * VECTOR,
        lambda: sparse.eye_array(2) / numpy.float64(2),
        lambda: SCIPYS - sparse.eye_array(2),
    ],
)
def test_sparse_arrays_have_32_bits(make, how):
    with enable_x64(False):
        found = how(make)()
    assert found.dtype == "float32"
    close(funcarr.tree.leaves(found)[0], funcarr.tree.leaves(make())[0])


def test_64_bits_by_name_are_kept_inside_pytrees():
    with enable_x64(False):
        matrix = sparse.csr_array(SCIPYS, dtype="float64") * 0.3
        solved = spsolve(matrix, VECTOR)
        start = {"y": np.ones((), "float64")}
        path = odeint(lambda y, t: {"y": -y["y"]}, start, [0, 1], rtol=1e-12, atol=1e-12)
    close(solved, [0.25 / 0.3, 0.5 / 0.3])
    close(path["y"], [1, numpy.exp(-1)], 1e-10)


@both_ways
@pytest.mark.parametrize(
    "fails",
    [
        lambda b: spsolve(SINGULAR, b),
        grad(lambda b: spsolve(SINGULAR, b).sum()),
        lambda b: eigsh(sparse.diags_array([1.0, 2.0, 3.0]), 1, sigma=b[1])[0],
        lambda b: funm(np.array([[1.0, b[0]], [0.0, 1.0]]), np.exp),
    ],
)
def test_unchecked_failures_give_nan(fails, how):
    fails = how(fails)
    with checks(False):
        assert np.isnan(fails(VECTOR)).all()
    with pytest.raises(numpy.linalg.LinAlgError):
        fails(VECTOR)


@both_ways
def test_integers_take_the_float_that_they_meet(how):
    def results(small, whole, half):
        return np.log(small), small / small, whole * half, whole.astype("int16") + half

    with enable_x64(False):
        found = how(results)(np.array([200], "uint8"), np.array([3]), np.array([0.5], "float16"))
    assert [x.dtype for x in found] == ["float32", "float32", "float16", "float16"]
    close(found, ([numpy.log(200)], [1], [1.5], [3.5]), 1e-6)


@both_ways
@pytest.mark.parametrize("f", [np.add, np.maximum, lambda x, y: np.where(x > 0, y, x)])
def test_a_numpy_integer_that_does_not_fit_raises_beside_an_array(f, how):
    with enable_x64(False):
        for large in numpy.array([1, 2**40]), numpy.int64(2**40):
            with pytest.raises(OverflowError, match="1099511627776 does not fit int32"):
                how(lambda x, large=large: f(x, large))(np.arange(2))
        assert how(lambda x: x < numpy.array([2**40]))(np.arange(2)).all()


def test_a_rule_that_is_traced_late_has_32_bits():
    seen, square = [], funcarr.custom_jvp(lambda x: x * x)

    @square.defjvp
    def rule(primals, tangents):
        seen.append(np.ones(2).dtype)
        return square(*primals), 2 * primals[0] * tangents[0]

    with enable_x64(False):
        close(grad(grad(grad(jit(lambda x: square(x) ** 2))))(1.0), 24)
    assert len(seen) > 1
    assert set(seen) == {numpy.dtype("float32")}


def test_an_event_is_differentiated_in_32_bits():
    def time_to_halve(rate):
        halved = lambda t, y: y[0] - 0.5
        halved.terminal = True
        slope = lambda t, y: -rate * y
        return solve_ivp(slope, (0, 9), [1.0], t_eval=[], events=halved, rtol=1e-6).t_events[0][0]

    with enable_x64(False):
        found = jit(grad(time_to_halve))(2.0)
    assert found.dtype == "float32"
    close(found, -numpy.log(2) / 4, 1e-4)


def test_svd_takes_any_algorithm():
    for algorithm in lax.linalg.SvdAlgorithm:
        close(lax.linalg.svd(np.diag(VECTOR), compute_uv=False, algorithm=algorithm), [2, 1])
    with pytest.raises(ValueError, match="algorithm must be one of"):
        lax.linalg.svd(np.eye(2), algorithm="fast")


def test_dense_output_in_32_bits():
    with enable_x64(False):
        for start in [1.0], np.ones(1), np.ones(1, "float64"):
            sol = solve_ivp(lambda t, y: -y, (0, 1), start, dense_output=True, rtol=1e-6).sol
            assert sol(0.5).dtype == np.asarray(start).dtype
            close(sol([0.25, 0.5]), [numpy.exp([-0.25, -0.5])], 1e-5)
            close(grad(lambda t, sol=sol: sol(t)[0])(0.5), -numpy.exp(-0.5), 1e-5)


def test_a_written_integer_that_does_not_fit_32_bits_raises():
    with enable_x64(False), pytest.raises(OverflowError):
        np.arange(3).at[0].set(numpy.int64(2**40))


def test_searches_round_python_floats_in_32_bits(run):
    def searches(x):
        found = np.searchsorted(x, 0.1, "right"), np.digitize(0.1, x), np.isin(x, [0.1])[1]
        return np.stack(found)

    with enable_x64(False):
        for _ in range(3):
            assert run(searches)(np.array([0, 0.1, 1])).tolist() == [2, 2, 1]
