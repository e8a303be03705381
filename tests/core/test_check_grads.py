"""`check_grads` passes right rules and catches wrong ones."""

import dataclasses
import functools

import numpy
import pytest

import funcarr.numpy as np
from funcarr import jvp, lax, vjp
from funcarr import primitives as p
from funcarr.test_util import check_grads, check_jvp, check_vjp

X = numpy.array([0.3, 0.8, 1.4])


def sine_with_slope(slope):
    return dataclasses.replace(p.sin, jvp=(lambda t, y, x: t * slope(x),))


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16"])
def test_right_rules_pass(dtype):
    f = lambda tree, n: {"y": np.sin(tree["x"]) * n, "n": n}
    check_grads(f, ({"x": X.astype(dtype)}, numpy.int8(2)), order=2)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
@pytest.mark.parametrize("factor", [1.001, -1.0, 0.0, numpy.nan])
def test_a_wrong_jvp_is_caught(mode, factor):
    with pytest.raises(AssertionError, match=f"the {mode} derivative"):
        check_grads(sine_with_slope(lambda x: factor * np.cos(x)), (X,), 1, [mode])


def test_a_wrong_second_derivative_is_caught_at_order_two():
    f = sine_with_slope(lambda x: lax.stop_gradient(np.cos(x)))
    check_grads(f, (X,), order=1)
    with pytest.raises(AssertionError, match="fwd of fwd"):
        check_grads(f, (X,), order=2)


def test_a_wrong_transpose_is_caught_in_reverse_mode():
    negate = dataclasses.replace(
        p.negative, jvp=(lambda t, *_: negate(t),), transpose=lambda ct, x: (ct,)
    )
    check_grads(negate, (X,), 1, ["fwd"])
    with pytest.raises(AssertionError, match="rev"):
        check_grads(negate, (X,), 1, ["rev"])


def test_tolerances_can_be_loosened():
    check_grads(sine_with_slope(lambda x: 1.001 * np.cos(x)), (X,), 1, rtol=0.01)


@pytest.mark.parametrize(("order", "modes"), [(0, ["fwd"]), (1, []), (1, ["reverse"])])
def test_options_that_would_check_nothing_are_refused(order, modes):
    with pytest.raises(ValueError, match="order"):
        check_grads(np.sin, (X,), order, modes)


def test_arguments_that_would_check_nothing_are_refused():
    with pytest.raises(TypeError, match="float"):
        check_grads(np.sin, (1,), order=1)


@pytest.mark.parametrize("check, transform", [(check_jvp, jvp), (check_vjp, vjp)])
def test_a_given_derivative_is_checked(check, transform):
    def of(sine, shift=0.0):
        return lambda tree, n: {"y": sine(tree["x"]) * n + shift}

    args = {"x": X}, numpy.int8(2)
    check(of(np.sin), functools.partial(transform, of(np.sin)), args)
    with pytest.raises(AssertionError, match=r"the mine \w+ derivative"):
        wrong = functools.partial(transform, of(sine_with_slope(np.sin)))
        check(of(np.sin), wrong, args, err_msg="mine")
    with pytest.raises(AssertionError, match="the value"):
        check(of(np.sin), functools.partial(transform, of(np.sin, 0.1)), args)
