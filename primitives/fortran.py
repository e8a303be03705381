"""Calling SciPy's BLAS and LAPACK by address.

One description of a call serves compiled code and eager evaluation, so both give the same results.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np

from funcarr.core.types import INT32, ArrayType, NDArray
from funcarr.primitives.capsules import capsule_contents
from funcarr.primitives.lapack import UNUSED_STATUS, routine_name
from funcarr.primitives.library import Fortran, Operand, Result, require_matrices, type_of

_COMPLEX_PREFIXES = {"or": "un", "sy": "he"}


@functools.cache
def routine(name: str) -> int:
    from scipy.linalg import cython_blas, cython_lapack  # slow to import

    signature, location = capsule_contents(
        (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    )
    if b"int *" not in signature or b"_int *" in signature:
        raise RuntimeError(
            f"funcarr needs a SciPy whose {name} takes 32-bit integers: {signature!r}"
        )
    return location


def as_bytes(argument: str | np.generic) -> bytes:
    """A letter or a NumPy scalar. Fortran takes everything by reference."""
    return argument.encode() if isinstance(argument, str) else argument.tobytes()


class Workspace:
    """Two arguments: as much scratch space as the routine asks for, and its size."""


class Call(NamedTuple):
    """The arguments are those of `Fortran`, integers, or `Workspace`. A status follows them.

    If the routine `may_fail`, the status is one more result, which is 0 if all is well.
    """

    name: str
    results: Sequence[ArrayType]
    arguments: Sequence[object]
    may_fail: bool = False


def _name(call: Call, a: ArrayType) -> str:
    start, rest = call.name[:2], call.name[2:]
    start = _COMPLEX_PREFIXES.get(start, start) if a.dtype.kind == "c" else start
    return routine_name(start + rest, a.dtype)


def _arguments(call: Call, space: ArrayType, size: int) -> list[object]:
    found: list[object] = []
    for x in call.arguments:
        found += [space, size] if x is Workspace else [x]
    status = Result(len(call.results)) if call.may_fail else UNUSED_STATUS
    return [*(np.int32(x) if isinstance(x, int) else x for x in found), status]


@functools.cache
def _function(name: str, count: int) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(routine(name))


def _with_constants(arguments: Sequence[object]) -> list[object]:
    return [as_bytes(x) if isinstance(x, str | np.generic) else x for x in arguments]


def _workspace_size(call: Call, a: ArrayType) -> int:
    """Asked with a size of -1, a routine only writes the size that it wants into its workspace."""
    space, answer = ArrayType((1,), a.dtype), np.zeros(1, a.dtype)
    # Its other workspaces and its status are written too, so each needs a place of its own.
    given = [
        answer if x is space else np.zeros(1, complex) if isinstance(x, tuple) else x
        for x in _with_constants(_arguments(call, space, -1))
    ]
    addresses = [x.ctypes.data if isinstance(x, np.ndarray) else x for x in given]
    _function(_name(call, a), len(given))(*addresses)
    return int(float(answer[0].real) * 1.001) + 1  # in single precision it may be rounded down


def _evaluator(recipe: Fortran, types: Sequence[ArrayType]) -> Callable[..., list[NDArray]]:
    """What compiled code does with the recipe, as a function of NumPy's arrays."""
    function = _function(recipe.routine, len(recipe.arguments))
    arguments, ndim = _with_constants(recipe.arguments), recipe.batch_ndim + 2
    variables = [(k, x) for k, x in enumerate(arguments) if isinstance(x, tuple)]
    count = math.prod(types[0].shape[: recipe.batch_ndim])

    def by_columns(t: ArrayType | NDArray) -> NDArray:
        if t.ndim < ndim:
            return np.zeros(t.shape, t.dtype)
        return np.zeros((*t.shape[:-2], t.shape[-1], t.shape[-2]), t.dtype).mT

    def storage(x: object, operands: Sequence[NDArray], results: list[NDArray]) -> NDArray:
        if isinstance(x, Result):
            found, source = results[x.position], x.starts_as
        elif isinstance(x, Operand):
            found, source = by_columns(operands[x.position]), x.position
        else:
            return np.empty(*cast("ArrayType", x))
        if source is not None:
            found[...] = operands[source]
        return found

    def evaluate(*operands: NDArray) -> list[NDArray]:
        results, given = list(map(by_columns, types)), arguments.copy()
        arrays = [storage(x, operands, results) for _, x in variables]
        places = [
            (k, array.ctypes.data, 0 if isinstance(x, ArrayType) else array.nbytes // (count or 1))
            for (k, x), array in zip(variables, arrays)
        ]
        for index in range(count):
            for k, start, step in places:
                given[k] = start + index * step
            function(*given)
        return results

    return evaluate


class Routine:
    """A routine for stacks, from a function that describes its call for one matrix's types."""

    def __init__(self, describe: Callable[..., Call]) -> None:
        self.name: str = describe.__name__
        self._describe: Callable[..., Call] = describe
        self.types: Callable[..., tuple[ArrayType, ...]] = functools.lru_cache(256)(self._types)
        self.lower: Callable[..., Fortran] = functools.lru_cache(256)(self._lower)
        self._prepared = functools.lru_cache(256)(self._prepare)

    def _call(self, *types: ArrayType, **params: object) -> Call:
        return self._describe(
            *(t.with_shape(t.shape[types[0].ndim - 2 :]) for t in types), **params
        )

    def _types(self, a: ArrayType, *others: ArrayType, **params: object) -> tuple[ArrayType, ...]:
        require_matrices(self.name, a, square=False)
        call = self._call(a, *others, **params)
        results = *call.results, *[ArrayType((), INT32)] * call.may_fail
        return tuple(t.with_shape(a.shape[:-2] + t.shape) for t in results)

    def _lower(self, a: ArrayType, *others: ArrayType, **params: object) -> Fortran:
        call, (m, n) = self._call(a, *others, **params), a.shape[-2:]
        size = _workspace_size(call, a)
        arguments = _arguments(call, a.with_shape((size,)), size)
        work = 4000 + m * n * min(m, n) * (4 if "q" in call.name else 40)
        return Fortran(a.ndim - 2, _name(call, a), arguments, work, by_columns=True)

    def _prepare(self, *types: ArrayType, **params: object) -> Callable[..., list[NDArray]]:
        return _evaluator(self.lower(*types, **params), self.types(*types, **params))

    def evaluate(self, *operands: NDArray, **params: object) -> list[NDArray]:
        return self._prepared(*map(type_of, operands), **params)(*operands)
