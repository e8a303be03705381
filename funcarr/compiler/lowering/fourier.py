"""Lowering Fourier transforms to nests of short butterflies, which vectorise, fuse and tile.

A signal's axis is taken as several, its *digits*, and each stage transforms along one of them.
Real and imaginary parts are kept apart. Only the forward transform of complex numbers is written
out, and the others are put in terms of it.
"""

import math
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from funcarr import primitives as p
from funcarr.compiler.ir.buffers import Buffer, Store
from funcarr.compiler.lowering.elements import Block, Elements
from funcarr.compiler.lowering.step import Step
from funcarr.compiler.lowering.unrolling import as_loops
from funcarr.core.types import ArrayType, Axes, DType, NDArray, real_dtype, spliced
from funcarr.primitives import kinds
from funcarr.primitives.views import inverse_permutation
from funcarr.scalar import formats
from funcarr.scalar.affine import ZERO, Affine, Index, combine, row_major_strides
from funcarr.scalar.butterflies import prime_factors, roots, rotated, transformed
from funcarr.scalar.expr import TRUE, Expr
from funcarr.scalar.formats import add, choose, conjugate, pair, subtract

_LONGEST_SIGNAL = 1 << 22  # the tables of roots are as long as the signal
_LARGEST_PRIME, _LARGEST_RADIX = 13, 10
_FILLS_VECTORS = 8

Row = Callable[[Affine, Expr], Expr]
"""The elements along one axis, as a function of a position and a guard."""

_tables: weakref.WeakValueDictionary[Hashable, NDArray] = weakref.WeakValueDictionary()


def transform(
    step: Step[kinds.Fourier], x: Elements, axes: Axes, norm: str, size: int = 0
) -> Elements | None:
    *others, last = (axis % x.type.ndim for axis in axes)
    lengths = [*(x.type.shape[axis] for axis in others), size or x.type.shape[last]]
    if not x.type.size or max(lengths) > _LONGEST_SIGNAL:
        return None
    x = Elements(x.type, step.home, x.at, [x])
    is_inverse, is_real = step.primitive.is_inverse, step.primitive.is_real
    along = _inverse if is_inverse else _forward
    if not (is_inverse and is_real):
        x = _from_real(x, last) if is_real else along(x, last)
    for axis in others:
        x = along(x, axis)
    if is_inverse and is_real:
        x = _to_real(x, last, size)
    power = 0.5 if norm == "ortho" else float(is_inverse == (norm == "backward"))
    scale = math.prod(lengths) ** -power
    return _mapped(x, lambda z: formats.by_parts(lambda part: part * scale, z), 1) if power else x


def _mapped(x: Elements, function: Callable[[Expr], Expr], cost: int = 0) -> Elements:
    return Elements(x.type, x.block, lambda index, guard: function(x.at(index, guard)), [x], cost)


def _from_rows(
    x: Elements, axis: int, length: int, rule: Callable[[Row, Affine, Expr], Expr], cost: int
) -> Elements:
    """A complex array whose rows along an axis have this length, and follow from those of `x`."""

    def element(index: Index, guard: Expr) -> Expr:
        return rule(lambda at, guard: x.at(spliced(index, axis, at), guard), index[axis], guard)

    dtype = np.result_type(x.type.dtype, np.complex64)
    return Elements(
        ArrayType(spliced(x.type.shape, axis, length), dtype), x.block, element, [x], cost
    )


def _either(inside: Expr, guard: Expr, row: Row, at: Affine, otherwise: Expr) -> Expr:
    return choose(inside, row(at, guard & inside), otherwise)


class _Planes(NamedTuple):
    """A complex array as two real buffers."""

    real: Buffer
    imag: Buffer

    @staticmethod
    def new(type: ArrayType, order: Axes) -> "_Planes":
        part = ArrayType(type.shape, real_dtype(type.dtype))
        return _Planes(Buffer(part, order), Buffer(part, order))

    @staticmethod
    def table(dtype: DType, compute: Callable[..., NDArray], *sizes: int) -> "_Planes":
        """`compute(*sizes)`, which equal transforms share for as long as any of them lives."""
        if (parts := _tables.get(key := (dtype, compute, sizes))) is None:
            values = compute(*sizes)
            parts = _tables[key] = np.array([values.real, values.imag], real_dtype(dtype))
        return _Planes(*map(Buffer.constant, parts))

    def load(self, index: Index, guard: Expr = TRUE) -> Expr:
        return pair(self.real.load(index, guard), self.imag.load(index, guard))

    def stores(self, index: Index, value: Expr) -> list[Store]:
        return self.real.stores(index, value.args[0]) + self.imag.stores(index, value.args[1])

    def elements(self, type: ArrayType, block: Block) -> Elements:
        return Elements(type, block, self.load, [Elements.of(part, block) for part in self])


def _add_nest(
    block: Block, shape: Sequence[int], order: Axes, stores: Callable[[Index], list[Store]]
) -> None:
    """Loops over a shape, with its axes in this order."""
    back = inverse_permutation(order)
    domain = as_loops(tuple(shape[axis] for axis in order))
    block.add_nest(domain, lambda index: stores(tuple(index[k] for k in back)))


def _copied(x: Elements, order: Axes) -> Elements:
    planes = _Planes.new(x.type, order)
    _add_nest(x.block, x.type.shape, order, lambda index: planes.stores(index, x.at(index)))
    return planes.elements(x.type, x.block)


def _plain(x: Elements) -> Elements:
    """Ready to be read by many copies of a nest's body."""
    return _copied(x, tuple(range(x.type.ndim))) if x.cost > 2 else x


def _radices(length: int) -> list[int]:
    """As few short factors as can be, with the largest at the ends, where they fill the vectors."""
    primes = prime_factors(length)
    for count in range(1, len(primes) + 1):
        radices = [1] * count
        for prime in reversed(primes):
            radices[radices.index(min(radices))] *= prime
        if all(radix <= _LARGEST_RADIX or radix in primes for radix in radices):
            break
    radices.sort()
    return [radices.pop(), *radices]


def _vector_axis(shape: Sequence[int], axis: int) -> int:
    """Vectors run across signals where those lie side by side, or are too short to fill them."""
    others = [k for k, n in enumerate(shape) if k != axis and n >= _FILLS_VECTORS]
    return others[-1] if others and (others[-1] > axis or shape[axis] < 48) else axis


def _forward(x: Elements, axis: int) -> Elements:
    length = x.type.shape[axis]
    if length == 1:
        return x
    if prime_factors(length)[-1] > _LARGEST_PRIME:
        return _by_convolution(x, axis)
    return _Stages(_plain(x), axis).result()


def _inverse(x: Elements, axis: int) -> Elements:
    """Unscaled. Swapping the parts, before and after, reverses the direction."""
    swap = lambda z: pair(*z.args[::-1])
    return _mapped(_forward(_mapped(x, swap), axis), swap)


def _twiddles(radix: int, *rest: int) -> NDArray:
    powers = np.outer(np.arange(radix), np.arange(math.prod(rest)))
    return roots(powers, powers.size).reshape(radix, *rest)


class _Stages:
    """One forward transform, by decimation in frequency.

    Vectors along a signal run over the digits still to do, until those that are done are more.
    One transposing copy then puts the latter innermost, which is the order of the result.
    """

    def __init__(self, x: Elements, axis: int) -> None:
        self.x, self.axis, self.radices = x, axis, _radices(x.type.shape[axis])
        self.type = x.type.with_shape(spliced(x.type.shape, axis, *self.radices))
        self.digits = range(axis, axis + len(self.radices))
        self.vector = _vector_axis(x.type.shape, axis)

    def result(self) -> Elements:
        strides, was_turned = row_major_strides(tuple(self.radices)), False
        x = self.x.viewed(self.type, lambda index: self._joined(index, strides))
        for stage in range(len(self.radices)):
            is_turned = math.prod(self.radices[:stage]) > math.prod(self.radices[stage + 1 :])
            order = self._order(stage, is_turned)
            if self.vector == self.axis and is_turned and not was_turned:
                x, was_turned = _copied(x, order), True
            x = self._butterflies(x, stage, order)
        return x

    def _joined(self, index: Index, strides: Sequence[int]) -> Index:
        digits = index[self.digits.start : self.digits.stop]
        return (*index[: self.axis], combine(digits, strides), *index[self.digits.stop :])

    def _order(self, stage: int, is_turned: bool) -> Axes:
        done, rest = self.digits[: stage + 1][::-1], self.digits[stage + 1 :]
        digits = (*rest, *done) if is_turned else (*done, *rest)
        others = p.other_axes(self.type.ndim, self.digits)
        if self.vector == self.axis:
            return (*others, *digits)
        inner = self.vector + (len(digits) - 1) * (self.vector > self.axis)
        return (*(k for k in others if k != inner), *digits, inner)

    def _butterflies(self, x: Elements, stage: int, order: Axes) -> Elements:
        radix, digit, rest = self.radices[stage], self.digits[stage], self.radices[stage + 1 :]
        twiddles = _Planes.table(x.type.dtype, _twiddles, radix, *rest)
        type = self.type if rest else self.x.type
        natural = (*p.other_axes(type.ndim, [self.vector]), self.vector)
        target = _Planes.new(type, order if rest else natural)
        strides = [math.prod(self.radices[:k]) for k in range(len(self.radices))]

        def stores(index: Index) -> list[Store]:
            places = [spliced(index, digit, Affine(k)) for k in range(radix)]
            found = []
            for k, (place, z) in enumerate(zip(places, transformed(list(map(x.at, places))))):
                if k and rest:
                    z = rotated(z, twiddles.load(place[digit : self.digits.stop]))
                found += target.stores(place if rest else self._joined(place, strides), z)
            return found

        _add_nest(x.block, spliced(self.type.shape, digit, 1), order, stores)
        return target.elements(type, x.block)


def _times(x: Elements, axis: int, factors: _Planes) -> Elements:
    """The first elements of each row, each times its factor."""
    rule = lambda row, at, guard: rotated(row(at, guard), factors.load((at,), guard))
    return _from_rows(x, axis, factors.real.type.size, rule, 6)


def _chirp(length: int) -> NDArray:
    return roots(np.arange(length) ** 2, 2 * length)


def _chirp_spectrum(length: int, size: int) -> NDArray:
    chirp, kernel = _chirp(length), np.zeros(size, complex)
    kernel[:length], kernel[:-length:-1] = chirp.conj(), chirp[1:].conj()
    return np.fft.fft(kernel) / size


def _by_convolution(x: Elements, axis: int) -> Elements:
    """Bluestein's method: any length, as a circular convolution of a convenient one."""
    length = x.type.shape[axis]
    size = min(k << ((2 * length - 2) // k).bit_length() for k in (1, 3, 5))
    chirp = _Planes.table(x.type.dtype, _chirp, length)
    kernel = _Planes.table(x.type.dtype, _chirp_spectrum, length, size)
    zero = formats.number(0, x.type.dtype)
    padded = lambda row, at, guard: _either(at.within(0, length), guard, row, at, zero)
    spectrum = _forward(_from_rows(_times(x, axis, chirp), axis, size, padded, 2), axis)
    return _times(_inverse(_times(spectrum, axis, kernel), axis), axis, chirp)


def _untangling_roots(size: int) -> NDArray:
    return -1j * roots(np.arange(size // 2 + 1), size)


def _untangled(z: Expr, opposite: Expr, root: Expr) -> Expr:
    return add(add(z, conjugate(opposite)), rotated(subtract(z, conjugate(opposite)), root))


def _from_real(x: Elements, axis: int) -> Elements:
    """An even number of real elements are transformed as half as many complex ones."""
    half, is_odd = divmod(x.type.shape[axis], 2)
    if is_odd:
        z = _forward(x.converted(x.type._replace(dtype=np.result_type(x.type.dtype, 1j))), axis)
        return _from_rows(z, axis, half + 1, lambda row, at, guard: row(at, guard), 0)
    # Untangling doubles them, so they are halved first, or a result that fits might overflow.
    packed = lambda row, at, guard: pair(row(at * 2, guard) * 0.5, row(at * 2 + 1, guard) * 0.5)
    z = _plain(_forward(_from_rows(x.for_repeated_reads(2), axis, half, packed, 0), axis))
    table = _Planes.table(z.type.dtype, _untangling_roots, 2 * half)

    def frequency(row: Row, at: Affine, guard: Expr) -> Expr:
        ends = at, at * -1 + half
        mine, opposite = (_either(k.within(0, half), guard, row, k, row(ZERO, guard)) for k in ends)
        return _untangled(mine, opposite, table.load((at,), guard))

    return _from_rows(z, axis, half + 1, frequency, 20)


def _to_real(x: Elements, axis: int, size: int) -> Elements:
    """The imaginary parts that a real signal's spectrum cannot have are ignored."""
    (half, is_odd), x = divmod(size, 2), _plain(x)
    type = ArrayType(spliced(x.type.shape, axis, size), real_dtype(x.type.dtype))
    table = _Planes.table(x.type.dtype, _untangling_roots, size)

    def frequency(row: Row, at: Affine, guard: Expr) -> Expr:
        def read(k: Affine, guard: Expr) -> Expr:
            real, imag = row(k, guard).args
            return pair(real, choose(at.within(1, size), imag, real.like(0)))

        if not is_odd:
            root = conjugate(table.load((at,), guard))
            return _untangled(read(at, guard), read(at * -1 + half, guard), root)
        is_given = at.within(0, half + 1)
        return _either(is_given, guard, read, at, conjugate(row(at * -1 + size, guard & ~is_given)))

    z = _inverse(_from_rows(x, axis, size if is_odd else half, frequency, 20), axis)
    if is_odd:
        return z.converted(type)
    result = Buffer(type)

    def stores(index: Index) -> list[Store]:
        places = (spliced(index, axis, index[axis] * 2 + k) for k in (0, 1))
        return [s for at, part in zip(places, z.at(index).args) for s in result.stores(at, part)]

    x.block.add_nest(as_loops(z.type.shape), stores)
    return Elements.of(result, x.block)
