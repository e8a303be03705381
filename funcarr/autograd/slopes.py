"""Derivatives that Python functions compute from NumPy values, while the program runs.

autograd's rules are ordinary code: they may branch on a cotangent or hand it to SciPy. So they are
not traced. Their linear map is one equation, which calls back. Its own derivative is another such
equation, whose callback differentiates the first one's, and so on to any order.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.autograd.values import conformed, to_numpy
from funcarr.core.array import Array, scalar
from funcarr.core.primitive import Primitive
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents
from funcarr.primitives.rules import Tangents
from funcarr.pytree import PyTree
from funcarr.transforms.control import host
from funcarr.transforms.control.scan import one_by_one
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.derivatives import jvp, vjp
from funcarr.transforms.flags import Flags, T, chosen, cut, negated, present, spread

Values: TypeAlias = Sequence[PyTree]
"""NumPy's arrays, or tracers while a higher derivative is taken."""


class Differentiable(Protocol):
    """A hashable function of arrays, of which those that are flagged move."""

    @property
    def name(self) -> str: ...

    def push(self, point: Values, moving: Flags, tangents: Values) -> Values:
        """The tangents of its results."""

    def pull(self, point: Values, moving: Flags, cotangents: Values) -> Values:
        """The cotangents of what moves."""


@dataclass(frozen=True)
class Slope:
    """A function's derivative, or the transpose. It takes what it is linear in, then the point."""

    of: Differentiable
    moving: Flags
    takes: tuple[ArrayType, ...]
    gives: tuple[ArrayType, ...]
    is_transposed: bool = False

    @property
    def name(self) -> str:
        return self.of.name

    def __repr__(self) -> str:
        return f"{'VJP' if self.is_transposed else 'JVP'} of `{self.name}`"

    def __call__(self, *values: PyTree) -> list[PyTree]:
        linear, point = cut(values, len(self.takes))
        found = (self.of.pull if self.is_transposed else self.of.push)(point, self.moving, linear)
        return [conformed(y, t, f"the {self}") for y, t in zip(found, self.gives, strict=True)]

    def push(self, point: Values, moving: Flags, tangents: Values) -> Values:
        return list(to_numpy(jvp(self._along(point, moving), chosen(point, moving), tangents)[1]))

    def pull(self, point: Values, moving: Flags, cotangents: Values) -> Values:
        pullback = vjp(self._along(point, moving), *chosen(point, moving))[1]
        return list(to_numpy(pullback(list(cotangents))))

    def _along(self, point: Values, moving: Flags) -> Callable[..., Values]:
        return lambda *xs: self(*spread(xs, moving, chosen(point, negated(moving))))

    @property
    def callback(self) -> host.HostFunction:
        return host.HostFunction(_OnNumPy(self), self.gives)


@dataclass(frozen=True)
class _OnNumPy:
    slope: Slope

    def __call__(self, *arrays: NDArray) -> list[NDArray]:
        return [np.array(y, order="C") for y in self.slope(*arrays)]  # a rule may keep its result


def _tangents(
    of: Differentiable, point: Sequence[Array], tangents: Tangents, results: Sequence[Array]
) -> list[Array]:
    moves = [t for t in tangents if t is not None]
    takes, gives = (tuple(x.type for x in xs) for xs in (moves, results))
    return sloped(*moves, *point, slope=Slope(of, present(tangents), takes, gives))


def _sloped_jvp(
    operands: Sequence[Array], tangents: Tangents, slope: Slope
) -> tuple[list[Array], Tangents]:
    results = sloped(*operands, slope=slope)
    return results, _tangents(slope, operands, tangents, results)


def _sloped_transpose(
    cts: Sequence[Cotangent | None], *operands: Array, slope: Slope
) -> Cotangents:
    point = operands[len(slope.takes) :]
    back = replace(
        slope, takes=slope.gives, gives=slope.takes, is_transposed=not slope.is_transposed
    )
    found = sloped(*map(materialized, cts, slope.gives), *point, slope=back)
    return [*map(Cotangent, found), *[None] * len(point)]


def _sloped_batch(
    operands: Sequence[Array], batched: list[bool], slope: Slope
) -> tuple[list[Array], Flags]:
    results = one_by_one(functools.partial(sloped, slope=slope), operands, batched)
    return results, (True,) * len(results)


sloped: Primitive[list[Array]] = kinds.Control(
    "sloped",
    type_rule=lambda *_, slope: slope.gives,
    evaluate=lambda *xs, slope: host.pure_callback.evaluate(True, *xs, host=slope.callback),
    expand=lambda *xs, slope: host.pure_callback(scalar(True, BOOL), *xs, host=slope.callback),
    joint_jvp=_sloped_jvp,
    transpose=_sloped_transpose,
    batch=_sloped_batch,
    samples=lambda rng: [],
    costly=True,
)
"""A `Slope`, applied."""


def _results(*operands: T, of: Differentiable, count: int) -> list[T]:
    return list(operands[:count])


def _attached_jvp(
    operands: Sequence[Array], tangents: Tangents, of: Differentiable, count: int
) -> tuple[list[Array], Tangents]:
    results = attached(*operands, of=of, count=count)
    closure, moves = cut(tangents, count)  # a result moves by itself if the function closes over it
    if not any(present(moves)):
        return results, closure
    found = _tangents(of, [*results, *operands[count:]], [*[None] * count, *moves], results)
    return results, [t if own is None else p.accumulate(own, t) for own, t in zip(closure, found)]


def _attached_batch(
    operands: Sequence[Array], batched: list[bool], of: Differentiable, count: int
) -> tuple[list[Array], Flags]:
    results = one_by_one(functools.partial(attached, of=of, count=count), operands, batched)
    return results, (True,) * count


attached: Primitive[list[Array]] = kinds.Control(
    "attached",
    type_rule=_results,
    evaluate=_results,
    expand=_results,
    joint_jvp=_attached_jvp,
    batch=_attached_batch,
    samples=lambda rng: [],
)
"""Its first `count` operands, which are a function's results, with that function's derivative."""
