"""Complex numbers as a real and an imaginary part, in double precision."""

from collections.abc import Callable
from math import inf

from funcarr.scalar.expr import Expr, copysign, select

Parts = tuple[Expr, Expr]
OfParts = Callable[[Expr, Expr], Parts]


def circular(f: OfParts) -> OfParts:
    """-i f(iz), for an odd f that commutes with conjugation. It turns sinh into sin."""
    return lambda x, y: f(y, x)[::-1]


def is_infinite(x: Expr, y: Expr) -> Expr:
    """Whether either part is, even if the other is NaN."""
    return abs(x).eq(inf) | abs(y).eq(inf)


def has_no_direction(x: Expr, y: Expr) -> Expr:
    """Whether e^z is 0 or infinite, at an angle that is not finite."""
    return abs(x).eq(inf) & ~(abs(y) < inf)


def vanishing(x: Expr, y: Expr, power: Parts) -> Parts:
    """A power of z, which is 0 at any angle if x is -inf."""
    vanishes = x.eq(-inf) & ~(abs(y) < inf)
    return select(vanishes, 0, power[0]), select(vanishes, 0, power[1])


def unless_zero(size: Expr, wave: Expr, product: Expr) -> Expr:
    """Their product, in which a zero outweighs even a NaN."""
    zero = copysign(size.like(0), size) * copysign(size.like(0), wave)
    return select(size.eq(0) | wave.eq(0), zero, product)
