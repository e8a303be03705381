"""Primitives that CuPy's functions evaluate. Most of those may wait, so no graph records them.

A routine takes CuPy, the operands and then the results, which are dense and not empty.
"""

import functools
import importlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import Primitive
from funcarr.core.types import FLOAT32, FLOAT64, Axes
from funcarr.scalar.formats import is_half

__all__ = ["ROUTINES", "Declined", "store"]


class Declined(Exception):
    """The library cannot take these operands, so the host must."""


def _single(x: Any) -> Any:
    """Half precision, which the libraries do not all take, widened."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def store(cupy: ModuleType, results: Iterable[object], values: Iterable[object]) -> None:
    for result, value in zip(results, values):
        cupy.copyto(result, value, casting="unsafe")


def _double(x: Any) -> Any:
    """NumPy decomposes single precision in double."""
    return x.astype(np.result_type(x.dtype, FLOAT64), copy=False)


@contextmanager
def _converging() -> Iterator[None]:
    """The host finds which matrices of a batch have failed, and gives NaN for just those."""
    try:
        with importlib.import_module("cupyx").errstate(linalg="raise"):
            yield
    except np.linalg.LinAlgError:
        raise Declined from None


def _syevd(cupy: ModuleType, a: Any, *results: Any, vectors: bool) -> None:
    with _converging():
        found = cupy.linalg.eigh(a) if vectors else [cupy.linalg.eigvalsh(a)]
    store(cupy, results, [*found, 0])


def _gesdd(cupy: ModuleType, a: Any, *results: Any, full: bool) -> None:
    with _converging():
        store(cupy, results, [*cupy.linalg.svd(a, full), 0])


def _singular_values(cupy: ModuleType, a: Any, out: Any) -> None:
    if not cupy.isfinite(a).all():
        raise Declined
    with _converging():
        store(cupy, [out], [cupy.linalg.svd(_double(a), False, False)])


def _qr(cupy: ModuleType, a: Any, *results: Any, full: bool) -> None:
    store(cupy, results, cupy.linalg.qr(_double(a), "complete" if full else "reduced"))


def _sort_keys(cupy: ModuleType, x: Any) -> Any:
    """A radix sort would put NaN first if its sign bit is set."""
    x = _single(x)
    return cupy.where(cupy.isnan(x), x.dtype.type(np.nan), x) if x.dtype.kind == "f" else x


def _sort(cupy: ModuleType, x: Any, out: Any) -> None:
    store(cupy, [out], [cupy.sort(_sort_keys(cupy, x))])


def _argsort(cupy: ModuleType, x: Any, out: Any) -> None:
    store(cupy, [out], [cupy.argsort(_sort_keys(cupy, x))])


def _top_positions(cupy: ModuleType, x: Any, out: Any, k: int) -> None:
    order = cupy.argsort(_sort_keys(cupy, x[..., ::-1]))[..., : -k - 1 : -1]
    store(cupy, [out], [cupy.subtract(x.shape[-1] - 1, order)])


def _fourier(name: str, cupy: ModuleType, x: Any, out: Any, axes: Axes, norm: str) -> None:
    store(cupy, [out], [getattr(cupy.fft, name)(x, None, axes, norm)])


def _irfft(cupy: ModuleType, x: Any, out: Any, axes: Axes, norm: str, size: int) -> None:
    """NumPy ignores imaginary parts that a real signal cannot have; cuFFT needs them to be 0."""
    x = cupy.fft.ifftn(x, None, axes[:-1], norm) if axes[:-1] else x
    half = x.swapaxes(axes[-1], -1).copy()
    half.imag[..., 0] = 0
    if size % 2 == 0:
        half.imag[..., size // 2] = 0
    store(cupy, [out], [cupy.fft.irfft(half, size, -1, norm).swapaxes(axes[-1], -1)])


@functools.cache
def _dot_kernel(cupy: ModuleType) -> Any:
    return cupy.ReductionKernel("T x, T y", "T z", "x * y", "a + b", "z = a", "0", "funcarr_dot")


def _convolve(cupy: ModuleType, x: Any, y: Any, out: Any, kept: range) -> None:
    """Direct sums: `cupy.convolve` takes one row, and may spread a NaN through an FFT."""
    short, long = sorted((_single(x), _single(y)), key=lambda v: v.shape[-1])
    batch, m, n = x.shape[:-1], short.shape[-1], long.shape[-1]
    if len(kept) > n - m + 1 and not cupy.isfinite(short).all():
        raise Declined  # times the padding, it would make NaN of sums that it is no part of
    padded = cupy.zeros((*batch, len(kept) + m - 1), long.dtype)
    padded[..., m - 1 - kept.start : m - 1 - kept.start + n] = long
    strides = *padded.strides, padded.itemsize
    windows = cupy.ndarray((*batch, len(kept), m), long.dtype, padded.data, strides)
    store(cupy, [out], [_dot_kernel(cupy)(windows, short[..., None, ::-1], axis=-1)])


ROUTINES: dict[Primitive[Any], Callable[..., None]] = {
    p.argpartition: lambda cupy, x, out, kth: _argsort(cupy, x, out),
    p.argsort: _argsort,
    p.convolve: _convolve,
    p.fft: functools.partial(_fourier, "fftn"),
    p.gesdd: _gesdd,
    p.ifft: functools.partial(_fourier, "ifftn"),
    p.irfft: _irfft,
    p.partition: lambda cupy, x, out, kth: _sort(cupy, x, out),
    p.qr: _qr,
    p.rfft: functools.partial(_fourier, "rfftn"),
    p.singular_values: _singular_values,
    p.sort: _sort,
    p.syevd: _syevd,
    p.top_positions: _top_positions,
}
