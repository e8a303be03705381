"""Short discrete Fourier transforms as straight-line code, and the roots of unity they need."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcarr.core.types import NDArray
from funcarr.scalar.expr import Expr, fma
from funcarr.scalar.formats import add, number, pair, subtract


def roots(powers: Any, order: int) -> NDArray:
    """`exp(-2πi powers / order)`. Whole quarter turns are taken out first, so those are exact."""
    quarters, rest = np.divmod(8 * (np.asarray(powers) % order) + order, 2 * order)
    small = np.exp(-0.25j * np.pi * ((rest - order) / order))
    return np.asarray(small * np.array([1, -1j, -1, 1j])[quarters % 4])


def prime_factors(n: int) -> list[int]:
    """From the least up."""
    factors, candidate = [], 2
    while candidate * candidate <= n:
        if n % candidate:
            candidate += 1
        else:
            factors.append(candidate)
            n //= candidate
    return [*factors, n] if n > 1 else factors


def rotated(x: Expr, root: Expr) -> Expr:
    """The product of two complex numbers."""
    (a, b), (c, d) = x.args, root.args
    return pair(fma(a, c, -(b * d)), fma(a, d, b * c))


def _rotated_by(x: Expr, power: int, order: int) -> Expr:
    if 4 * power % order:
        return rotated(x, number(roots(power, order)[()], x.dtype))
    for _ in range(4 * power // order % 4):
        x = pair(x.args[1], -x.args[0])
    return x


def transformed(values: Sequence[Expr]) -> list[Expr]:
    """The transform of two or more complex numbers, by Cooley and Tukey's splitting."""
    size = len(values)
    radix = prime_factors(size)[0]
    if radix == size:
        return [add(*values), subtract(*values)] if size == 2 else _of_odd_length(values)
    parts = [transformed(values[start::radix]) for start in range(radix)]
    columns = [
        transformed([_rotated_by(x, k * start, size) for start, x in enumerate(column)])
        for k, column in enumerate(zip(*parts))
    ]
    return [x for row in zip(*columns) for x in row]


def _of_odd_length(values: Sequence[Expr]) -> list[Expr]:
    """Opposite elements share their cosines and sines, and so do opposite frequencies."""
    size, first = len(values), values[0]
    half = range(1, size // 2 + 1)
    sums = [add(values[j], values[-j]) for j in half]
    gaps = [subtract(values[j], values[-j]) for j in half]
    result = [_weighted(first, sums, np.ones(len(half)))] * size
    for k in half:
        turns = roots(k * np.array(half), size)
        even = _weighted(first, sums, turns.real)
        odd = _rotated_by(_weighted(None, gaps, -turns.imag), 1, 4)
        result[k], result[-k] = add(even, odd), subtract(even, odd)
    return result


def _weighted(total: Expr | None, values: Sequence[Expr], weights: NDArray) -> Expr:
    for x, weight in zip(values, weights.tolist()):
        if total is None:
            total = pair(*(part * weight for part in x.args))
        else:
            total = pair(*(fma(part, weight, t) for part, t in zip(x.args, total.args)))
    assert total is not None
    return total
