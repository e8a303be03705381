"""Inverse trigonometric functions. Each is a multiple of π/2 plus an odd series."""

from fractions import Fraction

from funcarr.scalar.expr import Expr, copysign, fma, select, sqrt
from funcarr.scalar.math.toolkit import PI, Polynomial, horner
from funcarr.scalar.math.wide import Wide
from funcarr.scalar.routine import Routine

# A little below π/2, so that a first sum is never rounded more coarsely than the result.
_SHORT_QUARTER = Fraction(99, 64)
# (arcsin(t) - t) / t³ in powers of t², for |t| <= 1/2
_ARCSIN = Polynomial(
    (0.16666752, 0.074953094, 0.045469154, 0.024184745, 0.04215838),
    (0.16666666666665408, 0.07500000000337192, 0.04464285682816562, 0.030381959143766665,
     0.02237175789025932, 0.017359707111064868, 0.013885212988384726, 0.012169354801580727,
     0.006527373209077475, 0.019529872228012286, -0.016226719979066016, 0.03191392908625439),
)  # fmt: skip
# (arctan(t) - t) / t³ in powers of t², for |t| <= 1, tuned to round to π/4 at 1
_ARCTAN = Polynomial(
    (-0.33333153, 0.19993767, -0.14211002, 0.106657684, -0.07551656, 0.043204635, -0.016363101,
     0.0029193966),
    (-0.3333333333333306, 0.19999999999949972, -0.14285714282486914, 0.111111110043659,
     -0.09090906954778225, 0.07692279262846112, -0.06666399233650987, 0.05880498414079801,
     -0.05253384423668922, 0.047218555038885765, -0.042179252319783374, 0.03661573985101761,
     -0.02986134987461693, 0.021931355005607767, -0.013848951431197559, 0.007159086814068122,
     -0.0028652023523792914, 0.0008241970860550819, -0.000150582424415552, 1.3063470969877743e-05),
)  # fmt: skip


def _angle(quarter_turns: Expr, t: Expr, square: Expr, series: Polynomial) -> Expr:
    """quarter_turns π/2 + t + t square series(square)."""
    high, low = float(_SHORT_QUARTER), float(PI / 2 - _SHORT_QUARTER)
    return fma(quarter_turns, high, t) + fma(t * square, series(square), quarter_turns * low)


def _halved(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Past 1/2, arccos|x| is 2 arcsin(s) for s² = (1 - |x|)/2. Gives where, s² or x², and 2s."""
    outer, square = abs(x) > 0.5, fma(abs(x), -0.5, 0.5)
    return outer, select(outer, square, x * x), sqrt(square) * 2


@Routine
def arcsin(x: Expr) -> Expr:
    """The inverse sine."""
    outer, square, chord = _halved(x)
    size = _angle(select(outer, x.like(1), 0), select(outer, -chord, abs(x)), square, _ARCSIN)
    return copysign(size, x)


@Routine
def arccos(x: Expr) -> Expr:
    """The inverse cosine."""
    outer, square, chord = _halved(x)
    quarter_turns = select(outer, select(x < 0, x.like(2), 0), 1)
    return _angle(quarter_turns, select(outer, copysign(chord, x), -x), square, _ARCSIN)


@Routine
def arctan(x: Expr) -> Expr:
    """The inverse tangent."""
    steep = abs(x) > 1
    t = select(steep, -1 / abs(x), abs(x))
    return copysign(_angle(select(steep, x.like(1), 0), t, t * t, _ARCTAN), x)


def _octant(y: Expr, x: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    """The angle of (x, |y|) as quarter turns ± arctan(ratio), for a ratio of at most 1.

    Gives where |y| is the ratio's divisor, the quarter turns, where the sign is -, and the ratio.
    """
    rise, run = abs(y), abs(x)
    steep, leftward = rise > run, copysign(x.like(1), x) < 0
    ratio = select(steep, run, rise) / select(steep, rise, run)
    ratio = select(rise.eq(run), select(run.eq(0), run, 1), ratio)  # for 0/0 and inf/inf
    return steep, select(steep, 1, select(leftward, x.like(2), 0)), steep ^ leftward, ratio


@Routine
def arctan2(y: Expr, x: Expr) -> Expr:
    """The angle of the point (x, y), with C's values for zeros and infinities."""
    _, quarter_turns, backward, ratio = _octant(y, x)
    t = select(backward, -ratio, ratio)
    return copysign(_angle(quarter_turns, t, ratio * ratio, _ARCTAN), y)


def wide_arctan2(y: Wide, x: Wide) -> Wide:
    """`arctan2` for y >= 0, with a bit or two more than a float holds."""
    steep, quarter_turns, backward, ratio = _octant(y.high, x.high)
    run = x.scaled(copysign(ratio.like(1), x.high))
    top, bottom = run.where(steep, y), y.where(steep, run)
    rest = fma(-ratio, bottom.low, fma(-ratio, bottom.high, top.high) + top.low) / bottom.high
    rest = select(rest.eq(rest), rest, 0)  # at zeros and infinities the ratio is exact
    square = Wide.product(ratio, ratio)
    slope = horner(square.high, [1, -0.9, 0.4])  # near enough to 1 / (1 + ratio²)
    bend = square * Wide.of(ratio) * Wide.of(_ARCTAN(square.high))
    angle = Wide(ratio, rest * slope) + bend
    return Wide.of(quarter_turns).times(PI / 2) + (-angle).where(backward, angle)
