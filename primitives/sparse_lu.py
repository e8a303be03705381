"""Factorising a sparse matrix, and solving with its factors.

A matrix is `data`, `indices` and `indptr`, after any batch axes. Neither operation has a
derivative: `spsolve` takes that from the equation.
"""

import weakref
from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.types import BOOL, INT64, ArrayType, NDArray
from funcarr.primitives import kinds, rules
from funcarr.primitives.library import library
from funcarr.primitives.rules import Operation
from funcarr.primitives.sparse_factors import System, claim_on, factors_of, holding_claims

__all__ = ["sparse_lu", "sparse_lu_solve"]

_DIGEST_WORDS = 4


def _factor_types(
    data: ArrayType, indices: ArrayType, indptr: ArrayType, ordering: str
) -> tuple[ArrayType, ArrayType]:
    rules.require(data.dtype.char in "fdFD", "sparse_lu", "single or double precision", data)
    batch = data.shape[:-1]
    fits = data.ndim > 0 and indices.shape == data.shape and indptr.shape[:-1] == batch
    fits = fits and indices.dtype.kind == indptr.dtype.kind == "i" and indptr.shape[-1:] > (1,)
    rules.require(fits, "sparse_lu", "compressed rows", data, indices, indptr)
    return ArrayType((*batch, _DIGEST_WORDS), INT64), ArrayType(batch, BOOL)


def _factor(data: NDArray, indices: NDArray, indptr: NDArray, ordering: str) -> list[NDArray]:
    batch, claims = data.shape[:-1], []
    digests, is_regular = np.zeros((*batch, _DIGEST_WORDS), INT64), np.ones(batch, bool)
    for k in np.ndindex(batch):
        if np.isfinite(data[k]).all():
            system = System(data[k], indices[k], indptr[k], ordering)
            claims.append(claim_on(digest := system.digest()))
            digests[k] = np.frombuffer(digest, INT64)
            is_regular[k] = factors_of(system, digest) is not None
    weakref.finalize(digests, claims.clear)
    return [digests, is_regular]


def _matrix_samples(rng: np.random.Generator) -> list[list[NDArray]]:
    indices, indptr = np.array([0, 2, 1, 0, 1, 2], np.int32), np.array([0, 2, 3, 6], np.int32)
    data = rng.normal(size=(2, 6)) + 8 * np.array([1, 0, 1, 0, 0, 1])
    return [[data[0], indices, indptr], [data * 1j, *(np.stack([x, x]) for x in (indices, indptr))]]


sparse_lu: Primitive[list[Array]] = kinds.Library(
    "sparse_lu",
    type_rule=_factor_types,
    evaluate=_factor,
    batch=lambda xs, batched, **params: sparse_lu(*rules.batch_all(xs, batched), **params),
    scope=holding_claims,
    multiple_results=True,
    costly=True,
    samples=lambda rng: [sample(*matrix, ordering="") for matrix in _matrix_samples(rng)],
)
"""The digest under which the factors are kept while it lives, and False if they are singular."""


def _solution_type(
    data: ArrayType, indices: ArrayType, indptr: ArrayType, digest: ArrayType, b: ArrayType,
    ordering: str, transpose: bool,
) -> ArrayType:  # fmt: skip
    fits = digest == _factor_types(data, indices, indptr, ordering)[0] and b.dtype == data.dtype
    fits &= b.shape[:-1] == (*data.shape[:-1], indptr.shape[-1] - 1)
    rules.require(fits, "sparse_lu_solve", "a digest and columns that suit the matrix", digest, b)
    return b


def _solve(
    data: NDArray, indices: NDArray, indptr: NDArray, digests: NDArray, b: NDArray, ordering: str,
    transpose: bool,
) -> NDArray:  # fmt: skip
    x = np.full(b.shape, np.nan, b.dtype)
    for k in np.ndindex(data.shape[:-1]):
        if digests[k].any() and b.size:
            system = System(data[k], indices[k], indptr[k], ordering)
            if factors := factors_of(system, digests[k].tobytes()):
                x[k] = factors.solve(b[k], "N" if transpose else "T")
    return x


def _solve_batch(operands: Sequence[Array], batched: list[bool], **params: object) -> Array:
    if any(batched[:-1]):
        return sparse_lu_solve(*rules.batch_all(operands, batched), **params)
    b = p.move_axis(operands[-1], 0, -1)  # one matrix serves the whole batch, as more columns
    wide = p.reshape_to(b, (*b.shape[:-2], b.shape[-2] * b.shape[-1]))
    x = sparse_lu_solve(*operands[:-1], wide, **params)
    return p.move_axis(p.reshape_to(x, b.shape), -1, 0)


def _solve_samples(rng: np.random.Generator) -> list[Sample]:
    samples = []
    for transpose, matrix in zip((False, True), _matrix_samples(rng)):
        batch = matrix[0].shape[:-1]
        digest = rng.integers(1, 2**62, (*batch, _DIGEST_WORDS))
        b = rules.random_array(rng, (*batch, 3, 2), matrix[0].dtype)
        samples.append(sample(*matrix, digest, b, ordering="", transpose=transpose))
    return samples


sparse_lu_solve: Operation = library(
    "sparse_lu_solve", _solution_type, _solve, batch=_solve_batch, samples=_solve_samples
)
"""`x` with `a @ x = b`, or `a.T @ x = b`, from `a` and its digest. NaN if `a` is singular."""
