"""Arithmetic on whole trees, and reading and replacing the fields of an optimiser's state."""

from collections.abc import Iterator, Mapping

import funcarr.numpy as np
from funcarr import pytree, tree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.optim.base import global_norm
from funcarr.pytree import PyTree

__all__ = [
    "tree_add", "tree_add_scale", "tree_cast_like", "tree_get", "tree_l2_norm", "tree_norm",
    "tree_scale", "tree_set", "tree_sub", "tree_vdot", "tree_where", "tree_zeros_like",
]  # fmt: skip

_map, _leaves = tree.map, tree.leaves  # `tree` is also optax's name for an argument


def tree_add(tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """The sum, leaf by leaf."""
    return _map(np.add, tree_x, tree_y)


def tree_sub(tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """The difference, leaf by leaf."""
    return _map(np.subtract, tree_x, tree_y)


def tree_scale(scalar: ArrayLike, tree: PyTree) -> PyTree:
    """Each leaf times a number, whose precision does not widen it."""
    return _map(lambda x: np.asarray(scalar, np.result_type(x, 1.0)) * x, tree)


def tree_add_scale(tree_x: PyTree, scalar: ArrayLike, tree_y: PyTree) -> PyTree:
    """`tree_x + scalar * tree_y`."""
    return tree_add(tree_x, tree_scale(scalar, tree_y))


def tree_vdot(tree_x: PyTree, tree_y: PyTree) -> Array:
    """The inner product of all the elements, with the first tree conjugated."""
    return np.asarray(sum(_leaves(_map(np.vdot, tree_x, tree_y))))


def tree_norm(tree: PyTree, ord: float | str | None = None, squared: bool = False) -> Array:
    """The norm of all the elements as one vector. `ord` is 2 (the default), 1 or infinity."""
    if ord in (None, 2):
        norm = global_norm(tree)
    elif ord == 1:
        norm = np.asarray(sum(np.sum(np.abs(x)) for x in _leaves(tree)))
    elif ord in (np.inf, "inf", "infinity"):
        norm = np.max(np.array([0, *(np.max(np.abs(x), initial=0) for x in _leaves(tree))]))
    else:
        raise error(ValueError, f"`ord` must be 1, 2 or infinity, not {ord!r}")
    return norm * norm if squared else norm


def tree_l2_norm(tree: PyTree, squared: bool = False) -> Array:
    """The Euclidean `tree_norm`."""
    return tree_norm(tree, squared=squared)


def tree_where(condition: ArrayLike, tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """One tree or the other."""
    return _map(lambda x, y: np.where(condition, x, y), tree_x, tree_y)


def tree_zeros_like(tree: PyTree) -> PyTree:
    """Zeros of the same shapes and dtypes."""
    return _map(np.zeros_like, tree)


def tree_cast_like(tree: PyTree, other_tree: PyTree) -> PyTree:
    """The values in the other tree's dtypes, as the carry of a loop must be."""
    return _map(lambda x, y: np.asarray(x, np.asarray(y).dtype), tree, other_tree)


def _fields(node: PyTree) -> Mapping[object, PyTree]:
    """The children that have names."""
    if isinstance(node, tuple):
        return dict(zip(getattr(node, "_fields", ()), node))
    return node if isinstance(node, dict) else {}


def _found(node: PyTree, key: object) -> Iterator[PyTree]:
    if key in _fields(node):
        yield _fields(node)[key]
    elif isinstance(node, tuple) and type(node).__name__ == key:
        yield node
    children, structure = pytree.one_level(node)
    for child in [] if structure.is_leaf() else children:
        yield from _found(child, key)


def tree_get(tree: PyTree, key: object, default: PyTree = None) -> PyTree:
    """The one field or dict entry called `key`, or the one state whose class has that name.

    >>> from funcarr import optim
    >>> tree_get(optim.adam(0.1).init(1.0), "count")
    Array(0, dtype=int32)
    """
    found = list(_found(tree, key))
    if len(found) > 1:
        raise error(KeyError, f"the state has {len(found)} values called {key!r}")
    return found[0] if found else default


def with_fields(node: PyTree, values: Mapping[str, PyTree]) -> PyTree:
    """`tree_set`, where a name need not occur."""
    children, structure = pytree.one_level(node)
    if structure.is_leaf():
        return node
    node = structure.unflatten(with_fields(child, values) for child in children)
    new = {name: x for name, x in values.items() if name in _fields(node)}
    if not new:
        return node
    return node | new if isinstance(node, dict) else node._replace(**new)


def tree_set(tree: PyTree, /, **kwargs: PyTree) -> PyTree:
    """The state with every field or dict entry of these names replaced."""
    if missing := [key for key in kwargs if not list(_found(tree, key))]:
        raise error(KeyError, f"the state has no values called {missing}")
    return with_fields(tree, kwargs)
