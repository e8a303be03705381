"""Every use of JAX's private names. `problem` says whether they are as this file expects."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import Primitive

from funcarr.core.types import NDArray

Outcome = tuple[Sequence[Any], Any, Any, Sequence[Any]]
Call = Callable[..., Outcome]
"""`(*arrays, **params) -> (results, executable, profiler, constants)`: compiles and runs a jit."""

_PARAMETERS = {
    "jaxpr", "name", "donated_invars", "in_shardings", "out_shardings", "in_layouts", "out_layouts",
    "ctx_mesh",
}  # fmt: skip


def _module(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), jax._src)


def problem() -> str | None:
    """What has moved, if anything."""
    try:
        names = _module("pjit")._run_python_pjit.__code__.co_names
        parameters = inspect.signature(dispatcher()).parameters.keys()
        _module("interpreters.pxla").batched_device_put, _lowerings()
    except (AttributeError, KeyError, TypeError) as failure:
        return str(failure)
    if not _PARAMETERS.issubset(parameters) or "_pjit_call_impl_python" not in names:
        return "`jit` is dispatched in another way"
    return None


def dispatcher() -> Call:
    """What JAX calls whenever its C++ dispatch has no executable for a call of `jit`."""
    call: Call = _module("pjit")._pjit_call_impl_python
    return call


def set_dispatcher(call: Call) -> None:
    _module("pjit")._pjit_call_impl_python = call


def as_result(data: NDArray, aval: Any, device: Any, is_committed: bool) -> jax.Array:
    """As `jax.device_put`, in a tenth of the time, and keeping a weak type."""
    sharding = jax.sharding.make_single_device_sharding(device)
    put = _module("interpreters.pxla").batched_device_put
    result: jax.Array = put(aval, sharding, [data], [device], is_committed, enable_x64=True)
    return result


def _lowerings() -> list[dict[Primitive, Any]]:
    mlir = _module("interpreters.mlir")
    return [mlir._platform_specific_lowerings["cpu"], mlir._lowerings]


def lowering_rule(primitive: Primitive, mlir: Any) -> Callable[..., Any] | None:
    """The CPU's rule, calling the given stand-in for `mlir.lower_fun` and its like."""
    entry = next((table[primitive] for table in _lowerings() if primitive in table), None)
    return entry and _with_stand_in(entry.rule, mlir)


def _with_stand_in(rule: Any, mlir: Any) -> Any:
    if isinstance(rule, functools.partial):
        return functools.partial(_with_stand_in(rule.func, mlir), *rule.args, **rule.keywords)
    if not isinstance(rule, types.FunctionType):
        return rule
    if rule.__qualname__.startswith("lower_fun."):
        closure = inspect.getclosurevars(rule).nonlocals
        return mlir.lower_fun(closure["fun"], closure["multiple_results"])
    scope = rule.__globals__ | {"mlir": mlir, "lower_fun": mlir.lower_fun}
    copy = types.FunctionType(rule.__code__, scope, None, rule.__defaults__, rule.__closure__)
    copy.__kwdefaults__ = rule.__kwdefaults__
    return copy


def outer_effects(jaxpr: Any) -> set[object]:
    """All but that of using refs which the jaxpr makes itself."""
    return {e for e in jaxpr.effects if type(e).__name__ != "InternalMutableArrayEffect"}


def on_plain_arrays(jaxpr: Any) -> Any:
    """The same work, without the refs or the high-level primitives that it uses inside."""
    is_plain = outer_effects(jaxpr) == jaxpr.effects and not getattr(jaxpr, "is_high", False)
    if is_plain:
        return jaxpr
    module = _module("state.discharge")
    return getattr(module, "discharge_state2", module.discharge_state)(jaxpr)  # as in JAX 0.10.0


def key_shape(dtype: Any) -> tuple[int, ...]:
    """The shape of the 32-bit words in one key of this dtype."""
    return tuple(dtype._impl.key_shape)


def keys_from(words: jax.Array, dtype: Any) -> jax.Array:
    keys: jax.Array = jax.random.wrap_key_data(words, impl=dtype._impl)
    return keys


_own: set[Primitive] = set()


def count_as_jaxs_own(primitive: Primitive) -> None:
    """For a primitive of funcarr's, so that the rule of its name translates it."""
    _own.add(primitive)


def is_jaxs_own(primitive: Primitive) -> bool:
    """Whether JAX defines it. A library may give its own primitive one of JAX's names."""
    if primitive not in _own:
        modules = [m for name, m in list(sys.modules.items()) if name.startswith("jax._src.")]
        _own.update(_defined_in(tuple(modules)))
    return primitive in _own


@functools.lru_cache(1)
def _defined_in(modules: tuple[types.ModuleType, ...]) -> list[Primitive]:
    values = (x for m in modules for name, x in list(vars(m).items()) if name.endswith("_p"))
    return [x for x in values if issubclass(type(x), Primitive)]
