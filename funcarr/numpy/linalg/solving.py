"""Square systems, inverses and determinants."""

from typing import NamedTuple

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.numpy.linalg.operands import as_matrices, hermitian_part, solve_system

__all__ = ["cholesky", "inv", "slogdet", "solve"]


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """`x` with `a @ x = b`."""
    return solve_system("solve", lambda a, b: p.solve(a, b, transpose=False), a, b)


def inv(a: ArrayLike) -> Array:
    """The inverse."""
    a = as_matrices("inv", a)
    return p.solve(a, p.identity_like(a), transpose=False)


def slogdet(a: ArrayLike) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its size."""
    return SlogdetResult(*p.slogdet(as_matrices("slogdet", a)))


def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The triangular factor of a positive definite matrix."""
    a = as_matrices("cholesky", a)
    if symmetrize_input:
        a = hermitian_part(a)
    return p.adjoint(p.cholesky(p.adjoint(a))) if upper else p.cholesky(a)
