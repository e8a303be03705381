"""Special functions of float32 and float64 expressions. `docs/special.md` gives their errors."""

from funcarr.scalar.special.bessel import i0, i0e, i1, i1e
from funcarr.scalar.special.error import erf, erfc, erfcx, log_ndtr, log_ndtr_slope, ndtr
from funcarr.scalar.special.gamma import betaln, digamma, gamma, gammasgn, lgamma, trigamma
from funcarr.scalar.special.quantile import erf_inv, ndtri

__all__ = [
    "betaln", "digamma", "erf", "erf_inv", "erfc", "erfcx", "gamma", "gammasgn", "i0", "i0e", "i1",
    "i1e", "lgamma", "log_ndtr", "log_ndtr_slope", "ndtr", "ndtri", "trigamma",
]  # fmt: skip
