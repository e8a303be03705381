"""The logistic distribution."""

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.lax.keywords import by_keyword
from funcarr.scipy import special
from funcarr.scipy.stats.family import Continuous
from funcarr.transforms.custom import custom_jvp

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@custom_jvp
def _log_density(z: Array) -> Array:
    return -abs(z) - 2 * fnp.log1p(fnp.exp(-abs(z)))


# The formula's own slope has a kink at 0, and cancels around it.
_log_density.defjvps(lambda t, _, z: t * fnp.tanh(-0.5 * z))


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
