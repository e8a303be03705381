"""Bessel functions of the first kind, of every whole order up to a given one."""

from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, sample
from funcarr.core.types import ArrayType, NDArray
from funcarr.primitives.library import library
from funcarr.primitives.rules import Tangents, random_array, require_dtype
from funcarr.primitives.special.declare import scipy_special

__all__ = ["bessel_jn"]

_FAR = 30  # past this, SciPy's quick `j0` and `j1` lose their phase


def _fill_ratios(rows: NDArray, x: NDArray) -> None:
    """J(n) / J(n - 1) by a continued fraction, which starts deep enough wherever n > |x|."""
    ratio = np.zeros_like(x)
    for n in range(len(rows) + 4 + int(8 * len(rows) ** (1 / 3)), 1, -1):
        ratio *= x
        np.divide(x, np.subtract(2 * n, ratio, out=ratio), out=ratio)
        if n < len(rows):
            rows[n] = ratio


def _evaluate(z: NDArray, *, orders: int) -> NDArray:
    """The recurrence is stable upwards as far as the order |z|. From there, ratios take over."""
    scipy, x = scipy_special(), np.asarray(z, float).ravel()
    rows, size = np.empty((max(orders, 2), x.size)), abs(x)
    rows[0], rows[1] = scipy.j0(x), scipy.j1(x)
    if np.count_nonzero(is_far := size > _FAR):
        rows[:2, is_far] = scipy.jv([[0], [1]], x[is_far])
    _fill_ratios(rows, x)
    for n in range(2, orders):
        rising = 2 * (n - 1) / x * rows[n - 1] - rows[n - 2]
        rows[n] = np.where(n <= size, rising, rows[n] * rows[n - 1])
    return np.asarray(rows[:orders].T, z.dtype).reshape(*z.shape, orders)


def _type_rule(z: ArrayType, *, orders: int) -> ArrayType:
    require_dtype("bessel_jn", "f", z)
    return z.with_shape((*z.shape, orders))


def _jvp(operands: Sequence[Array], tangents: Tangents, *, orders: int) -> tuple[Array, Array]:
    assert tangents[0] is not None
    rows = bessel_jn(*operands, orders=orders + 1)
    below = p.concatenate([-rows[..., 1:2], rows[..., : orders - 1]], rows.ndim - 1)
    return rows[..., :-1], tangents[0][..., None] * (0.5 * (below - rows[..., 1:]))


bessel_jn: Primitive[Array] = library(
    "bessel_jn", _type_rule, _evaluate, joint_jvp=_jvp,
    samples=lambda rng: [
        sample(random_array(rng, shape, code, (-5, 5)), orders=orders)
        for shape, code, orders in [((2, 3), "f8", 4), ((), "f8", 1), ((5,), "f4", 3)]
    ],
)  # fmt: skip
"""`jv` of the first whole `orders`, from 0, along a new last axis."""
