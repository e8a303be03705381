"""An importer for each standard operator, by family."""

from funcarr.onnx.reading.importer import Importer
from funcarr.onnx.reading.operators import (
    casts,
    control,
    elementwise,
    indexing,
    normalization,
    recurrent,
    reductions,
    resizing,
    shapes,
    windows,
)

__all__ = ["DEFINED_BY_ONNX", "IMPORTERS", "SUPPORTED_OPERATORS"]

_FAMILIES = (
    casts, control, elementwise, indexing, normalization, recurrent, reductions, resizing, shapes,
    windows,
)  # fmt: skip

IMPORTERS: dict[str, Importer] = {
    name: importer for family in _FAMILIES for name, importer in family.IMPORTERS.items()
}

DEFINED_BY_ONNX = frozenset({
    "AffineGrid", "Attention", "BlackmanWindow", "CausalConvWithState", "CenterCropPad",
    "DynamicQuantizeLinear", "GeGLU", "GroupedMatMul", "HammingWindow", "HannWindow",
    "LinearAttention", "LogCumSumExp", "NegativeLogLikelihoodLoss", "RMSNormalization",
    "RotaryEmbedding", "SoftmaxCrossEntropyLoss", "SwiGLU",
})  # fmt: skip
"""Operators that run as the functions of other operators which the standard gives for them."""

SUPPORTED_OPERATORS = frozenset({*IMPORTERS, *DEFINED_BY_ONNX})
"""The names of the standard operators that `from_onnx` reads."""
