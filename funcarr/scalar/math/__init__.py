"""Elementary functions of float32 and float64 expressions, within 2 ulp over the whole domain.

They use only instructions that round alike everywhere, so every target gives the same bits.
"""

from funcarr.scalar.math.exponential import exp, exp2, expm1
from funcarr.scalar.math.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh, tanh_slope
from funcarr.scalar.math.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from funcarr.scalar.math.logarithm import log, log1p, log2, log10
from funcarr.scalar.math.logistic import logaddexp, sigmoid, sigmoid_slope, softplus
from funcarr.scalar.math.powers import cbrt, hypot, integer_power, power, rsqrt
from funcarr.scalar.math.remainder import fmod
from funcarr.scalar.math.representation import frexp_exponent, ldexp, nextafter
from funcarr.scalar.math.trigonometric import cos, sin, tan

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "fmod",
    "frexp_exponent",
    "hypot",
    "integer_power",
    "ldexp",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "nextafter",
    "power",
    "rsqrt",
    "sigmoid",
    "sigmoid_slope",
    "sin",
    "sinh",
    "softplus",
    "tan",
    "tanh",
    "tanh_slope",
]
