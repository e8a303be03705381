"""The length behind a standard deviation, which compiles without a branch for short rows.

Such rows are usually divided by their deviations next, and a branch would split that fused loop.
"""

import dataclasses
import math

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import Axes
from funcarr.primitives import rules
from funcarr.primitives.lengths import rescaled_length, sum_of_squares
from funcarr.primitives.rules import Operation

__all__ = ["row_length"]

_LONGEST_ROW = 4096  # a second pass over such a row finds it in the first cache


def _expand(x: Array, axes: Axes) -> Array:
    count = math.prod(x.shape[k] for k in axes)
    if count > _LONGEST_ROW or count == x.size:
        return p.euclidean_length(x, axes=axes)
    return rescaled_length(x, axes, sum_of_squares(x, axes))


row_length: Operation = dataclasses.replace(
    p.euclidean_length,
    name="row_length",
    batch=lambda xs, _, axes: row_length(*xs, axes=rules.shifted(axes)),
    expand=_expand,
)
