"""Products of vectors, matrices and tensors.

Products have their dtype's full precision, unless `precision` lets a GPU use TF32: see `Precision`.
"""

import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import Axes, DTypeLike, NDArray, Shape
from funcarr.eager.plans import planned
from funcarr.lax.products import PrecisionLike, factors
from funcarr.lax.promotion import promote
from funcarr.numpy.arguments import Integers, as_axes, as_axis, is_several, no_out
from funcarr.numpy.conversion import array, asarray
from funcarr.numpy.joining import stack, unstack
from funcarr.numpy.shapes import ravel
from funcarr.numpy.sparse import is_sparse, sparse_matmul

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip

Labels = Sequence[Hashable]


def unbroadcast(labels: Labels, shape: Shape, extents: dict[Hashable, int]) -> Labels:
    """An operand's labels, but for axes of length 1 that other operands have at another length."""
    return [label for label, n in zip(labels, shape) if n == extents[label]]


class _Contraction(NamedTuple):
    """A contraction's operands without the axes that broadcast, and its labels."""

    shapes: tuple[Shape, ...]
    left: Labels
    right: Labels
    result: Labels

    def __call__(self, x: Array, y: Array, preferred: DTypeLike | None = None) -> Array:
        x, y = p.reshape_to(x, self.shapes[0]), p.reshape_to(y, self.shapes[1])
        return asarray(p.contract_labelled(x, self.left, y, self.right, self.result), preferred)


def _contraction(
    name: str, x: Shape, left: Labels, y: Shape, right: Labels, result: Labels
) -> _Contraction:
    """Shared axes must match, or broadcast if the result keeps them."""
    extents = dict(zip(left, x))
    for label, n in zip(right, y):
        if (m := extents.setdefault(label, n)) != n:
            if label not in result or 1 not in (m, n):
                raise error(ValueError, f"{name}: shapes {x} and {y} are not aligned: {m} != {n}")
            extents[label] = m * n
    left, right = unbroadcast(left, x, extents), unbroadcast(right, y, extents)
    shapes = tuple(tuple(extents[label] for label in labels) for labels in (left, right))
    return _Contraction(shapes, left, right, result)


@functools.lru_cache(1024)
def _batched(name: str, x: Shape, left: str, y: Shape, right: str) -> _Contraction:
    """A product over the trailing axes that are labelled, summed over "k"."""
    if len(x) < len(left) or len(y) < len(right):
        raise error(ValueError, f"{name}: shapes {x} and {y} have too few axes")
    first, second = range(len(left) - len(x), 0), range(len(right) - len(y), 0)
    result = [*max(first, second, key=len), *(left + right).replace("k", "")]
    return _contraction(name, x, [*first, *left], y, [*second, *right], result)


@functools.lru_cache(1024)
def _paired(name: str, x: Shape, first: Axes, y: Shape, second: Axes) -> _Contraction:
    """A product summed over pairs of axes, which keeps all the others."""
    partner = dict(zip(second, first))
    right = [partner.get(k, len(x) + k) for k in range(len(y))]
    result = [k for k in (*range(len(x)), *right) if k not in first]
    return _contraction(name, x, range(len(x)), y, right, result)


def _conjugated(x: Array) -> Array:
    return p.conjugate(x) if x.dtype.kind == "c" else x


def _conjugates(*args: object, axis: int = -1, **options: object) -> bool:
    """Whether NumPy's own product saves the copy that conjugating makes, and loses no digits."""
    if not args or options or not isinstance(args[0], Array):
        return False
    return args[0].dtype == complex or (args[0].dtype.kind == "c" and args[0].size < 1 << 16)


@planned(2)
def matmul(
    a: ArrayLike, b: ArrayLike, *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """`a @ b`: the product of matrices or vectors, broadcast over leading axes.

    One of them may be a `scipy.sparse` matrix.

    >>> import funcarr.numpy as np
    >>> np.matmul(np.ones((5, 2, 3)), np.ones((3, 4))).shape
    (5, 2, 4)
    """
    if not (isinstance(a, Array) and isinstance(b, Array)) and (is_sparse(a) or is_sparse(b)):
        return asarray(sparse_matmul(a, b), preferred_element_type)
    x, y = factors((a, b), preferred_element_type, precision)
    left, right = "ik" if x.ndim > 1 else "k", "kj" if y.ndim > 1 else "k"
    return _batched("matmul", x.shape, left, y.shape, right)(x, y, preferred_element_type)


@planned(2)
def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Matrices times vectors, broadcast over leading axes."""
    x, y = factors((x1, x2), None)
    return _batched("matvec", x.shape, "ik", y.shape, "k")(x, y)


@planned(2)
def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Conjugated vectors times matrices, broadcast over leading axes."""
    x, y = factors((x1, x2), None)
    return _batched("vecmat", x.shape, "k", y.shape, "kj")(_conjugated(x), y)


@planned(2, np.vecdot, _conjugates)
def vecdot(
    x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """Dot products along an axis, with `x1` conjugated, broadcast over the other axes."""
    operands = factors((x1, x2), preferred_element_type, precision)
    x, y = (p.move_axis(v, as_axis(axis, v.ndim), -1) for v in operands)
    return _batched("vecdot", x.shape, "k", y.shape, "k")(_conjugated(x), y, preferred_element_type)


def _vdot_on_numpy(a: NDArray, b: NDArray) -> Any:
    """Without BLAS, which takes only forward strides, NumPy adds one by one and loses digits."""
    return np.vdot(a.ravel(), b.ravel())


@planned(2, _vdot_on_numpy, _conjugates)
def vdot(
    a: ArrayLike, b: ArrayLike, *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The dot product of the flattened arrays, with `a` conjugated."""
    x, y = factors((a, b), preferred_element_type, precision)
    x, y = (x, y) if x.shape == y.shape else (ravel(x), ravel(y))
    axes = tuple(range(x.ndim))
    return _paired("vdot", x.shape, axes, y.shape, axes)(_conjugated(x), y, preferred_element_type)


@planned(2)
def dot(
    a: ArrayLike, b: ArrayLike, out: None = None, *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The sum of products over the last axis of `a` and the last but one of `b`.

    >>> import funcarr.numpy as np
    >>> np.dot(np.array([[1, 2], [3, 4]]), np.array([1, 10]))
    Array([21, 43], dtype=int64)
    """
    no_out(out)
    x, y = factors((a, b), preferred_element_type, precision)
    if not (x.ndim and y.ndim):
        return asarray(x * y, preferred_element_type)
    contraction = _paired("dot", x.shape, (x.ndim - 1,), y.shape, (max(y.ndim - 2, 0),))
    return contraction(x, y, preferred_element_type)


@planned(2)
def inner(
    a: ArrayLike, b: ArrayLike, *, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The sum of products over the last axes."""
    x, y = factors((a, b), preferred_element_type, precision)
    if not (x.ndim and y.ndim):
        return asarray(x * y, preferred_element_type)
    contraction = _paired("inner", x.shape, (x.ndim - 1,), y.shape, (y.ndim - 1,))
    return contraction(x, y, preferred_element_type)


@planned(2)
def tensordot(
    a: ArrayLike, b: ArrayLike, axes: int | Sequence[Integers] = 2, *,
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """The sum of products over pairs of axes, or over the last `axes` of `a` and first of `b`."""
    x, y = factors((a, b), preferred_element_type, precision)
    pair = (
        axes if isinstance(axes, Sequence) or is_several(axes) else (range(-axes, 0), range(axes))
    )
    first, second = (as_axes(listed, v.ndim) for listed, v in zip(pair, (x, y), strict=True))
    if len(first) != len(second):
        raise error(ValueError, f"tensordot: the axes {first} and {second} do not pair up")
    return _paired("tensordot", x.shape, first, y.shape, second)(x, y, preferred_element_type)


@planned(2)
def outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    """Every element of `a` times every element of `b`, as a matrix."""
    no_out(out)
    x, y = promote(ravel(a), ravel(b))
    shape = len(x), len(y)
    return p.broadcast_along(x, shape, [0]) * p.broadcast_along(y, shape, [1])


@planned(2)
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: `b` times each element of `a`, in that element's place."""
    x, y = factors((a, b), None)
    x, y = array(x, ndmin=y.ndim), array(y, ndmin=x.ndim)
    shape = tuple(n for pair in zip(x.shape, y.shape) for n in pair)
    blocks = [p.broadcast_along(v, shape, range(k, len(shape), 2)) for k, v in enumerate((x, y))]
    return p.reshape_to(p.multiply(*blocks), tuple(m * n for m, n in zip(x.shape, y.shape)))


@planned(2)
def cross(
    a: ArrayLike, b: ArrayLike, axisa: int = -1, axisb: int = -1, axisc: int = -1,
    axis: int | None = None,
) -> Array:  # fmt: skip
    """The cross product of vectors of length 3. Two of length 2 give its last component."""
    if axis is not None:
        axisa = axisb = axisc = axis
    x, y = factors((a, b), None)
    if {x.shape[as_axis(axisa, x.ndim)], y.shape[as_axis(axisb, y.ndim)]} - {2, 3}:
        raise error(
            ValueError, f"cross needs vectors of length 2 or 3: shapes {x.shape}, {y.shape}"
        )
    u: list[Any] = [*unstack(x, axis=axisa), 0]
    v: list[Any] = [*unstack(y, axis=axisb), 0]
    pairs = [(0, 1)] if len(u) == len(v) == 3 else [(1, 2), (2, 0), (0, 1)]
    components: list[Array] = [u[i] * v[j] - u[j] * v[i] for i, j in pairs]
    return stack(components, axisc) if len(pairs) > 1 else components[0]
