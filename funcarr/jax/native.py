"""One of JAX's programs as a single primitive, which runs as funcarr's code if it can."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import mlir

from funcarr.core.keys import computed_once
from funcarr.core.program import Program
from funcarr.jax import custom_call, internals
from funcarr.jax import rules as rules  # importing them fills the table
from funcarr.jax.parcels import Parcels
from funcarr.jax.records import noted
from funcarr.jax.rules.control import is_sharded
from funcarr.jax.translation import translated
from funcarr.jax.values import Unsupported
from funcarr.transforms.collector import collector_paused
from funcarr.transforms.donation import overwritten

_SHARDED = "`jit` is sharded"


def _reason(failure: Exception) -> str:
    kind = "" if isinstance(failure, Unsupported) else f"{type(failure).__name__}: "
    return f"{kind}{failure}"


def translation(jaxpr: ClosedJaxpr) -> Program | str:
    """The program, or why XLA must run it."""
    try:
        for aval in (*jaxpr.in_avals, *jaxpr.out_avals):
            if not isinstance(aval, jax.core.ShapedArray):
                return f"`jit` takes or gives {aval}, which is no array"
            if not aval.sharding.mesh.empty:
                return _SHARDED
        with collector_paused():
            return translated(jaxpr)
    except Exception as failure:  # nothing may break a program that XLA can run
        return _reason(failure)


class Offer:
    """One program that has been offered to funcarr, from the parameters of its `jit`."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._jaxpr, self.record = weakref.ref(params["jaxpr"]), noted(params["name"])
        self.donated = [k for k, is_donated in enumerate(params["donated_invars"]) if is_donated]
        self._is_sharded = is_sharded(params)
        self._outcomes: set[str | None] = set()

    @property
    def jaxpr(self) -> ClosedJaxpr:
        """Whoever runs it holds it. This does not, or JAX's caches could never let it go."""
        jaxpr: ClosedJaxpr | None = self._jaxpr()
        assert jaxpr is not None
        return jaxpr

    @computed_once
    def program(self) -> Program | None:
        """None if XLA must run it."""
        found = _SHARDED if self._is_sharded else translation(self.jaxpr)
        if isinstance(found, Program):
            return found
        self.record.fallback = found
        return None

    def note_lowering(self, fallback: str | None) -> None:
        """A program that runs now here and now on another device has a record for each."""
        if fallback not in self._outcomes:
            record = noted(self.record.name) if self._outcomes else self.record
            record.fallback = fallback
            self._outcomes.add(fallback)

    def bind(self, *arguments: jax.Array, keeping: object = None) -> Sequence[jax.Array]:
        """Apply it as one equation, which holds `keeping`. There must be a `program`."""
        parcel = _parcels.wrapped((self, keeping))
        results: Sequence[jax.Array] = native.bind(*arguments, parcel=parcel)
        return results


_parcels: Parcels[tuple[Offer, object]] = Parcels()


def _require_one_cpu(context: Any) -> None:
    module = context.module_context
    if tuple(module.platforms) != ("cpu",):
        raise Unsupported(f"`jit` runs on {', '.join(module.platforms)}")
    if getattr(module.axis_context, "num_devices", 2) > 1:
        raise Unsupported(_SHARDED)
    if module.lowering_parameters.for_export:
        raise Unsupported("`jit` is being exported")


def _lower(context: Any, *operands: object, parcel: Jaxpr) -> object:
    offer, _ = _parcels.opened(parcel)
    assert offer.program
    try:
        _require_one_cpu(context)
        program = replace(offer.program, overwrites=overwritten(offer.program, offer.donated))
        results = custom_call.lowered(context, custom_call.Compiled(program), operands)
    except Exception as failure:
        offer.note_lowering(_reason(failure))
        on_xla: Callable[..., object] = mlir.lower_fun(jaxpr_as_fun(offer.jaxpr))
        return on_xla(context, *operands)
    offer.note_lowering(None)
    return results


def _types(*_: object, parcel: Jaxpr) -> tuple[object, object]:
    jaxpr = _parcels.opened(parcel)[0].jaxpr
    return jaxpr.out_avals, internals.outer_effects(jaxpr)


native = Primitive("funcarr")
native.multiple_results = True
native.def_impl(lambda *xs, parcel: jaxpr_as_fun(_parcels.opened(parcel)[0].jaxpr)(*xs))
native.def_effectful_abstract_eval(_types)
mlir.register_lowering(native, _lower, cacheable=False)
