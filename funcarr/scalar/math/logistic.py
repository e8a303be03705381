"""The logistic function and its relatives. All start from exp(-|x|), and so share it."""

from funcarr.scalar.expr import Expr, fma, larger, select
from funcarr.scalar.math.exponential import decay
from funcarr.scalar.math.logarithm import excess_by_artanh
from funcarr.scalar.math.toolkit import LN2, Polynomial, exact_product
from funcarr.scalar.routine import Routine

# (2 artanh(s) - 2s) / s³ in powers of s², for 0 <= s <= 1/3
_WIDE_ARTANH = Polynomial(
    (0.6666642, 0.40021437, 0.28003022, 0.2800681),
    (0.6666666666666631, 0.4000000000015587, 0.285714285480179, 0.22222223960164458,
     0.18181744239578948, 0.15386553686570872, 0.1330104959193123, 0.1210552909693251,
     0.08342354398021519, 0.17014715623401183),
)  # fmt: skip


def _shortfall(inverse: Expr, e: Expr) -> Expr:
    """The relative error of `inverse` as 1 / (1 + e), the rounding of that sum included."""
    return fma(-inverse, e, 1 - inverse)


def over_square(numerator: Expr, e: Expr, inverse: Expr) -> Expr:
    """numerator / (1 + e)², rounded once, given `inverse` near 1 / (1 + e) and 0 <= e <= 1."""
    square, square_low = exact_product(inverse, inverse)
    square_low = fma(square + square, _shortfall(inverse, e), square_low)
    return fma(numerator, square, numerator * square_low)


@Routine
def sigmoid(x: Expr) -> Expr:
    """1 / (1 + e^-x)."""
    e = decay(x)
    numerator, inverse = select(x < 0, e, 1), 1 / (1 + e)
    return fma(numerator, inverse, numerator * inverse * _shortfall(inverse, e))


@Routine
def sigmoid_slope(x: Expr) -> Expr:
    """sigmoid(x) sigmoid(-x)."""
    e = decay(x)
    return over_square(e, e, 1 / (1 + e))


def _softplus_excess(x: Expr) -> Expr:
    """log(1 + exp(-|x|))."""
    e = decay(x)
    return fma(*excess_by_artanh(e, _WIDE_ARTANH), e)


@Routine
def softplus(x: Expr) -> Expr:
    """log(1 + e^x)."""
    return _softplus_excess(x) + larger(x, 0)


@Routine
def logaddexp(x: Expr, y: Expr) -> Expr:
    """log(e^x + e^y), within 2 ulp of the result or of 1, whichever is larger."""
    return select(x.eq(y), float(LN2), _softplus_excess(x - y)) + larger(x, y)
