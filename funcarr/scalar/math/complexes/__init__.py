"""Lowerings for real and complex numbers alike, with the special values of C99's Annex G."""

from collections.abc import Callable
from math import inf

from funcarr.core.types import FLOAT64
from funcarr.scalar import expr, formats, math
from funcarr.scalar.expr import Expr, cast, copysign, select
from funcarr.scalar.math.complexes import exponential, inverse, polar, single
from funcarr.scalar.math.complexes.parts import OfParts, Parts


def in_double(of_parts: Callable[..., Parts], *operands: Expr) -> Expr:
    """A function of the parts of complex numbers, which it gets as float64."""
    parts = [part for z in operands for part in z.args]
    results = of_parts(*(cast(part, FLOAT64) for part in parts))
    return formats.pair(*(cast(part, parts[0].dtype) for part in results))


def _extending(
    real: Callable[[Expr], Expr], of_parts: OfParts, of_singles: OfParts | None = None
) -> Callable[[Expr], Expr]:
    def lower(z: Expr) -> Expr:
        if z.op != "pair":
            return real(z)
        return in_double(of_singles if of_singles and z.dtype.itemsize == 8 else of_parts, z)

    return lower


def direction(z: Expr) -> Expr:
    """z / |z|, or 0 at 0. Where just one part is infinite, it lies along that axis."""
    length = math.hypot(*z.args)
    on_an_axis = abs(z.args[0]).eq(inf) ^ abs(z.args[1]).eq(inf)

    def scaled(part: Expr) -> Expr:
        along = select(abs(part).eq(inf), copysign(part.like(1), part), 0)
        return select(on_an_axis | length.eq(0), along, part / length)

    return formats.by_parts(scaled, z)


exp = _extending(math.exp, exponential.exp, single.exp)
exp2 = _extending(math.exp2, exponential.exp2)
expm1 = _extending(math.expm1, exponential.expm1)
sin = _extending(math.sin, exponential.sin, single.sin)
cos = _extending(math.cos, exponential.cos, single.cos)
tan = _extending(math.tan, exponential.tan, single.tan)
sinh = _extending(math.sinh, exponential.sinh, single.sinh)
cosh = _extending(math.cosh, exponential.cosh, single.cosh)
tanh = _extending(math.tanh, exponential.tanh, single.tanh)
tanh_slope = _extending(math.tanh_slope, exponential.tanh_slope, single.tanh_slope)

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
