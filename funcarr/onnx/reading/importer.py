"""What an importer is: a function whose signature describes an ONNX operator.

Inputs arrive by position, and attributes by name, so one parameter serves an attribute that a later
opset made an input. An attribute that the signature lacks is refused when the model is read. The
keywords `opset` and `outputs`, if it has them, are the model's opset and the node's output count.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np

from funcarr.core.array import Array
from funcarr.core.modes import outside_traces
from funcarr.core.tracer import Tracer
from funcarr.core.types import T

__all__ = [
    "Fixed", "Floats", "Importer", "Ints", "Static", "folded", "one", "signature_of",
    "with_static_inputs",
]  # fmt: skip

Importer: TypeAlias = Callable[..., Any]

Ints: TypeAlias = Sequence[int] | None
Floats: TypeAlias = Sequence[float] | None

Static: TypeAlias = Annotated[Any, "static"]
"""An input that decides a shape. The importer gets Python numbers."""

Fixed: TypeAlias = Annotated[Any, "fixed"]
"""An input that is a setting and no weight, so that an initializer for it is not a parameter."""


def one(value: object) -> Any:
    """The number in a static scalar, which some models give an axis."""
    return np.asarray(value).item()


def folded(function: Callable[..., T], *operands: object, **attributes: object) -> T:
    """The function's result, computed at once unless an operand is traced."""
    if any(isinstance(x, Tracer) for x in operands):
        return function(*operands, **attributes)
    with outside_traces():
        return function(*operands, **attributes)


@functools.cache
def signature_of(importer: Importer) -> inspect.Signature:
    return inspect.signature(importer)


@functools.cache
def with_static_inputs(importer: Importer) -> Importer:
    """The importer, taking arrays for its static inputs too."""
    declared = enumerate(signature_of(importer).parameters.values())
    static = {k: f"ONNX's `{x.name}` input" for k, x in declared if x.annotation is Static}

    def function(*operands: Array | None, **attributes: object) -> object:
        values = [
            x.concrete(static[k]).tolist() if k in static and x is not None else x
            for k, x in enumerate(operands)
        ]
        return importer(*values, **attributes)

    return function if static else importer
