"""The derivative of a random draw that no formula gives: implicit reparameterisation."""

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.elementwise import elementwise
from funcarr.primitives.rules import Operation

__all__ = ["log_gamma_draw"]

_NEGLIGIBLE_LOG = -40


def _slope(a: Array, log_x: Array) -> Array:
    """How `log(x)` moves with `a` while `gammainc(a, x)` stays as it is."""
    x = p.exp(log_x)
    general = -p.gammainc_grad_a(a, x) * p.exp(x + p.lgamma(a) - a * log_x)
    near_zero = (p.digamma(a + 1) - log_x) / a  # where gammainc is x**a / gamma(a + 1)
    return p.select(log_x < _NEGLIGIBLE_LOG, near_zero, general)


log_gamma_draw: Operation = elementwise(
    "log_gamma_draw",
    lambda a, draw: draw,
    lambda a, draw: draw,
    lambda t, out, a, draw: t * _slope(a, out),
    None,
    kinds="f",
    samples=lambda rng: [],  # its slope is tested against the quantile function instead
)
"""`(a, draw)`: the logarithm of a gamma variable of shape `a`, given back with its slope in `a`."""
