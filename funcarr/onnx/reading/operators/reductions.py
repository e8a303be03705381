"""Reductions, running totals, ordering and products of matrices."""

import math
from collections.abc import Callable

import numpy as np

from funcarr import nn
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.types import Axes, is_inexact
from funcarr.numpy import analysis
from funcarr.onnx.reading.importer import Importer, Static, one
from funcarr.scalar import monoids

__all__ = ["IMPORTERS"]


def _reduction(function: Callable[..., Array]) -> Importer:
    def reduce(
        x: Array, axes: Static = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        chosen = np.ravel([] if axes is None else axes).tolist()
        chosen = tuple(chosen if chosen or noop_with_empty_axes else range(x.ndim))
        return p.cast(function(x, axis=chosen, keepdims=bool(keepdims)), x.dtype)

    return reduce


def _extreme(function: Callable[..., Array], monoid: monoids.Monoid) -> Importer:
    """Over no elements, ONNX gives the type's own extreme."""

    def reduce(x: Array, **options: object) -> Array:
        if x.size:
            return function(x, **options)
        return function(x, initial=monoid.identity(x.dtype), **options)

    return _reduction(reduce)


def _length(x: Array, axis: Axes, keepdims: bool) -> Array:
    total = fnp.sum(x * x, axis, keepdims=keepdims)
    return p.norm_root(total) if is_inexact(total.dtype) else fnp.sqrt(total)


def _position(function: Callable[..., Array]) -> Importer:
    def find(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        if select_last_index:
            return x.shape[axis] - 1 - function(fnp.flip(x, axis), axis, keepdims=bool(keepdims))
        return function(x, axis, keepdims=bool(keepdims))

    return find


def _running(primitive: Callable[..., Array], identity: int) -> Importer:
    def accumulate(x: Array, axis: Static, *, exclusive: int = 0, reverse: int = 0) -> Array:
        along = {"axis": range(x.ndim)[one(axis)], "reverse": bool(reverse)}
        y = primitive(x, **along)
        return p.previous(y, identity, **along) if exclusive else y

    return accumulate


def _top_k(
    x: Array, k: Static, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Array, Array]:
    order = analysis.argsort(x, axis, descending=bool(largest))
    order = p.take_range(order, axis % x.ndim, range(one(k)))
    return fnp.take_along_axis(x, order, axis), order


def _along_axis(function: Callable[..., Array]) -> Importer:
    """Before opset 13, these work on all the axes from `axis` on."""

    def apply(x: Array, *, axis: int | None = None, opset: int) -> Array:
        if opset >= 13:
            return function(x, -1 if axis is None else axis)
        axis = 1 if axis is None else axis
        return function(x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1).reshape(x.shape)

    return apply


def _hardmax(x: Array, axis: int) -> Array:
    return p.cast(p.axis_iota(x.shape, axis % x.ndim) == x.argmax(axis, keepdims=True), x.dtype)


def _gemm(
    a: Array, b: Array, c: Array | None = None, *, alpha: float = 1.0, beta: float = 1.0,
    transA: int = 0, transB: int = 0,
) -> Array:  # fmt: skip
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta:
        y += c if beta == 1 else beta * c
    return p.cast(y, a.dtype)


def _fourier(
    x: Array, length: Static = None, axis: Static = None, *, inverse: int = 0, onesided: int = 0,
    opset: int,
) -> Array:  # fmt: skip
    """Complex numbers are pairs along the last axis."""
    axis = (-2 if opset >= 20 else 1) if axis is None else one(axis)
    where = {"n": None if length is None else one(length), "axis": axis % x.ndim}
    signal = p.make_complex(x[..., 0], x[..., 1]) if x.shape[-1] == 2 else x[..., 0]
    if inverse and onesided:
        return p.cast(fnp.fft.irfft(signal, **where)[..., None], x.dtype)
    y = (fnp.fft.ifft if inverse else fnp.fft.rfft if onesided else fnp.fft.fft)(signal, **where)
    return p.cast(fnp.stack([y.real, y.imag], -1), x.dtype)


IMPORTERS: dict[str, Importer] = {
    "ReduceL1": _reduction(lambda x, **options: fnp.sum(abs(x), **options)),
    "ReduceL2": _reduction(_length),
    "ReduceLogSum": _reduction(lambda x, **options: fnp.log(fnp.sum(x, **options))),
    "ReduceLogSumExp": _reduction(nn.logsumexp),
    "ReduceMax": _extreme(fnp.max, monoids.MAXIMUM),
    "ReduceMean": _reduction(fnp.mean),
    "ReduceMin": _extreme(fnp.min, monoids.MINIMUM),
    "ReduceProd": _reduction(fnp.prod),
    "ReduceSum": _reduction(fnp.sum),
    "ReduceSumSquare": _reduction(lambda x, **options: fnp.sum(x * x, **options)),
    "ArgMax": _position(fnp.argmax),
    "ArgMin": _position(fnp.argmin),
    "CumProd": _running(p.cumprod, 1),
    "CumSum": _running(p.cumsum, 0),
    "TopK": _top_k,
    "Hardmax": _along_axis(_hardmax),
    "LogSoftmax": _along_axis(nn.log_softmax),
    "Softmax": _along_axis(nn.softmax),
    "Det": lambda x: fnp.linalg.det(x),
    "DFT": _fourier,
    "Einsum": lambda *xs, equation: p.cast(fnp.einsum(equation.replace(" ", ""), *xs), xs[0].dtype),
    "Gemm": _gemm,
    "MatMul": lambda a, b: a @ b,
}
