"""Flattening pytrees and registering classes as their nodes, on top of optree."""

import dataclasses
import functools
import threading
import warnings
from collections.abc import Callable, Hashable, Iterable
from contextlib import nullcontext
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import optree

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.pytree.exact_keys import exact_key
from funcarr.pytree.paths import GetAttrKey, NodeEntry

NAMESPACE = "funcarr"
PyTree: TypeAlias = Any
"""A leaf, or a list, tuple, dict or registered class of pytrees. Python's types cannot say so."""
PyTreeDef: TypeAlias = optree.PyTreeSpec
IsLeaf: TypeAlias = Callable[[PyTree], bool] | None
Node = TypeVar("Node")
Children: TypeAlias = tuple[PyTree, ...]

_LEAF_TYPES_KEPT = 1024
_leaf_types: set[type] = set()
_ARRAYS, _LEAF = {np.ndarray, Array, Tracer}, optree.treespec_leaf()


def flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves of a tree, with dicts in the order of their sorted keys, and its structure."""
    if type(tree) in _ARRAYS and is_leaf is None:  # as most arguments and results are
        return [tree], _LEAF
    flat = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
    if _leaf_types.issuperset(map(type, flat[0])):
        return flat
    # optree knows only registered classes, so a dataclass is registered when it is first met.
    met: set[type] = set()
    while kinds := set(map(type, flat[0])) - _leaf_types - met:
        met |= kinds
        for kind in kinds:
            _classify(kind)
        flat = optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)
    return flat


def one_level(node: PyTree) -> tuple[list[PyTree], PyTreeDef]:
    """A node's children, as the leaves of its structure."""
    return flatten(node, lambda x: x is not node)


def flatten_with_key(tree: PyTree) -> tuple[list[Any], PyTreeDef, Hashable]:
    """Also a cache key, which unlike the structure tells the order of dicts."""
    orders: list[Hashable] = []

    def note_order(node: PyTree) -> bool:
        if node is tree:  # `flatten` starts again when it meets a new type
            orders.clear()
        if isinstance(node, dict):
            orders.append(exact_key(tuple(node)))
        return False

    leaves, structure = flatten(tree, note_order)
    return leaves, structure, (structure, *orders)


def broadcast_prefix(prefix: PyTree, tree: PyTree) -> list[Any]:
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

    def __init__(self, value: object) -> None:
        self.value, self.key = value, exact_key(value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Static) and self.key == other.key

    def __hash__(self) -> int:
        return hash(type(self.value))  # the data itself need not be hashable

    def __repr__(self) -> str:
        return repr(self.value)


class _Node(NamedTuple):
    """How a class splits into `(children, static)` or `(children, static, keys)`, and back."""

    flatten: Callable[[PyTree], tuple[Any, ...]]
    unflatten: Callable[..., PyTree]
    is_automatic: bool = False


_nodes: dict[type, _Node] = {}
_registering = threading.Lock()


def _register(kind: type, node: _Node) -> None:
    def take_apart(x: PyTree) -> Any:
        children, static, *keys = _nodes[kind].flatten(x)
        return children, _Static(static), *keys

    def put_together(static: Any, children: Iterable[PyTree]) -> PyTree:
        return _nodes[kind].unflatten(static.value, children)

    with _registering:
        if kind not in _nodes:
            _nodes[kind] = node  # first, as other threads may flatten at any moment
            try:
                # optree warns that a named tuple's own flattening is replaced, as was asked.
                quiet = warnings.catch_warnings(action="ignore", category=UserWarning)
                with quiet if issubclass(kind, tuple) else nullcontext():
                    optree.register_pytree_node(
                        kind,
                        take_apart,
                        put_together,
                        path_entry_type=NodeEntry,
                        namespace=NAMESPACE,
                    )
            except (TypeError, ValueError):
                del _nodes[kind]
                raise
        elif not node.is_automatic:
            if not _nodes[kind].is_automatic:
                raise error(ValueError, f"{kind.__name__} is registered as a pytree node already")
            _nodes[kind] = node


def register_node(
    kind: type[Node],
    flatten_node: Callable[[Node], tuple[object, ...]],
    unflatten_node: Callable[[Any, Children], Node],
) -> None:
    """Make a class a container.

    `flatten_node(x)` gives `(children, static)`, and `unflatten_node(static, children)` undoes it.
    """
    _register(kind, _Node(flatten_node, unflatten_node))


def register_fields(kind: type[Node]) -> type[Node]:
    """Make one of funcarr's own dataclasses a container, as the user's are by themselves."""
    _register(kind, _dataclass_node(kind))
    return kind


def _classify(kind: type) -> None:
    """Note a type as a leaf, or register it if it is a dataclass of the user's."""
    is_ours = kind.__module__.startswith("funcarr.")
    if dataclasses.is_dataclass(kind) and not is_ours and not hasattr(kind, "__array__"):
        _register(kind, _dataclass_node(kind))
        return
    if len(_leaf_types) >= _LEAF_TYPES_KEPT:
        _leaf_types.clear()
    _leaf_types.add(kind)


def _dataclass_node(kind: type) -> _Node:
    fields = dataclasses.fields(kind)
    declared = [field.name for field in fields]
    fixed = {f.name for f in fields if f.metadata.get("static", f.type in (str, "str"))}

    def flatten_node(x: PyTree) -> tuple[object, ...]:
        names = [name for name in declared if hasattr(x, name)] + [
            name  # what `__post_init__` has added
            for name in getattr(x, "__dict__", ())
            if name not in declared
            and not name.startswith("__")
            and not isinstance(getattr(kind, name, None), functools.cached_property)
        ]
        varying = tuple(name for name in names if name not in fixed)
        static = {name: getattr(x, name) for name in names if name in fixed}
        return [getattr(x, name) for name in varying], (varying, static), map(GetAttrKey, varying)

    def unflatten_node(
        static: tuple[tuple[str, ...], dict[str, object]], children: Children
    ) -> PyTree:
        # Without `__init__`, whose checks and conversions are not meant for gradients or axes.
        x: object = object.__new__(kind)
        for name, value in (*zip(static[0], children), *static[1].items()):
            object.__setattr__(x, name, value)
        return x

    return _Node(flatten_node, unflatten_node, is_automatic=True)
