"""Linear operations on whole signals: Fourier transforms and convolution.

Axes count from the end, so that a batch leaves them as they are. `norm` is NumPy's.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import FLOAT32, INT64, ArrayType, Axes, NDArray, Shape, real_dtype, spliced
from funcarr.primitives import kinds, masks, rules
from funcarr.primitives.library import library, type_of
from funcarr.primitives.rules import Operation, Rule
from funcarr.primitives.workers import allowed_threads

__all__ = ["convolve", "convolve_by_windows", "fft", "ifft", "irfft", "rfft"]

_BLOCK = 2048
_WORTH_THREADS = 1 << 18

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The name that the other direction gives to the same scaling."""


def _transform(
    name: str, kind: str, result: Rule, transpose: Rule, *extras: dict[str, int]
) -> Operation:
    """Declare SciPy's n-dimensional transform of this name, from operands of one kind."""

    def type_rule(x: ArrayType, axes: Axes, norm: str, **size: int) -> Any:
        rules.require_dtype(name, kind, x)
        fits = x.dtype.itemsize > 2 and 0 < len(axes) == len(set(axes) & set(range(-x.ndim, 0)))
        rules.require(fits, name, f"single or double precision, and the axes {axes}", x)
        return result(x, axes[-1], **size)

    def evaluate(x: NDArray, axes: Axes, norm: str, **size: int) -> Any:
        import scipy.fft  # slow to import

        if not x.size:
            return np.zeros(*result(type_of(x), axes[-1], **size))
        workers = allowed_threads() if x.size >= _WORTH_THREADS else 1
        if len(axes) == 1:  # which starts in half the time
            return getattr(scipy.fft, name)(x, size.get("size"), axes[0], norm, workers=workers)
        lengths = [*(x.shape[axis] for axis in axes[:-1]), size["size"]] if size else None
        return getattr(scipy.fft, f"{name}n")(x, lengths, axes, norm, workers=workers)

    def samples(rng: np.random.Generator) -> list[Sample]:
        cases = [((6,), (-1,)), ((5, 3), (-2,)), ((2, 4, 3), (-1, -2))]
        dtype, sizes = rules.sample_dtypes(kind)[0], extras or ({}, {}, {})
        return [
            sample(rules.random_array(rng, shape, dtype), axes=axes, norm=norm, **extra)
            for (shape, axes), norm, extra in zip(cases, OPPOSITE_NORM, sizes)
        ]

    primitive: Operation = kinds.Fourier(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        batch=lambda xs, _, **params: primitive(*xs, **params),
        is_inverse=name.startswith("i"),
        is_real="r" in name,
        costly=True,
        joint_jvp=rules.linear_jvp(lambda: primitive),
        transpose=lambda ct, x, axes, norm, **size: (transpose(ct, x, axes, norm),),
        masked_transpose=masks.mixing(),
        samples=samples,
        onnx="DFT",
    )
    return primitive


def _copies(half: ArrayType, axis: int, size: int) -> Array:
    """How many of a real signal's frequencies each entry of its half spectrum stands for."""
    frequency = p.axis_iota(half.shape, half.ndim + axis)
    alone = (frequency == 0) | (2 * frequency == size)
    return p.select(alone, *(p.like(n, ArrayType((), real_dtype(half.dtype))) for n in (1, 2)))


def _scaled_conjugate(x: Array, factor: Array) -> Array:
    return p.make_complex(p.real(x) * factor, -p.imag(x) * factor)


def _rfft_transpose(ct: Array, x: ArrayType, axes: Axes, norm: str) -> Array:
    size = x.shape[axes[-1]]
    shared = _scaled_conjugate(ct, 1 / _copies(ct.type, axes[-1], size))
    return irfft(shared, axes=axes, norm=OPPOSITE_NORM[norm], size=size)


def _irfft_transpose(ct: Array, x: ArrayType, axes: Axes, norm: str) -> Array:
    spectrum = rfft(ct, axes=axes, norm=OPPOSITE_NORM[norm])
    return _scaled_conjugate(spectrum, _copies(x, axes[-1], ct.shape[axes[-1]]))


def _half_spectrum(x: ArrayType, axis: int) -> ArrayType:
    shape = spliced(x.shape, x.ndim + axis, x.shape[axis] // 2 + 1)
    return ArrayType(shape, np.result_type(x.dtype, np.complex64))


def _real_signal(x: ArrayType, axis: int, size: int) -> ArrayType:
    rules.require(x.shape[axis] == size // 2 + 1, "irfft", f"half of {size} frequencies", x)
    return ArrayType(spliced(x.shape, x.ndim + axis, size), real_dtype(x.dtype))


# The matrix of a complex transform is symmetric, so in JAX's convention it is its own transpose.
fft: Operation = _transform(
    "fft", "c", lambda x, axis: x, lambda ct, x, axes, norm: fft(ct, axes=axes, norm=norm)
)
ifft: Operation = _transform(
    "ifft", "c", lambda x, axis: x, lambda ct, x, axes, norm: ifft(ct, axes=axes, norm=norm)
)
rfft: Operation = _transform("rfft", "f", _half_spectrum, _rfft_transpose)
irfft: Operation = _transform(
    "irfft", "c", _real_signal, _irfft_transpose, {"size": 10}, {"size": 9}, {"size": 6}
)
"""The real signal with `size` elements along the last of `axes`, from its half spectrum."""


def _convolved_type(x: ArrayType, y: ArrayType, kept: range) -> ArrayType:
    rules.require_dtype("convolve", "biufc", x, y)
    fits = min(x.ndim, y.ndim) > 0 and x.shape[:-1] == y.shape[:-1]
    rules.require(fits, "convolve", "rows with the same batch", x, y)
    short, long = sorted((x.shape[-1], y.shape[-1]))
    fits = kept.step == 1 and 0 <= kept.start < short and long <= kept.stop < short + long
    rules.require(fits, "convolve", f"rows that overlap fully only within {kept}", x, y)
    return x.with_shape((*x.shape[:-1], len(kept)))


def _valid_convolution(short: NDArray, long: NDArray) -> NDArray:
    """Very long sums go block by block, so that all of them read a block while it is in cache."""
    if len(short) <= _BLOCK or short.dtype.char not in "fdFD":
        return np.convolve(short, long, "valid")
    total = np.zeros(len(long) - len(short) + 1, np.result_type(short, np.float64))
    for start in range(0, len(short), _BLOCK):
        block, stop = short[start : start + _BLOCK], len(long) - start
        total += np.convolve(block, long[stop - len(block) - len(total) + 1 : stop], "valid")
    return total


def _row_convolver(short: int, long: int, kept: range) -> Callable[[NDArray, NDArray], NDArray]:
    """Computes little more than what is kept: a filter's cotangent is a few sums of long rows."""
    padding = short - 1 - kept.start, kept.stop - long
    if padding == (0, 0):
        return _valid_convolution
    if len(kept) >= long:
        return lambda x, y: np.convolve(x, y)[kept.start : kept.stop]
    return lambda x, y: _valid_convolution(x, np.pad(y, padding))


def _convolve(x: NDArray, y: NDArray, kept: range) -> NDArray:
    result = np.empty((*x.shape[:-1], len(kept)), x.dtype)
    wide = FLOAT32 if x.dtype.kind == "V" else x.dtype
    x, y = (v.astype(wide, copy=False) for v in sorted((x, y), key=lambda v: v.shape[-1]))
    function = _row_convolver(x.shape[-1], y.shape[-1], kept)
    for row in np.ndindex(x.shape[:-1]):
        result[row] = function(x[row], y[row])
    return result


def convolve_by_windows(x: Array, y: Array, kept: range) -> Array | None:
    """`convolve` as sums that the compiler can vectorise, or None for narrow dtypes."""
    taps, signal = sorted((x, y), key=lambda v: v.shape[-1])
    axis, lag, length = x.ndim - 1, taps.shape[-1] - 1, signal.shape[-1]
    if x.itemsize < 4 or not x.size:
        return None
    margin = p.zeros(x.type.with_shape((*x.shape[:-1], lag)))
    padded = p.concatenate([margin, signal, margin], axis) if lag else signal
    backwards = p.take_range(taps, axis, range(lag, -1, -1))

    def sums(part: range) -> Array:
        reach = p.take_range(padded, axis, range(part.start, part.stop + lag))
        windows = p.sliding_window(reach, axis=axis, size=lag + 1, stride=1, dilation=1)
        shape = windows.shape
        terms = windows * p.broadcast_along(backwards, shape, (*range(axis), axis + 1))
        if part.start != lag:  # an infinite tap must not make NaN of the margins
            source = p.axis_iota(shape, axis) + p.axis_iota(shape, axis + 1) + (part.start - lag)
            terms = p.gate((source >= 0) & (source < length), terms)
        return p.reduce_sum(terms, axes=(axis + 1,))

    parts = range(kept.start, lag), range(lag, length), range(length, kept.stop)
    return p.concatenate([sums(part) for part in parts if part], axis)


def _convolve_transpose(
    ct: Array, x: Any, y: Any, kept: range
) -> tuple[Array | None, Array | None]:
    if not rules.is_linear(x):
        return _convolve_transpose(ct, y, x, kept)[::-1]
    last = y.shape[-1] - 1
    backwards = p.take_range(y, y.ndim - 1, range(last, -1, -1))
    start = last - kept.start
    return convolve(ct, backwards, kept=range(start, start + x.shape[-1])), None


def _convolve_masks(
    transpose: kinds.Transpose, ct: masks.Cotangent, x: Any, y: Any, kept: range
) -> masks.Cotangents:
    """An element of either operand is left out unless a result within its reach counts."""
    if ct.mask is None:
        return masks.unmasked(transpose(ct.value, x, y, kept))
    if not rules.is_linear(x):
        return _convolve_masks(transpose, ct, y, x, kept)[::-1]
    last = x.ndim - 1
    counted = p.cumsum(p.cast(ct.flags(), INT64), axis=last, reverse=False)
    counted = p.concatenate([p.zeros(ArrayType((*x.shape[:-1], 1), INT64)), counted], last)

    def used(shape: Shape, reach: int) -> Array:
        first = p.axis_iota(shape, last) - kept.start
        ends = (p.clip(k, p.like(0, k), p.like(len(kept), k)) for k in (first, first + reach))
        return p.less(*(p.take_last(counted, k) for k in ends))

    other = p.select(used(y.shape, x.shape[-1]), y, p.like(0, y))
    value, _ = transpose(ct.cleaned(), x, other, kept)
    assert value is not None
    return [masks.Cotangent(value, masks.Mask(used(x.shape, y.shape[-1])), clean=False), None]


convolve: Operation = library(
    "convolve",
    _convolved_type,
    _convolve,
    jvp=(
        lambda t, out, x, y, kept: convolve(t, y, kept=kept),
        lambda t, out, x, y, kept: convolve(x, t, kept=kept),
    ),
    transpose=_convolve_transpose,
    masked_transpose=_convolve_masks,
    linear_in=(0, 1),
    simplify=lambda _, x, y, kept: convolve_by_windows(x, y, kept=kept),
    samples=lambda rng: [
        sample(*(rules.random_array(rng, (2, n), dtype) for n in (9, 4)), kept=kept)
        for kept, dtype in [(range(12), "f8"), (range(1, 10), "c16"), (range(3, 9), "f8")]
    ],
)
"""The elements `kept` of the full convolution along the last axis."""
