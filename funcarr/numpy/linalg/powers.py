"""The p-norm, which leaves the range of floats only if its result does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import result_type, sample
from funcarr.core.types import ArrayType, Axes, NDArray, real_dtype
from funcarr.lax.control_flow import cond
from funcarr.primitives import rules
from funcarr.primitives.arithmetic import over_length
from funcarr.primitives.library import library


def _is_sound(total: Any) -> Any:
    """Whether a sum of powers has all its digits. It takes NumPy's arrays too."""
    limits = np.finfo(total.dtype)
    return (total >= float(limits.tiny / limits.eps)) & (total < math.inf)


def _evaluate(x: NDArray, axes: Axes, order: float) -> Any:
    sizes = np.abs(x)
    total = p.reduce_sum.evaluate(np.asarray(sizes**order), axes)
    if _is_sound(total).all() or not x.size:
        return total ** (1 / order)
    peak = (np.max if order > 0 else np.min)(sizes, axes)
    scale = np.where((peak > 0) & (peak < np.inf), peak, 1)
    total = p.reduce_sum.evaluate(np.asarray((sizes / np.expand_dims(scale, axes)) ** order), axes)
    return scale * total ** (1 / order)


def _expand(x: Array, axes: Axes, order: float) -> Array:
    def rescaled() -> Array:
        peak = (p.reduce_max if order > 0 else p.reduce_min)(abs(x), axes=axes)
        scale = p.select((peak > 0) & (peak < math.inf), peak, p.like(1, peak))
        total = p.reduce_sum((abs(x) / p.unreduce(scale, x, axes)) ** order, axes=axes)
        return scale * total ** (1 / order)

    total = p.reduce_sum(abs(x) ** order, axes=axes)
    result: Array = cond(_is_sound(total).all(), lambda: total ** (1 / order), rescaled)
    return result


def _jvp(t: Array, y: Array, x: Array, axes: Axes, order: float) -> Array:
    t = p.real(t * over_length(p.conjugate(x), abs(x))) if x.dtype.kind == "c" else t * p.sign(x)
    # Two products are quicker than a quotient, and one reciprocal could be out of range.
    divisor, tiny = y + (y == 0), float(np.finfo(y.dtype).tiny)
    rough = 1 / p.maximum(p.stop_gradient(divisor), p.like(tiny, y))
    shares = abs(x) * p.unreduce(rough, x, axes) * p.unreduce(1 / (divisor * rough), x, axes)
    if order < 1:  # a share of 0 has no finite power
        shares = shares + p.unreduce(y == 0, x, axes)
    # At 0 the slope is 0. The root makes its own slope there NaN, and not a false number.
    unless_zero = p.select(y == 0, p.sqrt(y), p.like(1, y))
    return p.reduce_sum(t * shares ** (order - 1), axes=axes) * unless_zero


def _type_rule(x: ArrayType, axes: Axes, order: float) -> ArrayType:
    return ArrayType(result_type(p.reduce_sum, [x], (("axes", axes),)).shape, real_dtype(x.dtype))


def _batch(operands: Sequence[Array], _: object, axes: Axes, order: float) -> Any:
    return power_norm(*operands, axes=rules.shifted(axes), order=order)


power_norm = library(
    "power_norm", _type_rule, _evaluate, expand=_expand, jvp=(_jvp,), batch=_batch,
    samples=lambda rng: [sample(rng.normal(size=(3, 4)), axes=(1,), order=3.0)],
)  # fmt: skip
"""`sum(abs(x) ** order) ** (1 / order)` in single or double precision."""
