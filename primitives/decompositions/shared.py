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
from funcarr.core.primitive import JointJvp, Primitive, Sample, Samples, sample
from funcarr.core.types import FLOAT64, ArrayType, DType, NDArray, Shape, real_dtype
from funcarr.primitives import blas_limit
from funcarr.primitives.linalg import as_more_columns
from funcarr.primitives.rules import Rule, batch_all, random_array

WithTangents: TypeAlias = tuple[Sequence[Array], Sequence[Array | None]]
"""What the joint JVP of a decomposition gives: its results, and their tangents."""

# Below these rows single precision saves under a fifth of the time. Double is more accurate, has
# NumPy's signs, and needs no import of SciPy.
_FEWEST_LARGE_ROWS = 40
MOST_ELEMENTS = 1 << 28  # the workspace must be counted in 32 bits
_MOST_SERIAL_ELEMENTS = 450_000


def of_one_operand(rule: Callable[..., tuple[object, object]]) -> JointJvp:
    """A joint JVP from `rule(a, da, **params)`. A lone operand always has a tangent."""
    return lambda operands, tangents, **params: rule(*operands, *tangents, **params)


def sharing_the_matrix(primitive: Callable[[], Primitive[list[Array]]]) -> Rule:
    """A batching rule for `(a, b) -> (x, ...)`, where only `x` depends on the columns `b`."""

    def batch(operands: Sequence[Array], batched: list[bool], **params: object) -> list[Array]:
        if batched[0]:
            return primitive()(*batch_all(operands, batched), **params)
        (a, b), rest = operands, list[Array]()

        def of_columns(columns: Array) -> Array:
            x, *rest[:] = primitive()(a, columns, **params)
            return x

        x = as_more_columns(of_columns, b)
        return [x, *(p.broadcast_to(y, (len(x), *y.shape)) for y in rest)]

    return batch


def conjugated(x: Array) -> Array:
    return p.conjugate(x) if x.dtype.kind == "c" else x


def real_part(x: Array) -> Array:
    return p.real(x) if x.dtype.kind == "c" else x


def complex_dtype(dtype: DType) -> DType:
    return np.result_type(dtype, np.complex64)


def epsilon(x: Array | NDArray) -> float:
    return float(np.finfo(x.dtype).eps)


def is_large(a: Array | NDArray | ArrayType) -> bool:
    return min(a.shape[-2:]) >= _FEWEST_LARGE_ROWS


def works_in_single(a: Array | NDArray | ArrayType) -> bool:
    """Whether these matrices are decomposed in single precision, eagerly and in compiled code."""
    fits = a.dtype.char in "fF" and is_large(a)
    return fits and a.shape[-2] * a.shape[-1] <= MOST_ELEMENTS


def double(dtype: DType) -> DType:
    return np.result_type(dtype, FLOAT64)


def working_dtype(a: Array | NDArray | ArrayType) -> DType:
    return a.dtype if works_in_single(a) else double(a.dtype)


def threads_for(a: NDArray) -> contextlib.AbstractContextManager[None]:
    """One thread where compiled code has one: threads change the rounding, and so the signs."""
    is_serial = is_large(a) and a.shape[-2] * a.shape[-1] <= _MOST_SERIAL_ELEMENTS
    return blas_limit.one_thread if is_serial else contextlib.nullcontext()


def rounding(x: Array | NDArray) -> float:
    """The share of a matrix's size by which rounding alone may move equal values apart.

    In single precision this is for the rounding of the elements. The routines' own reaches 50
    epsilons at 500 rows, which would hide real gaps, so the values are `sharpened` first.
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


def value_tangents(vectors: Array, moved: Array) -> Array:
    """Of eigenvalues or singular values, from their left vectors and `da` times the right ones."""
    return real_part(column_sums(conjugated(vectors) * moved))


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


def sharpened(values: Array, a: Array, left: Array, right: Array, dual: bool = False) -> Array:
    """The values of `a`, less the error of the routine if that worked in single precision."""
    if not works_in_single(a):
        return values
    return rayleigh_quotients(values, a, left, right, p.matrix_product, dual)


def rayleigh_quotients(
    values: Array,
    a: Array,
    left: Array,
    right: Array,
    times: Callable[[Array, Array], Array],
    dual: bool = False,
) -> Array:
    """The values as `left.T @ times(a, right)`, which has only the square of the vectors' error.

    The vectors have length 1, unless `left` is the `dual` basis of `right`.
    """
    a, left, right = (p.cast(p.stop_gradient(x), double(right.dtype)) for x in (a, left, right))
    if dual:
        scale = column_sums(left * right)
    else:
        first, second = (column_sums(x * conjugated(x)) for x in (left, right))
        scale = (first + second) / 2  # so near 1, as good as the geometric mean
    quotient = column_sums(left * times(a, right)) / scale
    quotient = quotient if values.dtype.kind == "c" else real_part(quotient)
    return p.with_tangent_of(p.cast(quotient, values.dtype), values)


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
