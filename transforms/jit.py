"""`jit` and `make_jaxpr`."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from funcarr.core import pytree
from funcarr.core.array import Array
from funcarr.core.backend import Executable, check_backend_name, find_backend
from funcarr.core.errors import error
from funcarr.core.keys import BoundedCache, exact_key
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer, is_weak
from funcarr.core.tracing import state
from funcarr.core.types import ArrayType, canonical_dtype
from funcarr.transforms.call import record_call
from funcarr.transforms.prune import prune
from funcarr.transforms.record import as_leaf, as_positions, is_array_like, named_after, record

_SIGNATURES_KEPT = 128


class _Specialization:
    """A function traced for one signature."""

    def __init__(
        self,
        function: Callable[..., Any],
        arrays: Sequence[Array],
        weak: Sequence[bool],
        backend: str,
    ) -> None:
        traced = record("jit", function, [x.type for x in arrays], weak)
        self.program, self.captured, self.structure = (
            prune(traced.program),
            traced.captured,
            traced.structure,
        )
        self.backend = backend

    @functools.cached_property
    def executable(self) -> Executable:
        return find_backend(self.backend).compile(self.program)


class Jitted:
    """A function that is traced and compiled once for each signature that it is called with."""

    def __init__(
        self,
        fun: Callable[..., Any],
        static_argnums: int | Iterable[int],
        static_argnames: str | Iterable[str],
        backend: str,
    ) -> None:
        named_after(fun, "jit")(self)
        check_backend_name(backend)
        self._fun, self._backend = fun, backend
        self._positions, self._names = _static_parameters(fun, static_argnums, static_argnames)
        self._cache: BoundedCache[Hashable, _Specialization] = BoundedCache(_SIGNATURES_KEPT)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"jit({self._fun!r})"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        is_traced = state.trace is not None
        found, arrays = self._specialize(
            args, kwargs, borrow=not is_traced and self._backend != "numpy"
        )
        arrays += found.captured
        if state.trace and (state.trace.staged or any(isinstance(x, Tracer) for x in arrays)):
            return found.structure.unflatten(
                record_call(found.program, arrays, self._backend != "numpy")
            )
        return found.structure.unflatten(found.executable(arrays))

    def _specialize(
        self, args: Sequence[Any], kwargs: dict[str, Any], borrow: bool
    ) -> tuple[_Specialization, list[Array]]:
        static = {k % len(args): args[k] for k in self._positions if -len(args) <= k < len(args)}
        static_named = {name: value for name, value in kwargs.items() if name in self._names}
        dynamic = (
            [None if k in static else x for k, x in enumerate(args)],
            {name: None if name in static_named else x for name, x in kwargs.items()},
        )
        leaves, structure, structure_key = pytree.flatten_with_key(dynamic)
        arrays, weak = [_as_argument(x, borrow) for x in leaves], tuple(map(is_weak, leaves))
        key = structure_key, weak, _static_key(static | static_named), *[x.type for x in arrays]

        def flat(*tracers: Array) -> Any:
            positional, named = structure.unflatten(tracers)
            return self._fun(
                *[static.get(k, x) for k, x in enumerate(positional)], **named | static_named
            )

        found = self._cache.get(key)
        if found is None:
            found = _Specialization(flat, arrays, weak, self._backend)
            if not any(isinstance(x, Tracer) for x in found.captured):
                self._cache.remember(key, found)
        return found, arrays


def _as_argument(x: Any, borrow: bool) -> Array:
    if isinstance(x, Array):
        return x
    if borrow and type(x) is np.ndarray and x.dtype.kind in "biufc" and x.dtype.isnative:
        return Array(x, ArrayType(x.shape, canonical_dtype(x.dtype)))  # only for this call
    if not is_array_like(x) or isinstance(x, str):
        raise error(
            TypeError,
            f"`jit` traces arrays and numbers, but got a {type(x).__name__}. "
            "Name that argument in static_argnums or static_argnames.",
        )
    return as_leaf(x, "`jit` got")


def _static_key(static: dict[Any, Any]) -> Hashable:
    for name, value in static.items():
        try:
            hash(value)
        except TypeError:
            kind = type(value).__name__
            raise error(
                TypeError, f"the static argument {name!r} must be hashable, but it is a {kind}"
            ) from None
    return exact_key(static) if static else None


def _static_parameters(
    fun: Callable[..., Any], numbers: int | Iterable[int], names: str | Iterable[str]
) -> tuple[set[int], set[str]]:
    """The static positions and names, each completed from the other by the signature."""
    positions, keywords = (
        set(as_positions(numbers)),
        {names} if isinstance(names, str) else set(names),
    )
    if not positions and not keywords:
        return positions, keywords
    parameters = list(inspect.signature(fun).parameters.values())
    kinds = {parameter.kind for parameter in parameters}
    positional = [x for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
    unknown: set[Any] = set()
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        unknown |= keywords - {parameter.name for parameter in parameters}
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        unknown |= {k for k in positions if not -len(positional) <= k < len(positional)}
    if unknown:
        raise error(
            ValueError,
            f"`jit` was told that {unknown} is static, but the function has no such parameter",
        )
    for k, parameter in enumerate(positional):
        if k in positions or parameter.name in keywords:
            positions.add(k)
            keywords.add(parameter.name)
    return positions, keywords


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    backend: str | None = None,
) -> Any:
    """Compile a function, once for each combination of shapes, dtypes and static arguments.

    Python's own `if` and `while` cannot see traced values. Use `lax.cond`, `lax.while_loop` and
    `where`, or make the argument static.

    Args:
        fun: The function. Without it, this gives a decorator.
        static_argnums: Positions of hashable arguments that are passed as they are.
        static_argnames: The same, by name.
        backend: `"cpu"`, native code, which is the default; or `"numpy"`, the reference.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.jit(lambda x: np.sum(x * x))(np.arange(4.0))
    Array(14., dtype=float64)
    """
    options: Any = {"static_argnums": static_argnums, "static_argnames": static_argnames}
    if fun is None:
        return functools.partial(jit, **options, backend=backend)
    return Jitted(fun, **options, backend=backend or "cpu")


def make_jaxpr(
    fun: Callable[..., Any], static_argnums: int | Iterable[int] = ()
) -> Callable[..., Program]:
    """A function that gives the program which `fun` makes of its arguments.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.make_jaxpr(lambda x: np.sin(x) * 2)(np.ones(3))
    program(a: float64[3]):
      b: float64[3] = sin(a)
      c: float64[] = constant(value=2.0)
      d: float64[3] = multiply(b, c)
      return d
    """

    @named_after(fun, "make_jaxpr")
    def traced(*args: Any, **kwargs: Any) -> Program:
        return (
            Jitted(fun, static_argnums, (), "numpy")
            ._specialize(args, kwargs, borrow=True)[0]
            .program
        )

    return traced
