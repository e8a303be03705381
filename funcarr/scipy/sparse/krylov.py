"""Krylov methods on pytrees, and the loop that holds them to their tolerance.

A method takes the operator, a preconditioner, the steps so far, a residual and a condition.
It gives the steps, its recursively updated residual, and the correction that it found.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from funcarr import lax, tree
from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.flatten_util import ravel_pytree
from funcarr.lax.implicit import Function
from funcarr.pytree import PyTree

__all__ = ["Method", "Outcome", "conjugate_gradients", "iterate", "minimal_residuals", "stabilized"]

Condition: TypeAlias = Callable[[PyTree], Array]
Method: TypeAlias = Callable[[Function, Function, Array, PyTree, Condition], PyTree]

_MOST_ROUNDS = 6
_ROUNDING = 100  # in epsilons: a smaller tolerance counts as this one


def _dot(x: PyTree, y: PyTree) -> Any:
    return sum(map(fnp.vdot, tree.leaves(x), tree.leaves(y)))


def _norm(x: PyTree) -> Array:
    return fnp.sqrt(fnp.real(_dot(x, x)))


def _plus(x: PyTree, factor: Array | int, y: PyTree) -> PyTree:
    return tree.map(lambda u, v: u + factor * v, x, y)


def _zeros(x: PyTree) -> PyTree:
    return tree.map(fnp.zeros_like, x)


def _largest(x: PyTree) -> Array:
    return fnp.max(fnp.stack([fnp.max(abs(y), initial=0) for y in tree.leaves(x)]))


def conjugate_gradients(
    A: Function, M: Function, count: Array, r: PyTree, goes_on: Condition
) -> PyTree:
    def step(state: PyTree) -> PyTree:
        count, r, x, direction, before = state
        z = M(r)
        energy = fnp.real(_dot(r, z))
        direction = _plus(z, energy / before, direction)
        image = A(direction)
        length = energy / fnp.real(_dot(direction, image))
        return count + 1, _plus(r, -length, image), _plus(x, length, direction), direction, energy

    return lax.while_loop(goes_on, step, (count, r, _zeros(r), _zeros(r), 1.0))[:3]


def stabilized(A: Function, M: Function, count: Array, r: PyTree, goes_on: Condition) -> PyTree:
    def step(state: PyTree) -> PyTree:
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

    return lax.while_loop(goes_on, step, (count, r, _zeros(r), r, r, _dot(r, r)))[:3]


def _orthogonalised(w: Array, basis: Array) -> tuple[Array, Array]:
    """What is left of `w`, and its coordinates. Twice over, Gram and Schmidt lose no digits."""
    first = basis.conj() @ w
    w = w - first @ basis
    second = basis.conj() @ w
    return w - second @ basis, first + second


def _least_residual(
    A: Function, r: Array, size: int, goes_on: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """The best `x` for `A(x) = r` in a Krylov space, and the share of the residual that is left.

    Givens's rotations keep Arnoldi's matrix triangular. They are multiplied up as they come, so
    the first column of their product is the right-hand side, and ends in the residual.
    """
    length, eps = _norm(r), fnp.finfo(r.dtype).eps

    def unfinished(state: PyTree) -> Array:
        k, _, rotations, _ = state
        left = abs(rotations[k, 0])
        return fnp.asarray((k < size) & (left > eps) & ((k == 0) | goes_on(left)))

    def step(state: PyTree) -> PyTree:
        k, basis, rotations, columns = state
        w, coordinates = _orthogonalised(A(basis[k]), basis)
        below, column = _norm(w), rotations @ coordinates
        # What is left may be only rounding error, when the space holds the solution already.
        below = fnp.where(below <= eps * _norm(coordinates), 0, below)
        pivot = fnp.hypot(abs(column[k]), below)
        cos, sin, upper, lower = column[k] / pivot, below / pivot, rotations[k], rotations[k + 1]
        rotations = rotations.at[k].set(cos.conj() * upper + sin * lower)
        rotations = rotations.at[k + 1].set(cos * lower - sin * upper)
        basis = basis.at[k + 1].set(fnp.where(below == 0, 0, w / below))
        return k + 1, basis, rotations, columns.at[k].set(column.at[k].set(pivot)[:size])

    basis = fnp.zeros((size + 1, len(r)), r.dtype).at[0].set(r / length)
    start = 0, basis, fnp.eye(size + 1, dtype=r.dtype), fnp.eye(size, dtype=r.dtype)
    k, basis, rotations, columns = lax.while_loop(unfinished, step, start)
    target = fnp.where(fnp.arange(size) < k, rotations[:size, 0], 0)[:, None]
    y = p.triangular_solve(columns, target, transpose=True, lower=True, unit_diagonal=False)
    return length * (y[:, 0] @ basis[:size]), abs(rotations[k, 0])


def minimal_residuals(
    restart: int, stops_early: bool, A: Function, M: Function, count: Array, r: PyTree,
    goes_on: Condition,
) -> PyTree:  # fmt: skip
    """GMRES, preconditioned on the left. A step is one cycle, of at most `restart` products."""
    flat, unravel = ravel_pytree(r)
    if not flat.size:
        return count, r, r

    def operator(v: Array) -> Array:
        return ravel_pytree(M(A(unravel(v))))[0]

    def cycle(state: PyTree) -> PyTree:
        count, r, x, _ = state
        size = _norm(r)
        is_short = lambda share: goes_on((count, share * size)) | (not stops_early)
        start = ravel_pytree(M(r))[0]
        change, share = _least_residual(operator, start, min(restart, flat.size), is_short)
        return count + 1, _plus(r, -1, A(unravel(change))), _plus(x, 1, unravel(change)), share < 1

    # After a cycle that gains nothing, all later ones would be the same.
    return lax.while_loop(lambda s: goes_on(s) & s[3], cycle, (count, r, _zeros(r), True))[:3]


class Outcome(NamedTuple):
    """How a solve ended. If it is not `finite`, all of `x` is NaN."""

    x: PyTree
    steps: Array
    converged: Array
    finite: Array


def iterate(
    method: Method, A: Function, M: Function, b: PyTree, x0: PyTree, tol: ArrayLike,
    atol: ArrayLike, most: ArrayLike,
) -> Outcome:  # fmt: skip
    """Solve `A(x) = b` in at most `most` steps.

    The residual that a method updates drifts away from the true one. So the true one is computed
    when the method stops, and if it is too large the method starts again from there.
    """
    # The system is scaled, exactly, so that squares of tiny or huge values keep in range.
    largest = _largest(b)
    unit = fnp.ldexp(fnp.ones_like(largest), fnp.frexp(largest)[1] - 1)
    b, x0 = tree.map(lambda y: fnp.where(largest == 0, 0, y / unit), (b, x0))
    size, eps = _norm(b), float(fnp.finfo(largest.dtype).eps)
    aim = fnp.maximum(fnp.maximum(tol, eps) * size, atol / unit)
    reachable = fnp.maximum(tol, _ROUNDING * eps)

    def goes_on(state: tuple[Array, Array, PyTree, PyTree, Array]) -> Array:
        rounds, steps, _, r, converged = state
        return ~converged & (steps < most) & (rounds < _MOST_ROUNDS) & fnp.isfinite(_norm(r))

    def one_round(state: PyTree) -> PyTree:
        rounds, steps, x, r, _ = state
        goal = fnp.where(rounds == 0, aim, fnp.minimum(aim, _norm(r) / 10))
        steps, updated, change = method(
            A, M, steps, r, lambda s: (_norm(s[1]) > goal) & (s[0] < most)
        )
        x = _plus(x, 1, change)
        r = _plus(b, -1, A(x))
        # Rounding in `A(x)` may keep the residual up, though a whole new round hardly moves `x`.
        has_stagnated = (rounds > 0) & (_norm(updated) <= goal)
        has_stagnated &= _largest(change) <= reachable * _largest(x)
        enough = fnp.where(has_stagnated, fnp.sqrt(reachable), reachable) * size
        return rounds + 1, steps, x, r, _norm(r) <= fnp.maximum(aim, enough)

    x, r = (_zeros(b), b) if x0 is None else _start(A, b, x0, eps)
    _, steps, x, r, converged = lax.while_loop(goes_on, one_round, (0, 0, x, r, _norm(r) <= aim))
    finite = fnp.isfinite(_norm(r))
    x = tree.map(lambda y: fnp.where(finite, y * unit, fnp.nan), x)
    return Outcome(x, steps, converged & finite, finite)


def _start(A: Function, b: PyTree, x0: PyTree, eps: float) -> PyTree:
    """The first guess and its residual. Zero replaces a guess so bad that `b` would round away."""
    r = _plus(b, -1, A(x0))
    choose = functools.partial(fnp.where, eps * _norm(r) <= _norm(b))
    return tree.map(choose, (x0, r), (_zeros(b), b))
