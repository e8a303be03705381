"""Pieces of formulas that several distributions need."""

from math import inf

from funcarr import numpy as fnp
from funcarr.core.array import Array

__all__ = ["from_zero", "is_count", "is_probability"]


def from_zero(*shapes: Array) -> tuple[Array | float, Array | float]:
    """The support of a distribution of positive numbers, or of counts."""
    return 0, inf


def is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def is_count(n: Array) -> Array:
    return n == abs(fnp.floor(n))
