"""Calling SciPy's BLAS and LAPACK by address.

One description of a call serves compiled code and eager evaluation, so both give the same results.
"""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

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


def _run(name: str, arguments: Sequence[object], count: int = 1) -> None:
    """Make `count` calls. An array that has as many rows gives each call its own."""
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(routine(name))
    constants = [as_bytes(x) if isinstance(x, str | np.generic) else None for x in arguments]
    arrays = {k: x for k, x in enumerate(arguments) if isinstance(x, np.ndarray)}
    places = [(k, x.ctypes.data, x.strides[0] * (len(x) > 1)) for k, x in arrays.items()]
    for index in range(count):
        given = list[object](constants)
        for k, start, step in places:
            given[k] = start + index * step
        function(*given)


def _workspace_size(call: Call, a: ArrayType) -> int:
    """Asked with a size of -1, a routine only writes the size that it wants into its workspace."""
    space, answer, unread = ArrayType((1,), a.dtype), np.zeros(1, a.dtype), np.zeros(1, complex)
    given = [
        answer if x is space else unread if isinstance(x, tuple) else x
        for x in _arguments(call, space, -1)
    ]
    _run(_name(call, a), given)
    return int(float(answer[0].real) * 1.001) + 1  # in single precision it may be rounded down


class Routine:
    """A routine for stacks, from a function that describes its call for one matrix's types."""

    def __init__(self, describe: Callable[..., Call]) -> None:
        self.name, self._describe = describe.__name__, describe
        self.types = functools.lru_cache(256)(self._types)
        self.lower = functools.lru_cache(256)(self._lower)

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

    def evaluate(self, *operands: NDArray, **params: object) -> list[NDArray]:
        types = list(map(type_of, operands))
        recipe = self.lower(*types, **params)
        batch = types[0].shape[: recipe.batch_ndim]
        count = math.prod(batch)

        def by_columns(x: NDArray) -> NDArray:
            return x.mT if x.ndim == len(batch) + 2 else x

        def stored(x: NDArray) -> NDArray:
            return x.reshape(count, x.size // count)

        def argument(x: object) -> object:
            if isinstance(x, Result):
                if x.starts_as is not None:
                    by_columns(results[x.position])[...] = operands[x.starts_as]
                return stored(results[x.position])
            if isinstance(x, Operand):
                return stored(by_columns(operands[x.position]).copy())
            return np.empty((1, x.size), x.dtype) if isinstance(x, ArrayType) else x

        outputs = (np.empty(*t) for t in self.types(*types, **params))
        results = [np.zeros(by_columns(x).shape, x.dtype) for x in outputs]
        if count:
            _run(recipe.routine, list(map(argument, recipe.arguments)), count)
        return list(map(by_columns, results))
