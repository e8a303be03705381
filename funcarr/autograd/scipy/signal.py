"""autograd's convolution, which is more general than SciPy's."""

import math
from collections.abc import Sequence
from typing import TypeAlias

from funcarr import lax
from funcarr import numpy as fnp
from funcarr.autograd.values import to_numpy
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.pytree import PyTree

__all__ = ["convolve"]

Pairs: TypeAlias = Sequence[Sequence[int]]


def convolve(
    A: ArrayLike, B: ArrayLike, axes: Pairs | None = None, dot_axes: Pairs = ((), ()),
    mode: str = "full",
) -> PyTree:  # fmt: skip
    """Convolve along some axes, and sum the products along others.

    The result has the remaining axes of `A`, those of `B`, and then the convolved ones.

    Args:
        A: The signal.
        B: The filter.
        axes: Those of `A` to convolve along, and those of `B`. By default, all.
        dot_axes: Those of `A` to sum along, and those of `B`.
        mode: `"full"`, `"valid"` or `"same"`, as in SciPy.

    >>> convolve([[1.0, 2.0, 3.0], [0.0, 1.0, 0.0]], [1.0, -1.0], axes=([1], [0]), mode="valid")
    array([[ 1.,  1.],
           [ 1., -1.]])
    """
    a, b = fnp.asarray(A), fnp.asarray(B)
    along = axes or (range(a.ndim), range(b.ndim))
    if any(len(first) != len(second) for first, second in (along, dot_axes)):
        raise error(ValueError, f"axes {along} and {dot_axes} must each pair those of A and B")
    dtype = fnp.result_type(a, b)
    (x, rest_a), (y, rest_b) = (
        _gathered(z.astype(dtype), dot_axes[k], along[k]) for k, z in enumerate((a, b))
    )
    result = _convolved(x, y, mode)
    return to_numpy(result.reshape(*rest_a, *rest_b, *result.shape[2:]))


def _gathered(x: Array, summed: Sequence[int], along: Sequence[int]) -> tuple[Array, list[int]]:
    """The array with axes (remaining, summed, *convolved), and the shape of the remaining ones."""
    count = x.ndim - len(summed) - len(along)
    x = fnp.moveaxis(x, [*summed, *along], list(range(count, x.ndim)))
    rest, last = x.shape[:count], count + len(summed)
    return x.reshape(math.prod(rest), math.prod(x.shape[count:last]), *x.shape[last:]), [*rest]


def _convolved(x: Array, y: Array, mode: str) -> Array:
    if mode not in ("full", "same", "valid"):
        raise error(ValueError, f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    gaps = [m - n for m, n in zip(x.shape[2:], y.shape[2:])]
    if not gaps:
        return x @ y.T
    if mode == "valid" and min(gaps) < 0 < max(gaps):
        raise error(ValueError, "in 'valid' mode, one array must be as long along every axis")
    if mode != "same" and math.prod(x.shape[2:]) < math.prod(y.shape[2:]):  # the shorter slides
        return _convolved(y, x, mode).swapaxes(0, 1)
    padding = [
        {"full": (n - 1, n - 1), "same": (n // 2, (n - 1) // 2), "valid": (0, 0)}[mode]
        for n in y.shape[2:]
    ]
    flipped = fnp.flip(y, tuple(range(2, y.ndim)))
    return lax.conv_general_dilated(x, flipped, [1] * len(gaps), padding)
