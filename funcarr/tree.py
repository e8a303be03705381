"""Pytrees: nested tuples, lists, dicts and registered classes, with arrays as their leaves.

None is a node without leaves. A dict's leaves come in the order of its sorted keys, and a dict that
is rebuilt has its keys in their first order.
"""

import builtins
import functools
from collections.abc import Callable, Iterable
from typing import Any

import optree

from funcarr.core import pytree
from funcarr.core.pytree import IsLeaf, PyTreeDef

__all__ = [
    "PyTreeDef", "all", "flatten", "leaves", "map", "reduce", "register_pytree_node", "structure",
    "transpose", "unflatten",
]  # fmt: skip

flatten = pytree.flatten
register_pytree_node = pytree.register_node


def unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> Any:
    """The tree with this structure and these leaves."""
    return treedef.unflatten(leaves)


def leaves(tree: Any, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves of a tree."""
    return flatten(tree, is_leaf)[0]


def structure(tree: Any, is_leaf: IsLeaf = None) -> PyTreeDef:
    """The structure of a tree."""
    return flatten(tree, is_leaf)[1]


def map(f: Callable[..., Any], tree: Any, *rest: Any, is_leaf: IsLeaf = None) -> Any:
    """The tree with `f` applied to each leaf, and to what the other trees have in its place.

    >>> from funcarr import tree
    >>> tree.map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
    {'a': 11, 'b': [22]}
    """
    return optree.tree_map(f, tree, *rest, is_leaf=is_leaf, namespace=pytree.NAMESPACE)


def reduce(
    function: Callable[[Any, Any], Any], tree: Any, *initializer: Any, is_leaf: IsLeaf = None
) -> Any:
    """`functools.reduce` over the leaves."""
    return functools.reduce(function, leaves(tree, is_leaf), *initializer)


def all(tree: Any, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def transpose(
    outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: Any
) -> Any:
    """A tree of trees turned inside out. Without `inner_treedef`, the first inner tree gives it."""
    inner = inner_treedef or structure(outer_treedef.flatten_up_to(pytree_to_transpose)[0])
    return optree.tree_transpose(outer_treedef, inner, pytree_to_transpose)
