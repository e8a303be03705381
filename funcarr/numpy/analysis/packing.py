"""Packing bits into bytes, and back."""

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.types import BOOL, DType
from funcarr.eager.plans import planned
from funcarr.numpy.analysis.common import cut, require, to_rows
from funcarr.numpy.arguments import check_option
from funcarr.numpy.shapes import with_axis

__all__ = ["packbits", "unpackbits"]

_BYTE: DType = np.dtype(np.uint8)


def _bits(bitorder: str) -> Array:
    """What each of eight elements is worth. Masking is quicker than shifting bytes."""
    check_option("bitorder", bitorder, ("big", "little"))
    return from_numpy([1 << k for k in range(8)][:: -1 if bitorder == "big" else 1], _BYTE)


def _extended(rows: Array, size: int) -> Array:
    """Rows filled up with zeros."""
    zeros = p.zeros(rows.type.with_shape((*rows.shape[:-1], size - rows.shape[-1])))
    return p.concatenate([rows, zeros], rows.ndim - 1)


@planned(1, lambda a, axis=None, bitorder="big": np.packbits(a, axis, bitorder))
def packbits(a: ArrayLike, axis: int | None = None, bitorder: str = "big") -> Array:
    """Each eight elements along an axis as the bits of a uint8, set where they are not zero."""
    x, axis = with_axis(a, axis)
    require(x.dtype.kind in "biu", f"packbits takes booleans or integers, not {x.dtype}", TypeError)
    count = -(-x.shape[axis] // 8)
    bits = _extended(p.move_axis(p.cast(x, BOOL), axis, -1), 8 * count)
    groups = p.reshape_to(bits, (*bits.shape[:-1], count, 8))
    return p.move_axis(fnp.sum(fnp.where(groups, _bits(bitorder), 0), -1, _BYTE), -1, axis)


def _has_bytes(*args: object, **_: object) -> bool:
    """NumPy has left the padding of an empty array unwritten."""
    return bool(args) and getattr(args[0], "size", 0) > 0


@planned(1, np.unpackbits, _has_bytes)
def unpackbits(
    a: ArrayLike, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of uint8 values along an axis: `count` of them, or all but that many if negative."""
    x, axis = with_axis(a, axis)
    require(x.dtype == _BYTE, f"unpackbits takes uint8, not {x.dtype}", TypeError)
    groups = p.cast(p.move_axis(x, axis, -1)[..., None] & _bits(bitorder) != 0, _BYTE)
    bits = to_rows(groups, (x.ndim - 1, x.ndim))
    if count is not None:
        size = bits.shape[-1]
        require(-count <= size, f"cannot drop {-count} of {size} bits")
        bits = _extended(bits, count) if count > size else cut(bits, -1, 0, count)
    return p.move_axis(bits, -1, axis)
