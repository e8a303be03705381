"""`funcarr.jax.jit` and `install`, as JAX's users meet them."""

import functools
import gc
import pickle
import signal
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcarr.jax as fj

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax
io_callback = pytest.importorskip("jax.experimental").io_callback

X = np.array([0.3, -1.2, 2.0], np.float32)


@pytest.fixture
def installed():
    fj.install()
    yield
    fj.uninstall()


@pytest.fixture(params=["funcarr.jax.jit", "install"])
def jit(request):
    """Either way in. Under `install`, only a program with a loop is sure to be taken."""
    if request.param == "install":
        request.getfixturevalue("installed")
        return jax.jit
    return fj.jit


def cubed(x):
    return lax.fori_loop(0, 2, lambda _, y: y * x, x)


def test_results_are_jaxs_arrays(jit, met):
    def f(x):
        return {"cube": cubed(x), "same": x, "constant": 2, "nothing": None}

    found = jit(f)(X)
    assert all(isinstance(y, jax.Array) for y in jax.tree.leaves(found))
    assert_allclose(found["cube"], X**3, rtol=1e-6)
    assert (found["same"].tolist(), found["constant"], found["nothing"]) == (X.tolist(), 2, None)
    assert met("f") == [("f", None)]


def test_static_arguments(jit, met):
    @functools.partial(jit, static_argnums=1, static_argnames="mode")
    def f(x, count, *, mode):
        return cubed(x[:count]) * {"up": 1, "down": -1}[mode]

    for count, mode, sign in (1, "up", 1), (2, "down", -1), (1, "up", 1):
        assert_allclose(f(X, count, mode=mode), sign * X[:count] ** 3, rtol=1e-6)
    assert met("f") == [("f", None)] * 2
    with pytest.raises(ValueError, match="hashable"):
        f(X, [1], mode="up")


@pytest.mark.parametrize("options", [{"donate_argnums": 0}, {"donate_argnames": ["x"]}])
def test_donated_arguments(jit, options, met):
    def f(x, y):
        return cubed(x[::-1]) + y

    x, y = jnp.arange(10_000.0) % 7, jnp.ones(10_000)
    expected, place = (np.arange(10_000) % 7)[::-1] ** 3 + 1, x.unsafe_buffer_pointer()
    result = jit(f, **options)(x, y)
    assert_array_equal(result, expected)
    assert (x.is_deleted(), y.is_deleted(), result.unsafe_buffer_pointer()) == (True, False, place)
    assert met("f") == [("f", None)]


@pytest.mark.parametrize(
    "options",
    [
        {"inline": True},
        {"keep_unused": True},
        {"compiler_options": {"xla_cpu_enable_fast_math": False}},
    ],
)
def test_other_options(options, met):
    @fj.jit(**options)
    def f(x, unused):
        return -x

    assert_array_equal(f(X, 1), -X)
    assert met() == [("f", None)]


@fj.jit
def doubled(x):
    """Twice `x`."""
    return 2 * x


def test_it_looks_like_its_function():
    class Scaler:
        factor = 3

        @functools.partial(fj.jit, static_argnums=0)
        def apply(self, x):
            return self.factor * x

    assert_array_equal(Scaler().apply(X), 3 * X)
    assert_array_equal(fj.jit(functools.partial(jnp.add, 1))(X), X + 1)
    assert (doubled.__name__, doubled.__doc__) == ("doubled", "Twice `x`.")
    assert pickle.loads(pickle.dumps(doubled)) is doubled


def test_ahead_of_time(met):
    def f(x):
        return -x

    compiled = fj.jit(f).lower(jax.ShapeDtypeStruct((3,), np.float32)).compile()
    gc.collect()
    assert_array_equal(compiled(X), -X)
    assert met() == [("f", None)]
    assert fj.jit(lambda x: x[:2]).eval_shape(X).shape == (2,)
    assert "neg" in str(fj.jit(f).trace(X).jaxpr)


def test_wrapping_again_compiles_nothing_until_the_cache_is_cleared(met):
    def f(x):
        return -x

    fj.jit(f)(X), fj.jit(f)(X)
    assert len(met("f")) == 1
    fj.jit(f).clear_cache()
    fj.jit(f)(X)
    assert len(met("f")) == 2


@pytest.mark.parametrize(
    "transform",
    [jax.grad, lambda f: lambda x: jax.vmap(f)(x[:, None]), jax.jit, fj.jit, jax.hessian],
)
def test_under_jaxs_transforms(transform, met):
    def f(x):
        return jnp.sum(jnp.sin(x) * x)

    assert_allclose(transform(fj.jit(f))(X), transform(f)(X), rtol=1e-5)
    assert met("f")
    assert not any(fallback for _, fallback in met())


def test_weak_types_and_x64(jit):
    f = jit(cubed)
    assert (f(2.0).weak_type, f(X).weak_type, f(np.ones(2)).dtype) == (True, False, np.float32)
    with jax.enable_x64(True):
        assert (f(np.ones(2)).dtype, f(2).dtype, f(0.1)) == (float, int, 0.1 * 0.1 * 0.1)


def test_keys(jit, met):
    def f(key):
        return lax.scan(lambda k, _: tuple(jax.random.split(k)), key, length=3)

    with jax.disable_jit():
        expected = f(jax.random.key(3))
    for found, wanted in zip(jit(f)(jax.random.key(3)), expected):
        assert found.dtype == wanted.dtype
        assert_array_equal(jax.random.key_data(found), jax.random.key_data(wanted))
    assert met("f") == [("f", None)]


def test_callbacks_run_in_order(jit, met, capsys):
    def step(k, x):
        jax.debug.print("step {}", k, ordered=True)
        return io_callback(noted, jax.ShapeDtypeStruct((), x.dtype), x, ordered=True)

    def noted(x):
        print("callback", x)
        return x + 1

    def f(x):
        lax.fori_loop(0, 2, step, x)

    jit(f)(5), jit(f)(7)
    jax.effects_barrier()
    lines = [f"step {k % 2}\ncallback {5 + k}\n" for k in range(4)]
    assert capsys.readouterr().out == "".join(lines)
    assert met("f") == [("f", None)]


def test_a_callback_that_raises(jit, met):
    def refuse(x):
        raise ValueError("it is negative")

    @jit
    def f(x):
        return lax.cond(x < 0, lambda: jax.pure_callback(refuse, x, x), lambda: cubed(x))

    with pytest.raises(jax.errors.JaxRuntimeError, match="ValueError: it is negative"):
        f(np.float32(-1)).block_until_ready()
    assert (f(np.float32(2)), met("f")) == (8, [("f", None)])


def test_debugging_switches(jit):
    f = jit(lambda x: jnp.log(cubed(x)))
    with jax.debug_nans(), pytest.raises(FloatingPointError, match="log"):
        f(X)
    with jax.disable_jit():
        assert jit(lambda x: x if x > 0 else -x)(jnp.float32(-2)) == 2


def test_errors_are_jaxs(jit):
    def branching(x):
        return x if x > 0 else -x

    with pytest.raises(jax.errors.TracerBoolConversionError, match=r"branching at .*test_dispatch"):
        jit(branching)(1.0)
    with pytest.raises(TypeError, match="incompatible shapes"):
        jit(lambda x: x + x[:2])(X)
    with pytest.raises(TypeError, match="abstract array"):
        jit(branching)("text")
    with pytest.raises(TypeError, match="callable"):
        jit(3)
    with pytest.raises(TypeError, match="no_such_option"):
        jit(branching, no_such_option=1)


def test_xla_runs_what_cannot_be_translated(jit, met, opaque_negative):
    def f(x):
        return opaque_negative(cubed(x))

    assert_allclose(jit(f)(X), -(X**3), rtol=1e-6)
    ((_, reason),) = met("f")
    assert "`opaque`" in reason


def test_xla_runs_what_is_sharded(jit, met):
    def f(x):
        return cubed(x)

    x = np.arange(4, dtype=np.float32)
    sharding = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:2], "x"), jax.P("x"))
    for found in jit(f)(jax.device_put(x, sharding)), jit(f, in_shardings=sharding)(x):
        assert (found.tolist(), found.sharding) == ([0, 1, 8, 27], sharding)
    assert_array_equal(jit(f)(x), x**3)
    assert met("f") == [("f", "`jit` is sharded")] * 2 + [("f", None)]
    assert_array_equal(jax.pmap(jit(f))(x.reshape(2, 2)).ravel(), x**3)


def test_results_stay_on_their_device(jit):
    other = jax.devices()[1]
    assert jit(cubed)(jax.device_put(X, other)).devices() == {other}
    assert jnp.negative(jax.device_put(X, other)).devices() == {other}


def test_an_exported_program_holds_no_native_code(jit):
    exported = jax.export.export(jit(cubed))(X)
    assert "funcarr_call" not in exported.mlir_module()
    assert_allclose(exported.call(X), X**3, rtol=1e-6)


def test_subnormal_numbers_are_not_flushed_inside(jit):
    assert_allclose(jit(lambda x: jnp.log(cubed(x)))(np.float32(2**-45)), -135 * np.log(2), 1e-6)


def test_threads(jit, met):
    @jit
    def f(x):
        return cubed(x)

    def work(k):
        return [f(np.full(1 + k % 2, k + n, np.float32))[0].item() for n in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [
            [(k + n) ** 3 for n in range(20)] for k in range(8)
        ]
    assert set(met("f")) == {("f", None)}


def test_nothing_outlives_its_function(jit):
    from funcarr.jax.custom_call import Compiled

    def run():
        data = np.arange(1000, dtype=np.float32)
        f = lambda x: cubed(x) + data
        jit(f)(np.float32(1))
        return weakref.ref(f), max(Compiled.by_number)

    function, number = run()
    for _ in range(4):  # each of JAX's weak caches lets go only after the one before it
        gc.collect()
    assert function() is None
    assert number not in Compiled.by_number


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer")
@pytest.mark.parametrize("steps", [1, 2**31 - 1])
@pytest.mark.parametrize("may_raise", [False, True], ids=["native", "through Python"])
def test_ctrl_c(steps, may_raise):
    @fj.jit
    def f(x, n):
        if may_raise:
            x = lax.cond(n < 0, lambda x: jax.pure_callback(abs, x, x), lambda x: x, x)
        return lax.fori_loop(0, n, lambda _, y: jnp.cos(y), x)

    f(X, 1)
    assert fj.report()[-1].fallback is None

    def keep_calling():
        try:  # the timer repeats, as Python drops a signal that it meets in a finalizer
            signal.setitimer(signal.ITIMER_REAL, 0.002, 5)
            while True:
                f(X, steps)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(20):
            with pytest.raises(KeyboardInterrupt):
                keep_calling()
    finally:
        signal.signal(signal.SIGALRM, before)
    assert_allclose(f(X, 1), np.cos(X), rtol=1e-6)


def test_install_takes_what_has_run_before_and_uninstall_gives_it_back(met):
    f = jax.jit(cubed)
    expected = f(X)
    fj.install(), fj.install()
    try:
        assert_array_equal(f(X), expected)
        assert met() == [("cubed", None)]
    finally:
        fj.uninstall(), fj.uninstall()
    assert_array_equal(f(X), expected)
    assert_array_equal(f(X[:2]), expected[:2])
    assert met() == [("cubed", None)]


def test_loops_outside_jit(installed, met):
    assert lax.while_loop(lambda x: x < 9, lambda x: 2 * x, 1) == 16
    assert lax.scan(lambda c, x: (c + x, None), 0, np.arange(4))[0] == 6
    assert met("while", "scan") == [("while", None), ("scan", None)]
    assert jax.grad(jax.jit(cubed))(2.0) == 12
    assert met("cubed") == [("cubed", None)] * 2


def test_the_report_has_each_program_once_in_order(installed, met, opaque_negative):
    def tiny(x):
        return x + 1

    def refused(x):
        return opaque_negative(cubed(x))

    for f in tiny, cubed, refused, cubed, tiny:
        jax.jit(f)(X)
    (first, is_tiny), second, (third, is_opaque) = met()
    assert (first, second, third) == ("tiny", ("cubed", None), "refused")
    assert "tiny" in is_tiny
    assert "`opaque`" in is_opaque


def test_jaxs_own_functions_give_the_same_before_and_after_they_are_compiled(installed):
    key, x = jax.random.key(0), jnp.asarray(X)
    for call in lambda: x * 3, lambda: jnp.add(1, 2.0), lambda: jax.random.fold_in(key, 1):
        first, *_, last = [call() for _ in range(110)]
        assert (first == last).all()
        assert (jax.typeof(first), first.committed) == (jax.typeof(last), last.committed)


@pytest.mark.parametrize("name", ["pjit._run_python_pjit", "interpreters.mlir._lowerings"])
def test_moved_internals(name, monkeypatch):
    from funcarr.jax import internals

    module, attribute = name.rsplit(".", 1)
    real, before = internals._module, internals.dispatcher()

    def moved(path):  # JAX itself must go on working, so only funcarr's view of it changes
        names = {k: v for k, v in vars(real(path)).items() if (path, k) != (module, attribute)}
        return type("Module", (), names)

    monkeypatch.setattr(internals, "_module", moved)
    with pytest.raises(RuntimeError, match=f"cannot take over.*{attribute}"):
        fj.install()
    assert internals.dispatcher() is before
    fj.uninstall()
    f = lambda key, x: cubed(x) * jax.random.normal(key)
    expected = f(jax.random.key(0), X)
    assert_allclose(fj.jit(f)(jax.random.key(0), X), expected, rtol=1e-5)
    assert_allclose(fj.from_jax(f)(jax.random.key(0), X), expected, rtol=1e-5)
