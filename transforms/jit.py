"""`jit` and `make_jaxpr`."""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypedDict, Unpack, overload

from funcarr import pytree
from funcarr.core.backend import Shortcut, check_backend_name
from funcarr.core.errors import error
from funcarr.core.interpret import interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer, as_strong, weak_array
from funcarr.pytree import PyTree
from funcarr.transforms.arguments import Call, named_parameters
from funcarr.transforms.pickling import BindsAsMethod, reduced
from funcarr.transforms.record import Decorator, P, R, as_leaf, named_after
from funcarr.transforms.runner import must_record, record_call
from funcarr.transforms.scope import derivative_order
from funcarr.transforms.shapes import described
from funcarr.transforms.specialization import Specialization
from funcarr.transforms.stages import Lowered

_SIGNATURES_KEPT, _SHORTCUTS_KEPT = 128, 8


class Jitted(BindsAsMethod):
    """A function that is traced and compiled once for each signature that it is called with."""

    def __init__(
        self,
        fun: Callable[..., PyTree],
        static_argnums: int | Iterable[int] | None,
        static_argnames: str | Iterable[str] | None,
        backend: str | None,
        donate_argnums: int | Iterable[int] | None,
        donate_argnames: str | Iterable[str] | None,
    ) -> None:
        named_after(fun, "jit")(self)
        check_backend_name(backend)
        self._fun, self._backend = fun, backend
        self._positions, self._names = named_parameters(fun, static_argnums, static_argnames)
        self._donated = named_parameters(fun, donate_argnums, donate_argnames, "donated")
        if self._donated[0] & self._positions:
            raise error(ValueError, "an argument of `jit` cannot be both static and donated")
        self._cache: BoundedCache[Hashable, Specialization] = BoundedCache(_SIGNATURES_KEPT)
        self._shortcuts: dict[int, tuple[Shortcut, ...]] = {}  # by the options in force
        alive.add(self)

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __reduce__(self) -> str | tuple[object, ...]:
        """Pickle by name where `jit` was a decorator, and never with compiled code."""
        options = self._positions, self._names, self._backend, *self._donated
        return reduced(self, Jitted, (self._fun, *options))

    def __call__(self, /, *args: PyTree, **kwargs: PyTree) -> PyTree:
        trace = state.trace
        if state.is_debugging:
            return self._call_for_debugging(args, kwargs)
        if trace is None:
            for shortcut in self._shortcuts.get(state.options, ()):
                result = shortcut(args, kwargs)
                if result is not NotImplemented:
                    return result
        is_native = self._backend != "numpy"
        donated = self._donated if any(self._donated) else None
        call = Call(args, kwargs, self._positions, self._names, is_native and not trace, donated)
        found = self._specialize(call, call.key)
        arrays = call.arrays + found.captured
        # A trace may yet read what is donated, so inside one nothing is.
        if trace and (donated or must_record(trace, found.program, arrays)):
            return found.structure.unflatten(record_call(trace, found.program, arrays, is_native))
        result, quicker = found.run(call.arrays)
        known = self._shortcuts.get(state.options, ())
        if quicker and quicker not in known:
            self._shortcuts[state.options] = (quicker, *known[: _SHORTCUTS_KEPT - 1])
        return result

    def lower(self, /, *args: PyTree, **kwargs: PyTree) -> Lowered:
        """Trace for these arguments, which may be `ShapeDtypeStruct`s. `compile` comes next."""
        donated = self._donated if any(self._donated) else None
        call = Call(args, kwargs, self._positions, self._names, False, donated, is_abstract=True)
        return Lowered(self._specialize(call, call.key), call)

    def eval_shape(self, /, *args: PyTree, **kwargs: PyTree) -> PyTree:
        """As `funcarr.eval_shape`."""
        return self.lower(*args, **kwargs).out_info

    def clear_cache(self) -> None:
        """Trace again at the next call."""
        self._shortcuts.clear()
        self._cache.clear()

    def _call_for_debugging(self, args: Sequence[object], kwargs: dict[str, object]) -> PyTree:
        call, trace = Call(args, kwargs, self._positions, self._names, borrow=False), state.trace
        if state.jit_disabled or not state.watcher:
            args, kwargs = call.with_leaves(
                weak_array(x) if weak else x for x, weak in zip(call.arrays, call.weak)
            )
            leaves, structure = pytree.flatten(self._fun(*args, **kwargs))
            context = "the function given to `jit` returned"
            return structure.unflatten(as_strong(as_leaf(x, context)) for x in leaves)
        found = self._specialize(call, (call.key, "with source lines"))
        arrays = call.arrays + found.captured
        if trace and must_record(trace, found.program, arrays):
            if trace.staged:  # so that each equation keeps its own line
                return found.structure.unflatten(interpret(found.program, arrays))
            return found.structure.unflatten(record_call(trace, found.program, arrays, False))
        return found.structure.unflatten(state.watcher.run(found.program, arrays))

    def _specialize(self, call: Call, key: Hashable) -> Specialization:
        found = self._cache.get(key)
        if found is None or (found.order is not None and found.order < derivative_order()):
            is_deeper, found = found is not None, Specialization(self._fun, call, self._backend)
            is_kept = not any(isinstance(x, Tracer) for x in found.captured)
            if state.on_compile:
                cached = [earlier.signature for earlier in list(self._cache.values())]
                state.on_compile(self._fun, found.signature, cached, is_kept, is_deeper)
            if is_kept:
                self._cache.remember(key, found)
        return found


alive: weakref.WeakSet[Jitted] = weakref.WeakSet()


class JitOptions(TypedDict, total=False):
    static_argnums: int | Iterable[int] | None
    static_argnames: str | Iterable[str] | None
    donate_argnums: int | Iterable[int] | None
    donate_argnames: str | Iterable[str] | None
    backend: str | None
    inline: bool


@overload
def jit(fun: Callable[P, R], /, **options: Unpack[JitOptions]) -> Callable[P, R]: ...
@overload
def jit(fun: None = None, /, **options: Unpack[JitOptions]) -> Decorator: ...
def jit(
    fun: Callable[P, R] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Iterable[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    backend: str | None = None,
    inline: bool = False,
) -> Callable[P, R] | Decorator:
    """Compile a function, once for each combination of shapes, dtypes and static arguments.

    Python's own `if` and `while` cannot see traced values. Use `lax.cond`, `lax.while_loop` and
    `where`, or make the argument static.

    Args:
        fun: The function. Without it, this gives a decorator.
        static_argnums: Positions of hashable arguments that are passed as they are.
        static_argnames: The same, by name.
        donate_argnums: Positions of arguments that are not needed again. Results take over their
            memory, and using them afterwards raises.
        donate_argnames: The same, by name.
        backend: `"cpu"` for native code, `"gpu"`, or `"numpy"`, the reference. By default it is
            the platform that the arguments are on.
        inline: A hint that changes nothing. The compiler chooses which inner calls to inline.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.jit(lambda x: np.sum(x * x))(np.arange(4.0))
    Array(14., dtype=float64)
    """
    if fun is not None:
        return Jitted(
            fun, static_argnums, static_argnames, backend, donate_argnums, donate_argnames
        )
    options: JitOptions = {"static_argnums": static_argnums, "static_argnames": static_argnames}
    options |= {"donate_argnums": donate_argnums, "donate_argnames": donate_argnames}
    options["backend"] = backend
    return functools.partial(jit, **options)


@overload
def make_jaxpr(
    fun: Callable[P, object], static_argnums: int | Iterable[int] = ()
) -> Callable[P, Program]: ...
@overload
def make_jaxpr(
    fun: Callable[P, object], static_argnums: int | Iterable[int] = (), *, return_shape: bool
) -> Callable[P, PyTree]: ...
def make_jaxpr(
    fun: Callable[P, object],
    static_argnums: int | Iterable[int] = (),
    *,
    return_shape: bool = False,
) -> Callable[P, PyTree]:
    """A function that gives the program which `fun` makes of its arguments.

    These may be `ShapeDtypeStruct`s. With `return_shape` it gives the results as such, too.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.make_jaxpr(lambda x: np.sin(x) * 2)(np.ones(3))
    program(a: float64[3]):
      b: float64[3] = sin(a)
      c: float64[] = constant(value=2.0)
      d: float64[3] = multiply(b, c)
      return d
    """

    @named_after(fun, "make_jaxpr")
    def traced(*args: P.args, **kwargs: P.kwargs) -> PyTree:
        static = named_parameters(fun, static_argnums, ())
        found = Specialization(fun, Call(args, kwargs, *static, True, is_abstract=True), "numpy")
        if not return_shape:
            return found.program
        return found.program, described(found.structure, found.program.output_types)

    return traced
