"""`jit`: a `jax.jit` whose whole program is one call of funcarr's code."""

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import Literal, get_opaque_trace_state

from funcarr.jax import dispatch
from funcarr.jax.native import Offer

with jax.core.eval_context():
    _OUTSIDE_TRACES = get_opaque_trace_state()


class Jitted:
    """Inside one of JAX's transforms it is a plain `jax.jit`, which JAX transforms as ever."""

    def __init__(self, fun: Callable[..., Any], options: dict[str, Any]) -> None:
        jax.jit(fun, **options)  # which raises JAX's own errors
        functools.update_wrapper(self, fun, updated=())
        try:
            self._outer, self._plain = _remembered(fun, *options.items())
        except TypeError:  # something cannot be hashed
            self._outer, self._plain = _both(fun, *options.items())

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if get_opaque_trace_state() == _OUTSIDE_TRACES:
            return self._outer(*args, **kwargs)
        dispatch.watch_for_marked()
        return self._plain(*args, **kwargs)

    def __get__(self, instance: object, owner: object = None) -> object:
        return self if instance is None else types.MethodType(self, instance)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._plain, name)

    def lower(self, /, *args: object, **kwargs: object) -> object:
        return self._outer.lower(*args, **kwargs)

    def clear_cache(self) -> None:
        self._outer.clear_cache()
        self._plain.clear_cache()

    def __repr__(self) -> str:
        return f"funcarr.jax.jit({self.__wrapped__!r})"


def _both(fun: Callable[..., Any], *items: tuple[str, Any]) -> tuple[Any, Any]:
    options = dict(items)

    @functools.wraps(fun, updated=())
    def marked(*args: object, **kwargs: object) -> object:
        return fun(*args, **kwargs)

    marked.__name__ = dispatch.Marked(getattr(fun, "__name__", "<unnamed function>"))
    inner = jax.jit(marked, **options | {"compiler_options": None, "inline": False})

    @functools.wraps(marked, updated=())
    def natively(*args: object, **kwargs: object) -> object:
        return _as_one_call(lambda: inner(*args, **kwargs))

    natively.__name__ = dispatch.Settled(marked.__name__)
    return jax.jit(natively, **options), jax.jit(marked, **options)


_remembered = functools.lru_cache(256, typed=True)(_both)


def _as_one_call(call: Callable[[], object]) -> object:
    """A call of a jitted function, with funcarr's primitive in place of JAX's."""
    if get_opaque_trace_state() == _OUTSIDE_TRACES:  # for `disable_jit` or `debug_nans`
        return call()
    closed, shapes = jax.make_jaxpr(call, return_shape=True)()
    if [e.primitive.name for e in closed.eqns] != ["jit"]:
        return call()
    (equation,), values = closed.eqns, dict(zip(closed.jaxpr.constvars, closed.consts))
    offer = Offer(equation.params)
    if offer.program() is None:
        return call()

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    results = offer.bind(*map(read, equation.invars), keeping=offer.jaxpr)
    values.update(zip(equation.outvars, results))
    return jax.tree.unflatten(jax.tree.structure(shapes), list(map(read, closed.jaxpr.outvars)))
