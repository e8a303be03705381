"""LAPACK's decompositions as they are, for compiled code to call without Python.

`eigh` and `svd` expand into these. Like NumPy they work in double precision, since the signs of
vectors depend on it.
"""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Samples, sample
from funcarr.core.types import FLOAT64, INT32, ArrayType, NDArray
from funcarr.primitives import lapack
from funcarr.primitives.decompositions import shared
from funcarr.primitives.library import (
    Fortran,
    Operand,
    Recipe,
    Result,
    for_each_matrix,
    library,
    type_of,
)
from funcarr.primitives.rules import Rule

__all__ = ["geqrf", "gesdd", "gesdd_values", "orgqr", "syevd"]

# Beyond this a callback's cost is lost in the work, and NumPy sizes the workspace for speed.
_LARGEST_NATIVE_MATRIX = 128
_UNUSED = ArrayType((1,), FLOAT64)


def is_native(a: ArrayType) -> bool:
    """Whether compiled code calls LAPACK itself for such matrices, once they are float64."""
    return a.dtype.kind == "f" and max(a.shape[-2:]) <= _LARGEST_NATIVE_MATRIX


def _routine(
    name: str,
    type_rule: Rule,
    evaluate: Rule,
    lower: Callable[..., Recipe],
    samples: Samples,
) -> Primitive[list[Array]]:
    """Declare a routine. After its results comes a status, which is 0 if it converged."""

    def types(a: ArrayType, **params: object) -> tuple[ArrayType, ...]:
        return *type_rule(a, **params), ArrayType(a.shape[:-2], INT32)

    def with_status(a: NDArray, **params: object) -> list[NDArray]:
        return [*evaluate(a, **params), np.zeros(a.shape[:-2], INT32)]

    def lower_if_native(a: ArrayType, **params: object) -> Recipe:
        return lower(a, **params) if a.dtype == FLOAT64 and is_native(a) else NotImplemented

    return library(
        name, types, with_status, lower_if_native, multiple_results=True, samples=samples
    )


def converged(
    routine: Primitive[list[Array]], a: Array, types: Sequence[ArrayType], **params: object
) -> list[Array]:
    """A routine's results in these types, with NaN for matrices that it cannot decompose."""
    finite = ~p.reduce_sum(~(abs(a) < np.inf), axes=(a.ndim - 2, a.ndim - 1))
    wide = p.cast(p.gate(shared.per_matrix(finite, a), a), np.result_type(a.dtype, FLOAT64))
    *results, status = routine(wide, **params)
    sound = finite & (status == 0)
    return [
        p.select(shared.per_matrix(sound, x), p.cast(x, t.dtype), p.like(np.nan, t))
        for x, t in zip(results, types)
    ]


def _workspace(size: int) -> list[ArrayType | np.int32]:
    return [ArrayType((size,), FLOAT64), np.int32(size)]


def _lower_syevd(a: ArrayType, vectors: bool) -> Fortran:
    n = a.shape[-1]
    matrix = Result(1, starts_as=0) if vectors else Operand(0, destroys=True)
    integers = [ArrayType((3 + 5 * n,), INT32), np.int32(3 + 5 * n)]
    space = [*_workspace(1 + 70 * n + 2 * n * n), *integers, Result(1 + vectors)]
    arguments = ["NV"[vectors], "L", np.int32(n), matrix, np.int32(n), Result(0), *space]
    return Fortran(a.ndim - 2, "dsyevd", arguments, 4000 + 40 * n**3, by_columns=True)


syevd = _routine(
    "syevd",
    lambda a, vectors: p.eigh.type_rule(a, vectors=vectors),
    lambda a, vectors: p.eigh.evaluate(a, vectors=vectors),
    _lower_syevd,
    shared.general_samples([(2, 3, 3), (12, 12)], vectors=[False, True]),
)


def _call_gesdd(
    a: ArrayType, job: str, s: Result, u: object, vh: object, status: Result
) -> Fortran:
    (m, n), k = a.shape[-2:], min(a.shape[-2:])
    rows, vh_rows = np.int32(m), np.int32(n if job == "A" else k)
    matrix = [rows, np.int32(n), Operand(0, destroys=True), rows]
    space = [*_workspace(m * n + 5 * k * k + 70 * (m + n)), ArrayType((8 * k,), INT32)]
    arguments = [job, *matrix, s, u, rows, vh, vh_rows, *space, status]
    return Fortran(a.ndim - 2, "dgesdd", arguments, 8000 + 60 * m * n * k, by_columns=True)


gesdd = _routine(
    "gesdd",
    lambda a, full: p.svd.type_rule(a, full=full),
    lambda a, full: p.svd.evaluate(a, full=full),
    lambda a, full: _call_gesdd(a, "SA"[full], Result(1), Result(0), Result(2), Result(3)),
    shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)], full=[False]),
)

gesdd_values = _routine(
    "gesdd_values",
    lambda a: [shared.values_type(a)],
    lambda a: [p.singular_values.evaluate(a)],
    lambda a: _call_gesdd(a, "N", Result(0), _UNUSED, _UNUSED, Result(1)),
    shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)]),
)


def _geqrf_types(a: ArrayType) -> tuple[ArrayType, ArrayType]:
    return a, shared.values_type(a)


def _geqrf(a: NDArray) -> list[NDArray]:
    return for_each_matrix(lapack.scipy_routine("geqrf", FLOAT64), [a], _geqrf_types(type_of(a)))


def _call_householder(name: str, a: ArrayType, counts: Sequence[int], weights: object) -> Fortran:
    m, n = a.shape[-2:]
    matrix = [*map(np.int32, counts), Result(0, starts_as=0), np.int32(m)]
    arguments = [*matrix, weights, *_workspace(64 * n), lapack.UNUSED_STATUS]
    return Fortran(a.ndim - 2, name, arguments, 4000 + 4 * m * n * min(m, n), by_columns=True)


geqrf = library(
    "geqrf",
    _geqrf_types,
    _geqrf,
    lower=lambda a: _call_householder("dgeqrf", a, a.shape[-2:], Result(1)),
    multiple_results=True,
    samples=shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)]),
)
"""Of a float64 matrix, `r` with the vectors of the reflections below it, and their weights."""


def _orgqr(vectors: NDArray, weights: NDArray) -> NDArray:
    routine = lapack.scipy_routine("orgqr", FLOAT64)
    return for_each_matrix(routine, [vectors, weights], [type_of(vectors)])[0]


orgqr = library(
    "orgqr",
    lambda vectors, weights: vectors,
    _orgqr,
    lower=lambda a, w: _call_householder("dorgqr", a, (*a.shape[-2:], w.shape[-1]), Operand(1)),
    samples=lambda rng: [sample(*_geqrf(rng.normal(size=(2, 5, n)))) for n in (2, 5)],
)
"""The first columns of `q`, as many as the first operand has, from the results of `geqrf`."""
