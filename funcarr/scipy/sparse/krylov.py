"""Krylov methods on pytrees, and the loop that holds them to their tolerance.

A method takes the operator, a preconditioner, the steps so far, a residual and a condition.
It gives the steps, its recursively updated residual, and the correction that it found.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from funcarr import lax, tree
from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.lax.implicit import Function
from funcarr.pytree import PyTree

__all__ = ["Method", "Outcome", "conjugate_gradients", "iterate", "stabilized"]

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
