"""Passing values between funcarr and code that expects NumPy's."""

from collections.abc import Iterable

import numpy as np

from funcarr import numpy as fnp
from funcarr import pytree
from funcarr.backends.cpu.runtime.pool import is_unshared
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.core.types import ArrayType, is_inexact
from funcarr.eager.borrowing import SMALLEST_BORROWED
from funcarr.pytree import PyTree


def holds_tracer(values: Iterable[object]) -> bool:
    """Whether any of these, or anything in a list, tuple or dict among them, is traced."""
    for x in values:
        if isinstance(x, Tracer):
            return True
        if isinstance(x, (list, tuple, dict)) and holds_tracer(
            x.values() if isinstance(x, dict) else x
        ):
            return True
    return False


def to_numpy(tree: PyTree) -> PyTree:
    """The tree with a writable NumPy array, or a NumPy scalar, for each concrete `Array`.

    A large array that nothing else holds gives up its memory, which saves a copy.
    """
    if type(tree) is Array and tree.buffer.nbytes < SMALLEST_BORROWED:
        return tree.buffer.copy() if tree.buffer.ndim else tree.buffer[()]
    leaves, structure = pytree.flatten(tree)
    leaves = [x.__copy__() if type(x) is Array else x for x in leaves]
    del tree  # so that the caller's arrays count as holders only if it has kept them
    return structure.unflatten(map(_released, leaves))


def _released(x: object) -> object:
    if isinstance(x, Tracer) or not isinstance(x, Array):
        return x
    is_large = type(x) is Array and x.nbytes >= SMALLEST_BORROWED
    if is_large and x.buffer.flags.carray and is_unshared(x):
        return x.buffer
    return np.array(x) if x.ndim else np.array(x)[()]


def getval(x: PyTree) -> PyTree:
    """A traced value as NumPy's, without its derivative. Lists, tuples and dicts are searched."""
    if not holds_tracer([x]):
        return x
    leaves, structure = pytree.flatten(x)
    return structure.unflatten(_value(y) if isinstance(y, Tracer) else y for y in leaves)


def _value(x: Tracer) -> object:
    value = np.array(x.concrete("taking the value"))
    return value.item() if x.weak else value if x.ndim else value[()]


def with_float_arrays(tree: PyTree) -> PyTree:
    """An argument to differentiate. autograd takes arrays of integers, though not an `int`."""
    if type(tree) is np.ndarray:
        return tree.astype(float) if tree.dtype.kind in "iub" else tree
    if not isinstance(tree, (list, tuple, dict)):
        return tree
    leaves, structure = pytree.flatten(tree)
    return structure.unflatten(map(with_float_arrays, leaves))


def leaves_like(given: PyTree, structure: pytree.PyTreeDef) -> list[PyTree]:
    """The leaves of a tangent or cotangent. Any sequence stands for any other, and None for 0."""
    if given is None or structure.is_leaf():
        return [given] * structure.num_leaves
    children, level = structure.children(), structure.one_level()
    assert level is not None
    is_sequence = issubclass(structure.type or object, list | tuple)
    parts = list(given) if is_sequence else level.flatten_up_to(given)
    if len(parts) != len(children):
        raise error(ValueError, f"a derivative has {len(parts)} parts, but goes with {structure}")
    return [leaf for part, child in zip(parts, children) for leaf in leaves_like(part, child)]


def conformed(x: PyTree, type: ArrayType, role: str) -> PyTree:
    """A tangent or cotangent in exactly the type of its value, which autograd never asks for."""
    if x is None or not is_inexact(type.dtype):
        return np.zeros(*type)
    library: PyTree = fnp if holds_tracer([x]) else np
    x = library.asarray(x)
    if x.shape != type.shape:
        if [n for n in x.shape if n != 1] == [n for n in type.shape if n != 1]:
            x = x.reshape(type.shape)
        elif x.ndim > type.ndim or any(
            n not in (1, m) for n, m in zip(x.shape[::-1], type.shape[::-1])
        ):
            raise error(ValueError, f"{role} has shape {x.shape}, but goes with a {type}")
        x = library.broadcast_to(x, type.shape)
    return library.asarray(x if type.dtype.kind == "c" else x.real, type.dtype)
