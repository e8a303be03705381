"""Kernel density estimates."""

import dataclasses
import math
from collections.abc import Callable
from typing import TypeAlias

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr import pytree, random
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.eager.plans import planned
from funcarr.eager.precision import following_precision
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.numpy.arguments import Integers, as_shape, check_option
from funcarr.scipy import special
from funcarr.scipy.distances import over_distances
from funcarr.scipy.linalg import solve_triangular
from funcarr.scipy.stats import norm

__all__ = ["gaussian_kde"]

Bandwidth: TypeAlias = "str | ArrayLike | Callable[[gaussian_kde], ArrayLike] | None"


@following_precision
def _columns(points: ArrayLike) -> Array:
    x: Array = fnp.atleast_2d(as_array(points))
    require(x.dtype.kind != "c", "gaussian_kde takes real points", NotImplementedError)
    require(x.ndim == 2, f"points are the columns of a matrix, not {x.type}")
    return x


@planned(4)
def _mixture(x: Array, centres: Array, weights: Array, covariance: Array, in_logs: bool) -> Array:
    """The density at `x` of normal distributions with one covariance. Points are columns."""
    x, centres, weights, covariance = promote_inexact(x, centres, weights, covariance)
    factor = fnp.linalg.cholesky(covariance)
    # Far from the origin, whitening would round away the differences between the points.
    origin = p.stop_gradient(centres[:, :1])
    x, centres = (solve_triangular(factor, v - origin, lower=True).T for v in (x, centres))
    log_height = -fnp.log(fnp.diagonal(factor)).sum() - len(factor) / 2 * math.log(2 * math.pi)

    def density(squares: Array) -> Array:
        exponents = log_height - 0.5 * squares
        if in_logs:
            return as_array(special.logsumexp(exponents, b=weights))
        return (weights * fnp.exp(exponents)).sum()

    return over_distances(density, x, centres)


@pytree.register_fields
@dataclasses.dataclass(init=False, eq=False)
class gaussian_kde:
    """A density with a normal distribution around each point of a sample. It is a pytree.

    Args:
        dataset: A vector of numbers, or a matrix with a point in each column.
        bw_method: The `factor` between the kernels' spread and the sample's: "scott" (the
            default), "silverman", a number, or a function of the estimate.
        weights: How much each point counts.

    Attributes:
        neff: The number of equally weighted points that would say as much.
        covariance: That of each kernel.

    >>> gaussian_kde([-1.0, 1.0], bw_method=1.0)(0.0).round(4)
    Array([0.2197], dtype=float64)
    """

    dataset: Array
    weights: Array
    neff: Array
    factor: Array
    covariance: Array

    def __init__(
        self, dataset: ArrayLike, bw_method: Bandwidth = None, weights: ArrayLike | None = None
    ) -> None:
        x = _columns(dataset)
        require(x.shape[1] > 1, f"a density cannot be estimated from {x.shape[1]} points")
        masses = 1.0 if weights is None else fnp.asarray(weights)
        x, given = following_precision(promote_inexact)(x, masses)
        shares = fnp.broadcast_to(given, x.shape[1:]) if weights is None else given
        require(shares.shape == x.shape[1:], f"{x.shape[1]} points have the weights {shares.type}")
        self.dataset, shares = p.at_least_single(x), p.at_least_single(shares)
        self.weights = shares / shares.sum()
        self.neff = 1 / (self.weights**2).sum()
        self.set_bandwidth(bw_method)

    @property
    def d(self) -> int:
        """The number of dimensions."""
        return self.dataset.shape[0]

    @property
    def n(self) -> int:
        """The number of points."""
        return self.dataset.shape[1]

    @property
    def inv_cov(self) -> Array:
        """The inverse of `covariance`."""
        return fnp.linalg.inv(self.covariance)

    def scotts_factor(self) -> Array:
        """The `factor` by Scott's rule."""
        return self.neff ** (-1 / (self.d + 4))

    def silverman_factor(self) -> Array:
        """The `factor` by Silverman's rule."""
        return (self.neff * (self.d + 2) / 4) ** (-1 / (self.d + 4))

    def set_bandwidth(self, bw_method: Bandwidth = None) -> None:
        """Choose the `factor` anew, as `bw_method` did."""
        factor: ArrayLike
        if bw_method is None or isinstance(bw_method, str):
            check_option("bw_method", bw_method, (None, "scott", "silverman"))
            factor = self.silverman_factor() if bw_method == "silverman" else self.scotts_factor()
        else:
            factor = bw_method(self) if callable(bw_method) else bw_method
        self.factor = fnp.asarray(factor, self.dataset.dtype)
        require(not self.factor.ndim, f"the bandwidth is one number, not {self.factor.type}")
        spread = fnp.cov(self.dataset, aweights=self.weights, dtype=self.dataset.dtype)
        self.covariance = fnp.atleast_2d(spread) * self.factor**2

    def _points(self, points: ArrayLike) -> Array:
        x = _columns(points)
        x = x.T if x.shape == (1, self.d) else x
        require(len(x) == self.d, f"the points have {len(x)} dimensions, and the sample {self.d}")
        return x

    def evaluate(self, points: ArrayLike) -> Array:
        """The density at points that are laid out like the sample, or at one point."""
        return _mixture(self._points(points), self.dataset, self.weights, self.covariance, False)

    __call__ = evaluate

    def pdf(self, x: ArrayLike) -> Array:
        """`evaluate`."""
        return self.evaluate(x)

    def logpdf(self, x: ArrayLike) -> Array:
        """The logarithm of the density, also where the density itself underflows."""
        return _mixture(self._points(x), self.dataset, self.weights, self.covariance, True)

    def integrate_gaussian(self, mean: ArrayLike, cov: ArrayLike) -> Array:
        """The integral of the density times a normal one."""
        centre, spread = fnp.atleast_1d(fnp.squeeze(mean)), fnp.atleast_2d(cov)
        fits = (centre.shape, spread.shape) == ((self.d,), (self.d, self.d))
        require(fits, f"{centre.type} and {spread.type} do not have {self.d} dimensions")
        total = self.covariance + spread
        return _mixture(centre[:, None], self.dataset, self.weights, total, False)[0]

    def integrate_kde(self, other: "gaussian_kde") -> Array:
        """The integral of the product of two estimates."""
        require(other.d == self.d, f"the estimates have {self.d} and {other.d} dimensions")
        total = self.covariance + other.covariance
        return other.weights @ _mixture(other.dataset, self.dataset, self.weights, total, False)

    def integrate_box_1d(self, low: ArrayLike, high: ArrayLike) -> Array:
        """The probability between two numbers, for a sample of numbers."""
        require(self.d == 1, f"integrate_box_1d needs one dimension, not {self.d}")
        require(fnp.ndim(low) == fnp.ndim(high) == 0, "the limits must be single numbers")
        centres, scale = self.dataset[0], fnp.sqrt(self.covariance[0, 0])
        # From the tail that the interval lies in, where the difference does not cancel.
        start, stop = (low - centres) / scale, (high - centres) / scale
        below, above = norm.cdf(stop) - norm.cdf(start), norm.sf(start) - norm.sf(stop)
        return (self.weights * fnp.where(start > 0, above, below)).sum()

    def resample(self, key: ArrayLike, shape: Integers = ()) -> Array:
        """Draws from the density, with the shape `(d, *shape)`."""
        (for_point, for_noise), shape = random.split(key), as_shape(shape)
        chosen = random.choice(for_point, self.n, shape, p=self.weights)
        origin = fnp.zeros_like(self.covariance[0])
        noise = random.multivariate_normal(for_noise, origin, self.covariance, shape, origin.dtype)
        return self.dataset[:, chosen] + p.move_axis(noise, -1, 0)
