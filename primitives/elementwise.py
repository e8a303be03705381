"""The elementwise kind. Operands have the result's shape, or are scalars."""

from collections.abc import Callable, Sequence
from typing import Any, Unpack

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Evaluate, Jvp, Sample, sample
from funcarr.core.types import FLOAT32, ArrayType, DType, Shape
from funcarr.primitives import rules
from funcarr.primitives.kinds import Elementwise, Fields, PositionOp, ScalarCode
from funcarr.primitives.rules import Operation
from funcarr.scalar import formats
from funcarr.scalar.expr import Expr


class ElementwiseFields(Fields, total=False):
    is_exact: bool
    on_positions: PositionOp | None
    portable: Callable[..., Array] | None


class Options(ElementwiseFields, total=False):
    """All the keywords of `elementwise`, for functions that pass them on."""

    kinds: str
    arity: int
    dtype: Callable[[DType], DType]
    domain: tuple[float, float]
    lowers_complex: bool


def elementwise(
    name: str,
    evaluate: Evaluate,
    lower: ScalarCode | None,
    *tangents: Jvp | None,
    kinds: str = "fc",
    arity: int | None = None,
    dtype: Callable[[DType], DType] | None = None,
    domain: tuple[float, float] = (-2, 2),
    lowers_complex: bool = False,
    **fields: Unpack[ElementwiseFields],
) -> Operation:
    """Declare an operation whose operands share a dtype, from one JVP formula for each.

    Args:
        kinds: The kinds of dtype that it takes.
        arity: The number of operands, if it has no JVP formulas to count.
        dtype: The result's dtype from the operands', if it differs.
        domain: Where its samples are drawn from.
        lowers_complex: Whether `lower` takes complex numbers.
        fields: The other fields of the `Primitive`.
    """
    count = arity or len(tangents)

    def result_dtype(*types: ArrayType, **_: object) -> DType:
        rules.require(len(types) == count, name, f"{count} operands", *types)
        rules.require_dtype(name, kinds, *types)
        return dtype(types[0].dtype) if dtype else types[0].dtype

    def samples(rng: np.random.Generator) -> list[Sample]:
        layouts: list[list[Shape]] = [[(37,)] * count, [(), *[(2, 3)] * (count - 1)]]
        return [
            sample(*(rules.random_array(rng, shape, code, domain) for shape in shapes))
            for code in rules.sample_dtypes(kinds)
            for shapes in layouts
        ]

    fields.setdefault("samples", samples)
    fields["jvp"] = tangents
    on_formats = lower and _on_every_format(lower, lowers_complex)
    return mixed_elementwise(name, result_dtype, evaluate, on_formats, **fields)


def mixed_elementwise(
    name: str,
    result_dtype: Callable[..., DType],
    evaluate: Evaluate,
    lower: ScalarCode | None,
    **fields: Unpack[ElementwiseFields],
) -> Operation:
    """Declare an operation that checks its own dtypes, and lowers every one that it takes."""

    def type_rule(*types: ArrayType, **params: object) -> ArrayType:
        shapes = {t.shape for t in types} - {()}
        rules.require(len(shapes) <= 1, name, "scalars or operands of one shape", *types)
        return ArrayType(shapes.pop() if shapes else (), result_dtype(*types, **params))

    def batch(operands: Sequence[Array], batched: Sequence[bool], **params: object) -> Array:
        inner = max((x.shape[has:] for x, has in zip(operands, batched)), key=len)
        shape = (rules.batch_size(operands, batched), *inner)

        def align(x: Array, has: bool) -> Array:
            if has:
                return p.broadcast_along(x, shape, range(x.ndim))
            return p.repeat_first(x, shape[0]) if x.ndim else x

        return primitive(*map(align, operands, batched), **params)

    fields["batch"] = batch
    primitive: Operation = Elementwise(
        name,
        type_rule=type_rule,
        evaluate=evaluate,
        lower=lower,
        **fields,
    )
    return primitive


def _on_every_format(lower: ScalarCode, lowers_complex: bool) -> ScalarCode:
    def lowered(*operands: Expr, **params: object) -> Any:
        dtype = operands[0].dtype
        if dtype.kind == "c" and not lowers_complex:
            return NotImplemented
        if not formats.is_half(dtype):
            return lower(*operands, **params)
        result = lower(*(formats.convert(x, FLOAT32) for x in operands), **params)
        is_float = result is not NotImplemented and result.dtype == FLOAT32
        return formats.convert(result, dtype) if is_float else result

    return lowered
