"""Norms of vectors and matrices, each with slope 0 at 0, and condition numbers."""

import math
from typing import Any, TypeAlias

from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import Axes
from funcarr.eager.plans import planned
from funcarr.lax.matrices import as_inexact, as_matrices, require_option
from funcarr.numpy.arguments import Axis, as_axes
from funcarr.numpy.linalg.powers import power_norm

__all__ = ["cond", "matrix_norm", "norm", "vector_norm"]

Order: TypeAlias = float | str | None

_MATRIX_ORDERS = ["fro", "f", "nuc", 1, -1, 2, -2, math.inf, -math.inf]


def _extreme(sizes: Array, axes: Axes, greatest: bool) -> Array:
    if all(sizes.shape[axis] for axis in axes):
        return (p.reduce_max if greatest else p.reduce_min)(sizes, axes=axes)
    if not greatest:
        raise error(ValueError, f"an empty {sizes.type} has no least element for this norm")
    return p.reduce_sum(sizes, axes=axes)


def _of_vectors(x: Array, axes: Axes, order: Order) -> Array:
    if isinstance(order, str):
        raise error(ValueError, f"Invalid norm order {order!r} for vectors")
    axes, order = tuple(sorted(axes)), 2.0 if order is None else float(order)
    if order == 2:
        return p.length(x, axes)
    sizes = abs(x)
    if math.isinf(order):
        return _extreme(sizes, axes, order > 0)
    if order in (0, 1):
        return p.reduce_sum(sizes if order else p.cast(x != 0, sizes.dtype), axes=axes)
    return p.cast(power_norm(p.at_least_single(x), axes=axes, order=order), sizes.dtype)


def _of_matrices(x: Array, axes: Axes, order: Any) -> Array:
    require_option("the order of a matrix norm", order, [None, *_MATRIX_ORDERS])
    if order in (None, "fro", "f"):
        return _of_vectors(x, axes, 2)
    x, last = p.permute(x, (*p.other_axes(x.ndim, axes), *axes)), (x.ndim - 2,)
    if order not in ("nuc", 2, -2):
        sums = p.reduce_sum(abs(x), axes=(x.ndim - 1,) if math.isinf(order) else last)
        return _extreme(sums, last, order > 0)
    s = p.singular_values(as_matrices("norm", x, square=False))
    s = abs(s)  # a singular value has a kink at 0
    return p.reduce_sum(s, axes=last) if order == "nuc" else _extreme(s, last, order > 0)


def _keeping(result: Array, x: Array, axes: Axes, keepdims: bool) -> Array:
    if not keepdims:
        return result
    return p.reshape_to(result, tuple(1 if k in axes else n for k, n in enumerate(x.shape)))


@planned(1)
def norm(x: ArrayLike, ord: Order = None, axis: Axis = None, keepdims: bool = False) -> Array:
    """`vector_norm` over one axis, or `matrix_norm` over two.

    With neither `ord` nor `axis`, it is the Euclidean norm of all elements. Unlike NumPy's, no
    norm overflows or underflows before its result does.

    >>> import funcarr
    >>> norm([3, 4])
    Array(5., dtype=float64)
    >>> funcarr.grad(norm)(funcarr.numpy.zeros(2))
    Array([0., 0.], dtype=float64)
    """
    (x,) = as_inexact(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _keeping(_of_vectors(x, axes, ord), x, axes, keepdims)
    if len(axes) != 2:
        raise error(ValueError, f"norm takes one or two axes, but got the axes {axes} of {x.type}")
    return _keeping(_of_matrices(x, axes, ord), x, axes, keepdims)


@planned(1)
def vector_norm(
    x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: Order = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)` over any axes, or its limit; order 0 counts nonzeros."""
    (x,) = as_inexact(x)
    axes = as_axes(axis, x.ndim)
    return _keeping(_of_vectors(x, axes, ord), x, axes, keepdims)


@planned(1)
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    """A norm over the last two axes: "fro", "nuc", or plus or minus 1, 2 or infinity."""
    return norm(x, ord, (-2, -1), keepdims)


@planned(1)
def cond(x: ArrayLike, p: Order = None) -> Array:
    """The norm of order `p` of a matrix, times that of its inverse. By default `p` is 2."""
    return _condition(as_matrices("cond", x, square=p not in (None, 2, -2)), p)


def _condition(a: Array, order: Order) -> Array:
    if 0 in a.shape[-2:]:
        raise error(LinAlgError, f"cond is not defined on empty matrices, but got {a.type}")
    if order in (None, 2, -2):
        s, last = p.singular_values(a), (a.ndim - 2,)
        high, low = p.reduce_max(s, axes=last), p.reduce_min(s, axes=last)
        ratio = low / high if order == -2 else high / low
    else:
        ratio = matrix_norm(a, ord=order) * matrix_norm(p.inverse_or_nan(a), ord=order)
    has_nan = p.reduce_sum(a != a, axes=(a.ndim - 2, a.ndim - 1))
    return p.select((ratio != ratio) & ~has_nan, p.like(math.inf, ratio), ratio)
