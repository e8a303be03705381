"""The routines of cuBLAS and cuSOLVER that funcarr calls, by their manuals: matrices by columns."""

import ctypes
import functools
import re
from types import SimpleNamespace

import numpy as np
from scipy import linalg


def _array(address, dtype, count):
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


def _matrix(address, dtype, rows, columns, pitch, transposed=False):
    if transposed:
        return _matrix(address, dtype, columns, rows, pitch).T
    assert pitch >= rows, "the libraries refuse this leading dimension"
    flat = _array(address, dtype, pitch * (columns - 1) + rows)
    return np.ndarray(
        (rows, columns), dtype, flat.view(np.uint8), strides=(flat.itemsize, pitch * flat.itemsize)
    )


def _table(address, count):
    return _array(address, np.uintp, count).tolist()


def _lapack(name, dtype):
    return linalg.get_lapack_funcs(name, dtype=dtype)


def _rounded_to_tf32(x):
    return ((x.copy().view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)


def gemm_strided_batched_ex(
    handle, transa, transb, m, n, k, alpha, a, atype, lda, stride_a, b, btype, ldb, stride_b,
    beta, c, ctype, ldc, stride_c, batch_count, compute_type, algo,
):  # fmt: skip
    dtype, wide = (np.dtype({0: "f4", 1: "f8", 2: "f2", 14: "bfloat16"}[x]) for x in (atype, ctype))
    assert (atype, ctype, compute_type) in {
        (0, 0, 68),
        (0, 0, 77),
        (1, 1, 70),
        (2, 0, 68),
        (14, 0, 68),
    }
    assert (btype, algo, _array(alpha, wide, 1)) == (atype, -1, 1)
    for j in range(batch_count):
        x = _matrix(a + j * stride_a * dtype.itemsize, dtype, m, k, lda, transa).astype(wide)
        y = _matrix(b + j * stride_b * dtype.itemsize, dtype, k, n, ldb, transb).astype(wide)
        z = _matrix(c + j * stride_c * wide.itemsize, wide, m, n, ldc)
        x, y = map(_rounded_to_tf32, (x, y)) if compute_type == 77 else (x, y)
        z[:] = x @ y + (z if _array(beta, wide, 1) else 0)


def trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb):
    a, b = _matrix(Aarray, dtype, *[n if side else m] * 2, lda), _matrix(Barray, dtype, m, n, ldb)
    solve = linalg.get_blas_funcs("trsm", dtype=dtype)
    b[:] = solve(_array(alpha, dtype, 1)[0], a, b, side, not uplo, trans, diag)


def trsm_batched(
    dtype, handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb, batchCount
):
    for a, b in zip(_table(Aarray, batchCount), _table(Barray, batchCount)):
        trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb)


def potrf_buffer_size(dtype, handle, uplo, n, A, lda):
    return n


def potrf(dtype, handle, uplo, n, A, lda, work, lwork, devInfo):
    assert lwork >= n
    a = _matrix(A, dtype, n, n, lda)
    a[:], _array(devInfo, np.int32, 1)[:] = _lapack("potrf", dtype)(a, lower=not uplo, clean=0)


def potrf_batched(dtype, handle, uplo, n, Aarray, lda, infoArray, batchSize):
    for k, a in enumerate(_table(Aarray, batchSize)):
        potrf(dtype, handle, uplo, n, a, lda, 0, n, infoArray + 4 * k)


def getrf_buffer_size(dtype, handle, m, n, A, lda):
    return n


def getrf(dtype, handle, m, n, A, lda, work, devIpiv, devInfo):
    a = _matrix(A, dtype, m, n, lda)
    a[:], pivots, _array(devInfo, np.int32, 1)[:] = _lapack("getrf", dtype)(a)
    _array(devIpiv, np.int32, min(m, n))[:] = pivots + 1


def getrf_batched(dtype, handle, n, Aarray, lda, PivotArray, infoArray, batchSize):
    for k, a in enumerate(_table(Aarray, batchSize)):
        getrf(dtype, handle, n, n, a, lda, 0, PivotArray + 4 * n * k, infoArray + 4 * k)


def getrs(dtype, handle, trans, n, nrhs, A, lda, devIpiv, B, ldb, devInfo):
    a, b = _matrix(A, dtype, n, n, lda), _matrix(B, dtype, n, nrhs, ldb)
    solution = _lapack("getrs", dtype)(a, _array(devIpiv, np.int32, n) - 1, b, trans)
    b[:], _array(devInfo, np.int32, 1)[:] = solution


def getrs_batched(
    dtype, handle, trans, n, nrhs, Aarray, lda, devIpiv, Barray, ldb, info, batchSize
):
    for k, (a, b) in enumerate(zip(_table(Aarray, batchSize), _table(Barray, batchSize))):
        getrs(dtype, handle, trans, n, nrhs, a, lda, devIpiv + 4 * n * k, b, ldb, info)


def _typed(*routines):
    return {
        letter + routine.__name__: functools.partial(routine, np.dtype(char))
        for routine in routines
        for letter, char in zip("sdcz", "fdFD")
    }


BLAS = _typed(trsm, trsm_batched, getrf_batched, getrs_batched)
BLAS["gemm_strided_batched_ex"] = gemm_strided_batched_ex
SOLVER = _typed(potrf_buffer_size, potrf, potrf_batched, getrf_buffer_size, getrf, getrs)


class Handle:
    def __init__(self, stream=None):
        self.stream, self.has_workspace = stream, True


def _on_stream(name, routine):
    @functools.wraps(routine)
    def call(handle, *args):
        if name.endswith("size"):
            return routine(handle, *args)
        assert handle.has_workspace or name not in BLAS
        return handle.stream._do(lambda: routine(handle, *args))

    return call


def of_cupy(routines):
    camel = functools.partial(re.sub, "_(batched|strided|size|ex)", lambda m: m[1].title())
    return SimpleNamespace(**{camel(name): _on_stream(name, x) for name, x in routines.items()})


def of_nvidia(routines, streams):
    def set_stream(handle, stream_id):
        handle.stream, handle.has_workspace = streams[stream_id], False

    def set_workspace(handle, workspace, workspace_size_in_bytes):
        handle.has_workspace = True

    own = {"create": lambda: Handle(), "set_stream": set_stream}
    own |= {"set_workspace": set_workspace} if routines is BLAS else {}
    return SimpleNamespace(**own, **{name: _on_stream(name, x) for name, x in routines.items()})
