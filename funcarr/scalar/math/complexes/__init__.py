"""Lowerings for real and complex numbers alike, with the special values of C99's Annex G."""

from collections.abc import Callable

from funcarr.core.types import FLOAT64
from funcarr.scalar import expr, formats, math
from funcarr.scalar.expr import Expr, cast
from funcarr.scalar.math.complexes import exponential, inverse, polar
from funcarr.scalar.math.complexes.parts import OfParts


def _extending(real: Callable[[Expr], Expr], of_parts: OfParts) -> Callable[[Expr], Expr]:
    def lower(z: Expr) -> Expr:
        if z.op != "pair":
            return real(z)
        x, y = (cast(part, FLOAT64) for part in z.args)
        return formats.pair(*(cast(part, z.args[0].dtype) for part in of_parts(x, y)))

    return lower


exp = _extending(math.exp, exponential.exp)
exp2 = _extending(math.exp2, exponential.exp2)
expm1 = _extending(math.expm1, exponential.expm1)
sin = _extending(math.sin, exponential.sin)
cos = _extending(math.cos, exponential.cos)
tan = _extending(math.tan, exponential.tan)
sinh = _extending(math.sinh, exponential.sinh)
cosh = _extending(math.cosh, exponential.cosh)
tanh = _extending(math.tanh, exponential.tanh)

log = _extending(math.log, polar.log)
log1p = _extending(math.log1p, polar.log1p)
log2 = _extending(math.log2, polar.log2)
log10 = _extending(math.log10, polar.log10)
sqrt = _extending(expr.sqrt, polar.sqrt)

arcsin = _extending(math.arcsin, inverse.arcsin)
arccos = _extending(math.arccos, inverse.arccos)
arctan = _extending(math.arctan, inverse.arctan)
arcsinh = _extending(math.arcsinh, inverse.arcsinh)
arccosh = _extending(math.arccosh, inverse.arccosh)
arctanh = _extending(math.arctanh, inverse.arctanh)
