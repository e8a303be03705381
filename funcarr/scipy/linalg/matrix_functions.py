"""The exponential and the square root of a matrix."""

import functools
import math
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.plans import planned
from funcarr.core.types import INT64, real_dtype
from funcarr.lax import stepping
from funcarr.lax.control_flow import fori_loop
from funcarr.lax.matrices import as_inexact, as_matrices, require_option
from funcarr.numpy.linalg import matrix_norm
from funcarr.primitives.decompositions.shared import nan_unless, per_matrix
from funcarr.transforms.derivatives import jvp

__all__ = ["expm", "expm_frechet", "sqrtm"]

# By the bytes of a real number, a Padé approximant's degree and the 1-norm up to which it is exact
# to rounding (Higham, "The scaling and squaring method for the matrix exponential revisited").
_APPROXIMANTS = {4: (7, 3.925724783138660), 8: (13, 5.371920351148152)}


def _combination(weights: list[float], terms: list[Array]) -> Array:
    return functools.reduce(p.add, (x * weight for weight, x in zip(weights, terms)))


def _polynomial(coefficients: list[float], powers: list[Array]) -> Array:
    """A polynomial of up to twice the degree of the given powers, with at most one product."""
    low, high = coefficients[: len(powers)], coefficients[len(powers) :]
    total = _combination(low, powers)
    return total + p.matrix_product(powers[-1], _combination(high, powers[1:])) if high else total


def _pade(a: Array, degree: int) -> Array:
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    square = p.matrix_product(a, a)
    fourth = p.matrix_product(square, square)
    powers = [p.identity_like(a), square, fourth, p.matrix_product(square, fourth)]
    even = _polynomial(weights[::2], powers)
    odd = p.matrix_product(a, _polynomial(weights[1::2], powers))
    return p.solve(even - odd, even + odd, transpose=False)


@planned(1)
def _scaled_exponential(a: Array, max_squarings: int | None) -> tuple[Array, Array, Array]:
    """The exponentials of `a / 2 ** counts`, those counts, and the greatest of them."""
    degree, reach = _APPROXIMANTS[real_dtype(a.dtype).itemsize]
    needed = p.relu(p.ceil(p.log2(matrix_norm(p.stop_gradient(a), ord=1) / reach)))
    possible = needed < (math.inf if max_squarings is None else max_squarings + 1)
    squarings = p.gate(possible, needed)
    scale = p.cast(nan_unless(possible, p.exp2(-squarings)), a.dtype)
    counts = p.cast(squarings, INT64)
    most = p.reduce_max(counts, axes=tuple(range(counts.ndim)))
    return _pade(a * per_matrix(scale, a), degree), counts, most


@planned(2)
def _squared(x: Array, is_due: Array) -> Array:
    squared = p.matrix_product(x, x)
    return p.select(per_matrix(is_due, x), squared, x) if is_due.ndim else squared


def expm(
    A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int | None = None
) -> Array:
    """The matrix exponential, by scaling and squaring.

    Args:
        upper_triangular: Whether to read only the upper triangle.
        max_squarings: If given, a matrix whose norm needs more squarings gives NaN.

    >>> expm([[0, 2], [0, 0]]).tolist()
    [[1.0, 2.0], [0.0, 1.0]]
    """
    a = as_matrices("expm", A)
    a = p.triangle(a, lower=False) if upper_triangular else a
    if not a.size:
        return a
    x, counts, most = _scaled_exponential(a, max_squarings)
    # The loop stays out of the plan: with a known length, its derivative needs no compiling.
    if (steps := stepping.known(most)) is None:
        result: Array = fori_loop(0, most, lambda k, x: _squared(x, k < counts), x)
        return result
    for k in range(steps):
        x = _squared(x, k < counts)
    return x


def expm_frechet(
    A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True
) -> Any:
    """`expm(A)`, if `compute_expm`, and its derivative along `E`. The one `method` is "SPS"."""
    require_option("method", method, [None, "SPS"])
    a, direction = as_inexact(A, E)
    if a.shape != direction.shape:
        raise error(ValueError, f"expm_frechet needs one shape, not {a.type} and {direction.type}")
    value, slope = jvp(expm, (a,), (direction,))
    return (value, slope) if compute_expm else slope


@planned(1)
def sqrtm(A: ArrayLike) -> Array:
    """The principal square root, which is always complex.

    Its derivatives hold where eigenvalues repeat, as long as none is 0.
    """
    return p.sqrtm(as_matrices("sqrtm", A))
