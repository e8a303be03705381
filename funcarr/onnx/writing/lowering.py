"""Rewriting a program into one whose every equation is an ONNX node or a constant."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.primitive import Primitive, evaluate, result_type
from funcarr.core.program import Params, Program
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import BOOL, FLOAT32, ArrayType, DType, real_dtype
from funcarr.onnx import domain
from funcarr.onnx.writing.arrays import WRITERS
from funcarr.onnx.writing.control import CONTROL
from funcarr.onnx.writing.formulas import formula_of
from funcarr.onnx.writing.nodes import Unexportable, node, nodes, operator, runs, widened
from funcarr.onnx.writing.pairs import Pair, on_pairs
from funcarr.primitives import kinds
from funcarr.scalar.formats import is_half
from funcarr.transforms.prune import prune

__all__ = ["Lowering", "Refusal"]

_ON_BOOLEANS = {
    "BitwiseAnd": "And", "BitwiseOr": "Or", "BitwiseXor": "Xor", "BitwiseNot": "Not",
}  # fmt: skip
# Primitives whose standard nodes are read back as the same operation.
_READ_BACK = {
    p.broadcast, p.contract, p.cumsum, p.iota, p.reduce_sum, p.reshape, p.select, p.take_window,
    p.transpose,
}  # fmt: skip


Keywords: TypeAlias = dict[str, object]


class Refusal(NamedTuple):
    """What standard ONNX cannot say, and whether the `funcarr` domain can."""

    what: str
    is_storable: bool = True


class Lowering(Trace):
    """A trace that records ONNX nodes in place of primitives, and notes those that it cannot."""

    def __init__(self, portable: bool, refused: set[Refusal]) -> None:
        super().__init__("to_onnx", Mode.CLOSED)
        self.portable, self.refused = portable, refused
        self._depth = 0  # how many operations are being written in terms of others
        self._unexpanded: dict[int, Array] = {}  # by the variable of each `Expand`, its operand
        self._pairs: dict[int, Pair] = {}  # by the variable of each complex array, its parts

    def program(self, f: Callable[..., Iterable[Array]], types: Iterable[ArrayType]) -> Program:
        """The nodes of a function that closes over no tracer."""
        with Lowering(self.portable, self.refused) as trace:
            program = prune(trace.finish(f(*map(trace.argument, types))))
        ends = program.input_types + program.output_types
        if self.portable and any(t.dtype.kind == "c" for t in ends):
            self.refused.add(Refusal("complex arguments or results of a function, loop or branch"))
        return program

    def record(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        if primitive is operator:
            results = super().record(primitive, operands, params)
            if dict(params)["op"] == "Expand":
                self._unexpanded[results[0].var_id] = operands[0]
            return results
        if primitive is p.constant:
            return evaluate(primitive, (), params)
        out = result_type(primitive, [x.type for x in operands], params)
        if primitive in CONTROL:
            return CONTROL[primitive](self.program, out, *operands, **dict(params))
        if primitive is p.uninitialized:
            return p.zeros(out)
        is_storable = domain.is_storable(primitive)
        if not is_storable and primitive.expand and not primitive.has_effect:
            return primitive.expand(*operands, **dict(params))
        if not is_storable and (formula := formula_of(primitive)):
            return p.broadcast_to(formula(*operands, **dict(params)), out.shape)
        if not is_storable:
            self.refused.add(Refusal(primitive.name, is_storable=False))
            return self._stored(primitive, out, operands, {})
        if self.portable or self._depth or _is_plain(primitive, operands, out):
            return self._standard(primitive, out, operands, dict(params))
        return self._stored(primitive, out, operands, dict(params))

    def _stored(
        self,
        primitive: Primitive[Any],
        out: Any,
        operands: Sequence[Array],
        params: Keywords,
    ) -> Any:
        """A node of the `funcarr` domain. It also stands in for an operation that is refused."""
        types, text = primitive.as_list(out), domain.encode(params)
        results = nodes(primitive.name, types, *operands, domain=domain.DOMAIN, params=text)
        return results if primitive.multiple_results else results[0]

    def _standard(
        self,
        primitive: Primitive[Any],
        out: Any,
        operands: Sequence[Array],
        params: Keywords,
    ) -> Any:
        """Standard nodes. A refusal names the user's operation, not a part of it."""
        self._depth += 1
        try:
            return self._written(primitive, out, operands, params)
        except Unexportable as problem:
            if self._depth > 1:
                raise
            self.refused.add(Refusal(" of ".join([primitive.name, *map(str, problem.args)])))
            return self._stored(primitive, out, operands, {})
        finally:
            self._depth -= 1

    def _written(
        self,
        primitive: Primitive[Any],
        out: Any,
        operands: Sequence[Array],
        params: Keywords,
    ) -> Any:
        if not primitive.multiple_results:
            if not out.size:
                return from_numpy(np.zeros(*out))
            if operands and not any(x.size for x in operands):
                empty = [from_numpy(np.zeros(*x.type)) for x in operands]
                return evaluate(primitive, empty, tuple(params.items()))
            if complexes := [x.dtype for x in (*operands, out) if x.dtype.kind == "c"]:
                result = on_pairs(primitive, complexes[0], list(map(self._parts, operands)), params)
                return self._joined(result, out) if isinstance(result, Pair) else result
        if primitive in WRITERS:
            return WRITERS[primitive](primitive.onnx, out, *operands, **params)
        if isinstance(primitive, kinds.Elementwise) and (primitive.onnx or formula_of(primitive)):
            return self._elementwise(primitive, out, operands, params)
        if primitive.expand:
            return primitive.expand(*operands, **params)
        raise Unexportable

    def _joined(self, pair: Pair, type: ArrayType) -> Array:
        """A stand-in, which is pruned away once all that reads it has read its parts."""
        (joined,) = nodes("pair", [type], *pair)
        self._pairs[self.lift(joined)] = Pair(*(p.broadcast_to(x, type.shape) for x in pair))
        return joined

    def _parts(self, x: Array) -> Array | Pair:
        if x.dtype.kind != "c":
            return x
        if not isinstance(x, Tracer):
            return Pair(evaluate(p.real, [x], ()), evaluate(p.imag, [x], ()))
        unknown = p.zeros(ArrayType(x.shape, real_dtype(x.dtype)))  # its source has been refused
        return self._pairs.get(x.var_id, Pair(unknown, unknown))

    def _elementwise(
        self,
        primitive: Primitive[Any],
        out: ArrayType,
        operands: Sequence[Array],
        params: Keywords,
    ) -> Array:
        dtype, op = operands[-1].dtype, primitive.onnx
        if is_half(dtype):
            wide = [x if x.dtype == BOOL else p.cast(x, FLOAT32) for x in operands]
            return p.cast(primitive(*wide, **params), out.dtype)
        op = _ON_BOOLEANS.get(op or "", op) if dtype == BOOL else op
        if (formula := formula_of(primitive)) and not (op and _means_the_same(op, dtype)):
            return p.broadcast_to(formula(*operands, **params), out.shape)
        assert op
        operands = self._left_to_broadcasting(operands, out)
        if op in ("Equal", "Less", "LessOrEqual"):
            return nodes(op, [out], *(p.cast(x, widened(op, dtype)) for x in operands))[0]
        return node(op, out.shape, *operands, data=range(len(operands)))

    def _left_to_broadcasting(self, operands: Sequence[Array], out: ArrayType) -> Sequence[Array]:
        """The operands before their `Expand`, if the operator's own broadcasting is enough."""
        small = [self._unexpanded.get(self.lift(x), x) for x in operands]
        return small if np.broadcast_shapes(*(x.shape for x in small)) == out.shape else operands


def _means_the_same(op: str, dtype: DType) -> bool:
    return op != "Mod" and runs(op, dtype)  # Mod traps on zero


def _is_plain(primitive: Primitive[Any], operands: Sequence[Array], out: Any) -> bool:
    """Whether the standard operator keeps this equation's values and derivatives when read back."""
    op = primitive.onnx
    is_direct = isinstance(primitive, kinds.Elementwise) and primitive not in WRITERS
    if op is None or primitive.expand or not (is_direct or primitive in _READ_BACK):
        return False
    types = [out, *(x.type for x in operands)]
    dtype = operands[-1].dtype if operands else out.dtype
    return all(t.dtype.kind != "c" and t.size for t in types) and _means_the_same(op, dtype)
