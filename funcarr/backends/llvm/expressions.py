"""Scalar expressions as LLVM instructions, on one lane or on many."""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from funcarr.backends.llvm.builder import TRUE, Function, Module, Value, integer, type_text
from funcarr.core.types import DType
from funcarr.scalar.expr import Expr, walk
from funcarr.scalar.formats import is_half
from funcarr.scalar.routine import Definition

# By the kind of the operands: float, signed, unsigned. Booleans count as unsigned.
_BINARY = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "and": ("", "and", "and"),
    "or": ("", "or", "or"),
    "xor": ("", "xor", "xor"),
    "shl": ("", "shl", "shl"),
    "shr": ("", "ashr", "lshr"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
}
_COLUMN = {"f": 0, "i": 1, "u": 2, "b": 2}
# Every target has these exactly. Others, such as llvm.exp, are inexact or abort on GPUs.
_INTRINSICS = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "fma", "ctpop")},
    "abs": "fabs",
    "rint": "rint",
}
_MANGLED = {"float": "f32", "double": "f64", "ptr": "p0"}


def has_avx512(f: Function) -> bool:
    return '"prefer-vector-width"="512"' in f.module.attributes


def element_type(dtype: DType) -> str:
    """The LLVM type of a value in a register."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def mangled(element: str, lanes: int) -> str:
    """A type as it is spelled in the name of an intrinsic."""
    return ("" if lanes == 1 else f"v{lanes}") + _MANGLED.get(element, element)


def constant(number: Any, dtype: DType) -> Value:
    number = number if type(number) is dtype.type else np.array(number, dtype)
    if dtype.kind == "b":
        return Value("true" if number else "false", "i1")
    if dtype.kind == "f" and not is_half(dtype):
        return Value("0x" + struct.pack(">d", float(number)).hex(), element_type(dtype))
    return integer(int(number.view(f"i{dtype.itemsize}")), element_type(dtype))


def vector(numbers: Iterable[int], element: str) -> Value:
    return _vector(tuple(numbers), element)


@functools.lru_cache(1024)
def _vector(numbers: tuple[int, ...], element: str) -> Value:
    return Value(f"<{', '.join(f'{element} {n}' for n in numbers)}>", element, len(numbers))


def shuffle(f: Function, x: Value, y: Value | None, picks: Sequence[int]) -> Value:
    """Lanes picked from `x` followed by `y`."""
    if len(picks) == 1:
        return (
            lane(f, x, picks[0])
            if y is None or picks[0] < x.lanes
            else lane(f, y, picks[0] - x.lanes)
        )
    y = Value("poison", x.element, x.lanes) if y is None else y
    return f.pure(f"shufflevector {x}, {y}, {vector(picks, 'i32')}", x.element, len(picks), x, y)


def lane(f: Function, x: Value, k: int) -> Value:
    return x if x.lanes == 1 else f.pure(f"extractelement {x}, i32 {k}", x.element, 1, x)


def splat(f: Function, x: Value, lanes: int) -> Value:
    """A value that is the same on every lane, as a vector."""
    if x.lanes == lanes:
        return x
    if x.name[0] != "%":
        return Value(f"splat ({x})", x.element, lanes)
    type = type_text(x.element, lanes)
    first = f.pure(f"insertelement {type} poison, {x}, i32 0", x.element, lanes, x)
    text = f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer"
    return f.pure(text, x.element, lanes, first)


def any_lane(f: Function, mask: Value) -> Value:
    if mask.lanes == 1:
        return mask
    bits = f.pure(f"bitcast {mask} to i{mask.lanes}", f"i{mask.lanes}", 1, mask)
    return f.op("icmp ne", bits, 0)


def intrinsic(f: Function, name: str, *args: Value) -> Value:
    x = args[0]
    text = f.call_text(f"llvm.{name}.{mangled(x.element, x.lanes)}", x.type, args)
    return f.pure(text, x.element, x.lanes, *args)


def _long_as_double(f: Function, x: Value) -> Value:
    """Each half becomes the fraction of a float, and their sum is rounded once."""

    def bits(number: int) -> Value:
        return splat(f, integer(number), x.lanes)

    low = f.op("or", f.op("and", x, bits(0xFFFFFFFF)), bits(0x43300000 << 32))  # 2**52 more
    high = f.op("xor", f.op("lshr", x, bits(32)), bits(0x45300000_80000000))  # 2**84 + 2**63 more
    low, high = (f.cast("bitcast", half, "double") for half in (low, high))
    excess = splat(f, constant(2.0**84 + 2.0**63 + 2.0**52, np.dtype("f8")), x.lanes)
    return f.op("fadd", f.op("fsub", high, excess), low)


def define_routine(module: Module, definition: Definition, lanes: int, prefix: str) -> str:
    """Add a routine to a module as a function, unless it is there, and give its name."""
    name = f"{definition.name}.{lanes}"
    if name not in module.definitions:
        types = [type_text(element_type(x.dtype), lanes) for x in definition.parameters]
        result = type_text(element_type(definition.result.dtype), lanes)
        f = module.function(name, result, types, prefix)
        f.ret(splat(f, Expressions(f).expand(definition, f.parameters), lanes))
    return name


class Expressions:
    """Emits expressions into a function. What is the same on all lanes stays a scalar.

    `leaf(node, arguments)` gives the nodes that refer to the outside: loads and indices.
    """

    def __init__(
        self,
        function: Function,
        leaf: Callable[[Expr, list[Value]], Value] | None = None,
        inline_routines: bool = True,
    ) -> None:
        self.f, self.leaf, self.inline_routines = function, leaf, inline_routines
        self.values: dict[Expr, Value] = {}
        self._seen: set[Expr] = set()

    def __call__(self, root: Expr) -> Value:
        values = self.values
        if root not in values:
            for node in walk([root], self._seen):
                values[node] = self._node(node, [*map(values.__getitem__, node.args)])
        return values[root]

    def expand(self, definition: Definition, arguments: Sequence[Value]) -> Value:
        """A routine's result, with its body written out here."""
        return Expressions(self.f, lambda node, _: arguments[node.attr])(definition.result)

    def _node(self, node: Expr, args: list[Value]) -> Value:
        f, op = self.f, node.op
        if op == "const":
            return constant(node.attr, node.dtype)
        if op in ("load", "index", "first_lane", "parameter"):
            assert self.leaf is not None
            return self.leaf(node, args)
        if op == "call" and self.inline_routines:
            return self.expand(node.attr, args)
        if len(widths := {x.lanes for x in args}) > 1:
            args = [splat(f, x, max(widths)) for x in args]
        if op in _BINARY:
            return f.op(_BINARY[op][_COLUMN[node.args[0].dtype.kind]], *args)
        if op in _INTRINSICS:
            return intrinsic(f, _INTRINSICS[op], *args)
        value: Value = getattr(self, f"_{op}")(node, *args)
        return value

    def _select(self, node: Expr, condition: Value, x: Value, y: Value) -> Value:
        return self.f.select(condition, x, y)

    def _neg(self, node: Expr, x: Value) -> Value:
        text = f"fneg {x}" if node.dtype.kind == "f" else f"sub {x.type} zeroinitializer, {x.name}"
        return self.f.pure(text, x.element, x.lanes, x)

    def _max(self, node: Expr, x: Value, y: Value) -> Value:
        return self.f.select(self.f.op(_BINARY["lt"][_COLUMN[node.dtype.kind]], y, x), x, y)

    def _min(self, node: Expr, x: Value, y: Value) -> Value:
        return self.f.select(self.f.op(_BINARY["lt"][_COLUMN[node.dtype.kind]], x, y), x, y)

    def _scale(self, node: Expr, x: Value, k: Value, portable: Value) -> Value:
        f = self.f
        if x.lanes * node.dtype.itemsize != 64 or not has_avx512(f):
            return portable
        name = f"llvm.x86.avx512.mask.scalef.p{'s' if x.element == 'float' else 'd'}.512"
        all_lanes, usual_rounding = integer(-1, f"i{x.lanes}"), integer(4, "i32")
        text = f.call_text(name, x.type, [x, k, x, all_lanes, usual_rounding])
        return f.pure(text, x.element, x.lanes, x, k)

    def _bitcast(self, node: Expr, x: Value) -> Value:
        element = element_type(node.dtype)
        return x if element == x.element else self.f.cast("bitcast", x, element)

    def _cast(self, node: Expr, x: Value) -> Value:
        source, target, element = node.args[0].dtype, node.dtype, element_type(node.dtype)
        widens = target.itemsize > source.itemsize or source.kind == "b"
        if element == x.element:
            return x
        if source.kind == target.kind == "f":
            name = "fpext" if widens else "fptrunc"
        elif source.kind == "f":  # freezing makes a value that is out of range merely arbitrary
            x = self.f.cast("fptosi" if target.kind == "i" else "fptoui", x, element)
            return self.f.pure(f"freeze {x}", element, x.lanes, x)
        elif target.kind == "f":
            is_long = source.kind == "i" and source.itemsize == target.itemsize == 8
            if is_long and x.lanes > 1 and not self.f.module.converts_long_vectors:
                return _long_as_double(self.f, x)
            name = "sitofp" if source.kind == "i" else "uitofp"
        else:
            name = ("sext" if source.kind == "i" else "zext") if widens else "trunc"
        return self.f.cast(name, x, element)

    def _lookup(self, node: Expr, index: Value) -> Value:
        f, element, lanes = self.f, element_type(node.dtype), index.lanes
        pointers = f.offset(f.module.constant(node.attr.tobytes()), index, element)
        if lanes == 1:
            return f.pure(f"load {element}, {pointers}", element, 1, pointers)
        name = f"llvm.masked.gather.{mangled(element, lanes)}.v{lanes}p0"
        rest = splat(f, TRUE, lanes), Value("poison", element, lanes)
        text = f.call_text(name, type_text(element, lanes), [pointers, *rest])
        return f.pure(text, element, lanes, pointers)

    def _call(self, node: Expr, *args: Value) -> Value:
        element, lanes = element_type(node.dtype), args[0].lanes
        return self.f.pure(self._call_text(node, args), element, lanes, *args)

    def _call_text(self, node: Expr, args: Sequence[Value]) -> str:
        lanes = args[0].lanes
        name = define_routine(self.f.module, node.attr, lanes, "internal")
        return self.f.call_text(name, type_text(element_type(node.dtype), lanes), args)

    def _rarely(self, node: Expr, condition: Value, otherwise: Value, *args: Value) -> Value:
        f, before = self.f, self.f.block
        with f.when(any_lane(f, condition), likely=False):
            result = f.here(self._call_text(node, args), otherwise.element, otherwise.lanes)
            chosen = f.select(condition, result, otherwise), f.block
        return f.merge((otherwise, before), chosen)
