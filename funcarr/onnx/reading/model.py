"""`from_onnx`: opening and checking a model, and the function that it becomes."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.types import Shape, is_inexact, kind_of
from funcarr.onnx import domain
from funcarr.onnx.reading.graphs import Graph
from funcarr.onnx.reading.importer import folded
from funcarr.onnx.reading.parsing import Parser, all_nodes, opsets
from funcarr.onnx.reading.stores import Store
from funcarr.onnx.reading.tensors import NARROW, held_dtype

__all__ = ["from_onnx"]

_NEWEST = {"": 29, domain.DOMAIN: domain.VERSION}
_LARGEST_FILE = 2**31  # protobuf's limit; larger models keep their weights in other files
_KIND_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


def from_onnx(
    model_or_path: onnx.ModelProto | str | os.PathLike[str],
) -> tuple[Callable[..., tuple[Array, ...]], dict[str, Array]]:
    """A model as `(function, params)`. `function(params, *inputs)` gives a tuple of its outputs.

    `params` holds the floating-point weights by name. The function can be differentiated, batched
    and compiled. A damaged file raises `ValueError`. A model that needs more than
    `SUPPORTED_OPERATORS` raises `NotImplementedError`, which lists all that is missing.

    >>> import funcarr, funcarr.numpy as np
    >>> function, params = funcarr.onnx.from_onnx(funcarr.onnx.to_onnx(np.square, 1.0))
    >>> funcarr.grad(lambda x: function(params, x)[0])(3.0)
    Array(6., dtype=float64)
    """
    if not isinstance(model_or_path, onnx.ModelProto | str | os.PathLike):
        kind = type(model_or_path).__name__
        raise error(TypeError, f"`from_onnx` takes a ModelProto or a path, not a {kind}")
    path = None if isinstance(model_or_path, onnx.ModelProto) else Path(model_or_path)
    label = "the model" if path is None else repr(str(path))
    try:
        model: Any = model_or_path if path is None else _load(path)
        parser = Parser(Store.of(path) if path else None, model.functions)
        graph = _parse(model, parser)
    except (
        DecodeError, KeyError, RecursionError, TypeError, ValueError,
        onnx.checker.ValidationError, onnx.defs.SchemaError,
    ) as problem:  # fmt: skip
        raise error(ValueError, f"cannot read {label} as ONNX: {problem}") from None
    if parser.missing:
        listed = ", ".join(sorted(parser.missing))
        raise error(NotImplementedError, f"{label} needs what funcarr does not support: {listed}")

    settings = graph.known.union(t.name for t in model.graph.initializer if t.data_type in NARROW)
    params = {k: x for k, x in graph.constants.items() if is_inexact(x.dtype) and k not in settings}
    constants = {k: x for k, x in graph.constants.items() if k not in params}
    inputs = [_Input.of(x) for x in model.graph.input if x.name in graph.inputs]
    weights = [_Input.like(name, x) for name, x in params.items()]
    return _Function(replace(graph, constants=constants), inputs, weights), params


def _load(path: Path) -> onnx.ModelProto:
    if path.stat().st_size > _LARGEST_FILE or not path.is_file():
        raise ValueError("it is not a plain file of at most 2 GiB")
    try:
        return onnx.load(path, "protobuf", load_external_data=False)
    except DecodeError:
        raise ValueError("it is truncated, damaged or in another format") from None


def _parse(model: onnx.ModelProto, parser: Parser) -> Graph:
    versions = opsets(model.opset_import)
    if not (model.graph.output and versions):
        raise ValueError("it has no outputs or no opset, so it is truncated or in another format")
    for name, newest in _NEWEST.items():
        if versions.get(name, 0) > newest:
            raise ValueError(
                f"it has version {versions[name]} of the {name or 'standard'} opset, which is "
                f"newer than {newest}; upgrade funcarr"
            )
    domains = (node.domain for node in all_nodes(model.graph.node))
    if domain.DOMAIN not in versions and domain.DOMAIN in domains:
        raise ValueError("its funcarr nodes have no version, so it is truncated")
    parser.require_finite_calls(model.graph)
    graph = parser.graph(model.graph, versions.get("", _NEWEST[""]))
    if graph.free and not parser.missing:
        raise ValueError(f"it uses {sorted(graph.free)[:10]} before defining them")
    return graph


class _Input(NamedTuple):
    """A declared input. The code 0, a shape of None and an extent that is a name suit anything."""

    name: str
    code: int
    shape: tuple[int | str, ...] | None

    @staticmethod
    def of(value: onnx.ValueInfoProto) -> "_Input":
        tensor = value.type.tensor_type
        shape = tuple(
            d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in tensor.shape.dim
        )
        return _Input(value.name, tensor.elem_type, shape if tensor.HasField("shape") else None)

    @staticmethod
    def like(name: str, x: Array) -> "_Input":
        return _Input(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)

    def _fits(self, shape: Shape) -> bool:
        if self.shape is None:
            return True
        extents_fit = all(isinstance(want, str) or want == n for want, n in zip(self.shape, shape))
        return len(self.shape) == len(shape) and extents_fit

    def accept(self, value: ArrayLike) -> Array:
        """The value in the declared dtype."""
        if self.code in NARROW and not isinstance(value, Array):
            value = np.asarray(value, NARROW[self.code])
        x = as_array(value)
        if not self._fits(x.shape):
            raise error(ValueError, f"{self.name!r} must have shape {self.shape}, not {x.shape}")
        dtype = held_dtype(self.code) if self.code else x.dtype
        if x.size and _KIND_RANKS[kind_of(x.dtype)] > _KIND_RANKS[kind_of(dtype)]:
            raise error(TypeError, f"{self.name!r} must have dtype {dtype}, not {x.dtype}")
        return folded(p.cast_number, x, dtype)


class _Function:
    """An ONNX model, called as `function(params, *inputs)`."""

    def __init__(self, graph: Graph, inputs: list[_Input], weights: list[_Input]) -> None:
        self._graph, self._inputs, self._weights = graph, inputs, weights
        self.input_names, self.output_names = graph.inputs, graph.outputs

    def __call__(self, params: Mapping[str, ArrayLike], *inputs: ArrayLike) -> tuple[Array, ...]:
        if not isinstance(params, Mapping) or len(inputs) != len(self._inputs):
            raise error(TypeError, f"the model takes its dict of params, then {self.input_names}")
        if wrong := params.keys() ^ {weight.name for weight in self._weights}:
            raise error(ValueError, f"params differ from the model's in {sorted(wrong)[:10]}")
        weights = {weight.name: weight.accept(params[weight.name]) for weight in self._weights}
        arrays = [declared.accept(x) for declared, x in zip(self._inputs, inputs)]
        return tuple(self._graph.run(arrays, weights))
