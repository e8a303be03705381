"""Student's t distribution, with `df` degrees of freedom."""

from math import inf, log, pi

from funcarr import primitives
from funcarr.core.array import Array
from funcarr.scipy.special.operands import apply, where
from funcarr.scipy.stats.family import Continuous

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _log_density(z: Array, df: Array) -> Array:
    normal = -0.5 * z * z - 0.5 * log(2 * pi)
    return where(df == inf, normal, primitives.student_log_density(df, z))


_FAMILY = Continuous(
    name="t",
    shapes=("df",),
    symmetric=True,
    log_density=_log_density,
    cdf=lambda z, df: apply(primitives.stdtr, df, z),
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
