"""The gamma function, its logarithm and that logarithm's derivatives."""

from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.primitive import sample
from funcarr.core.types import NDArray
from funcarr.primitives.rules import Operation, random_array
from funcarr.primitives.special.declare import scipy_special, special

__all__ = ["digamma", "gamma", "lgamma", "polygamma", "trigamma"]

_POSITIVE: Any = {"domain": (0.3, 4)}


def _trigamma(x: NDArray) -> Any:
    """By reflection below zero, where SciPy's time grows with the argument."""
    mirrored = scipy_special().zeta(2, np.where(x < 0, 1 - x, x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * (x - np.rint(x)))) ** 2 - mirrored, mirrored)


def _polygamma_samples(rng: np.random.Generator) -> Any:
    orders = rng.integers(0, 4, 19)
    return [sample(orders.astype(t), random_array(rng, (19,), t, (1, 4))) for t in ("f8", "f4")]


# fmt: off
gamma: Operation = special(
    "gamma", "gamma", lambda y, x: y * digamma(x), **_POSITIVE)
lgamma: Operation = special(
    "lgamma", "gammaln", lambda y, x: digamma(x), **_POSITIVE)
digamma: Operation = special(
    "digamma", "digamma", lambda y, x: trigamma(x), **_POSITIVE)
trigamma: Operation = special(
    "trigamma", _trigamma, lambda y, x: polygamma(p.like(2, x), x), **_POSITIVE)
polygamma: Operation = special(
    "polygamma", lambda n, x: scipy_special().polygamma(n, x),
    None, lambda y, n, x: polygamma(n + 1, x), samples=_polygamma_samples)
"""The order is a whole number, held in a float."""
# fmt: on
