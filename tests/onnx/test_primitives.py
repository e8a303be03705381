"""Every primitive is exported rightly or refused by name, and every one can be stored."""

import functools
import itertools

import numpy as np
import onnx
import pytest

import funcarr
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.onnx import from_onnx, to_onnx
from funcarr.onnx.writing.arrays import WRITERS
from funcarr.onnx.writing.formulas import formula_of
from funcarr.primitives import kinds
from tests.onnx.models import assert_close, in_runtime
from tests.onnx.node_cases import operators
from tests.test_primitives import describe, for_each, function, has_jvp, reference, samples

COMPLEX = {
    "absolute", "add", "contract", "divide", "exp", "fft", "ifft", "irfft", "multiply", "rfft",
}  # fmt: skip


def calls_out(primitive):
    return primitive.has_effect or "callback" in primitive.name


def is_exported(primitive):
    is_written = primitive in {*WRITERS, p.searchsorted, p.uninitialized} or formula_of(primitive)
    has_nodes = primitive.onnx or is_written or isinstance(primitive, kinds.Control)
    return has_nodes and not calls_out(primitive)


def through_pairs(f, operands, wanted):
    """The function, operands and results with each complex array as its two parts."""
    split = lambda xs: [(x.real, x.imag) if x.dtype.kind == "c" else x for x in xs]
    join = lambda xs: [p.make_complex(*x) if isinstance(x, tuple) else x for x in xs]
    return lambda *xs: split(f(*join(xs))), split(operands), split(wanted)


@pytest.mark.parametrize("name", ["cbrt", "sigmoid", "sin"])
@pytest.mark.parametrize("portable", [True, False])
def test_a_users_primitive_is_not_taken_for_ours_of_that_name(name, portable):
    twice = funcarr.extend.elementwise(name, lambda x: 2 * x, None, None)
    with pytest.raises(NotImplementedError, match=f"No model can hold {name}"):
        to_onnx(twice, np.ones(3), portable=portable)


def test_a_users_primitive_is_written_as_its_own_formula():
    twice = funcarr.extend.elementwise(
        "cbrt", lambda x: 2 * x, None, None, portable=lambda x: x + x
    )
    x = np.array([1.0, 8.0])
    np.testing.assert_array_equal(in_runtime(to_onnx(twice, x), x), [2 * x])


@for_each()
def test_agrees_in_onnxruntime_or_is_refused_by_name(primitive):
    written = set()
    for operands, params in samples(primitive):
        wanted = reference(primitive, operands, params)
        where, dtypes = describe(operands, params), {x.dtype for x in (*operands, *wanted)}
        f, operands, wanted = through_pairs(function(primitive, params), operands, wanted)
        try:
            model = to_onnx(f, *operands)
        except NotImplementedError as refusal:
            assert primitive.name in str(refusal)
            is_complex = any(dtype.kind == "c" for dtype in dtypes)
            assert not is_exported(primitive) or (is_complex and primitive.name not in COMPLEX)
            continue
        written |= operators(model.graph)
        imported, weights = from_onnx(model)
        assert_close(imported(weights, *funcarr.tree.leaves(operands)), wanted, where)
        if all(dtype.name != "bfloat16" for dtype in dtypes):  # NumPy cannot feed it
            assert_close(in_runtime(model, *operands), wanted, where)
    assert primitive.onnx in {None, *written} or primitive is p.clip  # which needs fixed bounds


@for_each(lambda x: not calls_out(x))
def test_is_stored_exactly(primitive):
    for operands, params in samples(primitive):
        model = to_onnx(function(primitive, params), *operands, portable=False)
        imported, weights = from_onnx(onnx.load_from_string(model.SerializeToString()))
        wanted = reference(primitive, operands, params)
        assert_close(imported(weights, *operands), wanted, describe(operands, params))


def edge_values(dtype):
    if dtype.kind == "f":
        finite = [0.0, 1e-30, 1e-9, 0.3, 1, 1.5, 2, 7, 30, 700, 1e10, 1e30]
        return np.array([*finite, *np.negative(finite), np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    small = np.array([0, 1, 2, 7, 8, 63, 64, -1, -2, -7]).astype(dtype)
    return [*small.tolist(), low, high, high - 1]


@for_each(
    lambda x: (formula_of(x) or x is p.sigmoid) and x not in (p.gate, p.integer_power, p.ldexp)
)
def test_formulas_hold_at_the_edges(primitive):
    count = len(samples(primitive)[0].operands)
    kinds = {s.operands[0].dtype.kind for s in samples(primitive)}
    for dtype in map(np.dtype, ["f8", "i8", "i1", "u4", "u8"]):
        if dtype.kind not in kinds or (primitive is p.power and dtype.kind == "i"):
            continue
        combinations = list(itertools.product(edge_values(dtype), repeat=count))
        operands = np.array(combinations, dtype).T.copy()
        (got,) = in_runtime(to_onnx(primitive, *operands), *operands)
        (want,) = reference(primitive, operands, {})
        if dtype.kind == "f":
            np.testing.assert_allclose(got, want, 1e-12, 1e-300)
        else:
            np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2", "u4", "u8"])
def test_orders_and_casts_at_the_edges(dtype):
    x = np.random.default_rng(0).permutation(np.array(edge_values(np.dtype(dtype)), dtype))

    def f(x):
        ends = x.max(), x.min(), x[::-1].max(), x.argmax(), funcarr.lax.cummax(x)
        return (
            *ends,
            fnp.argsort(x),
            x.astype("i4"),
            x.astype("u8"),
            x[:2].at[fnp.arange(len(x)) % 2].max(x),
        )

    for got, want in zip(in_runtime(to_onnx(f, x), x), f(fnp.asarray(x)), strict=True):
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_exponents_are_exact(dtype):
    limits = np.finfo(dtype)
    powers = np.ldexp(limits.dtype.type(1), np.arange(limits.minexp - limits.nmant, limits.maxexp))
    x = np.concatenate([powers, -np.nextafter(powers, 0), [limits.max]])
    fraction, exponent = in_runtime(to_onnx(fnp.frexp, x), x)
    np.testing.assert_array_equal((fraction, exponent), np.frexp(x))


def test_long_integer_sums_and_products_are_exact():
    x = np.array([2**60 + 1, 3, -5, 2**53 + 2])
    f = lambda x: (x.sum(), x.prod(), x.cumsum(), x @ x, abs(x), fnp.sign(x), x**3)
    assert_close(in_runtime(to_onnx(f, x), x), f(fnp.asarray(x)))


@for_each(lambda x: is_exported(x) and not isinstance(x, kinds.Control) and has_jvp(x))
def test_derivative_survives_standard_nodes(primitive):
    for operands, params in samples(primitive):
        if operands[-1].dtype != float and operands[0].dtype != float:
            continue
        f = function(primitive, params)
        if any(y.dtype.kind == "c" for y in f(*map(fnp.asarray, operands))):
            continue
        imported, weights = from_onnx(to_onnx(f, *operands))
        moving = tuple(k for k, x in enumerate(operands) if x.dtype == float)

        def slopes(g, operands=operands, moving=moving):
            loss = lambda *xs: fnp.sin(g(*map(fnp.asarray, xs))[0].astype(float)).sum()
            return funcarr.grad(loss, moving)(*operands)

        for got, want in zip(slopes(functools.partial(imported, weights)), slopes(f)):
            np.testing.assert_allclose(got, want, 1e-8, 1e-10, err_msg=describe(operands, params))
