"""Convolution and correlation of vectors."""

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import DTypeLike, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.products import PrecisionLike, require_precision
from funcarr.lax.promotion import promote
from funcarr.numpy.analysis.common import require, vector
from funcarr.numpy.arguments import check_option

__all__ = ["convolve", "correlate"]

_SHORT_FILTER = 8


def _signals(
    a: ArrayLike, v: ArrayLike, dtype: DTypeLike | None, precision: PrecisionLike
) -> list[Array]:
    require_precision(precision)
    signals = promote(vector("a", fnp.atleast_1d(a)), vector("v", fnp.atleast_1d(v)))
    require(all(map(len, signals)), "an empty array cannot be convolved or correlated")
    return signals if dtype is None else [cast_whole(x, canonical_dtype(dtype)) for x in signals]


def _kept(x: Array, y: Array, mode: str, late: bool = False) -> range:
    """A mode's part of the full result. Where "same" has no centre, it is early or `late`."""
    check_option("mode", mode, ("full", "same", "valid"))
    short, long = sorted((len(x), len(y)))
    if mode == "same":
        start = (short - 1 + late) // 2
        return range(start, start + long)
    return range(short + long - 1) if mode == "full" else range(short - 1, long)


def _convolved(x: Array, y: Array, kept: range) -> Array:
    """A short filter is a sum of shifted copies, which the compiler fuses with its neighbours."""
    taps, signal = sorted((x, y), key=len)
    if len(taps) > _SHORT_FILTER or x.itemsize < 4:
        return p.convolve(x, y, kept=kept)
    pieces, windows = [], []
    for lag, tap in enumerate(taps):
        first, stop = max(kept.start, lag), min(kept.stop, lag + len(signal))
        pieces.append(tap * signal[first - lag : stop - lag])
        windows.append((range(first - kept.start, stop - kept.start),))
    return p.assemble(*pieces, shape=(len(kept),), windows=tuple(windows), add=True)


@planned(2)
def convolve(
    a: ArrayLike, v: ArrayLike, mode: str = "full", *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The discrete convolution of two vectors, always in full precision.

    >>> import funcarr.numpy as fnp
    >>> fnp.convolve([1, 2, 3], [1, 1])
    Array([1, 3, 5, 3], dtype=int64)
    """
    x, y = _signals(a, v, preferred_element_type, precision)
    return _convolved(x, y, _kept(x, y, mode))


@planned(2)
def correlate(
    a: ArrayLike, v: ArrayLike, mode: str = "valid", *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`sum(a[n + k] * conj(v[n]))` for each lag `k`, always in full precision."""
    x, y = _signals(a, v, preferred_element_type, precision)
    backwards = p.conjugate(y[::-1]) if y.dtype.kind == "c" else y[::-1]
    return _convolved(x, backwards, _kept(x, y, mode, late=len(x) < len(y)))
