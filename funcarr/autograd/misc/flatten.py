"""Nested containers of arrays as one vector."""

import itertools

import numpy as np

from funcarr import pytree
from funcarr.autograd import numpy as anp
from funcarr.autograd.namespaces import Function
from funcarr.core.errors import error
from funcarr.pytree import PyTree

__all__ = ["flatten", "flatten_func"]


def flatten(value: PyTree) -> tuple[PyTree, Function]:
    """All the elements as a vector, with dicts in sorted order, and the function that undoes it.

    >>> vector, unflatten = flatten({"b": [2.0, 3.0], "a": np.ones(2)})
    >>> unflatten(2 * vector)["a"]
    array([2., 2.])
    """
    leaves, structure = pytree.flatten(value)
    arrays = [anp.asarray(x) for x in leaves]
    types = [(x.shape, x.dtype.kind == "c") for x in arrays]
    ends = [0, *itertools.accumulate(x.size for x in arrays)]

    def unflatten(vector: PyTree) -> PyTree:
        vector = anp.array(vector)  # a copy, of which the leaves are views
        if vector.shape != (ends[-1],):
            raise error(ValueError, f"{ends[-1]} elements were flattened, not {vector.shape}")
        return structure.unflatten(
            (vector if is_complex else vector.real)[start:end].reshape(shape)[()]
            for (shape, is_complex), start, end in zip(types, ends, ends[1:])
        )

    return anp.concatenate([x.ravel() for x in arrays]) if arrays else np.zeros(0), unflatten


def flatten_func(func: Function, example: PyTree) -> tuple[Function, Function, PyTree]:
    """`func` from a vector to a vector, the function that unflattens, and the flat `example`."""
    vector, unflatten = flatten(example)
    return lambda x, *args: flatten(func(unflatten(x), *args))[0], unflatten, vector
