"""funcarr's functions under JAX's transforms. JAX's own twin gives the expected values."""

import functools
import gc

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr.jax import from_jax, install, report, to_jax, uninstall
from tests.jax.agreement import agree

jax = pytest.importorskip("jax")
jnp = jax.numpy

X = np.array([0.3, -1.2, 2.0], np.float32)
ROWS = np.stack([X, 2 * X])
DATA = np.linspace(0.5, 1.5, 300).reshape(100, 3)  # of 64 bits, whatever JAX has
close = functools.partial(agree, kind=jax.Array, rtol=1e-4, atol=1e-5)


def density(library):
    def f(x):
        step = lambda c, row: (library.numpy.sin(c * row) + x, None)
        last = library.lax.scan(step, x * DATA[0], DATA[:3])[0]
        return library.numpy.tanh(library.numpy.dot(DATA, last)).mean()

    return f


EXPORTED = to_jax(density(funcarr))
TRANSFORMS = {
    "plain": lambda f: f(X),
    "grad": lambda f: jax.value_and_grad(f)(X),
    "jit of grad": lambda f: jax.jit(jax.grad(f))(X),
    "jacfwd": lambda f: jax.jacfwd(f)(X),
    "hessian": lambda f: jax.jit(jax.hessian(f))(X),
    "grad of grad": lambda f: jax.grad(lambda x: jax.grad(f)(x).sum())(X),
    "vmap of grad": lambda f: jax.vmap(jax.grad(f), 1)(ROWS.T),
    "grad of vmap": lambda f: jax.grad(lambda x: jax.vmap(f)(x).sum())(ROWS),
    "checkpoint": lambda f: jax.jit(jax.grad(jax.checkpoint(f)))(X),
    "scan": lambda f: jax.grad(lambda x: jax.lax.map(f, x).prod())(ROWS),
}


def jitted(transform):
    return lambda f: jax.jit(lambda: transform(f))()


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(name):
    close(TRANSFORMS[name](EXPORTED), jitted(TRANSFORMS[name])(density(jax)))


def test_with_x64():
    with jax.enable_x64(True):
        x = X.astype(float)
        slope = jax.grad(EXPORTED)(x)
        assert slope.dtype == float
        np.testing.assert_allclose(slope, funcarr.grad(density(funcarr))(x), rtol=1e-13)


def test_saved_values_keep_64_bits_without_x64():
    huge = to_jax(lambda x: fnp.log(fnp.exp(x.astype(float) * 300)))
    close(jax.jit(jax.grad(huge))(1.0), np.float32(300))
    turning = to_jax(lambda x: fnp.exp(1j * x.astype(float)).real)
    close(jax.grad(turning)(1.0), -np.sin(np.float32(1)))


def test_it_is_inlined_under_install():
    def descend(x):
        return jax.lax.fori_loop(0, 3, lambda _, x: x - jax.grad(EXPORTED)(x), x)

    expected = descend(X)
    install()
    try:
        close(jax.jit(descend)(X), expected)
    finally:
        uninstall()
    assert (report()[-1].name, report()[-1].fallback) == ("descend", None)


def test_funcarrs_rules_hold():
    masked = to_jax(lambda x: fnp.where(x > 0, fnp.sqrt(x), 0).sum())
    close(jax.grad(masked)(np.float32([4, -1])), np.float32([0.25, 0]))
    clipped = funcarr.custom_vjp(lambda x: x)
    clipped.defvjp(lambda x: (x, None), lambda _, ct: (fnp.clip(ct, -1, 1),))
    close(jax.grad(lambda x: (to_jax(clipped)(x) ** 2).sum())(X), np.clip(2 * X, -1, 1))
    halved = to_jax(lambda x: funcarr.lax.while_loop(lambda y: y > 1, lambda y: y / 2, x))
    close(jax.grad(halved)(5.0), np.float32(1 / 8))


def test_funcarrs_checks_hold():
    with pytest.raises(jax.errors.JaxRuntimeError, match="IndexError"):
        to_jax(lambda x, k: x[k])(X, np.int32(3)).block_until_ready()


def test_effects_happen_once_and_in_order():
    seen = []

    @to_jax
    def noted(x):
        funcarr.debug.callback(lambda x: seen.append(float(x)), x)
        return x * x

    def f(x):
        noted(x + 1)
        jax.debug.callback(lambda: seen.append("JAX"), ordered=True)
        return noted(x)

    for transform, expected in (jax.jit, 4), (jax.grad, 4), (lambda f: jax.jit(jax.hessian(f)), 2):
        seen.clear()
        close(transform(f)(2.0), np.float32(expected))
        jax.effects_barrier()
        assert seen == [3.0, "JAX", 2.0]


def test_pytrees_keywords_and_integers():
    @to_jax
    def f(params, k, *, times, mode):
        assert (times, type(times), mode) == (2, int, "fast")
        return params["x"][k] * params["scale"] * times, {"top": fnp.argmax(params["x"]), "n": None}

    params = {"x": X, "scale": 3.0}
    slopes, aux = jax.grad(f, has_aux=True)(params, jnp.int32(1), times=2, mode="fast")
    close([slopes, aux], [{"x": np.float32([0, 6, 0]), "scale": 2 * X[1]}, np.int32(2)])


def test_keys_arrive_as_their_words():
    draw = to_jax(lambda key: funcarr.random.bits(key, (3,), np.uint32))
    keys = jax.random.split(jax.random.key(1))
    expected = jax.vmap(lambda key: jax.random.bits(key, (3,)))(keys)
    np.testing.assert_array_equal(jax.jit(jax.vmap(draw))(keys), expected)


def test_weak_types():
    with jax.enable_x64(True):
        scaled = to_jax(lambda x, y: x * y)
        assert scaled(X, 2.0).dtype == jax.jit(scaled)(X, 2.0).dtype == np.float32
        assert (scaled(2.0, 3.0) * jnp.asarray(X)).dtype == np.float32


def test_any_byte_order_and_layout():
    close(to_jax(fnp.negative)(ROWS.astype(">f4").T), -ROWS.T)


def test_under_jaxs_debugging_switches():
    with jax.disable_jit():
        close(to_jax(fnp.negative)(X), -X)
    with jax.debug_nans(), pytest.raises(FloatingPointError):
        jax.jit(to_jax(fnp.log))(X)


def test_there_and_back():
    sine = to_jax(from_jax(jnp.sin))
    close(jax.jit(jax.vmap(jax.grad(sine)))(X), np.cos(X))
    cosine = from_jax(to_jax(fnp.cos))
    np.testing.assert_allclose(funcarr.vmap(funcarr.grad(cosine))(X), -np.sin(X), rtol=1e-6)


def test_a_traced_closure_is_refused():
    with pytest.raises(TypeError, match="Pass it as an argument"):
        funcarr.grad(lambda x: to_jax(lambda y: y * x)(1.0))(2.0)


def test_on_several_devices():
    close(jax.pmap(jax.grad(EXPORTED))(ROWS), jax.vmap(jax.grad(EXPORTED))(ROWS))
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "x"), jax.P("x"))
    close(jax.jit(to_jax(fnp.cumsum))(jax.device_put(ROWS, sharding)), np.cumsum(ROWS))
    specs = {"mesh": sharding.mesh, "in_specs": jax.P("x"), "out_specs": jax.P("x")}
    mapped = jax.shard_map(to_jax(fnp.sin), check_vma=False, **specs)
    close(jax.jit(jax.grad(lambda x: mapped(x).sum()))(ROWS), np.cos(ROWS))


def test_no_code_outlives_its_function():
    from funcarr.jax.custom_call import Compiled

    before = set(Compiled.by_number)
    jax.grad(to_jax(lambda x: x * x))(1.0), jax.jit(to_jax(lambda x: x * x))(1.0)
    for _ in range(4):  # each of JAX's weak caches lets go only after the one before it
        gc.collect()
    assert before.issuperset(Compiled.by_number)
