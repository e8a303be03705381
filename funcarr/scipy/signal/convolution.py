"""Convolution and correlation along any number of axes."""

from collections.abc import Sequence

import funcarr.numpy as fnp
from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import Axes
from funcarr.eager.plans import planned
from funcarr.lax.arrays import is_known_to_be
from funcarr.lax.casting import cast_whole
from funcarr.lax.products import PrecisionLike, require_precision
from funcarr.lax.promotion import as_operand, promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import Axis, as_axes, check_option

__all__ = ["convolve", "convolve2d", "correlate", "correlate2d", "fftconvolve"]

_PAD_MODES = {"wrap": "wrap", "symm": "symmetric"}


def _signals(in1: ArrayLike, in2: ArrayLike, precision: PrecisionLike = None) -> list[Array]:
    require_precision(precision)
    x, y = signals = promote_inexact(in1, in2)
    shapes = f"their shapes are {x.shape} and {y.shape}"
    require(x.ndim == y.ndim, f"both inputs need the same number of dimensions, but {shapes}")
    require(x.size * y.size > 0, f"an empty array cannot be convolved or correlated: {shapes}")
    return signals


def _kept(x: Array, y: Array, axes: Axes, mode: str, late: bool = False) -> list[range]:
    """A mode's part of the full result. Where "same" has no centre, it is early or `late`."""
    check_option("mode", mode, ("full", "same", "valid"))
    pairs = [(x.shape[axis], y.shape[axis]) for axis in axes]
    if mode == "full":
        return [range(m + n - 1) for m, n in pairs]
    if mode == "same":
        return [range((n - 1 + late) // 2, (n - 1 + late) // 2 + m) for m, n in pairs]
    is_nested = all(m >= n for m, n in pairs) or all(m <= n for m, n in pairs)
    require(is_nested, f"in mode 'valid' one input must fit in the other: {x.shape}, {y.shape}")
    return [range(min(pair) - 1, max(pair)) for pair in pairs]


def _margins(x: Array, taps: Array, kept: Sequence[range]) -> list[tuple[int, int]]:
    """How far the taps reach beyond each end of `x`. If they stay within it, that is negative."""
    return [(n - 1 - part.start, part.stop - m) for m, n, part in zip(x.shape, taps.shape, kept)]


def _direct(x: Array, taps: Array, margins: Sequence[tuple[int, int]]) -> Array:
    strides = [1] * x.ndim
    return lax.conv(x[None, None], fnp.flip(taps)[None, None], strides, margins)[0, 0]


def _with_zeros(x: Array, y: Array, kept: Sequence[range]) -> Array:
    taps, signal = sorted((y, x), key=lambda v: v.size)
    if x.ndim != 1:
        return _direct(signal, taps, _margins(signal, taps, kept))
    (part,), lag = kept, len(taps) - 1
    if part.start >= lag and part.stop <= len(signal):
        return fnp.convolve(signal[part.start - lag : part.stop], taps, "valid")
    return fnp.convolve(signal, taps)[part.start : part.stop]


@planned(2)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Axis = None) -> Array:
    """`convolve` along `axes` by Fourier transforms. The other axes are broadcast.

    Errors are relative to the largest values, and one NaN reaches all results.
    """
    from scipy.fft import next_fast_len  # slow to import

    signals = _signals(in1, in2)
    x, y = map(p.at_least_single, signals)
    chosen = as_axes(axes, x.ndim)
    kept = _kept(x, y, chosen, mode)
    # Along an axis on which either has one element, convolution is multiplication.
    long = {k: part for k, part in zip(chosen, kept) if min(x.shape[k], y.shape[k]) > 1}
    # The convolution is circular. What wraps round need only miss the part that is kept.
    needed = [max(x.shape[k] + y.shape[k] - 1 - part.start, part.stop) for k, part in long.items()]
    layout = [next_fast_len(n, real=True) for n in needed], list(long)
    if not long:
        full = x * y
    elif x.dtype.kind == "c":
        full = fnp.fft.ifftn(fnp.fft.fftn(x, *layout) * fnp.fft.fftn(y, *layout), *layout)
    else:
        full = fnp.fft.irfftn(fnp.fft.rfftn(x, *layout) * fnp.fft.rfftn(y, *layout), *layout)
    for axis, part in zip(chosen, kept):
        full = p.take_range(full, axis, part)
    return p.cast(full, signals[0].dtype)


@planned(2)
def convolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto",
    precision: PrecisionLike = None,
) -> Array:  # fmt: skip
    """The convolution of two arrays with the same number of axes.

    Args:
        mode: "full", "same" for the centre with the shape of `in1`, or "valid" for where one input
            lies wholly within the other.
        method: "direct" or "auto" for sums of products, and "fft" for `fftconvolve`, which is
            quicker if both inputs are long.

    >>> convolve([1, 2, 3], [1, 1], "same")
    Array([1., 3., 5.], dtype=float64)
    """
    check_option("method", method, ("auto", "direct", "fft"))
    x, y = _signals(in1, in2, precision)
    if method == "fft":
        return fftconvolve(x, y, mode)
    return _with_zeros(x, y, _kept(x, y, tuple(range(x.ndim)), mode))


@planned(2)
def correlate(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto",
    precision: PrecisionLike = None,
) -> Array:  # fmt: skip
    """`convolve`, with `in2` reversed and conjugated."""
    x, y = _signals(in1, in2)
    return convolve(x, fnp.flip(y).conj(), mode, method, precision)


def _in_plane(x: Array, y: Array, mode: str, boundary: str, fill: ArrayLike, late: bool) -> Array:
    require(x.ndim == 2, f"both inputs must be two-dimensional, but have {x.ndim} axes")
    check_option("boundary", boundary, ("fill", *_PAD_MODES))
    kept, value = _kept(x, y, (0, 1), mode, late), cast_whole(as_operand(fill), x.dtype)
    if mode == "valid" or (boundary == "fill" and is_known_to_be(value, 0)):
        return _with_zeros(x, y, kept)
    if boundary == "fill":
        padded = fnp.pad(x, _margins(x, y, kept), constant_values=value)
    else:
        padded = fnp.pad(x, _margins(x, y, kept), _PAD_MODES[boundary])
    return _direct(padded, y, [(0, 0)] * 2)


@planned(2)
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill",
    fillvalue: ArrayLike = 0, precision: PrecisionLike = None,
) -> Array:  # fmt: skip
    """`convolve` of matrices. `boundary` extends `in1`: "fill", "wrap", or "symm" to mirror it."""
    x, y = _signals(in1, in2, precision)
    return _in_plane(x, y, mode, boundary, fillvalue, late=False)


@planned(2)
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill",
    fillvalue: ArrayLike = 0, precision: PrecisionLike = None,
) -> Array:  # fmt: skip
    """`convolve2d`, with `in2` reversed and conjugated.

    It differs from `correlate` as SciPy's does: in mode "same" an even `in2` has the later centre,
    and in mode "valid" it is the smaller input that is conjugated.
    """
    x, y = _signals(in1, in2, precision)
    x, y = (x.conj(), y) if mode == "valid" and x.size < y.size else (x, y.conj())
    return _in_plane(x, fnp.flip(y), mode, boundary, fillvalue, late=True)
