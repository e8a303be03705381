"""How LAPACK's decompositions are called. Each function takes the types for one matrix."""

from collections.abc import Sequence

import numpy as np

from funcarr.core.types import INT32, ArrayType, real_dtype
from funcarr.primitives.fortran import Call, Routine, Workspace
from funcarr.primitives.library import Operand, Result


def _vector(a: ArrayType, size: int) -> ArrayType:
    return a.with_shape((max(size, 0),))


def _reals(a: ArrayType, size: int) -> ArrayType:
    return ArrayType((max(size, 0),), real_dtype(a.dtype))


def _if_complex(a: ArrayType, *arguments: object) -> Sequence[object]:
    return arguments if a.dtype.kind == "c" else ()


def _matrix(where: object, a: ArrayType) -> tuple[object, int]:
    """A matrix goes with the distance between its columns."""
    return where, max(1, a.shape[0])


_IN_PLACE, _COPY = Result(0, starts_as=0), Operand(0, destroys=True)
_UNUSED = ArrayType((1,), np.dtype(np.complex128))


@Routine
def geqrf(a: ArrayType) -> Call:
    arguments = [*a.shape, *_matrix(_IN_PLACE, a), Result(1), Workspace]
    return Call("geqrf", [a, _vector(a, min(a.shape))], arguments)


@Routine
def geqp3(a: ArrayType, order: ArrayType) -> Call:
    space = Workspace, *_if_complex(a, _reals(a, 2 * a.shape[1]))
    arguments = [*a.shape, *_matrix(_IN_PLACE, a), Result(1, starts_as=1), Result(2), *space]
    return Call("geqp3", [a, order, _vector(a, min(a.shape))], arguments)


@Routine
def orgqr(a: ArrayType, weights: ArrayType) -> Call:
    arguments = [*a.shape, weights.size, *_matrix(_IN_PLACE, a), Operand(1), Workspace]
    return Call("orgqr", [a], arguments)


@Routine
def ormqr(a: ArrayType, weights: ArrayType, c: ArrayType, left: bool, transpose: bool) -> Call:
    """It writes to the vectors' diagonal while it works, so it gets a copy."""
    options = "RL"[left], ("NC" if a.dtype.kind == "c" else "NT")[transpose]
    matrices = *_matrix(_COPY, a), Operand(1), *_matrix(Result(0, starts_as=2), c)
    return Call("ormqr", [c], [*options, *c.shape, weights.size, *matrices, Workspace])


@Routine
def gehrd(a: ArrayType) -> Call:
    n = a.shape[0]
    arguments = [n, 1, n, *_matrix(_IN_PLACE, a), Result(1), Workspace]
    return Call("gehrd", [a, _vector(a, n - 1)], arguments)


@Routine
def sytrd(a: ArrayType, lower: bool) -> Call:
    n = a.shape[0]
    arguments = ["UL"[lower], n, *_matrix(_IN_PLACE, a), *map(Result, (1, 2, 3)), Workspace]
    return Call("sytrd", [a, _reals(a, n), _reals(a, n - 1), _vector(a, n - 1)], arguments)


@Routine
def syevd(a: ArrayType, vectors: bool, lower: bool = True) -> Call:
    n = a.shape[0]
    reals = _reals(a, 1 + 5 * n + 2 * n * n * vectors)
    integers = ArrayType((3 + 5 * n,), INT32)
    space = Workspace, *_if_complex(a, reals, reals.size), integers, integers.size
    matrix = _matrix(Result(1, starts_as=0) if vectors else _COPY, a)
    arguments = ["NV"[vectors], "UL"[lower], n, *matrix, Result(0), *space]
    return Call("syevd", [_reals(a, n), a][: 1 + vectors], arguments, may_fail=True)


@Routine
def svd(a: ArrayType, job: str, divides: bool = True) -> Call:
    """`u`, `s` and `vh`, with all the vectors for the job "A", some for "S", or none for "N"."""
    (m, n), k = a.shape, min(a.shape)
    u, vh = a.with_shape((m, m if job == "A" else k)), a.with_shape((n if job == "A" else k, n))
    results = [_reals(a, k)] if job == "N" else [u, _reals(a, k), vh]
    vectors = (_UNUSED, 1) * 2 if job == "N" else (*_matrix(Result(0), u), *_matrix(Result(2), vh))
    arguments = [job, m, n, *_matrix(_COPY, a), Result(int(job != "N")), *vectors, Workspace]
    if not divides:
        return Call(
            "gesvd", results, [job, *arguments, *_if_complex(a, _reals(a, 5 * k))], may_fail=True
        )
    reals = _reals(a, 7 * k if job == "N" else k * max(5 * k + 7, 2 * max(m, n) + 2 * k + 1))
    space = *_if_complex(a, reals), ArrayType((8 * k,), INT32)
    return Call("gesdd", results, [*arguments, *space], may_fail=True)


@Routine
def geev(a: ArrayType, left: bool, right: bool) -> Call:
    """The values, in two parts for a real matrix, and then the vectors that are asked for."""
    n = a.shape[0]
    results = [_vector(a, n)] * (1 if a.dtype.kind == "c" else 2)
    arguments = ["NV"[left], "NV"[right], n, *_matrix(_COPY, a), *map(Result, range(len(results)))]
    for is_wanted in left, right:
        arguments += _matrix(Result(len(results)) if is_wanted else _UNUSED, a)
        results += [a] * is_wanted
    return Call(
        "geev", results, [*arguments, Workspace, *_if_complex(a, _reals(a, 2 * n))], may_fail=True
    )


@Routine
def gees(a: ArrayType, vectors: bool) -> Call:
    n = a.shape[0]
    values = [_vector(a, n) for _ in range(1 if a.dtype.kind == "c" else 2)]
    basis = _matrix(Result(1) if vectors else _UNUSED, a)
    space = Workspace, *_if_complex(a, _reals(a, n)), _UNUSED
    arguments = ["NV"[vectors], "N", _UNUSED, n, *_matrix(_IN_PLACE, a), _UNUSED, *values, *basis]
    return Call("gees", [a] * (1 + vectors), [*arguments, *space], may_fail=True)
