"""Turning what users pass into the stacks of matrices that the primitives take."""

import math
from collections.abc import Callable, Sequence

from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import UNCHECKED, state
from funcarr.core.types import FLOAT64, Shape, is_inexact, real_dtype
from funcarr.lax.promotion import common_dtype, common_shape


def as_inexact(*values: ArrayLike) -> list[Array]:
    """The values in one dtype. As in `numpy.linalg`, every integer counts as float64."""
    arrays = list(map(as_array, values))
    dtypes = [x.dtype if is_inexact(x.dtype) else FLOAT64 for x in arrays]
    dtype = dtypes[0] if len(set(dtypes)) == 1 else common_dtype(dtypes)
    return [p.cast(x, dtype) for x in arrays]


def as_matrices(name: str, a: ArrayLike, square: bool = True) -> Array:
    """A stack of matrices in single or double precision, for the function called `name`."""
    (x,) = as_inexact(a)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        need = "square in its last two dimensions" if square else "at least two-dimensional"
        raise error(LinAlgError, f"{name} needs an array that is {need}, but got {x.type}")
    if x.itemsize == 2:
        raise error(TypeError, f"{name} needs single or double precision, but got {x.type}")
    return x


def hermitian_part(a: Array) -> Array:
    """`(a + adjoint(a)) / 2`, in a form that cannot overflow or round if `a` is Hermitian."""
    return a + (p.adjoint(a) - a) * 0.5


def regular(triangular: Array) -> Array:
    """The matrix, which must have no zero on its diagonal."""
    is_regular = p.diagonal_of(triangular) != 0
    return p.checked_or_nan(triangular, is_regular, "Singular matrix", bool(quiet()))


def quiet() -> dict[str, bool]:
    """The parameter that makes a factorisation give NaN, if checks are off."""
    return {"quiet": True} if state.options & UNCHECKED else {}


def require_option(name: str, value: object, options: Sequence[object]) -> None:
    if value not in options:
        raise error(ValueError, f"{name} must be one of {list(options)}, but is {value!r}")


def tolerances(rtol: ArrayLike, a: Array) -> Array:
    """A real number for each matrix."""
    batch, x = a.shape[:-2], as_array(rtol)
    if common_shape(x.shape, batch) != batch:
        raise error(ValueError, f"tolerances of shape {x.shape} do not suit the matrices {a.type}")
    return p.broadcast_to(p.cast(x, real_dtype(a.dtype)), batch)


def with_batch(a: Array, batch: Shape) -> Array:
    return p.broadcast_to(a, (*batch, *a.shape[-2:]))


def solve_system(
    name: str,
    solver: Callable[[Array, Array], Array],
    a: ArrayLike,
    b: ArrayLike,
    square: bool = True,
) -> Array:
    """Apply a solver to matrices, and to one vector or to matrices that broadcast."""
    a, b = as_inexact(a, b)
    a = as_matrices(name, a, square)
    columns = p.reshape_to(b, (*b.shape, 1)) if b.ndim == 1 else b
    if not b.ndim or columns.shape[-2] != a.shape[-2]:
        message = f"{name} needs one vector or matrices with as many rows as {a.type}"
        raise error(ValueError, f"{message}, but got {b.type}")
    if a.ndim == 2 and b.ndim > 2:  # one matrix serves the whole batch, as more columns
        rows_first = p.move_axis(b, -2, 0)
        wide = p.reshape_to(rows_first, (len(a), math.prod(rows_first.shape[1:])))
        x = solver(a, wide)
        return p.move_axis(p.reshape_to(x, (len(x), *rows_first.shape[1:])), 0, -2)
    batch = common_shape(a.shape[:-2], columns.shape[:-2])
    x = solver(with_batch(a, batch), with_batch(columns, batch))
    return p.reshape_to(x, x.shape[:-1]) if b.ndim == 1 else x
