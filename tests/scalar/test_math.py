"""The generated elementary functions, run as native code."""

import itertools

import numpy as np
import pytest

from funcarr import primitives
from funcarr.backends.cpu.machine import host
from funcarr.backends.llvm.builder import Value
from funcarr.backends.llvm.expressions import Expressions
from funcarr.scalar import math
from funcarr.scalar.expr import Expr
from tests.scalar import accuracy
from tests.scalar.accuracy import FUNCTIONS, anything, between, compiled, sample, singles
from tests.scalar.native import compile_scalar

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


def special_values(dtype, arity=1):
    info = np.finfo(dtype)
    sizes = [
        0,
        info.smallest_subnormal,
        info.tiny,
        0.5,
        1,
        2,
        2.5,
        3,
        1e4,
        info.max,
        np.inf,
        np.nan,
    ]
    values = [sign * size for size in sizes for sign in (1, -1)]
    return list(np.array(list(itertools.product(values, repeat=arity)), dtype).T)


def with_special_values(args):
    return [np.concatenate(x) for x in zip(args, special_values(args[0].dtype, len(args)))]


def assert_same_bits(actual, expected):
    """All NaNs count as one."""
    np.testing.assert_array_equal(actual, expected, strict=True)
    np.testing.assert_array_equal(*(np.signbit(x) & (x == x) for x in (actual, expected)))


@pytest.mark.parametrize("name", ["sigmoid", "sigmoid_slope", "softplus"])
def test_logistic_functions_keep_their_tails_on_numpy(name, dtype):
    args = with_special_values(sample(FUNCTIONS[name].draws, 300, dtype))
    result = getattr(primitives, name).evaluate(*args)
    assert result.dtype == dtype
    assert accuracy.ulps(FUNCTIONS[name], args, result).max() <= (2 if name == "softplus" else 6)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_two_ulp(name, dtype):
    error, args = accuracy.worst(name, dtype, 50_000 if dtype == np.float32 else 400)
    assert error <= 2, args


@pytest.mark.parametrize("name", FUNCTIONS)
def test_special_values(name, dtype):
    args = special_values(dtype, len(sample(FUNCTIONS[name].draws, 1, dtype)))
    actual = compiled(name, *[dtype] * len(args))(*args)
    expected = FUNCTIONS[name].numpy(*(x.astype(float) for x in args)).astype(dtype)
    special = ~np.isfinite(expected) | (expected == 0)
    assert_same_bits(actual[special], expected[special])
    info = np.finfo(dtype)
    np.testing.assert_allclose(actual, expected, 4 * info.eps, info.smallest_subnormal)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_one_lane_gives_the_same_bits(name, dtype):
    args = with_special_values(sample(FUNCTIONS[name].draws, 2000, dtype))
    dtypes = [dtype] * len(args)
    assert_same_bits(compiled(name, *dtypes, lanes=1)(*args), compiled(name, *dtypes)(*args))


def test_representable_results_are_exact(dtype):
    n = np.arange(1, 200, dtype=dtype)
    twos = np.arange(-149, 128, dtype=dtype)
    tens = range(11 if dtype == np.float32 else 23)
    power = compiled("power", dtype, dtype)
    assert_same_bits(power(n, np.full_like(n, 3)), n * n * n)
    assert_same_bits(power(n * n, np.full_like(n, 0.5)), n)
    assert_same_bits(power(np.full_like(twos, 2), twos), np.ldexp(dtype.type(1), twos.astype(int)))
    assert_same_bits(compiled("log2", dtype)(compiled("exp2", dtype)(twos)), twos)
    assert compiled("log10", dtype)([float(10**k) for k in tens]).tolist() == list(tens)
    assert_same_bits(compiled("cbrt", dtype)(n * n * n), n)
    assert_same_bits(compiled("hypot", dtype, dtype)(3 * n, 4 * n), 5 * n)


def test_the_axes_have_the_nearest_angles(dtype):
    right, straight = dtype.type(np.pi / 2), dtype.type(np.pi)
    assert compiled("arcsin", dtype)([1]) == compiled("arctan", dtype)([np.inf]) == right
    assert compiled("arccos", dtype)([0, -1]).tolist() == [right, straight]
    angles = compiled("arctan2", dtype, dtype)([1, 1, 0], [1, 0, -1])
    assert angles.tolist() == [right / 2, right, straight]


@pytest.mark.parametrize("n", [*range(-8, 9), -64, -63, -12, 12, 31, 63, 64])
def test_integer_power(n, dtype):
    def whole_range(*args):
        return np.exp(accuracy.exponents(1 / (n or 1))(*args))

    count = 10_000 if dtype == np.float32 else 100
    (x,) = with_special_values(sample(singles(between(-2, 2), whole_range), count, dtype))
    actual = compile_scalar(lambda x: math.integer_power(x, n), [dtype])(x)
    reference = accuracy.Function(lambda x: x**n, lambda x: x**n, [])
    assert accuracy.ulps(reference, [x], actual).max() <= 2
    assert (np.signbit(actual) == (np.signbit(x) & bool(n % 2)))[x == x].all()
    if n in (-1, 2):
        assert_same_bits(actual, x * x if n == 2 else 1 / x)


@pytest.mark.parametrize("lanes", [1, 8])
@pytest.mark.parametrize("name", ["fmod", "nextafter"])
def test_exact_functions_of_two_floats(name, lanes, dtype):
    def near_multiples(rng, n, dtype):
        y = rng.uniform(0, 3, n).astype(dtype)
        return y * np.rint(2 ** rng.uniform(0, np.finfo(dtype).nmant + 8, n)), y

    def over_subnormals(*args):
        return anything(*args), accuracy.subnormal(*args)

    draws = [*accuracy.pairs(between(-9, 9)), near_multiples, over_subnormals]
    args = with_special_values(sample(draws, 20_000, dtype))
    assert_same_bits(compiled(name, dtype, dtype, lanes=lanes)(*args), getattr(np, name)(*args))


@pytest.mark.parametrize("integer", ["int32", "int64"])
def test_ldexp(dtype, integer):
    (x,) = with_special_values(sample(singles(), 20_000, dtype))
    limit, ends = 3 * np.finfo(dtype).maxexp, np.iinfo(integer)
    ldexp = compiled("ldexp", dtype, np.dtype(integer))
    random = np.random.default_rng(0).integers(-limit, limit, len(x))
    for n in (random, random // 64, *(np.full(len(x), k) for k in (0, ends.min, ends.max))):
        assert_same_bits(ldexp(x, n), np.ldexp(x, n.clip(-limit, limit).astype(np.int32)))


def test_frexp_exponent(dtype):
    (x,) = with_special_values(sample(singles(), 20_000, dtype))
    expected = np.where(np.isfinite(x), np.frexp(x)[1], 0)
    np.testing.assert_array_equal(compiled("frexp_exponent", dtype)(x), expected, strict=True)


def instructions(*functions):
    """The lines emitted for functions of one argument."""
    f = host().module().function("f", "void", ["double"])
    emit = Expressions(f, lambda *_: Value("%p0", "double"))
    for function in functions:
        emit(function(Expr("parameter", np.dtype(float), (), 0)))
    return str(f)


@pytest.mark.parametrize(
    ("first", "second", "most_extra_fmas"),
    [
        (math.sin, math.cos, 0),
        (math.tanh, math.tanh_slope, 6),
        (math.sigmoid, math.sigmoid_slope, 3),
        (math.softplus, math.sigmoid, 2),
    ],
)
def test_relatives_share_their_work(first, second, most_extra_fmas):
    alone, together = instructions(first), instructions(first, second)
    assert together.count("llvm.fma") - alone.count("llvm.fma") <= most_extra_fmas


def test_negative_powers_share_one_division():
    powers = [lambda x, n=n: math.integer_power(x, n) for n in (-1, -2, -6, -13)]
    assert instructions(*powers).count("fdiv") == 1
