"""Who runs a program that JAX's dispatch has met: funcarr's compiler, NumPy or XLA."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxprs_in_params

from funcarr.core.keys import computed_once
from funcarr.jax.native import Offer
from funcarr.jax.translation import AnyJaxpr, traced
from funcarr.jax.uncompiled import Uncompiled, is_repeatable

# XLA compiles a program this small as quickly as it does a call of funcarr's, and runs it sooner.
_MOST_TINY_EQUATIONS, _MOST_TINY_ELEMENTS = 8, 1 << 15
_RUNS_ON_NUMPY = 100  # by when their slower dispatch has cost what compiling does
_TINY = "`jit` is tiny, and XLA's dispatch is quicker"
_JAX_ITSELF = Path(jax.__file__).parent
_LOOPS = "scan", "while"


class Marked(str):
    """The name of a function that `funcarr.jax.jit` was given. It survives JAX's transforms."""


class Settled(str):
    """The name of a program that has been offered to funcarr already."""


def equations_in(jaxpr: AnyJaxpr, calls: bool = False) -> Iterator[JaxprEqn]:
    """At any depth. Of those that hold programs only loops count, unless `calls` do too."""
    for equation in jaxpr.eqns:
        inner = [x for x in jaxprs_in_params(equation.params) if x.eqns]
        if calls or not inner or equation.primitive.name in _LOOPS:
            yield equation
        for subprogram in inner:
            yield from equations_in(subprogram, calls)


def is_asked_for(params: dict[str, Any]) -> bool:
    """Whether a `jit` is a `funcarr.jax.jit`, or calls one."""
    inner = (e.params for e in equations_in(params["jaxpr"], calls=True))
    return any(isinstance(x.get("name"), Marked) for x in (params, *inner))


def _is_small(equation: JaxprEqn) -> bool:
    shapes = (getattr(v.aval, "shape", ()) for v in (*equation.invars, *equation.outvars))
    return equation.primitive.name not in _LOOPS and all(
        math.prod(shape) <= _MOST_TINY_ELEMENTS for shape in shapes
    )


class Choice:
    """For one program. JAX's caches hold the offer, so that may not hold what they are keyed by."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._offer = Offer(params)
        equations = list(equations_in(params["jaxpr"]))
        self._is_small = all(map(_is_small, equations)) and not is_asked_for(params)
        self._is_tiny = self._is_small and len(equations) <= _MOST_TINY_EQUATIONS
        self._runs = 0

    def on_numpy(self) -> Uncompiled | None:
        """For one of JAX's own functions, most of which run too seldom to repay compiling."""
        self._runs += 1
        return self._uncompiled if self._runs <= _RUNS_ON_NUMPY else None

    def for_xla(self) -> ClosedJaxpr:
        """What XLA is to compile: one call of funcarr's code, or else the program as it is."""
        offer = self._offer
        if self._is_tiny:
            offer.record.fallback = offer.record.fallback or _TINY
        return self._as_one_call if not self._is_tiny and offer.program else offer.jaxpr

    @computed_once
    def _as_one_call(self) -> ClosedJaxpr:
        return traced(self._offer.bind, self._offer.jaxpr.in_avals)

    @computed_once
    def _uncompiled(self) -> Uncompiled | None:
        offer, jaxpr = self._offer, self._offer.jaxpr
        is_jaxs = Path(jaxpr.jaxpr.debug_info.func_filename or "").is_relative_to(_JAX_ITSELF)
        is_plain = all(getattr(x, "dtype", None) != jax.dtypes.float0 for x in jaxpr.out_avals)
        if not (is_jaxs and is_plain and self._is_small) or offer.donated or not offer.program:
            return None
        if not is_repeatable(offer.program, on_xla=self._is_tiny):
            return None
        return Uncompiled(offer.program, jaxpr.in_avals, jaxpr.out_avals)
