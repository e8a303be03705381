"""A matrix times its own adjoint, which takes about half the work of another product."""

from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import sample
from funcarr.core.types import ArrayType, NDArray, real_dtype
from funcarr.primitives import halving, rules
from funcarr.primitives.library import library, require_matrices
from funcarr.primitives.rules import Operation, Tangents, random_array

__all__ = ["gram", "times_adjoint"]

# Below this many rows or columns, joining and mirroring the strips costs what is gained.
_FEWEST_ROWS = 256


def _weighted(x: Array, weights: Sequence[Array]) -> Array:
    if not weights:
        return x
    axes = (*range(x.ndim - 2), x.ndim - 1)
    return x * p.broadcast_along(p.cast(weights[0], x.dtype), x.shape, axes)


def times_adjoint(x: Array, *weights: Array) -> Array:
    """`x @ adjoint(x * weights)` for one matrix, with a real weight for each column or none."""
    if min(x.shape) >= _FEWEST_ROWS and x.dtype.char in "fdFD":
        return gram(x, *weights)
    return p.matrix_product(x, p.adjoint(_weighted(x, weights)))


def _type(x: ArrayType, *weights: ArrayType) -> ArrayType:
    require_matrices("gram", x, square=False)
    expected = ArrayType((*x.shape[:-2], x.shape[-1]), real_dtype(x.dtype))
    rules.require(weights in ((), (expected,)), "gram", f"weights of type {expected}", *weights)
    return x.with_shape((*x.shape[:-1], x.shape[-2]))


def _evaluate(x: NDArray, *weights: NDArray) -> NDArray:
    y = x * weights[0][..., None, :] if weights else x
    return np.asarray(x @ (y.conj() if x.dtype.kind == "c" else y).mT)  # NumPy sees `x @ x.T`


def _expand(x: Array, *weights: Array) -> Array:
    y = p.adjoint(_weighted(x, weights))
    if x.ndim > 2 or len(x) < _FEWEST_ROWS:
        return p.matrix_product(x, y)
    return p.hermitian_from_lower(halving.lower_product(x, y))


def _jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    """One product, where the rule for any product takes two."""
    (x, *weights), (dx, *slopes) = operands, tangents
    parts = [] if dx is None else [_weighted(dx, weights)]
    parts += [_weighted(x, [dw * 0.5]) for dw in slopes if dw is not None]
    half = p.matrix_product(p.accumulate(*parts) if parts[1:] else parts[0], p.adjoint(x))
    return gram(*operands), p.accumulate(half, p.adjoint(half))


gram: Operation = library(
    "gram",
    _type,
    _evaluate,
    joint_jvp=_jvp,
    expand=_expand,
    samples=lambda rng: [
        sample(rng.normal(size=(3, 4))),
        sample(random_array(rng, (2, 3, 4), "c16"), rng.normal(size=(2, 4))),
    ],
)
"""`times_adjoint`, for stacks."""
