"""The error function and the normal distribution. A tail is a Gaussian times a slow ratio."""

from math import pi, sqrt

from funcarr.scalar.expr import Expr, copysign, fma, select
from funcarr.scalar.math.exponential import exp_of_sum
from funcarr.scalar.math.logarithm import log_of_sum
from funcarr.scalar.math.toolkit import Polynomial, at_most, by_width, exact_product, ordered_sum
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.rational import Rational, ratio_of_either

__all__ = ["erf", "erfc", "erfcx", "log_ndtr", "log_ndtr_slope", "ndtr"]

# erf(x) / x - 1 in powers of x², for |x| <= 1
_ERF_NEAR = Polynomial(
    (0.12837917, -0.37612626, 0.112836, -0.02685444, 0.0051895273, -0.0008020771, 7.8888865e-05),
    (0.12837916709551256, -0.3761263890318355, 0.11283791670945248, -0.02686617064327536,
     0.005223977607416862, -0.0008548325989399725, 0.0001205529531213859, -1.492474451193033e-05,
     1.6447515910933282e-06, -1.6209163078513795e-07, 1.3722923487951536e-08,
     -7.801094978325786e-10),
)  # fmt: skip
# The fourth root of erfc(x) in powers of x - 1.25, from 1 to where erf(x) rounds to 1. Like the
# logarithm it is gentle enough for a polynomial, and it is far cheaper to undo.
_ERF_FAR = Polynomial(
    (0.52694273, -0.40412948, 0.040249933, 0.04408472, -0.0093103815, -0.0037032682, 0.0016016108,
     -0.0001714346),
    (0.5269427260965128, -0.40412870418368196, 0.04025264222708696, 0.044056852309725086,
     -0.009325383451806404, -0.003444974993091253, 0.0011571316201109216, 0.00013495844757234287,
     -8.418019228390356e-05, -2.2085668212972495e-08, 3.7591893289756746e-06,
     -1.6744614147123184e-07, -1.4020752481882855e-07, 9.083813758000681e-09, 5.174542397405603e-09,
     -2.2761977291412338e-10, -3.85773435839435e-10, 1.0740184006019371e-10,
     -1.3564652029267245e-11, 8.804544260645705e-13, -2.388768359999023e-14),
)  # fmt: skip
# exp(x²) erfc(x) for x >= 0
_ERFCX = Rational(
    Polynomial(
        (1.0, 1.5527651, 1.15624, 0.49891996, 0.124917135, 0.015045565),
        (1.0, 2.4261787601848748, 2.9080875518971636, 2.231673930389429, 1.2044401869905021,
         0.47592403090663543, 0.1393558816396031, 0.02991985735877924, 0.0045301854802307405,
         0.000440665487152527, 2.1245375258333065e-05),
    ),
    Polynomial(
        (1.0, 2.6811442, 3.1815896, 2.160051, 0.89764756, 0.22140984, 0.026667569),
        (1.0, 3.55455792728039, 5.918976665274422, 6.108218740795506, 4.351776372450291,
         2.25434787613937, 0.8696786350378078, 0.2509978131815609, 0.053422096013987216,
         0.008048372923346212, 0.0007810592396646526, 3.765644719056521e-05),
    ),
)  # fmt: skip


def _scaled_tail(x: Expr) -> Expr:
    """erfcx(|x|)."""
    return _ERFCX.falling(abs(x), 1 / sqrt(pi))


def _gaussian(x: Expr, factor: float) -> Expr:
    """exp(factor x²) for a power of two. A rounded square would cost x² ulp."""
    return exp_of_sum(*exact_product(x * factor, x))


@Routine
def erf(x: Expr) -> Expr:
    """The error function."""
    root = _ERF_FAR(at_most(abs(x), by_width(x, 4, 6)) - 1.25)
    square = root * root
    far = fma(-square, square, 1)
    return select(abs(x) < 1, fma(x, _ERF_NEAR(x * x), x), copysign(far, x))


@Routine
def erfc(x: Expr) -> Expr:
    """1 - erf(x)."""
    tail = _gaussian(x, -1) * _scaled_tail(x)
    return select(x < 0, 2 - tail, tail)


@Routine
def erfcx(x: Expr) -> Expr:
    """exp(x²) erfc(x)."""
    tail = _scaled_tail(x)
    return select(x < 0, fma(_gaussian(x, 1), 2, -tail), tail)


def _normal_tail(x: Expr) -> tuple[Expr, Expr]:
    """Two factors of ndtr(-|x|), of which the first is exp(-x²/2)."""
    return _gaussian(x, -0.5), 0.5 * _scaled_tail(x * sqrt(0.5))


@Routine
def ndtr(x: Expr) -> Expr:
    """The standard normal distribution function."""
    gaussian, ratio = _normal_tail(x)
    return select(x < 0, gaussian * ratio, fma(-gaussian, ratio, 1))


@Routine
def log_ndtr(x: Expr) -> Expr:
    """log(ndtr(x))."""
    gaussian, ratio = _normal_tail(x)
    high, low = ordered_sum(x.like(1), -(gaussian * ratio))
    logarithm = log_of_sum(select(x < 0, ratio, high), select(x < 0, 0, low))
    return select(x > 0, logarithm, fma(-0.5 * x, x, logarithm))


@Routine
def log_ndtr_slope(x: Expr) -> Expr:
    """The normal density over `ndtr`."""
    gaussian, ratio = _normal_tail(x)
    peak = x.like(1 / sqrt(2 * pi))
    slope = ratio_of_either(x < 0, (peak, ratio), (peak * gaussian, fma(-gaussian, ratio, 1)))
    return select(x < -(2.0**28), -x, slope)  # further out, the ratio becomes subnormal
