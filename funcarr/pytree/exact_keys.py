"""Cache keys for static data, which tell apart values that Python calls equal."""

import dataclasses
import enum
import inspect
import pickle
import struct
import types
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

_PLAIN = {bool, int, bytes, type}
_BY_OWN_EQUALITY = type, np.dtype, enum.Enum, types.BuiltinMethodType
_DEEPEST = 100  # below this, objects are compared by their own `==`


def exact_key(value: Any, around: tuple[int, ...] = ()) -> Hashable:
    """A key by type and bits, so that `1`, `1.0`, `True`, `0.0` and `-0.0` all differ.

    It is a snapshot, which a later change to the value leaves as it is. An object that compares
    by identity stands for itself. `around` has the ids of the containers, in case of a cycle.
    """
    kind: Any = type(value)
    if kind is str or value is None:
        return (value,)
    if kind in _PLAIN or kind.__eq__ is object.__eq__ or isinstance(value, _BY_OWN_EQUALITY):
        return kind, value
    if isinstance(value, np.generic | np.ndarray) and not value.dtype.hasobject:
        return kind, value.dtype, value.shape, value.tobytes()
    if kind is float or kind is complex:
        return kind, struct.pack("dd", value.real, value.imag)
    if isinstance(value, types.MethodType):
        return kind, value, exact_key(value.__self__, around)
    if len(around) > _DEEPEST and kind.__hash__:
        return kind, value
    if id(value) in around:
        return around.index(id(value))
    around += (id(value),)
    if isinstance(value, set | frozenset):
        return kind, frozenset([exact_key(x, around) for x in value])
    if (isinstance(value, tuple | list) and not getattr(value, "__dict__", None)) or kind is dict:
        return kind, *[exact_key(x, around) for x in (value.items() if kind is dict else value)]
    return kind, _state_key(value, around)


def _state_key(value: object, around: tuple[int, ...]) -> Hashable:
    """By what `copy` would take from it, as its own `==` may call `Decimal("-0")` equal to 0."""
    try:
        parts = value.__reduce_ex__(4)
    except (TypeError, pickle.PicklingError):
        return value
    if isinstance(parts, str):
        return value
    arguments, state, *items = parts[1:] + (None,)
    attributes = object.__getstate__(value)  # a class's own `__getstate__` may leave some out
    contents = [list(x) for x in items if isinstance(x, Iterator)]
    return exact_key((arguments, state if attributes is None else attributes, contents), around)


def keeps_its_key(value: object) -> bool:
    """Whether this very object will always have the same key, whatever is done to it."""
    kind: Any = type(value)
    if isinstance(value, tuple | frozenset):
        return all(map(keeps_its_key, value))
    if isinstance(value, types.MethodType):
        return keeps_its_key(value.__self__)
    if hasattr(kind, "__dataclass_fields__") and kind.__dataclass_params__.frozen:
        return all(keeps_its_key(getattr(value, f.name, None)) for f in dataclasses.fields(kind))
    hashes_fields = kind.__hash__ is None or inspect.isfunction(kind.__hash__)
    return isinstance(value, enum.Enum) or not hashes_fields
