"""Nested containers of arrays. Transforms take them apart, as programs are flat."""

from funcarr.pytree.nodes import (
    NAMESPACE,
    IsLeaf,
    PyTree,
    PyTreeDef,
    broadcast_prefix,
    flatten,
    flatten_with_key,
    is_plain,
    leaf_paths,
    one_level,
    register_fields,
    register_node,
)

__all__ = [
    "NAMESPACE",
    "IsLeaf",
    "PyTree",
    "PyTreeDef",
    "broadcast_prefix",
    "flatten",
    "flatten_with_key",
    "is_plain",
    "leaf_paths",
    "one_level",
    "register_fields",
    "register_node",
]  # fmt: skip
