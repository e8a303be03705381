"""Arithmetic with about twice a float's digits, for formulas that may round only once.

It is for finite numbers whose products neither overflow nor underflow, and loses the sign of zero.
"""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction

from funcarr.scalar import expr
from funcarr.scalar.expr import Expr, Operand, fma
from funcarr.scalar.math.toolkit import (
    at_least,
    exact_product,
    exact_sum,
    layout,
    ordered_sum,
    pieces,
)


@dataclass(frozen=True)
class Wide:
    """`high + low`, where `low` is a few last places of `high` at most."""

    high: Expr
    low: Expr

    @staticmethod
    def of(x: Expr) -> Wide:
        return Wide(x, x.like(0))

    @staticmethod
    def sum(x: Expr, y: Operand) -> Wide:
        return Wide(*exact_sum(x, x.like(y)))

    @staticmethod
    def ordered_sum(large: Expr, small: Operand) -> Wide:
        return Wide(*ordered_sum(large, small))

    @staticmethod
    def product(x: Expr, y: Operand) -> Wide:
        return Wide(*exact_product(x, y))

    def rounded(self) -> Expr:
        return self.high + self.low

    def scaled(self, factor: Operand) -> Wide:
        """Times a power of two, or its negative."""
        return Wide(self.high * factor, self.low * factor)

    def times(self, constant: Fraction) -> Wide:
        factor = Wide(*map(self.high.like, pieces(constant, self.high.dtype)))
        return self if constant == 1 else self * factor

    def where(self, condition: Expr, otherwise: Wide) -> Wide:
        high = expr.select(condition, self.high, otherwise.high)
        return Wide(high, expr.select(condition, self.low, otherwise.low))

    def __neg__(self) -> Wide:
        return Wide(-self.high, -self.low)

    def __add__(self, other: Wide | Operand) -> Wide:
        total = Wide.sum(self.high, other.high if isinstance(other, Wide) else other)
        low = self.low + other.low if isinstance(other, Wide) else self.low
        return Wide.ordered_sum(total.high, total.low + low)

    def __mul__(self, other: Wide) -> Wide:
        high, low = exact_product(self.high, other.high)
        return Wide(high, fma(self.high, other.low, fma(self.low, other.high, low)))

    def __truediv__(self, other: Wide) -> Wide:
        inverse = 1 / other.high
        rough = self.high * inverse
        rest = fma(-rough, other.low, fma(-rough, other.high, self.high) + self.low)
        return Wide(rough, rest * inverse)

    def sqrt(self) -> Wide:
        root = expr.sqrt(self.high)
        rest = fma(-root, root, self.high) + self.low
        return Wide(root, rest / at_least(root + root, layout(root).least_normal))
