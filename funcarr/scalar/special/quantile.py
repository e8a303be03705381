"""Inverses of the error function and of the normal distribution function."""

from math import inf, sqrt

from funcarr.scalar import expr
from funcarr.scalar.expr import Expr, copysign, select
from funcarr.scalar.math.logarithm import log
from funcarr.scalar.math.toolkit import Polynomial
from funcarr.scalar.routine import Routine
from funcarr.scalar.special.rational import Rational

__all__ = ["erf_inv", "ndtri"]

# erf_inv(x) / x in powers of w - 3, for w = -log(1 - x²) <= 6
_INV_NEAR = Polynomial(
    (1.6235421, 0.2416304, -0.005738193, -0.00083619304, 0.00019512736, -1.2708688e-05,
     -1.7757369e-06, 4.48401e-07, -1.834838e-08, -5.472524e-09, 6.261184e-10),
    (1.6235420064648298, 0.2416304041661583, -0.005738135221005931, -0.000836181776909356,
     0.00019506132441355752, -1.2716422638603329e-05, -1.748002096404949e-06, 4.499854252969174e-07,
     -2.368872653068733e-08, -5.4671788628162315e-09, 1.1107975612573557e-09,
     -3.142560733543158e-11, -1.732858342625652e-11, 2.698981816528916e-12, 6.20007287392232e-15,
     -5.293293092920095e-14, 6.337761715764748e-15, 2.7446388379421276e-16, -1.624444688165519e-16,
     1.284244711592201e-17, 2.036310331633258e-18, -3.901773198191973e-19, -1.0111104906239372e-20,
     4.308428261323103e-21),
)  # fmt: skip
# erf_inv(x) - t in powers of t - 2, for t² = -log(1 - x) and w >= 6
_INV_FAR = Rational(
    Polynomial(
        (-0.33179677, -0.23443073, -0.024625175, -9.5447605e-05),
        (-0.33181168394392335, -0.6048228512322452, -0.4515755296077945, -0.17553852661481292,
         -0.03727784052641529, -0.004225812694161751, -0.0002422601624697866,
         -6.441460587877904e-06, -6.801694465604663e-08, -2.0111694947037723e-10,
         -2.4231690726624705e-14),
    ),
    Polynomial(
        (1.0, 0.8556078, 0.20527616, 0.01088111),
        (1.0, 1.9721302958964382, 1.6581539719641112, 0.7604108048071745, 0.20337362477332477,
         0.031661660998019495, 0.002757847484258111, 0.00012577196460029344, 2.7127783052108948e-06,
         2.3199855911457518e-08, 5.2840052235035706e-11),
    ),
)  # fmt: skip


@Routine
def _far_inverse(gap: Expr) -> Expr:
    """erf_inv(1 - gap), which one uniform draw in 800 needs."""
    t = expr.sqrt(-log(gap))
    return select(gap.eq(0), inf, t + _INV_FAR(t - 2))


def _inverse(size: Expr, gap: Expr) -> Expr:
    """erf_inv(size). `gap` is 1 - size, and is exact where it is small."""
    w = -log(gap * (1 + size))
    return _far_inverse.rarely(w > 6, (gap,), size * _INV_NEAR(w - 3))


@Routine
def erf_inv(x: Expr) -> Expr:
    """The inverse of `erf`."""
    return copysign(_inverse(abs(x), 1 - abs(x)), x)


@Routine
def ndtri(p: Expr) -> Expr:
    """The inverse of `ndtr`."""
    x = 2 * p - 1
    return copysign(sqrt(2) * _inverse(abs(x), 2 * select(x < 0, p, 1 - p)), x)
