"""Windows that taper a signal."""

import math
import operator
from collections.abc import Callable

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require

__all__ = ["bartlett", "blackman", "hamming", "hanning", "i0", "kaiser"]


def _window(size: int, shape: Callable[[Array], Array]) -> Array:
    """A function at `size` even steps from -1 to 1."""
    size = max(operator.index(size), 0)
    return shape((2 * p.iota(size=size) - (size - 1)) / (size - 1)) if size > 1 else fnp.ones(size)


@planned(0)
def bartlett(M: int) -> Array:
    """The triangular window of `M` points."""
    return _window(M, lambda x: 1 - fnp.abs(x))


@planned(0)
def blackman(M: int) -> Array:
    """Blackman's window of `M` points."""
    return _window(M, lambda x: 0.42 + 0.5 * p.cos(math.pi * x) + 0.08 * p.cos(2 * math.pi * x))


@planned(0)
def hamming(M: int) -> Array:
    """Hamming's window of `M` points."""
    return _window(M, lambda x: 0.54 + 0.46 * p.cos(math.pi * x))


@planned(0)
def hanning(M: int) -> Array:
    """Hann's window of `M` points."""
    return _window(M, lambda x: 0.5 + 0.5 * p.cos(math.pi * x))


def kaiser(M: int, beta: ArrayLike) -> Array:
    """Kaiser's window of `M` points, which narrows as `beta` grows."""
    return _window(M, lambda x: i0(beta * p.sqrt(1 - x * x)) / i0(beta))


@planned(1)
def i0(x: ArrayLike) -> Array:
    """The modified Bessel function of the first kind and order 0."""
    (x,) = promote_inexact(x)
    require(x.dtype.kind != "c", "i0 does not take complex numbers", TypeError)
    return p.i0(x)
