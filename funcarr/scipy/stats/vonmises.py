"""The von Mises distribution of angles, with concentration `kappa`."""

from math import pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.primitives.special.bessel import right_i0e
from funcarr.primitives.special.rare import mended
from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous

__all__ = ["logpdf", "pdf"]


def _log_density(z: Array, kappa: Array) -> Array:
    scaled = mended(right_i0e, kappa == 0, special.i0e(kappa), kappa)
    return -2 * kappa * fnp.sin(0.5 * z) ** 2 - fnp.log(2 * pi * scaled)


_FAMILY = Continuous(
    name="vonmises",
    shapes=("kappa",),
    valid=lambda kappa: kappa >= 0,
    log_density=_log_density,
)
logpdf, pdf = _FAMILY.functions(__all__)
