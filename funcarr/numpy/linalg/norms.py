"""Norms of vectors and matrices."""

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.numpy.linalg.operands import as_inexact

__all__ = ["norm"]


def norm(x: ArrayLike, ord: None = None, axis: int | None = None, keepdims: bool = False) -> Array:
    """The Euclidean norm, with slope 0 at 0."""
    if ord not in (None, 2) or (ord == 2 and axis is None and x.ndim != 1):
        raise NotImplementedError(f"norm of order {ord}")
    (x,) = as_inexact(x)
    axes = tuple(range(x.ndim)) if axis is None else (range(x.ndim)[axis],)
    size = abs(x) if x.dtype.kind == "c" else x
    total = p.reduce_sum(size * size, axes=axes)
    result = p.select(total == 0, p.like(0, total), p.sqrt(total))
    kept = tuple(1 if k in axes else n for k, n in enumerate(x.shape))
    return p.reshape_to(result, kept) if keepdims else result
