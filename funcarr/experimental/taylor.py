"""Pushing power series through a program, with no rules but those for `jvp`.

If `y = f(x)` then `y' = df(x) x'`, so term k of `y` follows from term k - 1 of the right side. That
side is the primitive's rule, run on series in turn. Series are lazy, and equal work is one series,
so the rule of `sin` asks for `cos`, whose rule finds `sin` again. What ends the descent is that
sums, products and quotients of series have plain formulas.
"""

import functools
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.program import Equation, Program
from funcarr.core.types import is_inexact
from funcarr.primitives import kinds
from funcarr.transforms.calls import inlined
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.remat import remat
from funcarr.transforms.control.ruled_calls import pulled_back
from funcarr.transforms.control.scan import apply_scan, scan
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import Flags, chosen, cut, either, fixpoint, negated, spread
from funcarr.transforms.jvp import is_tangent, jvp_program, tangent_of
from funcarr.transforms.kinks import with_smooth_powers
from funcarr.transforms.prune import prune

__all__ = ["taylor_program"]

Term: TypeAlias = Array | None  # None is zero
Source: TypeAlias = Iterator["tuple[Series, int] | None"]
"""Yields each term that it needs first, and None when it has added one to its own series."""

_QUOTIENTS, _CONTROL = (p.divide, p.recurrence), (scan, while_loop, cond)
_SIGNS: dict[object, int] = {p.add: 1, p.subtract: -1}


class Series:
    """A value and its Taylor coefficients so far. One without a source is constant."""

    def __init__(self, *terms: Term) -> None:
        assert terms[0] is not None
        self.value, self.terms = terms[0], list(terms)
        self.source: Source | None = iter(()) if len(terms) > 1 else None
        self.is_one = False
        self.derivative: Series | None = None

    def __getitem__(self, k: int) -> Term:
        return self.terms[k] if self.source or not k else None

    def filled(self, k: int) -> Array:
        return p.zeros(self.value.type) if (term := self[k]) is None else term

    def extend(self, order: int) -> None:
        """Compute the terms up to this one, without recursion."""
        pending = [(self, order)]
        while pending:
            series, k = pending[-1]
            if series.source is None or k < len(series.terms):
                pending.pop()
            elif needed := next(series.source):
                pending.append(needed)


def _orders(operands: Sequence[Series]) -> Iterator[tuple[int, list[tuple[Series, int]]]]:
    return ((k, [(x, k) for x in operands]) for k in itertools.count(1))


def _sum(terms: Iterable[Term]) -> Term:
    found = [term for term in terms if term is not None]
    return functools.reduce(p.accumulate, found) if found else None


def _linear(equation: Equation, operands: Sequence[Series], y: Series) -> Source:
    is_sum = equation.primitive.is_sum
    linear = [x.source or (is_sum and is_inexact(x.value.dtype)) for x in operands]
    for k, needs in _orders(operands):
        yield from needs
        is_zero = all(x[k] is None for x in operands)
        given = [x.filled(k) if moves else x.value for x, moves in zip(operands, linear)]
        y.terms.append(None if is_zero else apply(equation, given)[0])
        yield None


def _product(equation: Equation, a: Series, b: Series, y: Series) -> Source:
    for k, needs in _orders([a, b]):
        yield from needs
        pairs = ((a[j], b[k - j]) for j in range(k + 1))
        y.terms.append(
            _sum(apply(equation, [u, v])[0] for u, v in pairs if u is not None and v is not None)
        )
        yield None


def _quotient(equation: Equation, operands: Sequence[Series], y: Series) -> Source:
    """For the `y` that solves `d y = n`. The rule for `d` is linear in the result as well."""
    values, linear = [x.value for x in operands], equation.primitive.linear_in or ()

    def part(j: int, k: int) -> Term:
        moves = [x[j] if j == k or at not in linear else None for at, x in enumerate(operands)]
        return None if (result := y[k - j]) is None else tangent_of(equation, result, values, moves)

    for k, needs in _orders(operands):
        yield from needs
        y.terms.append(_sum(part(j, k) for j in range(1, k + 1)))
        yield None


def _differentiated(x: Series, derivative: Series) -> Source:
    for k in itertools.count(2):
        yield x, k
        derivative.terms.append(None if (term := x[k]) is None else term * k)
        yield None


def _is_linear(equation: Equation, operands: Sequence[Series]) -> bool:
    primitive, moving = equation.primitive, [k for k, x in enumerate(operands) if x.source]
    if not primitive.transpose or isinstance(primitive, kinds.Control):
        return False
    if primitive.is_sum:
        return True
    if primitive.linear_in:
        return len(moving) == 1 and moving[0] in primitive.linear_in
    is_opaque = kinds.of(primitive) is kinds.Library
    return not is_opaque and sum(is_inexact(x.value.dtype) for x in operands) == 1


def _is_flat(equation: Equation, operands: Sequence[Series]) -> bool:
    rules: Sequence[object] = equation.primitive.jvp or [True] * len(operands)
    return not any(x.source and rule for x, rule in zip(operands, rules))


def _without_calls(program: Program) -> Program:
    def is_call(e: Equation) -> bool:
        return e.primitive in (remat, pulled_back) or getattr(e.primitive, "is_transparent", False)

    return with_smooth_powers(inlined(program, is_call))


def _flat(operands: Iterable[Series], moving: Iterable[bool], order: int) -> list[Array]:
    return [x.filled(k) for x, moves in zip(operands, moving) for k in range(1 + order * moves)]


def _grouped(flat: Iterable[Array], moving: Iterable[bool], order: int) -> list[Series]:
    arrays = iter(flat)
    return [Series(*itertools.islice(arrays, 1 + order * moves)) for moves in moving]


def _through_control(equation: Equation, operands: Sequence[Series], order: int) -> list[Series]:
    """The same loop or branch, of programs that carry series."""
    params, moving = dict(equation.params), tuple(x.source is not None for x in operands)
    if equation.primitive is cond:
        flags = [taylor_program(b, order, moving[1:])[1] for b in params["branches"]]
        moved = functools.reduce(either, flags)
        branches = tuple(taylor_program(b, order, moving[1:], moved)[0] for b in params["branches"])
        return _grouped(cond(*_flat(operands, moving, order), branches=branches), moved, order)
    carries = params.get("carries", len(params["body"].outputs))
    transform = functools.partial(taylor_program, params["body"], order)
    moving, body, moved = fixpoint(transform, moving, carries)
    if equation.primitive is while_loop:
        return _grouped(while_loop(*_flat(operands, moving, order), body=body), moved, order)
    groups = zip(*(cut(xs, carries, params["slices"]) for xs in (operands, moving)))
    flat = [_flat(*group, order) for group in groups]  # type: ignore[call-arg]
    results = apply_scan(body, *flat, length=params["length"], reverse=params["reverse"])
    return _grouped(results, moved, order)


def _control(equation: Equation, operands: Sequence[Series], results: Sequence[Series]) -> Source:
    """Inside a rule, where the operands may wait for the results: one run for each order."""
    for k, needs in _orders(operands):
        yield from needs
        for y, found in zip(results, _through_control(equation, operands, k)):
            y.terms.append(found[k])
        yield None


def _derivative(x: Series) -> Series:
    if x.derivative is None:
        x.derivative = Series(x.filled(1))
        x.derivative.source = _differentiated(x, x.derivative)
    return x.derivative


def _at_kink(x: Series) -> Term:
    """Where `abs` turns, zeros as its later terms would give a function of it a false curvature."""
    if x.value.dtype.kind == "c":
        return None
    return p.gate((x.value == 0) & (x.filled(1) != 0), p.full(np.nan, x.value.type))


def _rule_of(equation: Equation, operands: Sequence[Series]) -> tuple[Program, Flags]:
    alone = build(lambda *xs: apply(equation, xs), [x.value.type for x in operands])
    pushed, moved = jvp_program(alone, tuple(x.source is not None for x in operands))
    return _without_calls(pushed), moved


class _Expansion:
    """The series of one program, and of the rules that it leads to."""

    def __init__(self, order: int) -> None:
        self.order = order
        self.made: dict[Hashable, Sequence[Series]] = {}
        self.shifts: dict[Series, tuple[Series, int]] = {}

    def step(self, equation: Equation, operands: list[Series]) -> Sequence[Series]:
        """An equation of the program itself, whose operands have all their terms."""
        if equation.primitive in _CONTROL and any(x.source for x in operands):
            return _through_control(equation, operands, self.order)
        results = self._applied(equation, operands)
        for y in results:
            y.extend(self.order)
        return results

    def _applied(self, equation: Equation, operands: Sequence[Series]) -> Sequence[Series]:
        key = equation.primitive, equation.params, *operands
        if key in self.made and not (equation.has_effect or equation.primitive.is_unique):
            return self.made[key]
        results = [Series(y) for y in apply(equation, [x.value for x in operands])]
        if equation.primitive is p.constant:
            value = equation.param("value").value
            results[0].is_one = not value.ndim and bool(value == 1)
        elif not _is_flat(equation, operands):
            source = self._source(equation, operands, results)
            for y in results:
                y.source = source if is_inexact(y.value.dtype) else None
        self.made[key] = results
        return results

    def _in_rule(self, equation: Equation, operands: Sequence[Series]) -> Sequence[Series]:
        """Bessel's orders `v + 1 - 1` and `v` are one, or their rules would branch without end."""
        results, sign = self._applied(equation, operands), _SIGNS.get(equation.primitive)
        if not sign or operands[0].source or not operands[1].is_one:
            return results
        base, offset = self.shifts.get(operands[0], (operands[0], 0))
        shift = base, offset + sign
        found = self.made.setdefault(shift, results if shift[1] else [base])
        self.shifts[found[0]] = shift
        return found

    def _source(
        self, equation: Equation, operands: Sequence[Series], results: Sequence[Series]
    ) -> Source:
        if _is_linear(equation, operands):
            return _linear(equation, operands, results[0])
        if equation.primitive.linear_in == (0, 1):
            return _product(equation, operands[0], operands[1], results[0])
        if equation.primitive in _QUOTIENTS:
            return _quotient(equation, operands, results[0])
        if equation.primitive in _CONTROL:
            return _control(equation, operands, results)
        return self._integrated(equation, operands, results)

    def _integrated(
        self, equation: Equation, operands: Sequence[Series], results: Sequence[Series]
    ) -> Source:
        yield from ((x, 1) for x in operands)
        slopes = self._slopes(equation, operands, results)
        for k in itertools.count(1):
            yield from ((slope, k - 1) for slope in slopes if slope)
            for y, slope in zip(results, slopes):
                term = slope[k - 1] if slope else None
                if k > 1 and equation.primitive is p.absolute:
                    term = _sum([term, _at_kink(operands[0])])
                y.terms.append(term if term is None or k == 1 else term / k)
            yield None

    def _slopes(
        self, equation: Equation, operands: Sequence[Series], results: Sequence[Series]
    ) -> list[Series | None]:
        """The derivatives of the results. Where the rule computes a result, it gets that series."""
        rule, moved = _rule_of(equation, operands)
        tangents = chosen(rule.outputs, is_tangent(moved))
        known = dict(zip(chosen(rule.outputs, negated(is_tangent(moved))), results))
        given = (y for x in operands for y in ([x, _derivative(x)] if x.source else [x]))
        known |= zip(rule.inputs, given)
        for inner in prune(rule.with_outputs(tangents), effects=False).equations:
            if not all(v in known for v in inner.outputs):
                found = self._in_rule(inner, [known[v] for v in inner.inputs])
                for var, y in zip(inner.outputs, found):
                    known.setdefault(var, y)
        return spread([known[v] for v in tangents], moved)


@functools.lru_cache(64)
def taylor_program(
    program: Program, order: int, moving: Flags, forced: Flags = ()
) -> tuple[Program, Flags]:
    """The program with `order` terms after each moving input and output, and which outputs move."""
    moved: Flags = ()

    def expanded(*flat: Array) -> list[Array]:
        nonlocal moved
        arguments = _grouped(flat, moving, order)
        results = interpret(
            _without_calls(program), arguments, _Expansion(order).step, "derivative"
        )
        moved = either([y.source is not None for y in results], forced)
        return _flat(results, moved, order)

    types = [t for t, moves in zip(program.input_types, moving) for _ in range(1 + order * moves)]
    return prune(build(expanded, types)), moved
