"""Turning a model's messages into graphs, while noting all that is not supported."""

import functools
import graphlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TensorProto, helper

from funcarr import numpy as fnp
from funcarr.core.array import Array
from funcarr.core.types import ArrayType
from funcarr.onnx import domain
from funcarr.onnx.reading.graphs import Graph, Node
from funcarr.onnx.reading.importer import Fixed, Importer, Static, signature_of, with_static_inputs
from funcarr.onnx.reading.operators import DEFINED_BY_ONNX, IMPORTERS
from funcarr.onnx.reading.stores import Store
from funcarr.onnx.reading.tensors import NARROW, SUPPORTED_TYPES, read_tensor

__all__ = ["Parser", "all_nodes", "opsets"]

_STANDARD = ("", "ai.onnx")
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
# The input whose type is the result's, and the attribute that says the same.
_TYPED_BY = {"CastLike": (1, "to"), "QuantizeLinear": (2, "output_dtype")}
_MOST_INLINED_NODES = 1_000_000


def opsets(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    """The version of each domain. The standard one is ''."""
    return {"" if x.domain in _STANDARD else x.domain: x.version for x in imports}


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, and those of their subgraphs."""
    for node in nodes:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g.node)


def _key(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


class Parser:
    """Reads graphs. `missing` collects the operators, attributes and types that funcarr lacks."""

    def __init__(self, store: Store | None, functions: Iterable[FunctionProto] = ()) -> None:
        self.store, self.missing = store, set[str]()
        self._functions = {(f.domain, f.name, f.overload): f for f in functions}
        self._narrow: dict[str, int] = {}  # arrays cannot tell these types, as they are held wider

    def require_finite_calls(self, graph: GraphProto) -> None:
        """Refuse functions that call themselves, or that multiply into a huge graph."""
        calls = {k: list(map(_key, all_nodes(f.node))) for k, f in self._functions.items()}
        sizes: dict[tuple[str, str, str], int] = {}
        try:
            for key in graphlib.TopologicalSorter(calls).static_order():
                sizes[key] = 1 + sum(sizes[callee] for callee in calls.get(key, ()))
        except graphlib.CycleError:
            raise ValueError("its functions call each other in a circle") from None
        if sum(sizes.get(_key(n), 1) - 1 for n in all_nodes(graph.node)) > _MOST_INLINED_NODES:
            raise ValueError(f"its functions expand to over {_MOST_INLINED_NODES:,} nodes")

    def graph(self, proto: GraphProto, opset: int) -> Graph:
        if proto.sparse_initializer:
            self.missing.add("sparse tensors")
        for value in (*proto.input, *proto.output):
            if (kind := value.type.WhichOneof("value")) not in ("tensor_type", None):
                self.missing.add(f"values of {kind.replace('_', ' ')}")
            self._note_type(value.type.tensor_type.elem_type, value.name)
        constants = {t.name: self._tensor(t, t.name) for t in proto.initializer}
        inputs = tuple(x.name for x in proto.input if x.name not in constants)
        nodes = tuple(self._node(node, opset) for node in proto.node)
        return Graph(inputs, constants, nodes, tuple(x.name for x in proto.output))

    def _note_type(self, code: int, name: str) -> bool:
        """Note the element type of a named value, and say whether it is supported."""
        if code in NARROW:
            self._narrow[name] = code
        if code and code not in SUPPORTED_TYPES:
            is_named = code in TensorProto.DataType.values()
            self.missing.add(f"the type {TensorProto.DataType.Name(code) if is_named else code}")
        return not code or code in SUPPORTED_TYPES

    def _tensor(self, tensor: TensorProto, name: str) -> Array:
        if not self._note_type(tensor.data_type, name):
            return fnp.zeros(())  # never used, as the model is refused
        return read_tensor(tensor, self.store)

    def _attribute(self, attribute: AttributeProto, node: NodeProto, opset: int) -> Any:
        value = helper.get_attribute_value(attribute)
        if attribute.name in _TYPE_ATTRIBUTES and attribute.type == AttributeProto.INT:
            self._note_type(value, node.output[0])
        match attribute.type:
            case AttributeProto.GRAPH:
                return self.graph(value, opset)
            case AttributeProto.TENSOR:
                return self._tensor(value, node.output[0])
            case AttributeProto.STRING:
                return value.decode()
            case AttributeProto.STRINGS:
                return [text.decode() for text in value]
        return value

    def _node(self, proto: NodeProto, opset: int) -> Node:
        op, inputs = proto.op_type, list(proto.input)
        if not proto.output:
            raise ValueError(f"a {op} node has no outputs")
        while inputs and not inputs[-1]:
            inputs.pop()
        attributes = {a.name: self._attribute(a, proto, opset) for a in proto.attribute}
        # An unsupported node is left without a function, as its model is refused.
        node = Node(op, proto.name, NotImplemented, tuple(inputs), {}, tuple(proto.output))
        if _key(proto) in self._functions:
            function = self._functions[_key(proto)]
            body = self._inlined(function, proto, opsets(function.opset_import).get("", opset))
            needed = {name for inner in body.nodes for name in inner.known}
            known = tuple(name for name, own in zip(inputs, body.inputs) if own in needed)
            return node._replace(function=lambda *xs: body.run(xs, {}), known=known)
        if proto.domain == domain.DOMAIN and op in domain.storable():
            return node._replace(function=domain.decode(op, attributes.get("params", "{}")))
        if proto.domain in _STANDARD and op in DEFINED_BY_ONNX:
            return node._replace(function=self._defined_by_onnx(proto, opset))
        if proto.domain in _STANDARD and op in IMPORTERS:
            if op == "Identity" and proto.doc_string in domain.MARKS:
                return node._replace(function=domain.MARKS[proto.doc_string])
            return self._imported(node, attributes, opset)
        prefix = "" if proto.domain in _STANDARD else f"{proto.domain}."
        self.missing.add(f"{prefix}{op}")
        return node

    def _imported(self, node: Node, attributes: dict[str, object], opset: int) -> Node:
        importer = IMPORTERS[node.op]
        signature = signature_of(importer)
        if node.op == "Scan" and opset < 9:
            self.missing.add("Scan before opset 9")
            return node
        if unknown := attributes.keys() - signature.parameters.keys():
            self.missing.update(f"{node.op} with the attribute {name}" for name in unknown)
            return node
        context = {"opset": opset, "outputs": len(node.outputs)}
        attributes |= {key: value for key, value in context.items() if key in signature.parameters}
        position, attribute = _TYPED_BY.get(node.op, (len(node.inputs), ""))
        if position < len(node.inputs) and node.inputs[position] in self._narrow:
            attributes[attribute] = self._narrow[node.inputs[position]]
        try:
            signature.bind(*node.inputs, **attributes)
        except TypeError as problem:
            raise ValueError(f"the {node.op} node {node.name!r} is malformed: {problem}") from None
        declared = zip(node.inputs, signature.parameters.values())
        known = tuple(name for name, x in declared if x.annotation in (Static, Fixed))
        function = with_static_inputs(importer)
        return node._replace(function=function, attributes=attributes, known=known)

    def _inlined(
        self,
        function: FunctionProto,
        call: NodeProto,
        opset: int,
        defaults: Iterable[AttributeProto] = (),
    ) -> Graph:
        """A function's body, with the call's attributes filled in and absent inputs left out."""
        given = {a.name: a for a in (*defaults, *function.attribute_proto, *call.attribute)}
        present = {own for own, name in zip(function.input, call.input) if name}
        absent = set(function.input) - present
        body = GraphProto(node=function.node)
        for node in all_nodes(body.node):
            node.input[:] = ["" if name in absent else name for name in node.input]
            for attribute in list(node.attribute):
                name, reference = attribute.name, attribute.ref_attr_name
                if reference in given:
                    attribute.CopyFrom(given[reference])
                    attribute.name = name
                elif reference:
                    node.attribute.remove(attribute)
        nodes = tuple(self._node(node, opset) for node in body.node)
        # An output that the call does not ask for need not be defined; any other stands in.
        wanted = [
            own if name else function.output[0] for own, name in zip(function.output, call.output)
        ]
        return Graph(tuple(function.input), {}, nodes, tuple(wanted))

    def _defined_by_onnx(self, call: NodeProto, opset: int) -> Importer:
        """An operator that the standard defines by others, in a way that may depend on types."""
        schema = onnx.defs.get_schema(call.op_type, opset)
        call = NodeProto.FromString(call.SerializeToString())  # frees the model that it is part of
        defaults = [a.default_value for a in schema.attributes.values() if a.default_value.name]
        self.missing.update(
            f"{call.op_type} with the attribute {a.name}"
            for a in call.attribute
            if a.name not in schema.attributes
        )

        @functools.lru_cache(64)
        def body(*types: ArrayType | None) -> Graph:
            parser, function = Parser(None), _definition(schema, call, opset, types)
            graph = parser._inlined(function, call, opsets(function.opset_import)[""], defaults)
            if parser.missing:
                raise NotImplementedError(f"funcarr lacks {', '.join(sorted(parser.missing))}")
            return graph

        return lambda *xs: body(*(None if x is None else x.type for x in xs)).run(xs, {})


def _definition(schema: Any, call: NodeProto, opset: int, types: Sequence[ArrayType | None]) -> Any:
    if not schema.has_context_dependent_function:
        return schema.function_body
    versions = schema.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= opset), default=min(versions))
    protos = [
        helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(t.dtype), t.shape)
        if t
        else onnx.TypeProto()
        for t in [*types, *[None] * (len(call.input) - len(types))]
    ]
    return FunctionProto.FromString(
        schema.get_context_dependent_function_with_opset_version(
            version, call.SerializeToString(), [proto.SerializeToString() for proto in protos]
        )
    )
