"""`lax` and `ops`, against NumPy and against plain loops."""

import functools
import itertools

import numpy as np
import scipy.linalg
import scipy.signal
import scipy.special

from funcarr import lax
from tests.functions.table import row, uniform

X, Y, CUBE = uniform(3, 4), uniform(3, 4, seed=1), uniform(2, 3, 4)
POSITIVE, WITHIN_ONE = uniform(3, 4, low=0.3, high=3), uniform(3, 4, low=-0.9, high=0.9)
Z = uniform(3, dtype=complex)
INTEGERS, DIVISORS = np.array([[-7, 7, 6], [0, -9, 13]]), np.array([2, -2, 3])
SHIFTS = np.array([0, 3, 40])


def igamma_slope(a, x, step=1e-5):
    return (scipy.special.gammainc(a + step, x) - scipy.special.gammainc(a - step, x)) / (2 * step)


def magnitudes(factors, xp):
    return [xp.abs(x) for x in factors]


def leading_zeros(x):
    return np.array([0 if n < 0 else 16 - int(n).bit_length() for n in x], x.dtype)


def least(x, k):
    return np.sort(x)[:, :k], np.argsort(x, stable=True)[:, :k]


def greatest(x, k):
    return -least(-x, k)[0], least(-x, k)[1]


def unshared(x, w, strides, padding, size):
    patches = np.lib.stride_tricks.sliding_window_view(x, size, 2)
    return np.einsum("ncpk,ockp->nop", patches, w.reshape(len(w), x.shape[1], *size, -1))


def lu_with_order(a):
    order = np.argsort(scipy.linalg.lu(a, p_indices=True)[0])
    return *scipy.linalg.lu_factor(a), order.astype("i4")


def dense_solve(dl, d, du, b):
    return np.linalg.solve(np.diag(dl[1:], -1) + np.diag(d) + np.diag(du[:-1], 1), b)


def same_names(names):
    return {name: getattr(np, name, None) or getattr(scipy.special, name) for name in names.split()}


ELEMENTWISE = [
    ((X,), same_names("abs asinh atan cbrt ceil cos cosh erf erfc exp exp2 expm1 floor sign sin")),
    ((X,), same_names("sinh square tanh") | {"neg": np.negative, "logistic": scipy.special.expit}),
    ((X,), {"bessel_i0e": scipy.special.i0e, "bessel_i1e": scipy.special.i1e}),
    ((POSITIVE,), same_names("digamma log log1p reciprocal sqrt")),
    ((POSITIVE,), {"lgamma": scipy.special.gammaln, "rsqrt": lambda x: x**-0.5}),
    ((POSITIVE + 1,), same_names("acosh")),
    ((WITHIN_ONE,), same_names("acos asin atanh tan") | {"erf_inv": scipy.special.erfinv}),
    ((Z,), same_names("conj imag real sign")),
    ((X, Y[0]), same_names("add atan2") | {"sub": np.subtract, "mul": np.multiply}),
    ((X, Y), {"div": np.divide, "max": np.maximum, "min": np.minimum, "rem": np.fmod}),
    ((X, Y), {"complex": lambda x, y: x + 1j * y}),
    ((POSITIVE, Y), same_names("pow")),
    ((POSITIVE, X + 2.5), {"igamma": scipy.special.gammainc, "igammac": scipy.special.gammaincc}),
    ((INTEGERS, 6), {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}),
    ((INTEGERS, 6), {"gt": np.greater, "ge": np.greater_equal}),
    ((INTEGERS, DIVISORS), same_names("bitwise_and bitwise_or bitwise_xor")),
    ((INTEGERS, DIVISORS), {"div": lambda x, y: (x / y).astype(int), "rem": np.fmod}),
    ((INTEGERS,), same_names("bitwise_not")),
    ((INTEGERS, SHIFTS), {"shift_left": np.left_shift, "shift_right_arithmetic": np.right_shift}),
    (
        (INTEGERS, SHIFTS),
        {"shift_right_logical": lambda x, y: (x.view("u8") >> y.view("u8")).view("i8")},
    ),
]


def correlated(x, w, strides=(1, 1), pads=((0, 0), (0, 0)), gaps=(1, 1), dilations=(1, 1)):
    """One image and one kernel at a time, in the layout NCHW and OIHW."""

    def dilated(v, steps):
        result = np.zeros((*v.shape[:2], *((n - 1) * k + 1 for n, k in zip(v.shape[2:], steps))))
        result[..., :: steps[0], :: steps[1]] = v
        return result

    x, w = np.pad(dilated(x, gaps), [(0, 0), (0, 0), *pads]), dilated(w, dilations)
    y = np.array([[scipy.signal.correlate(image, k, "valid")[0] for k in w] for image in x])
    return y[..., :: strides[0], :: strides[1]]


def in_groups(x, w, axis):
    return np.concatenate(list(map(correlated, np.split(x, 2, axis), np.split(w, 2))), 1)


def features_last(x, w, **options):
    y = correlated(x.transpose(0, 3, 1, 2), w.transpose(3, 2, 0, 1), **options)
    return y.transpose(0, 2, 3, 1)


def windows(x, sizes):
    return np.lib.stride_tricks.sliding_window_view(x, sizes)


def replaced(x, index, value):
    x[index] = value
    return x


def segmented(ufunc, start):
    def reference(x, ids, count, mode=None):
        return np.array([ufunc.reduce(x[ids == k], initial=start) for k in range(count)])

    return reference


def lax_row(name, reference, *args, **kwargs):
    """A row whose reference takes only the arrays among the arguments."""
    on_arrays = lambda *given, **_: reference(*(x for x in given if isinstance(x, np.ndarray)))
    return row(f"lax.{name}", *args, reference=on_arrays, **kwargs)


IMAGES, KERNELS = uniform(2, 4, 6, 5), uniform(6, 4, 3, 2)
IMAGES_LAST, KERNELS_LAST = IMAGES.transpose(0, 2, 3, 1), KERNELS.transpose(2, 3, 1, 0)
PADS, IDS = ((1, 0), (2, 1)), np.array([2, 0, 2])
# Two rows of one column, from `(column, row)`, with the slices as the result's columns.
SLICED, STARTS = ((0,), (1,), (1, 0), (), ()), np.array([[3, 1], [0, 0], [3, 0]])
SCATTERS = {
    "scatter": lambda old, new: new,
    "scatter_add": np.add,
    "scatter_sub": np.subtract,
    "scatter_mul": np.multiply,
    "scatter_min": np.minimum,
    "scatter_max": np.maximum,
}


def slices_at(x, starts):
    return np.stack([x[i : i + 2, j] for j, i in starts], 1)


def with_slices(combine, x, starts, updates):
    for (j, i), update in zip(starts, updates.T):
        x[i : i + 2, j] = combine(x[i : i + 2, j], update)
    return x


AFFINE = lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1])

ROWS = [
    *(
        row(f"lax.{name}", *args, reference=f)
        for args, table in ELEMENTWISE
        for name, f in table.items()
    ),
    row("lax.igamma_grad_a", POSITIVE, X + 2.5, reference=igamma_slope, rtol=1e-7, smooth=False),
    row("lax.polygamma", 2, POSITIVE, reference=scipy.special.polygamma),
    row("lax.is_finite", np.array([1, np.inf, np.nan]), reference=np.isfinite, smooth=False),
    row("lax.nextafter", X, Y, reference=np.nextafter, rtol=1e-17, smooth=False),
    lax_row("population_count", lambda x: np.int8([8, 0, 2]), np.int8([-1, 0, 5])),
    row("lax.betainc", 2, 3, POSITIVE / 4, reference=scipy.special.betainc),
    row("lax.integer_pow", X, 3, reference=np.power),
    lax_row("clamp", lambda x: np.clip(x, -1, 1), -1, X, 1),
    lax_row(
        "round",
        lambda x: np.array([1.0, -3, 0]),
        np.array([0.5, -2.5, 0.49999999999999994]),
        smooth=False,
    ),
    lax_row("round", np.rint, INTEGERS / 2, lax.RoundingMethod.TO_NEAREST_EVEN, smooth=False),
    row("lax.select", X > 0, X, Y, reference=np.where),
    lax_row(
        "select_n", lambda k, *cases: np.choose(k, cases), np.array([0, 2, 1, 2]), X, Y, POSITIVE
    ),
    lax_row("stop_gradient", lambda x: x, X, smooth=False),
    row("lax.convert_element_type", X, np.int8, reference=np.astype),
    lax_row("bitcast_convert_type", lambda x: x.view("u2").reshape(3, 4, 4), X, "u2", smooth=False),
    lax_row(
        "bitcast_convert_type", lambda x: x.view("f4")[:, 0], INTEGERS[:, 1:].astype("u2"), "f4"
    ),
    row("lax.full", (2, 3), np.array(1.5), reference=np.full),
    row("lax.full_like", INTEGERS, 2.5, reference=np.full_like),
    lax_row("iota", lambda: np.arange(4, dtype="f4"), "f4", 4),
    lax_row("broadcasted_iota", lambda: np.indices((2, 3))[1], int, (2, 3), 1),
    lax_row("broadcast", lambda x: np.stack([x, x]), X, (2,)),
    lax_row("broadcast_to_rank", lambda x: x[None], X, 3),
    lax_row(
        "broadcast_in_dim",
        lambda x: np.broadcast_to(x[:, None], (3, 2, 5)),
        X[:, :1],
        (3, 2, 5),
        (0, 2),
    ),
    row("lax.expand_dims", X, (0, -1), reference=np.expand_dims),
    row("lax.squeeze", X[:1], (0,), reference=np.squeeze),
    row("lax.transpose", CUBE, (2, 0, 1), reference=np.transpose),
    lax_row("reshape", lambda x: x.T.reshape(2, 6), X, (2, 6), (1, 0)),
    lax_row("collapse", lambda x: x.reshape(6, 4), CUBE, 0, 2),
    row("lax.rev", CUBE, (0, 2), reference=np.flip),
    row("lax.concatenate", [X, Y[:, :1]], 1, reference=np.concatenate),
    lax_row("split", lambda x: np.split(x, [1], 1), X, (1, 3), 1),
    row("lax.stack", [X, X * 2], -1, reference=np.stack),
    lax_row("unstack", lambda x: tuple(x.T), X, -1),
    lax_row(
        "pad",
        lambda x, v: replaced(np.full((4, 7), v), np.s_[1:, 1:6:2], x[:, 1:]),
        X,
        np.array(9.0),
        [(1, 0, 0), (-1, 1, 1)],
    ),
    lax_row("slice", lambda x: x[1:3, 0:4:2], X, (1, 0), (3, 4), (1, 2)),
    lax_row("slice_in_dim", lambda x: x[:, -3::2], X, -3, None, 2, 1),
    lax_row("index_in_dim", lambda x: x[:, -1], X, -1, 1, False),
    lax_row("dynamic_slice", lambda x, _: x[1:, 1:, 1:3], CUBE, np.array([1, 7, -3]), (1, 2, 2)),
    lax_row("dynamic_slice_in_dim", lambda x, _: x[:, 1:3], X, np.array(1), 2, 1),
    lax_row("dynamic_index_in_dim", lambda x, _: x[2], X, np.array(5), 0, False),
    lax_row(
        "dynamic_update_slice",
        lambda x, v, _: replaced(x, np.s_[:, 1:, 1:3], v),
        CUBE,
        uniform(2, 2, 2),
        np.array([0, 7, -3]),
    ),
    lax_row(
        "dynamic_update_slice_in_dim",
        lambda x, v, _: replaced(x, np.s_[:, 1:3], v),
        X,
        Y[:, :2],
        np.array(1),
        1,
    ),
    lax_row("dynamic_update_index_in_dim", lambda x, v: replaced(x, -1, v), X, Y[0], -1, 0),
    row("lax.dot", X, Y.T, reference=np.dot),
    row("lax.batch_matmul", CUBE, uniform(2, 4, 5), reference=np.matmul),
    lax_row(
        "dot_general",
        functools.partial(np.einsum, "ibk,kjb->bij"),
        CUBE,
        uniform(4, 5, 3),
        (([2], [0]), ([1], [2])),
    ),
    lax_row(
        "dot",
        lambda x, y: x.astype("i4") @ y,
        np.int8([[100, 90]]),
        np.int8([100, 3]),
        preferred_element_type="i4",
    ),
    lax_row(
        "conv",
        lambda x, w: correlated(x, w, (2, 1), ((0, 1), (0, 1))),
        IMAGES,
        KERNELS,
        (2, 1),
        "SAME",
    ),
    row(
        "lax.conv_with_general_padding",
        IMAGES,
        KERNELS,
        (1, 2),
        PADS,
        (2, 1),
        (1, 3),
        reference=correlated,
    ),
    lax_row(
        "conv_general_dilated",
        lambda x, w: features_last(x, w, pads=((1, 1), (1, 0))),
        IMAGES_LAST,
        KERNELS_LAST,
        (1, 1),
        "SAME_LOWER",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    ),
    lax_row(
        "conv_general_dilated",
        lambda x, w: in_groups(x, w, 1),
        IMAGES,
        KERNELS[:, :2],
        (1, 1),
        "VALID",
        feature_group_count=2,
    ),
    lax_row(
        "conv_general_dilated",
        lambda x, w: in_groups(x, w, 0),
        IMAGES,
        KERNELS,
        (1, 1),
        "VALID",
        batch_group_count=2,
    ),
    lax_row(
        "conv",
        lambda x, w: np.correlate(x[0, 0], w[0, 0])[None, None],
        uniform(1, 1, 50),
        uniform(1, 1, 20),
        (1,),
        "VALID",
    ),
    lax_row(
        "conv_transpose",
        lambda x, w: features_last(x, w, pads=((2, 2), (1, 1)), gaps=(2, 2)),
        IMAGES_LAST,
        KERNELS_LAST,
        (2, 2),
        "VALID",
    ),
    lax_row(
        "conv_general_dilated_patches",
        lambda x: correlated(x, np.eye(24).reshape(24, 4, 3, 2)),
        IMAGES,
        (3, 2),
        (1, 1),
        "VALID",
    ),
    row("lax.reduce_sum", CUBE, (2, 0), reference=np.sum),
    row("lax.reduce_prod", CUBE, (1,), reference=np.prod),
    row("lax.reduce_max", CUBE, (1,), reference=np.max),
    row("lax.reduce_min", CUBE, (1,), reference=np.min),
    row("lax.reduce_and", INTEGERS, (0,), reference=np.bitwise_and.reduce),
    row("lax.reduce_or", X > 1, (1,), reference=np.any),
    row("lax.reduce_xor", INTEGERS, (1,), reference=np.bitwise_xor.reduce),
    lax_row("argmax", lambda x: x.argmax(1).astype("i4"), X, 1, "i4"),
    lax_row("argmin", lambda x: x.argmin(0), X, 0, int),
    lax_row("reduce", lambda x: x.sum(1) + 5, X, 5, lax.add, (1,)),
    row(
        "lax.reduce",
        (X, Y),
        (1, 0),
        AFFINE,
        (1,),
        reference=lambda xs, *_: functools.reduce(AFFINE, zip(xs[0].T, xs[1].T)),
    ),
    lax_row(
        "reduce_window",
        lambda x: windows(np.pad(x, ((0, 1), (0, 1)), constant_values=-9), (2, 3))[:, ::2].max(
            (2, 3)
        ),
        X,
        -np.inf,
        lax.max,
        (2, 3),
        (1, 2),
        "SAME",
    ),
    lax_row(
        "reduce_window",
        lambda x: x[:, :2] + x[:, 2:],
        X,
        0,
        lax.add,
        (1, 2),
        window_dilation=(1, 2),
    ),
    lax_row(
        "reduce_window",
        lambda x: windows(x + 1, (2, 2)).prod((2, 3)) - 1,
        X,
        0,
        lambda a, b: a + b + a * b,
        (2, 2),
    ),
    row("lax.cumsum", X, 1, reference=np.cumsum),
    lax_row("cumprod", lambda x: np.cumprod(x[::-1], 0)[::-1], X, reverse=True),
    row("lax.cummax", X, 1, reference=np.maximum.accumulate),
    row("lax.cummin", X, 0, reference=np.minimum.accumulate),
    row("lax.cumlogsumexp", uniform(2, 7) * 500, 1, reference=np.logaddexp.accumulate),
    lax_row(
        "associative_scan",
        lambda x: np.array(list(itertools.accumulate(x[::-1], np.matmul)))[::-1],
        lax.batch_matmul,
        uniform(6, 2, 2),
        True,
    ),
    lax_row("map", lambda x: x.sum(1), lambda x: x.sum(), X),
    lax_row("map", lambda x: x.sum(1), lambda x: x.sum(), uniform(7, 2), batch_size=3),
    row("lax.sort", X, 0, reference=np.sort),
    row(
        "lax.sort",
        (INTEGERS.ravel() % 2, uniform(6)),
        num_keys=2,
        reference=lambda xs, **_: [x[np.lexsort(xs[::-1])] for x in xs],
    ),
    lax_row("sort_key_val", lambda x, y: (np.sort(x), np.take_along_axis(y, x.argsort(), 1)), X, Y),
    lax_row("top_k", lambda x: (-np.sort(-x, 0)[:2], np.argsort(-x, 0)[:2]), X, 2, axis=0),
    lax_row("gather", slices_at, X, STARTS, SLICED, (2, 1)),
    lax_row(
        "gather",
        lambda x, i: np.take_along_axis(x, i, 1)[:, 0],
        X,
        IDS[:, None],
        lax.GatherDimensionNumbers((), (1,), (1,), (0,), (0,)),
        (1, 1),
    ),
    *(
        lax_row(name, functools.partial(with_slices, combine), X, STARTS, uniform(2, 3), SLICED)
        for name, combine in SCATTERS.items()
    ),
    row("lax.zeta", POSITIVE + 1, 2, reference=scipy.special.zeta, smooth=False),
    row("lax.approx_max_k", X, 2, reference=greatest),
    row("lax.approx_min_k", X, 2, reference=least),
    row("lax.approx_min_k", INTEGERS.astype(np.uint8), 2, reference=least),
    lax_row("clz", leading_zeros, np.array([0, 1, 300, -1, 2**14], np.int16)),
    row(
        "lax.conv_general_dilated_local",
        CUBE,
        uniform(5, 6, 3),
        [1],
        "VALID",
        [2],
        reference=unshared,
    ),
    lax_row("fft", lambda x, *_: np.fft.rfft2(x), CUBE, "rfft", (3, 4)),
    lax_row("fft", lambda x, *_: np.fft.irfft(x, 5), Z, lax.FftType.IRFFT, (5,)),
    row("lax.optimization_barrier", {"x": X, "n": INTEGERS}, reference=lambda x: x),
    row(
        "lax.reduce_precision",
        X,
        5,
        10,
        smooth=False,
        reference=lambda x, *_: x.astype(np.float16).astype(float),
    ),
    row("lax.linalg.cholesky", X @ X.T, reference=np.linalg.cholesky),
    row("lax.linalg.eigh", X @ X.T, reference=lambda a: np.linalg.eigh(a)[::-1], then=magnitudes),
    row("lax.linalg.lu", X.T, reference=lu_with_order),
    row("lax.linalg.qr", X, reference=np.linalg.qr, then=magnitudes),
    row("lax.linalg.svd", X, full_matrices=False, reference=np.linalg.svd, then=magnitudes),
    lax_row("linalg.triangular_solve", lambda a, b: b @ np.linalg.inv(np.triu(a)), X @ X.T, Y.T),
    row("lax.linalg.tridiagonal_solve", *uniform(3, 6), uniform(6, 2), reference=dense_solve),
    row("ops.segment_sum", X, IDS, 4, reference=segmented(np.add, 0)),
    row("ops.segment_sum", X, IDS - 1, 2, mode="drop", reference=segmented(np.add, 0)),
    row("ops.segment_prod", X, IDS, 3, reference=segmented(np.multiply, 1)),
    row("ops.segment_max", X, IDS // 2, 2, reference=segmented(np.maximum, -np.inf)),
    row("ops.segment_min", X, IDS, 3, reference=segmented(np.minimum, np.inf), smooth=False),
]

ELSEWHERE = dict.fromkeys(
    ["lax.broadcast_shapes", "lax.conv_dimension_numbers", "lax.padtype_to_pads"], "test_lax.py"
)
ELSEWHERE |= {f"lax.{name}": "test_control_flow.py" for name in lax.control_flow.__all__}
ELSEWHERE |= {f"lax.{name}": "test_named_axes.py" for name in lax.collectives.__all__}
