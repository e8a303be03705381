"""The uniform distribution from `loc` to `loc + scale`."""

from funcarr.primitives import stop_gradient
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "isf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


_FAMILY = Continuous(
    name="uniform",
    support=lambda: (0, 1),
    log_density=lambda z: stop_gradient(0 * z),  # which keeps a NaN
    density=lambda z: stop_gradient(0 * z + 1),
    cdf=lambda z: z,
    sf=lambda z: 1 - z,
    ppf=lambda q: q,
    isf=lambda q: 1 - q,
)
cdf, isf, logcdf, logpdf, logsf, pdf, ppf, sf = _FAMILY.functions(__all__)
