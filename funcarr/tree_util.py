"""Making classes into pytrees, paths, and long names for the functions of `funcarr.tree`."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

import optree

from funcarr import pytree, tree
from funcarr.core.errors import error
from funcarr.pytree import IsLeaf, PyTree, PyTreeDef
from funcarr.pytree.nodes import Children, Node
from funcarr.pytree.paths import (
    DictKey,
    FlattenedIndexKey,
    GetAttrKey,
    KeyPath,
    SequenceKey,
    bare_key,
)

__all__ = [
    "DictKey", "FlattenedIndexKey", "GetAttrKey", "KeyPath", "Partial", "PyTreeDef", "SequenceKey",
    "all_leaves", "keystr", "register_dataclass", "register_pytree_node",
    "register_pytree_node_class", "register_pytree_with_keys", "register_pytree_with_keys_class",
    "register_static", "tree_all", "tree_broadcast", "tree_flatten", "tree_flatten_with_path",
    "tree_leaves", "tree_leaves_with_path", "tree_map", "tree_map_with_path", "tree_reduce",
    "tree_reduce_associative", "tree_structure", "tree_transpose", "tree_unflatten",
    "treedef_children", "treedef_is_leaf", "treedef_tuple",
]  # fmt: skip

Class = TypeVar("Class", bound=type[Any])
Static = TypeVar("Static")
_Flatten: TypeAlias = Callable[[Node], tuple[Iterable[PyTree], Static]]
_FlattenWithKeys: TypeAlias = Callable[[Node], tuple[Iterable[tuple[Hashable, PyTree]], Static]]

tree_all = tree.all
tree_broadcast = tree.broadcast
tree_flatten = tree.flatten
tree_flatten_with_path = tree.flatten_with_path
tree_leaves = tree.leaves
tree_leaves_with_path = tree.leaves_with_path
tree_map = tree.map
tree_map_with_path = tree.map_with_path
tree_reduce = tree.reduce
tree_reduce_associative = tree.reduce_associative
tree_structure = tree.structure
tree_transpose = tree.transpose
tree_unflatten = tree.unflatten


def register_pytree_node(
    nodetype: type[Node],
    flatten_func: _Flatten[Node, Static],
    unflatten_func: Callable[[Static, Children], Node],
    flatten_with_keys_func: _FlattenWithKeys[Node, Static] | None = None,
) -> None:
    """Make a class a container.

    `flatten_func(x)` gives `(children, static)`, and `unflatten_func(static, children)` undoes it.
    """
    if flatten_with_keys_func:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func)
    else:
        pytree.register_node(nodetype, flatten_func, unflatten_func)


def register_pytree_with_keys(
    nodetype: type[Node],
    flatten_with_keys: _FlattenWithKeys[Node, Static],
    unflatten_func: Callable[[Static, Children], Node],
    flatten_func: _Flatten[Node, Static] | None = None,
) -> None:
    """Like `register_pytree_node`, with each child as `(key, child)`, so that paths name it.

    `flatten_func`, which must give the same children, is not needed.
    """

    def flatten(node: Node) -> tuple[object, ...]:
        keyed, static = flatten_with_keys(node)
        pairs = list(keyed)
        return [child for _, child in pairs], static, [key for key, _ in pairs]

    pytree.register_node(nodetype, flatten, unflatten_func)


def register_pytree_node_class(cls: Class) -> Class:
    """Register a class that has `tree_flatten` and the class method `tree_unflatten`."""
    register_pytree_node(cls, cls.tree_flatten, cls.tree_unflatten)
    return cls


def register_pytree_with_keys_class(cls: Class) -> Class:
    """Register a class that has `tree_flatten_with_keys` and the class method `tree_unflatten`."""
    register_pytree_with_keys(cls, cls.tree_flatten_with_keys, cls.tree_unflatten)
    return cls


def register_static(cls: Class) -> Class:
    """Make a class's instances part of a tree's structure, with no leaves."""
    register_pytree_node(cls, lambda x: ((), x), lambda x, _: x)
    return cls


def register_dataclass(
    nodetype: Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> Class:
    """Say which of a class's fields are children, and which are static.

    A dataclass is a pytree without this. One that is registered is rebuilt by calling it with these
    fields as keywords. Without the lists, fields made with `tree.static` are the static ones.
    """
    is_dataclass = dataclasses.is_dataclass(nodetype)
    fields = [f for f in dataclasses.fields(nodetype) if f.init] if is_dataclass else []
    fields = [f for f in fields if f.name not in drop_fields]
    if data_fields is None and meta_fields is None and is_dataclass:
        data_fields = [f.name for f in fields if not f.metadata.get("static")]
        meta_fields = [f.name for f in fields if f.metadata.get("static")]
    if data_fields is None or meta_fields is None:
        raise error(TypeError, "give both `data_fields` and `meta_fields`, or a dataclass alone")
    data, meta, wanted = tuple(data_fields), tuple(meta_fields), [f.name for f in fields]
    if is_dataclass and sorted(data + meta) != sorted(wanted):
        raise error(ValueError, f"each of the fields {wanted} must be named once: {data}, {meta}")
    keys = tuple(map(GetAttrKey, data))

    def flatten(x: object) -> tuple[object, ...]:
        return [getattr(x, name) for name in data], tuple(getattr(x, name) for name in meta), keys

    def unflatten(static: tuple[object, ...], children: Children) -> object:
        return nodetype(**dict(zip(data + meta, (*children, *static))))

    pytree.register_node(nodetype, flatten, unflatten)
    return nodetype


class Partial(functools.partial[Any]):
    """`functools.partial` as a pytree of its arguments, so that `jit` can be passed a function."""

    def __new__(
        cls, func: Callable[..., object], /, *args: object, **keywords: object
    ) -> "Partial":
        # `partial` would merge in an inner one's arguments, which need not be arrays.
        inner = _Opaque(func) if isinstance(func, functools.partial) else func
        return super().__new__(cls, func if isinstance(func, cls) else inner, *args, **keywords)


@dataclasses.dataclass(frozen=True)
class _Opaque:
    function: Callable[..., object]

    def __call__(self, /, *args: object, **keywords: object) -> object:
        return self.function(*args, **keywords)


register_pytree_node(
    Partial,
    lambda x: ((x.args, x.keywords), x.func),
    lambda func, children: Partial(func, *children[0], **children[1]),
)


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A path as text: as Python would write it, or if `simple` its bare names and positions.

    >>> keystr((DictKey("layers"), SequenceKey(0)), simple=True, separator="/")
    'layers/0'
    """
    return separator.join(str(bare_key(key) if simple else key) for key in keys)


def all_leaves(iterable: Iterable[PyTree], is_leaf: IsLeaf = None) -> bool:
    """Whether none of the items is a container."""
    return all(tree.structure(x, is_leaf).is_leaf() for x in iterable)


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures of the root's children."""
    return treedef.children()


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether the structure has only a root."""
    return treedef.is_leaf(strict=False)


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple of trees with these structures."""
    return optree.treespec_tuple(treedefs, namespace=pytree.NAMESPACE)
