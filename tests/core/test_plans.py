"""A planned call gives what the first call gave, whatever its numbers are."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr.eager.blocks import BLOCK
from funcarr.eager.borrowing import SMALLEST_BORROWED
from funcarr.eager.plans import planned

X = np.array([[-1.5, 0.0, 2.0], [3.0, -0.25, 0.5]], np.float32)
CALLS = {
    "where": lambda xp, x, c: xp.where(x > 0, x, c),
    "clip": lambda xp, x, c: xp.clip(x, c, 4),
    "stack": lambda xp, x, c: xp.stack([x, x * c, x], axis=1),
    "concatenate": lambda xp, x, c: xp.concatenate((x, x[:1] * c)),
    "einsum": lambda xp, x, c: xp.einsum("ij,kj->ik", x, x * c),
    "broadcast": lambda xp, x, c: x[:, :1] * x[0] - c,
    "conversion": lambda xp, x, c: x.astype(np.int8) * x[0] - c,
}


@pytest.mark.parametrize("name", CALLS)
def test_numbers_are_operands_and_stay_weak(name):
    call, x = CALLS[name], fnp.asarray(X)
    for c in (0.5, 0.5, -0.25, 2.0, 1, 1, 1, 0, 0, 0):
        np.testing.assert_array_equal(np.asarray(call(fnp, x, c)), call(np, X, c), strict=True)
        slope = funcarr.grad(lambda x, c=c: fnp.sum(call(fnp, x, c) ** 2))
        np.testing.assert_array_equal(slope(x), funcarr.jit(slope)(x))


def test_a_zero_keeps_its_sign():
    x = fnp.asarray(X)
    for zero in (0.0, 0.0, 0.0, -0.0):
        assert np.signbit(np.asarray(fnp.where(x > 0, x, zero))[0, 0]) == np.signbit(zero)


def test_a_call_that_needs_values_is_not_planned():
    for count in (1, 2, 3):
        (found,) = fnp.where(fnp.arange(4) < count)
        assert found.tolist() == list(range(count))


def test_arrays_among_the_options_and_several_results():
    @planned(1)
    def scaled(x, *, weights, shift=0.0):
        return {"sum": x * weights[0] + shift, "pair": (x - weights[1], x)}

    x = fnp.asarray(X)
    for w, shift in [(1.0, 0.5), (2.0, 0.5), (3.0, 0.5), (3.0, -0.5)]:
        found = scaled(x, weights=(fnp.float32(w), x), shift=shift)
        assert found["sum"].tolist() == (X * w + shift).tolist()
        assert [y.tolist() for y in found["pair"]] == [(0 * X).tolist(), X.tolist()]
        slope = funcarr.grad(lambda w: scaled(x, weights=(w, x))["sum"].sum())(fnp.float32(w))
        assert slope == X.sum()


def test_an_equivalent_serves_eager_calls_and_the_body_serves_the_rest():
    calls = []

    def in_numpy(x, y, axis):
        calls.append((type(x), type(y), axis))
        return np.max(x * y, axis)

    @planned(2, in_numpy)
    def greatest(x, y, axis):
        return fnp.max(x * y, axis)

    x = fnp.asarray(X)
    assert greatest(x, 2.0, axis=1).tolist() == [4, 6]
    assert calls == [(np.ndarray, float, 1)]
    assert funcarr.jit(lambda x: greatest(x, 2.0, axis=1))(x).tolist() == [4, 6]
    assert funcarr.grad(lambda y: greatest(x, y, 1).sum())(fnp.float32(2)) == 5
    assert greatest(x.astype("bfloat16"), 2.0, axis=1).tolist() == [4, 6]
    with pytest.raises(ValueError, match="axis 2"):
        greatest(x, 2.0, axis=2)
    assert len(calls) == 1


def test_a_plan_made_eagerly_keeps_a_custom_rule():
    double = funcarr.custom_jvp(lambda x: 2 * x)
    double.defjvp(lambda xs, ts: (double(*xs), 7 * xs[0] * ts[0]))
    function, x = planned(1)(lambda x: double(x) + 1), fnp.asarray(1.0)
    assert [function(x) for _ in range(3)] == [3, 3, 3]
    assert funcarr.grad(function)(x) == funcarr.grad(funcarr.grad(function))(x) == 7


@pytest.mark.parametrize("dtype", ["float32", "int16", "complex128", "bfloat16"])
def test_long_chains_run_in_blocks_on_any_layout(dtype):
    def chain(xp, x, row):
        y = x.T * row + x.T
        return xp.where(y != row, y - y[0], y * y)

    rng = np.random.default_rng(0)
    x, row = (fnp.asarray(rng.integers(-5, 5, s), dtype) for s in [(9, BLOCK + 7), (9,)])
    found = planned(2)(lambda x, row: chain(fnp, x, row))(x, row)
    expected = chain(np, np.asarray(x), np.asarray(row))
    np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
    first, shifted = planned(2)(lambda x, row: (chain(fnp, x, row)[0] + row, x.T - row))(x, row)
    np.testing.assert_array_equal(np.asarray(first), expected[0] + np.asarray(row))
    np.testing.assert_array_equal(np.asarray(shifted), np.asarray(x).T - np.asarray(row))


@pytest.mark.parametrize(
    "call", [fnp.negative, fnp.positive, fnp.transpose, lambda x: x + fnp.ones(1)]
)
def test_no_result_shares_memory_with_a_large_numpy_operand(call):
    for _ in range(3):
        x = np.ones(SMALLEST_BORROWED)
        result = call(x)
        before = result.tolist()
        x[:] = 5
        assert result.tolist() == before


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64", "complex64", "bool"])
@pytest.mark.parametrize("name", ["add", "divide", "equal"])
def test_python_numbers_beside_other_dtypes(dtype, name):
    x = np.array([0, 1, 100]).astype(dtype)
    for number in [3, 3, 3, 127, 2.5, 2.5, 2.5]:
        for order in (1, -1):
            found = getattr(fnp, name)(*[fnp.asarray(x), number][::order])
            with np.errstate(all="ignore"):
                expected = getattr(np, name)(*[x, number][::order])
            np.testing.assert_array_equal(np.asarray(found), expected, strict=True)
