"""LAPACK's routines, called as JAX calls them: in the operand's own precision.

funcarr's own decompositions work in double precision, where the signs of vectors can come out
differently. Each function here takes the types of one matrix of the batch, and describes the call.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from funcarr.backends.cpu.runtime import fortran
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.core.types import INT32, ArrayType, NDArray, real_dtype
from funcarr.primitives.lapack import routine_name
from funcarr.primitives.library import Fortran, Operand, Result, library, require_matrices, type_of


class _Workspace:
    """Two arguments: as much scratch space as the routine asks for, and its size."""


class _Call(NamedTuple):
    """The arguments are those of `Fortran`, integers, or `_Workspace`. A status follows them."""

    name: str
    results: Sequence[ArrayType]
    arguments: Sequence[object]


_COMPLEX_PREFIXES = {"or": "un", "sy": "he"}


def _name(call: _Call, a: ArrayType) -> str:
    start, rest = call.name[:2], call.name[2:]
    start = _COMPLEX_PREFIXES.get(start, start) if a.dtype.kind == "c" else start
    return routine_name(start + rest, a.dtype)


def _arguments(call: _Call, space: ArrayType, size: int) -> list[object]:
    found: list[object] = []
    for x in call.arguments:
        found += [space, size] if x is _Workspace else [x]
    return [*(np.int32(x) if isinstance(x, int) else x for x in found), Result(len(call.results))]


def _run(name: str, arguments: Sequence[object]) -> None:
    """Fortran takes everything by reference."""
    arrays = [np.asarray(x.encode() if isinstance(x, str) else x) for x in arguments]
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(fortran.routine(name))
    function(*(x.ctypes.data for x in arrays))


def _recipe(call: _Call, a: ArrayType, batch_ndim: int) -> Fortran:
    """Asked with a size of -1, a routine only writes the size that it wants into its workspace."""
    name, space, unread = _name(call, a), ArrayType((1,), a.dtype), np.zeros(2, np.complex128)
    answer = np.zeros(*space)
    given = (
        answer if x is space else unread if isinstance(x, tuple) else x
        for x in _arguments(call, space, -1)
    )
    _run(name, list(given))
    size = int(float(answer[0].real) * 1.001) + 1  # in single precision it may be rounded down
    arguments = _arguments(call, space.with_shape((size,)), size)
    work = 4000 + a.size * min(a.shape) * (4 if "q" in name else 40)
    return Fortran(batch_ndim, name, arguments, work, by_columns=True)


def _evaluate_one(recipe: Fortran, operands: list[NDArray], outputs: list[NDArray]) -> None:
    results = [np.zeros_like(y, order="F") for y in outputs]

    def argument(x: object) -> object:
        if isinstance(x, Result):
            if x.starts_as is not None:
                results[x.position][...] = operands[x.starts_as]
            return results[x.position]
        if isinstance(x, Operand):
            return np.array(operands[x.position], order="F")
        return np.zeros(*x) if isinstance(x, ArrayType) else x

    _run(recipe.routine, list(map(argument, recipe.arguments)))
    for output, result in zip(outputs, results):
        output[...] = result


def _routine(describe: Callable[..., _Call]) -> Primitive[list[Array]]:
    """Declare a routine for stacks. After its results comes a status, which is 0 if all is well."""

    def described(types: Sequence[ArrayType], params: dict[str, object]) -> _Call:
        return describe(*(t.with_shape(t.shape[types[0].ndim - 2 :]) for t in types), **params)

    def result_types(*types: ArrayType, **params: object) -> list[ArrayType]:
        require_matrices(name, types[0], square=False)
        results = *described(types, params).results, ArrayType((), INT32)
        return [t.with_shape(types[0].shape[:-2] + t.shape) for t in results]

    @functools.lru_cache(256)
    def lower(a: ArrayType, *others: ArrayType, **params: object) -> Fortran:
        return _recipe(described((a, *others), params), a.with_shape(a.shape[-2:]), a.ndim - 2)

    def evaluate(*operands: NDArray, **params: object) -> list[NDArray]:
        types = list(map(type_of, operands))
        outputs = [np.zeros(*t) for t in result_types(*types, **params)]
        for index in np.ndindex(types[0].shape[:-2]):
            one = ([x[(*index, ...)] for x in arrays] for arrays in (operands, outputs))
            _evaluate_one(lower(*types, **params), *one)
        return outputs

    name = f"lapack_{describe.__name__}"
    return library(name, result_types, evaluate, lower, multiple_results=True, samples=lambda _: [])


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


@_routine
def geqrf(a: ArrayType) -> _Call:
    arguments = [*a.shape, *_matrix(_IN_PLACE, a), Result(1), _Workspace]
    return _Call("geqrf", [a, _vector(a, min(a.shape))], arguments)


@_routine
def geqp3(a: ArrayType, order: ArrayType) -> _Call:
    space = _Workspace, *_if_complex(a, _reals(a, 2 * a.shape[1]))
    arguments = [*a.shape, *_matrix(_IN_PLACE, a), Result(1, starts_as=1), Result(2), *space]
    return _Call("geqp3", [a, order, _vector(a, min(a.shape))], arguments)


@_routine
def orgqr(a: ArrayType, weights: ArrayType) -> _Call:
    arguments = [*a.shape, weights.size, *_matrix(_IN_PLACE, a), Operand(1), _Workspace]
    return _Call("orgqr", [a], arguments)


@_routine
def ormqr(a: ArrayType, weights: ArrayType, c: ArrayType, left: bool, transpose: bool) -> _Call:
    """It writes to the vectors' diagonal while it works, so it gets a copy."""
    options = "RL"[left], ("NC" if a.dtype.kind == "c" else "NT")[transpose]
    matrices = *_matrix(_COPY, a), Operand(1), *_matrix(Result(0, starts_as=2), c)
    return _Call("ormqr", [c], [*options, *c.shape, weights.size, *matrices, _Workspace])


@_routine
def gehrd(a: ArrayType) -> _Call:
    n = a.shape[0]
    arguments = [n, 1, n, *_matrix(_IN_PLACE, a), Result(1), _Workspace]
    return _Call("gehrd", [a, _vector(a, n - 1)], arguments)


@_routine
def sytrd(a: ArrayType, lower: bool) -> _Call:
    n = a.shape[0]
    arguments = ["UL"[lower], n, *_matrix(_IN_PLACE, a), *map(Result, (1, 2, 3)), _Workspace]
    return _Call("sytrd", [a, _reals(a, n), _reals(a, n - 1), _vector(a, n - 1)], arguments)


@_routine
def syevd(a: ArrayType, lower: bool) -> _Call:
    n = a.shape[0]
    reals, integers = _reals(a, 1 + 5 * n + 2 * n * n), ArrayType((3 + 5 * n,), INT32)
    space = _Workspace, *_if_complex(a, reals, reals.size), integers, integers.size
    arguments = ["V", "UL"[lower], n, *_matrix(_IN_PLACE, a), Result(1), *space]
    return _Call("syevd", [a, _reals(a, n)], arguments)


@_routine
def svd(a: ArrayType, job: str, divides: bool) -> _Call:
    """The values, and then all the vectors for the job "A", some for "S", or none for "N"."""
    (m, n), k = a.shape, min(a.shape)
    u, vh = a.with_shape((m, m if job == "A" else k)), a.with_shape((n if job == "A" else k, n))
    results = [_reals(a, k)] if job == "N" else [_reals(a, k), u, vh]
    vectors = (_UNUSED, 1) * 2 if job == "N" else (*_matrix(Result(1), u), *_matrix(Result(2), vh))
    arguments = [job, m, n, *_matrix(_COPY, a), Result(0), *vectors, _Workspace]
    if not divides:
        return _Call("gesvd", results, [job, *arguments, *_if_complex(a, _reals(a, 5 * k))])
    reals = _reals(a, 7 * k if job == "N" else k * max(5 * k + 7, 2 * max(m, n) + 2 * k + 1))
    space = *_if_complex(a, reals), ArrayType((8 * k,), INT32)
    return _Call("gesdd", results, [*arguments, *space])


@_routine
def geev(a: ArrayType, left: bool, right: bool) -> _Call:
    """The values, in two parts for a real matrix, and then the vectors that are asked for."""
    n = a.shape[0]
    results = [_vector(a, n)] * (1 if a.dtype.kind == "c" else 2)
    arguments = ["NV"[left], "NV"[right], n, *_matrix(_COPY, a), *map(Result, range(len(results)))]
    for is_wanted in left, right:
        arguments += _matrix(Result(len(results)) if is_wanted else _UNUSED, a)
        results += [a] * is_wanted
    return _Call("geev", results, [*arguments, _Workspace, *_if_complex(a, _reals(a, 2 * n))])


@_routine
def gees(a: ArrayType, vectors: bool) -> _Call:
    n = a.shape[0]
    values = [_vector(a, n) for _ in range(1 if a.dtype.kind == "c" else 2)]
    basis = _matrix(Result(1) if vectors else _UNUSED, a)
    space = _Workspace, *_if_complex(a, _reals(a, n)), _UNUSED
    arguments = ["NV"[vectors], "N", _UNUSED, n, *_matrix(_IN_PLACE, a), _UNUSED, *values, *basis]
    return _Call("gees", [a] * (1 + vectors), [*arguments, *space])
