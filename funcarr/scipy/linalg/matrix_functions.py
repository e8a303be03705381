"""The exponential and the square root of a matrix."""

import functools
import math
from collections.abc import Callable
from typing import Any

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.types import INT64, real_dtype
from funcarr.eager.plans import planned
from funcarr.lax import stepping
from funcarr.lax.control_flow import fori_loop
from funcarr.lax.matrices import as_inexact, as_matrices, require_option
from funcarr.numpy import finfo
from funcarr.numpy.linalg import matrix_norm
from funcarr.primitives.decompositions.shared import nan_unless, per_matrix
from funcarr.transforms.derivatives import jvp

__all__ = ["expm", "expm_frechet", "sqrtm"]

# By the bytes of a real number, a Padé approximant's degree and the 1-norm up to which it is exact
# to rounding (Higham, "The scaling and squaring method for the matrix exponential revisited").
# The last figure is how many plain squarings there may be, since each doubles the rounding error.
_APPROXIMANTS = {4: (7, 3.925724783138660, 5), 8: (13, 5.371920351148152, 8)}
_SWEEPS = 12


def _combination(weights: list[float], terms: list[Array]) -> Array:
    return functools.reduce(p.add, (x * weight for weight, x in zip(weights, terms)))


def _polynomial(coefficients: list[float], powers: list[Array]) -> Array:
    """A polynomial of up to twice the degree of the given powers, with at most one product."""
    low, high = coefficients[: len(powers)], coefficients[len(powers) :]
    total = _combination(low, powers)
    return total + p.matrix_product(powers[-1], _combination(high, powers[1:])) if high else total


def _pade(a: Array, degree: int, less_identity: Array) -> Array:
    """The exponential of a small matrix, or where it is asked for, that less the identity."""
    weights = [math.comb(degree, k) / math.perm(2 * degree, k) for k in range(degree + 1)]
    square = p.matrix_product(a, a)
    fourth = p.matrix_product(square, square)
    powers = [p.identity_like(a), square, fourth, p.matrix_product(square, fourth)]
    even = _polynomial(weights[::2], powers)
    odd = p.matrix_product(a, _polynomial(weights[1::2], powers))
    top = p.select(per_matrix(less_identity, a), odd, even) + odd
    return p.solve(even - odd, top, transpose=False)


def _most(counts: Array) -> Array:
    return p.reduce_max(counts, axes=tuple(range(counts.ndim)))


@planned(1)
def _squarings(a: Array) -> tuple[Array, Array]:
    """How many squarings each norm calls for, and how many sweeps of balancing."""
    _, reach, plain = _APPROXIMANTS[real_dtype(a.dtype).itemsize]
    needed = p.relu(p.ceil(p.log2(matrix_norm(p.stop_gradient(a), ord=1) / reach)))
    return needed, p.cast(_most(needed > 2 * plain), INT64) * _SWEEPS


def _ratios(scales: Array) -> Array:
    return scales[..., None, :] * p.reciprocal(scales)[..., None]


@planned(2)
def _rebalanced(scales: Array, a: Array) -> Array:
    """One sweep towards rows as large as their columns, with powers of two that stay in range."""
    sizes = abs(a) * _ratios(scales) * (1 - p.identity_like(abs(a)))
    rows, columns = (p.log2(sizes.max(axis).clip(1)) for axis in (-1, -2))
    limit = 2.0 ** (finfo(scales.dtype).maxexp // 2 - 1)
    return (scales * p.exp2(p.trunc((rows - columns) / 4))).clip(1 / limit, limit)


@planned(3)
def _scaled_exponential(
    a: Array, needed: Array, unbalanced: Array, max_squarings: int | None
) -> tuple[Array, Array, Array]:
    """The approximant of `a / 2**k`, and how many of its `k` squarings are early and late.

    After many halvings a diagonal entry is lost beside the identity's 1, so the early squarings
    work without that. A huge matrix gets three more, so that solving exchanges no rows.
    """
    degree, _, plain = _APPROXIMANTS[real_dtype(a.dtype).itemsize]
    possible = unbalanced < (math.inf if max_squarings is None else max_squarings + 1)
    squarings = p.gate(possible, p.select(unbalanced > plain, needed + 3, needed))
    early = p.relu(squarings - plain)
    scale = p.cast(nan_unless(possible, p.exp2(-squarings)), a.dtype)
    x = _pade(a * per_matrix(scale, a), degree, early > 0)
    return x, p.cast(early, INT64), p.cast(squarings - early, INT64)


@planned(3)
def _squared_early(x: Array, counts: Array, k: Array) -> Array:
    """From `exp(a) - I` to `exp(2 * a) - I`. The last of these squarings puts the `I` back."""
    identity = p.gate(per_matrix(k + 1 == counts, x), p.identity_like(x))
    return p.select(per_matrix(k < counts, x), p.matrix_product(x, x) + 2 * x + identity, x)


@planned(3)
def _squared(x: Array, counts: Array, k: Array) -> Array:
    squared = p.matrix_product(x, x)
    return p.select(per_matrix(k < counts, x), squared, x) if counts.ndim else squared


def _repeated(step: Callable[..., Array], x: Array, counts: Array) -> Array:
    """The loop stays out of a plan: with a known length, its derivative needs no compiling."""
    most = _most(counts) if counts.ndim else counts
    if (steps := stepping.known(most)) is None:
        result: Array = fori_loop(0, most, lambda k, x: step(x, counts, k), x)
        return result
    for k in range(steps):
        x = step(x, counts, k)
    return x


def _exponential(a: Array, needed: Array, unbalanced: Array, max_squarings: int | None) -> Array:
    x, early, late = _scaled_exponential(a, needed, unbalanced, max_squarings)
    return _repeated(_squared, _repeated(_squared_early, x, early), late)


def expm(
    A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int | None = None
) -> Array:
    """The matrix exponential, by balancing, scaling and squaring.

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
    needed, sweeps = _squarings(a)
    if stepping.known(sweeps) == 0:
        return _exponential(a, needed, needed, max_squarings)
    # Halving a badly scaled matrix would make its small entries underflow, so it is balanced.
    fixed, ones = p.stop_gradient(a), p.full(1, needed.type.with_shape(a.shape[:-1]))
    ratios = _ratios(_repeated(lambda scales, *_: _rebalanced(scales, fixed), ones, sweeps))
    a = a * ratios
    return _exponential(a, _squarings(a)[0], needed, max_squarings) * p.swap_last(ratios)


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
def sqrtm(A: ArrayLike, blocksize: int = 1) -> Array:
    """The principal square root, which is always complex. `blocksize` changes nothing.

    Its derivatives hold where eigenvalues repeat, as long as none is 0.
    """
    return p.sqrtm(as_matrices("sqrtm", A))
