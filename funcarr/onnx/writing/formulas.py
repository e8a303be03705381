"""Division and shifts, whose ONNX operators differ from NumPy at the edges or lack some dtypes."""

from collections.abc import Callable

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive
from funcarr.onnx.writing.nodes import node
from funcarr.primitives import kinds
from funcarr.primitives.portable import where

__all__ = ["formula_of"]


def _binary_node(op: str, x: Array, y: Array, **attributes: str | int) -> Array:
    return node(op, x.shape or y.shape, x, y, data=(0, 1), **attributes)


def _safe_divisor(y: Array) -> Array:
    """Integer division traps on 0 and may on -1. Modulo 1, as modulo these, everything is 0."""
    return where((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


def _fmod(x: Array, y: Array) -> Array:
    if x.dtype.kind == "f":
        return _binary_node("Mod", x, y, fmod=1)
    y = _safe_divisor(y)
    return x - _binary_node("Div", x, y) * y


def _wraps(residue: Array, y: Array) -> Array:
    return (residue != 0) & ((residue < 0) != (y < 0))


def _remainder(x: Array, y: Array) -> Array:
    residue = _fmod(x, y)
    return where(_wraps(residue, y), residue + y, residue)


def _floor_divide(x: Array, y: Array) -> Array:
    residue = _fmod(x, y)
    lower = p.cast(_wraps(residue, y), x.dtype)
    if x.dtype.kind == "f":
        return where(y == 0, x / y, p.rint((x - residue) / y) - lower)
    safe = _safe_divisor(y)
    return where(safe == y, _binary_node("Div", x, safe) - lower, x * y)


def _shift(x: Array, count: Array, direction: str) -> Array:
    """`BitShift` takes unsigned numbers, and leaves long shifts undefined."""
    if direction == "RIGHT" and x.dtype.kind == "i":
        sign = -p.cast(x < 0, x.dtype)
        return _logical_shift(x ^ sign, count, direction) ^ sign
    return _logical_shift(x, count, direction)


def _logical_shift(x: Array, count: Array, direction: str) -> Array:
    fits = (count >= 0) & (count < 8 * x.itemsize)
    unsigned = [p.cast(v, np.dtype(f"u{x.itemsize}")) for v in (x, where(fits, count, 0))]
    shifted = _binary_node("BitShift", *unsigned, direction=direction)
    return where(fits, p.cast(shifted, x.dtype), 0)


_WITH_NODES: dict[Primitive[Array], Callable[..., Array]] = {
    p.fmod: _fmod,
    p.remainder: _remainder,
    p.floor_divide: _floor_divide,
    p.shift_left: lambda x, count: _shift(x, count, "LEFT"),
    p.shift_right: lambda x, count: _shift(x, count, "RIGHT"),
}


def formula_of(primitive: Primitive[object]) -> Callable[..., Array] | None:
    """An elementwise primitive in other terms: its declared formula, or one with ONNX nodes."""
    if not isinstance(primitive, kinds.Elementwise):
        return None
    return primitive.portable or _WITH_NODES.get(primitive)
