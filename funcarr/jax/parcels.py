"""Giving one of JAX's equations an object to hold, without JAX's caches holding it too.

They keep the parameters of thousands of equations, and would keep programs, constants and native
code with them. Only a jaxpr is held weakly, so the object travels in the label of an empty one.
"""

from typing import Generic, TypeVar

import jax
from jax.extend.core import Jaxpr

T = TypeVar("T")

_EMPTY = jax.make_jaxpr(lambda: ())().jaxpr


class _Label(str, Generic[T]):
    content: T


class Parcels(Generic[T]):
    """For one type of content."""

    def wrapped(self, content: T) -> Jaxpr:
        label: _Label[T] = _Label("funcarr")
        label.content = content
        return _EMPTY.replace(debug_info=_EMPTY.debug_info._replace(traced_for=label))

    def opened(self, parcel: Jaxpr) -> T:
        label: _Label[T] = parcel.debug_info.traced_for
        return label.content
