"""SciPy's common options, and its functions as eager equivalents."""

import math
from collections.abc import Callable

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.lax.matrices import as_inexact

__all__ = ["finite_if", "in_scipy", "is_one_matrix"]


def finite_if(check_finite: bool, x: ArrayLike) -> Array:
    """`x` as an inexact array, which raises if it was to be checked and holds NaN or infinity."""
    (a,) = as_inexact(x)
    if not check_finite:
        return a
    return p.checked(a, abs(a) < math.inf, ValueError, "array must not contain infs or NaNs")


def in_scipy(name: str, **options: object) -> Callable[..., object]:
    """A function of `scipy.linalg`, which is slow to import, with these options."""

    def function(*args: object, **kwargs: object) -> object:
        from scipy import linalg

        return getattr(linalg, name)(*args, **kwargs, **options)

    return function


def is_one_matrix(a: Array) -> bool:
    """Whether it is no stack, and none of the tiny cases that SciPy gives other types for."""
    return a.ndim == 2 and a.size > 1
