"""Edge cases, errors and awkward derivatives of sorting, statistics and signals."""

import itertools

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr import grad, jit, vmap
from funcarr.test_util import check_grads
from tests.functions.table import uniform

NAN, INF = np.nan, np.inf
METHODS = [
    "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf",
    "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased",
    "normal_unbiased",
]  # fmt: skip


def same(got, want):
    np.testing.assert_allclose(np.asarray(got), want, rtol=1e-12, atol=1e-13)


def test_sorting_is_stable_in_long_rows_and_for_signed_zeros():
    x = np.random.default_rng(0).choice([0.0, -0.0, 1.0, NAN], 1000)
    same(fnp.argsort(x), np.argsort(x, stable=True))
    same(np.signbit(fnp.sort(x)), np.signbit(np.sort(x, stable=True)))
    same(fnp.argsort(uniform(1000)), np.argsort(uniform(1000)))
    same(fnp.argsort([1, 2, 1, 2], descending=True), [1, 3, 0, 2])


def test_bfloat16_sorts_nan_last():
    x = fnp.asarray([2, NAN, 1, 0], "bfloat16")
    same(fnp.sort(x).astype(float), [0, 1, 2, NAN])


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("kind", [float, complex])
def test_compiled_search_orders_nan_and_ties_as_numpy_does(side, kind):
    values = [-INF, 0.0, 1.0, 1.0, INF, NAN]
    if kind is complex:
        values = [complex(*parts) for parts in itertools.product(values, values)]
    table, values = np.sort(values), np.array(values)
    found = jit(lambda a, v: fnp.searchsorted(a, v, side))(table, values)
    same(found, np.searchsorted(table, values, side))


@pytest.mark.parametrize("method", METHODS)
def test_quantile_methods(method):
    levels = [0, 0.25, 0.3125, 0.4375, 0.5, 1]
    for x in (uniform(8), uniform(5), uniform(1), np.array([3, NAN, 1, 2, NAN, 7])):
        for name in ("quantile", "nanquantile"):
            ours, theirs = (getattr(xp, name)(x, levels, method=method) for xp in (fnp, np))
            same(ours, theirs)


def test_quantiles_beside_infinity():
    same(fnp.quantile([1, 2, INF], [0.5, 0.75, 1]), [2, INF, INF])
    same(grad(fnp.median)(np.array([1, 2, INF])), [0, 1, 0])


def test_a_quantile_has_a_slope_in_its_level_at_both_ends():
    slope = grad(lambda q: fnp.quantile([0.0, 1.0, 4.0], q))
    same([slope(0.0), slope(1.0)], [2, 6])


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "std", "max", "min", "median"])
def test_nan_adds_nothing_to_derivatives(name):
    x = np.array([[1, NAN, 4, 2], [NAN] * 4])
    slopes = grad(lambda x: fnp.nansum(getattr(fnp, f"nan{name}")(x, axis=1)))(x)
    clean = grad(getattr(fnp, name))(np.array([1.0, 4, 2]))
    same(slopes, [np.insert(clean, 1, 0), np.zeros(4)])


def test_nanstd_has_slope_zero_where_it_is_zero():
    same(grad(fnp.nanstd)(np.array([2, NAN, 2])), [0, 0, 0])


def test_nanargmax_never_picks_nan():
    assert fnp.nanargmax([NAN, -INF]) == 1


def test_shapes_that_depend_on_values_work_under_grad():
    x = np.array([3.0, 0.0, 3.0, 1.0, 0.0])
    same(grad(lambda x: fnp.sum(fnp.unique(x) ** 2))(x), [6, 0, 0, 2, 0])
    same(grad(lambda x: fnp.sum(fnp.extract(x > 2, x)))(x), [1, 0, 1, 0, 0])
    same(grad(lambda x: fnp.sum(fnp.trim_zeros(x)))(x), [1, 1, 1, 1, 0])


@pytest.mark.parametrize("function", [fnp.unique, fnp.nonzero, fnp.argwhere, fnp.bincount])
def test_shapes_that_depend_on_values_explain_themselves_under_jit(function):
    with pytest.raises(funcarr.TracerValueError, match=r"without `(size|length)=`"):
        jit(function)(np.arange(3))


def test_size_cuts_and_pads():
    x = [5, 2, 5, 9]
    same(fnp.unique(x, return_counts=True, size=2), [[2, 5], [1, 2]])
    same(fnp.unique(x, return_counts=True, size=4), [[2, 5, 9, 2], [1, 2, 1, 0]])
    same(fnp.nonzero([[0, 1], [0, 0]], size=2, fill_value=(7, 8)), [[0, 7], [1, 8]])
    same(fnp.setdiff1d(x, [2], size=3), [5, 9, 0])
    same(fnp.intersect1d(x, [9], return_indices=True, size=2), [[9, 9], [3, 4], [0, 1]])
    same(fnp.unique([], size=2, fill_value=3), [3, 3])


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_convolution_of_any_lengths(mode):
    for n, m in itertools.product([1, 4, 9, 12], [3, 10, 25]):
        a, v = uniform(n, dtype=complex), uniform(m)
        same(fnp.convolve(a, v, mode), np.convolve(a, v, mode))
        same(fnp.correlate(v, a, mode), np.correlate(v, a, mode))
        check_grads(lambda a, v: fnp.correlate(a, v, mode), (a, v), order=1)


def test_convolution_of_two_long_signals():
    a, v = uniform(5000), uniform(5020)
    np.testing.assert_allclose(fnp.convolve(a, v, "valid"), np.convolve(a, v, "valid"), atol=1e-9)


@pytest.mark.parametrize("size", [3, 12])
def test_an_infinite_tap_reaches_only_the_sums_that_hold_it(size):
    taps = np.append(INF, np.ones(size))
    same(fnp.convolve(np.ones(20), taps), np.convolve(np.ones(20), taps))


def test_interp_at_infinite_values_repeated_knots_and_beyond_the_ends():
    x, knots, values = np.arange(9) / 2, np.arange(5), [1, INF, INF, 2, -INF]
    same(fnp.interp(x, knots, values), np.interp(x, knots, values))
    same(fnp.interp([-1, 3], [0, 1], [0, 2], "extrapolate", "extrapolate"), [-2, 6])
    slopes = grad(lambda x: fnp.sum(fnp.interp(x, [0, 0, 1, 1], [5, 0, 2, 7])))
    same(slopes(np.array([-INF, 0.5, 2])), [0, 2, 0])


def test_roots_without_stripping_gives_nan_for_leading_zeros():
    found = fnp.roots([0, 1, -2, 0], strip_zeros=False)
    same(fnp.sort(found.real), [0, 2, NAN])


def test_piecewise_masks_what_it_does_not_choose():
    root = lambda x: fnp.sum(fnp.piecewise(x, [x > 0], [fnp.sqrt, 0.0]))
    same(grad(root)(np.array([-1.0, 0.0, 4.0])), [0, 0, 0.25])


def test_vectorize_broadcasts_around_core_axes():
    def function(matrix, vector, power):
        return matrix @ vector, fnp.sum(vector**power)

    mapped = fnp.vectorize(function, excluded={2}, signature="(m,n),(n)->(m),()")
    a, b = uniform(4, 1, 2, 3), uniform(5, 3)
    for call in (mapped, jit(mapped, static_argnums=2)):
        product, total = call(a, b, 2)
        same(product, (a @ b[..., None])[..., 0])
        same(total, np.broadcast_to((b * b).sum(-1), (4, 5)))
    same(vmap(fnp.vectorize(lambda x, y: x - y), (0, None))(b, b[0]), b - b[0])
    check_grads(lambda a, b: mapped(a, b, 2), (a, b), order=1)


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        (ValueError, r"q in \[0, 1\]", lambda: jit(fnp.quantile)(uniform(3), 1.5)),
        (ValueError, "all-NaN", lambda: jit(fnp.nanargmin)(np.array([NAN]))),
        (ValueError, "cannot count -2", lambda: fnp.bincount([1, -2], length=3)),
        (ValueError, "monotonically", lambda: fnp.digitize(1, [0, 2, 1])),
        (ValueError, "finite", lambda: fnp.histogram([0, NAN])),
        (ValueError, "out of bounds", lambda: fnp.partition([1, 2], 2)),
        (ValueError, "line up", lambda: fnp.polyadd(uniform(2, 2), uniform(2))),
        (ValueError, "core axis 'n'", lambda: fnp.vectorize(max, signature="(n,n)->()")([[1, 2]])),
        (ValueError, "norm", lambda: fnp.fft.fft([1], norm="unit")),
        (TypeError, "real input", lambda: fnp.fft.rfft([1j])),
        (TypeError, "out=", lambda: fnp.median([1], out=np.zeros(()))),
        (IndexError, "beyond", lambda: fnp.compress([0, 1], [5])),
        (ZeroDivisionError, "sum to zero", lambda: fnp.average([1, 2], weights=[1, -1])),
    ],
)
def test_errors(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


def awkward_rows(dtype):
    rng = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        close = 1 + np.finfo(dtype).eps * np.arange(5)
        pool = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, *close, *-close], dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        pool = np.array([low, low + 1, 0, 1, 2, high - 1, high], dtype)
    plain = rng.uniform(0, 1e4, (30, 101)).astype(dtype)
    mixed = np.where(rng.random(plain.shape) < 0.1, rng.choice(pool, plain.shape), plain)
    return plain, mixed, mixed.T, mixed.ravel(), rng.choice(pool, plain.shape)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8", "u8"])
def test_long_sorts_and_top_k_keep_ties_in_order(dtype):
    for x in awkward_rows(dtype):
        same(fnp.argsort(x), np.argsort(x, stable=True))
        descending = x.shape[-1] - 1 - np.argsort(x[..., ::-1], stable=True)[..., ::-1]
        for k in (0, 1, 7, x.shape[-1]):
            same(funcarr.lax.top_k(x, k)[1], descending[..., :k])


@pytest.mark.parametrize("dtype", ["i1", "u4", "i8"])
def test_compiled_integer_powers_wrap_as_numpy_does(dtype):
    x = np.array([0, 1, 2, 3, -1, -7, 127]).astype(dtype)[:, None]
    y = np.array([0, 1, 5, 31, 32, 64, np.iinfo(dtype).max], dtype)
    same(funcarr.jit(fnp.power)(x, y), x**y)
    same(fnp.power(x, y), x**y)


def test_negative_integer_powers_raise():
    for power in (fnp.power, funcarr.jit(fnp.power)):
        with pytest.raises(ValueError, match="negative integer powers"):
            power(np.array([2, 2]), np.array([1, -1]))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_compiled_convolution_keeps_an_infinite_tap_out_of_the_margins(mode):
    signal, taps = np.arange(1.0, 41), np.array([1, np.inf, *range(10)])
    convolve = funcarr.jit(lambda a, v: fnp.convolve(a, v, mode))
    for v in (taps, np.arange(12.0)):
        same(convolve(signal, v), np.convolve(signal, v, mode))


@pytest.mark.parametrize("axis", [0, 1])
def test_partitions_of_long_rows(run, axis):
    x = np.moveaxis(uniform(3, 1000), 1, axis)
    x[1, 1] = NAN
    y, order = run(lambda x: [f(x, (5, -9), axis) for f in (fnp.partition, fnp.argpartition)])(x)
    for found in (np.asarray(y), np.take_along_axis(x, np.asarray(order), axis)):
        parts = [np.sort(part, axis) for part in np.split(found, [5, 6, -9, -8], axis)]
        same(np.concatenate(parts, axis), np.sort(x, axis))


def test_the_derivative_of_a_partition_follows_its_elements():
    x = uniform(1000)
    y, tangent = funcarr.jvp(lambda x: fnp.partition(x, 300), (x,), (2 * x,))
    same(y, np.asarray(fnp.partition(x, 300)))
    same(tangent, 2 * np.asarray(y))


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("table", [[-np.inf, 0, 1, 1, np.inf], [0, 1, NAN]])
def test_many_searches_of_a_short_table(side, table):
    values = np.resize([NAN, 1, -0.0, np.inf, -np.inf, 0.5, 7], 3000)
    same(fnp.searchsorted(table, values, side), np.searchsorted(table, values, side))


@pytest.mark.parametrize("dtype", ["i1", "i8", "u8"])
def test_compiled_isin_of_integers_near_and_far_apart(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([low, low + 1, low + 20, 0, 3, 50, high - 20, high - 3, high], dtype)
    tables = [range(low + 1, low + 13), range(high - 11, high + 1), [low, high, *range(10)]]
    tables = np.array(tables, dtype)
    wanted = [np.isin(x, members) for members in tables]
    same([jit(fnp.isin)(x, members) for members in tables], wanted)
    same(vmap(fnp.isin, (None, 0))(x, tables), wanted)
