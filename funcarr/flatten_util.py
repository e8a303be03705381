"""A pytree as one vector, for solvers that know only vectors."""

import functools
from collections.abc import Callable

import funcarr.numpy as np
from funcarr import pytree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import ArrayType, DType
from funcarr.lax.keywords import by_keyword
from funcarr.pytree import PyTree
from funcarr.transforms.record import as_leaf

__all__ = ["ravel_pytree"]


@by_keyword("pytree")
def ravel_pytree(tree: PyTree) -> tuple[Array, Callable[[ArrayLike], PyTree]]:
    """All the leaves' elements as a vector, and the function that turns one back into a tree.

    Leaves of different dtypes are promoted, and converted back by that function. If all have one
    dtype, it keeps that of the vector that it is given.

    >>> vector, unravel = ravel_pytree({"a": 1.0, "b": [2.0, 3.0]})
    >>> unravel(2 * vector)["a"]
    Array(2., dtype=float64)
    """
    leaves, structure = pytree.flatten(tree)
    arrays = [as_leaf(x, "`ravel_pytree` got") for x in leaves]
    vector = np.concatenate([np.ravel(x) for x in arrays]) if arrays else np.zeros(0)
    return vector, functools.partial(_unravel, structure, tuple(x.type for x in arrays))


def _unravel(structure: pytree.PyTreeDef, types: tuple[ArrayType, ...], flat: ArrayLike) -> PyTree:
    vector, size = np.asarray(flat), sum(type.size for type in types)
    if vector.shape != (size,):
        raise error(ValueError, f"the tree has {size} elements, but the vector is {vector.type}")
    is_mixed = len({type.dtype for type in types}) > 1
    leaves, start = [], 0
    for type in types:
        leaf = vector[start : start + type.size].reshape(type.shape)
        leaves.append(_converted(leaf, type.dtype) if is_mixed else leaf)
        start += type.size
    return structure.unflatten(leaves)


def _converted(x: Array, dtype: DType) -> Array:
    return (x if dtype.kind == "c" else x.real).astype(dtype)
