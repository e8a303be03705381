"""A Python number takes the precision of the arrays that it meets, traced or not."""

import operator

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import grad, jit, lax
from tests.checks import close, refused

SINGLE = np.array([1, 2, 3], "f4")


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "c8"])
def test_promotion_is_numpys(dtype):
    x = numpy.ones(2, dtype)
    for number in (True, 2, 2.5, 1j, numpy.float64(2), numpy.int64(2)):
        for f in (lambda x, k: x * k, lambda x, k: (k * 2 + k) * x):
            assert f(np.asarray(x), number).dtype == f(x, number).dtype
        assert jit(operator.mul, backend="numpy")(x, number).dtype == (x * number).dtype


def test_arithmetic_on_traced_numbers_stays_weak():
    assert jit(lambda x, k, n: x * (-k / n + abs(k) ** 2 - n % 2))(SINGLE, 0.5, 3).dtype == "f4"


def test_numbers_stay_weak_inside_every_transform(run):
    seen = []

    def f(k):
        seen.append((SINGLE * k).dtype)
        return k

    for transform in (grad, funcarr.jacfwd, jit, lambda f: lambda k: lax.cond(True, f, f, k)):
        run(transform(f))(2.0)
    assert set(seen) == {numpy.dtype("f4")}


def test_python_tangents_take_the_dtype_of_their_value():
    assert [y.dtype for y in funcarr.jvp(np.sin, (SINGLE[0],), (1.0,))] == ["f4", "f4"]
    assert funcarr.vjp(np.sum, SINGLE)[1](1)[0].dtype == "f4"


@pytest.mark.parametrize("zero", [0, 0.0])
def test_a_python_number_as_a_carry_takes_the_bodys_dtype(run, zero):
    def totals(zero):
        return (
            lax.scan(lambda c, x: (c + x, None), zero, SINGLE)[0],
            lax.fori_loop(0, 3, lambda i, c: c + SINGLE[i], zero),
            lax.fori_loop(0, 3, lambda i, c: c + SINGLE[0] * (i + 1), zero),
            lax.while_loop(lambda c: c < 6, lambda c: c + SINGLE[1], zero),
            lax.fori_loop(0, 4, lambda i, c: (c[1], c[1] + SINGLE[1]), (zero, zero))[0],
        )

    found = run(totals)(zero)
    close(found, (6,) * 5)
    assert {x.dtype for x in found} == {numpy.dtype("f4")}


def test_a_python_number_from_a_branch_or_body_takes_the_others_dtype(run):
    assert run(lambda x: lax.cond(x > 0, lambda: 0, lambda: x))(SINGLE[0]).dtype == "f4"
    assert run(lambda x: lax.cond(x > 0, lambda: 1, lambda: 0.5))(SINGLE[0]).dtype == "f8"
    assert run(lambda x: lax.fori_loop(0, 2, lambda i, c: 0.0, x))(SINGLE[0]).dtype == "f4"


def test_an_integer_past_int64_is_still_a_number(run):
    close(run(lambda x, n: x + n)(np.ones(2, "u8"), 2**63), numpy.full(2, 2**63 + 1, "u8"))


def test_an_integer_that_does_not_fit_never_wraps_round(run):
    pixels = np.array([10, 200], "u1")
    with pytest.raises(OverflowError):
        run(lambda x, n: x + n)(pixels, 300)
    with pytest.raises(OverflowError):
        run(lambda n: lax.scan(lambda c, x: (c + x, None), n, pixels)[0])(300)
    with pytest.raises(OverflowError):
        run(lambda x: lax.cond(x > 0, lambda: 300, lambda: x))(pixels[0])
    close(run(lambda x, n: x + n)(pixels, 50), [60, 250])


def test_comparing_with_an_integer_that_does_not_fit(run):
    pixels = np.array([10, 200], "u1")
    close(run(lambda x, n: (x < n, x == n))(pixels, 266), ([True, True], [False, False]))
    close(run(lambda x, n: x > n)(pixels, -1), [True, True])


def test_python_bools_and_comparisons_of_numbers_stay_weak(run):
    def f(x, flag, n):
        return x * (1 - flag), x * ((n > 2) * 0.5), x * divmod(n, 2)[1], x * (flag & (n == 3))

    found = run(f)(SINGLE, True, 3)
    close(found, ([0, 0, 0], [0.5, 1, 1.5], [1, 2, 3], [1, 2, 3]))
    assert {x.dtype for x in found} == {numpy.dtype("f4")}
    close(run(lambda x: lax.fori_loop(0, 3, lambda i, c: c + 0.5 * (i > 0), x))(SINGLE), [2, 3, 4])


def test_a_carry_never_changes_between_bool_and_number(run):
    for start, step in ((0.0, lambda i, c: c > 1), (False, lambda i, c: c + 0.5)):
        with refused(TypeError, "bool[]", "float64[]"):
            run(lambda c, step=step: lax.fori_loop(0, 2, step, c))(start)


def test_an_integer_past_64_bits_is_refused_by_name():
    with refused(OverflowError, "64 bits"):
        jit(np.sin)(10**30)


def test_switch_clips_the_largest_unsigned_index(run):
    close(run(lambda k: lax.switch(k, [lambda: 0, lambda: 1]))(numpy.uint64(2**64 - 1)), 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: (x > 0) + (x > 1),
        lambda x: (x > 0) - True,
        lambda x: -(x > 0),
        lambda x: True + (x > 0),
    ],
)
def test_comparisons_of_python_numbers_count(f):
    close(jit(f)(2.0), f(2.0))
