"""LAPACK's iterations as they are, for compiled code to call without Python.

`eigh` and `svd` expand into these. Like NumPy they work in double precision, since the signs of
vectors depend on it. Cases that would destroy an operand are left to NumPy.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Rule
from funcarr.core.types import FLOAT64, INT32, ArrayType, NDArray
from funcarr.primitives.decompositions import shared
from funcarr.primitives.library import Fortran, Result, library

__all__ = ["gesdd", "syevd"]

# Beyond this a callback's cost is lost in the work, and NumPy sizes the workspace for speed.
_LARGEST_NATIVE_MATRIX = 128


def _routine(
    name: str, type_rule: Rule, evaluate: Rule, lower: Rule, samples: Any
) -> Primitive[Any]:
    """Declare a routine. After its results comes a status, which is 0 if it converged."""

    def types(a: ArrayType, **params: Any) -> tuple[ArrayType, ...]:
        return *type_rule(a, **params), ArrayType(a.shape[:-2], INT32)

    def with_status(a: NDArray, **params: Any) -> list[NDArray]:
        return [*evaluate(a, **params), np.zeros(a.shape[:-2], INT32)]

    def lower_if_native(a: ArrayType, **params: Any) -> Any:
        is_native = a.dtype == FLOAT64 and max(a.shape[-2:]) <= _LARGEST_NATIVE_MATRIX
        return lower(a, **params) if is_native else NotImplemented

    options = {"lower": lower_if_native, "multiple_results": True, "samples": samples}
    return library(name, types, with_status, **options)


def converged(routine: Primitive[Any], a: Array, types: Sequence[ArrayType], **params: Any) -> Any:
    """A routine's results in these types, with NaN for matrices that it cannot decompose."""
    finite = ~p.reduce_sum(~(abs(a) < np.inf), axes=(a.ndim - 2, a.ndim - 1))
    wide = p.cast(p.gate(shared.per_matrix(finite, a), a), np.result_type(a.dtype, FLOAT64))
    *results, status = routine(wide, **params)
    sound = finite & (status == 0)
    return [
        p.select(shared.per_matrix(sound, x), p.cast(x, t.dtype), p.like(np.nan, t))
        for x, t in zip(results, types)
    ]


def _workspace(size: int) -> list[Any]:
    return [ArrayType((size,), FLOAT64), np.int32(size)]


def _lower_syevd(a: ArrayType, vectors: bool) -> Any:
    if not vectors:
        return NotImplemented
    n = a.shape[-1]
    integers = [ArrayType((3 + 5 * n,), INT32), np.int32(3 + 5 * n)]
    matrix = [np.int32(n), Result(1, starts_as=0), np.int32(n)]
    arguments = ["V", "L", *matrix, Result(0), *_workspace(1 + 70 * n + 2 * n * n), *integers]
    return Fortran(a.ndim - 2, "dsyevd", [*arguments, Result(2)], 4000 + 40 * n**3, by_columns=True)


syevd = _routine(
    "syevd",
    lambda a, vectors: p.eigh.type_rule(a, vectors=vectors),
    lambda a, vectors: p.eigh.evaluate(a, vectors=vectors),
    _lower_syevd,
    shared.general_samples([(2, 3, 3), (12, 12)], vectors=[True]),
)


def _lower_gesdd(a: ArrayType, full: bool) -> Any:
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    if full and m != n:
        return NotImplemented
    # In the mode "O" the factor with the shape of the matrix takes its place.
    unused, rows = ArrayType((1,), FLOAT64), np.int32(m)
    u, vh = (unused, Result(2)) if m >= n else (Result(0), unused)
    matrix = [rows, np.int32(n), Result(0 if m >= n else 2, starts_as=0), rows]
    space = [*_workspace(m * n + 5 * k * k + 70 * (m + n)), ArrayType((8 * k,), INT32)]
    arguments = ["O", *matrix, Result(1), u, rows, vh, np.int32(k), *space, Result(3)]
    return Fortran(a.ndim - 2, "dgesdd", arguments, 8000 + 60 * m * n * k, by_columns=True)


gesdd = _routine(
    "gesdd",
    lambda a, full: p.svd.type_rule(a, full=full),
    lambda a, full: p.svd.evaluate(a, full=full),
    _lower_gesdd,
    shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)], full=[False]),
)
