"""Ratios of polynomials. Where all terms have one sign, their rounding errors stay small."""

from typing import NamedTuple

from funcarr.scalar.expr import Expr, select
from funcarr.scalar.math.toolkit import Polynomial, by_width

__all__ = ["Rational", "ratio_of_either"]


class Rational(NamedTuple):
    """A minimax ratio."""

    top: Polynomial
    bottom: Polynomial

    def __call__(self, x: Expr) -> Expr:
        return self.top(x) / self.bottom(x)

    def falling(self, x: Expr, limit: float, shift: float = 0) -> Expr:
        """For a function of any x >= 0 that tends to `limit / (x + shift)`.

        That form takes over before the powers of x overflow.
        """
        far = x > by_width(x, 2.0**13, 2.0**28)
        return ratio_of_either(far, (x.like(limit), x + shift), (self.top(x), self.bottom(x)))


def ratio_of_either(condition: Expr, first: tuple[Expr, Expr], second: tuple[Expr, Expr]) -> Expr:
    """One of two quotients, for the price of one division."""
    return select(condition, first[0], second[0]) / select(condition, first[1], second[1])
