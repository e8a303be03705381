"""`spsolve`: SuperLU's factors, with derivatives from the equation."""

from collections.abc import Callable

from numpy.linalg import LinAlgError

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.lax.implicit import custom_linear_solve
from funcarr.lax.matrices import as_inexact, quiet
from funcarr.numpy.arguments import check_option
from funcarr.numpy.sparse import is_sparse
from funcarr.sparse.arrays import csr_array
from funcarr.sparse.parsing import MatrixLike
from funcarr.transforms.record import is_traced

__all__ = ["as_square", "factorised", "spsolve"]

_ORDERINGS = "NATURAL", "MMD_ATA", "MMD_AT_PLUS_A", "COLAMD"


def as_square(name: str, A: MatrixLike) -> csr_array:
    if callable(A):
        raise error(TypeError, f"`{name}` needs the entries of a matrix, not an operator")
    matrix = csr_array(A)
    if matrix.shape[0] != matrix.shape[1]:
        raise error(ValueError, f"`{name}` needs a square matrix, not the shape {matrix.shape}")
    return matrix


def factorised(
    matrix: csr_array, ordering: str = "", raises: bool = True
) -> Callable[[Array], Array]:
    """A function that solves with the matrix. If that is singular, it raises or gives NaN."""
    operands = p.stop_gradient(matrix.values()), *matrix.pattern.operands
    digest, is_regular = p.sparse_lu(*operands, ordering=ordering)
    if raises:  # every solve needs the digest, also where a gradient does not need the solution
        digest = p.checked(digest, is_regular, LinAlgError, "Singular matrix")

    def substitute(b: Array, transpose: bool = False) -> Array:
        columns = p.reshape_to(b, (*b.shape, 1)[:2])
        x = p.sparse_lu_solve(*operands, digest, columns, ordering=ordering, transpose=transpose)
        return p.reshape_to(x, b.shape)

    def solve(b: Array) -> Array:
        if not (is_traced(b) or is_traced(matrix.data)):
            return substitute(b)
        forward, backward = (lambda _, y: substitute(y)), (lambda _, y: substitute(y, True))
        x: Array = custom_linear_solve(matrix.times, b, forward, backward)
        return x

    return solve


def spsolve(
    A: MatrixLike, b: ArrayLike, permc_spec: str | None = None, use_umfpack: bool = True
) -> Array:
    """The `x` at which `A @ x` is `b`, by SuperLU. Derivatives reuse the factors.

    Args:
        A: A square sparse array of funcarr's or SciPy's.
        b: A dense vector or matrix. As in SciPy, a single column gives a vector.
        permc_spec: SuperLU's ordering of the unknowns. By default it is chosen to suit `A`.
        use_umfpack: Changes nothing.

    Raises:
        LinAlgError: If `A` is singular, or within rounding of that.

    >>> import funcarr
    >>> from funcarr.scipy.sparse import eye_array
    >>> funcarr.grad(lambda scale: spsolve(scale * eye_array(3), [1.0, 2.0, 5.0]).sum())(2.0)
    Array(-2., dtype=float64)
    """
    if permc_spec is not None:
        check_option("permc_spec", permc_spec, _ORDERINGS)
    if is_sparse(b):
        raise error(TypeError, "`spsolve` needs a dense `b`: pass `b.toarray()`")
    matrix = as_square("spsolve", A)
    data, b = as_inexact(matrix.values(), fnp.asarray(b))
    if b.ndim not in (1, 2) or len(b) != matrix.shape[0]:
        message = f"`spsolve` needs a vector or a matrix with {matrix.shape[0]} rows"
        raise error(ValueError, f"{message}, but `b` has the shape {b.shape}")
    b = b.ravel() if b.shape[1:] == (1,) else b
    if not len(b):
        return b
    return factorised(matrix.with_data(data), permc_spec or "", raises=not quiet())(b)
