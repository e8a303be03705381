"""LAPACK's decompositions as they are, for compiled code to call without Python.

`eigh` and `svd` expand into these. They work in their operand's precision, which
`shared.working_dtype` chooses.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Samples, sample
from funcarr.core.types import INT32, ArrayType, NDArray
from funcarr.primitives.decompositions import shared
from funcarr.primitives.decompositions.calls import geqrf as geqrf_call
from funcarr.primitives.decompositions.calls import orgqr as orgqr_call
from funcarr.primitives.decompositions.calls import svd as svd_call
from funcarr.primitives.decompositions.calls import syevd as syevd_call
from funcarr.primitives.fortran import Routine
from funcarr.primitives.library import Recipe, library
from funcarr.primitives.rules import Rule

__all__ = ["geqrf", "gesdd", "gesdd_values", "orgqr", "syevd"]

# Beyond this a callback's cost is lost in the work.
_LARGEST_NATIVE_MATRIX = 128


def is_native(a: ArrayType) -> bool:
    """Whether compiled code calls LAPACK itself for such matrices, in their working precision."""
    is_suited = a.dtype.kind == "f" or shared.works_in_single(a)
    return is_suited and max(a.shape[-2:]) <= _LARGEST_NATIVE_MATRIX


def run(routine: Routine, a: NDArray, *others: NDArray, **params: object) -> list[NDArray]:
    """Evaluate a routine, on as many threads as compiled code would."""
    with shared.threads_for(a):
        return routine.evaluate(a, *others, **params)


def iterate(routine: Routine, a: NDArray, **params: object) -> list[NDArray]:
    """`run` a routine that may not converge, and raise as NumPy does if so."""
    *results, status = run(routine, a, **params)
    if status.any():
        raise LinAlgError
    return results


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
        is_ready = a.dtype == shared.working_dtype(a) and is_native(a)
        return lower(a, **params) if is_ready else NotImplemented

    return library(
        name, types, with_status, lower_if_native, multiple_results=True, samples=samples
    )


def converged(
    routine: Primitive[list[Array]], a: Array, types: Sequence[ArrayType], **params: object
) -> list[Array]:
    """A routine's results in these types, with NaN for matrices that it cannot decompose."""
    finite = ~p.reduce_sum(~(abs(a) < np.inf), axes=(a.ndim - 2, a.ndim - 1))
    usable = p.cast(p.gate(shared.per_matrix(finite, a), a), shared.working_dtype(a))
    *results, status = routine(usable, **params)
    sound = finite & (status == 0)
    return [
        p.select(shared.per_matrix(sound, x), p.cast(x, t.dtype), p.like(np.nan, t))
        for x, t in zip(results, types)
    ]


syevd: Primitive[list[Array]] = _routine(
    "syevd",
    lambda a, vectors: p.eigh.type_rule(a, vectors=vectors),
    lambda a, vectors: p.eigh.evaluate(a, vectors=vectors),
    syevd_call.lower,
    shared.general_samples([(2, 3, 3), (12, 12)], vectors=[False, True]),
)

gesdd: Primitive[list[Array]] = _routine(
    "gesdd",
    lambda a, full: p.svd.type_rule(a, full=full),
    lambda a, full: p.svd.evaluate(a, full=full),
    lambda a, full: svd_call.lower(a, job="SA"[full]),
    shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)], full=[False]),
)

gesdd_values: Primitive[list[Array]] = _routine(
    "gesdd_values",
    lambda a: [shared.values_type(a)],
    lambda a: [p.singular_values.evaluate(a)],
    lambda a: svd_call.lower(a, job="N"),
    shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)]),
)

geqrf: Primitive[list[Array]] = library(
    "geqrf",
    geqrf_call.types,
    geqrf_call.evaluate,
    lower=geqrf_call.lower,
    multiple_results=True,
    samples=shared.general_samples([(2, 3, 3), (9, 2), (2, 4, 5)]),
)
"""`r` with the vectors of the reflections below it, and their weights."""

orgqr = library(
    "orgqr",
    lambda vectors, weights: vectors,
    lambda vectors, weights: orgqr_call.evaluate(vectors, weights)[0],
    lower=orgqr_call.lower,
    samples=lambda rng: [sample(*geqrf.evaluate(rng.normal(size=(2, 5, n)))) for n in (2, 5)],
)
"""The first columns of `q`, as many as the first operand has, from the results of `geqrf`."""
