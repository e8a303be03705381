"""Each rule against `jax.jit`, at awkward values.

A table is a function that gives a dict of results, so that many small cases share one compilation.
XLA flushes subnormal numbers to zero and funcarr keeps them, so there are none here.
"""

import contextlib
import functools
import sys
from typing import NamedTuple

import numpy as np
import pytest

import funcarr.jax

jax = pytest.importorskip("jax")
pytest.importorskip("jax.ad_checkpoint")
io_callback = pytest.importorskip("jax.experimental").io_callback
jnp, lax, linalg = jax.numpy, jax.lax, jax.lax.linalg
INF, NAN = np.inf, np.nan


class Table(NamedTuple):
    function: object
    arguments: tuple
    ulps: int
    x64: bool


TABLES, SLOW = {}, set()


def table(inputs, dtypes="float32", slow="", ulps=0):
    """`inputs(dtype)` gives the arguments. With no `ulps`, even the signs of zeros must agree."""

    def register(function):
        for name in f"{dtypes} {slow}".split():
            key, x64 = f"{function.__name__}-{name}", name.endswith(("t64", "128"))
            TABLES[key] = Table(function, inputs(jnp.dtype(name)), ulps, x64)
            SLOW.update([key] * (name in slow.split()))
        return function

    return register


def each(names, *arguments, module=lax):
    """Those that this release of JAX has."""
    found = {name: getattr(module, name, None) for name in names.split()}
    return {name: function(*arguments) for name, function in found.items() if function}


def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = np.array([0, 1, -1, 2, 3, -7, info.bits - 1, info.bits, 100]).astype(dtype)
        return np.concatenate([small, np.array([info.min, info.min + 1, info.max], dtype)])
    if dtype.kind == "c":
        return np.array([0.5 + 2j, 0.5 - 1j, -3 + 0.25j, 1.5j, -0.25 - 0.75j, 2 + 0.5j], dtype)
    values = [0.0, -0.0, 1, -1, 0.5, -0.5, 0.3, 1.5, 2.5, -2.5, 2, -3, 7.3, 50, INF, -INF, NAN]
    return np.array(values, dtype)


def pairs(dtype):
    return tuple(x.ravel() for x in np.meshgrid(awkward(dtype), awkward(dtype)))


def normal(*shapes):
    def draw(rng, shape, dtype):
        x = rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)
        return {"b": x.real > 0, "f": x, "c": x, "V": x}.get(dtype.kind, (9 * x.real).astype(int))

    def inputs(dtype):
        rng = np.random.default_rng(0)
        return tuple(draw(rng, shape, dtype).astype(dtype) for shape in shapes)

    return inputs


@table(pairs, "int32", slow="uint8 int8 int16 uint32 int64 uint64")
def integers(x, y):
    return {
        **each("add sub mul mulhi div rem max min eq ne lt le gt ge", x, y),
        **each("bitwise_and bitwise_or bitwise_xor", x, y),
        **each("shift_left shift_right_arithmetic shift_right_logical", x, y),
        **each("neg sign square bitwise_not clz population_count", x),
        "abs": jnp.abs(x),
        "powers": [lax.integer_pow(x, k) for k in (0, 1, 5)],
        "clamp": lax.clamp(y, x, y[::-1]),
        "floored": jnp.divmod(x, y),
        "casts": [x.astype(t) for t in (bool, "int8", "uint32", "float32", "bfloat16", "float16")],
    }


@table(pairs, "bool")
def booleans(x, y):
    return {
        **each("max min eq ne lt le gt ge bitwise_and bitwise_or bitwise_xor", x, y),
        **each("reduce_and reduce_or reduce_xor reduce_max reduce_min", x.reshape(2, 2), (1,)),
        "product": jnp.outer(x, y) @ y,
        "order": [jnp.argmax(x), jnp.sort(x), lax.top_k(x, 3)],
        "scatters": [getattr(x.at[np.array([0, 0, 3])], k)(y[1:]) for k in ("min", "max")],
    }


@table(pairs, "float32 bfloat16", slow="float16 float64")
def exact_floats(x, y):
    return {
        **each("add sub mul div rem max min eq ne lt le gt ge", x, y),
        **each("neg abs sign square floor ceil is_finite sqrt stop_gradient", x),
        "nextafter": lax.nextafter(jnp.where(x == 0, 1, x), y),
        "round": [lax.round(x, method) for method in lax.RoundingMethod],
        "powers": [lax.integer_pow(x, k) for k in (0, 1, 2, 3, 7, -1, -2)],
        "clamp": lax.clamp(y, x, y[::-1]),
        "clamps": [lax.clamp(y, x, x * 0 + 9), lax.clamp(x * 0 - 9, x, y)],
        **each("reduce_max reduce_min", jnp.stack([x, y]), (0,)),
        **each("cummax cummin", jnp.stack([x, y])),
        "pooled": lax.reduce_window(jnp.stack([x, y]), -INF, lax.max, (2, 1), (1, 1), "SAME"),
        "scatters": [getattr(x.at[np.arange(len(x))], k)(y) for k in ("min", "max")],
        "total_order": [getattr(lax, f"{k}_to_p").bind(x, y) for k in ("eq", "lt", "le")],
        "narrower": [lax.reduce_precision(x * 999, *bits) for bits in [(5, 10), (4, 3), (8, 1)]],
        "casts": [(x * 99).astype(t) for t in (bool, "int8", "uint8", "int32", "uint32")],
        "widened": (x * y).astype("float32"),
        "rounded": (x.astype("float32") / 3).astype("bfloat16").astype("float32"),
        "bits": lax.bitcast_convert_type(x, "uint8"),
        "select": [jnp.where(x < y, x, y), lax.select_n((x > 0) + (y > 0).astype(int), x, y, -x)],
    }


@table(pairs, "float32", slow="bfloat16 float16 float64", ulps=16)
def elementary(x, y):
    return {
        "exp2": lax.exp2(x / 8),
        **each("exp expm1 log log2 log1p logistic rsqrt cbrt exp2m1 log2p1", x),
        **each("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", x),
        **each("sinpi cospi tanpi asinpi acospi atanpi", x),
        **each("pow atan2 atan2pi", x, y),
        **each("fmuladd", x, y, y[::-1]),
        "whole_power": lax.pow(x, jnp.arange(len(x)) % 5 - 2),
    }


@table(pairs, "float32", slow="float64", ulps=200)
def special(x, y):
    """Where an argument is infinite XLA has NaN, and funcarr the limit."""
    s, q = (jnp.where(jnp.isinf(v) | (v == 0), 0, v) for v in (x, y))
    return {
        **each("erf erfc erf_inv lgamma bessel_i0e bessel_i1e", x),
        "digamma": lax.digamma(s),
        "polygamma": lax.polygamma(jnp.arange(len(x), dtype=x.dtype) % 4, q),
        "zeta": lax.zeta(s, q),
    }


@table(normal((70,), (70,)), "float32", slow="float64")
def fused(x, y):
    """The error of a product, which is 0 unless there is only one rounding."""
    z = lax.optimization_barrier(-x * y)
    constants = (jnp.asarray(v, x.dtype) for v in (0.1, 10, -1))
    return {"errors": each("fma", x, y, z), "folded": each("fma", *constants), "product": z}


@table(pairs, "complex64", slow="complex128", ulps=16)
def complex_numbers(x, y):
    return {
        **each("add sub mul div pow max min eq ne", x, y),
        **each("neg abs sign square real imag conj sqrt rsqrt exp log log1p tanh logistic", x),
        **each("reduce_max reduce_min reduce_sum", x.reshape(6, 6).T * y[:6], (0,)),
        "made": lax.complex(x.real, y.imag),
        "cummax": lax.cummax(x * y),
        "sort": jnp.sort(x),
    }


@table(lambda dtype: (np.array([INF, complex(-INF, INF), 1e30 + 1e30j], dtype),), "complex64")
def complex_limits(z):
    parts = lambda y: (y.real, y.imag)
    found = {"exp": lax.exp(z[1]), "expm1": lax.expm1(z[0]), "square": lax.square(z[2])}
    return jax.tree.map(parts, found | {"tan": lax.tan(z[0]), "sign": lax.sign(z[0])})


@table(normal((3, 4, 5)), "float32", slow="bool int8 bfloat16 complex64")
def moves(x):
    return {
        "reshape": lax.reshape(x, (20, 3), dimensions=(2, 1, 0)),
        "views": [x.T, x[::-1, 1:, ::2], x[:1].squeeze(0), jnp.broadcast_to(x[0], (2, 4, 5))],
        "joined": [jnp.stack([x, x[::-1]], 1), jnp.concatenate([x, x[:, :0], x], 1)],
        "parted": [jnp.unstack(x, axis=1), jnp.split(x, [1, 1], 2)],
        "tile": jnp.tile(x, (2, 1, 3)),
        "pad": lax.pad(x, x[0, 0, 0], [(1, -1, 0), (-2, 1, 2), (0, 0, 1)]),
        "iota": lax.broadcasted_iota("int8", (2, 3), 1),
        "same": [jnp.copy(x), jax.ad_checkpoint.checkpoint_name(x, "x"), jax.device_put(x)],
        "empty": lax.empty((2, 3), x.dtype).at[0].set(x[0, 0, :3])[0],
    }


def with_indices(dtype):
    return *normal((5, 4), (7, 4))(dtype), np.array([4, -1, 9, 0, 4, -9, 2], "int32")


@table(with_indices, "uint32", slow="float32 bfloat16 int8 float64")
def indexing(x, new, index):
    modes = "clip", "fill", "promise_in_bounds"
    writes = "set add subtract multiply min max" if x.dtype.kind != "V" else "set min max"
    return {
        "reads": [x.at[index].get(mode=mode) for mode in modes],
        "filled": x.at[index, 1].get(mode="fill", fill_value=-1),
        "writes": {k: getattr(x.at[index], k)(new) for k in writes.split()},
        "clipped": x.at[index].set(new, mode="clip"),
        "applied": x.at[index].apply(lambda v: v * 2),
        "along": jnp.take_along_axis(new, index[:, None], 1),
        "slices": [lax.dynamic_slice(x, (index[k], index[1]), (2, 3)) for k in (2, 5)],
        "updates": [lax.dynamic_update_slice(x, new[:2, :3], (index[k], index[6])) for k in (2, 5)],
        "nothing": [x[index[:0]], x.at[index[:0]].set(new[:0])],
    }


@table(lambda dtype: (np.resize(awkward(dtype), (3, 13)),), "float32", slow="int8 bfloat16 float64")
def orders(x):
    return {
        "sort": [jnp.sort(x), jnp.argsort(x, axis=0), lax.sort((x[::-1], x, -x), num_keys=2)],
        "top": [lax.top_k(x, 13), lax.top_k(x[:, ::-1], 2), lax.top_k(x, 0)],
        "positions": [jnp.argmax(x, 1), jnp.argmin(x, 0)],
        "extremes": [x.max(1), x.min(1), lax.cummax(x[:, 1:], 1), lax.cummin(x, 1, reverse=True)],
        "search": jnp.searchsorted(jnp.sort(x[1]), x[0]),
    }


@table(normal((6, 7), (7, 3)), slow="float64", ulps=64)
def sums(x, y):
    half = x.astype("bfloat16")
    whole, small = (x * 99).astype("int32"), (x * 30).astype("int8")
    return {
        **each("reduce_sum reduce_prod", x, (0,)),
        **each("reduce_and reduce_or reduce_xor", whole, (1,)),
        **each("cumsum cumprod cumlogsumexp", x, 1),
        **each("approx_max_k approx_min_k", x, 3),
        "of_nothing": [x[:0].sum(0), x[:0].prod(0), x[:0].max(0, initial=-INF)],
        "from_a_start": lax.reduce(x, x[0, 0], lambda a, b: a + b, (1,)),
        "of_two": lax.reduce(
            (x, whole), (0.0, np.int32(1)), lambda a, b: (a[0] + b[0], a[1] | b[1]), (0,)
        ),
        "products": [x @ y, x[:, :0] @ y[:0], jnp.einsum("ij,ij->i", x, x, precision="highest")],
        "algorithms": lax.dot(half, half.T, precision="BF16_BF16_F32", preferred_element_type="f4"),
        "wider": lax.dot(small, small.T, preferred_element_type="int32"),
        "fourier": [jnp.fft.irfft2(jnp.fft.rfft2(x)), jnp.fft.ifft(jnp.fft.fft(x, 8)[:, :5])],
        "empty_fourier": jnp.fft.fft(x[:, :0]),
        "mapped": jax.vmap(lambda v: v - lax.pmean(v, "rows"), axis_name="rows")(x),
    }


@table(normal((2, 3, 6, 5), (4, 3, 2, 2)), ulps=64)
def windows(x, kernel):
    ties, window = jnp.round(x[0, 0]), ((2, 3), (1, 2), ((1, 0), (2, 1)))
    pool = lambda start, combine, v, *gaps: lax.reduce_window(v, start, combine, *window, *gaps)
    highest = functools.partial(pool, -INF, lax.max)
    return {
        "pools": [pool(0.0, lax.add, ties), highest(ties), pool(INF, lax.min, ties)],
        "from_a_start": pool(1.0, lambda a, b: a + b, ties, (2, 1)),
        "own_function": pool(1.0, lambda a, b: a + b + a * b, ties, (2, 1)),
        "unpadded": lax.reduce_window(ties, 2.0, lax.mul, (2, 2), (2, 1), "VALID"),
        "first_of_ties": jax.grad(lambda v: highest(v).sum())(ties),
        "tangent": jax.jvp(highest, (ties,), (x[1, 1],))[1],
        "convolution": lax.conv_general_dilated(
            x, kernel, (2, 1), [(1, 2), (-1, 0)], (1, 2), (2, 1)
        ),
    }


@table(normal((2, 4, 4), (9, 3)), "float32", slow="float64 complex64", ulps=512)
def solves(a, tall):
    definite, b = a @ a.mT.conj() + jnp.eye(4), a[:, :, :2]
    bands = (a[:, 0], a[:, 1], a[:, 2])
    singular = [band.at[0].set(0) for band in bands]
    return {
        "cholesky": jnp.linalg.cholesky(definite.at[0].multiply(-1)),
        "lu": [linalg.lu(a), linalg.lu(tall), linalg.lu(jnp.zeros_like(a))],
        "permutation": linalg.lu_pivots_to_permutation(linalg.lu(a)[1], 6),
        "solve": jnp.linalg.solve(definite, b),
        "triangular": linalg.triangular_solve(definite, b.mT, transpose_a=True, conjugate_a=True),
        "tridiagonal": [linalg.tridiagonal_solve(*three, b) for three in (bands, singular)],
    }


@table(normal((2, 5, 5), (11, 4)), "float32", slow="float64 complex64 complex128", ulps=512)
def factorisations(a, tall):
    """The signs of vectors agree too. Schur's depend on the build of LAPACK."""
    form, basis = linalg.schur(a)
    eigenvalues = jnp.diagonal(linalg.schur(a, compute_schur_vectors=False)[0], 0, 1, 2)
    packed, weights = jnp.linalg.qr(tall, mode="raw")
    with_nan, svd = a.at[0, 1, 1].set(NAN), linalg.svd
    return {
        "qr": [linalg.qr(a), linalg.qr(tall), linalg.qr(tall.T, pivoting=True)],
        "ormqr": [
            linalg.ormqr(packed.mT, weights, tall, transpose=True),
            linalg.ormqr(packed.mT, weights, tall.T, left=False),
        ],
        "eigh": [linalg.eigh(a), linalg.eigh(a, lower=False, symmetrize_input=False)],
        "svd": [svd(with_nan), svd(tall, full_matrices=False), svd(tall.T, compute_uv=False)],
        "svd_by_qr": svd(tall, algorithm=linalg.SvdAlgorithm.QR, full_matrices=False),
        "eig": [linalg.eig(with_nan), jnp.linalg.eigvals(a)],
        "schur": [basis @ form @ basis.mT.conj(), jnp.tril(form, -2), eigenvalues],
        "hessenberg": [linalg.hessenberg(a[0]), linalg.hessenberg(a[0, :1, :1])],
        "tridiagonal": [linalg.tridiagonal(a), linalg.tridiagonal(a[:, :1, :1], lower=False)],
        "empty": [
            linalg.qr(tall[:, :0]),
            svd(tall[:0]),
            linalg.eigh(a[:0]),
            linalg.eig(a[:, :0, :0]),
        ],
    }


def key_words(dtype):
    """As halves of a complex number, some spell a signalling NaN, and some -0.0."""
    words = [[1, 0x7FF00000, 0, 0x80000000], [5, 6, 0xFFFFFFFF, 0xFFFFFFFF], [0, 42, 0, 42]]
    return (np.array(words, "uint32"),)


def of_keys(words, impl):
    count = jax.random.key_data(jax.random.key(0, impl=impl)).size
    keys = jax.random.wrap_key_data(words[:, :count], impl=impl)
    constant = jax.random.wrap_key_data(key_words(None)[0][0, :count], impl=impl)
    widths = ["uint8", "uint32", "uint64"][: 2 + jax.config.jax_enable_x64]
    return {
        "derived": [jax.random.split(keys[0], 3), jax.random.fold_in(keys[1], 7)],
        "seeded": jax.random.clone(jax.random.key(words[2, 1], impl=impl)),
        "moved": [keys[words[:, 0] % 4], jnp.where(words[:, 0] > 1, keys, constant)],
        "filled": jax.random.key_data(keys.at[words[:, 0]].get(mode="fill")),
        "compared": [keys == constant, keys != keys[::-1]],
        "bits": [jax.random.bits(keys[1], (3, 3), width) for width in widths],
    }


@table(key_words, "uint32", slow="uint64")
def keys(words):
    return {impl: of_keys(words, impl) for impl in ("threefry2x32", "rbg")}


@table(key_words, "", slow="uint32")
def rarer_keys(words):
    found = {}
    for impl in "unsafe_rbg", "threefry4x32", "philox2x32", "philox4x32":
        with contextlib.suppress(ValueError):  # an older JAX lacks some
            found[impl] = of_keys(words, impl)
    return found | {"state": lax.rng_bit_generator(words[1], (5,))}


@table(key_words, "", slow="uint32 uint64", ulps=512)
def draws(words):
    key, random = jax.random.wrap_key_data(words[0, :2]), jax.random
    return {
        "normal": random.normal(key, (9,)),
        "whole": [random.randint(key, (9,), -3, 99), random.permutation(key, 9)],
        "gamma": random.gamma(key, jnp.array([0.1, 3.0])),
        "poisson": random.poisson(key, jnp.array([0.1, 3.0])),
    }


@jax.custom_vjp
def doubled(x):
    return 2 * x


doubled.defvjp(lambda x: (2 * x, None), lambda _, g: (3 * g,))


def with_refs(x):
    total = jax.new_ref(jnp.zeros_like(x))

    def step(k, _):
        total[k] += total[k - 1] + x[k]

    lax.fori_loop(0, len(x), step, None)
    return total[...]


def annotated(x):
    from jax.experimental import xla_metadata

    lax.dce_sink(x)
    x, _ = jax.jit(lambda v, token: (-v, lax.after_all(token)))(x, lax.create_token())
    call = getattr(xla_metadata, "xla_metadata_call", lambda f, note: f)  # since JAX 0.11
    y = call(jnp.sin, note="a")(x * getattr(lax, "stage", float)(2.0))  # JAX 0.10.0 lacks it
    return xla_metadata.set_xla_metadata(y, note="b")


@table(normal((6,)), ulps=16)
def control(x):
    halved = lambda v: lax.while_loop(lambda c: abs(c) > 0.1, lambda c: c / 2, v)
    branches = [jnp.sin, jnp.negative, doubled]
    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return {
        "while": [halved(x[0]), jax.vmap(halved)(x)],
        "scan": lax.scan(lambda c, v: (c * v + x[0], c), 1.0, x, reverse=True),
        "switch": [lax.switch((x[k] * 40).astype(int), branches, x) for k in (0, 1)],
        "platform": lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos),
        "calls": [jax.checkpoint(jax.nn.relu)(x), lax.composite(jnp.sin, "my.sin")(x)],
        "grad": jax.grad(lambda v: (jax.checkpoint(doubled)(v) * v).sum())(x),
        "unrolled": lax.scan(lambda c, v: (c + v, c), 0.0, x, unroll=4),
        "annotated": annotated(x),
        "refs": with_refs(x),
        "callbacks": [jax.pure_callback(np.cumsum, shape, x), io_callback(np.flip, shape, x)],
        "debug": [jax.debug.print("{}", x[0]), jax.debug.callback(np.sum, x)],
    }


def disagreement(ours, theirs, ulps):
    if jax.typeof(ours) != jax.typeof(theirs):
        return f"{jax.typeof(ours)} is not {jax.typeof(theirs)}"
    if jnp.issubdtype(theirs.dtype, jax.dtypes.prng_key):
        ours, theirs = map(jax.random.key_data, (ours, theirs))
    x, y = np.asarray(ours), np.asarray(theirs)
    if not jnp.issubdtype(y.dtype, jnp.inexact):
        same = x == y
    elif ulps:
        info, (x, y) = jnp.finfo(y.dtype), (v.astype(np.result_type(v, "f8")) for v in (x, y))
        same = np.isclose(x, y, ulps * float(info.eps), ulps * float(info.eps), equal_nan=True)
    else:
        same = (x == y) & (np.signbit(x) == np.signbit(y)) if np.isrealobj(x) else x == y
        same |= (x != x) & (y != y)
    return None if same.all() else f"{x[~same]} is not {y[~same]}, at {np.flatnonzero(~same)}"


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in TABLES]
)
def test_answers_are_jaxs(name):
    function, arguments, ulps, x64 = TABLES[name]
    before = len(funcarr.jax.report())
    with jax.enable_x64(x64):
        theirs, ours = (jit(function)(*arguments) for jit in (jax.jit, funcarr.jax.jit))
        assert [record.fallback for record in funcarr.jax.report()[before:]] == [None]
        leaves = zip(jax.tree.leaves_with_path(ours), jax.tree.leaves(theirs), strict=True)
        found = {jax.tree_util.keystr(path): disagreement(x, y, ulps) for (path, x), y in leaves}
    wrong = [f"{path}: {how}" for path, how in found.items() if how]
    assert not wrong, "\n".join(wrong)


def test_the_tables_reach_every_rule(monkeypatch):
    """Of the primitives that this release of JAX has."""
    from jax.extend.core import Primitive

    from funcarr.jax import rules, translation  # noqa: F401  (which fills the table of rules)

    modules = [module for name, module in sys.modules.items() if name.startswith("jax._src.")]
    values = (x for module in modules for x in vars(module).values())
    names = {x.name for x in values if issubclass(type(x), Primitive)}
    unused = {rule: name for name, rule in translation.RULES.items() if name in names}

    def noting(rule, /, *operands, **params):
        unused.pop(rule, None)
        return rule(*operands, **params)

    for name, rule in translation.RULES.items():
        monkeypatch.setitem(translation.RULES, name, functools.partial(noting, rule))
    for name, (function, arguments, _, x64) in TABLES.items():
        if name not in SLOW:
            with jax.enable_x64(x64):
                translation.translated(jax.jit(function).trace(*arguments).jaxpr)
    assert not list(unused.values())
