"""Rewriting an array program into a cheaper one with the same values."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.compiler.passes import ranges
from funcarr.compiler.passes.stacking import with_products_after_loop
from funcarr.core.array import Array, scalar
from funcarr.core.interpret import interpret
from funcarr.core.primitive import Kind, Primitive
from funcarr.core.program import Equation, Params, Program, Var
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode, Trace, evaluate, result_type
from funcarr.core.types import FLOAT32, UINT64, ArrayType, Axes, is_inexact, spliced
from funcarr.scalar import formats
from funcarr.transforms.control.scan import scan
from funcarr.transforms.prune import prune

_LARGEST_FOLDED = 64
_NEVER_FOLDED = {Kind.SOURCE, Kind.CHECK, Kind.CONTROL, Kind.LIBRARY}


def simplify(program: Program) -> Program:
    """Expand, fold constants, apply identities, share equal work, and drop what is unused."""
    with _Simplifier("the compiler", Mode.CLOSED) as trace:
        outputs = interpret(prune(program), map(trace.argument, program.input_types))
        trace.forget_results()
        return prune(trace.finish(outputs))


class _Simplifier(Trace):
    """A trace that rewrites as it records. Constants are plain arrays, and the rest tracers."""

    def __init__(self, name: str, mode: Mode) -> None:
        super().__init__(name, mode)
        self._recorded: dict[Any, Any] = {}
        self._origins: dict[Var, tuple[Equation, Sequence[Array]]] = {}

    def forget_results(self) -> None:
        """Tracers refer to their trace, and collecting such cycles takes more than linear time."""
        self._recorded.clear()
        self._origins.clear()

    def record(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        if primitive is p.constant:
            return evaluate(primitive, (), params)
        if primitive is p.euclidean_length:
            return ranges.length(operands[0], **dict(params))
        if primitive.expand:
            return primitive.expand(*operands, **dict(params))
        if primitive.kind is Kind.CONTROL:
            params = Equation(primitive, (), params, ()).with_subprograms(simplify).params
            results = primitive is scan and with_products_after_loop(operands, **dict(params))
            if results:
                return results
        elif not primitive.multiple_results:
            type = result_type(primitive, [x.type for x in operands], params)
            if (result := self._rewritten(primitive, operands, params, type)) is not None:
                return result
        key = (primitive, params, *map(self.lift, operands))
        is_unique = primitive in (p.barrier, p.uninitialized) or primitive.kind is Kind.CONTROL
        if key not in self._recorded or primitive.has_effect or is_unique:
            result = self._recorded[key] = super().record(primitive, operands, params)
            if isinstance(result, Tracer):
                self._origins[result.variable] = self.equations[-1], operands
        return self._recorded[key]

    def _made_by(
        self, primitive: Primitive[Any], x: Array
    ) -> tuple[Equation, Sequence[Array]] | None:
        origin = self._origins.get(x.variable) if isinstance(x, Tracer) else None
        return origin if origin and origin[0].primitive is primitive else None

    def _unbroadcast(self, x: Array) -> tuple[Array, tuple[int, ...]]:
        """What `x` repeats, and the axes that this lies along."""
        if origin := self._made_by(p.broadcast, x):
            return origin[1][0], origin[0].param("axes")
        return x, tuple(range(x.ndim))

    def _number(self, x: Array) -> Any:
        """The one value of all elements, if it is known."""
        x = self._unbroadcast(x)[0]
        if isinstance(x, Tracer) or not x.size:
            return None
        return (
            x.buffer.flat[0] if x.buffer.tobytes() == x.buffer.flat[0].tobytes() * x.size else None
        )

    def _rewritten(
        self, primitive: Primitive[Any], operands: Sequence[Array], params: Params, type: ArrayType
    ) -> Any:
        kind, is_constant = primitive.kind, not any(isinstance(x, Tracer) for x in operands)
        if (
            is_constant
            and kind not in _NEVER_FOLDED
            and type.size <= _LARGEST_FOLDED
            and primitive.lower
        ):
            return evaluate(primitive, operands, params)
        if primitive is p.convolve:
            return p.convolve_by_windows(operands[0], operands[1], **dict(params))
        if kind is Kind.CHECK and self._number(operands[1]):
            return operands[0]
        if primitive is p.contract:
            return _in_native_products(*operands, **dict(params))
        if primitive is p.reduce_prod and is_inexact(type.dtype) and operands[0].size:
            return self._product(operands[0], params[0][1])
        if primitive in (p.reduce_sum, p.reduce_max, p.reduce_min):
            return self._reduced_before_broadcasting(primitive, operands[0], params[0][1], type)
        if kind is Kind.VIEW:
            return self._view(primitive, operands[0], dict(params), type)
        if primitive is p.accumulate and (result := self._added_in_place(*operands)) is not None:
            return result
        if kind is Kind.ELEMENTWISE:
            return self._elementwise(primitive, operands, params, type)
        return None

    def _product(self, x: Array, axes: Axes) -> Array:
        if formats.is_half(x.dtype):
            return p.cast(self._product(p.cast(x, FLOAT32), axes), x.dtype)
        if x.dtype.kind == "c":
            return ranges.product(x, axes, lambda: _product_by_halves(x, axes))
        return ranges.product(
            x, axes, lambda: Trace.record(self, p.reduce_prod, [x], (("axes", axes),))
        )

    def _elementwise(
        self, primitive: Primitive[Any], operands: Sequence[Array], params: Params, type: ArrayType
    ) -> Array | None:
        result = self._before_broadcasting(primitive, operands, params, type)
        if result is None:
            result = self._identity(primitive, operands)
        if result is None:
            result = self._before_repeating(primitive, operands, params)
        return None if result is None else p.broadcast_to(result, type.shape)

    def _added_in_place(self, x: Array, y: Array) -> Array | None:
        """A few small windows of a cotangent go into the rest, with no pass over the whole."""
        for whole, sparse in ((x, y), (y, x)):
            origin = self._made_by(p.assemble, sparse) if whole.shape == sparse.shape else None
            if origin and _LARGEST_FOLDED + 8 * sum(piece.size for piece in origin[1]) < whole.size:
                windows = (p.whole_window(whole.shape), *origin[0].param("windows"))
                return p.assemble(whole, *origin[1], shape=whole.shape, windows=windows, add=True)
        return None

    def _view(
        self, primitive: Primitive[Any], x: Array, params: dict[str, Any], type: ArrayType
    ) -> Any:
        inner, axes = self._unbroadcast(x)
        if inner is not x and primitive is p.broadcast:
            return p.broadcast_along(inner, type.shape, [params["axes"][axis] for axis in axes])
        if primitive is p.broadcast and self._made_by(p.uninitialized, x):
            return p.uninitialized(type=type)
        if inner is not x and not axes:
            return p.broadcast_along(inner, type.shape, ())
        if origin := self._made_by(primitive, x):
            if primitive is p.reshape:
                return p.reshape_to(origin[1][0], type.shape)
            if primitive is p.transpose:
                return p.permute(origin[1][0], [origin[0].param("axes")[k] for k in params["axes"]])
        return None

    def _before_broadcasting(
        self, primitive: Primitive[Any], operands: Sequence[Array], params: Params, type: ArrayType
    ) -> Any:
        """Work on the axes along which some operand varies, and repeat the result."""
        parts = [self._unbroadcast(x) for x in operands]
        axes = sorted({axis for _, own in parts for axis in own})
        if len(axes) == type.ndim and all(
            own or inner is x for x, (inner, own) in zip(operands, parts)
        ):
            return None
        shape = tuple(type.shape[axis] for axis in axes)
        small = [
            p.broadcast_along(x, shape, map(axes.index, own)) if own else x for x, own in parts
        ]
        return p.broadcast_along(primitive(*small, **dict(params)), type.shape, axes)

    def _before_repeating(
        self, primitive: Primitive[Any], operands: Sequence[Array], params: Params
    ) -> Array | None:
        """`repeat` and `tile` reshape a broadcast, which work on their results can go ahead of."""
        origins = [self._made_by(p.reshape, x) for x in operands]
        sources = [origin[1][0] if origin else x for x, origin in zip(operands, origins)]
        arrays = [(origin, x) for origin, x in zip(origins, sources) if origin or x.shape]
        if len({x.shape for _, x in arrays}) != 1:
            return None
        if not all(origin and self._made_by(p.broadcast, x) for origin, x in arrays):
            return None
        shape = max((x.shape for x in operands), key=len)
        return p.reshape_to(primitive(*sources, **dict(params)), shape)

    def _reduced_before_broadcasting(
        self, primitive: Primitive[Any], x: Array, axes: Axes, type: ArrayType
    ) -> Array | None:
        """Reduce only what varies. A sum of repeats is a product, which is no less accurate."""
        inner, own = self._unbroadcast(x)
        if (
            inner is x
            or not 0 < x.size < 1 << 63
            or x.dtype.kind == "c"
            or formats.is_half(x.dtype)
        ):
            return None
        varying = tuple(k for k, axis in enumerate(own) if axis in axes)
        result = primitive(inner, axes=varying) if varying else inner
        repeats = math.prod(x.shape[axis] for axis in axes if axis not in own)
        if primitive is p.reduce_sum:  # which starts from +0
            result = p.add(result * p.cast(scalar(repeats, UINT64), x.dtype), p.like(0, x))
        kept = p.other_axes(x.ndim, axes)
        return p.broadcast_along(result, type.shape, [kept.index(k) for k in own if k in kept])

    def _identity(self, primitive: Primitive[Any], operands: Sequence[Array]) -> Any:
        numbers = list(map(self._number, operands))
        x, y = operands[0], operands[-1]
        if primitive is p.stop_gradient:
            return x
        if primitive is p.negative and (origin := self._made_by(p.negative, x)):
            return origin[1][0]
        if primitive in (p.select, p.gate) and numbers[0] is not None:
            return operands[1] if numbers[0] else y if primitive is p.select else p.like(0, y)
        if x.dtype.kind == "c":
            return None
        if primitive is p.divide and numbers[1] is not None and _has_exact_reciprocal(numbers[1]):
            return p.multiply(x, scalar(1 / numbers[1], x.dtype))
        neutral = (
            _NEUTRAL.get(primitive)
            if x.dtype == bool or primitive in (p.multiply, p.accumulate)
            else None
        )
        if neutral is not None and neutral in numbers:
            return y if numbers[0] == neutral else x
        return None


# A user's `x + 0.0` is not here, as it turns -0.0 into 0.0.
_NEUTRAL = {p.multiply: 1, p.accumulate: 0, p.bitwise_and: True, p.bitwise_or: False}


def _in_native_products(x: Array, y: Array, **labels: Any) -> Array | None:
    """Large products of complex or 16-bit numbers, as products that the processor has."""
    if min(x.size, y.size) <= _LARGEST_FOLDED or min(x.ndim, y.ndim) < 2:
        return None
    product = functools.partial(p.contract, **labels)
    if formats.is_half(x.dtype):
        return p.cast(product(p.cast(x, FLOAT32), p.cast(y, FLOAT32)), x.dtype)
    if x.dtype.kind != "c":
        return None
    (a, b), (c, d) = ((p.real(v), p.imag(v)) for v in (x, y))
    return p.make_complex(product(a, c) - product(b, d), product(a, d) + product(b, c))


def _product_by_halves(x: Array, axes: Axes) -> Array:
    """A reduction keeps each part of a complex number by itself, which a product cannot do.

    Neighbours are paired, as they may cancel where distant factors would overflow together.
    """
    for axis in reversed(axes):
        odd_ones = []
        while (length := x.shape[axis]) > 1:
            half = length // 2
            odd_ones += [p.take_range(x, axis, range(2 * half, length))] * (length % 2)
            x = p.multiply(*(p.take_range(x, axis, range(k, 2 * half, 2)) for k in (0, 1)))
        x = p.reshape_to(functools.reduce(p.multiply, odd_ones[::-1], x), spliced(x.shape, axis))
    return x


def _has_exact_reciprocal(number: Any) -> bool:
    mantissa, exponent = np.frexp(float(number))
    return bool(abs(mantissa) == 0.5 and abs(exponent) < 14)
