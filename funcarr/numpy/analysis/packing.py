"""Packing bits into bytes, and back."""

import numpy as np

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.plans import planned
from funcarr.core.types import DType
from funcarr.numpy.analysis.common import cut, require, to_rows
from funcarr.numpy.arguments import check_option
from funcarr.numpy.eager import planned_where
from funcarr.numpy.shapes import with_axis

__all__ = ["packbits", "unpackbits"]

_BYTE: DType = np.dtype(np.uint8)


def _shifts(bitorder: str) -> Array:
    check_option("bitorder", bitorder, ("big", "little"))
    return p.cast(7 - p.iota(size=8) if bitorder == "big" else p.iota(size=8), _BYTE)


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
    bits = _extended(p.cast(p.move_axis(x != 0, axis, -1), _BYTE), 8 * count)
    groups = p.reshape_to(bits, (*bits.shape[:-1], count, 8))
    return p.move_axis(fnp.sum(groups << _shifts(bitorder), -1, _BYTE), -1, axis)


@planned_where(1, np.unpackbits, lambda *args, **_: bool(args and np.size(args[0])))
def unpackbits(
    a: ArrayLike, axis: int | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of uint8 values along an axis: `count` of them, or all but that many if negative."""
    x, axis = with_axis(a, axis)
    require(x.dtype == _BYTE, f"unpackbits takes uint8, not {x.dtype}", TypeError)
    groups = (p.move_axis(x, axis, -1)[..., None] >> _shifts(bitorder)) & 1
    bits = to_rows(groups, (x.ndim - 1, x.ndim))
    if count is not None:
        size = bits.shape[-1]
        require(-count <= size, f"cannot drop {-count} of {size} bits")
        bits = _extended(bits, count) if count > size else cut(bits, -1, 0, count)
    return p.move_axis(bits, -1, axis)
