"""Square systems, inverses and determinants."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.matrices import as_matrices, quiet, require_option, solve_system
from funcarr.primitives.linalg import raising_at_user_line

__all__ = ["det", "inv", "slogdet", "solve", "tensorinv", "tensorsolve"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@planned(2)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """`x` with `a @ x = b`. A singular matrix raises `LinAlgError`.

    `b` is a vector if it has one dimension, and a stack of matrices otherwise.

    >>> solve([[2, 0], [1, 1]], [4, 5])
    Array([2., 3.], dtype=float64)
    """
    return solve_system("solve", lambda a, b: p.solve(a, b, transpose=False, **quiet()), a, b)


@planned(1, functools.partial(raising_at_user_line, np.linalg.inv))
def inv(a: ArrayLike) -> Array:
    """The inverse. A singular matrix raises `LinAlgError`.

    >>> import funcarr.numpy as np
    >>> np.linalg.inv(np.array([[2.0, 1.0], [0.0, 4.0]]))
    Array([[ 0.5  , -0.125],
           [ 0.   ,  0.25 ]], dtype=float64)
    """
    a = as_matrices("inv", a)
    return p.solve(a, p.identity_like(a), transpose=False, **quiet())


@planned(1)
def det(a: ArrayLike) -> Array:
    """The determinant. Its derivatives of every order are right at singular matrices too.

    >>> import funcarr
    >>> funcarr.grad(det)(funcarr.numpy.asarray([[1.0, 0.0], [0.0, 0.0]])).tolist()[1][1]
    1.0
    """
    return p.det(as_matrices("det", a))


@planned(1)
def slogdet(a: ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size. The one `method` is "lu"."""
    require_option("method", method, [None, "lu"])
    return SlogdetResult(*p.slogdet(as_matrices("slogdet", a)))


def _as_square(name: str, a: Array, row_axes: int) -> Array:
    rows, columns = math.prod(a.shape[:row_axes]), math.prod(a.shape[row_axes:])
    if rows != columns:
        message = f"{name} needs as many elements along the first {row_axes} axes as along the rest"
        raise error(LinAlgError, f"{message}, but got {a.type}")
    return p.reshape_to(a, (rows, columns))


@planned(1)
def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of `a` for `tensordot` over `ind` axes."""
    a = as_array(a)
    if operator.index(ind) <= 0:
        raise error(ValueError, f"ind must be positive, but is {ind}")
    return p.reshape_to(inv(_as_square("tensorinv", a, ind)), a.shape[ind:] + a.shape[:ind])


@planned(2)
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array:
    """`x` with `tensordot(a, x, x.ndim) = b`, once `axes` of `a` have moved to the end."""
    a, b = as_array(a), as_array(b)
    if axes is not None:
        last = normalize_axis_tuple(tuple(axes), a.ndim)
        a = p.permute(a, (*p.other_axes(a.ndim, last), *last))
    x = solve(_as_square("tensorsolve", a, b.ndim), p.reshape_to(b, (b.size,)))
    return p.reshape_to(x, a.shape[b.ndim :])
