"""Scalar expressions. Each operation is one machine instruction with IEEE semantics."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from funcarr.core.types import BOOL, DType, NDArray

Operand: TypeAlias = "Expr | bool | int | float"


class Expr:
    """A node of an expression graph. `==` is identity; use `eq` and `ne` to compare values.

    A Python number next to an expression takes its dtype. Nothing else is converted.
    """

    __slots__ = ("args", "attr", "dtype", "op")

    def __init__(self, op: str, dtype: DType, args: tuple[Expr, ...] = (), attr: Any = None):
        self.op = op
        self.dtype = dtype
        self.args = args
        self.attr = attr

    def like(self, value: Operand) -> Expr:
        return value if isinstance(value, Expr) else const(value, self.dtype)

    def _binary(self, op: str, other: Operand) -> Expr:
        return Expr(op, self.dtype, (self, self.like(other)))

    def _compare(self, op: str, other: Operand) -> Expr:
        other = self.like(other)
        if self.op == other.op == "const":
            return const(getattr(operator, op)(self.attr, other.attr), BOOL)
        return Expr(op, BOOL, (self, other))

    def __and__(self, other: Operand) -> Expr:
        other = self.like(other)
        if self.dtype == BOOL and "const" in (self.op, other.op):
            return select(self, other, self) if self.op == "const" else other & self
        return self._binary("and", other)

    def __invert__(self) -> Expr:
        return self ^ const(~np.zeros((), self.dtype), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no value until it runs; use `select`")

    def __repr__(self) -> str:
        if not self.args or self.op in ("load", "index"):
            return str(self.attr)
        return f"{self.attr if self.op == 'call' else self.op}({', '.join(map(repr, self.args))})"

    # fmt: off
    def __add__(self, other: Operand) -> Expr: return self._binary("add", other)
    def __radd__(self, other: Operand) -> Expr: return self.like(other) + self
    def __sub__(self, other: Operand) -> Expr: return self._binary("sub", other)
    def __rsub__(self, other: Operand) -> Expr: return self.like(other) - self
    def __mul__(self, other: Operand) -> Expr: return self._binary("mul", other)
    def __rmul__(self, other: Operand) -> Expr: return self.like(other) * self
    def __truediv__(self, other: Operand) -> Expr: return self._binary("div", other)
    def __rtruediv__(self, other: Operand) -> Expr: return self.like(other) / self
    def __or__(self, other: Operand) -> Expr: return self._binary("or", other)
    def __xor__(self, other: Operand) -> Expr: return self._binary("xor", other)
    # The count of a shift must be less than the width. `>>` keeps the sign of a signed integer.
    def __lshift__(self, other: Operand) -> Expr: return self._binary("shl", other)
    def __rshift__(self, other: Operand) -> Expr: return self._binary("shr", other)
    def __lt__(self, other: Operand) -> Expr: return self._compare("lt", other)
    def __le__(self, other: Operand) -> Expr: return self._compare("le", other)
    def __gt__(self, other: Operand) -> Expr: return self.like(other) < self
    def __ge__(self, other: Operand) -> Expr: return self.like(other) <= self
    def eq(self, other: Operand) -> Expr: return self._compare("eq", other)
    def ne(self, other: Operand) -> Expr: return self._compare("ne", other)
    def __neg__(self) -> Expr: return Expr("neg", self.dtype, (self,))
    def __abs__(self) -> Expr: return Expr("abs", self.dtype, (self,))
    # fmt: on


def const(value: Any, dtype: DType) -> Expr:
    """A number, rounded to `dtype`."""
    return Expr("const", dtype, (), np.array(value, dtype)[()])


TRUE, FALSE = const(True, BOOL), const(False, BOOL)


def select(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    """Both sides are computed. At least one of them is an expression."""
    model = if_true if isinstance(if_true, Expr) else if_false
    assert isinstance(model, Expr)
    yes, no = model.like(if_true), model.like(if_false)
    if condition.op == "const":
        return yes if condition.attr else no
    return yes if yes is no else Expr("select", model.dtype, (condition, yes, no))


def cast(x: Expr, dtype: DType) -> Expr:
    """Convert between real machine types. A float that the integer cannot hold is undefined."""
    if x.dtype == dtype:
        return x
    return x.ne(0) if dtype == BOOL else Expr("cast", dtype, (x,))


def bitcast(x: Expr, dtype: DType) -> Expr:
    """The same bits as another dtype of the same width."""
    return x if x.dtype == dtype else Expr("bitcast", dtype, (x,))


def fma(x: Expr, y: Operand, z: Operand) -> Expr:
    """`x * y + z`, rounded once. It is slow on the few processors that lack the instruction."""
    return Expr("fma", x.dtype, (x, x.like(y), x.like(z)))


def lookup(table: NDArray, index: Expr) -> Expr:
    """An entry of a constant one-dimensional table. The integer index must be in range."""
    return Expr("lookup", table.dtype, (index,), table)


def scale(x: Expr, k: Expr, portable: Expr) -> Expr:
    """`x * 2**k` for a whole float `k`. `portable` is the same value, for targets that lack it."""
    return Expr("scale", x.dtype, (x, k, portable))


def _instruction(op: str) -> Callable[..., Expr]:
    return lambda x, *rest: Expr(op, x.dtype, (x, *map(x.like, rest)))


sqrt, floor, ceil, trunc, rint = map(_instruction, ("sqrt", "floor", "ceil", "trunc", "rint"))
copysign = _instruction("copysign")
count_ones = _instruction("ctpop")
# Integer division towards zero. The divisor must not be 0, nor -1 under the least integer.
quotient, residue = _instruction("div"), _instruction("rem")
# Of two floats these give the second if either is NaN, as the processor's instructions do.
larger, smaller = _instruction("max"), _instruction("min")


def walk(roots: Iterable[Expr], seen: set[Expr] | None = None) -> Iterator[Expr]:
    """Each node under the roots once, after its arguments. Nodes in `seen` are left out."""
    seen = set() if seen is None else seen
    for root in roots:
        stack = [root]
        while stack:
            node = stack[-1]
            if node in seen:
                stack.pop()
                continue
            for arg in node.args:
                if arg not in seen:
                    stack += node.args[::-1]
                    break
            else:
                seen.add(node)
                yield stack.pop()
