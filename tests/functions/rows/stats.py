import numpy as np
import scipy.stats

from funcarr.scipy import stats
from tests.functions.table import row, uniform

CONTINUOUS = {
    **dict.fromkeys(["norm", "expon", "uniform", "laplace", "cauchy", "logistic"], ()),
    **dict.fromkeys(["gumbel_l", "gumbel_r"], ()),
    **dict.fromkeys(["t", "gamma", "chi2", "lognorm", "pareto", "gennorm", "vonmises"], (2.3,)),
    "beta": (2.3, 0.7),
    "truncnorm": (-0.2, 1.1),
    "wrapcauchy": (0.4,),
}
DISCRETE = {
    **dict.fromkeys(["bernoulli", "geom"], (0.3,)),
    "poisson": (2.3,),
    "binom": (4, 0.3),
    "nbinom": (2.3, 0.3),
    "betabinom": (4, 2.3, 0.7),
}
# Each list has points on both sides of every bounded support.
POINTS, COUNTS = np.array([-1.3, 0.4, 0.9, 1.5, 2.9]), np.array([-1, 1, 2, 3, 8])
LEVELS = np.array([0.02, 0.35, 0.6, 0.97])


def finite(result, module):
    """Finite differences need a stand-in for -inf."""
    return module.where(result == -np.inf, 9, result)


def rows_of(family, points, *parameters):
    arrays = [np.array(x) for x in parameters]
    for name in getattr(stats, family).__all__:
        first = LEVELS if name in ("ppf", "isf") else points
        yield row(f"scipy.stats.{family}.{name}", first, *arrays, then=finite)


def normals(name):
    def reference(x, means, covs):
        function = getattr(scipy.stats.multivariate_normal, name)
        return np.stack([function(x, mean, cov) for mean, cov in zip(means, covs)])

    return reference


SIMPLEX = np.array([[0.2, 0.3], [0.1, 0.6]])
COV = np.array([[2.0, 0.3, 0.1], [0.3, 1.0, -0.2], [0.1, -0.2, 0.7]])
OUTCOMES = np.array([[1, 2, 2], [5, 0, 0], [1, 1, 1]])
ROWS = [
    *(r for name, shapes in CONTINUOUS.items() for r in rows_of(name, POINTS, *shapes, 0.1, 1.7)),
    *(r for name, shapes in DISCRETE.items() for r in rows_of(name, COUNTS, *shapes, 1)),
    *rows_of("dirichlet", SIMPLEX, [0.7, 2.0, 3.1]),
    *rows_of("multivariate_normal", uniform(4, 3), uniform(3), COV),
    *(
        row(f"scipy.stats.multinomial.{name}", OUTCOMES, 5, [0.25, 0.25, 0.5])
        for name in ("logpmf", "pmf")
    ),
    row("scipy.stats.multivariate_normal.logpdf", uniform(4, 3), uniform(3), np.diag(COV)),
    row("scipy.stats.multivariate_normal.logpdf", uniform(4), 0.5, np.array(2.0)),
    row(
        "scipy.stats.multivariate_normal.logpdf",
        *(uniform(3), uniform(2, 3), np.stack([COV, 2 * COV])),
        reference=normals("logpdf"),
    ),
]
