"""A missing entry of a batch that is left out adds nothing, whatever function it went through."""

import contextlib

import numpy
import pytest
from numpy.linalg import LinAlgError

import funcarr.numpy as np
from funcarr import grad, jvp, lax, value_and_grad, vmap
from funcarr import primitives as p
from tests.checks import close
from tests.functions.test_table import ROWS, is_differentiable, ours

NAN, INF = numpy.nan, numpy.inf
ONE_ROW_EACH = {row.name: row for row in ROWS if is_differentiable(row) and row.static_shape}
del ONE_ROW_EACH["scipy.linalg.expm_frechet"]  # slow, and only the derivative of `expm`


@pytest.mark.parametrize("name", ONE_ROW_EACH)
def test_every_function(name):
    call, arrays = ours(ONE_ROW_EACH[name])
    floats = [k for k, x in enumerate(arrays) if x.dtype.kind in "fc"]

    def loss(w, second):
        def one(factor):
            scaled = [
                x * (w * factor).astype(x.dtype) if k in floats else x for k, x in enumerate(arrays)
            ]
            results = [y for y in call(*scaled) if y.dtype.kind in "fc"]
            return sum((np.sum(np.sin(y.real + y.imag)) for y in results), 0 * w)

        return np.sum(np.where(np.array([True, False]), vmap(one)(np.stack([1.0, second])), 0))

    try:
        loss(np.asarray(1.0), NAN)
    except (LinAlgError, ValueError):
        pytest.skip("it refuses NaN, and `where` hides no error")
    slope = grad(loss)
    close(slope(1.0, NAN), slope(1.0, 1.0))
    if name == "scipy.special.loggamma":  # which has only one derivative for complex numbers
        return
    with contextlib.suppress(NotImplementedError):  # some shape parameters have only one derivative
        want = grad(slope)(1.0, 1.0)
        close(grad(slope)(1.0, NAN), want)
        forward = jvp(lambda w: slope(w, NAN), (1.0,), (1.0,))[1]
        numpy.testing.assert_allclose(forward, want, 1e-5, 1e-9)


def states(w, data):
    return lax.scan(lambda state, x: (np.sin(state * w * x), state), 1.0, data)[1]


def second_lane(w, data):
    start = np.stack([data[0], data[-1]]) * w
    step = lambda state, _: (state * state, state[0])
    return lax.scan(step, start, None, length=3)[1]


# None of these reads the last element of the data.
UNREAD = {
    "cumprod": lambda w, data: np.cumprod(w * data)[:3],
    "reversed cumprod": lambda w, data: lax.cumprod(w * data[::-1], reverse=True)[1:],
    "cummax": lambda w, data: lax.cummax(w * data)[:3] ** 2,
    "cumlogsumexp": lambda w, data: lax.cumlogsumexp(w * data)[:3],
    "sort": lambda w, data: np.sort(w * data)[:3] ** 2,
    "signal": lambda w, data: np.convolve(w * data, w * data[:2])[:3],
    "valid signal": lambda w, data: np.convolve(w * data, w * data[:2], "valid")[:2],
    "filter": lambda w, data: np.convolve(w * data[:2], w * data, "same")[:3],
    "convolution layer": lambda w, data: lax.conv(
        (w * data)[None, None], (w * data[:2])[None, None], (1,), "VALID"
    )[..., :2],
    "right-hand side": lambda w, data: np.linalg.solve(w + np.eye(2), (w * data).reshape(2, 2))[
        :, 0
    ],
    "fft row": lambda w, data: abs(np.fft.rfft(np.exp(w * data).reshape(2, 2))[0]),
    "last carry": states,
    "slice of a carry": second_lane,
}


@pytest.mark.parametrize("missing", [NAN, INF])
@pytest.mark.parametrize("route", UNREAD)
def test_an_element_that_is_never_read(run, route, missing):
    derivatives = value_and_grad(grad(lambda w, data: np.sum(UNREAD[route](w, data))))
    want = derivatives(0.7, numpy.array([1.0, 2.0, 3.0, 4.0]))
    assert numpy.isfinite(want).all()
    close(run(derivatives)(0.7, numpy.array([1.0, 2.0, 3.0, missing])), want)


@pytest.mark.parametrize("route", UNREAD)
def test_an_element_that_is_read_is_not_hidden(route):
    f = lambda w, data: np.sum(UNREAD[route](w, data))
    assert np.isnan(grad(f)(0.7, numpy.array([NAN, NAN, 3.0, 4.0])))


@pytest.mark.parametrize("kept", [range(12), range(1, 10), range(3, 9)], ids=str)
@pytest.mark.parametrize("order", [1, -1])
def test_a_long_convolution_leaves_out_exactly_what_feeds_no_result(kept, order):
    def loss(w, signal, chosen):
        results = p.convolve(*[w * signal, w * np.arange(1.0, 5.0)][::order], kept=kept)
        return np.sum(np.where(chosen, results, 0))

    for chosen in numpy.eye(len(kept), dtype=bool):
        for missing in numpy.eye(9, dtype=bool):
            value, slope = value_and_grad(loss)(1.0, numpy.where(missing, NAN, 3.0), chosen)
            close(slope, 2 * value)
