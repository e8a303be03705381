"""Student's t distribution, with `df` degrees of freedom."""

from funcarr import primitives
from funcarr.core.array import Array
from funcarr.primitives.special.far_tails import log_student_tail, student_cdf
from funcarr.primitives.special.rare import mended
from funcarr.scipy.special.operands import apply, where
from funcarr.scipy.stats.family import Continuous
from funcarr.scipy.stats.tails import is_tiny, log_tail

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "sf"]


def _cdf(z: Array, df: Array) -> Array:
    """SciPy's square of `z` may overflow, and the slope in a huge `df` would cancel."""
    is_extreme = (abs(z) > 1e50) | (df > 1e7)
    return mended(student_cdf, is_extreme, apply(primitives.stdtr, df, z), df, z)


def _logcdf(z: Array, df: Array) -> Array:
    mass = _cdf(where(z < 0, z, -z), df)
    return mended(log_student_tail, (z < 0) & is_tiny(mass), log_tail(z < 0, mass), df, z)


_FAMILY = Continuous(
    name="t",
    shapes=("df",),
    symmetric=True,
    wide_tails=True,
    log_density=lambda z, df: primitives.student_log_density(df, z),
    cdf=_cdf,
    logcdf=_logcdf,
)
cdf, logcdf, logpdf, logsf, pdf, sf = _FAMILY.functions(__all__)
