"""References, inputs and error measurement for the generated elementary functions.

`python -m tests.scalar.accuracy` prints the worst errors over a larger sample than the tests use.
"""

import functools
import sys
from collections.abc import Callable
from typing import NamedTuple

import mpmath
import numpy as np

from funcarr.primitives import unary
from funcarr.scalar import math
from tests.scalar.native import compile_scalar

mp = mpmath.mp.clone()
mp.prec = 120


def anything(rng, n, dtype):
    """Random bits: every exponent is as likely as any other."""
    return np.frombuffer(rng.bytes(n * dtype.itemsize), dtype)


def between(low, high):
    return lambda rng, n, dtype: rng.uniform(low, high, n)


def around(centre):
    """At every distance from `centre`, from 1 down to the last place."""

    def draw(rng, n, dtype):
        distance = 2 ** rng.uniform(-np.finfo(dtype).nmant - 4, 0, n)
        return centre + distance * rng.choice([-1, 1], n)

    return draw


def subnormal(rng, n, dtype):
    return around(0)(rng, n, dtype) * 4 * float(np.finfo(dtype).tiny)


def exponents(factor):
    """Where exp(x / factor) is finite, with extra weight on overflow and on the subnormals."""

    def draw(rng, n, dtype):
        info = np.finfo(dtype)
        least = info.minexp - info.nmant - 4
        ranges = [
            (least, info.maxexp),
            (least, info.minexp + 4),
            (info.maxexp - 2, info.maxexp + 2),
        ]
        return rng.uniform(*rng.choice(ranges, n).T) * np.log(2) * factor

    return draw


def quarter_turns(rng, n, dtype):
    """Next to multiples of π/2, and the floats that come closest of all."""
    turns = [float(int(k) * mp.pi / 2) for k in 2 ** rng.uniform(0, np.finfo(dtype).nmant, 500)]
    closest = 16367173 * 2.0**72 if dtype == np.float32 else 6381956970095103 * 2.0**797
    return np.resize([closest, *turns], n)


def singles(*draws):
    return [lambda *args, d=d: (d(*args),) for d in (anything, subnormal, around(0), *draws)]


def pairs(*draws):
    return [lambda *args, d=d: (d(*args), d(*args)) for d in (anything, subnormal, *draws)]


def finite_powers(base):
    def draw(rng, n, dtype):
        x = np.abs(base(rng, n, dtype).astype(dtype))
        return x, exponents(1)(rng, n, dtype) / np.log(x.astype(float))

    return draw


def whole_powers(rng, n, dtype):
    return rng.uniform(-4, 4, n), rng.integers(-60, 60, n)


class Function(NamedTuple):
    numpy: Callable  # the reference for special values, and in float64 for float32
    exact: Callable
    draws: list


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def exact_logaddexp(x, y):
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y)))


GROWTH = singles(between(-1.5, 1.5), between(-6, 6), between(-40, 40), exponents(1))
LOGARITHM = singles(around(1), between(0.3, 3), between(0, 100))
ANGLE = singles(between(-7, 7), between(0, 3e5), between(0, 2e12), quarter_turns)
UNIT = singles(between(-1, 1), between(0.45, 0.55), around(1), around(-1))
BASES = anything, subnormal, around(1), between(0.6, 1.5), between(0, 10)
FUNCTIONS = {
    "exp": Function(np.exp, mp.exp, GROWTH),
    "exp2": Function(np.exp2, lambda x: 2**x, singles(between(-2, 2), exponents(1 / np.log(2)))),
    "expm1": Function(np.expm1, mp.expm1, GROWTH),
    "log": Function(np.log, mp.log, LOGARITHM),
    "log2": Function(np.log2, lambda x: mp.log(x, 2), LOGARITHM),
    "log10": Function(np.log10, mp.log10, LOGARITHM),
    "log1p": Function(np.log1p, mp.log1p, singles(around(-1), between(-1, 2), between(0, 100))),
    "sin": Function(np.sin, mp.sin, ANGLE),
    "cos": Function(np.cos, mp.cos, ANGLE),
    "tan": Function(np.tan, mp.tan, ANGLE),
    "arcsin": Function(np.arcsin, mp.asin, UNIT),
    "arccos": Function(np.arccos, mp.acos, UNIT),
    "arctan": Function(np.arctan, mp.atan, singles(between(-2, 2), between(-30, 30))),
    "arctan2": Function(np.arctan2, mp.atan2, pairs(between(-2, 2), between(0.7, 1), around(0))),
    "sinh": Function(np.sinh, mp.sinh, GROWTH),
    "cosh": Function(np.cosh, mp.cosh, GROWTH),
    "tanh": Function(np.tanh, mp.tanh, GROWTH),
    "tanh_slope": Function(
        lambda x: np.cosh(x) ** -2, lambda x: mp.sech(x) ** 2, [*GROWTH, *singles(exponents(0.5))]
    ),
    "arcsinh": Function(np.arcsinh, mp.asinh, singles(between(-2, 2), between(-100, 100))),
    "arccosh": Function(np.arccosh, mp.acosh, LOGARITHM),
    "arctanh": Function(np.arctanh, mp.atanh, UNIT),
    "sigmoid": Function(sigmoid, lambda x: 1 / (1 + mp.exp(-x)), GROWTH),
    "sigmoid_slope": Function(
        lambda x: sigmoid(x) * sigmoid(-x), lambda x: mp.sech(x / 2) ** 2 / 4, GROWTH
    ),
    "softplus": Function(lambda x: np.logaddexp(x, 0), lambda x: exact_logaddexp(x, 0), GROWTH),
    "logaddexp": Function(np.logaddexp, exact_logaddexp, pairs(between(-2, 2), between(-50, 50))),
    "power": Function(
        np.power, mp.power, [*pairs(between(0, 10)), whole_powers, *map(finite_powers, BASES)]
    ),
    "rsqrt": Function(lambda x: 1 / np.sqrt(x), lambda x: 1 / mp.sqrt(x), LOGARITHM),
    "cbrt": Function(np.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), LOGARITHM),
    "hypot": Function(np.hypot, mp.hypot, pairs(between(-2, 2), around(0))),
}


def by_default(name):
    """The references for an operation that has no entry above, which come from its declaration."""
    evaluate = getattr(unary, name).evaluate
    in_mpmath = getattr(mp, name.replace("arc", "a"), None)

    def exact(x):
        if in_mpmath and isinstance(y := in_mpmath(x), mp.mpf):  # its roots can be complex
            return y
        numerator, denominator = evaluate(np.longdouble(float(x))).as_integer_ratio()
        return mp.mpf(numerator) / denominator

    return Function(evaluate, exact, [*GROWTH, *singles(around(1), around(-1))])


FUNCTIONS |= {name: by_default(name) for name in unary.__all__ if name not in FUNCTIONS}


@functools.cache
def compiled(name, *dtypes, lanes=None):
    routine = getattr(unary, name).lower if name in unary.__all__ else getattr(math, name)
    return compile_scalar(routine, dtypes, lanes or 64 // dtypes[0].itemsize)


def sample(draws, n, dtype, seed=0):
    """`n` arguments from each draw, as one array per parameter."""
    rng = np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        columns = zip(*(draw(rng, n, dtype) for draw in draws))
        return [np.concatenate([part.astype(dtype) for part in column]) for column in columns]


def ulps(function, args, result, floor=0):
    """Errors in units of the last place of the true value, or of `floor` if that is larger."""
    info = np.finfo(result.dtype)
    with np.errstate(all="ignore"):
        near = function.numpy(*(x.astype(float) for x in args))
        rounded = near.astype(result.dtype)
        place = np.frexp(np.maximum(abs(near), max(floor, info.tiny)))[1] - 1 - info.nmant
        errors = np.ldexp(abs(result - near), -place)
        errors[np.isnan(errors)] = np.inf
        errors[np.isinf(rounded) & (result == rounded) | np.isnan(near) & np.isnan(result)] = 0
    if result.dtype == np.float64:
        # mpmath has no signed zero, and is slow to confirm that a huge argument underflows.
        certain = np.equal(args, 0).any(axis=0) | (near == 0) & (np.abs(args).max(axis=0) > 1e4)
        for i in np.flatnonzero(np.isfinite([near, result, *args]).all(axis=0) & ~certain):
            true = function.exact(*(mp.mpf(x[i]) for x in args))
            unit = mp.frexp(max(abs(true), floor, info.tiny))[1] - 1 - info.nmant
            errors[i] = mp.ldexp(abs(true - mp.mpf(result[i])), -unit)
    return errors


def worst(name, dtype, n):
    """The largest error over `n` arguments from each draw, and the arguments that gave it."""
    args = sample(FUNCTIONS[name].draws, n, dtype)
    result = compiled(name, *[dtype] * len(args))(*args)
    errors = ulps(FUNCTIONS[name], args, result, floor=1 if name == "logaddexp" else 0)
    return errors.max(), [x[errors.argmax()] for x in args]


if __name__ == "__main__":
    for name in sys.argv[1:] or FUNCTIONS:
        single, double = worst(name, np.dtype("f4"), 10**6), worst(name, np.dtype("f8"), 10**4)
        print(f"{name:14} {single[0]:.2f} {double[0]:.2f}")
