"""A planned call gives what the first call gave, whatever its numbers are."""

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp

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


def test_a_call_with_several_results_is_not_planned():
    for count in (1, 2, 3):
        (found,) = fnp.where(fnp.arange(4) < count)
        assert found.tolist() == list(range(count))
