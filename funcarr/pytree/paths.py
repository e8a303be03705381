"""The steps of a path from the root of a pytree. Each prints as Python would write it."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, TypeAlias

import optree

__all__ = [
    "DictKey", "FlattenedIndexKey", "GetAttrKey", "KeyPath", "NodeEntry", "SequenceKey",
    "bare_key", "key_paths",
]  # fmt: skip

KeyPath: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class DictKey:
    """A dict's entry."""

    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class SequenceKey:
    """A position in a list or a tuple."""

    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True)
class GetAttrKey:
    """A field of a dataclass or a named tuple."""

    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class FlattenedIndexKey:
    """A child of a registered class that does not name its children."""

    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


class NodeEntry(optree.PyTreeEntry):
    """How optree holds a step through a registered class."""

    def codify(self, /, node: str = "") -> str:
        return f"{node}{_key(self)}"


def _key(step: optree.PyTreeEntry) -> Hashable:
    if isinstance(step, NodeEntry):
        return FlattenedIndexKey(step.entry) if type(step.entry) is int else step.entry
    if isinstance(step, optree.NamedTupleEntry):
        return GetAttrKey(step.field)
    return (DictKey if isinstance(step, optree.MappingEntry) else SequenceKey)(step.entry)


def key_paths(structure: optree.PyTreeSpec) -> list[KeyPath]:
    """The path to each leaf."""
    return [tuple(map(_key, accessor)) for accessor in structure.accessors()]


def bare_key(key: Hashable) -> Hashable:
    """The name, position or dict key in a step."""
    is_step = isinstance(key, DictKey | SequenceKey | GetAttrKey | FlattenedIndexKey)
    return next(iter(vars(key).values())) if is_step else key
