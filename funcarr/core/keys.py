"""Caches: one that is bounded, and one for a property."""

import contextlib
from collections.abc import Callable
from typing import Any, Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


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

    def __get__(self, instance: object, owner: type | None = None) -> V:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._method.__name__] = self._method(instance)
        return value
