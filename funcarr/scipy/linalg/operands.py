"""SciPy's common options."""

import math

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.lax.matrices import as_inexact

__all__ = ["finite_if"]


def finite_if(check_finite: bool, x: ArrayLike) -> Array:
    """`x` as an inexact array, which raises if it was to be checked and holds NaN or infinity."""
    (a,) = as_inexact(x)
    if not check_finite:
        return a
    return p.checked(a, abs(a) < math.inf, ValueError, "array must not contain infs or NaNs")
