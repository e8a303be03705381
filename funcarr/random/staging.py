"""Running a sampler's many operations as one program."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence

from funcarr.core.array import Array
from funcarr.core.interpret import build
from funcarr.core.types import ArrayType, Shape
from funcarr.transforms.runner import Runner

_LARGE_SAMPLE = 1 << 14


@functools.lru_cache(256)
def _runner(
    function: Callable[..., Array], types: tuple[ArrayType, ...], static: tuple[Hashable, ...],
    at_once: bool,
) -> Runner:  # fmt: skip
    return Runner(build(lambda *arrays: [function(*arrays, *static)], types), at_once)


def staged(function: Callable[..., Array], arrays: Sequence[Array], *static: Hashable) -> Array:
    """`function(*arrays, *static)` as one program, which is compiled once it is used enough.

    A key must always give the same bits, so this is for exact arithmetic, on which the back ends
    agree, and for loops, which are compiled at once.
    """
    return _runner(function, tuple(x.type for x in arrays), static, False)(arrays)[0]


def compiled_if_large(
    function: Callable[..., Array], arrays: Sequence[Array], shape: Shape, *static: Hashable
) -> Array:
    """`function(*arrays, shape, *static)`, for one that is slow on NumPy.

    Only the size of the sample chooses the back end, so the two may differ in their last bits.
    """
    if math.prod(shape) < _LARGE_SAMPLE:
        return function(*arrays, shape, *static)
    return _runner(function, tuple(x.type for x in arrays), (shape, *static), True)(arrays)[0]
