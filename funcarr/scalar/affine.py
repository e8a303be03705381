"""Indices that are linear in loop variables."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from funcarr.core.types import INT64, Shape
from funcarr.scalar.expr import FALSE, TRUE, Expr, const


class Axis(NamedTuple):
    """The variable of a nest's loop. Nests of one shape have equal variables, so they can fuse."""

    position: int
    extent: int

    def __repr__(self) -> str:
        return f"i{self.position}"


class Counter:
    """The variable of a sequential loop."""

    def __init__(self, extent: int) -> None:
        self.extent = extent

    def __repr__(self) -> str:
        return "t"


Atom: TypeAlias = Axis | Counter | Expr
Bounds: TypeAlias = tuple[int, int]
_UNBOUNDED = (-(2**63), 2**63 - 1)


class Affine:
    """`offset + sum(coefficient * atom)`. An atom that is an expression depends on data."""

    __slots__ = ("_hash", "offset", "terms")

    def __init__(self, offset: int = 0, terms: dict[Atom, int] | None = None) -> None:
        self.offset = offset
        self.terms = terms or {}
        self._hash = None if terms else offset

    @staticmethod
    def of(atom: Atom) -> Affine:
        """An atom as an index, with what is linear in an int64 expression brought out."""
        if not isinstance(atom, Expr):
            return Affine(0, {atom: 1}) if atom.extent > 1 else ZERO
        if atom.op == "const":
            return Affine(int(atom.attr))
        if atom.op == "index":
            return atom.attr  # type: ignore[no-any-return]
        if atom.op == "add" and any(arg.op in ("index", "const") for arg in atom.args):
            return Affine.of(atom.args[0]) + Affine.of(atom.args[1])
        return Affine(0, {atom: 1})

    def __add__(self, other: Affine | int) -> Affine:
        if isinstance(other, int):
            return Affine(self.offset + other, self.terms) if other else self
        return combine([self, other], [1, 1])

    def __mul__(self, factor: int) -> Affine:
        return self if factor == 1 else combine([self], [factor])

    def divided(self, divisor: int) -> Affine | None:
        """The quotient, or None if that is never whole. Each term must be a multiple."""
        if divisor == 1:
            return self
        assert not any(k % divisor for k in self.terms.values())
        terms = {atom: k // divisor for atom, k in self.terms.items()}
        return None if self.offset % divisor else Affine(self.offset // divisor, terms)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Affine) and (self.offset, self.terms) == (
            other.offset,
            other.terms,
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.offset, frozenset(self.terms.items())))
        return self._hash

    def __repr__(self) -> str:
        parts = [f"{atom}" if k == 1 else f"{k}*{atom}" for atom, k in self.terms.items()]
        return " + ".join(parts + [str(self.offset)] * bool(self.offset or not parts))

    @property
    def data(self) -> tuple[Expr, ...]:
        """The atoms that depend on data."""
        found: tuple[Expr, ...] = ()
        for atom in self.terms:
            if type(atom) is Expr:
                found += (atom,)
        return found

    def bounds(self) -> Bounds:
        """The least and the greatest value."""
        low = high = self.offset
        for atom, k in self.terms.items():
            ends = _bounds(atom) if isinstance(atom, Expr) else (0, atom.extent - 1)
            low, high = low + min(k * end for end in ends), high + max(k * end for end in ends)
        return low, high

    def as_expr(self) -> Expr:
        return Expr("index", INT64, self.data, self) if self.terms else const(self.offset, INT64)

    def within(self, start: int, stop: int) -> Expr:
        """`start <= self < stop`, leaving out the tests that the bounds decide."""
        low, high = self.bounds()
        if high < start or low >= stop:
            return FALSE
        if low >= start and high < stop:
            return TRUE
        # Narrow lanes compare faster, and an unsigned comparison tests both ends at once.
        size = 4 if max(abs(low), abs(high)) < 2**30 else 8
        start, stop = max(start, low), min(stop, high + 1)
        return Expr("index", np.dtype(f"u{size}"), self.data, self + -start) < stop - start


ZERO = Affine()
Index: TypeAlias = tuple[Affine, ...]


def combine(parts: Iterable[Affine], factors: Iterable[int]) -> Affine:
    """The sum of the parts, each times its factor."""
    offset = 0
    terms: dict[Atom, int] = {}
    for part, factor in zip(parts, factors):
        offset += part.offset * factor
        for atom, k in part.terms.items():
            terms[atom] = terms.get(atom, 0) + k * factor
    return Affine(offset, {a: k for a, k in terms.items() if k} if 0 in terms.values() else terms)


def position_arithmetic(op: str, x: Expr, y: Expr) -> Expr | None:
    """An operation on two int64 positions, kept linear or decided by their bounds. None if not."""
    if not all(v.op == "const" or (v.op == "index" and not v.args) for v in (x, y)):
        return None
    a, b = Affine.of(x), Affine.of(y)
    if max(map(abs, a.bounds() + b.bounds())) >= 2**31:
        return None
    difference = a + b * -1
    if op == "multiply" and not (a.terms and b.terms):
        return (a * b.offset if a.terms else b * a.offset).as_expr()
    if op in ("add", "subtract"):
        return (a + b if op == "add" else difference).as_expr()
    ranges = {"less": (-(2**32), 0), "less_equal": (-(2**32), 1), "equal": (0, 1)}
    return difference.within(*ranges[op]) if op in ranges else None


def first_lane(index: Affine) -> Expr:
    """The value that an index has at the start of a vector, for all of its lanes."""
    return Expr("first_lane", INT64, (), index)


def as_position(x: Expr, extent: int) -> Expr:
    """A narrower integer that is known to lie in `range(extent)`, as an int64 with those bounds."""
    return Expr("cast", INT64, (x,), np.int64(extent))


def row_major_strides(shape: Shape) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def _bounds(x: Expr, depth: int = 4) -> Bounds:
    if x.op == "const":
        return int(x.attr), int(x.attr)
    if x.op == "index":
        return x.attr.bounds()  # type: ignore[no-any-return]
    if x.op == "cast" and x.attr is not None:
        return 0, int(x.attr) - 1
    if x.op in ("max", "min") and depth:
        pick = max if x.op == "max" else min
        (a, b), (c, d) = (_bounds(arg, depth - 1) for arg in x.args)
        return pick(a, c), pick(b, d)
    return _UNBOUNDED
