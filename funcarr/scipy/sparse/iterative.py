"""Krylov solvers on pytrees, differentiated implicitly."""

import functools
import operator
from typing import Any

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr import tree
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.lax.implicit import Function, as_floats, solve_implicitly, transposed
from funcarr.numpy.arguments import check_option
from funcarr.numpy.sparse import as_sparse, is_sparse
from funcarr.pytree import PyTree
from funcarr.scipy.sparse.krylov import (
    Method,
    Outcome,
    conjugate_gradients,
    iterate,
    minimal_residuals,
    stabilized,
)
from funcarr.transforms.shapes import eval_shape

__all__ = ["bicgstab", "cg", "gmres"]

_DEFAULT_TOL, _STEPS_PER_UNKNOWN = 1e-5, 10
_BREAKDOWN = -10  # SciPy's `info`


def _as_operator(matrix: Any, role: str) -> Function:
    if callable(matrix):
        return matrix  # type: ignore[no-any-return]
    if is_sparse(matrix):
        shape, product = matrix.shape, as_sparse(matrix).times
    elif hasattr(matrix, "__matmul__") and not hasattr(matrix, "__array__"):
        return functools.partial(operator.matmul, matrix)
    else:
        dense = as_array(matrix)
        shape, product = dense.shape, functools.partial(fnp.matmul, dense)

    def checked(x: PyTree) -> Array:
        if not isinstance(x, Array) or not x.ndim or shape != (len(x), len(x)):
            found = tree.map(fnp.shape, x)
            message = f"`{role}` must be a function or a square matrix that suits `b`"
            raise error(ValueError, f"{message}, but their shapes are {shape} and {found}")
        return product(x)

    return checked


def _has_transpose(function: Function, like: PyTree) -> bool:
    """A callback has none."""
    try:
        eval_shape(transposed(function), like)
    except (NotImplementedError, TypeError):
        return False
    return True


def _converged(name: str, method: Method, found: Outcome, b: PyTree) -> PyTree:
    """The solution, after raising if there is none. NaN in `b` passes on, as in any arithmetic."""
    is_number = fnp.all(fnp.stack([fnp.all(fnp.isfinite(y)) for y in tree.leaves(b)]))
    need = "Hermitian, positive definite" if method is conjugate_gradients else "invertible"
    message = (
        f"{name} did not converge in {{}} steps. Is `A` {need} and finite? If so, it needs a "
        "preconditioner `M`, a larger `maxiter` or `tol`, or more precision"
    )
    ok = found.converged | ~is_number
    return tree.map(lambda y: p.checked(y, ok, RuntimeError, message, found.steps), found.x)


def _info(method: Method, found: Outcome, maxiter: ArrayLike) -> Array:
    broke_down = ~found.finite & (method is not conjugate_gradients)
    failure = fnp.where(broke_down, _BREAKDOWN, fnp.maximum(maxiter, 1))
    return fnp.asarray(fnp.where(found.converged, 0, failure), int)


def _relative(tol: ArrayLike | None, rtol: ArrayLike | None) -> ArrayLike:
    if tol is not None and rtol is not None:
        raise error(TypeError, "`tol` and `rtol` are two names for one tolerance: pass only one")
    return next(x for x in (tol, rtol, _DEFAULT_TOL) if x is not None)


def _solve(
    name: str, method: Method, A: Function | ArrayLike, b: PyTree, x0: PyTree, tol: ArrayLike,
    atol: ArrayLike, maxiter: ArrayLike | None, M: Function | ArrayLike | None,
) -> tuple[PyTree, Array | None]:  # fmt: skip
    b = as_floats(b, "`b`")
    if x0 is not None and tree.map(fnp.shape, x0) != tree.map(fnp.shape, b):
        shapes = tree.map(fnp.shape, (x0, b))
        raise error(
            ValueError, "`x0` must be shaped like `b`, but they are {} and {}".format(*shapes)
        )
    product, inverse = _as_operator(A, "A"), _as_operator((lambda x: x) if M is None else M, "M")
    dtype = fnp.result_type(*(x.dtype for x in tree.leaves((b, eval_shape(product, b)))))
    plenty = _STEPS_PER_UNKNOWN * sum(x.size for x in tree.leaves(b))

    def typed(x: PyTree) -> PyTree:
        return tree.map(lambda leaf: fnp.asarray(leaf, dtype), x)

    def matvec(x: PyTree) -> PyTree:
        return typed(product(x))

    def precondition(x: PyTree) -> PyTree:
        return typed(inverse(x))

    def first(A: Function, b: PyTree) -> tuple[PyTree, Array | None]:
        most = plenty if maxiter is None else maxiter
        found = iterate(method, A, precondition, b, typed(x0), tol, atol, most)
        if maxiter is None:
            return _converged(name, method, found, b), None
        return found.x, _info(method, found, maxiter)

    def for_derivative(A: Function, b: PyTree, M: Function = precondition) -> PyTree:
        # It has no `info` in which to report, so `maxiter` does not cut it short.
        most = plenty if maxiter is None else fnp.maximum(maxiter, plenty)
        relative = fnp.where(fnp.greater(tol, 0), tol, fnp.minimum(atol, _DEFAULT_TOL))
        found = iterate(method, A, M, b, None, relative, 0, most)
        return _converged(f"the derivative of {name}", method, found, b)

    def backwards(A: Function, b: PyTree) -> PyTree:
        return for_derivative(A, b, precondition if is_symmetric else transposed(precondition))

    # `cg` may well converge where `A` is not quite symmetric, so the true transpose is preferred.
    b, is_symmetric = typed(b), method is conjugate_gradients and dtype.kind != "c"
    is_trusted = is_symmetric and callable(A) and not _has_transpose(matvec, b)
    return solve_implicitly(matvec, b, first, for_derivative, backwards, is_trusted)  # type: ignore[no-any-return]


def cg(
    A: Function | ArrayLike,
    b: PyTree,
    x0: PyTree = None,
    *,
    tol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Function | ArrayLike | None = None,
) -> tuple[PyTree, Array | None]:
    """Solve a Hermitian positive definite system by conjugate gradients. Gives `(x, info)`.

    Args:
        A: A matrix, a sparse array, an object with `@`, or a linear function on pytrees
            like `b`.
        b: The right-hand side.
        x0: Where to start. By default at zero, as the solves for derivatives always do.
        tol: It stops once `norm(b - A(x)) <= max(tol * norm(b), atol)`. By default 1e-5.
        rtol: SciPy's name for `tol`.
        atol: See `tol`. The solves for derivatives, which may have any scale, use `tol` alone,
            unless it is 0.
        maxiter: It stops after this many steps, and `info` is SciPy's: 0 if it has converged.
            Without it, `info` is None, and it raises if ten steps for each unknown are too few.
        M: A preconditioner: an approximate inverse of `A`, in any of the same forms.

    Raises:
        RuntimeError: If it does not converge and has no `maxiter`, or if a derivative does not.

    >>> import funcarr.numpy as np
    >>> cg(np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([4.0, 7.0]))[0].round(6)
    Array([1., 2.], dtype=float64)
    """
    return _solve("`cg`", conjugate_gradients, A, b, x0, _relative(tol, rtol), atol, maxiter, M)


def bicgstab(
    A: Function | ArrayLike,
    b: PyTree,
    x0: PyTree = None,
    *,
    tol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike = 0.0,
    maxiter: ArrayLike | None = None,
    M: Function | ArrayLike | None = None,
) -> tuple[PyTree, Array | None]:
    """Like `cg`, for a system that need not be symmetric, by stabilised biconjugate gradients."""
    return _solve("`bicgstab`", stabilized, A, b, x0, _relative(tol, rtol), atol, maxiter, M)


def gmres(
    A: Function | ArrayLike,
    b: PyTree,
    x0: PyTree = None,
    *,
    tol: ArrayLike | None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike = 0.0,
    restart: int = 20,
    maxiter: ArrayLike | None = None,
    M: Function | ArrayLike | None = None,
    solve_method: str = "batched",
) -> tuple[PyTree, Array]:
    """Like `cg`, for any invertible system, by restarted GMRES. Without `maxiter`, `info` is 0.

    Args:
        restart: The most products with `A` in a cycle. It keeps as many vectors like `b`.
        maxiter: The most cycles.
        solve_method: "batched" goes on to the end of a cycle, and so may well do better than
            `tol`. "incremental" stops as soon as it has reached that.

    >>> import funcarr.numpy as np
    >>> gmres(np.array([[0.0, 1.0], [-2.0, 0.0]]), np.array([3.0, 4.0]))[0].round(6)
    Array([-2.,  3.], dtype=float64)
    """
    check_option("solve_method", solve_method, ("batched", "incremental"))
    if operator.index(restart) < 1:
        raise error(ValueError, f"`restart` must be positive, not {restart}")
    method = functools.partial(minimal_residuals, int(restart), solve_method == "incremental")
    x, info = _solve("`gmres`", method, A, b, x0, _relative(tol, rtol), atol, maxiter, M)
    return x, fnp.zeros((), int) if info is None else info
