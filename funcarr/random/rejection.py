"""Rejection sampling, for a whole array at once."""

import math
from collections.abc import Callable
from typing import Any

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT64, Shape
from funcarr.random.threefry import UINT32, encrypt, joined

__all__ = ["first_accepted"]


def _open_unit(key: Array, stream: Array, shape: Shape) -> Array:
    """Uniform on (0, 1). The counter's high word names the stream, so no key has to be split."""
    positions = p.reshape_to(p.iota(size=math.prod(shape)), shape)
    high = p.cast((stream << 16) + (positions >> 32), UINT32)
    words = joined(*encrypt(key, high, p.cast(positions, UINT32)))
    return (p.cast(words >> 12, FLOAT64) + 0.5) * 2.0**-52


def first_accepted(
    key: Array, wanted: Array, propose: Callable[[Array, Array], tuple[Array, Array]]
) -> Array:
    """For each element that is `wanted`, the first candidate that is accepted; elsewhere NaN.

    `propose` turns two uniform arrays into candidates, and whether each is accepted. Those come
    from streams 1 and up, so the caller may still make one ordinary draw with the same key.
    """

    def attempt(state: Any) -> Any:
        stream, waiting, found = state
        candidates, accepted = propose(*(_open_unit(key, stream + k, wanted.shape) for k in (0, 1)))
        return stream + 2, waiting & ~accepted, p.select(waiting, candidates, found)

    start = 1, wanted, lax.full(wanted.shape, float("nan"))
    return lax.while_loop(lambda state: state[1].any(), attempt, start)[2]  # type: ignore[no-any-return]
