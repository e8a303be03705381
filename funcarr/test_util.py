"""Checking derivatives against finite differences."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from funcarr import tree
from funcarr.core.array import Array, as_array
from funcarr.core.types import NDArray, is_inexact, real_dtype
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import jvp, vjp
from funcarr.transforms.flags import chosen, negated, spread

__all__ = ["check_grads", "check_jvp", "check_vjp"]

Function: TypeAlias = Callable[..., PyTree]
Flat: TypeAlias = Callable[..., list[Array]]
Values: TypeAlias = Sequence[Array | NDArray]

# The step and the tolerance, by the bytes of the least precise number involved.
_DEFAULTS = {2: (5e-2, 1e-1), 4: (4e-3, 1e-2), 8: (1e-5, 1e-5)}


def check_grads(
    f: Function,
    args: Sequence[PyTree],
    order: int,
    modes: Sequence[str] = ("fwd", "rev"),
    atol: float | None = None,
    rtol: float | None = None,
    eps: float | None = None,
) -> None:
    """Raise `AssertionError` unless the derivatives of `f` at `args` match finite differences.

    Args:
        f: A function of pytrees. Integers and booleans are held fixed.
        args: Its positional arguments, at a point where it is smooth.
        order: The highest derivative to check. Each mode is also checked through the other.
        modes: `"fwd"`, `"rev"` or both.
        atol: The absolute tolerance. Like the next two, it suits the dtypes by default.
        rtol: The relative tolerance.
        eps: The step of the central difference.

    >>> import funcarr.numpy as np
    >>> check_grads(np.sin, (0.3,), order=2)
    """
    if order < 1 or not modes or not set(modes) <= {"fwd", "rev"}:
        needed = "an order of 1 or more and modes 'fwd' or 'rev'"
        raise ValueError(f"need {needed}, not {order}, {modes}")
    problem = _Problem(f, args)
    problem.checker(atol, rtol, eps).check(problem.flat, problem.point, order, modes, "")


def check_jvp(
    f: Function, f_jvp: Function, args: Sequence[PyTree], atol: float | None = None,
    rtol: float | None = None, eps: float | None = None, err_msg: str = "",
) -> None:  # fmt: skip
    """Like `check_grads`, for a given `f_jvp(args, tangents)` that gives what `jvp` would."""
    problem = _Problem(f, args)
    checker = problem.checker(atol, rtol, eps)
    direction, slopes = checker.differences(problem.flat, problem.point)
    still = [as_array(np.zeros(x.shape, x.dtype)) for x in problem.fixed]
    value, tangent = f_jvp(problem.arguments(problem.point), problem.arguments(direction, still))
    checker.compare(_floats(value), problem.flat(*problem.point), f"{err_msg} value")
    checker.compare(_floats(tangent), slopes, f"{err_msg} fwd derivative")


def check_vjp(
    f: Function, f_vjp: Function, args: Sequence[PyTree], atol: float | None = None,
    rtol: float | None = None, eps: float | None = None, err_msg: str = "",
) -> None:  # fmt: skip
    """Like `check_grads`, for a given `f_vjp(*args)` that gives what `vjp` would."""
    problem = _Problem(f, args)
    checker = problem.checker(atol, rtol, eps)
    direction, slopes = checker.differences(problem.flat, problem.point)
    value, pullback = f_vjp(*problem.arguments(problem.point))
    checker.compare(_floats(value), problem.flat(*problem.point), f"{err_msg} value")
    weights = tree.map(lambda y: checker.random_like(as_array(y)), value)
    found = chosen(list(map(as_array, tree.leaves(pullback(weights)))), problem.is_active)
    name = f"{err_msg} rev derivative"
    checker.compare_products(found, direction, _floats(weights), slopes, name)


def _floats(values: PyTree) -> list[Array]:
    return [y for y in map(as_array, tree.leaves(values)) if is_inexact(y.dtype)]


class _Problem:
    """A function of pytrees, as one from its inexact leaves to those of its result."""

    def __init__(self, f: Function, args: Sequence[PyTree]) -> None:
        leaves, self.structure = tree.flatten(tuple(args))
        arrays = [as_array(x) for x in leaves]
        self.f, self.is_active = f, [is_inexact(x.dtype) for x in arrays]
        if not any(self.is_active):
            raise TypeError(f"need a float argument to move, but got {[x.type for x in arrays]}")
        self.point = chosen(arrays, self.is_active)
        self.fixed = chosen(arrays, negated(self.is_active))

    def arguments(self, active: Sequence[Array], others: Sequence[Array] = ()) -> PyTree:
        return self.structure.unflatten(spread(active, self.is_active, others or self.fixed))

    def flat(self, *active: Array) -> list[Array]:
        return _floats(self.f(*self.arguments(active)))

    def checker(self, atol: float | None, rtol: float | None, eps: float | None) -> "_Checker":
        width = min(real_dtype(x.dtype).itemsize for x in [*self.point, *self.flat(*self.point)])
        step, tolerance = _DEFAULTS[width]
        limits = [tolerance if given is None else given for given in (rtol, atol)]
        return _Checker(eps or step, *limits)


class _Checker:
    def __init__(self, step: float, rtol: float, atol: float) -> None:
        self.step, self.rtol, self.atol = step, rtol, atol
        self.rng = np.random.default_rng(0)

    def check(
        self, f: Flat, point: list[Array], order: int, modes: Sequence[str], inner: str
    ) -> None:
        """Compare along one random direction. `inner` names the derivative that `f` is."""
        direction, slopes = self.differences(f, point)
        weights = list(map(self.random_like, f(*point)))
        derivatives: dict[str, Flat] = {
            "fwd": lambda *xs: jvp(f, xs, direction)[1],
            "rev": lambda *xs: list(vjp(f, *xs)[1](weights)),
        }
        for mode in modes:
            name, found = f"{mode}{inner}", derivatives[mode](*point)
            if mode == "fwd":
                self.compare(found, slopes, f"{name} derivative")
            else:
                self.compare_products(found, direction, weights, slopes, f"{name} derivative")
            if order > 1:
                self.check(derivatives[mode], point, order - 1, modes, f" of {name}")

    def differences(self, f: Flat, point: list[Array]) -> tuple[list[Array], list[NDArray]]:
        """A random direction, and the central differences along it."""
        direction = list(map(self.random_like, point))
        ends = [f(*(x + s * d for x, d in zip(point, direction))) for s in (self.step, -self.step)]
        return direction, [(_wide(a) - _wide(b)) / (2 * self.step) for a, b in zip(*ends)]

    def compare(self, found: Values, wanted: Values, name: str) -> None:
        for got, want in zip(map(_wide, found), map(_wide, wanted), strict=True):
            self._require_close(got, want, np.max(abs(want), initial=0), name)

    def compare_products(
        self, found: Values, direction: Values, weights: Values, slopes: Values, name: str
    ) -> None:
        """A pullback's result times a direction equals its argument times the slopes along that."""
        terms, total = _products(weights, slopes), np.sum(_products(found, direction))
        self._require_close(total, np.sum(terms), np.linalg.norm(terms), name)

    def random_like(self, x: Array) -> Array:
        draw = self.rng.uniform(0.3, 1, (2, *x.shape)) * self.rng.choice([-1, 1], (2, *x.shape))
        values = draw[0] + 1j * draw[1] if x.dtype.kind == "c" else draw[0]
        return as_array(values.astype(x.dtype))

    def _require_close(
        self, got: NDArray, want: NDArray, scale: float | np.floating, name: str
    ) -> None:
        reference = "that of `f`" if name.endswith("value") else "finite differences"
        message = f"the {name.strip()} differs from {reference}"
        limit = self.atol + self.rtol * float(np.nan_to_num(scale))
        np.testing.assert_allclose(got, want, 0, limit, equal_nan=False, err_msg=message)


def _wide(x: Array | NDArray) -> NDArray:
    return np.asarray(x).astype(complex if x.dtype.kind == "c" else float)


def _products(xs: Values, ys: Values) -> NDArray:
    return np.concatenate([[], *((_wide(x) * _wide(y)).real.ravel() for x, y in zip(xs, ys))])
