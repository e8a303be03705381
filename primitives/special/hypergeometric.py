"""Hypergeometric functions."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.rules import Operation, Rule
from funcarr.primitives.special import hypergeometric_slopes
from funcarr.primitives.special.declare import special, unknown_slope

__all__ = ["hyp1f1", "hyp2f1"]


def _hypergeometric(name: str, parameters: str, **options: Any) -> Operation:
    """Declare a function whose last parameter is its lower one, with its slopes in them all.

    Its slope in `x` is itself with every parameter raised by 1, times the first coefficient.
    """
    refusals = [unknown_slope(f"a slope of {name}", "a second parameter")] * len(parameters)

    def coefficient(upper: Sequence[Array], lower: Array) -> Array:
        return prod(upper, start=p.like(1, lower)) / lower

    def in_argument(function: Operation, *args: Array) -> Array:
        return coefficient(args[:-2], args[-2]) * function(*(v + 1 for v in args[:-1]), args[-1])

    def in_parameter(k: int) -> Rule:
        def mixed(y: Array, *args: Array) -> Array:
            *upper, lower, x = args
            own = coefficient(upper[:k] + upper[k + 1 :], lower if k < len(upper) else -(lower**2))
            return own * primitive(*(v + 1 for v in args[:-1]), x) + in_argument(slope, *args)

        evaluate = partial(getattr(hypergeometric_slopes, name), k)
        slope = special(f"{name}_grad_{parameters[k]}", evaluate, *refusals, mixed, **options)
        return lambda y, *args: slope(*args)

    slopes = [*map(in_parameter, range(len(parameters))), lambda y, *v: in_argument(primitive, *v)]
    primitive: Operation = special(name, name, *slopes, **options)
    return primitive


hyp1f1 = _hypergeometric("hyp1f1", "ab", domain=(0.5, 2))
hyp2f1 = _hypergeometric("hyp2f1", "abc", domain=(0.2, 0.7))
