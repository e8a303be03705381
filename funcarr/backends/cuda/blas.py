"""Products and factorisations by cuBLAS and cuSOLVER, which a graph can record.

They are called directly: CuPy's wrappers would wait for the device, copy transposes, and take TF32
from the environment. They read a matrix by columns, and so see the transpose of ours.
"""

import functools
import importlib
import math
import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.backends.cuda.gemm import Gemm
from funcarr.backends.cuda.library import store
from funcarr.core.primitive import Primitive
from funcarr.core.types import FLOAT32, INT32, DType
from funcarr.primitives.lapack import routine_name

__all__ = ["ROUTINES", "Libraries", "multiply"]

# cuBLAS's enumerations. False and True are also "as it is" and "transposed", and "has a diagonal"
# and "has ones there".
_UPPER, _RIGHT, _ANY_ALGORITHM = 1, 1, -1
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_TYPES, _FAST_TF32 = {"float32": 68, "float64": 70}, 77
_BATCHED_ROWS = 128  # for each matrix of the batch; beyond that, one call for each is quicker
_WORKSPACE_BYTES = 32 << 20  # as NVIDIA advises for Hopper

# cuBLAS takes its factors by their addresses on the host.
_SCALARS = {char: np.array([0, 1], char) for char in "fdFD"}
_ZERO = {char: pair.ctypes.data for char, pair in _SCALARS.items()}
_ONE = {char: pair[1:].ctypes.data for char, pair in _SCALARS.items()}


class Libraries:
    """One GPU's routines, on the current stream. One thread at a time may use them.

    CuPy's bindings refuse to be recorded, so NVIDIA's own are taken where they are installed.
    """

    def __init__(self, cupy: ModuleType, may_record: bool) -> None:
        self.cupy, self.may_record = cupy, may_record
        self._handles: dict[str, tuple[ModuleType, int, Any]] = {}

    def blas(self, name: str, dtype: DType | None = None) -> Callable[..., Any]:
        return self._routine("cublas", routine_name(name, dtype) if dtype else name)

    def solver(self, name: str, dtype: DType) -> Callable[..., Any]:
        return self._routine("cusolver", routine_name(name, dtype))

    def _routine(self, library: str, name: str) -> Callable[..., Any]:
        cuda, is_blas = self.cupy.cuda, library == "cublas"
        if not self.may_record:
            name = re.sub("_(?!buffer)(.)", lambda match: match[1].upper(), name)
            handle = getattr(cuda.device, f"get_{library}_handle")()
            return functools.partial(getattr(getattr(cuda, library), name), handle)
        if library not in self._handles:
            module = importlib.import_module(f"nvmath.bindings.{library}{'' if is_blas else 'Dn'}")
            workspace = self.cupy.empty(_WORKSPACE_BYTES * is_blas, np.uint8)
            self._handles[library] = module, module.create(), workspace
        module, handle, workspace = self._handles[library]
        module.set_stream(handle, cuda.get_current_stream().ptr)
        if is_blas:  # which choosing a stream undoes. Without one, a graph would have to allocate
            module.set_workspace(handle, workspace.data.ptr, workspace.size)
        return functools.partial(getattr(module, name), handle)


def multiply(cuda: Libraries, gemm: Gemm, addresses: Sequence[int]) -> None:
    """`c = a @ b` at these addresses, as `c.T = b.T @ a.T`."""
    (count, m, n, k), dtype = gemm.sizes, gemm.result.buffer.dtype
    a, b, c = (
        (address, _DATA_TYPES[x.buffer.dtype.name], x.pitch, x.stride)
        for address, x in zip(addresses, (gemm.left, gemm.right, gemm.result))
    )
    is_rounded = gemm.is_coarse and gemm.left.buffer.dtype == FLOAT32
    cuda.blas("gemm_strided_batched_ex")(
        gemm.right.by_columns, gemm.left.by_columns, n, m, k, _ONE[dtype.char], *b, *a,
        (_ZERO if gemm.is_fresh else _ONE)[dtype.char], *c, count,
        _FAST_TF32 if is_rounded else _COMPUTE_TYPES[dtype.name], _ANY_ALGORITHM,
    )  # fmt: skip


def _starts(x: Any, ndim: int = 2) -> range:
    """The address of each matrix of a dense array, or of each vector or scalar."""
    step = x.itemsize * math.prod(x.shape[x.ndim - ndim :])
    return range(x.data.ptr, x.data.ptr + x.size * x.itemsize, step)


def _is_batched(a: Any) -> bool:
    count, (m, n) = len(_starts(a)), a.shape[-2:]
    return bool(count > 1 and m == n <= _BATCHED_ROWS * count)


def _table(cuda: Libraries, x: Any) -> Any:
    """The addresses of the matrices, on the device. Keep it until the call has been made."""
    starts = _starts(x)
    return cuda.cupy.arange(starts.start, starts.stop, starts.step, dtype=np.uintp)


def _potrf(cuda: Libraries, a: Any, factor: Any, status: Any) -> None:
    n = a.shape[-1]
    store(cuda.cupy, [factor], [a])
    if _is_batched(a):
        table = _table(cuda, factor)
        potrf = cuda.solver("potrf_batched", a.dtype)
        potrf(_UPPER, n, table.data.ptr, n, status.data.ptr, status.size)
        return
    size = cuda.solver("potrf_buffer_size", a.dtype)(_UPPER, n, factor.data.ptr, n)
    work = cuda.cupy.empty(size, a.dtype)
    for matrix, info in zip(_starts(factor), _starts(status, 0)):
        cuda.solver("potrf", a.dtype)(_UPPER, n, matrix, n, work.data.ptr, size, info)


def _by_columns(x: Any) -> Any:
    return x.swapaxes(-1, -2).copy()


def _getrf(cuda: Libraries, a: Any, factors: Any, pivots: Any) -> None:
    (m, n), lu, status = a.shape[-2:], _by_columns(a), cuda.cupy.empty(len(_starts(a)), INT32)
    if _is_batched(a):
        table = _table(cuda, lu)
        getrf = cuda.blas("getrf_batched", a.dtype)
        getrf(n, table.data.ptr, n, pivots.data.ptr, status.data.ptr, status.size)
    else:
        work = cuda.cupy.empty(
            cuda.solver("getrf_buffer_size", a.dtype)(m, n, lu.data.ptr, m), a.dtype
        )
        for matrix, rows in zip(_starts(lu), _starts(pivots, 1)):
            cuda.solver("getrf", a.dtype)(m, n, matrix, m, work.data.ptr, rows, status.data.ptr)
    store(cuda.cupy, [factors], [lu.swapaxes(-1, -2)])


def _getrs(cuda: Libraries, factors: Any, pivots: Any, b: Any, out: Any, transpose: bool) -> None:
    (n, k), lu, x = b.shape[-2:], _by_columns(factors), _by_columns(b)
    if _is_batched(factors):
        lus, xs, on_host = _table(cuda, lu), _table(cuda, x), np.zeros(1, INT32)
        cuda.blas("getrs_batched", b.dtype)(
            transpose, n, k, lus.data.ptr, n, pivots.data.ptr, xs.data.ptr, n,
            on_host.ctypes.data, xs.size,
        )  # fmt: skip
    else:
        getrs, status = cuda.solver("getrs", b.dtype), cuda.cupy.empty(1, INT32)
        for matrix, rows, rhs in zip(_starts(lu), _starts(pivots, 1), _starts(x)):
            getrs(transpose, n, k, matrix, n, rows, rhs, n, status.data.ptr)
    store(cuda.cupy, [out], [x.swapaxes(-1, -2)])


def _triangular_solve(
    cuda: Libraries, a: Any, b: Any, x: Any, transpose: bool, lower: bool, unit_diagonal: bool
) -> None:
    """Read by columns, `a @ x = b` says `x.T @ a.T = b.T`: a solve from the right."""
    n, k = b.shape[-2:]
    options = _RIGHT, _UPPER * lower, transpose, unit_diagonal, k, n, _ONE[a.dtype.char]
    store(cuda.cupy, [x], [b])
    if _is_batched(a):
        matrices, xs = _table(cuda, a), _table(cuda, x)
        cuda.blas("trsm_batched", a.dtype)(*options, matrices.data.ptr, n, xs.data.ptr, k, xs.size)
        return
    for matrix, rhs in zip(_starts(a), _starts(x)):
        cuda.blas("trsm", a.dtype)(*options, matrix, n, rhs, k)


ROUTINES: dict[Primitive[Any], Callable[..., None]] = {
    p.getrf: _getrf,
    p.getrs: _getrs,
    p.lu: _getrf,
    p.potrf: _potrf,
    p.triangular_solve: _triangular_solve,
}
