"""The von Mises distribution of angles, with concentration `kappa`."""

from math import pi

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous

__all__ = ["logpdf", "pdf"]


def _log_density(z: Array, kappa: Array) -> Array:
    # At 0 both `abs` and `i0e` have a kink, and the two cancel.
    return kappa * fnp.cos(z) - abs(kappa) - fnp.log(2 * pi * special.i0e(kappa))


_FAMILY = Continuous(
    name="vonmises",
    shapes=("kappa",),
    valid=lambda kappa: kappa >= 0,
    log_density=_log_density,
)
logpdf, pdf = _FAMILY.functions(__all__)
