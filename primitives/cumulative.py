"""Operations whose every result along an axis follows from the one before."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Evaluate, Jvp, Sample, sample
from funcarr.core.types import ArrayType, DTypeLike, NDArray, spliced
from funcarr.primitives import masks, rules
from funcarr.primitives.arithmetic import one_or_nan
from funcarr.primitives.kinds import Cumulative, Fields, ScalarCode, Transpose
from funcarr.primitives.rules import Operation
from funcarr.scalar import formats
from funcarr.scalar.monoids import MAXIMUM, MINIMUM, PRODUCT, SUM, Monoid

__all__ = ["cummax", "cummin", "cumprod", "cumsum", "previous", "recurrence"]


def _cumulative(
    name: str,
    monoid: Monoid,
    kinds: str,
    forwards: Evaluate,
    step: ScalarCode,
    *tangents: Jvp,
    **fields: Unpack[Fields],
) -> Operation:
    """Declare `result[i] = step(result[i - 1], *operands[i])`, from the monoid's identity on."""

    def type_rule(*types: ArrayType, axis: int, reverse: bool) -> ArrayType:
        rules.require_dtype(name, kinds, *types)
        fits = len(set(types)) == 1 and 0 <= axis < types[0].ndim
        rules.require(fits, name, f"operands of one shape that has axis {axis}", *types)
        return types[0]

    def evaluate(*operands: NDArray, axis: int, reverse: bool) -> NDArray:
        x, order = operands[0], (*[slice(None)] * axis, slice(None, None, -1 if reverse else 1))
        wide = monoid.accumulator(x.dtype, x.shape[axis])
        result: NDArray = forwards(*(v[order] for v in operands), axis=axis, dtype=wide)
        return result.astype(x.dtype, copy=False)[order]

    def batch(operands: Sequence[Array], batched: list[bool], axis: int, reverse: bool) -> Array:
        return primitive(*rules.batch_all(operands, batched), axis=axis + 1, reverse=reverse)

    def samples(rng: np.random.Generator) -> list[Sample]:
        cases = [((11,), 0, False), ((5, 9), 0, True), ((5, 9), 1, False), ((2, 3), 1, True)]
        return [
            sample(
                *rules.random_array(rng, (len(tangents), *shape), dtype), axis=axis, reverse=reverse
            )
            for dtype in rules.sample_dtypes(kinds)
            for shape, axis, reverse in cases
        ]

    shared: Fields = {"batch": batch, "jvp": tangents, "samples": samples, "costly": True, **fields}
    primitive: Operation = Cumulative(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        monoid=monoid,
        lower=step,
        **shared,
    )
    return primitive


def _running(monoid: Monoid, kinds: str, tangent: Jvp, **fields: Unpack[Fields]) -> Operation:
    name, forwards = f"cum{monoid.name}", monoid.ufunc.accumulate
    return _cumulative(name, monoid, kinds, forwards, monoid.combine, tangent, **fields)


def previous(x: Array, first: complex, axis: int, reverse: bool) -> Array:
    """Each element's predecessor along an axis, with `first` where there is none."""
    size = x.shape[axis]
    if not size:
        return x
    edge = p.full(first, x.type.with_shape(spliced(x.shape, axis, 1)))
    rest = p.take_range(x, axis, range(1, size) if reverse else range(size - 1))
    return p.concatenate([rest, edge] if reverse else [edge, rest], axis)


def _extreme_jvp(t: Array, y: Array, x: Array, axis: int, reverse: bool) -> Array:
    """The mean tangent of the elements so far that equal the result."""
    same = p.cast(y == previous(y, np.nan, axis, reverse), x.dtype)
    total, ties = (
        recurrence(same, p.gate((x == y) | (x != x), v), axis=axis, reverse=reverse)
        for v in (t, one_or_nan(y))
    )
    return total / ties


def _solve_recurrence(a: NDArray, b: NDArray, axis: int, dtype: DTypeLike) -> NDArray:
    """By doubling, as NumPy has no loop for it."""
    a, b = (np.moveaxis(v, axis, 0) for v in (a, b))
    try:
        with np.errstate(over="raise", under="raise"):
            return np.moveaxis(_by_doubling(a.astype(dtype), b.astype(dtype)), 0, axis)
    except FloatingPointError:
        return np.moveaxis(_by_doubling_scaled(a.astype(dtype), b.astype(dtype)), 0, axis)


def _by_doubling(a: NDArray, b: NDArray) -> NDArray:
    for reach in _reaches(len(a)):
        b[reach:] += a[reach:] * b[:-reach]
        a[reach:] *= a[:-reach].copy()
    return b


def _by_doubling_scaled(a: NDArray, b: NDArray) -> NDArray:
    """A run of factors may leave the range where no result does, so its exponent is kept apart."""
    exponents = np.zeros(a.shape, np.int64)
    for reach in _reaches(len(a)):
        found = np.frexp(abs(a))[1]
        a, exponents = _times_power_of_two(a, -found), exponents + found
        b[reach:] += _times_power_of_two(a[reach:] * b[:-reach], exponents[reach:])
        a[reach:] *= a[:-reach].copy()
        exponents[reach:] += exponents[:-reach].copy()
    return b


def _reaches(length: int) -> list[int]:
    return [1 << k for k in range(max(length - 1, 0).bit_length())]


def _times_power_of_two(x: NDArray, n: NDArray) -> Any:
    scale = p.ldexp.evaluate
    return (
        p.make_complex.evaluate(scale(x.real, n), scale(x.imag, n))
        if x.dtype.kind == "c"
        else scale(x, n)
    )


def _recurrence_transpose(
    ct: Array, a: Array, b: ArrayType, axis: int, reverse: bool
) -> tuple[None, Array]:
    following = previous(a, 0, axis, not reverse)
    return None, recurrence(following, ct, axis=axis, reverse=not reverse)


def _recurrence_masks(
    transpose: Transpose, ct: masks.Cotangent, a: Array, b: ArrayType, axis: int, reverse: bool
) -> masks.Cotangents:
    """Steps after the last result that counts are left out, with their factors."""
    if ct.mask is None:
        return masks.unmasked(transpose(ct.value, a, b, axis, reverse))
    reached = cumsum(ct.flags(), axis=axis, reverse=not reverse)
    _, value = transpose(ct.cleaned(), p.select(reached, a, p.like(0, a)), b, axis, reverse)
    assert value is not None
    return [None, masks.Cotangent(value, masks.Mask(reached))]


recurrence: Operation = _cumulative(
    "recurrence",
    SUM,
    "fc",
    _solve_recurrence,
    lambda last, a, b: formats.add(formats.multiply(a, last), b),
    lambda t, y, a, b, **along: recurrence(a, t * previous(y, 0, **along), **along),
    lambda t, y, a, b, **along: recurrence(a, t, **along),
    transpose=_recurrence_transpose,
    linear_in=(1,),
    masked_transpose=_recurrence_masks,
)
"""`y[i] = a[i] * y[i - 1] + b[i]`. It differentiates running products without dividing."""

cumsum: Operation = _running(
    SUM,
    "biufc",
    lambda t, y, x, **along: cumsum(t, **along),
    transpose=lambda ct, x, axis, reverse: (cumsum(ct, axis=axis, reverse=not reverse),),
    masked_transpose=masks.moved,
    onnx="CumSum",
)
cumprod: Operation = _running(
    PRODUCT, "biufc", lambda t, y, x, **along: recurrence(x, t * previous(y, 1, **along), **along)
)
cummax: Operation = _running(MAXIMUM, "biuf", _extreme_jvp)
cummin: Operation = _running(MINIMUM, "biuf", _extreme_jvp)
