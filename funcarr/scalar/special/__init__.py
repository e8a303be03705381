"""Special functions of float32 and float64 expressions. `docs/special.md` gives their errors."""

from funcarr.scalar.special.bessel import i0, i0e, i1, i1e
from funcarr.scalar.special.error import erf, erfc, erfcx, log_ndtr, log_ndtr_slope, ndtr
from funcarr.scalar.special.gamma import betaln, digamma, gamma, gammasgn, lgamma, trigamma
from funcarr.scalar.special.integrals import (
    cosine_integral,
    dawsn,
    fresnel_c,
    fresnel_s,
    sine_integral,
)
from funcarr.scalar.special.pochhammer import poch
from funcarr.scalar.special.quantile import erf_inv, ndtri
from funcarr.scalar.special.zeta import whole_polygamma, zeta

__all__ = [
    "betaln", "cosine_integral", "dawsn", "digamma", "erf", "erf_inv", "erfc", "erfcx", "fresnel_c",
    "fresnel_s", "gamma", "gammasgn", "i0", "i0e", "i1", "i1e", "lgamma", "log_ndtr",
    "log_ndtr_slope", "ndtr", "ndtri", "poch", "sine_integral", "trigamma", "whole_polygamma",
    "zeta",
]  # fmt: skip
