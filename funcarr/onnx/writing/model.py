"""`to_onnx`: tracing a function, and writing its nodes as a model."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from funcarr import primitives as p
from funcarr import pytree
from funcarr.core.errors import error
from funcarr.core.interpret import interpret
from funcarr.core.program import Equation, Program
from funcarr.core.tracer import is_weak
from funcarr.core.types import ArrayType
from funcarr.onnx import domain
from funcarr.onnx.writing.lowering import Lowering, Refusal
from funcarr.onnx.writing.nodes import OPSET
from funcarr.pytree import PyTree
from funcarr.transforms.flags import cut, spread
from funcarr.transforms.prune import prune
from funcarr.transforms.record import as_leaf, positional_names, record

__all__ = ["to_onnx"]

_IR_VERSION = 10


def to_onnx(
    f: Callable[..., PyTree], *example_args: PyTree, portable: bool = True
) -> onnx.ModelProto:
    """A function as an ONNX model, for arguments with the shapes and dtypes of the examples.

    The leaves of the arguments are the model's inputs, and those of the result its outputs. Arrays
    of over 64 elements that `f` closes over are its initializers. Operations that ONNX lacks raise
    `NotImplementedError`, which names them all. With `portable=False` they are written in the
    `funcarr` domain, which only `from_onnx` reads.

    >>> import funcarr, funcarr.numpy as np
    >>> model = funcarr.onnx.to_onnx(lambda x: np.reciprocal(np.sin(x)), np.ones(3))
    >>> [node.op_type for node in model.graph.node]
    ['Sin', 'Reciprocal']
    """
    leaves, structure = pytree.flatten(example_args)
    types = [as_leaf(x, "an example given to `to_onnx` is").type for x in leaves]
    flat = lambda *xs: f(*structure.unflatten(xs))
    traced = record("to_onnx", flat, types, map(is_weak, leaves), is_kept=True)  # rules show
    if not traced.program.outputs:
        raise error(ValueError, "the function given to `to_onnx` returned no arrays")
    source, lowering = prune(traced.program), Lowering(portable, set())
    program = lowering.program(lambda *xs: interpret(source, xs), source.input_types)
    if lowering.refused:
        raise error(NotImplementedError, _refusal(lowering.refused))

    writer = _Writer()
    inputs = list(map(writer.name, _input_names(f, example_args)))
    weights = [writer.name("weight") for _ in traced.captured]
    graph = writer.graph(program, inputs, weights, "output")
    for name, x in zip(weights, traced.captured):
        graph.initializer.add().CopyFrom(numpy_helper.from_array(np.asarray(x), name))
    opsets = [helper.make_opsetid(name, version) for name, version in writer.opsets.items()]
    return helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="funcarr"
    )


def _refusal(refused: set[Refusal]) -> str:
    unstorable = sorted(x.what for x in refused if not x.is_storable)
    advice = "Pass `portable=False` for a model that only `funcarr.onnx.from_onnx` reads."
    if unstorable:
        advice = f"No model can hold {', '.join(unstorable)}: it calls code outside the model."
    return f"ONNX has no operator for: {', '.join(sorted({x.what for x in refused}))}. {advice}"


def _input_names(f: Callable[..., object], args: Sequence[PyTree]) -> Iterator[str]:
    """Each leaf's parameter and path, such as `params_w`."""
    names = positional_names(f)
    for name, tree in zip(itertools.chain(names, itertools.repeat("input")), args):
        for path in pytree.leaf_paths(pytree.flatten(tree)[1], name):
            yield re.sub(r"\W+", "_", path).rstrip("_") or "input"


def _declared(names: Iterable[str], types: Iterable[ArrayType]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(t.dtype), t.shape)
        for name, t in zip(names, types)
    ]


class _Writer:
    """Writes graphs, with names that are unique across a model."""

    def __init__(self) -> None:
        self.opsets = {"": OPSET}
        self._taken: set[str] = set()
        self._counts: dict[str, Iterator[int]] = {}

    def name(self, stem: str) -> str:
        name, count = stem, self._counts.setdefault(stem, itertools.count(1))
        while name in self._taken:
            name = f"{stem}_{next(count)}"
        self._taken.add(name)
        return name

    def graph(
        self, program: Program, inputs: Sequence[str], shared: Sequence[str], stem: str
    ) -> onnx.GraphProto:
        """`shared` names the program's last inputs, which the graph does not declare."""
        names = dict(zip(program.inputs, [*inputs, *shared], strict=True))
        outputs = [self.name(stem) for _ in program.outputs]
        for var, name in zip(program.outputs, outputs):
            names.setdefault(var, name)
        written = []
        for equation in program.equations:
            names.update({v: self.name("v") for v in equation.outputs if v not in names})
            ends = [[names[v] for v in group] for group in (equation.inputs, equation.outputs)]
            written.append(self._node(equation, *ends))
        for var, name in zip(program.outputs, outputs):
            if names[var] != name:
                written.append(helper.make_node("Identity", [names[var]], [name]))
        declared = _declared(inputs, program.input_types), _declared(outputs, program.output_types)
        return helper.make_graph(written, self.name("graph"), *declared)

    def _node(self, equation: Equation, operands: list[str], outputs: list[str]) -> onnx.NodeProto:
        fields = dict(equation.params)
        if equation.primitive is p.constant:
            value = numpy_helper.from_array(fields["value"].value)
            return helper.make_node("Constant", [], outputs, value=value)
        op, given, _ = map(fields.pop, ("op", "given", "results"))
        inputs = spread(operands, given, itertools.repeat(""))
        own, shared = cut(inputs, len(inputs) - fields.pop("shared", 0))
        for key, body in fields.items():
            if isinstance(body, Program):
                declared = [self.name("v") for _ in range(len(body.inputs) - len(shared))]
                fields[key] = self.graph(body, declared, shared, "v")
        if "name" in fields:
            fields["name"] = self.name(fields["name"])
        if "domain" in fields:
            self.opsets[domain.DOMAIN] = domain.VERSION
        return helper.make_node(op, own, outputs, **fields)
