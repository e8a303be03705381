"""The product of two arrays, summed over the axes that they share and the result lacks.

`left` and `right` label each operand's axes. A label of 0 or more is an axis of the result. A
negative label is summed over, and both operands have it.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, sample
from funcarr.core.types import FLOAT32, ArrayType, Axes, NDArray, Shape
from funcarr.primitives import kinds, masks, rules
from funcarr.primitives.rewrites import SMALL, Simplifier
from funcarr.primitives.rules import Operation
from funcarr.primitives.views import inverse_permutation
from funcarr.scalar import formats

__all__ = ["contract", "contract_labelled", "label_extents"]

Labels = Sequence[Hashable]

_STRETCH = 1 << 13


def contract_labelled(x: Array, left: Labels, y: Array, right: Labels, result: Labels) -> Array:
    """`contract`, with any labels: `contract_labelled(a, "ik", b, "kj", "ij")`."""
    summed = [label for label in left if label not in result]
    number = {label: k for k, label in enumerate([*summed[::-1], *result], -len(summed))}
    return contract(x, y, left=tuple(map(number.get, left)), right=tuple(map(number.get, right)))


def label_extents(x: Shape, y: Shape, left: Axes, right: Axes) -> dict[int, int]:
    return dict(zip(left + right, x + y))


def _contracted_type(x: ArrayType, y: ArrayType, left: Axes, right: Axes) -> ArrayType:
    rules.require_dtype("contract", "biufc", x, y)
    extents = label_extents(x.shape, y.shape, left, right)
    fits = all(
        len(set(labels)) == len(labels) and tuple(map(extents.get, labels)) == operand.shape
        for operand, labels in ((x, left), (y, right))
    )
    fits &= min(set(left) ^ set(right), default=0) >= 0
    rules.require(fits, "contract", f"operands that suit the labels {left} and {right}", x, y)
    return x.with_shape(tuple(extents[k] for k in range(max(extents, default=-1) + 1)))


@functools.lru_cache(1024)
def as_matrices(x: Shape, y: Shape, left: Axes, right: Axes) -> tuple[Any, ...]:
    """The permutations and shapes that make a contraction one batched matrix product."""
    extents = label_extents(x, y, left, right)
    batch = sorted(k for k in left if k in right and k >= 0)
    summed = [k for k in left if k < 0]
    rows, columns = [k for k in left if k not in right], [k for k in right if k not in left]

    def folded(labels: Axes, first: list[int], second: list[int]) -> tuple[Axes, Shape]:
        sizes = [math.prod(extents[k] for k in group) for group in (first, second)]
        return tuple(map(labels.index, batch + first + second)), (
            *(extents[k] for k in batch),
            *sizes,
        )

    order = batch + rows + columns
    result = tuple(extents[k] for k in order), inverse_permutation(order)
    return *folded(left, rows, summed), *folded(right, summed, columns), *result


def _in_stretches(a: NDArray, b: NDArray) -> Any:
    """With a vector, BLAS keeps one running sum, in which single precision would lose digits."""
    count = a.shape[-1] // _STRETCH
    end = count * _STRETCH
    rows = a[..., :end].reshape(*a.shape[:-1], count, _STRETCH).swapaxes(-2, -3)
    columns = b[..., :end, :].reshape(*b.shape[:-2], count, _STRETCH, b.shape[-1])
    return (rows @ columns).sum(-3, np.result_type(a, float)) + a[..., end:] @ b[..., end:, :]


def _contract(x: NDArray, y: NDArray, left: Axes, right: Axes) -> Any:
    x_axes, x_shape, y_axes, y_shape, shape, axes = as_matrices(x.shape, y.shape, left, right)
    a, b = x.transpose(x_axes).reshape(x_shape), y.transpose(y_axes).reshape(y_shape)
    if 0 in a.strides or 0 in b.strides:  # BLAS cannot take a repeated row
        a, b = np.ascontiguousarray(a), np.ascontiguousarray(b)
    is_long = (
        x_shape[-1] > 8 * _STRETCH and x.dtype.char in "fF" and 1 in (x_shape[-2], y_shape[-1])
    )
    product = _in_stretches(a, b) if is_long else a * b if x_shape[-1] == 1 else np.matmul(a, b)
    return product.astype(x.dtype, copy=False).reshape(shape).transpose(axes)


def _contract_transpose(
    ct: Array, x: Any, y: Any, left: Axes, right: Axes
) -> tuple[Array | None, Array | None]:
    if rules.is_linear(x):
        return contract_labelled(ct, range(ct.ndim), y, right, left), None
    return None, contract_labelled(x, left, ct, range(ct.ndim), right)


def _contract_masks(
    transpose: kinds.Transpose, ct: masks.Cotangent, x: Any, y: Any, left: Axes, right: Axes
) -> masks.Cotangents:
    """Whole rows and columns that are masked leave out the other operand's as well."""
    if ct.mask is None:
        return masks.unmasked(transpose(ct.value, x, y, left, right))
    flipped = not rules.is_linear(x)
    mine, other, theirs = (right, x, left) if flipped else (left, y, right)
    summed = [k for k in theirs if k >= 0 and k not in mine]
    varies = any(ct.mask.flags.shape[k] > 1 for k in summed)
    # One flag is applied to the smaller array, which leaves a loop's sums of products plain.
    is_cheaper = ct.mask.flags.size == 1 and other.size < (y if flipped else x).size
    if (varies or is_cheaper) and (used := _mask_for_labels(ct.mask, theirs)):
        other = p.select(used.expanded(other.shape), other, p.like(0, other))
    value = transpose(ct.cleaned(), *((other, y) if flipped else (x, other)), left, right)[flipped]
    assert value is not None
    result = masks.Cotangent(value, _mask_for_labels(ct.mask, mine), clean=is_cheaper)
    return [None, result] if flipped else [result, None]


def _mask_for_labels(mask: masks.Mask, labels: Axes) -> masks.Mask | None:
    """For an operand of a product, which of its elements feed some result that counts."""
    shared = [k for k in labels if k >= 0]
    reduced = mask.any(p.other_axes(mask.flags.ndim, shared))
    if reduced is None:
        return None
    flags = p.permute(reduced.flags, [sorted(shared).index(k) for k in shared])
    shape = tuple(mask.flags.shape[k] if k >= 0 else 1 for k in labels)
    return masks.Mask(p.reshape_to(flags, shape))


def _contract_batch(
    operands: Sequence[Array], batched: list[bool], left: Axes, right: Axes
) -> Array:
    left, right = (
        (0,) * has + tuple(k + (k >= 0) for k in labels)
        for labels, has in zip((left, right), batched)
    )
    return contract(*operands, left=left, right=right)


def _samples(rng: np.random.Generator) -> list[Sample]:
    cases: list[tuple[Shape, Axes, Shape, Axes]] = [
        ((9,), (-1,), (9,), (-1,)),
        ((7, 19), (0, -1), (19,), (-1,)),
        ((7, 9), (0, -1), (9, 19), (-1, 1)),
        ((9, 7), (-1, 0), (19, 9), (1, -1)),
        ((2, 3), (0, -1), (3, 2), (-1, 1)),
        ((5,), (1,), (6,), (0,)),
        ((3, 5, 2, 6), (1, -1, -2, 0), (2, 3, 7, 5), (-2, 1, 2, -1)),
    ]
    return [
        sample(*(rules.random_array(rng, s, dtype) for s in (x, y)), left=left, right=right)
        for dtype in ("f8", "f4", "i8", "c16")
        for x, left, y, right in cases
    ]


def _in_native_products(_: Simplifier, x: Array, y: Array, **labels: Axes) -> Array | None:
    """Large products of complex or 16-bit numbers, as products that the processor has."""
    if min(x.size, y.size) <= SMALL or min(x.ndim, y.ndim) < 2:
        return None
    product = functools.partial(contract, **labels)
    if formats.is_half(x.dtype):
        return p.cast(product(p.cast(x, FLOAT32), p.cast(y, FLOAT32)), x.dtype)
    if x.dtype.kind != "c":
        return None
    (a, b), (c, d) = ((p.real(v), p.imag(v)) for v in (x, y))
    return p.make_complex(product(a, c) - product(b, d), product(a, d) + product(b, c))


contract: Operation = kinds.Contract(
    "contract",
    type_rule=_contracted_type,
    evaluate=_contract,
    batch=_contract_batch,
    jvp=(
        lambda t, out, x, y, **labels: contract(t, y, **labels),
        lambda t, out, x, y, **labels: contract(x, t, **labels),
    ),
    transpose=_contract_transpose,
    masked_transpose=_contract_masks,
    linear_in=(0, 1),
    simplify=_in_native_products,
    samples=_samples,
    costly=True,
    onnx="MatMul",
)
