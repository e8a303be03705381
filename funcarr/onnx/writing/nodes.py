"""ONNX operators as equations, so that exporting is tracing."""

from collections.abc import Iterable, Sequence
from typing import NoReturn

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.primitive import Primitive
from funcarr.core.types import INT64, ArrayType, DType, Shape
from funcarr.primitives import kinds

__all__ = ["OPSET", "Unexportable", "integers", "node", "nodes", "operator", "runs", "widened"]

OPSET = 21

# The dtypes, by NumPy's letters, that the standard allows and onnxruntime has a kernel for.
_INTEGERS = "bhilBHIL"
_DTYPES = {
    name: letters
    for letters, names in {
        "f": "Acos Acosh Asin Asinh Atan Atanh Cosh Erf Sinh Softplus Tan",
        "fd": "Ceil Cos DFT Exp Floor Log Pow Reciprocal Round Sigmoid Sin Sqrt Tanh",
        "fdi": "Relu",
        "fdil": "CumSum MatMul ReduceMax ReduceMin ReduceProd ReduceSum TopK",
        "fdilB": "Where",
        "fdbhil": "Neg",
        "fdilbBIL": "Clip Max Min Pad",
        "fd" + _INTEGERS: "Abs Add Div Less LessOrEqual Mod Mul ScatterElements Sign Sub",
        "fd?" + _INTEGERS: "Equal",
        "efd?" + _INTEGERS: "Expand",
        _INTEGERS: "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor",
        "BIL": "BitShift",
        "?": "And Not Or Xor",
    }.items()
    for name in names.split()
}
_IGNORE_SIGN = {"CumSum", "MatMul", "Neg", "ReduceProd", "ReduceSum", "Where"}


class Unexportable(Exception):
    """Standard ONNX cannot say this. The argument, if there is one, is the dtype at fault."""


def _only_written(*_: object, **__: object) -> NoReturn:
    raise AssertionError("an ONNX operator is written to a model, and never run or transformed")


operator: Primitive[list[Array]] = kinds.Library(
    "onnx_operator",
    type_rule=lambda *_, results, **__: results,
    evaluate=_only_written,
    batch=_only_written,
    multiple_results=True,
    samples=lambda rng: [],
)
"""A node. Its last `shared` operands are not inputs: they are the last inputs of its subgraphs."""


def nodes(
    op: str, types: Iterable[ArrayType], *inputs: Array | None, **attributes: object
) -> list[Array]:
    """Record a node with results of these types. An input that is left out is None."""
    given = tuple(x is not None for x in inputs)
    operands = [x for x in inputs if x is not None]
    return operator(*operands, op=op, results=tuple(types), given=given, **attributes)


def runs(op: str, dtype: DType) -> bool:
    """Whether the operator takes this dtype as it is."""
    return op not in _DTYPES or any(dtype == np.dtype(letter) for letter in _DTYPES[op])


def widened(op: str, dtype: DType) -> DType:
    """A dtype that the operator takes, and that holds every value of this one."""
    if runs(op, dtype):
        return dtype
    if dtype == np.uint64 and op in _IGNORE_SIGN:
        return INT64
    wider: str = {"f": "f", "V": "f", "u": "Il"}.get(dtype.kind, "l")
    for letter in wider:
        if np.can_cast(dtype, letter) and runs(op, np.dtype(letter)):
            return np.dtype(letter)
    raise Unexportable(dtype)


def node(
    op: str, shape: Shape, *inputs: Array, data: Sequence[int] = (0,), **attributes: object
) -> Array:
    """Record a node whose result has the dtype of the inputs at `data`, widened if need be."""
    dtype = inputs[data[0]].dtype
    wide = widened(op, dtype)
    operands = [p.cast(x, wide) if k in data else x for k, x in enumerate(inputs)]
    return p.cast(nodes(op, [ArrayType(shape, wide)], *operands, **attributes)[0], dtype)


def integers(values: ArrayLike) -> Array:
    return from_numpy(values, INT64)
