"""Describing arrays without their values."""

from collections.abc import Callable
from typing import Any

from funcarr import pytree
from funcarr.core.tracer import is_weak
from funcarr.core.types import ArrayType, canonical_dtype
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.record import as_leaf, is_array_like, record


class ShapeDtypeStruct:
    """The shape and dtype of an array."""

    def __init__(self, shape: Any, dtype: Any) -> None:
        self.type = ArrayType(tuple(map(int, shape)), canonical_dtype(dtype))
        (self.shape, self.dtype), self.ndim, self.size = self.type, self.type.ndim, self.type.size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and self.type == other.type

    def __hash__(self) -> int:
        return hash(self.type)

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype.name})"


def type_of(x: Any) -> ArrayType:
    """The type of an array, a number, or anything with a shape and a dtype."""
    if hasattr(x, "shape") and hasattr(x, "dtype"):
        return ArrayType(tuple(x.shape), canonical_dtype(x.dtype))
    return as_leaf(x, "expected something with a shape and a dtype, but got").type


def eval_shape(fun: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The shapes and dtypes of `fun(*args, **kwargs)`, without computing it.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.eval_shape(np.outer, funcarr.ShapeDtypeStruct((10**6,), "float32"), np.ones(3))
    ShapeDtypeStruct(shape=(1000000, 3), dtype=float64)
    """
    leaves, structure = pytree.flatten((args, kwargs))
    is_array = [
        isinstance(x, ShapeDtypeStruct) or (is_array_like(x) and not isinstance(x, type))
        for x in leaves
    ]
    arrays, others = chosen(leaves, is_array), chosen(leaves, negated(is_array))

    def flat(*tracers: Any) -> Any:
        args, kwargs = structure.unflatten(spread(tracers, is_array, others))
        return fun(*args, **kwargs)

    traced = record("eval_shape", flat, map(type_of, arrays), map(is_weak, arrays))
    return traced.structure.unflatten(ShapeDtypeStruct(*t) for t in traced.program.output_types)
