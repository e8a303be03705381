"""Parts and products of stacks of matrices, composed of other primitives for the rules to use."""

import operator

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.primitives.rules import Rule

__all__ = [
    "adjoint", "diagonal_of", "half_of_lower", "hermitian_from_lower", "identity_like",
    "matrix_product", "on_diagonal", "swap_last", "triangle",
]  # fmt: skip


def swap_last(a: Array) -> Array:
    return p.move_axis(a, -1, -2)


def adjoint(a: Array) -> Array:
    return swap_last(p.conjugate(a) if a.dtype.kind == "c" else a)


def matrix_product(a: Array, b: Array) -> Array:
    """`a @ b` for stacks with the same batch axes."""
    batch = range(a.ndim - 2)
    return p.contract_labelled(a, [*batch, *"ik"], b, [*batch, *"kj"], [*batch, *"ij"])


def _compared(compare: Rule, a: Array, shift: int = 0) -> Array:
    """`compare(row + shift, column)`, for one matrix of the stack."""
    m, n = a.shape[-2:]
    rows = p.iota(size=m) + shift if shift else p.iota(size=m)
    flags: Array = compare(p.broadcast_along(rows, (m, n), [0]), p.axis_iota((m, n), 1))
    return flags


def on_diagonal(a: Array) -> Array:
    return p.broadcast_to(_compared(operator.eq, a), a.shape)


def identity_like(a: Array) -> Array:
    return p.broadcast_to(p.cast(_compared(operator.eq, a), a.dtype), a.shape)


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    """One triangle of each matrix, with zeros in the other."""
    compare, shift = (operator.ge, -strict) if lower else (operator.le, +strict)
    return p.gate(p.broadcast_to(_compared(compare, a, shift), a.shape), a)


def diagonal_of(a: Array) -> Array:
    positions = p.axis_iota((*a.shape[:-2], min(a.shape[-2:])), a.ndim - 2)
    return p.gather(a, positions, positions, batch=a.ndim - 2)


def half_of_lower(a: Array) -> Array:
    """The lower triangle, with its diagonal halved."""
    return triangle(a, lower=True) * (1 - 0.5 * identity_like(a))


def hermitian_from_lower(a: Array) -> Array:
    """The Hermitian matrix with this lower triangle."""
    half = half_of_lower(a)
    return p.accumulate(half, adjoint(half))
