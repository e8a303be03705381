"""Checking derivatives against finite differences."""

from collections.abc import Callable, Sequence

import numpy as np

from funcarr import tree
from funcarr.core.array import Array, as_array
from funcarr.core.types import NDArray, is_inexact, real_dtype
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import jvp, vjp
from funcarr.transforms.flags import chosen, negated, spread

__all__ = ["check_grads"]

# The step and the tolerance, by the bytes of the least precise number involved.
_DEFAULTS = {2: (5e-2, 1e-1), 4: (4e-3, 1e-2), 8: (1e-5, 1e-5)}


def check_grads(
    f: Callable[..., PyTree],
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
    leaves, structure = tree.flatten(tuple(args))
    arrays = [as_array(x) for x in leaves]
    is_active = [is_inexact(x.dtype) for x in arrays]
    if not any(is_active):
        raise TypeError(f"need a float argument to move, but got {[x.type for x in arrays]}")

    def flat(*active: Array) -> list[Array]:
        result = f(
            *structure.unflatten(spread(active, is_active, chosen(arrays, negated(is_active))))
        )
        return [y for y in map(as_array, tree.leaves(result)) if is_inexact(y.dtype)]

    point = chosen(arrays, is_active)
    width = min((real_dtype(x.dtype).itemsize for x in [*point, *flat(*point)]), default=8)
    step, tolerance = _DEFAULTS[width]
    limits = [tolerance if given is None else given for given in (rtol, atol)]
    _Checker(modes, eps or step, *limits).check(flat, point, order, "")


class _Checker:
    def __init__(self, modes: Sequence[str], step: float, rtol: float, atol: float) -> None:
        self.modes, self.step, self.rtol, self.atol = modes, step, rtol, atol
        self.rng = np.random.default_rng(0)

    def check(
        self, f: Callable[..., list[Array]], point: list[Array], order: int, inner: str
    ) -> None:
        """Compare along one random direction. `inner` names the derivative that `f` is."""
        direction = list(map(self._random_like, point))
        ends = [f(*(x + s * d for x, d in zip(point, direction))) for s in (self.step, -self.step)]
        slopes = [(_wide(a) - _wide(b)) / (2 * self.step) for a, b in zip(*ends)]
        weights = list(map(self._random_like, ends[0]))
        derivatives: dict[str, Callable[..., list[Array]]] = {
            "fwd": lambda *xs: jvp(f, xs, direction)[1],
            "rev": lambda *xs: list(vjp(f, *xs)[1](weights)),
        }
        for mode in self.modes:
            name, found = f"{mode}{inner}", derivatives[mode](*point)
            if mode == "fwd":
                for got, want in zip(found, slopes):
                    self._require_close(_wide(got), want, np.max(abs(want), initial=0), name)
            else:
                terms = _products(weights, slopes)
                total = np.sum(_products(found, direction))
                self._require_close(total, np.sum(terms), np.linalg.norm(terms), name)
            if order > 1:
                self.check(derivatives[mode], point, order - 1, f" of {name}")

    def _random_like(self, x: Array) -> Array:
        draw = self.rng.uniform(0.3, 1, (2, *x.shape)) * self.rng.choice([-1, 1], (2, *x.shape))
        values = draw[0] + 1j * draw[1] if x.dtype.kind == "c" else draw[0]
        return as_array(values.astype(x.dtype))

    def _require_close(
        self, got: NDArray, want: NDArray, scale: float | np.floating, name: str
    ) -> None:
        message = f"the {name} derivative differs from finite differences"
        limit = self.atol + self.rtol * float(np.nan_to_num(scale))
        np.testing.assert_allclose(got, want, 0, limit, equal_nan=False, err_msg=message)


def _wide(x: Array | NDArray) -> NDArray:
    return np.asarray(x).astype(complex if x.dtype.kind == "c" else float)


def _products(xs: Sequence[Array | NDArray], ys: Sequence[Array | NDArray]) -> NDArray:
    return np.concatenate([[], *((_wide(x) * _wide(y)).real.ravel() for x, y in zip(xs, ys))])
