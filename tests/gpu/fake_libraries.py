"""The routines of cuBLAS and cuSOLVER that funcarr calls, by their manuals: matrices by columns."""

import ctypes
import functools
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
    return np.ndarray((rows, columns), dtype, flat, strides=(flat.itemsize, pitch * flat.itemsize))


def _table(address, count):
    return _array(address, np.uintp, count).tolist()


def _lapack(name, dtype):
    return linalg.get_lapack_funcs(name, dtype=dtype)


def gemmStridedBatched(
    dtype, handle, transa, transb, m, n, k, alpha, A, lda, strideA, B, ldb, strideB,
    beta, C, ldc, strideC, batchCount,
):  # fmt: skip
    assert _array(beta, dtype, 1) == 0
    for step in range(0, batchCount * dtype.itemsize, dtype.itemsize):
        a = _matrix(A + step * strideA, dtype, m, k, lda, transa)
        b = _matrix(B + step * strideB, dtype, k, n, ldb, transb)
        _matrix(C + step * strideC, dtype, m, n, ldc)[:] = _array(alpha, dtype, 1) * (a @ b)


def trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb):
    a, b = _matrix(Aarray, dtype, *[n if side else m] * 2, lda), _matrix(Barray, dtype, m, n, ldb)
    solve = linalg.get_blas_funcs("trsm", dtype=dtype)
    b[:] = solve(_array(alpha, dtype, 1)[0], a, b, side, not uplo, trans, diag)


def trsmBatched(
    dtype, handle, side, uplo, trans, diag, m, n, alpha, Aarray, lda, Barray, ldb, batchCount
):
    for a, b in zip(_table(Aarray, batchCount), _table(Barray, batchCount)):
        trsm(dtype, handle, side, uplo, trans, diag, m, n, alpha, a, lda, b, ldb)


def potrf_bufferSize(dtype, handle, uplo, n, A, lda):
    return n


def potrf(dtype, handle, uplo, n, A, lda, work, lwork, devInfo):
    assert lwork >= n
    a = _matrix(A, dtype, n, n, lda)
    a[:], _array(devInfo, np.int32, 1)[:] = _lapack("potrf", dtype)(a, lower=not uplo, clean=0)


def potrfBatched(dtype, handle, uplo, n, Aarray, lda, infoArray, batchSize):
    for k, a in enumerate(_table(Aarray, batchSize)):
        potrf(dtype, handle, uplo, n, a, lda, 0, n, infoArray + 4 * k)


def getrf_bufferSize(dtype, handle, m, n, A, lda):
    return n


def getrf(dtype, handle, m, n, A, lda, work, devIpiv, devInfo):
    a = _matrix(A, dtype, m, n, lda)
    a[:], pivots, _array(devInfo, np.int32, 1)[:] = _lapack("getrf", dtype)(a)
    _array(devIpiv, np.int32, min(m, n))[:] = pivots + 1


def getrfBatched(dtype, handle, n, Aarray, lda, PivotArray, infoArray, batchSize):
    for k, a in enumerate(_table(Aarray, batchSize)):
        getrf(dtype, handle, n, n, a, lda, 0, PivotArray + 4 * n * k, infoArray + 4 * k)


def getrs(dtype, handle, trans, n, nrhs, A, lda, devIpiv, B, ldb, devInfo):
    a, b = _matrix(A, dtype, n, n, lda), _matrix(B, dtype, n, nrhs, ldb)
    solution = _lapack("getrs", dtype)(a, _array(devIpiv, np.int32, n) - 1, b, trans)
    b[:], _array(devInfo, np.int32, 1)[:] = solution


def getrsBatched(dtype, handle, trans, n, nrhs, Aarray, lda, devIpiv, Barray, ldb, info, batchSize):
    for k, (a, b) in enumerate(zip(_table(Aarray, batchSize), _table(Barray, batchSize))):
        getrs(dtype, handle, trans, n, nrhs, a, lda, devIpiv + 4 * n * k, b, ldb, info)


def _library(*routines):
    return SimpleNamespace(
        **{
            letter + routine.__name__: functools.partial(routine, np.dtype(char))
            for routine in routines
            for letter, char in zip("sdcz", "fdFD")
        }
    )


cublas = _library(gemmStridedBatched, trsm, trsmBatched, getrfBatched, getrsBatched)
cusolver = _library(potrf_bufferSize, potrf, potrfBatched, getrf_bufferSize, getrf, getrs)
