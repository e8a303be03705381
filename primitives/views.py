"""Operations that only rearrange elements. Compiled, they are arithmetic on indices."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.primitive import Evaluate, Rule1, Rule2, sample
from funcarr.core.types import INT64, ArrayType, Axes, NDArray, Shape
from funcarr.primitives import kinds, masks
from funcarr.primitives.rewrites import Simplifier
from funcarr.primitives.rules import Operation, linear_jvp, require, shifted
from funcarr.scalar.affine import ZERO, Index, combine, row_major_strides

__all__ = ["broadcast", "iota", "reshape", "transpose", "uninitialized"]

iota: Operation = kinds.Source(
    "iota",
    type_rule=lambda size: ArrayType((size,), INT64),
    evaluate=lambda size: np.arange(size, dtype=INT64),
    lower=lambda index, size: index[0].as_expr(),
    samples=lambda rng: [sample(size=n) for n in (0, 3, 50)],
    onnx="Range",
)
"""0, 1, ..., size - 1."""


uninitialized: Operation = kinds.Source(
    "uninitialized",
    type_rule=lambda type: type,
    evaluate=lambda type: np.zeros(*type),
    is_unique=True,
    samples=lambda rng: [sample(type=ArrayType((0, 3), INT64))],
)
"""Memory that is written before it is read. What is never written is never touched."""


def view(
    name: str,
    shape_rule: Rule1[ArrayType, Shape],
    batched_params: Rule1[int, Mapping[str, object]],
    evaluate: Evaluate,
    lower: Rule2[Index, Shape, Index],
    may_merge_axes: bool = False,
    **fields: Unpack[kinds.Fields],
) -> Operation:
    """Declare a view. `batched_params(size, **params)` gives its parameters for a batch."""
    fields["batch"] = lambda xs, _, **params: primitive(*xs, **batched_params(len(xs[0]), **params))
    fields["joint_jvp"] = linear_jvp(lambda: primitive)
    primitive: Operation = kinds.View(
        name,
        type_rule=lambda x, **params: x.with_shape(shape_rule(x, **params)),
        evaluate=evaluate,
        lower=lower,
        may_merge_axes=may_merge_axes,
        **fields,
    )
    return primitive


def _broadcast_shape(x: ArrayType, shape: Shape, axes: Axes) -> Shape:
    fits = list(axes) == sorted(set(axes)) and tuple(shape[axis] for axis in axes) == x.shape
    require(fits, "broadcast", f"an operand that lies along axes {axes} of {shape}", x)
    return shape


def _broadcast(x: NDArray, shape: Shape, axes: Axes) -> NDArray:
    x = np.asarray(x)
    if not x.flags.c_contiguous or not x.size:
        return np.broadcast_to(x.reshape(_kept(shape, axes)), shape)
    strides = [0] * len(shape)
    for axis, stride in zip(axes, x.strides):
        strides[axis] = stride
    return np.ndarray(shape, x.dtype, x, 0, strides)  # five times as quick as broadcast_to


def _kept(shape: Shape, axes: Axes) -> Shape:
    return tuple(n if axis in axes else 1 for axis, n in enumerate(shape))


def _one_broadcast(simplifier: Simplifier, x: Array, shape: Shape, axes: Axes) -> Array | None:
    if simplifier.made_by(uninitialized, x):
        return uninitialized(type=x.type.with_shape(shape))
    inner, own = simplifier.unbroadcast(x)
    return None if inner is x else p.broadcast_along(inner, shape, [axes[k] for k in own])


broadcast: Operation = view(
    "broadcast",
    _broadcast_shape,
    lambda size, shape, axes: {"shape": (size, *shape), "axes": (0, *shifted(axes))},
    evaluate=_broadcast,
    transpose=lambda ct, x, shape, axes: (p.reduce_sum(ct, axes=p.other_axes(len(shape), axes)),),
    masked_transpose=lambda _, ct, x, shape, axes: [
        masks.summed(ct, p.other_axes(len(shape), axes))
    ],
    lower=lambda index, source, shape, axes: tuple(index[axis] for axis in axes),
    samples=lambda rng: [
        sample(rng.normal(), shape=(2, 9), axes=()),
        sample(rng.normal(size=(3, 17)), shape=(3, 6, 17, 2), axes=(0, 2)),
    ],
    simplify=_one_broadcast,
    onnx="Expand",
)
"""Repeats its operand along new axes. `axes` says where the operand's own axes go."""


def _reshape_shape(x: ArrayType, shape: Shape) -> Shape:
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise error(ValueError, f"cannot reshape an array of shape {x.shape} into shape {shape}")
    return shape


def _reshape_index(index: Index, source: Shape, shape: Shape) -> Any:
    """Linear where axes are only split; `NotImplemented` where some are merged."""
    result, start = [], 0
    for extent in source:
        stop = start
        while math.prod(shape[start:stop]) < extent:
            stop += 1
        if math.prod(shape[start:stop]) != extent:
            return NotImplemented
        parts = index[start:stop]
        result.append(combine(parts, row_major_strides(shape[start:stop])) if parts else ZERO)
        start = stop
    return tuple(result)


def _one_reshape(simplifier: Simplifier, x: Array, shape: Shape) -> Array | None:
    made = simplifier.made_by(reshape, x)
    return p.reshape_to(made.operands[0], shape) if made else None


reshape: Operation = view(
    "reshape",
    _reshape_shape,
    lambda size, shape: {"shape": (size, *shape)},
    evaluate=lambda x, shape: x.reshape(shape),
    transpose=lambda ct, x, shape: (reshape(ct, shape=x.shape),),
    masked_transpose=masks.all_moved,
    lower=_reshape_index,
    samples=lambda rng: [
        sample(rng.normal(size=(6, 10)), shape=shape)
        for shape in [(60,), (2, 3, 1, 10), (4, 15), (1, 6, 5, 2)]
    ],
    may_merge_axes=True,
    simplify=_one_reshape,
    onnx="Reshape",
)


def _transpose_shape(x: ArrayType, axes: Axes) -> Shape:
    require(sorted(axes) == list(range(x.ndim)), "transpose", f"the axes {axes}", x)
    return tuple(x.shape[axis] for axis in axes)


def inverse_permutation(axes: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


def _transpose_back(ct: Array, x: ArrayType, axes: Axes) -> tuple[Array]:
    return (transpose(ct, axes=inverse_permutation(axes)),)


def _one_transpose(simplifier: Simplifier, x: Array, axes: Axes) -> Array | None:
    made = simplifier.made_by(transpose, x)
    return p.permute(made.operands[0], [made.params["axes"][k] for k in axes]) if made else None


transpose: Operation = view(
    "transpose",
    _transpose_shape,
    lambda size, axes: {"axes": (0, *shifted(axes))},
    evaluate=lambda x, axes: x.transpose(axes),
    transpose=_transpose_back,
    masked_transpose=masks.all_moved,
    lower=lambda index, source, axes: tuple(index[k] for k in inverse_permutation(axes)),
    samples=lambda rng: [
        sample(rng.normal(size=(19, 21)), axes=(1, 0)),
        sample(rng.normal(size=(2, 3, 7)), axes=(2, 0, 1)),
    ],
    simplify=_one_transpose,
    onnx="Transpose",
)
