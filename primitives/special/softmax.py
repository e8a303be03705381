"""Softmax, its logarithm and `logsumexp`, of real numbers in single or double precision.

The slope of each entry holds its tangent less the mean tangent. For an entry whose probability is
near 1 that difference cancels, so there the rules measure every tangent from that entry's own.

`masked` says that -inf stands for entries that are left out, perhaps all those of a row.
"""

from collections.abc import Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.types import ArrayType, Axes, NDArray
from funcarr.primitives import rules
from funcarr.primitives.library import library
from funcarr.primitives.rules import Operation, Rule

__all__ = ["log_softmax", "logsumexp", "softmax"]

_LEADING = 0.75  # well above 1/2, so that rounding cannot let two entries pass it


class _Terms:
    """The exponentials of `x` less its peak, with their total, which is 1 for an empty sum."""

    def __init__(self, x: Array, axes: Axes, masked: bool, reduces: bool = False) -> None:
        self.axes, may_be_empty = axes, masked or reduces
        # The peak is differentiated, so that higher derivatives too are measured from its entry.
        self.peak = p.reduce_max(x, axes=axes)
        shift = p.gate(abs(self.peak) != np.inf, self.peak) if may_be_empty else self.peak
        self.shifted = x - p.unreduce(shift, x, axes)
        self.terms = p.exp(self.shifted)
        total = p.reduce_sum(self.terms, axes=axes)
        self.total = total + (self.peak == -np.inf) if may_be_empty else total

    def spread(self, y: Array) -> Array:
        return p.unreduce(y, self.terms, self.axes)

    def rest(self) -> Array:
        """If one entry leads, the total of all the others."""
        return p.reduce_sum(p.gate(self.terms < 0.5, self.terms), axes=self.axes)

    def softmax(self) -> Array:
        return self.terms * self.spread(p.reciprocal(self.total))

    def log_total(self, rest: Array) -> Array:
        """What a total near 1 lost of the `rest` may be all that its logarithm holds."""
        return p.log(self.total) + p.gate(self.total < 1 / _LEADING, rest - (self.total - 1))

    def log_softmax(self, rest: Array) -> Array:
        return self.shifted - self.spread(self.log_total(rest))

    def logsumexp(self) -> Array:
        return self.log_total(self.rest()) + self.peak


def _expand_log_softmax(x: Array, axes: Axes, masked: bool) -> Array:
    row = _Terms(x, axes, masked)
    return row.log_softmax(row.rest())


def _softmax_jvp(
    operands: Sequence[Array], tangents: Sequence[Array], axes: Axes, masked: bool
) -> tuple[Array, Array]:
    y, (t,) = softmax(*operands, axes=axes, masked=masked), tangents
    leads = y > _LEADING
    t = p.gate(~leads, t - p.unreduce(p.reduce_sum(p.gate(leads, t), axes=axes), t, axes))
    return y, y * (t - p.unreduce(p.reduce_sum(y * t, axes=axes), y, axes))


def _log_softmax_jvp(
    operands: Sequence[Array], tangents: Sequence[Array], axes: Axes, masked: bool
) -> tuple[Array, Array]:
    """The two sums do not depend on each other, so that their transposes share one pass."""
    row, (t,) = _Terms(operands[0], axes, masked), tangents
    leads, rest = row.terms > row.spread(_LEADING * row.total), row.rest()
    own, t = p.reduce_sum(p.gate(leads, t), axes=row.axes), p.gate(~leads, t)
    mean = (p.reduce_sum(t * row.terms, axes=row.axes) - own * rest) / row.total
    return row.log_softmax(rest), t - (p.gate(~leads, row.spread(own)) + row.spread(mean))


def _logsumexp_jvp(
    operands: Sequence[Array], tangents: Sequence[Array], axes: Axes, masked: bool
) -> tuple[Array, Array]:
    row = _Terms(operands[0], axes, masked, reduces=True)
    return row.logsumexp(), p.reduce_sum(tangents[0] * row.terms, axes=row.axes) / row.total


def _kept(reduction: Operation, x: NDArray, axes: Axes) -> NDArray:
    shape = [1 if k in axes else n for k, n in enumerate(x.shape)]
    return np.asarray(reduction.evaluate(x, axes)).reshape(shape)


def _exponentials(x: NDArray, axes: Axes, masked: bool) -> tuple[NDArray, NDArray, NDArray]:
    """On NumPy: the peak, what is taken off for it, and the terms, in an array of their own."""
    peak = _kept(p.reduce_max, x, axes)
    shift = np.where(np.isinf(peak), 0, peak) if masked else peak
    terms = np.subtract(x, shift, out=np.empty_like(x))
    return peak, shift, np.exp(terms, out=terms)


def _numpy_log_total(terms: NDArray, axes: Axes) -> NDArray:
    total = _kept(p.reduce_sum, terms, axes)
    if not np.count_nonzero(is_near := total < 1.01):
        return np.log(total)
    terms *= terms != 1
    return np.log1p(np.where(is_near, _kept(p.reduce_sum, terms, axes), total - 1))


def _softmax(x: NDArray, axes: Axes, masked: bool) -> NDArray:
    peak, _, terms = _exponentials(x, axes, masked)
    total = _kept(p.reduce_sum, terms, axes)
    terms *= np.reciprocal(total + (peak == -np.inf) if masked else total)
    return terms


def _log_softmax(x: NDArray, axes: Axes, masked: bool) -> NDArray:
    _, shift, terms = _exponentials(x, axes, masked)
    logarithm = _numpy_log_total(terms, axes)
    return np.subtract(np.subtract(x, shift, out=terms), logarithm, out=terms)


def _logsumexp(x: NDArray, axes: Axes, masked: bool) -> NDArray:
    peak, _, terms = _exponentials(x, axes, masked=True)
    return (_numpy_log_total(terms, axes) + peak).squeeze(axes)


def _along_axes(
    name: str, evaluate: Rule, expand: Rule, jvp: Rule, reduces: bool = False
) -> Operation:
    def type_rule(x: ArrayType, axes: Axes, masked: bool) -> ArrayType:
        rules.require_dtype(name, "f", x)
        (reduced,) = p.reduce_sum.as_list(p.reduce_sum.type_rule(x, axes))
        return reduced if reduces else x

    def batch(operands: Sequence[Array], _: object, axes: Axes, **params: object) -> Array:
        return primitive(*operands, axes=rules.shifted(axes), **params)

    def samples(rng: np.random.Generator) -> list[Sample]:
        cases = [
            ((3, 4), "f8", (1,), False),
            ((2, 3, 2), "f8", (0, 2), True),
            ((9,), "f4", (0,), False),
        ]
        return [
            sample(rules.random_array(rng, shape, dtype, (-4, 4)), axes=axes, masked=masked)
            for shape, dtype, axes, masked in cases
        ]

    primitive: Primitive[Array] = library(
        name, type_rule, evaluate, expand=expand, joint_jvp=jvp, batch=batch, samples=samples
    )
    return primitive


softmax = _along_axes(
    "softmax", _softmax, lambda x, **params: _Terms(x, **params).softmax(), _softmax_jvp
)

log_softmax = _along_axes("log_softmax", _log_softmax, _expand_log_softmax, _log_softmax_jvp)

logsumexp = _along_axes(
    "logsumexp", _logsumexp,
    lambda x, **params: _Terms(x, **params, reduces=True).logsumexp(), _logsumexp_jvp, reduces=True,
)  # fmt: skip
