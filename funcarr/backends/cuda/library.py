"""Primitives that CUDA's libraries evaluate.

A routine takes CuPy, the operands and then the results, which are dense and not empty. Products and
factorisations call cuBLAS and cuSOLVER directly: CuPy's wrappers would wait for the device, copy
transposes, and take TF32 from the environment. Those libraries read a matrix by columns, and so see
the transpose of ours.
"""

import functools
import importlib
import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import Primitive
from funcarr.core.types import FLOAT32, FLOAT64, INT32, Axes, DType
from funcarr.primitives.lapack import routine_name
from funcarr.primitives.products import as_matrices
from funcarr.scalar.formats import is_half

__all__ = ["ROUTINES", "Declined"]

# cuBLAS's enumerations. False and True are also "as it is" and "transposed", and "has a diagonal"
# and "has ones there".
_UPPER, _RIGHT = 1, 1
_LARGEST_EXTENT = 2**31 - 1
_BATCHED_ROWS = 128  # for each matrix of the batch; beyond that, one call for each is quicker


class Declined(Exception):
    """The library cannot take these operands, so the host must."""


def _blas(cupy: ModuleType, name: str, dtype: DType) -> Callable[..., Any]:
    routine = getattr(cupy.cuda.cublas, routine_name(name, dtype))
    return functools.partial(routine, cupy.cuda.device.get_cublas_handle())


def _solver(cupy: ModuleType, name: str, dtype: DType) -> Callable[..., Any]:
    routine = getattr(cupy.cuda.cusolver, routine_name(name, dtype))
    return functools.partial(routine, cupy.cuda.device.get_cusolver_handle())


# cuBLAS takes its factors by their addresses on the host.
_SCALARS = {char: np.array([0, 1], char) for char in "fdFD"}
_ZERO = {char: pair.ctypes.data for char, pair in _SCALARS.items()}
_ONE = {char: pair[1:].ctypes.data for char, pair in _SCALARS.items()}


def _single(x: Any) -> Any:
    """Half precision, which the libraries do not all take, widened."""
    return x.astype(FLOAT32) if is_half(x.dtype) else x


def _store(cupy: ModuleType, results: Iterable[object], values: Iterable[object]) -> None:
    for result, value in zip(results, values):
        cupy.copyto(result, value, casting="unsafe")


def _blas_operand(stack: Any) -> tuple[Any, bool, int, int]:
    """A stack, copied if it must be: whether it lies by columns, its pitch and its batch stride."""
    _, rows, columns = stack.shape
    batch, row, column = (n // stack.itemsize for n in stack.strides)
    if columns == 1 or column == 1:
        return stack, False, row if rows > 1 else columns, batch
    if rows == 1 or row == 1:
        return stack, True, column, batch
    return _blas_operand(stack.copy())


def _multiply(cupy: ModuleType, a: Any, b: Any, out: Any) -> None:
    """`out = a @ b` for stacks of matrices, as `out.T = b.T @ a.T`."""
    (count, m, k), n, char = a.shape, b.shape[2], a.dtype.char
    if char not in "fdFD" or max(a.size, b.size) > _LARGEST_EXTENT:
        cupy.matmul(a, b, out=out)
        return
    (a, flip_a, *layout_a), (b, flip_b, *layout_b) = _blas_operand(a), _blas_operand(b)
    _blas(cupy, "gemmStridedBatched", a.dtype)(
        flip_b, flip_a, n, m, k, _ONE[char], b.data.ptr, *layout_b, a.data.ptr, *layout_a,
        _ZERO[char], out.data.ptr, n, m * n, count,
    )  # fmt: skip


def _contract(cupy: ModuleType, x: Any, y: Any, out: Any, left: Axes, right: Axes) -> None:
    plan, in_order = as_matrices(x.shape, y.shape, left, right), tuple(range(out.ndim))
    if tuple(plan[-1]) != in_order:  # the other way round may need no transposition afterwards
        x, y, plan = y, x, as_matrices(y.shape, x.shape, right, left)
    x_axes, x_shape, y_axes, y_shape, shape, axes = plan
    a = _single(x).transpose(x_axes).reshape(-1, *x_shape[-2:])
    b = _single(y).transpose(y_axes).reshape(-1, *y_shape[-2:])
    is_direct = tuple(axes) == in_order and a.dtype == out.dtype
    product = out if is_direct else cupy.empty(shape, a.dtype)
    _multiply(cupy, a, b, product.reshape(*a.shape[:2], b.shape[2]))
    if not is_direct:
        _store(cupy, [out], [product.transpose(axes)])


def _starts(x: Any, ndim: int = 2) -> range:
    """The address of each matrix of a dense array, or of each vector or scalar."""
    step = x.itemsize * math.prod(x.shape[x.ndim - ndim :])
    return range(x.data.ptr, x.data.ptr + x.size * x.itemsize, step)


def _is_batched(a: Any) -> bool:
    count, (m, n) = len(_starts(a)), a.shape[-2:]
    return bool(count > 1 and m == n <= _BATCHED_ROWS * count)


def _table(cupy: ModuleType, x: Any) -> Any:
    """The addresses of the matrices, on the device. Keep it until the call has been made."""
    starts = _starts(x)
    return cupy.arange(starts.start, starts.stop, starts.step, dtype=np.uintp)


def _potrf(cupy: ModuleType, a: Any, factor: Any, status: Any) -> None:
    n = a.shape[-1]
    _store(cupy, [factor], [a])
    if _is_batched(a):
        table = _table(cupy, factor)
        potrf = _solver(cupy, "potrfBatched", a.dtype)
        potrf(_UPPER, n, table.data.ptr, n, status.data.ptr, status.size)
        return
    size = _solver(cupy, "potrf_bufferSize", a.dtype)(_UPPER, n, factor.data.ptr, n)
    work = cupy.empty(size, a.dtype)
    for matrix, info in zip(_starts(factor), _starts(status, 0)):
        _solver(cupy, "potrf", a.dtype)(_UPPER, n, matrix, n, work.data.ptr, size, info)


def _by_columns(x: Any) -> Any:
    return x.swapaxes(-1, -2).copy()


def _getrf(cupy: ModuleType, a: Any, factors: Any, pivots: Any) -> None:
    (m, n), lu, status = a.shape[-2:], _by_columns(a), cupy.empty(len(_starts(a)), INT32)
    if _is_batched(a):
        table = _table(cupy, lu)
        getrf = _blas(cupy, "getrfBatched", a.dtype)
        getrf(n, table.data.ptr, n, pivots.data.ptr, status.data.ptr, status.size)
    else:
        work = cupy.empty(_solver(cupy, "getrf_bufferSize", a.dtype)(m, n, lu.data.ptr, m), a.dtype)
        for matrix, rows in zip(_starts(lu), _starts(pivots, 1)):
            _solver(cupy, "getrf", a.dtype)(m, n, matrix, m, work.data.ptr, rows, status.data.ptr)
    _store(cupy, [factors], [lu.swapaxes(-1, -2)])


def _getrs(cupy: ModuleType, factors: Any, pivots: Any, b: Any, out: Any, transpose: bool) -> None:
    (n, k), lu, x = b.shape[-2:], _by_columns(factors), _by_columns(b)
    if _is_batched(factors):
        lus, xs, on_host = _table(cupy, lu), _table(cupy, x), np.zeros(1, INT32)
        _blas(cupy, "getrsBatched", b.dtype)(
            transpose, n, k, lus.data.ptr, n, pivots.data.ptr, xs.data.ptr, n,
            on_host.ctypes.data, xs.size,
        )  # fmt: skip
    else:
        getrs, status = _solver(cupy, "getrs", b.dtype), cupy.empty(1, INT32)
        for matrix, rows, rhs in zip(_starts(lu), _starts(pivots, 1), _starts(x)):
            getrs(transpose, n, k, matrix, n, rows, rhs, n, status.data.ptr)
    _store(cupy, [out], [x.swapaxes(-1, -2)])


def _triangular_solve(
    cupy: ModuleType, a: Any, b: Any, x: Any, transpose: bool, lower: bool, unit_diagonal: bool
) -> None:
    """Read by columns, `a @ x = b` says `x.T @ a.T = b.T`: a solve from the right."""
    n, k = b.shape[-2:]
    options = _RIGHT, _UPPER * lower, transpose, unit_diagonal, k, n, _ONE[a.dtype.char]
    _store(cupy, [x], [b])
    if _is_batched(a):
        matrices, xs = _table(cupy, a), _table(cupy, x)
        _blas(cupy, "trsmBatched", a.dtype)(*options, matrices.data.ptr, n, xs.data.ptr, k, xs.size)
        return
    for matrix, rhs in zip(_starts(a), _starts(x)):
        _blas(cupy, "trsm", a.dtype)(*options, matrix, n, rhs, k)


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
    _store(cupy, results, [*found, 0])


def _gesdd(cupy: ModuleType, a: Any, *results: Any, full: bool) -> None:
    with _converging():
        _store(cupy, results, [*cupy.linalg.svd(a, full), 0])


def _singular_values(cupy: ModuleType, a: Any, out: Any) -> None:
    if not cupy.isfinite(a).all():
        raise Declined
    with _converging():
        _store(cupy, [out], [cupy.linalg.svd(_double(a), False, False)])


def _qr(cupy: ModuleType, a: Any, *results: Any, full: bool) -> None:
    _store(cupy, results, cupy.linalg.qr(_double(a), "complete" if full else "reduced"))


def _sort_keys(cupy: ModuleType, x: Any) -> Any:
    """A radix sort would put NaN first if its sign bit is set."""
    x = _single(x)
    return cupy.where(cupy.isnan(x), x.dtype.type(np.nan), x) if x.dtype.kind == "f" else x


def _sort(cupy: ModuleType, x: Any, out: Any) -> None:
    _store(cupy, [out], [cupy.sort(_sort_keys(cupy, x))])


def _argsort(cupy: ModuleType, x: Any, out: Any) -> None:
    _store(cupy, [out], [cupy.argsort(_sort_keys(cupy, x))])


def _top_positions(cupy: ModuleType, x: Any, out: Any, k: int) -> None:
    order = cupy.argsort(_sort_keys(cupy, x[..., ::-1]))[..., : -k - 1 : -1]
    _store(cupy, [out], [cupy.subtract(x.shape[-1] - 1, order)])


def _fourier(name: str, cupy: ModuleType, x: Any, out: Any, axes: Axes, norm: str) -> None:
    _store(cupy, [out], [getattr(cupy.fft, name)(x, None, axes, norm)])


def _irfft(cupy: ModuleType, x: Any, out: Any, axes: Axes, norm: str, size: int) -> None:
    """NumPy ignores imaginary parts that a real signal cannot have; cuFFT needs them to be 0."""
    x = cupy.fft.ifftn(x, None, axes[:-1], norm) if axes[:-1] else x
    half = x.swapaxes(axes[-1], -1).copy()
    half.imag[..., 0] = 0
    if size % 2 == 0:
        half.imag[..., size // 2] = 0
    _store(cupy, [out], [cupy.fft.irfft(half, size, -1, norm).swapaxes(axes[-1], -1)])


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
    _store(cupy, [out], [_dot_kernel(cupy)(windows, short[..., None, ::-1], axis=-1)])


ROUTINES: dict[Primitive[Any], Callable[..., None]] = {
    p.argpartition: lambda cupy, x, out, kth: _argsort(cupy, x, out),
    p.argsort: _argsort,
    p.contract: _contract,
    p.convolve: _convolve,
    p.fft: functools.partial(_fourier, "fftn"),
    p.gesdd: _gesdd,
    p.getrf: _getrf,
    p.getrs: _getrs,
    p.ifft: functools.partial(_fourier, "ifftn"),
    p.irfft: _irfft,
    p.lu: _getrf,
    p.partition: lambda cupy, x, out, kth: _sort(cupy, x, out),
    p.potrf: _potrf,
    p.qr: _qr,
    p.rfft: functools.partial(_fourier, "rfftn"),
    p.singular_values: _singular_values,
    p.sort: _sort,
    p.syevd: _syevd,
    p.top_positions: _top_positions,
    p.triangular_solve: _triangular_solve,
}
