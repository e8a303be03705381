"""References and inputs for the generated special functions.

`python -m tests.scalar.special_accuracy` prints the worst errors over a larger sample.
"""

import functools
import sys

import numpy as np
import scipy.special

from funcarr import primitives
from funcarr.scalar import special
from tests.scalar.accuracy import Function, around, between, mp, sample, singles, ulps
from tests.scalar.native import compile_scalar

HUGE = 1e8  # past this, mpmath's erfc is slow or fails, and two terms of the series are exact


def erfcx(x):
    return (1 - 1 / (2 * x * x)) / (x * mp.sqrt(mp.pi)) if x > HUGE else mp.exp(x * x) * mp.erfc(x)


def erfc(x):
    return mp.erfc(max(min(x, 100), -100))


def ndtr(x):
    return erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x):
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2 if x < 0 else mp.log1p(-ndtr(-x))


def log_ndtr_slope(x):
    return mp.sqrt(2 / mp.pi) / erfcx(-min(x, 100) / mp.sqrt(2))


def ndtri(p):
    """One step of Newton's method doubles the digits of SciPy's value."""
    x = mp.mpf(scipy.special.ndtri(float(p)))
    return x - (ndtr(x) - p) / mp.npdf(x)


def erf_inv(y):
    x = mp.mpf(scipy.special.erfinv(float(y)))
    return x - (mp.erf(x) - y) * mp.exp(x * x) * mp.sqrt(mp.pi) / 2


def gamma(x):
    return mp.gamma(x) if x > 0 or x != mp.floor(x) else mp.nan


def lgamma(x):
    return mp.loggamma(x).real


def digamma(x):
    return mp.digamma(x) if x > 0 else mp.digamma(1 - x) - mp.pi * mp.cospi(x) / mp.sinpi(x)


def trigamma(x):
    if x < 0:
        return (mp.pi / mp.sinpi(x)) ** 2 - trigamma(1 - x)
    return mp.psi(1, x) if x < HUGE else 1 / (x - 0.5)


def betaln(a, b):
    with mp.extraprec(100):
        return lgamma(a) + lgamma(b) - lgamma(a + b)


def dawsn(x):
    return 1 / (2 * x) if abs(x) > HUGE * 10 else mp.exp(-x * x) * mp.erfi(x) * mp.sqrt(mp.pi) / 2


def fresnel(exact):
    return lambda x: mp.sign(x) * (mp.mpf(0.5) if abs(x) > 1e20 else exact(abs(x)))


def zeta(s, q):
    """mpmath's own has a small absolute error only, so the sum is scaled and taken further."""
    a = q + 60
    rest = a / (s - 1) + 0.5
    for j in range(2, 42, 2):
        rest += mp.bernoulli(j) / mp.factorial(j) * mp.rf(s, j - 1) / a ** (j - 1)
    return mp.fsum((q + k) ** -s for k in range(60)) + rest * a**-s


def polygamma(n, x):
    return (-1) ** (n + 1) * mp.factorial(n) * zeta(n + 1, x)


def poch(z, m):
    return mp.gamma(z + m) * mp.rgamma(z)


def jointly(*draws):
    return lambda *args: [draw(*args) for draw in draws]


def spread(low, high, start=0):
    return lambda rng, n, dtype: start + 2 ** rng.uniform(low, high, n)


def whole(low, high):
    return lambda rng, n, dtype: rng.integers(low, high, n)


def shapes(low, high):
    return lambda rng, n, dtype: 2 ** rng.uniform(low, high, (2, n))


def bessel(order, scaled):
    def exact(x):
        size = abs(x)
        if size > HUGE:
            return (
                mp.sign(x) ** order * (1 + (1 - 4 * order) / (8 * size)) / mp.sqrt(2 * mp.pi * size)
            )
        return mp.sign(x) ** order * mp.besseli(order, size) * mp.exp(-size * scaled)

    return exact


def on_side(sign, draws):
    return [lambda *args, d=d: (sign * abs(d(*args)[0]),) for d in draws]


def function(name, exact, draws):
    return Function(getattr(primitives, name).evaluate, exact, draws)


ERROR = singles(between(-1.5, 1.5), between(-6, 6), between(-15, 15), between(-40, 40))
GAMMA = singles(between(0, 3), between(0, 10), between(0, 100), *map(around, (1, 1.4616321449, 2)))
BESSEL = singles(between(-2, 2), between(-10, 10), between(-100, 100), between(-720, 720))
WAVES = singles(between(-3, 3), between(-9, 9), between(0, 100), spread(0, 40))
OFFSETS = between(0, 3), between(0, 40), spread(-10, 30)
POWERS = spread(-20, 1, start=1), between(1, 12), between(1, 30)
FUNCTIONS = {
    "erf": function("erf", mp.erf, ERROR),
    "erfc": function("erfc", erfc, ERROR),
    "erfcx": function("erfcx", erfcx, ERROR),
    "ndtr": function("ndtr", ndtr, ERROR),
    "log_ndtr": function("log_ndtr", log_ndtr, ERROR),
    "log_ndtr_slope": function("log_ndtr_slope", log_ndtr_slope, ERROR),
    "erf_inv": function("erf_inv", erf_inv, singles(between(-1, 1), between(0.99, 1), around(1))),
    "ndtri": function("ndtri", ndtri, singles(between(0, 1), around(0.5), around(1))),
    "gamma": function("gamma", gamma, GAMMA + singles(between(-190, 180), between(-30, 30))),
    "lgamma": function("lgamma", lgamma, on_side(1, GAMMA)),
    "lgamma below 0": function("lgamma", lgamma, on_side(-1, GAMMA)),
    "digamma": function("digamma", digamma, on_side(1, GAMMA)),
    "digamma below 0": function("digamma", digamma, on_side(-1, GAMMA)),
    "trigamma": function("trigamma", trigamma, GAMMA + on_side(-1, GAMMA)),
    "betaln": function("betaln", betaln, [shapes(-4, 5), shapes(-30, 60), shapes(2, 14)]),
    "i0": function("i0", bessel(0, False), BESSEL),
    "i1": function("i1", bessel(1, False), BESSEL),
    "i0e": function("i0e", bessel(0, True), BESSEL),
    "i1e": function("i1e", bessel(1, True), BESSEL),
    "dawsn": function("dawsn", dawsn, WAVES),
    "sine_integral": function("sine_integral", mp.si, WAVES),
    "cosine_integral": function("cosine_integral", lambda x: mp.ci(abs(x)), WAVES),
    "fresnel_s": function("fresnel_s", fresnel(mp.fresnels), WAVES),
    "fresnel_c": function("fresnel_c", fresnel(mp.fresnelc), WAVES),
    "zeta": function(
        "zeta", zeta, [jointly(s, q) for s in POWERS for q in OFFSETS] + [shapes(0, 9)]
    ),
    "whole_polygamma": function(
        "whole_polygamma", polygamma, [jointly(whole(1, 30), x) for x in OFFSETS]
    ),
    "poch": function(
        "poch", poch, [jointly(between(0, top), between(0, top)) for top in (1, 10, 85)]
    ),
}
# The errors of these are counted in ulp of the result or of this, whichever is larger: each is a
# difference of terms that cancel at its roots.
FLOORS = {"lgamma below 0": 8, "digamma below 0": 8, "betaln": 8, "cosine_integral": 0.5}


@functools.cache
def compiled(name, *dtypes, lanes=None):
    return compile_scalar(getattr(special, name), dtypes, lanes or 64 // dtypes[0].itemsize)


def worst(case, dtype, n):
    """The largest error over `n` arguments from each draw, and the arguments that gave it."""
    args = sample(FUNCTIONS[case].draws, n, dtype)
    result = compiled(case.split()[0], *[dtype] * len(args))(*args)
    errors = ulps(FUNCTIONS[case], args, result, FLOORS.get(case, 0))
    return errors.max(), [x[errors.argmax()] for x in args]


if __name__ == "__main__":
    for case in sys.argv[1:] or FUNCTIONS:
        single, double = worst(case, np.dtype("f4"), 10**6), worst(case, np.dtype("f8"), 2000)
        print(f"{case:16} {single[0]:.1f} {double[0]:.1f}")
