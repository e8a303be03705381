"""Spectra of overlapping segments of a signal."""

import functools
import operator
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import DType, NDArray, real_dtype
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.lax.windows import overlap_add, windowed
from funcarr.numpy.analysis.common import require, vector
from funcarr.numpy.arguments import as_axes, as_axis, check_option
from funcarr.primitives.decompositions.shared import complex_dtype
from funcarr.scipy.signal import trends

if TYPE_CHECKING:
    from typing_extensions import TypeIs

__all__ = ["csd", "istft", "stft", "welch"]

Name: TypeAlias = str | tuple[str | float, ...]
Window: TypeAlias = Name | ArrayLike
Detrend: TypeAlias = str | bool | Callable[[Array], Array] | None

_PADDINGS: dict[str | None, dict[str, str]] = {
    "zeros": {"mode": "constant"},
    "constant": {"mode": "edge"},
    "even": {"mode": "reflect"},
    "odd": {"mode": "reflect", "reflect_type": "odd"},
}
_UNCOVERED = 1e-10  # where the squared windows add up to less, `istft` does not divide by them


@functools.lru_cache(64, typed=True)
def _named_window(name: Name, size: int) -> NDArray:
    from scipy.signal import get_window  # slow to import

    return get_window(name, size)  # type: ignore[no-any-return]


def _is_named(window: Window) -> "TypeIs[Name]":
    return isinstance(window[0] if isinstance(window, tuple) else window, str)


class _Segments(NamedTuple):
    """How a signal is divided: the window, how far it moves, and the length of the transforms."""

    window: Array
    step: int
    nfft: int

    def spectra(self, x: Array, detrend: Detrend, is_halved: bool) -> Array:
        """The transforms along the last axis, with the segments numbered along the one before."""
        pieces = windowed(x, [x.ndim - 1], [len(self.window)], [self.step], [1])
        if callable(detrend):
            pieces = detrend(pieces)
        elif detrend:
            pieces = trends.detrend(pieces, type=str(detrend))
        return (fnp.fft.rfft if is_halved else fnp.fft.fft)(pieces * self.window, self.nfft)

    def frequencies(self, fs: ArrayLike, is_halved: bool) -> Array:
        function = fnp.fft.rfftfreq if is_halved else fnp.fft.fftfreq
        return function(self.nfft, fnp.divide(1, fs), dtype=real_dtype(self.window.dtype))


def _segments(
    window: Window, size: int, noverlap: int | None, nfft: int | None, dtype: DType
) -> _Segments:
    size = operator.index(size)
    require(size > 0, f"nperseg must be positive, not {size}")
    values = vector("window", _named_window(window, size) if _is_named(window) else window)
    require(len(values) == size, f"nperseg is {size}, but the window has {len(values)} elements")
    overlap = size // 2 if noverlap is None else operator.index(noverlap)
    require(overlap < size, f"noverlap must be less than nperseg, but they are {overlap}, {size}")
    nfft = size if nfft is None else operator.index(nfft)
    require(nfft >= size, f"nfft must be at least nperseg, but they are {nfft}, {size}")
    dtype = dtype if values.dtype.kind == "c" else real_dtype(dtype)
    return _Segments(cast_whole(values, dtype), size - overlap, nfft)


def _segment_size(window: Window, nperseg: int | None, length: int) -> int:
    if not _is_named(window):
        size = len(vector("window", window))
        require(size <= length, f"a window of {size} elements is longer than a signal of {length}")
        return size if nperseg is None else nperseg
    if nperseg is not None and nperseg > length:
        warnings.warn(f"nperseg is cut from {nperseg} to the signal's {length}", stacklevel=3)
    return length if nperseg is None else min(nperseg, length)


def _is_halved(x: Array, return_onesided: bool) -> bool:
    if return_onesided and x.dtype.kind == "c":
        warnings.warn("a complex signal has both sides of its spectrum returned", stacklevel=3)
    return bool(return_onesided) and x.dtype.kind != "c"


def _rows(axis: int, *signals: ArrayLike) -> list[Array]:
    """The signals along the last axis, made as long as each other with zeros."""
    arrays = map(p.at_least_single, promote_inexact(*signals))
    rows = [p.move_axis(x, as_axis(axis, x.ndim), -1) for x in arrays]
    length = max(x.shape[-1] for x in rows)
    require(length > 0, "an empty signal has no spectrum")
    return [_extended(x, 0, length - x.shape[-1]) for x in rows]


def _extended(x: Array, before: int, after: int, how: str = "zeros") -> Array:
    return fnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], **_PADDINGS[how])


def stft(
    x: ArrayLike, fs: ArrayLike = 1.0, window: Window = "hann", nperseg: int | None = 256,
    noverlap: int | None = None, nfft: int | None = None, detrend: Detrend = False,
    return_onesided: bool = True, boundary: str | None = "zeros", padded: bool = True,
    axis: int = -1,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """The short-time Fourier transform.

    Args:
        fs: The number of samples in a unit of time.
        window: A name that `scipy.signal.get_window` knows, or the window's values.
        nperseg: The length of a segment.
        noverlap: How much of it the next one shares. By default half.
        nfft: The length to which zeros extend each segment.
        detrend: A `type` for `detrend`, or a function of segments along the last axis.
        return_onesided: Whether to leave out the negative frequencies of a real signal.
        boundary: How half a segment extends each end: "zeros", "constant", "even", "odd" or None.
        padded: Whether zeros fill up the last segment.

    Returns:
        The frequencies, the times, and the spectra, with frequency along `axis` and time last.
    """
    check_option("boundary", boundary, (*_PADDINGS, None))
    (rows,) = _rows(axis, x)
    size = _segment_size(window, nperseg, rows.shape[-1])
    segments = _segments(window, size, noverlap, nfft, rows.dtype)
    if boundary:
        rows = _extended(rows, size // 2, size // 2, boundary)
    if padded:
        rows = _extended(rows, 0, (size - rows.shape[-1]) % segments.step % size)
    is_halved = _is_halved(rows, return_onesided)
    spectra = segments.spectra(rows, detrend, is_halved) / abs(segments.window.sum())
    starts = fnp.arange(spectra.shape[-2], dtype=real_dtype(rows.dtype)) * segments.step
    times = ((starts if boundary else starts + size / 2) / fs).astype(starts.dtype)
    place = as_axis(axis, rows.ndim)
    return segments.frequencies(fs, is_halved), times, p.move_axis(spectra, -1, place)


def istft(
    Zxx: ArrayLike, fs: ArrayLike = 1.0, window: Window = "hann", nperseg: int | None = None,
    noverlap: int | None = None, nfft: int | None = None, input_onesided: bool = True,
    boundary: bool = True, time_axis: int = -1, freq_axis: int = -2,
) -> tuple[Array, Array]:  # fmt: skip
    """The times, and the signal whose `stft` is nearest to `Zxx`.

    `boundary` says whether `stft` extended the ends. As in SciPy, the times count along the
    result's first axis.

    >>> istft(stft([3.0, 1.0, 4.0, 1.0], nperseg=4)[2])[1].round(6)
    Array([3., 1., 4., 1.], dtype=float64)
    """
    z = p.at_least_single(promote_inexact(Zxx)[0])
    z, axes = p.cast(z, complex_dtype(z.dtype)), as_axes((time_axis, freq_axis), z.ndim)
    z = fnp.moveaxis(z, axes, (-2, -1))
    natural = 2 * (z.shape[-1] - 1) if input_onesided else z.shape[-1]
    size = natural if nperseg is None else nperseg
    if nfft is None:
        nfft = size if input_onesided and size == natural + 1 else natural
    weights, step, nfft = _segments(window, size, noverlap, nfft, z.dtype)
    pieces = (fnp.fft.irfft if input_onesided else fnp.fft.ifft)(z, nfft)[..., :size]
    total = overlap_add(pieces * (weights * weights.sum()), z.ndim - 2, step, 1)
    cover = overlap_add(p.broadcast_to(weights * weights, pieces.shape[-2:]), 0, step, 1)
    x = total / fnp.where(abs(cover) > _UNCOVERED, cover, 1)
    if boundary:
        x = x[..., size // 2 : x.shape[-1] - size // 2]
    x = p.move_axis(x, -1, axes[0] - (axes[1] < axes[0]))
    times = fnp.arange(len(x), dtype=real_dtype(x.dtype))
    return (times / fs).astype(times.dtype), x


def _averaged(powers: Array, average: str) -> Array:
    """Over the segments. The median is scaled so that for noise it agrees with the mean."""
    if average == "mean":
        return powers.mean(-2)
    if powers.dtype.kind == "c":
        return p.make_complex(_averaged(powers.real, average), _averaged(powers.imag, average))
    odd = (powers.shape[-2] - 1) // 2 * 2 + 1
    return fnp.median(powers, -2) / sum((-1) ** k / (k + 1) for k in range(odd))


def csd(
    x: ArrayLike, y: ArrayLike | None, fs: ArrayLike = 1.0, window: Window = "hann",
    nperseg: int | None = None, noverlap: int | None = None, nfft: int | None = None,
    detrend: Detrend = "constant", return_onesided: bool = True, scaling: str = "density",
    axis: int = -1, average: str = "mean",
) -> tuple[Array, Array]:  # fmt: skip
    """The frequencies and the cross spectrum of two signals, by Welch's method.

    Most arguments are those of `stft`. Without `y` it is `welch`.

    Args:
        nperseg: The length of a segment. As in JAX, by default the whole signal; SciPy's is 256.
        scaling: "density" for power per unit of frequency, or "spectrum" for power.
        average: "mean" or "median", over the segments.
    """
    check_option("scaling", scaling, ("density", "spectrum"))
    check_option("average", average, ("mean", "median"))
    rows = _rows(axis, x) if y is None else _rows(axis, x, y)
    size = _segment_size(window, nperseg, rows[0].shape[-1])
    segments = _segments(window, size, noverlap, nfft, rows[0].dtype)
    is_halved, weights = _is_halved(rows[0], return_onesided), segments.window
    first, *second = (segments.spectra(signal, detrend, is_halved) for signal in rows)
    power = _averaged(first.conj() * second[0] if second else p.squared_size(first), average)
    scale = p.squared_size(weights).sum() * fs if scaling == "density" else abs(weights.sum()) ** 2
    power = power / scale.astype(real_dtype(power.dtype))
    if is_halved:  # each frequency also stands for its negative, unless that is itself
        doubled = 2 * fnp.arange(power.shape[-1])
        power = fnp.where((doubled > 0) & (doubled < segments.nfft), 2 * power, power)
    return segments.frequencies(fs, is_halved), p.move_axis(power, -1, as_axis(axis, power.ndim))


def welch(
    x: ArrayLike, fs: ArrayLike = 1.0, window: Window = "hann", nperseg: int | None = None,
    noverlap: int | None = None, nfft: int | None = None, detrend: Detrend = "constant",
    return_onesided: bool = True, scaling: str = "density", axis: int = -1, average: str = "mean",
) -> tuple[Array, Array]:  # fmt: skip
    """The frequencies and the power spectrum: the `csd` of a signal with itself, which is real."""
    segments = window, nperseg, noverlap, nfft, detrend
    return csd(x, None, fs, *segments, return_onesided, scaling, axis, average)
