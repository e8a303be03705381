"""The derivative of a random draw that no formula gives: implicit reparameterisation.

The draw moves with its parameter so that the distribution function stays as it is.
"""

import math
from collections.abc import Callable

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.elementwise import elementwise
from funcarr.primitives.rules import Operation

_NEGLIGIBLE_LOG = -40


def _with_slope(name: str, slope: Callable[[Array, Array], Array]) -> Operation:
    """Declare `(parameter, draw) -> draw`, with this slope in the parameter."""
    return elementwise(
        name,
        lambda parameter, draw: draw,
        lambda parameter, draw: draw,
        lambda t, out, parameter, draw: t * slope(parameter, out),
        None,
        kinds="f",
        samples=lambda rng: [],  # its slope is tested against the quantile function instead
    )


def _log_gamma_slope(a: Array, log_x: Array) -> Array:
    x = p.exp(log_x)
    general = -p.gammainc_grad_a(a, x) * p.exp(x + p.lgamma(a) - a * log_x)
    near_zero = (p.digamma(a + 1) - log_x) / a  # where gammainc is x**a / gamma(a + 1)
    return p.select(log_x < _NEGLIGIBLE_LOG, near_zero, general)


def _wald_slope(mean: Array, x: Array) -> Array:
    """The normal densities in -(dF/dmean) / pdf cancel, which leaves a Mills ratio."""
    relative, root = x / mean, p.sqrt(x)
    mills = p.erfcx((relative + 1) / root * math.sqrt(0.5)) * math.sqrt(math.pi / 2)
    return 2 * relative * (relative * (mills / root))


log_gamma_draw = _with_slope("log_gamma_draw", _log_gamma_slope)
"""`(a, draw)`: the logarithm of a gamma variable of shape `a`, given back with its slope in `a`."""

wald_draw = _with_slope("wald_draw", _wald_slope)
"""`(mean, draw)`: an inverse Gaussian variable of shape 1, given back with its slope in `mean`."""
