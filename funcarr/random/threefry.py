"""The Threefry-2x32 block cipher, which turns a key and a counter into 64 random bits.

See Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
"""

import math
from typing import TypeVar

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import UINT64, DType, NDArray, Shape
from funcarr.scalar.expr import Expr

Word = TypeVar("Word", Array, NDArray, Expr)
UINT32: DType = np.dtype(np.uint32)

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_PARITY = 0x1BD11BDA


def encrypt(key: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The two words of a counter, encrypted."""
    first, second = (p.reshape(p.take_range(key, 0, range(k, k + 1)), shape=()) for k in (0, 1))
    return rounds(first, second, x, y)


def rounds(first: Word, second: Word, x: Word, y: Word) -> tuple[Word, Word]:
    """Twenty rounds, with the two words of the key added after every fourth."""
    schedule = first, second, first ^ second ^ _PARITY
    x, y = x + first, y + second
    for step in range(1, 6):
        for distance in _ROTATIONS[(step - 1) % 2]:
            x = x + y
            y = x ^ ((y << distance) | (y >> (32 - distance)))
        x, y = x + schedule[step % 3], y + (schedule[(step + 1) % 3] + step)
    return x, y


def encrypt_positions(key: Array, shape: Shape) -> tuple[Array, Array]:
    """Two random words for each element, whose counter is its position in row-major order."""
    size = math.prod(shape)
    positions = p.reshape_to(p.iota(size=size), shape)
    high = p.cast(positions >> 32, UINT32) if size >> 32 else p.like(0, key)
    return encrypt(key, high, p.cast(positions, UINT32))


def joined(high: Array, low: Array) -> Array:
    """Two 32-bit words as one of 64 bits."""
    return (p.cast(high, UINT64) << 32) | p.cast(low, UINT64)
