"""autograd's differential operators, and the NumPy arrays that they give."""

import pickle

import numpy as onp
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcarr
import funcarr.autograd.numpy as np
from funcarr import autograd as ag
from funcarr.autograd import grad
from funcarr.autograd.extend import vspace
from funcarr.autograd.tracer import getval, isbox
from funcarr.autograd.values import to_numpy

X, V = onp.array([0.5, -1.0, 2.0]), onp.array([1.0, 2.0, 3.0])
A = onp.arange(6.0).reshape(2, 3)


def cubes(x):
    return np.sum(x**3)


def layer(x):
    return np.dot(A, x**2)


@pytest.mark.parametrize(
    ("found", "wanted"),
    [
        (lambda: grad(cubes)(X), 3 * X**2),
        (lambda: grad(lambda a, x: a * cubes(x), argnum=1)(2, X), 6 * X**2),
        (lambda: grad(lambda x, a=1: a * cubes(x))(X, a=2), 6 * X**2),
        (lambda: grad(lambda x: np.sum(x**3, keepdims=True))(X), 3 * X**2),
        (lambda: grad(cubes)(onp.arange(3)), [0, 3, 12]),
        (lambda: grad(lambda x: 1.0)(X), 0 * X),
        (lambda: ag.grad_named(lambda a, x: a * cubes(x), "x")(2, X), 6 * X**2),
        (lambda: ag.elementwise_grad(ag.elementwise_grad(np.sin))(X), -onp.sin(X)),
        (lambda: ag.deriv(np.sin)(X), onp.cos(X)),
        (lambda: ag.jacobian(layer)(X), A * 2 * X),
        (lambda: ag.hessian(cubes)(X), onp.diag(6 * X)),
        (lambda: ag.make_vjp(layer)(X)[0]([1, 2]), [1, 2] @ (A * 2 * X)),
        (lambda: ag.make_jvp(layer)(X)(V)[1], (A * 2 * X) @ V),
        (lambda: ag.make_jvp_reversemode(layer)(X)(V), (A * 2 * X) @ V),
        (lambda: ag.make_hvp(cubes)(X)[0](V), 6 * X * V),
        (lambda: ag.make_ggnvp(layer)(X)(V), (A * 2 * X).T @ (A * 2 * X) @ V),
        (lambda: ag.hessian_vector_product(cubes)(X, V), 6 * X * V),
        (lambda: ag.vector_jacobian_product(layer)(X, V[:2]), V[:2] @ (A * 2 * X)),
        (lambda: grad(ag.checkpoint(cubes))(X), 3 * X**2),
        (lambda: ag.grad_and_aux(lambda x: (cubes(x), [x * 2, "note"]))(X)[1][0], 2 * X),
        (lambda: ag.multigrad_dict(lambda x, *, a=2.0: a * cubes(x))(X)["x"], 6 * X**2),
    ],
)
def test_an_operator_gives_a_writable_numpy_array(found, wanted):
    result = found()
    assert type(result) is onp.ndarray and result.flags.writeable
    assert_allclose(result, wanted)


def test_scalars_are_numpys_and_containers_are_kept():
    f = lambda a, p: np.array([a * p["w"][0] * p["b"]])
    value, (by_p, by_a) = ag.value_and_grad(f, [1, 0])(2.0, {"w": (3.0,), "b": 5.0})
    assert value.shape == (1,) and isinstance(by_a, float)
    assert (by_a, by_p, list(by_p)) == (15, {"w": (10,), "b": 6}, ["w", "b"])


def test_complex_derivatives():
    assert_allclose(ag.holomorphic_grad(np.exp)(1j), onp.exp(1j))
    assert_allclose(grad(lambda z: np.abs(z) ** 2)(1 + 2j), 2 - 4j)


@pytest.mark.parametrize("size", [3, 100_000])
def test_gradients_share_memory_with_nothing(size):
    x, weights = onp.ones(size), funcarr.numpy.ones(size)
    f = grad(lambda a, b: np.sum((a + b) * weights), (0, 1))
    for _ in range(2):
        first, second = f(x, x)
        first += 1
        assert (first[0], second[0], x[0], weights[0]) == (2, 1, 1, 1)
    ag.make_vjp(lambda y: y)(x)[0](weights)[0] = 5
    assert weights[0] == 1


def test_only_an_array_that_nothing_holds_gives_up_its_memory():
    arrays = [funcarr.numpy.ones(100_000) * 2]
    address = arrays[0].buffer.ctypes.data
    assert to_numpy(arrays[0]).ctypes.data != address
    released = to_numpy(arrays.pop())
    assert released.ctypes.data == address


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: grad(np.sin)(X), TypeError, "`jacobian`, `elementwise_grad`"),
        (lambda: grad(np.sin)(1j), TypeError, "holomorphic_grad"),
        (lambda: ag.elementwise_grad(np.sin)(X * 1j), TypeError, "holomorphic_grad"),
        (lambda: grad(np.sin)(1), TypeError, "Write 1.0 for 1"),
        (lambda: grad(np.sin, 1)(1.0), TypeError, "1 positional arguments"),
        (lambda: ag.make_vjp(layer)(X)[0](V), ValueError, r"cotangent has shape \(3,\)"),
        (lambda: ag.make_vjp(lambda x: (x, x))(X)[0]([V]), ValueError, "1 parts"),
    ],
)
def test_bad_input_is_refused(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


def test_it_works_under_funcarrs_transforms():
    assert_allclose(funcarr.jit(funcarr.vmap(grad(cubes)))(A), 3 * A**2)


def test_functions_pickle():
    again = lambda f: pickle.loads(pickle.dumps(f))
    assert_allclose(again(grad(np.sin))(0.0), 1)
    assert_allclose(again(ag.deriv(np.sin))(0.0), 1)
    assert again(np.concatenate) is np.concatenate


def test_a_traced_value_can_be_looked_at():
    def f(x, number):
        assert isbox(x) and not isbox(getval(x))
        assert ag.isinstance(x, np.ndarray) and ag.isinstance(x[0], float)
        assert ag.type(number) is float and ag.type([x]) is ag.list
        assert_array_equal(x._value, X)
        return np.sum(x * getval([x])[0]) * number

    assert_allclose(grad(f, (0, 1))(X, 2.0)[0], 2 * X)


def test_a_vector_space_is_over_the_reals():
    value = {"z": onp.array([1 + 2j, 3j]), "x": [4.0]}
    space = vspace(value)
    coordinates = [space.inner_prod(e, value) for e in space.standard_basis()]
    assert coordinates == [4, 1, 2, 0, 3] and space.size == 5
    assert space.inner_prod(space.ones(), space.add(value, space.scalar_mul(value, 2))) == 30
    assert vspace(space.randn()) == space != vspace(X)
