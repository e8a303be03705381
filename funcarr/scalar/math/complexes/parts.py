"""Complex numbers as a real and an imaginary part, in double precision."""

from collections.abc import Callable
from math import inf

from funcarr.scalar.expr import Expr

Parts = tuple[Expr, Expr]
OfParts = Callable[[Expr, Expr], Parts]


def circular(f: OfParts) -> OfParts:
    """-i f(iz), for an odd f that commutes with conjugation. It turns sinh into sin."""
    return lambda x, y: f(y, x)[::-1]


def is_infinite(x: Expr, y: Expr) -> Expr:
    """Whether either part is, even if the other is NaN."""
    return abs(x).eq(inf) | abs(y).eq(inf)
