"""The ways in which reductions, cumulative operations and scatters combine values."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from funcarr.core.types import FLOAT32, FLOAT64, DType, kind_of
from funcarr.scalar import arithmetic, formats
from funcarr.scalar.expr import Expr

LONGEST_SINGLE_PRECISION_SUM = 1024


class Monoid(NamedTuple):
    """An associative operation with its identity."""

    name: str
    ufunc: np.ufunc
    combine: Callable[[Expr, Expr], Expr]
    identity: Callable[[DType], complex]

    def accumulator(self, dtype: DType, count: int) -> DType:
        """The dtype in which `count` values are combined without losing accuracy."""
        if self is SUM and count > LONGEST_SINGLE_PRECISION_SUM and kind_of(dtype) in "fc":
            return np.dtype(np.complex128) if dtype.kind == "c" else FLOAT64
        return FLOAT32 if formats.is_half(dtype) else dtype

    def __repr__(self) -> str:
        return self.name


def _limits(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


SUM = Monoid("sum", np.add, formats.add, lambda _: 0)
PRODUCT = Monoid("prod", np.multiply, formats.multiply, lambda _: 1)
MAXIMUM = Monoid("max", np.maximum, arithmetic.maximum, lambda dtype: _limits(dtype)[0])
MINIMUM = Monoid("min", np.minimum, arithmetic.minimum, lambda dtype: _limits(dtype)[1])
AND = Monoid("and", np.bitwise_and, operator.and_, lambda dtype: (~np.zeros((), dtype)).item())
OR = Monoid("or", np.bitwise_or, operator.or_, lambda _: 0)
XOR = Monoid("xor", np.bitwise_xor, operator.xor, lambda _: 0)
