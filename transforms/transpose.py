"""Running the linear part of a program backwards."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import apply
from funcarr.core.primitive import Kind
from funcarr.core.program import Equation, Program, Var
from funcarr.core.types import BOOL, INT64, ArrayType, Axes, Shape, is_inexact
from funcarr.primitives.rules import is_linear
from funcarr.transforms.cotangents import Cotangent, Mask, Total

_MOVES_ELEMENTS = {Kind.VIEW, Kind.ASSEMBLE, Kind.REDUCE, Kind.SCATTER}
_KEEP_ONE_FLAG = {p.reshape, p.transpose, p.reduce_sum, p.assemble}


def are_linear(operands: Sequence[Array | ArrayType]) -> list[bool]:
    return list(map(is_linear, operands))


class Transposer:
    """A separated program, with its known part applied and its linear part ready to reverse.

    An argument that the program is linear in is given as its type. The cotangents of those that
    `masked_inputs` flags keep their masks, for the program around this one.
    """

    def __init__(
        self,
        program: Program,
        arguments: Iterable[Array | ArrayType],
        masked_inputs: Iterable[bool] = (),
    ) -> None:
        self.program = program
        self.values: dict[Var, Any] = dict(zip(program.inputs, arguments, strict=True))
        self.linear_inputs = [v for v in program.inputs if self._is_linear(v)]
        self.linear: list[Equation] = []
        # A mask matters only to a cotangent that is yet to meet a slope that might not be finite.
        self.needs_mask = set(compress(self.linear_inputs, masked_inputs))
        self._harmless: set[Var] = set()
        for equation in program.equations:
            self._visit(equation)

    def _is_linear(self, var: Var) -> bool:
        return isinstance(self.values[var], ArrayType)

    def _visit(self, equation: Equation) -> None:
        primitive, inputs, _, outputs = equation
        known = [v for v in inputs if not self._is_linear(v)]
        if len(known) == len(inputs):
            self.values.update(zip(outputs, apply(equation, [self.values[v] for v in inputs])))
            is_finite = primitive is p.constant and np.isfinite(equation.param("value").value).all()
            if is_finite or (primitive is p.broadcast and inputs[0] in self._harmless):
                self._harmless.update(outputs)
            return
        self.linear.append(equation)
        self.values.update(zip(outputs, self.program.types_of(outputs)))
        slopes = [v for v in known if is_inexact(self.program.types[v].dtype)]
        risky = primitive is p.divide or not self._harmless.issuperset(slopes)
        if risky or not self.needs_mask.isdisjoint(inputs):
            self.needs_mask.update(outputs)

    def pull_back(
        self, cotangents: Iterable[Cotangent | None], into: Iterable[Cotangent | None] = ()
    ) -> list[Cotangent | None]:
        """From a cotangent for each output, those of the linear inputs, added to any `into`."""
        totals: dict[Var, Total] = {}

        def total(var: Var) -> Total:
            if var not in totals:
                totals[var] = Total(self.program.types[var], var in self.needs_mask)
            return totals[var]

        for var, start in zip(self.linear_inputs, into):
            if start is not None:
                total(var).add(start)
        for var, ct in zip(self.program.outputs, cotangents, strict=True):
            if ct is not None and self._is_linear(var):
                total(var).add(ct)
        for equation in reversed(self.linear):
            cts = [totals.pop(v).result() if v in totals else None for v in equation.outputs]
            # Other ranks wait for a collective, even if this one has nothing to add.
            if not any(cts) and not (
                equation.primitive.has_effect and equation.primitive.transpose
            ):
                continue
            operands, first = [self.values[v] for v in equation.inputs], cts[0]
            if equation.primitive is p.take_window and first:
                total(equation.inputs[0]).add_in_window(first, equation.param("window"))
            elif equation.primitive is p.gather and first:
                total(equation.inputs[0]).add_at(first, operands[1:], equation.param("batch"))
            else:
                for var, ct in zip(equation.inputs, _transposed(equation, cts, operands)):
                    if ct is not None and self._is_linear(var):
                        total(var).add(ct)
        return [total(var).result() for var in self.linear_inputs]


def _transposed(equation: Equation, cts: list[Any], operands: list[Any]) -> Sequence[Any]:
    primitive, params, ct = equation.primitive, dict(equation.params), cts[0]
    is_product = primitive in (p.multiply, p.contract) and isinstance(operands[0], ArrayType)
    is_nonlinear = (is_product or primitive is p.divide) and isinstance(operands[1], ArrayType)
    if primitive.transpose is None or is_nonlinear:
        raise error(
            NotImplementedError,
            f"reverse mode cannot go through {primitive} of a tangent. "
            "A rule for forward mode must be linear in its tangents.",
        )
    if primitive.kind is Kind.CONTROL:
        return primitive.transpose(cts, *operands, **params)  # type: ignore[no-any-return]
    if primitive.kind is Kind.ELEMENTWISE:
        return _through_elementwise(equation, ct, operands)
    if primitive is p.contract and ct.mask:
        return _through_product(ct, *operands, **params)
    if primitive is p.recurrence and ct.mask:
        return [None, _through_recurrence(ct, operands[0], **params)]
    if primitive is p.convolve and ct.mask:
        return _through_convolution(ct, *operands, **params)
    if primitive is p.broadcast:
        return [_summed(ct, p.other_axes(ct.value.ndim, params["axes"]))]
    if primitive.multiple_results:
        cleaned = [ct and ct.cleaned() for ct in cts]
        return [_plain(x) for x in primitive.transpose(cleaned, *operands, **params)]
    values = primitive.transpose(ct.cleaned(), *operands, **params)
    if ct.mask and (axes := _mixed_axes(equation, ct.value.ndim)):
        mask = ct.mask.mixed(axes)
        return [None if x is None else Cotangent(x, mask, clean=False) for x in values]
    moves = primitive.kind in _MOVES_ELEMENTS or primitive is p.cumsum
    if not (moves and ct.mask) and primitive is not p.scatter_set:
        return [_plain(x) for x in values]
    if ct.mask and ct.mask.flags.size == 1 and primitive in _KEEP_ONE_FLAG:
        flag = p.reshape_to(ct.mask.flags, ())
        return [Cotangent(x).where(flag)._replace(clean=True) for x in values]
    # On booleans a sum is `or`, so the same rule says where the elements that count came from.
    as_flags = [ArrayType(x.shape, BOOL) if isinstance(x, ArrayType) else x for x in operands]
    flags = primitive.transpose(ct.flags(), *as_flags, **params)
    return [Cotangent(value, Mask(mask)) for value, mask in zip(values, flags)]


def _mixed_axes(equation: Equation, ndim: int) -> Axes:
    """The axes along which a library routine mixes elements. Masks pass along all the others."""
    if equation.primitive in (p.fft, p.ifft, p.rfft, p.irfft):
        return tuple(sorted(axis + ndim for axis in equation.param("axes")))
    if equation.primitive in (p.solve, p.triangular_solve, p.least_squares, p.resolvent):
        return (ndim - 2,)
    return (ndim - 2, ndim - 1) if equation.primitive in (p.cofactors, p.sylvester) else ()


def _plain(value: Array | None) -> Cotangent | None:
    return None if value is None else Cotangent(value)


def _summed(ct: Cotangent, axes: Axes) -> Cotangent:
    return Cotangent(p.reduce_sum(ct.cleaned(), axes=axes), ct.mask and ct.mask.any(axes))


def _through_elementwise(equation: Equation, ct: Cotangent, operands: list[Any]) -> list[Any]:
    results: list[Cotangent | None]
    if equation.primitive is p.select:
        results = [None, ct.where(operands[0]), ct.where(~operands[0])]
    else:
        assert equation.primitive.transpose
        values = equation.primitive.transpose(ct.value, *operands, **dict(equation.params))
        clean = ct.clean and equation.primitive not in (p.multiply, p.divide)
        results = [None if x is None else Cotangent(x, ct.mask, clean) for x in values]
    everything = tuple(range(ct.value.ndim))
    return [
        _summed(result, everything)
        if result and isinstance(x, ArrayType) and x.ndim < len(everything)
        else result
        for x, result in zip(operands, results)
    ]


def _through_product(ct: Cotangent, x: Any, y: Any, left: Axes, right: Axes) -> list[Any]:
    """Whole rows and columns that are masked leave out the other operand's as well."""
    assert ct.mask and p.contract.transpose
    flipped = not isinstance(x, ArrayType)
    mine, other, theirs = (right, x, left) if flipped else (left, y, right)
    summed = [k for k in theirs if k >= 0 and k not in mine]
    varies = any(ct.mask.flags.shape[k] > 1 for k in summed)
    # One flag is applied to the smaller array, which leaves a loop's sums of products plain.
    is_cheaper = ct.mask.flags.size == 1 and other.size < (y if flipped else x).size
    if (varies or is_cheaper) and (used := _mask_for_labels(ct.mask, theirs)):
        other = p.select(used.expanded(other.shape), other, p.like(0, other))
    operands = (other, y) if flipped else (x, other)
    value = p.contract.transpose(ct.cleaned(), *operands, left=left, right=right)[flipped]
    result = Cotangent(value, _mask_for_labels(ct.mask, mine), clean=is_cheaper)
    return [None, result] if flipped else [result, None]


def _through_recurrence(ct: Cotangent, a: Array, axis: int, reverse: bool) -> Cotangent:
    """Steps after the last result that counts are left out, with their factors."""
    assert p.recurrence.transpose
    reached = p.cumsum(ct.flags(), axis=axis, reverse=not reverse)
    a = p.select(reached, a, p.like(0, a))
    _, value = p.recurrence.transpose(ct.cleaned(), a, a.type, axis=axis, reverse=reverse)
    return Cotangent(value, Mask(reached))


def _through_convolution(ct: Cotangent, x: Any, y: Any, kept: range) -> list[Any]:
    """An element of either operand is left out unless a result within its reach counts."""
    if not isinstance(x, ArrayType):
        return _through_convolution(ct, y, x, kept)[::-1]
    assert p.convolve.transpose
    last = x.ndim - 1
    counted = p.cumsum(p.cast(ct.flags(), INT64), axis=last, reverse=False)
    counted = p.concatenate([p.zeros(ArrayType((*x.shape[:-1], 1), INT64)), counted], last)

    def used(shape: Shape, reach: int) -> Array:
        first = p.axis_iota(shape, last) - kept.start
        ends = (p.clip(k, p.like(0, k), p.like(len(kept), k)) for k in (first, first + reach))
        return p.less(*(p.take_last(counted, k) for k in ends))

    other = p.select(used(y.shape, x.shape[-1]), y, p.like(0, y))
    value, _ = p.convolve.transpose(ct.cleaned(), x, other, kept=kept)
    return [Cotangent(value, Mask(used(x.shape, y.shape[-1])), clean=False), None]


def _mask_for_labels(mask: Mask, labels: Axes) -> Mask | None:
    """For an operand of a product, which of its elements feed some result that counts."""
    shared = [k for k in labels if k >= 0]
    reduced = mask.any(p.other_axes(mask.flags.ndim, shared))
    if reduced is None:
        return None
    flags = p.permute(reduced.flags, [sorted(shared).index(k) for k in shared])
    return Mask(p.reshape_to(flags, tuple(mask.flags.shape[k] if k >= 0 else 1 for k in labels)))
