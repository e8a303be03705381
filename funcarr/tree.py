"""Pytrees: nested tuples, lists, dicts, dataclasses and registered classes, with arrays as leaves.

None is a node without leaves. A dict's leaves come in the order of its sorted keys, and a dict that
is rebuilt has its keys in their first order.
"""

import builtins
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any

from funcarr import pytree
from funcarr.core.errors import error
from funcarr.pytree import IsLeaf, PyTree, PyTreeDef
from funcarr.pytree.paths import KeyPath, key_paths

__all__ = [
    "PyTreeDef", "all", "broadcast", "flatten", "flatten_with_path", "leaves", "leaves_with_path",
    "map", "map_with_path", "reduce", "reduce_associative", "register_pytree_node", "static",
    "structure", "transpose", "unflatten",
]  # fmt: skip

flatten = pytree.flatten
register_pytree_node = pytree.register_node
_ABSENT = object()


def unflatten(treedef: PyTreeDef, leaves: Iterable[object]) -> PyTree:
    """The tree with this structure and these leaves."""
    return treedef.unflatten(leaves)


def leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of a tree."""
    return flatten(tree, is_leaf)[0]


def structure(tree: PyTree, is_leaf: IsLeaf = None) -> PyTreeDef:
    """The structure of a tree."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., object], tree: PyTree, *rest: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """The tree with `f` applied to each leaf, and to what the other trees have in its place.

    Args:
        f: Takes a leaf of `tree`, and one argument for each of `rest`.
        tree: The pytree whose structure the result has.
        *rest: Trees of the same structure, which may go deeper at its leaves.
        is_leaf: Says which containers to treat as leaves.

    >>> from funcarr import tree
    >>> tree.map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
    {'a': 11, 'b': [22]}
    """
    first, treedef = flatten(tree, is_leaf)
    return treedef.unflatten(builtins.map(f, first, *[treedef.flatten_up_to(x) for x in rest]))


def reduce(
    function: Callable[[Any, Any], Any],
    tree: PyTree,
    initializer: object = _ABSENT,
    is_leaf: IsLeaf = None,
) -> Any:
    """`functools.reduce` over the leaves."""
    start = () if initializer is _ABSENT else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *start)


def reduce_associative(
    operation: Callable[[Any, Any], Any],
    tree: PyTree,
    *,
    identity: object = _ABSENT,
    is_leaf: IsLeaf = None,
) -> Any:
    """The leaves combined in pairs, level by level. A tree without leaves gives `identity`."""
    level = leaves(tree, is_leaf) or [identity]
    if level[0] is _ABSENT:
        raise error(TypeError, "a tree without leaves can be reduced only with an `identity`")
    while len(level) > 1:
        unpaired = level[-1:] if len(level) % 2 else []
        level = [*builtins.map(operation, level[::2], level[1::2]), *unpaired]
    return level[0]


def all(tree: PyTree, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def transpose(
    outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: PyTree
) -> PyTree:
    """A tree of trees turned inside out. Without `inner_treedef`, the first inner tree gives it."""
    outer, inner = outer_treedef, inner_treedef
    if inner is None:
        inner = structure(outer.flatten_up_to(pytree_to_transpose)[0])
    (found, actual), width = flatten(pytree_to_transpose), inner.num_leaves
    if len(found) != outer.num_leaves * width:
        raise error(TypeError, f"expected a tree like {outer.compose(inner)}, but got {actual}")
    return inner.unflatten(outer.unflatten(found[k::width]) for k in range(width))


def broadcast(prefix_tree: PyTree, full_tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """`full_tree` with each leaf replaced by the leaf of `prefix_tree` that is above it."""

    def filled(value: PyTree, subtree: PyTree) -> PyTree:
        return map(lambda _: value, subtree, is_leaf=is_leaf)

    return map(filled, prefix_tree, full_tree, is_leaf=is_leaf)


def flatten_with_path(
    tree: PyTree, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """Like `flatten`, with each leaf as `(path, leaf)`. `is_leaf` may take `(path, node)`."""
    if is_leaf and is_leaf_takes_path:
        treedef = _structure_by_path((), tree, is_leaf)
        found = treedef.flatten_up_to(tree)
    else:
        found, treedef = flatten(tree, is_leaf)
    return list(zip(key_paths(treedef), found)), treedef


def _structure_by_path(path: KeyPath, node: PyTree, is_leaf: Callable[..., bool]) -> PyTreeDef:
    if is_leaf(path, node):
        return structure(0)
    children, level = pytree.one_level(node)
    if level.is_leaf():
        return level
    below = (_structure_by_path(path + k, x, is_leaf) for k, x in zip(key_paths(level), children))
    return level.transform(None, lambda _: next(below))


def leaves_with_path(
    tree: PyTree, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """Each leaf as `(path, leaf)`."""
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def map_with_path(
    f: Callable[..., object],
    tree: PyTree,
    *rest: PyTree,
    is_leaf: Callable[..., bool] | None = None,
    is_leaf_takes_path: bool = False,
) -> PyTree:
    """Like `map`, with the leaf's path as the first argument of `f`.

    >>> from funcarr import tree, tree_util
    >>> tree.map_with_path(lambda path, x: tree_util.keystr(path), {"a": [0]})
    {'a': ["['a'][0]"]}
    """
    pairs, treedef = flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(x) for x in rest]
    return treedef.unflatten(f(*pair, *more) for pair, *more in zip(pairs, *others))


def static(**kwargs: Any) -> Any:
    """A `dataclasses.field` that is part of the tree's structure, and not a leaf."""
    metadata = {**(kwargs.pop("metadata", None) or {}), "static": True}
    return dataclasses.field(metadata=metadata, **kwargs)
