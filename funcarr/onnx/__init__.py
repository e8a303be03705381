"""Functions as ONNX models, and ONNX models as functions."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError(
        "funcarr.onnx needs the onnx package: pip install 'funcarr[onnx]'", name="onnx"
    )

from funcarr.onnx.reading.model import from_onnx
from funcarr.onnx.reading.operators import SUPPORTED_OPERATORS
from funcarr.onnx.writing.model import to_onnx

__all__ = ["SUPPORTED_OPERATORS", "from_onnx", "to_onnx"]
