"""Krylov solvers on pytrees, differentiated implicitly."""

import functools
from collections.abc import Callable
from typing import Any

from funcarr import lax, tree
from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.lax.implicit import Function, as_floats, solve_implicitly, transposed
from funcarr.transforms.shapes import eval_shape

__all__ = ["bicgstab", "cg"]


def _dot(x: Any, y: Any) -> Any:
    return sum(map(fnp.vdot, tree.leaves(x), tree.leaves(y)))


def _norm(x: Any) -> Array:
    return fnp.sqrt(fnp.real(_dot(x, x)))


def _plus(x: Any, factor: Any, y: Any) -> Any:
    return tree.map(lambda u, v: u + factor * v, x, y)


def _conjugate_gradients(A: Function, M: Function, x: Any, r: Any, goes_on: Any) -> Any:
    def step(state: Any) -> Any:
        count, r, x, direction, before = state
        z = M(r)
        energy = fnp.real(_dot(r, z))
        direction = _plus(z, energy / before, direction)
        image = A(direction)
        length = energy / fnp.real(_dot(direction, image))
        return count + 1, _plus(r, -length, image), _plus(x, length, direction), direction, energy

    return lax.while_loop(goes_on, step, (0, r, x, tree.map(fnp.zeros_like, r), 1.0))[1:3]


def _stabilized(A: Function, M: Function, x: Any, r: Any, goes_on: Any) -> Any:
    def step(state: Any) -> Any:
        count, r, x, shadow, direction, rho = state
        y = M(direction)
        v = A(y)
        alpha = rho / _dot(shadow, v)
        half = _plus(r, -alpha, v)
        z = M(half)
        t = A(z)
        size = _dot(t, t)
        omega = fnp.where(size == 0, 0, _dot(t, half) / size)
        x, r = _plus(_plus(x, alpha, y), omega, z), _plus(half, -omega, t)
        overlap = _dot(shadow, r)
        direction = _plus(r, overlap / rho * (alpha / omega), _plus(direction, -omega, v))
        # The method breaks down once the residual is orthogonal to its shadow, so it starts anew.
        lost = abs(overlap) <= fnp.finfo(overlap.dtype).eps * _norm(shadow) * _norm(r)
        choose = functools.partial(fnp.where, lost | (omega == 0))
        return count + 1, r, x, *tree.map(choose, (r, r, _dot(r, r)), (shadow, direction, overlap))

    return lax.while_loop(goes_on, step, (0, r, x, r, r, _dot(r, r)))[1:3]


def _as_operator(matrix: Any, role: str) -> Function:
    if callable(matrix):
        return matrix  # type: ignore[no-any-return]
    if hasattr(matrix, "tocoo"):
        entries = matrix.tocoo()
        shape = entries.shape
        values, rows, columns = map(as_array, (entries.data, *entries.coords))

        def product(x: Array) -> Array:
            terms = values.reshape(-1, *[1] * (x.ndim - 1)) * x[columns]
            total: Array = fnp.zeros((shape[0], *x.shape[1:]), terms.dtype).at[rows].add(terms)
            return total
    else:
        dense = as_array(matrix)
        shape, product = dense.shape, functools.partial(fnp.matmul, dense)

    def checked(x: Any) -> Any:
        if not isinstance(x, Array) or not x.ndim or shape != (len(x), len(x)):
            found = tree.map(fnp.shape, x)
            message = f"`{role}` must be a function or a square matrix that suits `b`"
            raise error(ValueError, f"{message}, but their shapes are {shape} and {found}")
        return product(x)

    return checked


def _solve(
    method: Callable[..., Any], A: Any, b: Any, x0: Any, tol: Any, atol: Any, maxiter: Any, M: Any
) -> tuple[Any, None]:
    matvec = _as_operator(A, "A")
    precondition = _as_operator((lambda x: x) if M is None else M, "M")
    b = as_floats(b, "`b`")
    dtype = fnp.result_type(*(x.dtype for x in tree.leaves((b, eval_shape(matvec, b)))))
    most = 10 * sum(x.size for x in tree.leaves(b)) if maxiter is None else maxiter

    def typed(x: Any) -> Any:
        return tree.map(lambda leaf: fnp.asarray(leaf, dtype), x)

    def iterate(
        A: Function, b: Any, M: Function = precondition, x0: Any = None, atol: Any = 0
    ) -> Any:
        # The system is scaled, exactly, so that squares of tiny or huge values keep in range.
        largest = fnp.max(fnp.stack([fnp.max(abs(y), initial=0) for y in tree.leaves(b)]))
        unit = fnp.ldexp(fnp.ones_like(largest), fnp.frexp(largest)[1] - 1)
        b, x = tree.map(lambda y: fnp.where(largest == 0, 0, y / unit), (b, x0))
        x, r = (tree.map(fnp.zeros_like, b), b) if x is None else (x, _plus(b, -1, A(x)))
        least = float(fnp.finfo(dtype).eps) ** 2  # steps after that would end in 0 / 0
        goal = fnp.maximum(fnp.maximum(tol, least) * _norm(b), atol / unit)
        r, x = method(
            A, lambda y: typed(M(y)), x, r, lambda s: (_norm(s[1]) > goal) & (s[0] < most)
        )
        return tree.map(lambda y: fnp.where(fnp.isfinite(_norm(r)), y * unit, fnp.nan), x)

    def first(A: Function, b: Any) -> tuple[Any, None]:
        return iterate(A, b, precondition, typed(x0), atol), None

    def backwards(A: Function, b: Any) -> Any:
        return iterate(A, b, transposed(lambda y: typed(precondition(y))))

    if x0 is not None and tree.map(fnp.shape, x0) != tree.map(fnp.shape, b):
        shapes = tree.map(fnp.shape, (x0, b))
        raise error(
            ValueError, "`x0` must be shaped like `b`, but they are {} and {}".format(*shapes)
        )
    symmetric = method is _conjugate_gradients and dtype.kind != "c"
    back = None if symmetric else backwards
    return solve_implicitly(lambda x: typed(matvec(x)), typed(b), first, iterate, back, symmetric)  # type: ignore[no-any-return]


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Any = None,
) -> tuple[Any, None]:
    """Solve a Hermitian positive definite system by conjugate gradients. Gives `(x, None)`.

    Args:
        A: A matrix, a `scipy.sparse` array, or a linear function on pytrees like `b`.
        b: The right-hand side.
        x0: Where to start. By default at zero, as the solves for derivatives always do.
        tol: It stops once `norm(b - A(x)) <= max(tol * norm(b), atol)`.
        atol: See `tol`. The solves for derivatives, which may have any scale, use `tol` alone.
        maxiter: It stops after this many steps, converged or not. By default ten for each unknown.
        M: A preconditioner: an approximate inverse of `A`, in any of the same forms.

    >>> import funcarr.numpy as np
    >>> cg(np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([4.0, 7.0]))[0].round(6)
    Array([1., 2.], dtype=float64)
    """
    return _solve(_conjugate_gradients, A, b, x0, tol, atol, maxiter, M)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    tol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Any = None,
) -> tuple[Any, None]:
    """Like `cg`, for a system that need not be symmetric, by stabilised biconjugate gradients."""
    return _solve(_stabilized, A, b, x0, tol, atol, maxiter, M)
