"""The forms of argument that SciPy's constructors of sparse arrays take."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeAlias, TypeVar

import numpy as np

from funcarr import numpy as fnp
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import TracerValueError, error
from funcarr.core.modes import outside_traces, state
from funcarr.core.types import DTypeLike, NDArray, Shape
from funcarr.numpy.sparse import matrix
from funcarr.numpy.sparse.matrix import SciPySparse, SparseMatrix, as_sparse, is_sparse
from funcarr.numpy.sparse.pattern import taken
from funcarr.transforms.record import is_traced

__all__ = ["MatrixLike", "Source", "as_shape", "folding", "is_constant", "parsed"]

P = ParamSpec("P")
R = TypeVar("R")
MatrixLike: TypeAlias = SparseMatrix | SciPySparse | ArrayLike
Source: TypeAlias = MatrixLike | tuple[ArrayLike | Sequence[ArrayLike], ...]


def folding(function: Callable[P, R]) -> Callable[P, R]:
    """Work on constants is done at once, or compiled code would build a matrix in every call."""

    @functools.wraps(function)
    def folded(*args: P.args, **kwargs: P.kwargs) -> R:
        if state.trace is None or any(map(is_traced, pytree.flatten((args, kwargs))[0])):
            return function(*args, **kwargs)
        with outside_traces():
            return function(*args, **kwargs)

    return folded


def is_constant(x: Array) -> bool:
    """Whether a pattern may rest on its value: it is known, and is not being differentiated."""
    try:
        if is_traced(x):
            x.concrete("a pattern", keeps_derivative=False)
    except TracerValueError:
        return False
    return True


def as_shape(shape: Sequence[int]) -> Shape:
    found = tuple(map(operator.index, shape))
    if len(found) != 2 or min(found) < 0:
        raise error(ValueError, f"a sparse array needs two lengths of 0 or more, not {found}")
    return found


def _as_indices(x: object) -> NDArray:
    if is_traced(x):
        x = x.concrete("the pattern of a sparse array, which is constant,")
    given = np.asarray(x)
    is_whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and (given % 1 == 0).all())
    if given.ndim != 1 or not is_whole:
        found = f"{given.dtype} of shape {given.shape}"
        raise error(ValueError, f"indices must be a vector of whole numbers, not {found}")
    return given if given.dtype.kind == "i" else np.clip(given, None, 2**62).astype(np.int64)


def _extent(indices: NDArray) -> int:
    if not indices.size:
        raise error(ValueError, "a sparse array with no entries needs a `shape`")
    return max(int(indices.max()) + 1, 0)


def _of_coordinates(data: Array, coordinates: object, shape: Shape | None) -> SparseMatrix:
    if not isinstance(coordinates, Sequence | np.ndarray | Array) or len(coordinates) != 2:
        raise error(TypeError, "a pair must be `(data, (rows, columns))`, or a shape")
    rows, columns = map(_as_indices, coordinates)
    shape = shape or (_extent(rows), _extent(columns))
    for axis, indices, extent in zip(("row", "column"), (rows, columns), shape):
        matrix.require_entries(data, indices)
        matrix.require_in_range(axis, indices, extent)
    return matrix.summed(shape, rows, columns, data)


def _of_dense(x: Array) -> SparseMatrix:
    """Where the values are not constant, a zero is an entry like any other."""
    if x.ndim != 2:
        raise error(ValueError, f"a sparse array must have two axes, not the shape {x.shape}")
    places = np.flatnonzero(np.asarray(x)) if is_constant(x) else np.arange(x.size)
    return matrix.summed(x.shape, *np.divmod(places, max(x.shape[1], 1)), taken(x.ravel(), places))


def parsed(source: Source, shape: Shape | None, dtype: DTypeLike | None) -> SparseMatrix:
    """The matrix that a constructor's arguments describe. Values take `dtype` before any sum."""
    if is_sparse(source):
        found = as_sparse(source)
        if dtype is None:
            return found
        return found.on(found.pattern, fnp.asarray(found.data, dtype))
    if not isinstance(source, tuple):
        return _of_dense(fnp.asarray(source, dtype))  # type: ignore[arg-type]
    if len(source) not in (2, 3):
        forms = "a shape, `(data, (rows, columns))` or `(data, indices, indptr)`"
        raise error(TypeError, f"a tuple must be {forms}")
    if all(isinstance(n, int | np.integer) for n in source):
        return _of_coordinates(fnp.zeros(0, dtype), ([], []), as_shape(np.array(source).tolist()))
    data = fnp.asarray(source[0], dtype)
    if len(source) == 2:
        return _of_coordinates(data, source[1], shape)
    indices, indptr = map(_as_indices, source[1:])
    shape = shape or as_shape((len(indptr) - 1, _extent(indices)))
    return matrix.compressed(shape, indptr, indices, data)
