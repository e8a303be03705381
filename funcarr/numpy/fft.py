"""Discrete Fourier transforms.

`n` or `s` cuts the input or pads it with zeros. `norm` says which direction is divided by the
length: "backward" (the default), "forward", or "ortho" for both by its square root. Single and half
precision give single precision, and all else gives double.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.types import FLOAT32, DTypeLike, spliced
from funcarr.eager.plans import planned
from funcarr.eager.precision import follow_precision
from funcarr.lax.promotion import common_dtype, promote_inexact
from funcarr.numpy.analysis.common import cut, require
from funcarr.numpy.arguments import Axis, DeviceLike, as_axes, as_axis, check_option
from funcarr.primitives.fourier import OPPOSITE_NORM
from funcarr.primitives.rules import Operation

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip


def checked_norm(norm: str | None) -> str:
    check_option("norm", norm, (None, *OPPOSITE_NORM))
    return norm or "backward"


def resized(x: Array, axis: int, size: int) -> Array:
    if size <= x.shape[axis]:
        return cut(x, axis, 0, size)
    shape = spliced(x.shape, x.ndim + axis, size)
    return p.assemble(x, shape=shape, windows=(p.whole_window(x.shape),), add=False)


def signal_lengths(
    x: Array, s: Sequence[int] | None, axes: Sequence[int] | None, halved: bool
) -> list[tuple[int, int]]:
    """Each axis, counted from the end, with the length of its signal."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    axes = [as_axis(axis, x.ndim) - x.ndim for axis in axes]
    if s is None:
        s = [x.shape[axis] for axis in axes]
        s[-1:] = [2 * (n - 1) if halved else n for n in s[-1:]]
    require(len(s) == len(axes), f"the lengths {s} do not match the axes {axes}")
    sizes = [x.shape[axis] if n == -1 else operator.index(n) for axis, n in zip(axes, s)]
    require(min(sizes, default=1) > 0, f"a Fourier transform cannot have the lengths {sizes}")
    return list(zip(axes, sizes))


def _transform(
    operation: Operation, a: ArrayLike, s: Sequence[int] | None, axes: Sequence[int] | None,
    norm: str | None,
) -> Array:  # fmt: skip
    (x,), norm = promote_inexact(a), checked_norm(norm)
    from_real, to_real = operation is p.rfft, operation is p.irfft
    require(
        not from_real or x.dtype.kind != "c", f"rfft takes real input, not {x.dtype}", TypeError
    )
    x = p.cast(x, common_dtype([x.dtype, FLOAT32 if from_real else np.dtype(np.complex64)]))
    lengths = signal_lengths(x, s, axes, to_real)
    if not lengths:
        require(not from_real and not to_real, "a real Fourier transform needs an axis")
        return x
    axes, (last, size) = tuple(axis for axis, _ in lengths), lengths[-1]
    require(len(set(axes)) == len(axes), f"a Fourier transform cannot repeat an axis of {axes}")
    for axis, n in lengths:
        x = resized(x, axis, n // 2 + 1 if to_real and axis == last else n)
    return operation(x, axes=axes, norm=norm, **({"size": size} if to_real else {}))


def _family(operation: Operation, summary: str) -> list[Callable[..., Array]]:
    """A transform along one axis, along two, and along any number."""

    def one(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
        require(n is None or n > 0, f"a Fourier transform cannot have the length {n}")
        return _transform(operation, a, None if n is None else [n], [axis], norm)

    def two(
        a: ArrayLike, s: Sequence[int] | None = None, axes: Sequence[int] | None = (-2, -1),
        norm: str | None = None,
    ) -> Array:  # fmt: skip
        return _transform(operation, a, s, axes, norm)

    def many(
        a: ArrayLike, s: Sequence[int] | None = None, axes: Sequence[int] | None = None,
        norm: str | None = None,
    ) -> Array:  # fmt: skip
        return _transform(operation, a, s, axes, norm)

    functions: list[Callable[..., Array]] = [one, two, many]
    extents = {"": "one axis", "2": "two axes", "n": "any axes, by default all"}
    for function, (suffix, extent) in zip(functions, extents.items()):
        function.__name__ = function.__qualname__ = operation.name + suffix
        function.__doc__ = f"{summary}, along {extent}."
    return list(map(planned(1), functions))


fft, fft2, fftn = _family(p.fft, "The discrete Fourier transform")
ifft, ifft2, ifftn = _family(p.ifft, "The inverse discrete Fourier transform")
rfft, rfft2, rfftn = _family(p.rfft, "The half spectrum of a real signal")
irfft, irfft2, irfftn = _family(p.irfft, "The real signal that has this half spectrum")


@planned(1)
def hfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The real spectrum of a Hermitian signal, from the signal's first half."""
    return irfft(fnp.conj(promote_inexact(a)[0]), n, axis, OPPOSITE_NORM[checked_norm(norm)])


@planned(1)
def ihfft(a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None) -> Array:
    """The first half of the Hermitian signal that has this real spectrum."""
    return p.conjugate(rfft(a, n, axis, OPPOSITE_NORM[checked_norm(norm)]))


def _frequencies(
    cycles: Array, n: int, d: ArrayLike, dtype: DTypeLike | None, device: DeviceLike
) -> Array:
    require(n > 0, f"a Fourier transform cannot have the length {n}")
    return fnp.asarray(cycles * (1 / (n * as_array(d))), dtype, device=device)


@planned(0)
def fftfreq(
    n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """The frequencies of `fft`'s results, for `n` samples that are `d` apart.

    >>> import funcarr.numpy as fnp
    >>> fnp.fft.fftfreq(4)
    Array([ 0.  ,  0.25, -0.5 , -0.25], dtype=float64)
    """
    cycles = fnp.arange(operator.index(n))
    return _frequencies(fnp.where(2 * cycles < n, cycles, cycles - n), n, d, dtype, device)


@planned(0)
def rfftfreq(
    n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: DeviceLike = None
) -> Array:
    """The frequencies of `rfft`'s results, for `n` samples that are `d` apart."""
    return _frequencies(fnp.arange(operator.index(n) // 2 + 1), n, d, dtype, device)


def _rolled_halfway(x: Array, axes: Axis, direction: int) -> Array:
    for axis in as_axes(axes, x.ndim):
        x = fnp.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


@planned(1, np.fft.fftshift)
def fftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """A spectrum with its zero frequency moved to the centre."""
    return _rolled_halfway(as_array(x), axes, 1)


@planned(1, np.fft.ifftshift)
def ifftshift(x: ArrayLike, axes: Axis = None) -> Array:
    """The inverse of `fftshift`."""
    return _rolled_halfway(as_array(x), axes, -1)


follow_precision(__name__)
