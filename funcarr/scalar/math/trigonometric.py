"""Sine, cosine and tangent. The first two share everything but their last few instructions."""

from fractions import Fraction

from funcarr.core.types import FLOAT64
from funcarr.scalar.expr import Expr, cast, fma, select
from funcarr.scalar.math.angles import Angle, is_far, reduce_far, reduce_near
from funcarr.scalar.math.toolkit import (
    LN2,
    ONE,
    PI,
    Polynomial,
    bits_of,
    exact_product,
    flip_sign,
    horner,
    layout,
    ordered_sum,
)
from funcarr.scalar.math.wide import Wide
from funcarr.scalar.routine import Routine

# All three are in powers of r², for |r| a little past π/4, where rounding can leave it.
# (sin(r) - r) / r³
_SIN = Polynomial(
    (-0.16666654, 0.008332101, -0.00019506691),
    (-0.1666666666666663, 0.008333333333321842, -0.0001984126982936124, 2.755731353992931e-06,
     -2.5050734691532463e-08, 1.5895456046379828e-10),
)  # fmt: skip
# (cos(r) - 1) / r²
_COS = Polynomial(
    (-0.5, 0.041666646, -0.0013887291, 2.4428757e-05),
    (-0.5, 0.041666666666666595, -0.0013888888888873333, 2.480158728899284e-05,
     -2.755731421353533e-07, 2.0875704829621914e-09, -1.1358716053104616e-11),
)  # fmt: skip
# (r cot(r) - 1) / r²
_COT = Polynomial(
    (-0.33333302, -0.02222687, -0.0020952383, -0.00024916293),
    (-0.33333333333333454, -0.022222222222146034, -0.002116402118067723, -0.0002116401937699825,
     -2.1377907589082893e-05, -2.1640076652332662e-06, -2.201489209431018e-07,
     -2.1025834925963956e-08, -3.1033569497934433e-09),
)  # fmt: skip
# (sin(πr) / (πr) - 1) / r² in powers of r², for |r| <= 1/2
_SINC = Polynomial(
    (-1.6449335, 0.8117185, -0.19046178, 0.024754714),
    (-1.6449340668482264, 0.8117424252833418, -0.19075182412155994, 0.026147847806412324,
     -0.0023460809020392557, 0.00014842786994153818, -6.972165214571415e-06,
     2.4509140923389254e-07),
)  # fmt: skip


def sine_near_zero(r: Expr) -> Expr:
    """sin(πr) / π for |r| <= 1/2."""
    return fma(r * r * r, _SINC(r * r), r)


def sine_of_half_turns(r: Expr) -> Expr:
    """sin(πr) for |r| <= 1/2."""
    return sine_near_zero(r) * float(PI)


def _sine(r: Expr, quadrant: Expr) -> Expr:
    """sin(quadrant π/2 + r)."""
    square = r * r
    sine, cosine = fma(r * square, _SIN(square), r), fma(square, _COS(square), 1)
    return flip_sign(select((quadrant & 1).eq(0), sine, cosine), quadrant << (layout(r).width - 2))


@Routine
def _far_sine(x: Expr, quarter_turns: Expr) -> Expr:
    """sin(|x| + quarter_turns π/2), so that one copy of the long path serves sine and cosine."""
    angle = reduce_far(cast(x, FLOAT64))
    quadrant = angle.quadrant + cast(quarter_turns, angle.quadrant.dtype)
    return cast(_sine(angle.r, quadrant), x.dtype)


@Routine
def sin(x: Expr) -> Expr:
    """The sine."""
    angle = reduce_near(x)
    near = _sine(angle.r, angle.quadrant)
    return flip_sign(_far_sine.rarely(is_far(x), (x, angle.quadrant.like(0)), near), bits_of(x))


@Routine
def cos(x: Expr) -> Expr:
    """The cosine."""
    angle = reduce_near(x)
    near = _sine(angle.r, angle.quadrant + 1)
    return _far_sine.rarely(is_far(x), (x, angle.quadrant.like(1)), near)


def _far_part(x: Expr, part: Expr, unit: Fraction) -> Expr:
    """One part of the reduced angle: 0 for the quadrant, 1 for the high part, 2 for the low."""
    angle = reduce_far(x, unit)
    quadrant = cast(angle.quadrant & 3, x.dtype)
    return select(part.eq(0), quadrant, select(part.eq(1), angle.high, angle.low))


@Routine
def _far_angle(x: Expr, part: Expr) -> Expr:
    return _far_part(x, part, ONE)


@Routine
def _far_angle_of_exp2(x: Expr, part: Expr) -> Expr:
    return _far_part(x, part, LN2)


def _wide_angle(x: Expr, unit: Fraction) -> tuple[Expr, Wide]:
    """The quadrant of `unit` |x|, and what is left over in radians."""
    near, far = reduce_near(x, unit), {ONE: _far_angle, LN2: _far_angle_of_exp2}[unit]
    turns, high, low = (
        far.rarely(is_far(x), (x, x.like(part)), value)
        for part, value in enumerate((cast(near.quadrant & 3, x.dtype), near.high, near.low))
    )
    return bits_of(turns + layout(x).rounder), Wide(high, low).times(unit)


def wide_cos_and_sin(x: Expr, unit: Fraction = ONE) -> tuple[Wide, Wide]:
    """Of a float64 times 1 or ln 2, with a few more bits than a float holds."""
    quadrant, angle = _wide_angle(x, unit)
    r, low = angle.high, angle.low
    square, square_low = exact_product(r, r)
    head, error = ordered_sum(x.like(1), square * -0.5)
    rest = fma(square * square, horner(square, _COS.double[1:]), fma(square_low, -0.5, -r * low))
    cosine = Wide.ordered_sum(head, error + rest)
    cube, cube_low = exact_product(r, square)
    series = _SIN(square)
    rest = fma(cube, series, fma(fma(r, square_low, cube_low), series, low * head))
    sine = Wide.ordered_sum(r, rest)

    def of_quadrant(quadrant: Expr, sign: Expr) -> Wide:
        size, flip = sine.where((quadrant & 1).eq(0), cosine), (quadrant << 62) ^ sign
        return Wide(flip_sign(size.high, flip), flip_sign(size.low, flip))

    return of_quadrant(quadrant + 1, quadrant.like(0)), of_quadrant(quadrant, bits_of(x))


def _tangent(angle: Angle) -> Expr:
    """r / c or -c / r for c = r cot(r), whose series converges far faster than the tangent's."""
    square = angle.high * angle.high
    series = _COT(square)
    c = fma(square, series, 1)
    c_low = fma(square, series, 1 - c)
    even = (angle.quadrant & 1).eq(0)
    top, top_low = select(even, angle.high, -c), select(even, angle.low, -c_low)
    bottom, bottom_low = select(even, c, angle.high), select(even, c_low, angle.low)
    inverse = 1 / bottom
    rough = top * inverse
    return fma(fma(-rough, bottom_low, fma(-rough, bottom, top) + top_low), inverse, rough)


@Routine
def _far_tangent(x: Expr) -> Expr:
    return cast(_tangent(reduce_far(cast(x, FLOAT64))), x.dtype)


@Routine
def tan(x: Expr) -> Expr:
    """The tangent."""
    return flip_sign(_far_tangent.rarely(is_far(x), (x,), _tangent(reduce_near(x))), bits_of(x))
