"""JAX's functions under funcarr's transforms. JAX's own transforms give the expected values."""

import dataclasses
import functools
import pickle

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import lax
from funcarr.jax import from_jax, report
from tests.jax.agreement import agree

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = np.array([0.3, -1.2, 2.0], np.float32)
ROWS = np.stack([X, 2 * X])
close = functools.partial(agree, kind=funcarr.Array, rtol=2e-5, atol=1e-6)


def looped(x):
    return jax.lax.scan(lambda c, k: (jnp.sin(c * k) + x, None), x, jnp.arange(3.0))[0].sum()


TRANSFORMS = {
    "plain": lambda m, f: f(X),
    "jit": lambda m, f: m.jit(f)(X),
    "grad": lambda m, f: m.value_and_grad(f)(X),
    "jvp": lambda m, f: m.jvp(f, (X,), (X,)),
    "jacfwd": lambda m, f: m.jacfwd(f)(X),
    "hessian": lambda m, f: m.jit(m.hessian(f))(X),
    "grad of grad": lambda m, f: m.grad(lambda x: m.grad(f)(x).sum())(X),
    "vmap of grad": lambda m, f: m.vmap(m.grad(f), 1)(ROWS.T),
    "grad of vmap": lambda m, f: m.grad(lambda x: m.vmap(f)(x).sum())(ROWS),
    "checkpoint": lambda m, f: m.grad(m.checkpoint(f))(X),
    "scan": lambda m, f: m.grad(lambda x: m.lax.scan(lambda c, r: (c * f(r), c), x[0, 0], x)[0])(
        ROWS
    ),
    "cond": lambda m, f: m.vmap(m.grad(lambda x: m.lax.cond(x[0] > 0.5, f, lambda x: x[1], x)))(
        ROWS
    ),
    "transposed batch of tangents": lambda m, f: m.linear_transpose(
        m.vmap(lambda t: m.jvp(f, (X,), (t,))[1]), ROWS
    )(X[:2]),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name, imported=from_jax(looped)):  # noqa: B008
    reference = name.startswith("transposed") and (X[:2, None] * jax.grad(looped)(X),)
    close(TRANSFORMS[name](funcarr, imported), reference or TRANSFORMS[name](jax, looped))


@jax.custom_vjp
def clipped(x):
    return x


clipped.defvjp(lambda x: (x, None), lambda _, ct: (jnp.clip(ct, -1, 1),))


def test_a_backward_rule_is_kept(run):
    f = from_jax(lambda x: (clipped(x) ** 2).sum())
    close(run(funcarr.grad(f))(X), np.clip(2 * X, -1, 1))
    close(run(funcarr.grad(lambda x: funcarr.vmap(f)(x).sum()))(ROWS), np.clip(2 * ROWS, -1, 1))
    close(run(funcarr.hessian(f))(X), np.diag(np.float32([2, 0, 0])))
    first = funcarr.grad(lambda x: from_jax(clipped)(x)[0] * 5)
    close(run(first)(X), np.float32([1, 0, 0]))
    with pytest.raises(TypeError, match="forward-mode"):
        run(funcarr.jacfwd(f))(X)


def test_a_forward_rule_is_kept(run):
    rounded = jax.custom_jvp(lambda x: jnp.round(x))
    rounded.defjvp(lambda xs, ts: (rounded(*xs), 3 * ts[0]))
    close(run(funcarr.grad(lambda x: from_jax(rounded)(x).sum()))(X), np.float32([3, 3, 3]))


def test_a_batching_rule_is_kept():
    f = jax.custom_batching.custom_vmap(lambda x: x)
    f.def_vmap(lambda size, batched, x: (x * size, True))
    close(funcarr.vmap(from_jax(f))(X), 3 * X)


def test_what_is_not_selected_adds_nothing(run):
    root = from_jax(jnp.sqrt)
    slopes = run(funcarr.grad(lambda x: fnp.where(x > 0, root(x), 0).sum()))(np.float32([4, -1]))
    close(slopes, np.float32([0.25, 0]))
    both = from_jax(lambda x: (2 * x, jnp.sqrt(x)))
    close(run(funcarr.grad(lambda x: both(x)[0]))(np.float32(-1)), np.float32(2))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: jnp.linalg.solve(a, X[:2]),
        lambda a: jnp.linalg.cholesky(a @ a.T)[1],
        lambda a: jnp.linalg.eigvalsh(a + a.T),
        lambda a: jax.nn.softmax(a[jnp.array([1, 1])] @ a)[0],
    ],
)
def test_second_derivatives_of_a_part_of_the_result(function):
    a = np.float32([[2, 1], [0.5, 3]])
    found = funcarr.hessian(lambda a: from_jax(function)(a)[0] ** 2)(a)
    expected = jax.jit(jax.hessian(lambda a: function(a)[0] ** 2))(a)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def test_a_loop_in_an_untaken_branch_does_not_run():
    doubled = from_jax(lambda x: jax.lax.while_loop(lambda y: y < 8, lambda y: 2 * y, x))
    f = funcarr.vmap(lambda x: lax.cond(x > 0, doubled, lambda x: x, x))
    close(f(X), np.float32([9.6, -1.2, 8]))
    close(funcarr.jacfwd(f)(X), np.diag(np.float32([32, 1, 4])))


def test_xla_runs_what_cannot_be_translated(run, opaque_negative):
    def negated_sine(x):
        return opaque_negative(jnp.sin(x))

    f = from_jax(negated_sine)
    close(run(f)(X), -np.sin(X))
    assert (report()[-1].name, "`opaque`" in report()[-1].fallback) == ("negated_sine", True)
    close(run(funcarr.vmap(funcarr.grad(f)))(X), -np.cos(X))


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        funcarr.grad,
        lambda f: funcarr.grad(funcarr.grad(f)),
        lambda f: funcarr.grad(funcarr.checkpoint(f)),
        lambda f: lambda x: (f(x), x)[1],
    ],
)
def test_an_effect_happens_once(run, transform):
    seen = []

    def f(x):
        jax.debug.callback(lambda x: seen.append(float(x)), x, ordered=True)
        return x**3

    result = run(transform(from_jax(f)))(2.0)
    assert seen == [2.0]
    assert result == transform(lambda x: x**3)(2.0)


@jax.tree_util.register_pytree_node_class
class Layer:
    def __init__(self, weight, activation):
        self.weight, self.activation = weight, activation

    def tree_flatten(self):
        return (self.weight, self.activation), None

    @classmethod
    def tree_unflatten(cls, _, children):
        return cls(*children)


@dataclasses.dataclass
class Scale:
    factor: object


def test_pytrees_of_either_library_and_leaves_that_are_no_arrays():
    def model(layer, scale, *, mode, times):
        assert (mode, times, type(times)) == ("train", 2, int)
        return {"y": Layer(layer.activation(layer.weight) * scale.factor * times, None), "n": "two"}

    def loss(weight, scale):
        result = from_jax(model)(Layer(weight, jnp.tanh), scale, mode="train", times=2)
        assert result["n"] == "two"
        return result["y"].weight.sum()

    slope, scale = funcarr.grad(loss, (0, 1))(X, Scale(np.float32(3)))
    close([slope, scale.factor], [6 / np.cosh(X) ** 2, 2 * np.tanh(X).sum()])


def test_integer_operands_and_results(run):
    f = from_jax(lambda x, k: (x[k] ** 2, jnp.argmax(x)))
    slope, position = run(funcarr.grad(f, has_aux=True))(X, np.int64(1))
    close([slope, position], [np.float32([0, -2.4, 0]), np.int32(2)])


def test_keys_cross_as_their_words():
    def draw(key, x):
        first, second = jax.random.split(key)
        return x * jax.random.normal(first, (3,)), second

    expected, second = draw(jax.random.key(7), X)
    for key in jax.random.key(7), funcarr.random.key(7):
        close(from_jax(draw)(key, X), (expected, jax.random.key_data(second)))
    noisy = from_jax(lambda key, x: jax.checkpoint(draw)(key, x)[0].sum())
    close(funcarr.grad(noisy, 1)(jax.random.key(7), X), expected / X)


def test_dtypes_are_jaxs():
    f = from_jax(lambda x, y: x * y)
    assert f(np.ones(2), 2.0).dtype == np.float32
    assert funcarr.grad(lambda x: f(x, 2.0).sum())(np.ones(2)).dtype == np.float64
    with jax.enable_x64(True):
        assert f(np.ones(2), 2.0).dtype == np.float64
        assert f(X, 2.0).dtype == funcarr.jit(f)(X, 2.0).dtype == np.float32
        kept = funcarr.jit(lambda x: f(x, x))
        kept(np.float64(0.1))
    assert funcarr.grad(kept)(np.float64(0.1)) == 0.2


def test_it_is_traced_once_for_each_signature():
    traced = []
    f = from_jax(lambda x, n: traced.append(n) or x * n)
    for x, n in [(X, 1), (2 * X, 1), (X, True), (X[:2], 1), (X, 1)]:
        close(f(x, n), x)
    assert len(traced) == 3


def test_closures():
    weights = jnp.asarray(X)
    close(funcarr.grad(from_jax(lambda x: x @ weights))(X), X)
    with pytest.raises(Exception, match="pass it as an argument"):
        funcarr.grad(lambda x: from_jax(lambda y: y * x)(1.0))(2.0)
    with pytest.raises(TypeError, match="tracer of JAX's"):
        jax.jit(lambda x: from_jax(lambda y: y * x)(1.0))(2.0)


def test_errors_are_jaxs():
    with pytest.raises(jax.errors.TracerBoolConversionError):
        from_jax(lambda x: x if x > 0 else -x)(1.0)


def test_it_pickles():
    close(pickle.loads(pickle.dumps(from_jax(looped)))(X), looped(X))
