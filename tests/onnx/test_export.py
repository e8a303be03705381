"""Whole functions, their gradients and their loops, in onnxruntime and read back."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import funcarr
from funcarr import lax, nn
from funcarr import numpy as fnp
from funcarr.onnx import from_onnx, to_onnx
from funcarr.scipy import special
from tests.onnx.models import assert_close, in_runtime
from tests.onnx.node_cases import operators

rng = np.random.default_rng(0)
X, W, TABLE = rng.normal(size=(4, 6)), rng.normal(size=(6, 6)), rng.normal(size=(20, 6))


def classifier(w, x):
    logits = nn.gelu(nn.standardize(x) @ w, approximate=False) @ TABLE.T
    return -nn.log_softmax(logits)[fnp.arange(4), np.array([3, 0, 3, 19])].mean()


def convolution(w, x):
    y = lax.conv(fnp.clip(x, -1, 1)[None, None], w[None, None, :2, :3], (1, 2), "SAME")
    return lax.reduce_window(y, -np.inf, lax.max, (1, 1, 2, 2), (1, 1, 2, 1)).sum()


def recurrent(w, x):
    step = lambda h, row: (fnp.tanh(h @ w + row), (h * h).sum())
    h, energies = lax.scan(step, x[0], x, reverse=True)
    return h.sum() + (energies * fnp.arange(4)).sum()


def nested_loops(w, x):
    def step(i, h):
        inner = lambda h: lax.fori_loop(0, 2, lambda _, h: fnp.sin(h @ w), h)
        return lax.switch(i % 3, [inner, fnp.cos, lambda h: h * x[i]], h)

    return lax.fori_loop(0, 4, step, x[0]).sum()


def until_large(w, x):
    return lax.while_loop(
        lambda h: h.sum() < 50, lambda h: h * 1.3 + fnp.tanh(h @ w) ** 2, x[0] ** 2
    ).sum()


def batched_loop(w, x):
    return funcarr.vmap(lambda row: until_large(w, row[None]))(x).sum()


@funcarr.custom_vjp
def steeper(x):
    return x


steeper.defvjp(lambda x: (x, None), lambda _, ct: (3 * ct,))


def custom_rules(w, x):
    return funcarr.checkpoint(lambda w: funcarr.jit(fnp.sin)(steeper(x @ w)))(w).sum()


def statistics(w, x):
    y = fnp.sort(x @ w, axis=0)
    return (
        fnp.cumprod(y, 1).std() + fnp.linalg.norm(y) + fnp.interp(y[0], fnp.arange(6.0), w[0]).sum()
    )


def spectrum(w, x):
    return (abs(fnp.fft.rfft(x @ w)) ** 2).sum() + fnp.fft.ifft2(fnp.exp(1j * w)).real[1, 2]


LOSSES = [
    spectrum,
    classifier,
    convolution,
    recurrent,
    nested_loops,
    until_large,
    batched_loop,
    custom_rules,
    statistics,
]


@pytest.mark.parametrize("portable", [True, False])
def test_a_derivative_whose_rule_was_left_behind_is_refused(run, portable):
    f = lambda a, b: steeper(a) * b + steeper(fnp.exp(1j * a)).real
    function, params = from_onnx(to_onnx(f, 0.0, 3.0, portable=portable))
    loaded = lambda a, b: function(params, a, b)[0]
    assert loaded(0.0, 3.0) == 1 and run(funcarr.grad(loaded, 1))(2.0, 3.0) == 2
    with pytest.raises(NotImplementedError, match="custom rule"):
        run(funcarr.grad(loaded))(2.0, 3.0)


def test_a_logistic_density_that_is_read_back_has_its_slope():
    function, params = from_onnx(to_onnx(funcarr.scipy.stats.logistic.logpdf, 1.0))
    slope = funcarr.grad(lambda x: function(params, x)[0])(1.0)
    np.testing.assert_allclose(slope, -np.tanh(0.5), 1e-12)


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_agree_in_onnxruntime(loss):
    f = funcarr.value_and_grad(loss, (0, 1))
    model, other = to_onnx(f, W, X), (W[::-1] / 2, X + 0.25)
    assert [opset.domain for opset in model.opset_import] == [""]
    for got, want in zip(in_runtime(model, *other), funcarr.tree.leaves(f(*other)), strict=True):
        np.testing.assert_allclose(got, want, 1e-9, 1e-12)


@pytest.mark.parametrize("portable", [True, False])
@pytest.mark.parametrize("loss", [classifier, recurrent, nested_loops, until_large, statistics])
def test_read_back_functions_differentiate(loss, portable):
    function, params = from_onnx(to_onnx(loss, W, X, portable=portable))
    slope = funcarr.grad(lambda w: function(params, w, X)[0])(W)
    np.testing.assert_allclose(slope, funcarr.grad(loss)(W, fnp.asarray(X)), 1e-9, 1e-12)


def test_single_precision_gradient():
    f, args = funcarr.grad(convolution), (W.astype("f4"), X.astype("f4"))
    assert_close(in_runtime(to_onnx(f, *args), *args), f(*args))


def test_names_weights_and_repeated_outputs():
    def f(params, x):
        y = x @ params["w"] @ TABLE.T
        return {"a": y, "b": y, "c": x, "d": 2.5}

    model = to_onnx(f, {"w": W}, X)
    assert [x.name for x in model.graph.input] == ["params_w", "x"]
    assert [x.shape for x in from_onnx(model)[1].values()] == [(6, 20)]
    assert_close(in_runtime(model, W, X), f({"w": W}, X))


def test_stop_gradient_is_read_back():
    function, params = from_onnx(to_onnx(lambda x: x * lax.stop_gradient(x), 1.0))
    assert funcarr.grad(lambda x: function(params, x)[0])(3.0) == 3


def test_an_index_out_of_range_still_fails():
    model = to_onnx(lambda x, i: x[i], X, 1)
    assert_close(in_runtime(model, X, -1), X[-1])
    with pytest.raises(Exception, match=r"IndexError: index \? is out of bounds"):
        in_runtime(model, X, 4)


def test_everything_that_onnx_lacks_is_named_at_once():
    def f(w):
        return (
            special.gammaln(w),
            lax.cond(w[0, 0] > 0, fnp.linalg.inv, fnp.sin, w),
            fnp.sin(w * 1j),
        )

    with pytest.raises(
        NotImplementedError,
        match=r"complex arguments or results.*, lgamma, sin of complex128, solve.*portable=False",
    ):
        to_onnx(f, W)


@pytest.mark.parametrize("portable", [True, False])
def test_callbacks_are_refused(portable):
    with pytest.raises(NotImplementedError, match="No model can hold pure_callback"):
        to_onnx(lambda x: funcarr.pure_callback(np.sin, x, x), X, portable=portable)


def test_random_numbers_are_stored():
    f = lambda key: funcarr.random.gamma(key, 2.0, (3,)) + funcarr.random.wald(key, 1.0, (3,))
    function, params = from_onnx(to_onnx(f, funcarr.random.key(0), portable=False))
    assert_close(function(params, funcarr.random.key(5)), f(funcarr.random.key(5)))


def stored_in_version_1(x, i):
    """The function in `version_1.onnx`, written with `portable=False`. Change neither."""
    rows = lax.scan(lambda h, row: (special.gammaln(h + 2) + row**2, h), x[0] ** 2, x)[1]
    matrix = rows[::-1, :4] + 5 * fnp.eye(4)
    spectrum = fnp.fft.rfft(fnp.linalg.solve(matrix, x[:, i]))
    return spectrum, fnp.pad(x @ (np.arange(72.0).reshape(6, 12) / 72), 1).max(0).astype("f4")


def test_a_file_of_version_1_opens():
    path = Path(__file__).with_name("version_1.onnx")
    model = onnx.load(path)
    assert ("funcarr", 1) in [(x.domain, x.version) for x in model.opset_import]
    assert {"Scan", "funcarr.lgamma", "funcarr.check"} <= operators(model.graph)
    function, params = from_onnx(path)
    assert_close(function(params, X, 2), stored_in_version_1(fnp.asarray(X), 2))
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        function(params, X, 6)
