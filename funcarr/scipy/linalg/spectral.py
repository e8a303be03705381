"""A function of a matrix, from its values at the eigenvalues.

Eigenvectors have no slope where eigenvalues repeat, though the function of a Hermitian matrix has.
So the eigenvectors are held still, and the derivatives are those of the Taylor series in their
basis, whose coefficients are divided differences (Daleckii and Krein).
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

from funcarr import lax
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.interpret import interpret
from funcarr.core.types import is_inexact
from funcarr.lax.implicit import record_closure
from funcarr.lax.matrices import as_matrices, hermitian_part, quiet
from funcarr.primitives.decompositions.shared import epsilon
from funcarr.scipy.linalg.divided_differences import Differences, Functions
from funcarr.transforms.checkpoint import checkpoint
from funcarr.transforms.derivatives import jvp
from funcarr.transforms.flags import chosen, negated, spread
from funcarr.transforms.record import is_traced
from funcarr.transforms.scope import derivative_order, may_be_differentiated
from funcarr.transforms.vmap import vmap

__all__ = ["funm"]

Function: TypeAlias = Callable[[Array], ArrayLike]

_MOST_DIFFERENCES = 1 << 34
_MOST_AT_ONCE = 1 << 15  # above this they are made one row at a time


def _applied(func: Function, w: Array) -> Array:
    values = fnp.asarray(func(w))
    if values.shape not in (w.shape, ()):
        found = f"gave the shape {values.shape} for {w.shape}"
        raise error(
            ValueError, f"`funm` needs a function that works element by element, but it {found}"
        )
    return fnp.broadcast_to(
        values.astype(fnp.result_type(w, 1j if values.dtype.kind == "c" else 1)), w.shape
    )


def _with_parameters(func: Function, w: Array) -> Functions:
    """The function, and its slope along the traced values that it closes over.

    A formula that suits the function must suit that too: `t * sin(x)` is flat at `t = 0`.
    """
    traced = record_closure(
        "funm", functools.partial(_applied, func), p.zeros(w.type.with_shape(()))
    )
    moves = [is_traced(x) and is_inexact(x.dtype) for x in traced.captured]
    parameters, fixed = chosen(traced.captured, moves), chosen(traced.captured, negated(moves))

    def both(x: Array) -> Array:
        def value(*moving: Array) -> Array:
            y: Array = interpret(traced.program, [x, *spread(moving, moves, fixed)])[0]
            return y

        if not parameters:
            return value()[None]
        still = list(map(p.stop_gradient, parameters))
        # Unequal weights, or the slopes in two parameters might cancel.
        direction = [fnp.full_like(y, math.sqrt(k + 1)) for k, y in enumerate(still)]
        slope = jvp(value, still, direction)[1]
        return fnp.stack([value(*parameters), fnp.where(fnp.isfinite(slope), slope, 0)])

    return lambda x: vmap(both, out_axes=1)(x.ravel()).reshape(-1, *x.shape)


def _term(differences: Differences, change: Array, order: int) -> Array:
    """The sum over all paths `i, k, ..., j` of `f[i, k, ..., j] change[i, k] ... change[., j]`."""
    if order == 1:
        return differences.first.value[0] * change
    size = len(change)
    others: Sequence[Array] = fnp.ix_(*[fnp.arange(size)] * order)

    def row(start: tuple[Array, Array]) -> Array:
        terms = differences.at([start[0], *others]) * start[1].reshape(others[0].shape)
        for k in range(order - 1):
            terms = terms * change.reshape(size, size, *[1] * (order - 2 - k))
        return fnp.sum(terms, tuple(range(order - 1)))

    starts = fnp.arange(size), change
    is_small = size ** (order + 1) <= _MOST_AT_ONCE
    rows: Array = vmap(row)(starts) if is_small else lax.map(checkpoint(row), starts)
    return rows


def _series(func: Function, w: Array, change: Array, order: int) -> Array:
    """The terms of `f(diag(w) + change)` from the first to this order, at a `change` of 0."""
    if order > 1 and len(w) ** (order + 1) > _MOST_DIFFERENCES:
        message = f"derivatives of order {order} of `funm` take {len(w)}**{order + 1} steps"
        raise error(ValueError, f"{message}, which is too many")
    differences = Differences(_with_parameters(func, w), w)
    # A program that is kept may be differentiated further still. The first derivative that the
    # series lacks is that at which this power of 0 is no longer finite.
    beyond = 0 * fnp.sum(change).real ** (order + 0.5)
    return sum((_term(differences, change, k) for k in range(1, order + 1)), beyond)


def _of_hermitian(func: Function, a: Array) -> Array:
    a = hermitian_part(a)
    w, v = p.eigh(still := p.stop_gradient(a), vectors=True)
    value: Array = (v * vmap(functools.partial(_applied, func))(w)) @ p.adjoint(v)
    if not (is_traced(a) and may_be_differentiated()):
        return value
    change = p.adjoint(v) @ (a - still) @ v
    series = _series(func, w, change, max(derivative_order(), 1))
    return p.with_tangent_of(value, value + v @ series @ p.adjoint(v))


def _of_general(func: Function, a: Array) -> tuple[Array, Array]:
    """The result, and its likely relative error, from the condition of the eigenvectors."""
    w, v = p.eig(a, vectors=True)
    left = p.inverse_or_nan(v)
    condition = fnp.max(fnp.linalg.norm(p.stop_gradient(left), axis=-1), axis=-1)
    estimate = fnp.where(
        fnp.isfinite(a).all((-2, -1)), fnp.fmin(epsilon(a) * condition, 1), fnp.nan
    )
    return (v * _applied(func, w)[..., None, :]) @ left, estimate


def funm(
    A: ArrayLike, func: Function, disp: bool = True, *, hermitian: bool = False
) -> Array | tuple[Array, Array]:
    """The matrix with the eigenvectors of `A`, and `func` of its eigenvalues.

    Args:
        A: A square matrix, or a stack of them.
        func: A function of one number. It may close over values that are differentiated.
        disp: If false, the result is a pair: the matrix, and an estimate of its relative error.
        hermitian: Average `A` with its adjoint, and give `func` real numbers. Derivatives of every
            order then hold where eigenvalues repeat or nearly do, and `func` may jump between
            eigenvalues. Otherwise the result is complex, and is differentiated as `eig` is.

    Raises:
        LinAlgError: With `disp`, if `A` is so near to having too few eigenvectors that half the
            digits would be lost. `expm` and `sqrtm` take such matrices.

    >>> import funcarr, funcarr.numpy as np
    >>> projector = lambda a: funm(a, lambda x: x < 0, hermitian=True)
    >>> levels = np.diag(np.array([-1.0, -1.0, 1.0]))
    >>> funcarr.jvp(projector, (levels,), (np.ones((3, 3)),))[1][2]
    Array([-0.5, -0.5,  0. ], dtype=float64)
    """
    a = as_matrices("funm", A)
    estimate = fnp.full(a.shape[:-2], epsilon(a), a.real.dtype)
    if not a.size:
        result = a
    elif hermitian:
        result = fnp.vectorize(functools.partial(_of_hermitian, func), signature="(n,n)->(n,n)")(a)
    else:
        result, estimate = _of_general(func, a)
        if disp:
            message = "`funm` needs a matrix that has a full set of independent eigenvectors"
            is_sound = ~(estimate > math.sqrt(epsilon(a)))
            result = p.checked_or_nan(result, is_sound, message, bool(quiet()))
    return result if disp else (result, estimate)
