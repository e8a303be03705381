"""What distributions on the line share: their arguments, their support, and their tails.

A family is declared by formulas for its standard form, which need only hold inside the support.
Outside it the result is a constant that is selected, so its derivatives are exactly zero.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from dataclasses import dataclass
from math import inf, nan
from typing import Any, ClassVar, TypeAlias

from funcarr import numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.types import FLOAT64
from funcarr.eager.plans import planned
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import promote_inexact
from funcarr.scipy.special.operands import where
from funcarr.scipy.stats.tails import log_tail

__all__ = ["Continuous", "Discrete", "Formula"]

Formula: TypeAlias = Callable[..., Array]
"""A function of a standardised point, and then of the shape parameters."""

_MEANINGS = {
    "logpdf": "logarithm of the density",
    "pdf": "density",
    "logpmf": "logarithm of the probability of `k`",
    "pmf": "probability of `k`",
    "cdf": "probability of a value up to the given one",
    "logcdf": "logarithm of `cdf`",
    "sf": "probability of a value above the given one",
    "logsf": "logarithm of `sf`",
    "ppf": "inverse of `cdf`",
    "isf": "inverse of `sf`",
}


def _all_positive(*shapes: Array) -> Array | bool:
    return functools.reduce(operator.and_, (shape > 0 for shape in shapes)) if shapes else True


def _unless(condition: Array | bool, constant: float, value: Array) -> Array:
    """A condition that is known to be false costs nothing."""
    return value if condition is False else where(condition, constant, value)


def _is_beyond(z: Array, low: Array | float, high: Array | float) -> Array | bool:
    """Whether a point is outside the support, or infinite. Known bounds save comparisons."""
    if isinstance(low, Array) or isinstance(high, Array):
        return (z < low) | (z > high) | fnp.isinf(z)
    return low > -inf and (z < low) | (z == inf if high == inf else z > high)


@dataclass(frozen=True, kw_only=True)
class _Family:
    """The formulas of a standard form.

    Attributes:
        name: The distribution's name in `scipy.stats`.
        shapes: The names of the shape parameters.
        valid: Where the shapes are allowed. Elsewhere every result is NaN.
        support: The least and greatest values, from the shapes.
        symmetric: Whether the upper tail mirrors the lower one, and so needs no formulas.
        wide_tails: Whether the tails are computed in double precision, as SciPy's part of them is.
        density: Only needed where it is simpler than the exponential of `log_density`.
        logcdf: Like `logsf`, it is only needed where it can do better than `cdf` and `sf`.
    """

    name: str
    shapes: tuple[str, ...] = ()
    valid: Callable[..., Array | bool] = _all_positive
    support: Callable[..., tuple[Array | float, Array | float]] = lambda *shapes: (-inf, inf)
    symmetric: bool = False
    wide_tails: bool = False
    log_density: Formula
    density: Formula | None = None
    cdf: Formula | None = None
    sf: Formula | None = None
    logcdf: Formula | None = None
    logsf: Formula | None = None
    ppf: Formula | None = None
    isf: Formula | None = None

    point: ClassVar[str]
    placement: ClassVar[dict[str, int]]

    def functions(self, names: list[str]) -> list[Formula]:
        """The public functions with these names."""
        return [self._public(name) for name in names]

    def _public(self, name: str) -> Formula:
        required = ["q" if name in ("ppf", "isf") else self.point, *self.shapes]
        defaults = dict.fromkeys(required, inspect.Parameter.empty) | self.placement
        names, values = list(defaults), list(defaults.values())
        evaluate = planned(len(names))(functools.partial(self._evaluate, name))

        def function(*args: ArrayLike, **kwargs: ArrayLike) -> Array:
            # `bind` takes longer than a small call does, so it is left to raise the errors.
            rest = names[len(args) :]
            given = [*args, *map(kwargs.get, rest, values[len(args) :])]
            is_missing = any(key not in kwargs for key in required[len(args) :])
            if is_missing or len(args) > len(names) or kwargs.keys() - rest:
                signature.bind(*args, **kwargs)
            is_placed = len(args) + len(kwargs) > len(required)
            return evaluate(*given) if is_placed else evaluate(*given[: len(required)])

        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature(
            [inspect.Parameter(key, kind, default=value) for key, value in defaults.items()]
        )
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__name__ = function.__qualname__ = name
        function.__module__ = f"funcarr.scipy.stats.{self.name}"
        function.__doc__ = f"`scipy.stats.{self.name}.{name}`: the {_MEANINGS[name]}."
        return function

    def _evaluate(self, name: str, *values: Any) -> Array:
        given = promote_inexact(*values)
        is_wide = self.wide_tails and name.endswith(("cdf", "sf"))
        x, *parameters = (
            cast_whole(v, FLOAT64) if is_wide else p.at_least_single(v) for v in given
        )
        shapes, placement = parameters[: len(self.shapes)], parameters[len(self.shapes) :]
        result = self._placed(name, x, shapes, *placement)
        valid = self.valid(*shapes)
        if placement[1:]:
            valid = placement[1] > 0 if valid is True else valid & (placement[1] > 0)
        return p.cast(result if valid is True else where(valid, result, nan), given[0].dtype)

    def _placed(self, name: str, x: Array, shapes: list[Array], *placement: Array) -> Array:
        """Without a `placement`, which is the common case, it is the standard form."""
        raise NotImplementedError

    def _formula(self, name: str) -> Formula:
        """The declared formula, or else one that follows from the others."""
        if declared := getattr(self, name):
            return declared  # type: ignore[no-any-return]
        if self.symmetric and name == "isf":
            return lambda q, *shapes: -self._formula("ppf")(q, *shapes)
        if self.symmetric and name in ("sf", "logsf"):
            return lambda z, *shapes: self._formula(name.replace("sf", "cdf"))(-z, *shapes)
        return functools.partial(self._log_tail, name)

    def _log_tail(self, name: str, z: Array, *shapes: Array) -> Array:
        if self.symmetric:  # `-abs(z)` would have no slope at 0
            return log_tail(z < 0, self._formula("cdf")(where(z < 0, z, -z), *shapes))
        own, other = ("cdf", "sf") if name == "logcdf" else ("sf", "cdf")
        mass, rest = (self._formula(key)(z, *shapes) for key in (own, other))
        return where(mass < 0.5, fnp.log(mass), fnp.log1p(-rest))

    def _tail(
        self, name: str, z: Array, shapes: list[Array], below: Array | bool, above: Array | bool
    ) -> Array:
        ends = (-inf, 0.0) if name.startswith("log") else (0.0, 1.0)
        left, right = ends if name.endswith("cdf") else ends[::-1]
        return _unless(below, left, _unless(above, right, self._formula(name)(z, *shapes)))

    def _quantile(self, name: str, q: Array, shapes: list[Array]) -> Array:
        return _unless((q < 0) | (q > 1), nan, self._formula(name)(q, *shapes))


@dataclass(frozen=True, kw_only=True)
class Continuous(_Family):
    """A family with a density, a location and a scale."""

    point = "x"
    placement: ClassVar[dict[str, int]] = {"loc": 0, "scale": 1}

    def mirrored(self, name: str) -> "Continuous":
        """The family of the negated variable, for one on the whole line that has no shapes."""

        def of_negated(key: str) -> Formula:
            return lambda z: self._formula(key)(-z)

        return Continuous(
            name=name,
            log_density=of_negated("log_density"),
            cdf=of_negated("sf"),
            sf=of_negated("cdf"),
            logcdf=of_negated("logsf"),
            logsf=of_negated("logcdf"),
            ppf=lambda q: -self._formula("isf")(q),
            isf=lambda q: -self._formula("ppf")(q),
        )

    def _placed(self, name: str, x: Array, shapes: list[Array], *placement: Array) -> Array:
        if name in ("ppf", "isf"):
            z = self._quantile(name, x, shapes)
            return z * placement[1] + placement[0] if placement else z
        z = (x - placement[0]) / placement[1] if placement else x
        low, high = self.support(*shapes)
        if not name.endswith("pdf"):
            return self._tail(name, z, shapes, z <= low, z >= high)
        outside = _is_beyond(z, low, high)
        if name == "pdf" and self.density:
            density = self.density(z, *shapes)
            return _unless(outside, 0, density / placement[1] if placement else density)
        logarithm = self.log_density(z, *shapes)
        logarithm = logarithm - fnp.log(placement[1]) if placement else logarithm
        logarithm = _unless(outside, -inf, logarithm)
        return fnp.exp(logarithm) if name == "pdf" else logarithm


@dataclass(frozen=True, kw_only=True)
class Discrete(_Family):
    """A family on the integers, with a location.

    Attributes:
        has_factorials: Whether its mass takes slow paths at points outside the support, which are
            then kept from it.
    """

    has_factorials: bool = False

    point = "k"
    placement: ClassVar[dict[str, int]] = {"loc": 0}

    def _placed(self, name: str, x: Array, shapes: list[Array], *placement: Array) -> Array:
        if name in ("ppf", "isf"):
            return sum(placement, self._quantile(name, x, shapes))
        k, (low, high) = x - placement[0] if placement else x, self.support(*shapes)
        if not name.endswith("pmf"):
            return self._tail(name, fnp.floor(k), shapes, k < low, k >= high)
        outside = (k > fnp.floor(k)) | _is_beyond(k, low, high)
        if name == "pmf" and self.density:
            return where(outside, 0, self.density(k, *shapes))
        k = where(outside, low, k) if self.has_factorials else k
        logarithm = _unless(outside, -inf, self.log_density(k, *shapes))
        return fnp.exp(logarithm) if name == "pmf" else logarithm
