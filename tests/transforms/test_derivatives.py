"""`grad`, `jvp`, `vjp` and the Jacobians: their options and their refusals."""

import math

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, hessian, jacfwd, jacrev, jit, jvp, lax, value_and_grad, vjp
from tests.checks import close, refused

X = numpy.array([1.0, 2.0, 3.0])
JACOBIANS = pytest.mark.parametrize("jacobian", [jacfwd, jacrev])


def product(a, b, c=1.0):
    return a * b**2 * c


@pytest.mark.parametrize(
    ("argnums", "want"),
    [(0, 9), (1, 12), (-1, 12), ((1,), (12,)), ((1, 0), (12, 9)), ([0, 1], (9, 12))],
)
def test_argnums(run, argnums, want):
    close(run(grad(product, argnums))(2.0, 3.0), want)
    close(run(value_and_grad(product, argnums))(2.0, 3.0), (18, want))


def test_argnums_may_be_numpy_integers():
    close(grad(product, numpy.int64(1))(2.0, 3.0), 12)
    close(grad(product, numpy.arange(2))(2.0, 3.0), (9, 12))


def test_other_arguments_pass_through_untouched():
    f = lambda x, name, *, options: x * len(name) * options["scale"]
    close(grad(f)(1.0, "abc", options={"scale": 2}), 6)


def test_has_aux(run):
    f = lambda x: (x**3, {"twice": 2 * x, "sign": x > 0})
    aux = {"twice": 4, "sign": True}
    close(run(grad(f, has_aux=True))(2.0), (12, aux))
    close(run(value_and_grad(f, has_aux=True))(2.0), ((8, aux), 12))
    close(run(lambda x: jvp(f, (x,), (1.0,), has_aux=True))(2.0), (8, 12, aux))
    close(run(lambda x: vjp(f, x, has_aux=True)[::2])(2.0), (8, aux))
    close(run(jacfwd(f, has_aux=True))(2.0), (12, aux))
    close(run(jacrev(f, has_aux=True))(2.0), (12, aux))
    close(run(hessian(lambda x: f(x), has_aux=True))(3.0), (18, {"twice": 6, "sign": True}))


def test_aux_may_hold_anything_and_keeps_an_outer_derivative():
    assert grad(lambda x: (x, ["text", None, 3]), has_aux=True)(1.0)[1] == ["text", None, 3]
    close(grad(lambda y: grad(lambda x: (x, x * y * y), has_aux=True)(y)[1])(2.0), 12)


def test_gradient_has_the_structure_and_dtypes_of_its_argument(run):
    params = {"w": (X.astype("f4"), None), "b": 2.0, "unused": X.astype("f2")}
    found = run(grad(lambda p: np.sum(p["w"][0] ** 2) * p["b"]))(params)
    close(found, {"w": (4 * X, None), "b": 14, "unused": 0 * X})
    assert list(found) == ["w", "b", "unused"]
    assert [x.dtype for x in (found["w"][0], found["b"], found["unused"])] == ["f4", "f8", "f2"]


def test_constant_identity_and_empty_functions(run):
    close(run(grad(lambda x: 3.0))(X), 0 * X)
    close(run(grad(lambda x: x))(2.0), 1)
    close(run(grad(np.sum))(numpy.zeros((0, 2))), numpy.zeros((0, 2)))
    assert run(grad(lambda p: 1.0))({}) == {}


def test_one_array_passed_twice_or_also_closed_over(run):
    x = np.array(3.0)
    close(run(grad(product, (0, 1)))(x, x), (9, 18))
    close(run(grad(lambda v: v * x))(x), 3)


def test_high_orders(run):
    f = np.sin
    for _ in range(6):
        f = grad(f)
    close(run(f)(0.4), -math.sin(0.4))


def test_complex_convention(run):
    close(run(grad(lambda z: np.abs(z) ** 2))(3 + 4j), 6 - 8j)
    close(run(grad(lambda z: z**3, holomorphic=True))(1 + 2j), 3 * (1 + 2j) ** 2)


def test_jvp_and_vjp_of_pytrees(run):
    f = lambda p, n: {"y": p["a"] * p["b"] * n, "count": n + 1}
    point, direction = {"a": X, "b": 2.0}, {"b": 1.0, "a": numpy.ones(3)}
    close(
        run(lambda p, n: jvp(f, (p, n), (direction, 0)))(point, 3),
        ({"y": 6 * X, "count": 4}, {"y": 6 + 3 * X, "count": 0}),
    )
    pull = lambda p, n: vjp(f, p, n)[1]({"y": X, "count": 0})
    close(run(pull)(point, 3), ({"a": 6 * X, "b": 42}, 0))


def test_pullback_is_reusable_and_can_be_transformed():
    source = X.copy()
    _, pullback = vjp(lambda x: x * x * source, source)
    source[:] = 0
    close(pullback(X), (2 * X**3,))
    close(funcarr.jit(pullback)(X), (2 * X**3,))
    close(funcarr.vmap(pullback)(numpy.eye(3)), (numpy.diag(2 * X**2),))
    close(grad(lambda ct: np.sum(pullback(ct)[0]))(X), 2 * X**2)


@JACOBIANS
def test_jacobian_axes_are_the_results_then_the_arguments(run, jacobian):
    a = numpy.arange(6.0).reshape(2, 3)
    close(run(jacobian(lambda m: m @ X))(a), numpy.einsum("ij,k->ijk", numpy.eye(2), X))
    f = lambda s, p: {"scaled": s * p["v"], "fixed": np.ones(2)}
    want = {
        "scaled": (X, {"v": 2 * numpy.eye(3)}),
        "fixed": (numpy.zeros(2), {"v": numpy.zeros((2, 3))}),
    }
    close(run(jacobian(f, (0, 1)))(2.0, {"v": X}), want)


@JACOBIANS
def test_jacobians_with_nothing_in_them(jacobian):
    assert jacobian(lambda x: np.sum(x) * X)(numpy.zeros(0)).shape == (3, 0)
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3)
    assert jacobian(lambda x: ())(X) == ()
    assert jacobian(lambda x: np.ones(2))({}) == {}


@JACOBIANS
def test_holomorphic_jacobian(jacobian):
    close(jacobian(lambda z: z * z, holomorphic=True)(X * 1j), numpy.diag(2j * X))
    with refused(TypeError, "complex128[3]", "holomorphic=True"):
        jacobian(lambda z: z * z)(X * 1j)


def test_hessian_of_several_arguments(run):
    close(run(hessian(product, (0, 1)))(2.0, 3.0), ((0, 6), (6, 4)))


def test_transformed_functions_keep_their_name_and_docstring():
    for transform in (grad, value_and_grad, jacfwd, hessian, funcarr.vmap, funcarr.jit):
        assert (transform(np.sum).__name__, transform(np.sum).__doc__) == ("sum", np.sum.__doc__)
        with refused(TypeError, "needs a function", "float"):
            transform(1.0)


def test_result_must_be_a_real_scalar(run):
    with refused(TypeError, "scalar", "(3,)", "jacrev"):
        run(grad(np.sin))(X)
    with refused(TypeError, "has_aux"):
        run(grad(lambda x: (x, x)))(1.0)
    with refused(TypeError, "int64"):
        run(grad(np.argmax))(X)
    with refused(TypeError, "complex128", "holomorphic"):
        run(grad(lambda x: x * 1j))(1.0)
    with refused(TypeError, "None"):
        run(grad(lambda x: None))(1.0)
    with refused(TypeError, "str"):
        run(grad(lambda x: "loss"))(1.0)
    with refused(TypeError, "(result, aux)"):
        run(grad(lambda x: x, has_aux=True))(1.0)


@pytest.mark.parametrize("transform", [grad, value_and_grad, jacfwd, jacrev, hessian])
def test_argument_must_be_inexact(run, transform):
    with refused(TypeError, "int64[]", "1.0"):
        run(transform(np.sin))(1)
    with refused(TypeError, "['n']", "bool[3]"):
        run(transform(lambda p: p["x"]))({"x": 1.0, "n": X > 1})


def test_bad_argnums():
    with refused(TypeError, "argnums=2", "2 positional"):
        grad(product, 2)(1.0, 2.0, c=3.0)
    with refused(ValueError, "twice"):
        grad(product, (1, -1))(1.0, 2.0)
    with pytest.raises(TypeError):
        grad(product, 0.5)(1.0, 2.0)


def test_tangents_and_cotangents_must_match():
    with refused(TypeError, "tuples"):
        jvp(np.sin, X, X)
    with refused(TypeError, "structure"):
        jvp(np.add, (X, X), (X,))
    with refused(ValueError, "float64[3]", "float64[2]"):
        jvp(np.sin, (X,), (X[:2],))
    with refused(TypeError, "float64[3]", "float32[3]"):
        vjp(np.sin, X)[1](X.astype("f4"))
    with refused(TypeError, "float64[]", "complex128[]"):
        jvp(np.sin, (1.0,), (1j,))


@pytest.mark.parametrize("tangent", [1, 1.0, 0.5, numpy.int64(1)])
def test_a_tangent_for_an_integer_is_not_dropped_silently(tangent):
    with refused(TypeError, "int64[]", "1.0"):
        jvp(np.sin, (2,), (tangent,))


def test_a_traced_tangent_for_an_integer_is_not_dropped_silently():
    with refused(TypeError, "int64[]"):
        funcarr.jit(lambda x, t: jvp(np.sin, (x,), (t,)))(2, 1)
    close(funcarr.jit(lambda n: jvp(np.multiply, (3.0, n), (1.0, np.zeros_like(n))))(2), (6, 2))


@pytest.mark.parametrize("derivative", [grad, jacrev])
def test_allow_int_gives_zeros_for_integers(run, derivative):
    found = run(derivative(lambda d: d["w"] ** d["n"], allow_int=True))({"w": 2.0, "n": 3})
    close(found, {"w": 12, "n": 0})


def test_a_pullback_goes_in_and_out_of_transforms():
    _, pullback = funcarr.jit(lambda x: vjp(np.sin, x), static_argnums=None)(X)
    close(funcarr.jit(lambda f, ct: f(ct), inline=True)(pullback, X), (X * numpy.cos(X),))
    _, batched = funcarr.vmap(lambda x: vjp(np.sin, x))(X)
    close(funcarr.vmap(lambda f: f(1.0))(batched), (numpy.cos(X),))
    with refused(ValueError, "batched"):
        batched(1.0)


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, w: np.max(x**3),
        lambda x, w: np.min(x * np.exp(w)),
        lambda x, w: lax.cummax(x**-3)[-1],
        lambda x, w: np.zeros(1).at[np.zeros(20, int)].max(x**5)[0],
        lambda x, w: np.sum(np.where(x**3 == np.max(x**3), x, 0)),
    ],
)
def test_the_halves_of_a_pullback_may_run_on_different_back_ends(pick):
    xs, w = numpy.random.default_rng(0).uniform(1, 2, (40, 20)), numpy.linspace(0, 0.1, 20)
    pullback = funcarr.vjp(lambda xs, w: lax.map(lambda x: pick(x, w), xs), xs, w)[1]
    close(jit(pullback)(np.ones(40))[0], pullback(np.ones(40))[0], 1e-10)
