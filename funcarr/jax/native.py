"""One of JAX's programs as a single primitive, which runs as funcarr's code if it can."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import mlir

from funcarr.core.collector import collector_paused
from funcarr.core.program import Program
from funcarr.jax import custom_call, internals
from funcarr.jax import rules as rules  # importing them fills the table
from funcarr.jax.records import noted
from funcarr.jax.rules.control import is_sharded
from funcarr.jax.translation import translated
from funcarr.jax.values import Unsupported
from funcarr.transforms.donation import overwritten


class Offer:
    """One program that has been offered to funcarr, from the parameters of its `jit`."""

    def __init__(self, params: dict[str, Any]) -> None:
        self._jaxpr, self.record = weakref.ref(params["jaxpr"]), noted(params["name"])
        self.donated = [k for k, is_donated in enumerate(params["donated_invars"]) if is_donated]
        self.record.fallback = "`jit` is sharded" if is_sharded(params) else None
        self._program: Program | None = None

    @property
    def jaxpr(self) -> ClosedJaxpr:
        """Whoever runs it holds it. This does not, or JAX's caches could never let it go."""
        jaxpr = self._jaxpr()
        assert jaxpr is not None
        return jaxpr

    def program(self) -> Program | None:
        """None if XLA must run it."""
        if self._program is None and not self.record.fallback:
            try:
                _require_arrays([*self.jaxpr.in_avals, *self.jaxpr.out_avals])
                with collector_paused():
                    self._program = translated(self.jaxpr)
            except Exception as reason:  # nothing may break a program that XLA can run
                self.refuse(reason)
        return self._program

    def refuse(self, reason: Exception) -> None:
        kind = "" if isinstance(reason, Unsupported) else f"{type(reason).__name__}: "
        self.record.fallback, self._program = f"{kind}{reason}", None

    def bind(self, *arguments: jax.Array, keeping: object = None) -> Sequence[jax.Array]:
        results: Sequence[jax.Array] = native.bind(*arguments, offer=self, keeping=keeping)
        return results


def _require_arrays(avals: Sequence[object]) -> None:
    for aval in avals:
        if not isinstance(aval, jax.core.ShapedArray):
            raise Unsupported(f"`jit` takes or gives {aval}, which is no array")


def require_one_cpu(context: Any) -> None:
    """For a lowering rule."""
    module = context.module_context
    if tuple(module.platforms) != ("cpu",):
        raise Unsupported(f"`jit` runs on {', '.join(module.platforms)}")
    if getattr(module.axis_context, "num_devices", 2) > 1:
        raise Unsupported("`jit` is sharded")
    if module.lowering_parameters.for_export:
        raise Unsupported("`jit` is being exported")


def _lower(context: Any, *operands: object, offer: Offer, keeping: object) -> object:
    try:
        require_one_cpu(context)
        if program := offer.program():
            program = replace(program, overwrites=overwritten(program, offer.donated))
            return custom_call.lowered(context, program, operands)
    except Exception as reason:
        offer.refuse(reason)
    on_xla: Callable[..., object] = mlir.lower_fun(jaxpr_as_fun(offer.jaxpr))
    return on_xla(context, *operands)


native = Primitive("funcarr")
native.multiple_results = True
native.is_high = lambda *_, **__: False  # the translation lowers what the kept jaxpr holds
native.def_impl(lambda *arguments, offer, keeping: jaxpr_as_fun(offer.jaxpr)(*arguments))
native.def_effectful_abstract_eval(
    lambda *_, offer, keeping: (offer.jaxpr.out_avals, internals.outer_effects(offer.jaxpr))
)
mlir.register_lowering(native, _lower, cacheable=False)
