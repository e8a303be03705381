"""Cache keys that tell apart values which Python calls equal, and caches."""

import contextlib
import dataclasses
import enum
import inspect
import struct
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")


def exact_key(value: Any) -> Hashable:
    """A key by type and bits, so that `1`, `1.0`, `True`, `0.0` and `-0.0` all differ."""
    kind: Any = type(value)
    if kind is str or value is None:
        return (value,)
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
    if hasattr(kind, "__dataclass_fields__") and kind.__eq__ is not object.__eq__:
        compared = (field.name for field in dataclasses.fields(kind) if field.compare)
        return kind, tuple(exact_key(getattr(value, name)) for name in compared)
    return kind, value


def keeps_its_key(value: Any) -> bool:
    """Whether this very object will always have the same key, whatever is done to it."""
    kind: Any = type(value)
    if isinstance(value, tuple | frozenset):
        return all(map(keeps_its_key, value))
    if hasattr(kind, "__dataclass_fields__") and kind.__dataclass_params__.frozen:
        return all(keeps_its_key(getattr(value, f.name, None)) for f in dataclasses.fields(kind))
    hashes_fields = kind.__hash__ is None or inspect.isfunction(kind.__hash__)
    return isinstance(value, enum.Enum) or not hashes_fields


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


class computed_once(Generic[V]):
    """`functools.cached_property` without the lock of Python 3.11, which a fork may leave held."""

    def __init__(self, method: Callable[[Any], V]) -> None:
        self._method, self.__doc__ = method, method.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> V:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._method.__name__] = self._method(instance)
        return value
