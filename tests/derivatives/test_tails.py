"""Slopes far out and close to 0, against mpmath."""

import mpmath as mp
import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import lax, nn
from funcarr.scipy import special


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


def with_zero(x):
    return np.stack([x, np.zeros_like(x)])


SAME_NAME = "exp expm1 log log1p log10 sin cos tan sinh cosh tanh sqrt".split()  # noqa: SIM905
INVERSES = ["sin", "cos", "tan", "sinh", "cosh", "tanh"]
FORMULAS = {
    "1 / x": lambda x: 1 / x,
    "small / x": lambda x: 2.0**-100 / x,
    "large / x": lambda x: 2.0**100 / x,
    "x ** -2": lambda x: x**-2,
    "x ** 0.25": lambda x: x**0.25,
    "x ** small": lambda x: x**2.0**-60,
    "3 ** x": lambda x: 3**x,
}
FUNCTIONS = {
    **{name: (getattr(np, name), getattr(mp, name)) for name in SAME_NAME},
    **{f"arc{name}": (getattr(np, f"arc{name}"), getattr(mp, f"a{name}")) for name in INVERSES},
    **{name: (formula, formula) for name, formula in FORMULAS.items()},
    "cbrt": (np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "rsqrt": (lax.rsqrt, lambda x: 1 / mp.sqrt(x)),
    "hypot": (lambda x: np.hypot(x, 3), lambda x: mp.hypot(x, 3)),
    "arctan2": (lambda x: np.arctan2(3, x), lambda x: mp.atan2(3, x)),
    "complex abs": (lambda x: abs(x + 3j), lambda x: mp.hypot(x, 3)),
    "logaddexp": (lambda x: np.logaddexp(x, 0), softplus),
    "logaddexp2": (lambda x: np.logaddexp2(x, 0), lambda x: mp.log1p(2**x) / mp.log(2)),
    "logsumexp": (lambda x: nn.logsumexp(with_zero(x), 0), softplus),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(with_zero(x))[1], softplus),
    "sigmoid": (nn.sigmoid, sigmoid),
    "softplus": (nn.softplus, softplus),
    "log_sigmoid": (nn.log_sigmoid, lambda x: -softplus(-x)),
    "silu": (nn.silu, lambda x: x * sigmoid(x)),
    "mish": (nn.mish, lambda x: x * mp.tanh(softplus(x))),
    "gelu": (nn.gelu, lambda x: x * sigmoid(mp.sqrt(8 / mp.pi) * (x + 0.044715 * x**3))),
    "elu": (nn.elu, lambda x: x if x > 0 else mp.expm1(x)),
    "soft_sign": (nn.soft_sign, lambda x: x / (1 + abs(x))),
    "squareplus": (nn.squareplus, lambda x: (x + mp.sqrt(x * x + 4)) / 2),
    "log1mexp": (nn.log1mexp, lambda x: mp.log1p(-mp.exp(-x))),
    "logit": (special.logit, lambda x: mp.log(x / (1 - x))),
    "xlogy": (lambda x: special.xlogy(3, x), lambda x: 3 * mp.log(x)),
}
SIZES = {
    "float64": (
        [1e-300, 1e-20, 0.3, 1 - 2**-30, 1 + 2**-30, 20.3, 300.3, 1e9, 1e105, 1e300],
        1e-11,
    ),
    "float32": ([1e-36, 1e-4, 0.3, 9.3, 70.3, 1e5, 1e14, 1e20, 1e36], 1e-4),
}


@mp.workdps(700)
def exact_slope(function, x):
    step = min(abs(x), 1) * mp.mpf(10) ** -25
    return float((function(x + step) - function(x - step)) / (2 * step))


@pytest.mark.parametrize("dtype", SIZES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_slope(name, dtype):
    (function, reference), (sizes, rtol) = FUNCTIONS[name], SIZES[dtype]
    x, limits = np.array(sizes + [-size for size in sizes], dtype), numpy.finfo(dtype)
    x = x[np.isfinite(function(x))]
    want = numpy.array([exact_slope(reference, float(v)) for v in x])
    fits = abs(want) < limits.max
    assert fits.sum() > 2
    forward = funcarr.jvp(function, (x,), (np.ones_like(x),))[1]
    for found in (forward, funcarr.elementwise_grad(function)(x)):
        numpy.testing.assert_allclose(numpy.asarray(found)[fits], want[fits], rtol, limits.tiny)


def test_gelu_in_half_precision(run):
    slope = run(funcarr.elementwise_grad(nn.gelu))(np.array([-300, 300], "float16"))
    assert slope.tolist() == [0, 1]
