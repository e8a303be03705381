"""The Cauchy distribution wrapped around the circle, with concentration `c`."""

from math import pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy.stats.family import Continuous

__all__ = ["logpdf", "pdf"]


def _log_density(z: Array, c: Array) -> Array:
    return fnp.log((1 - c) * (1 + c) / (2 * pi * ((1 - c) ** 2 + 4 * c * fnp.sin(z / 2) ** 2)))


_FAMILY = Continuous(
    name="wrapcauchy",
    shapes=("c",),
    valid=lambda c: (c > 0) & (c < 1),
    support=lambda c: (0, 2 * pi),
    log_density=_log_density,
)
logpdf, pdf = _FAMILY.functions(__all__)
