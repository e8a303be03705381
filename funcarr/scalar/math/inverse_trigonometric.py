"""Inverse trigonometric functions. Each is a multiple of π/2 plus an odd series."""

from funcarr.scalar.expr import Expr, copysign, fma, select, sqrt
from funcarr.scalar.math.toolkit import PI, Polynomial, pieces
from funcarr.scalar.routine import Routine

# (arcsin(t) - t) / t³ in powers of t², for |t| <= 1/2
_ARCSIN = Polynomial(
    (0.16666752, 0.074953094, 0.045469154, 0.024184745, 0.04215838),
    (0.16666666666665408, 0.07500000000337192, 0.04464285682816562, 0.030381959143766665,
     0.02237175789025932, 0.017359707111064868, 0.013885212988384726, 0.012169354801580727,
     0.006527373209077475, 0.019529872228012286, -0.016226719979066016, 0.03191392908625439),
)  # fmt: skip
# (arctan(t) - t) / t³ in powers of t², for |t| <= 1
_ARCTAN = Polynomial(
    (-0.33333153, 0.19993767, -0.14211002, 0.106657684, -0.07551656, 0.043204635, -0.016363101,
     0.002919391),
    (-0.33333333333333065, 0.19999999999950904, -0.14285714282542206, 0.11111111006028435,
     -0.090909069847531, 0.07692279619128761, -0.06666402197547347, 0.058805163763483576,
     -0.05253465940545546, 0.04722137787426075, -0.04218680221360181, 0.03663143781773215,
     -0.029886756381388206, 0.02196322622013506, -0.013879606106418202, 0.007181251376158342,
     -0.0028768525295347724, 0.0008283972983050825, -0.0001515109219558899, 1.315833640386973e-05),
)  # fmt: skip


def _angle(quarter_turns: Expr, t: Expr, square: Expr, series: Polynomial) -> Expr:
    """quarter_turns π/2 + t + t square series(square)."""
    high, low = pieces(PI / 2, t.dtype)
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


@Routine
def arctan2(y: Expr, x: Expr) -> Expr:
    """The angle of the point (x, y), with C's values for zeros and infinities."""
    rise, run = abs(y), abs(x)
    steep, leftward = rise > run, copysign(x.like(1), x) < 0
    ratio = select(steep, run, rise) / select(steep, rise, run)
    ratio = select(rise.eq(run), select(run.eq(0), run, 1), ratio)  # for 0/0 and inf/inf
    quarter_turns = select(steep, 1, select(leftward, x.like(2), 0))
    t = select(steep ^ leftward, -ratio, ratio)
    return copysign(_angle(quarter_turns, t, ratio * ratio, _ARCTAN), y)
