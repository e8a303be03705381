"""What the decompositions share.

A slope that does not exist is NaN. Rules multiply it in element by element, after their products,
so that reverse mode's masks can drop the columns that nothing uses.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import JointJvp, Sample, Samples, sample
from funcarr.core.types import ArrayType, DType, NDArray, Shape, real_dtype
from funcarr.primitives.rules import Rule, random_array

WithTangents: TypeAlias = tuple[Sequence[Array], Sequence[Array | None]]
"""What the joint JVP of a decomposition gives: its results, and their tangents."""


def of_one_operand(rule: Callable[..., tuple[object, object]]) -> JointJvp:
    """A joint JVP from `rule(a, da, **params)`. A lone operand always has a tangent."""
    return lambda operands, tangents, **params: rule(*operands, *tangents, **params)


def conjugated(x: Array) -> Array:
    return p.conjugate(x) if x.dtype.kind == "c" else x


def real_part(x: Array) -> Array:
    return p.real(x) if x.dtype.kind == "c" else x


def complex_dtype(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def epsilon(x: Array | NDArray) -> float:
    return float(np.finfo(x.dtype).eps)


def rounding(x: Array | NDArray) -> float:
    """The share of a matrix's size by which rounding alone may move equal values apart.

    Single precision is decomposed in double, so it has only the rounding of its elements.
    """
    return epsilon(x) * (8 if x.dtype.char in "fF" else 128)


def values_type(a: ArrayType) -> ArrayType:
    """The type of a real number for each diagonal element."""
    return ArrayType((*a.shape[:-2], min(a.shape[-2:])), real_dtype(a.dtype))


def matrix_type(a: ArrayType, rows: int, columns: int) -> ArrayType:
    return a.with_shape((*a.shape[:-2], rows, columns))


def per_matrix(x: Array, a: Array) -> Array:
    """One value for each matrix, repeated to the shape of `a`."""
    return p.broadcast_along(x, a.shape, range(x.ndim))


def per_row(x: Array, columns: int) -> Array:
    """Matrices whose row `i` repeats `x[i]`."""
    return p.broadcast_along(x, (*x.shape, columns), range(x.ndim))


def per_column(x: Array, rows: int) -> Array:
    """Matrices whose column `j` repeats `x[j]`."""
    return p.swap_last(per_row(x, rows))


def scale_columns(a: Array, x: Array) -> Array:
    return a * per_column(p.cast(x, a.dtype), a.shape[-2])


def scale_rows(a: Array, x: Array) -> Array:
    return a * per_row(p.cast(x, a.dtype), a.shape[-1])


def column_sums(a: Array) -> Array:
    return p.reduce_sum(a, axes=(a.ndim - 2,))


def rows_of(a: Array, start: int, stop: int) -> Array:
    return p.take_range(a, a.ndim - 2, range(start, stop))


def columns_of(a: Array, start: int, stop: int) -> Array:
    return p.take_range(a, a.ndim - 1, range(start, stop))


def largest(values: Array) -> Array:
    """The largest size along the last axis, repeated along it."""
    last = (values.ndim - 1,)
    return p.unreduce(p.reduce_max(abs(values), axes=last), values, last)


def noise_in(values: Array) -> Array:
    """How far rounding may have moved each of a matrix's eigenvalues or singular values."""
    return largest(p.stop_gradient(values)) * rounding(values)


def nan_unless(condition: Array, x: Array) -> Array:
    """`x` or NaN. Unlike a selected constant, this NaN has derivatives that are NaN too."""
    return x * p.select(condition, p.like(1, x), p.like(np.nan, x))


def inverse_gaps(values: Array) -> Array:
    """`1 / (values[j] - values[i])`: 0 on the diagonal, and NaN between values that repeat."""
    n = values.shape[-1]
    gaps = per_column(values, n) - per_row(values, n)
    diagonal, apart = p.on_diagonal(gaps), abs(gaps) > per_row(noise_in(values), n)
    return p.gate(~diagonal, 1 / p.select(diagonal, p.like(1, gaps), nan_unless(apart, gaps)))


def divide_by_upper(b: Array, upper: Array) -> Array:
    """`b @ inv(upper)`."""
    options = {"transpose": True, "lower": False, "unit_diagonal": False}
    return p.swap_last(p.triangular_solve(upper, p.swap_last(b), **options))


def nan_on_failure(function: Rule) -> Rule:
    """An iteration that never raises: a matrix gives NaN unless it is finite and converges."""

    def converges(a: NDArray, **params: object) -> bool:
        try:
            function(a, **params)
        except LinAlgError:
            return False
        return True

    def of_usable(a: NDArray, usable: NDArray, **params: object) -> Any:
        harmless = np.eye(a.shape[-2], a.shape[-1], dtype=a.dtype)
        results = function(np.where(usable[..., None, None], a, harmless), **params)
        for result in [results] if isinstance(results, np.ndarray) else results:
            result[~usable] = np.nan
        return results

    def evaluate(a: NDArray, **params: object) -> Any:
        finite = np.isfinite(a)
        if finite.all():
            with contextlib.suppress(LinAlgError):
                return function(a, **params)
        usable = np.asarray(finite.all(axis=(-2, -1)))
        try:
            return of_usable(a, usable, **params)
        except LinAlgError:
            usable[usable] = [converges(matrix, **params) for matrix in a[usable]]
            return of_usable(a, usable, **params)

    return evaluate


def general_samples(
    shapes: Sequence[Shape], dtypes: str = "d", **options: Sequence[object]
) -> Samples:
    """Random matrices of these shapes, with each value of at most one parameter."""
    choices = [{key: value} for key, values in options.items() for value in values] or [{}]

    def samples(rng: np.random.Generator) -> list[Sample]:
        return [
            sample(random_array(rng, shape, dtype), **params)
            for shape in shapes
            for dtype in dtypes
            for params in choices
        ]

    return samples
