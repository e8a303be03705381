"""Discrete cosine transforms, of the types 2 and 3.

`n` or `s` cuts the input or pads it with zeros, and `norm` is as in `funcarr.numpy.fft`.
"""

import math

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.eager.precision import follow_precision
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.arguments import Axis, Integers, as_axes, as_integers
from funcarr.numpy.fft import checked_norm, resized, signal_lengths
from funcarr.numpy.lifting import by_parts
from funcarr.primitives.fourier import OPPOSITE_NORM

__all__ = ["dct", "dctn", "idct", "idctn"]


def _turns(like: Array, sign: int) -> Array:
    """The phases that move the half spectrum of the reordered signal by half a sample."""
    n = like.shape[-1]
    angles = fnp.arange(n // 2 + 1, dtype=like.dtype) * (sign * math.pi / (2 * n))
    return p.make_complex(p.cos(angles), p.sin(angles))


def _second_type(x: Array) -> Array:
    """By Makhoul's method: the even samples and then the odd ones backwards need one real FFT."""
    reordered = fnp.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
    half = fnp.fft.rfft(reordered) * (2 * _turns(x, -1))
    return fnp.concatenate([half.real, -half.imag[..., (x.shape[-1] - 1) // 2 : 0 : -1]], -1)


def _third_type(y: Array) -> Array:
    """The steps of `_second_type`, undone. That gives the signal times twice its length."""
    n = y.shape[-1]
    mirrored = fnp.concatenate([fnp.zeros_like(y[..., :1]), y[..., : (n - 1) // 2 : -1]], -1)
    half = p.make_complex(y[..., : n // 2 + 1], -mirrored) * _turns(y, 1)
    x, evens = fnp.fft.irfft(half, n, norm="forward"), (n + 1) // 2
    windows = tuple((*p.whole_window(y.shape[:-1]), range(start, n, 2)) for start in (0, 1))
    pieces = x[..., :evens], x[..., evens:][..., ::-1]
    return p.assemble(*pieces, shape=y.shape, windows=windows, add=False)


def _of_rows(x: Array, type: int, norm: str) -> Array:
    n, transform = x.shape[-1], _second_type if type == 2 else _third_type
    if norm != "ortho":
        y = by_parts(transform, x)
        return y / (2 * n) if norm == "forward" else y
    is_first, scale = fnp.arange(n) == 0, math.sqrt(0.5 / n)
    if type == 3:
        return by_parts(transform, fnp.where(is_first, x / math.sqrt(n), x * scale))
    y = by_parts(transform, x)
    return fnp.where(is_first, y / math.sqrt(4 * n), y * scale)


@planned(1)
def dctn(
    x: ArrayLike, type: int = 2, s: Integers | None = None, axes: Axis = None,
    norm: str | None = None,
) -> Array:  # fmt: skip
    """The discrete cosine transform along any axes, by default all."""
    if type not in (2, 3):
        raise error(NotImplementedError, "cosine transforms have the types 2 and 3 only")
    y, norm = p.at_least_single(promote_inexact(x)[0]), checked_norm(norm)
    chosen = None if axes is None else as_axes(axes, y.ndim)
    for axis, n in signal_lengths(y, None if s is None else as_integers(s), chosen, False):
        rows = p.move_axis(resized(y, axis, n), axis, -1)
        y = p.move_axis(_of_rows(rows, type, norm), -1, axis)
    return y


def idctn(
    x: ArrayLike, type: int = 2, s: Integers | None = None, axes: Axis = None,
    norm: str | None = None,
) -> Array:  # fmt: skip
    """The inverse of `dctn` of this type."""
    return dctn(x, 5 - type, s, axes, OPPOSITE_NORM[checked_norm(norm)])


def dct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Array:
    """The discrete cosine transform along one axis.

    >>> dct([1.0, 1.0, 1.0, 1.0], norm="ortho")[0]
    Array(2., dtype=float64)
    """
    return dctn(x, type, n, axis, norm)


def idct(
    x: ArrayLike, type: int = 2, n: int | None = None, axis: int = -1, norm: str | None = None
) -> Array:
    """The inverse of `dct` of this type."""
    return idctn(x, type, n, axis, norm)


follow_precision(__name__)
