"""The logistic distribution."""

import math

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.lax.keywords import by_keyword
from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _log_density(z: Array) -> Array:
    """The usual formula has a kink at 0, and its slope cancels around there."""
    return -2 * p.log_cosh(0.5 * z) - math.log(4)


_FAMILY = Continuous(
    name="logistic",
    symmetric=True,
    log_density=_log_density,
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
isf, ppf = map(by_keyword("x"), (isf, ppf))
