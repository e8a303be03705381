"""Rejection sampling, for a whole array at once.

A key gives many streams of numbers, and the samplers that are plain formulas all read stream 0.
Those that iterate have streams of their own, so that their draws follow no other's from that key.
"""

import enum
import math
from collections.abc import Callable

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import FLOAT64, Shape
from funcarr.random.threefry import UINT32, encrypt, joined


class Stream(enum.IntEnum):
    """The first stream of each use. Each attempt at rejection takes two."""

    GAMMA = 0x0001
    GAMMA_BOOST = 0x1000
    SMALL_POISSON = 0x2000
    POISSON = 0x3000
    SMALL_BINOMIAL = 0x4000
    BINOMIAL = 0x5000


def stream_unit(key: Array, stream: Array | int, shape: Shape) -> Array:
    """Uniform on (0, 1). The counter's high word names the stream, so no key has to be split."""
    positions = p.reshape_to(p.iota(size=math.prod(shape)), shape)
    high = p.cast((positions >> 32) + (stream << 16), UINT32)
    words = joined(*encrypt(key, high, p.cast(positions, UINT32)))
    return (p.cast(words >> 12, FLOAT64) + 0.5) * 2.0**-52


def first_accepted(
    key: Array, first: Stream, wanted: Array, propose: Callable[[Array, Array], tuple[Array, Array]]
) -> Array:
    """For each element that is `wanted`, the first candidate that is accepted; elsewhere NaN.

    `propose` turns two uniform arrays into candidates, and whether each is accepted.
    """

    def attempt(state: tuple[Array, ...]) -> tuple[Array, ...]:
        stream, waiting, found = state
        candidates, accepted = propose(
            *(stream_unit(key, stream + k, wanted.shape) for k in (0, 1))
        )
        return stream + 2, waiting & ~accepted, p.select(waiting, candidates, found)

    start = int(first), wanted, lax.full(wanted.shape, float("nan"))
    return lax.while_loop(lambda state: state[1].any(), attempt, start)[2]  # type: ignore[no-any-return]
