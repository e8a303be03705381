"""The gamma function, its logarithm and that logarithm's derivatives, and ratios of it."""

from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import FLOAT32, NDArray
from funcarr.primitives.rules import Operation, random_array
from funcarr.primitives.special.declare import POSITIVE, scipy_special, special
from funcarr.primitives.special.rare import by_precision, mended, rare
from funcarr.primitives.special.saddle import digamma_gap, stirling_rest
from funcarr.scalar import special as routines
from funcarr.scalar.special import factorials, pochhammer

__all__ = [
    "beta", "betaln", "binom", "digamma", "gamma", "gammasgn", "lgamma", "log_choose",
    "log_factorial", "loggamma", "poch", "trigamma",
]  # fmt: skip

# Complex numbers have first derivatives at most, since SciPy has no complex `polygamma`.
_ALSO_COMPLEX: Any = {
    "kinds": "fc",
    "samples": lambda rng: [sample(random_array(rng, (37,), t, (0.3, 4))) for t in ("f8", "f4")],
}


def _lgamma(x: NDArray) -> NDArray:
    """SciPy overflows at subnormals, and gives -inf at -inf."""
    result = scipy_special().gammaln(x)
    if np.count_nonzero(np.isinf(result)):
        return np.where(abs(x) < 1e-300, -np.log(abs(x)), np.where(x == -np.inf, np.inf, result))
    return result


def _trigamma(x: NDArray) -> NDArray:
    """By reflection below zero, where SciPy's time grows with the argument."""
    mirrored = scipy_special().zeta(2, np.where(x < 0, 1 - x, x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * (x - np.rint(x)))) ** 2 - mirrored, mirrored)


def _log_of_gammas(a: NDArray, b: NDArray) -> NDArray | None:
    """Where SciPy's own gammas would leave the range of floats, the logarithm of beta; else NaN."""
    least = np.minimum(np.minimum(a, b), a + b)
    is_lost = (least < -168) | (np.minimum(abs(a), abs(b)) < 1e-306)
    if not np.count_nonzero(is_lost):
        return None
    is_lost &= np.maximum(abs(a), abs(b)) < 172  # beyond this it takes logarithms itself
    return np.where(is_lost, _lgamma(a) + _lgamma(b) - _lgamma(a + b), np.nan)


def _beta(a: NDArray, b: NDArray) -> NDArray:
    result, sign = scipy_special().beta(a, b), scipy_special().gammasgn
    if (size := _log_of_gammas(a, b)) is None:
        return result
    return np.where(np.isfinite(size), sign(a) * sign(b) * sign(a + b) * np.exp(size), result)


def _betaln(a: NDArray, b: NDArray) -> NDArray:
    """For a large argument SciPy's terms cancel, and Stirling's series gives their difference."""
    result = scipy_special().betaln(a, b)
    if (size := _log_of_gammas(a, b)) is not None:
        result = np.where(np.isfinite(size), size, result)
    if not np.count_nonzero(a + b > 2000):
        return result
    low, high, total = np.minimum(a, b), np.maximum(a, b), a + b
    rests = stirling_rest(high) - stirling_rest(total)
    far = _lgamma(low) + low * (1 - np.log(high)) + (0.5 - total) * np.log1p(low / high) + rests
    return np.where((total > 2000) & np.isfinite(far), far, result)


careful_digamma_gap = rare("careful_digamma_gap", digamma_gap, (1, 30), (0.3, 4))


def _betaln_slope(a: Array, b: Array) -> Array:
    cancels = (a > by_precision(a, 32, 256) * abs(b)) & (a < np.inf)
    return mended(careful_digamma_gap, cancels, digamma(a) - digamma(a + b), a, b)


# fmt: off
gamma: Operation = special(
    "gamma", "gamma", lambda y, x: y * digamma(x), lower=routines.gamma, **_ALSO_COMPLEX)
gammasgn: Operation = special(
    "gammasgn", "gammasgn", None, lower=routines.gammasgn, domain=POSITIVE)
loggamma: Operation = special("loggamma", "loggamma", lambda y, x: digamma(x), **_ALSO_COMPLEX)
lgamma: Operation = special(
    "lgamma", _lgamma, lambda y, x: digamma(x), lower=routines.lgamma, domain=POSITIVE)
digamma: Operation = special(
    "digamma", "digamma", lambda y, x: trigamma(x), lower=routines.digamma, **_ALSO_COMPLEX)
trigamma: Operation = special(
    "trigamma", _trigamma, lambda y, x: p.whole_polygamma(p.like(2, x), x),
    lower=routines.trigamma, domain=POSITIVE)

betaln: Operation = special(
    "betaln", _betaln,
    lambda y, a, b: _betaln_slope(a, b),
    lambda y, a, b: _betaln_slope(b, a),
    lower=routines.betaln, domain=POSITIVE)
beta: Operation = special(
    "beta", _beta,
    lambda y, a, b: y * _betaln_slope(a, b),
    lambda y, a, b: y * _betaln_slope(b, a),
    lower=lambda a, b: pochhammer.beta(a, b) if a.dtype == FLOAT32 else NotImplemented,
    domain=POSITIVE)
poch: Operation = special(
    "poch", "poch",
    lambda y, z, m: -y * _betaln_slope(z, m),
    lambda y, z, m: y * digamma(z + m),
    lower=routines.poch, domain=POSITIVE)
binom: Operation = special(
    "binom", "binom",
    lambda y, n, k: y * _betaln_slope(n + 1, -k),
    lambda y, n, k: y * (digamma(n - k + 1) - digamma(k + 1)),
    domain=(2, 2.7))

log_factorial: Operation = special(
    "log_factorial", lambda k: _lgamma(k + 1), lambda y, k: digamma(k + 1),
    lower=factorials.log_factorial, domain=POSITIVE)
log_choose: Operation = special(
    "log_choose", lambda n, k: -np.log1p(n) - _betaln(n - k + 1, k + 1),
    lambda y, n, k: _betaln_slope(n + 1, -k),
    lambda y, n, k: digamma(n - k + 1) - digamma(k + 1),
    lower=factorials.log_choose, domain=(2, 2.7))
# fmt: on
