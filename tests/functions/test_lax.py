"""Edges and errors of `lax` and `ops`."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcarr
from funcarr import lax, ops
from funcarr import numpy as fnp
from tests.functions.table import uniform

ALONG = lax.GatherDimensionNumbers(offset_dims=(1,), collapsed_slice_dims=(), start_index_map=(0,))


def test_shape_helpers():
    assert lax.broadcast_shapes((3, 1), (2, 1, 4)) == (2, 3, 4)
    assert lax.padtype_to_pads((6, 5), (3, 4), (2, 1), "SAME") == [(0, 1), (1, 2)]
    specs = lax.conv_dimension_numbers((1,) * 4, (1,) * 4, ("NHWC", "WHIO", "NCHW"))
    assert specs == ((0, 3, 2, 1), (3, 2, 0, 1), (0, 1, 3, 2))


def test_pad_crops_and_spreads():
    for size, low, high, interior in itertools.product([0, 1, 4], [-3, 0, 2], [-2, 1], [0, 2]):
        x = np.arange(size) + 1
        spread = [v for element in x for v in [element, *[9] * interior]][: -interior or None]
        if len(spread) + low + high >= 0:
            padded = [9] * 5 + spread + [9] * 5
            want = padded[5 - low : 5 + len(spread) + high]
            assert_array_equal(lax.pad(x, 9, [(low, high, interior)]), want)


@pytest.mark.parametrize("start", [-9, -2, 1, 4, np.uint64(2**63 + 1), np.int8(-2)])
def test_dynamic_starts_are_clamped(start):
    x, first = np.arange(5), min(max(int(start) + 5 * (int(start) < 0), 0), 3)
    for given in (start, fnp.asarray(start)):
        assert_array_equal(lax.dynamic_slice(x, [given], [2]), [first, first + 1])
        assert lax.dynamic_update_slice(x, [7, 7], [given]).argmax() == first
    assert lax.dynamic_slice(x, [-2], [1], allow_negative_indices=False) == 0


@pytest.mark.parametrize("start", [-1, 3, np.uint64(2**63 + 1)])
def test_slices_that_do_not_fit(run, start):
    x, starts, updates = np.arange(4.0), np.array([[1], [start]], type(start)), np.ones((2, 2))
    read = lambda **options: run(lambda i: lax.gather(x, i, ALONG, [2], **options))(starts)
    write = lambda mode: run(lambda i: lax.scatter_add(x, i, updates, ALONG, mode=mode))(starts)
    assert_array_equal(read(mode="clip")[1], [0, 1] if start < 0 else [2, 3])
    assert_array_equal(read(mode=lax.GatherScatterMode.FILL_OR_DROP), [[1, 2], [np.nan] * 2])
    assert_array_equal(read(fill_value=-1), [[1, 2], [-1, -1]])
    assert_array_equal(write("clip") - x, [1, 2, 1, 0] if start < 0 else [0, 1, 2, 1])
    assert_array_equal(write("drop") - x, [0, 1, 1, 0])
    for call in (read, lambda: write(None)):
        with pytest.raises(IndexError, match="out of bounds"):
            call()


def test_a_dropped_update_has_no_slope():
    total = lambda u: lax.scatter(np.ones(4), [[0], [9]], fnp.sqrt(u), ALONG, mode="drop").sum()
    assert_array_equal(funcarr.grad(total)(np.array([[1.0], [0.0]])), [[0.5], [0]])


@pytest.mark.parametrize("layout", [("NCW", "OIW", "NCW"), ("NWC", "WIO", "CWN")])
@pytest.mark.parametrize("groups", [(1, 1), (2, 1), (1, 2)])
def test_lhs_dilation_is_padding_between_elements(layout, groups):
    lengths = {"N": 2, "C": 2 * groups[0], "O": 4, "I": 2}
    for n, size, stride, dilation in itertools.product([1, 4], [1, 3, 17], [1, 2], [1, 2]):
        shapes = [[lengths.get(c, w) for c in axes] for axes, w in zip(layout, (n, size))]
        x, w = (uniform(*shape) for shape in shapes)
        spread = lax.pad(x, 0, [(0, 0, 2 * (c == "W")) for c in layout[0]])
        window, rest = ([stride], [(-1, 20)]), ([dilation], layout, *groups)
        wanted = lax.conv_general_dilated(spread, w, *window, [1], *rest)
        assert_allclose(lax.conv_general_dilated(x, w, *window, [3], *rest), wanted, atol=1e-12)


@pytest.mark.parametrize("consistent", [False, True])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_conv_transpose_is_the_transpose(padding, consistent):
    for size, stride in itertools.product([1, 2, 3, 4], [1, 2, 3]):
        w, y, layout = uniform(size, 2, 3), uniform(1, 4, 3), ("NHC", "HIO", "NHC")
        x = lax.conv_transpose(
            y, w, [stride], padding, transpose_kernel=True, use_consistent_padding=consistent
        )
        forward = lambda x: lax.conv_general_dilated(x, w, [stride], padding, None, None, layout)  # noqa: B023
        assert_allclose(x, funcarr.vjp(forward, x)[1](y)[0], atol=1e-13)


def test_a_kernel_longer_than_the_input_gives_nothing():
    total = lambda x: lax.conv(x, np.ones((1, 1, 5)), [1], "VALID").sum()
    assert_array_equal(funcarr.grad(total)(np.ones((1, 1, 3))), [[[0, 0, 0]]])


def test_pooling_is_one_reduction_however_it_is_spelled():
    for combine in (lax.max, fnp.maximum, lambda a, b: fnp.maximum(b, a)):
        pool = lambda x: lax.reduce_window(x, -np.inf, combine, [2], [2])  # noqa: B023
        assert "reduce_max" in str(funcarr.make_jaxpr(pool)(np.ones(4)))
    slope = funcarr.grad(lambda x: pool(x).sum())(np.array([1.0, 1, 2, 3]))
    assert_array_equal(slope, [0.5, 0.5, 0, 1])


def test_the_gradient_of_a_long_window_is_a_short_program():
    total = lambda x: (lax.reduce_window(x, 0, lax.add, [500]) ** 2).sum()
    assert len(str(funcarr.make_jaxpr(funcarr.grad(total))(np.ones(600))).splitlines()) < 60


def test_associative_scan_of_every_short_length():
    for size in range(10):
        x = np.arange(2 * size).reshape(2, size)
        got = lax.associative_scan(lambda a, b: {"x": a["x"] + b["x"]}, {"x": x}, axis=-1)
        assert_array_equal(got["x"], x.cumsum(1))


def test_cumlogsumexp_past_minus_infinity():
    last = lambda x: lax.cumlogsumexp(x)[-1]
    assert_array_equal(funcarr.grad(last)(np.array([-np.inf, -np.inf, 0, 0])), [0, 0, 0.5, 0.5])


def test_top_k_puts_nan_first_and_takes_unsigned_numbers():
    assert_array_equal(lax.top_k([1, np.nan, np.inf], 2)[1], [1, 2])
    assert_array_equal(lax.top_k(np.uint8([0, 255, 3]), 3)[0], [255, 3, 0])
    assert lax.top_k([1, 2], 0)[0].shape == (0,)


def test_segments():
    assert_array_equal(ops.segment_sum([1, 2, 3], [2, 0, 2]), [2, 0, 4])
    assert_array_equal(ops.segment_sum([1, 2, 3], [-1, 0, 5], 2, mode="clip"), [3, 3])
    for run in (ops.segment_sum, funcarr.jit(ops.segment_sum, static_argnums=2)):
        with pytest.raises(IndexError, match="segment id -1"):
            run(np.ones(2), np.array([0, -1]), 2)
    with pytest.raises(funcarr.TracerValueError, match="num_segments"):
        funcarr.jit(ops.segment_sum)(np.ones(2), np.array([0, 1]))
    dropping = lambda x: ops.segment_sum(fnp.sqrt(x), [0, 9], 1, mode="drop").sum()
    assert_array_equal(funcarr.grad(dropping)(np.array([1.0, -1])), [0.5, 0])


X = np.ones((2, 3, 4))


@pytest.mark.parametrize(
    ("kind", "message", "call"),
    [
        (IndexError, "no slice", lambda: lax.slice_in_dim(X, 0, 3)),
        (IndexError, "no slice", lambda: lax.index_in_dim(X, 2)),
        (ValueError, "does not fit", lambda: lax.dynamic_slice(X, [0, 0, 0], [3, 1, 1])),
        (TypeError, "one integer", lambda: lax.dynamic_slice_in_dim(X, 0.5, 1)),
        (TypeError, "fractions", lambda: lax.dynamic_update_slice([1, 2], [0.5], [0])),
        (TypeError, "real", lambda: lax.dynamic_update_slice([1.0, 2.0], [1j], [0])),
        (TypeError, "integers", lambda: lax.gather([1, 2], [[0.0]], ALONG, [1])),
        (ValueError, "dimension numbers", lambda: lax.gather([1, 2], [[0, 0]], ALONG, [1])),
        (ValueError, "slices of shape", lambda: lax.gather([1, 2], [[0]], ALONG, [3])),
        (ValueError, "the updates", lambda: lax.scatter([1, 2], [[0]], [[1], [2]], ALONG)),
        (ValueError, "mode", lambda: lax.scatter([1, 2], [[0]], [[1]], ALONG, mode="wrap")),
        (ValueError, "cannot pad", lambda: lax.pad([1], 0, [(-2, 0, 0)])),
        (ValueError, "pair up", lambda: lax.dot(X[0], X[0])),
        (ValueError, "not a precision", lambda: lax.dot(X[0], X[0].T, precision="best")),
        (ValueError, "3 features", lambda: lax.conv(X, X[:, :2], [1], "SAME")),
        (ValueError, "window_strides", lambda: lax.conv(X, X, [0], "SAME")),
        (ValueError, "padding is", lambda: lax.conv(X, X, [1], "FULL")),
        (ValueError, "layout", lambda: lax.conv_dimension_numbers(X.shape, X.shape, ["NCW"] * 3)),
        (ValueError, "top 5", lambda: lax.top_k(X, 5)),
        (TypeError, "integers", lambda: ops.segment_sum([1], [0.0], 1)),
    ],
)
def test_refusals(kind, message, call):
    with pytest.raises(kind, match=message):
        call()


@pytest.mark.parametrize("left", [False, True])
def test_triangular_solve_with_every_option(left):
    a, b = uniform(2, 3, 3, dtype=complex), uniform(2, 3, 3, seed=1)
    for lower, transposed, conjugated, unit in itertools.product([False, True], repeat=4):
        x = lax.linalg.triangular_solve(
            a, b, left_side=left, lower=lower, transpose_a=transposed, conjugate_a=conjugated,
            unit_diagonal=unit,
        )  # fmt: skip
        read = (np.tril if lower else np.triu)(np.where(np.eye(3) * unit, 1, a))
        read = read.mT if transposed else read
        read = read.conj() if conjugated else read
        assert_allclose(read @ x if left else x @ read, b, 1e-10)


def test_tridiagonal_solve_pivots_and_skips_the_corners():
    dl, d, du = [[np.nan, 1], [0, 0]], [[0, 0], [2, 4]], [[2, np.nan], [0, 0]]
    solve = lambda dl: lax.linalg.tridiagonal_solve(dl, d, du, np.ones((2, 2, 1)))
    assert_array_equal(solve(dl)[..., 0], [[1, 0.5], [0.5, 0.25]])
    assert_array_equal(funcarr.grad(lambda dl: solve(dl).sum())(np.array(dl))[0], [0, -1])
    assert_array_equal(lax.linalg.tridiagonal_solve([0], [2], [0], [[1]]), [[0.5]])
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        lax.linalg.tridiagonal_solve([0, 1], [1, 1], [1, 0], [[1], [1]])


def test_complex_gives_half_precision_slopes():
    slope = funcarr.grad(lambda x: lax.complex(x, x).real)(np.float16(1))
    assert (slope, slope.dtype) == (1, np.float16)


def test_reduce_gives_its_function_only_scalars():
    def add(a, b):
        assert a.shape == b.shape == ()
        return a + b

    assert lax.reduce(np.ones((2, 3)), 10.0, add, [1]).tolist() == [13, 13]
