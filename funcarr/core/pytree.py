"""Nested containers of arrays, on top of optree."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

import optree

from funcarr.core.keys import exact_key

NAMESPACE = "funcarr"
PyTreeDef: TypeAlias = optree.PyTreeSpec
IsLeaf: TypeAlias = Callable[[Any], bool] | None


def flatten(tree: Any, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves of a tree, with dicts in the order of their sorted keys, and its structure."""
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def flatten_with_key(tree: Any) -> tuple[list[Any], PyTreeDef, Hashable]:
    """Also a cache key, which unlike the structure tells the order of dicts."""
    orders = []

    def note_order(node: Any) -> bool:
        if isinstance(node, dict):
            orders.append(exact_key(tuple(node)))
        return False

    leaves, structure = flatten(tree, note_order)
    return leaves, structure, (structure, *orders)


def broadcast_prefix(prefix: Any, tree: Any) -> list[Any]:
    """For each leaf of `tree`, the leaf of `prefix` above it. In `prefix`, None is a leaf."""
    leaves, structure = flatten(prefix, lambda node: node is None)
    subtrees = structure.flatten_up_to(tree)
    return [leaf for leaf, subtree in zip(leaves, subtrees) for _ in flatten(subtree)[0]]


def is_plain(structure: PyTreeDef) -> bool:
    """Whether rebuilding the tree runs none of the user's code, so its leaves may be anything."""
    return structure.kind != optree.PyTreeKind.CUSTOM and all(map(is_plain, structure.children()))


def leaf_paths(structure: PyTreeDef, root: str) -> list[str]:
    """How Python code would reach each leaf from a variable called `root`."""
    return [accessor.codify(root) for accessor in structure.accessors()]


class _Static:
    """A node's static data, compared by type and bits because it ends up in cache keys."""

    def __init__(self, value: Any) -> None:
        self.value, self.key = value, exact_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self.key == other.key

    def __hash__(self) -> int:
        return hash(type(self.value))  # the data itself need not be hashable

    def __repr__(self) -> str:
        return repr(self.value)


def register_node(
    kind: type,
    flatten_node: Callable[[Any], tuple[Iterable[Any], Any]],
    unflatten_node: Callable[[Any, Any], Any],
) -> None:
    """Make a class a container.

    `flatten_node(x)` returns `(children, static)`, and `unflatten_node(static, children)` undoes it.
    """

    def take_apart(node: Any) -> Any:
        children, static = flatten_node(node)
        return children, _Static(static)

    def put_together(static: Any, children: Any) -> Any:
        return unflatten_node(static.value, children)

    optree.register_pytree_node(kind, take_apart, put_together, namespace=NAMESPACE)
