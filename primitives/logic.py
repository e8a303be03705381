"""Comparisons, operations on bits, and selection."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Sample, Samples, sample
from funcarr.core.types import BOOL, ArrayType, DType, NDArray
from funcarr.primitives import rules
from funcarr.primitives.elementwise import elementwise, mixed_elementwise
from funcarr.primitives.kinds import PositionOp, ScalarCode
from funcarr.primitives.rewrites import Simplifier, chosen_writes, dropping_neutral
from funcarr.primitives.rules import Operation, Tangents, random_array
from funcarr.scalar import arithmetic, formats

__all__ = [
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "equal", "gate", "less",
    "less_equal", "not_equal", "select", "shift_left", "shift_right",
]  # fmt: skip


def _comparison(
    name: str, lower: ScalarCode, onnx: str | None, kinds: str, op: PositionOp | None = None,
    portable: Callable[..., Array] | None = None,
) -> Operation:  # fmt: skip
    return elementwise(
        name, getattr(np, name), lower, None, None,
        kinds=kinds, dtype=lambda _: BOOL, lowers_complex=True, is_exact=True, onnx=onnx,
        on_positions=op, portable=portable,
    )  # fmt: skip


equal = _comparison("equal", formats.equal, "Equal", "biufc", "equal")
not_equal = _comparison(
    "not_equal", lambda x, y: ~formats.equal(x, y), None, "biufc", portable=lambda x, y: ~(x == y)
)
less = _comparison("less", operator.lt, "Less", "biuf", "less")
less_equal = _comparison("less_equal", operator.le, "LessOrEqual", "biuf", "less_equal")

# fmt: off
bitwise_and = elementwise(
    "bitwise_and", np.bitwise_and, operator.and_, arity=2, kinds="biu", onnx="BitwiseAnd",
    simplify=dropping_neutral(True, "b"))
bitwise_or = elementwise(
    "bitwise_or", np.bitwise_or, operator.or_, arity=2, kinds="biu", onnx="BitwiseOr",
    simplify=dropping_neutral(False, "b"))
bitwise_xor = elementwise(
    "bitwise_xor", np.bitwise_xor, operator.xor, arity=2, kinds="biu", onnx="BitwiseXor")
bitwise_not = elementwise(
    "bitwise_not", np.invert, operator.invert, arity=1, kinds="biu", onnx="BitwiseNot")
shift_left = elementwise("shift_left", np.left_shift, arithmetic.shift_left, arity=2, kinds="iu")
shift_right = elementwise(
    "shift_right", np.right_shift, arithmetic.shift_right, arity=2, kinds="iu")
# fmt: on


def _selected_dtype(condition: ArrayType, *choices: ArrayType) -> DType:
    rules.require_dtype("select", "b", condition)
    rules.require_dtype("select", "biufc", *choices)
    return choices[0].dtype


def _select_jvp(operands: Sequence[Array], tangents: Tangents) -> tuple[Array, Array]:
    choices = [p.like(0, x) if t is None else t for x, t in zip(operands[1:], tangents[1:])]
    return select(*operands), select(operands[0], *choices)


def _known_choice(simplifier: Simplifier, condition: Array, x: Array, *y: Array) -> Array | None:
    known = simplifier.number(condition)
    return None if known is None else x if known else y[0] if y else p.like(0, x)


def _simpler_choice(simplifier: Simplifier, condition: Array, x: Array, y: Array) -> Array | None:
    known = x if x is y else _known_choice(simplifier, condition, x, y)
    return chosen_writes(simplifier, condition, x, y) if known is None else known


def _selection_samples(choices: int) -> Samples:
    def samples(rng: np.random.Generator) -> list[Sample]:
        return [
            sample(random_array(rng, shape, bool), *random_array(rng, (choices, 37), dtype))
            for dtype in rules.sample_dtypes("bifc")
            for shape in [(), (37,)]
        ]

    return samples


select: Operation = mixed_elementwise(
    "select",
    _selected_dtype,
    np.where,
    formats.choose,
    joint_jvp=_select_jvp,
    transpose=lambda ct, condition, *_: (None, gate(condition, ct), gate(~condition, ct)),
    masked_transpose=lambda _, ct, condition, *xs: (
        None,
        ct.where(condition),
        ct.where(~condition),
    ),
    simplify=_simpler_choice,
    is_sum=True,
    is_exact=True,
    samples=_selection_samples(2),
    onnx="Where",
)
"""`where(condition, x, y)`. In reverse mode, the side that is not selected is masked."""


def _gate(condition: NDArray, x: NDArray) -> Any:
    return np.where(condition, x, x.dtype.type(0))


gate: Operation = mixed_elementwise(
    "gate",
    _selected_dtype,
    _gate,
    lambda condition, x: formats.choose(condition, x, formats.number(0, x.dtype)),
    jvp=(None, lambda t, out, condition, x: gate(condition, t)),
    transpose=lambda ct, condition, x: (None, gate(condition, ct)),
    simplify=_known_choice,
    is_exact=True,
    samples=_selection_samples(1),
    portable=lambda condition, x: select(condition, x, p.like(0, x)),
)
"""`where(condition, x, 0)` as a slope of 1 or 0. It starts no mask, so it costs nothing later."""
