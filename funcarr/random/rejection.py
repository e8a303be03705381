"""Rejection sampling, for a whole array at once."""

from collections.abc import Callable
from typing import Any

from funcarr import lax
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import Shape
from funcarr.random.continuous import open_unit
from funcarr.random.keys import fold_in, split

__all__ = ["first_accepted"]


def first_accepted(
    key: Array, wanted: Array, propose: Callable[[Array, Array], tuple[Array, Array]]
) -> Array:
    """For each element that is `wanted`, the first candidate that is accepted; elsewhere NaN.

    `propose` turns two uniform arrays into candidates, and whether each is accepted.
    """
    shape: Shape = wanted.shape

    def attempt(state: Any) -> Any:
        count, waiting, found = state
        candidates, accepted = propose(*(open_unit(k, shape) for k in split(fold_in(key, count))))
        return count + 1, waiting & ~accepted, p.select(waiting, candidates, found)

    start = 0, wanted, lax.full(shape, float("nan"))
    return lax.while_loop(lambda state: state[1].any(), attempt, start)[2]  # type: ignore[no-any-return]
