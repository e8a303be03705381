"""Describing arrays without their values."""

from collections.abc import Callable, Iterable

import numpy as np

from funcarr.core.array import Array
from funcarr.core.modes import state
from funcarr.core.tracer import is_weak, weak_array
from funcarr.core.types import ArrayType, DTypeLike, T, canonical_dtype
from funcarr.eager.precision import NARROWER, default_in_32_bits
from funcarr.pytree import PyTree, PyTreeDef
from funcarr.transforms.record import as_leaf, is_array_like, record, sift


class ShapeDtypeStruct:
    """The shape and dtype of an array."""

    def __init__(
        self,
        shape: Iterable[int],
        dtype: DTypeLike,
        *,
        sharding: None = None,
        weak_type: bool = False,
    ) -> None:
        dtype = default_in_32_bits(dtype) if state.narrows else dtype
        self.type = ArrayType(tuple(map(int, shape)), canonical_dtype(dtype))
        (self.shape, self.dtype), self.ndim, self.size = self.type, self.type.ndim, self.type.size
        self.weak_type = weak_type

    def stand_in(self) -> Array:
        """An array of this type that takes no memory, for what only looks at types."""
        zeros = Array(np.broadcast_to(np.zeros((), self.dtype), self.shape), self.type)
        return weak_array(zeros) if self.weak_type else zeros

    def __len__(self) -> int:
        return len(self.stand_in())

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and self.type == other.type

    def __hash__(self) -> int:
        return hash(self.type)

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype.name})"


def stood_in(x: T | ShapeDtypeStruct) -> T | Array:
    """For a function that only looks at its argument's type, and so takes a description too."""
    return x.stand_in() if isinstance(x, ShapeDtypeStruct) else x


def type_of(x: object) -> ArrayType:
    """The type of an array, a number, or anything with a shape and a dtype."""
    if hasattr(x, "shape") and hasattr(x, "dtype"):
        dtype = canonical_dtype(x.dtype)
        is_kept = isinstance(x, ShapeDtypeStruct) or (isinstance(x, Array) and not x.weak)
        is_narrowed = state.narrows and not is_kept  # as `as_leaf` would, which copies it
        return ArrayType(tuple(x.shape), NARROWER.get(dtype, dtype) if is_narrowed else dtype)
    return as_leaf(x, "expected something with a shape and a dtype, but got").type


def described(structure: PyTreeDef, types: Iterable[ArrayType]) -> PyTree:
    """A pytree of `ShapeDtypeStruct`s."""
    return structure.unflatten(ShapeDtypeStruct(*type) for type in types)


def _is_described(x: object) -> bool:
    return isinstance(x, ShapeDtypeStruct) or (is_array_like(x) and not isinstance(x, type))


def eval_shape(fun: Callable[..., PyTree], *args: PyTree, **kwargs: PyTree) -> PyTree:
    """The shapes and dtypes of `fun(*args, **kwargs)`, without computing it.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.eval_shape(np.outer, funcarr.ShapeDtypeStruct((10**6,), "float32"), np.ones(3))
    ShapeDtypeStruct(shape=(1000000, 3), dtype=float64)
    """
    arrays, rebuild = sift((args, kwargs), _is_described)

    def flat(*tracers: Array) -> PyTree:
        args, kwargs = rebuild(tracers)
        return fun(*args, **kwargs)

    traced = record("eval_shape", flat, map(type_of, arrays), map(is_weak, arrays))
    return described(traced.structure, traced.program.output_types)
