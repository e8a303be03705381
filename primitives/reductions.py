"""Reductions over a set of axes."""

import functools
import math
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Jvp, Sample, sample
from funcarr.core.types import FLOAT64, ArrayType, Axes, NDArray, spliced
from funcarr.primitives import masks, rules
from funcarr.primitives.arithmetic import one_or_nan
from funcarr.primitives.kinds import Fields, Reduce
from funcarr.primitives.rewrites import reduced_before_broadcasting
from funcarr.scalar.monoids import AND, MAXIMUM, MINIMUM, OR, PRODUCT, SUM, XOR, Monoid

__all__ = [
    "by_halves", "reduce_and", "reduce_max", "reduce_min", "reduce_or", "reduce_prod", "reduce_sum",
    "reduce_xor", "unreduce",
]  # fmt: skip

_SUMS_IN_BLOCKS = np.lib.NumpyVersion(np.__version__) < "2.3.0"


def _reduction(monoid: Monoid, kinds: str, tangent: Jvp | None, **fields: Unpack[Fields]) -> Reduce:
    """Declare a reduction. It keeps its operand's dtype, so a sum of booleans is `any`."""
    name = f"reduce_{monoid.name}"

    def type_rule(x: ArrayType, axes: Axes) -> ArrayType:
        rules.require_dtype(name, kinds, x)
        rules.require(list(axes) == sorted(set(axes) & set(range(x.ndim))), name, f"axes {axes}", x)
        return x.with_shape(tuple(n for axis, n in enumerate(x.shape) if axis not in axes))

    def evaluate(x: NDArray, axes: Axes) -> Any:
        dtype = x.dtype
        if dtype is FLOAT64 and x.size:
            return monoid.ufunc.reduce(x, axes)
        if not x.size:
            return monoid.ufunc.reduce(x, axes, dtype, initial=monoid.identity(dtype))
        if dtype.char not in "eEfF" or (dtype.char in "fF" and _is_summed_pairwise(x, axes)):
            return monoid.ufunc.reduce(x, axes, dtype)
        wide = monoid.accumulator(dtype, math.prod(x.shape[axis] for axis in axes))
        return monoid.ufunc.reduce(x, axes, wide).astype(dtype, copy=False)

    def samples(rng: np.random.Generator) -> list[Sample]:
        cases = [((21,), (0,)), ((5, 19), (0,)), ((5, 19), (1,)), ((2, 6, 3), (0, 2))]
        return [
            sample(rules.random_array(rng, shape, dtype, (0.5, 1.5)), axes=axes)
            for dtype in rules.sample_dtypes(kinds)
            for shape, axes in cases
        ]

    shared: Fields = {
        "batch": lambda xs, _, axes: primitive(*xs, axes=rules.shifted(axes)),
        "jvp": (tangent,),
        "samples": samples,
        "costly": True,
        "simplify": lambda simplifier, x, axes: reduced_before_broadcasting(
            primitive, simplifier, x, axes
        ),
        "onnx": f"Reduce{monoid.name.title()}",
        **fields,
    }
    primitive: Reduce = Reduce(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        monoid=monoid,
        **shared,
    )
    return primitive


def _is_summed_pairwise(x: NDArray, axes: Axes) -> bool:
    """NumPy sums accurately only along the axes that are innermost in memory.

    Before version 2.3 it does so in blocks of 8,192, whose totals it adds one after another.
    """
    if _SUMS_IN_BLOCKS and math.prod(x.shape[axis] for axis in axes) > 8 * 8192:
        return False
    return x.flags.c_contiguous and (not axes or axes[0] == x.ndim - len(axes))


def unreduce(y: Array, x: Array | ArrayType, axes: Axes) -> Array:
    """The result of reducing `x` over `axes`, repeated to the shape of `x`."""
    return p.broadcast_along(y, x.shape, p.other_axes(x.ndim, axes))


def by_halves(combine: Callable[[Array, Array], Array], x: Array, axes: Axes) -> Array:
    """A reduction over axes that are not empty, as elementwise steps that pair neighbours."""
    for axis in reversed(axes):
        odd_ones = []
        while (length := x.shape[axis]) > 1:
            half = length // 2
            odd_ones += [p.take_range(x, axis, range(2 * half, length))] * (length % 2)
            x = combine(*(p.take_range(x, axis, range(k, 2 * half, 2)) for k in (0, 1)))
        x = p.reshape_to(functools.reduce(combine, odd_ones[::-1], x), spliced(x.shape, axis))
    return x


def _extreme_jvp(t: Array, y: Array, x: Array, axes: Axes) -> Array:
    chosen = (x == unreduce(y, x, axes)) | (x != x)
    ties = reduce_sum(p.cast(chosen, x.dtype), axes=axes) * one_or_nan(y)
    return reduce_sum(p.gate(chosen, t), axes=axes) / ties


def _product_jvp(t: Array, y: Array, x: Array, axes: Axes) -> Array:
    """Each factor's slope is the product of those before it and those after, so zeros are safe."""
    axis = min(axes, default=0)  # where the reduced axes are merged into one
    order = (*range(axis), *axes, *p.other_axes(x.ndim, axes)[axis:])
    shape = (*y.shape[:axis], math.prod(x.shape[k] for k in axes), *y.shape[axis:])
    x, t = (p.reshape_to(p.permute(v, order), shape) for v in (x, t))
    before, after = (
        p.previous(p.cumprod(x, axis=axis, reverse=reverse), 1, axis, reverse)
        for reverse in (False, True)
    )
    return reduce_sum(t * (before * after), axes=(axis,))


reduce_sum: Reduce = _reduction(
    SUM,
    "biufc",
    lambda t, y, x, axes: reduce_sum(t, axes=axes),
    transpose=lambda ct, x, axes: (unreduce(ct, x, axes),),
    masked_transpose=masks.all_moved,
    is_sum=True,
)
reduce_prod: Reduce = _reduction(
    PRODUCT,
    "biufc",
    _product_jvp,
    simplify=lambda simplifier, x, axes: p.ranges.product(simplifier, x, axes),
)
reduce_max: Reduce = _reduction(MAXIMUM, "biuf", _extreme_jvp)
reduce_min: Reduce = _reduction(MINIMUM, "biuf", _extreme_jvp)
reduce_and: Reduce = _reduction(AND, "iu", None, onnx=None)
reduce_or: Reduce = _reduction(OR, "iu", None, onnx=None)
# The usual simplification would drop repeats, which cancel here.
reduce_xor: Reduce = _reduction(XOR, "biu", None, onnx=None, simplify=lambda *_, axes: None)
