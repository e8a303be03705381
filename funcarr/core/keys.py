"""Cache keys that tell apart values which Python calls equal, and a bounded cache."""

import contextlib
import dataclasses
import struct
from collections.abc import Hashable
from typing import Any, TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")


def exact_key(value: Any) -> Hashable:
    """A key by type and bits, so that `1`, `1.0`, `True`, `0.0` and `-0.0` all differ."""
    kind = type(value)
    if kind is str or value is None:
        return value
    if isinstance(value, np.generic):
        return kind, value.tobytes()
    if isinstance(value, float | complex):
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, tuple | list):
        return kind, tuple(map(exact_key, value))
    if isinstance(value, frozenset):
        return kind, frozenset(map(exact_key, value))
    if isinstance(value, dict):
        return kind, tuple(map(exact_key, value.items()))
    if dataclasses.is_dataclass(kind) and kind.__eq__ is not object.__eq__:
        compared = (field.name for field in dataclasses.fields(kind) if field.compare)
        return kind, tuple(exact_key(getattr(value, name)) for name in compared)
    return kind, value


class BoundedCache(dict[K, V]):
    """A dict that forgets its oldest entry when full. Reading it costs no more than a dict."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def remember(self, key: K, value: V) -> V:
        if len(self) >= self.capacity:
            # Another thread may be evicting too, which does the job.
            with contextlib.suppress(KeyError, RuntimeError, StopIteration):
                del self[next(iter(self))]
        self[key] = value
        return value
