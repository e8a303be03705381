"""`jit`: a `jax.jit` whose whole program is one call of funcarr's code."""

import functools
import weakref
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import jax
from jax.extend.core import Literal, get_opaque_trace_state

from funcarr.jax import dispatch
from funcarr.jax.choices import Marked, Settled
from funcarr.jax.native import Offer
from funcarr.transforms.pickling import BindsAsMethod, reduced

Function = Callable[..., object]

with jax.core.eval_context():
    _OUTSIDE_TRACES = get_opaque_trace_state()


class _Pair(NamedTuple):
    """Two results of `jax.jit`: one that calls funcarr's code, and one for JAX to transform."""

    outer: Any
    plain: Any
    function: Callable[[], Function | None]


class Jitted(BindsAsMethod):
    """Inside one of JAX's transforms it is a plain `jax.jit`, which JAX transforms as ever."""

    def __init__(self, fun: Function, options: dict[str, Any]) -> None:
        jax.jit(fun, **options)  # which raises JAX's own errors
        functools.update_wrapper(self, fun)
        self._outer, self._plain, function = _remembered(fun, options)
        self._held, self._recipe = function(), (fun, options)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        if get_opaque_trace_state() != _OUTSIDE_TRACES:
            dispatch.watch_for_marked()
            return self._plain(*args, **kwargs)
        try:
            return self._outer(*args, **kwargs)
        except Exception:
            _meet_interruption()
            raise

    def lower(self, /, *args: object, **kwargs: object) -> object:
        return self._outer.lower(*args, **kwargs)

    def trace(self, /, *args: object, **kwargs: object) -> object:
        return self._plain.trace(*args, **kwargs)

    def eval_shape(self, /, *args: object, **kwargs: object) -> object:
        return self._plain.eval_shape(*args, **kwargs)

    def clear_cache(self) -> None:
        self._outer.clear_cache()
        self._plain.clear_cache()

    def __reduce__(self) -> str | tuple[object, ...]:
        return reduced(self, Jitted, self._recipe)

    def __repr__(self) -> str:
        return f"funcarr.jax.jit({self._recipe[0]!r})"


def _meet_interruption() -> None:
    """A call that Ctrl-C stops fails in XLA. Entering any function then raises the interruption."""


_pairs: weakref.WeakKeyDictionary[Function, dict[Hashable, _Pair]] = weakref.WeakKeyDictionary()


def _remembered(fun: Function, options: dict[str, Any]) -> _Pair:
    """As with `jax.jit`, wrapping a function again compiles nothing, and does not keep it alive."""
    try:
        items = ((k, tuple(x) if isinstance(x, list) else x) for k, x in options.items())
        known, key = _pairs.setdefault(fun, {}), frozenset(items)
    except TypeError:  # something has no hash, or no weak references
        return _pair(fun, lambda: fun, options)
    return known.get(key) or known.setdefault(key, _pair(fun, weakref.ref(fun), options))


def _pair(fun: Function, function: Callable[[], Any], options: dict[str, Any]) -> _Pair:
    name = getattr(fun, "__name__", "<unnamed function>")

    @functools.wraps(fun, updated=())
    def marked(*args: object, **kwargs: object) -> object:
        return function()(*args, **kwargs)

    marked.__name__ = Marked(name)
    if isinstance(function, weakref.ref):  # JAX reads the signature and the line from this
        marked.__wrapped__ = weakref.proxy(fun)
    inner = jax.jit(marked, **options | {"compiler_options": None, "inline": False})

    @functools.wraps(marked, updated=())
    def natively(*args: object, **kwargs: object) -> object:
        return _as_one_call(lambda: inner(*args, **kwargs))

    natively.__name__ = Settled(name)
    return _Pair(jax.jit(natively, **options), jax.jit(marked, **options), function)


def _as_one_call(call: Callable[[], object]) -> object:
    """A call of a jitted function, with funcarr's primitive in place of JAX's."""
    if get_opaque_trace_state() == _OUTSIDE_TRACES:  # for `disable_jit` or `debug_nans`
        return call()
    closed, shapes = jax.make_jaxpr(call, return_shape=True)()
    if [e.primitive.name for e in closed.eqns] != ["jit"]:
        return call()
    (equation,), values = closed.eqns, dict(zip(closed.jaxpr.constvars, closed.consts))
    offer = Offer(equation.params)
    if offer.program is None:
        return call()

    def read(atom: Any) -> Any:
        return atom.val if isinstance(atom, Literal) else values[atom]

    results = offer.bind(*map(read, equation.invars), keeping=offer.jaxpr)
    values.update(zip(equation.outvars, results))
    return jax.tree.unflatten(jax.tree.structure(shapes), list(map(read, closed.jaxpr.outvars)))
