"""`jit` and `make_jaxpr`."""

import functools
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import NamedTuple, TypedDict, Unpack, overload

from funcarr import pytree
from funcarr.core.array import Array, common_device
from funcarr.core.backend import Executable, Shortcut, Slot, Static, check_backend_name
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.interpret import interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer, as_strong, weak_array
from funcarr.core.types import ArrayType
from funcarr.pytree import PyTree
from funcarr.pytree.exact_keys import keeps_its_key
from funcarr.transforms.arguments import Call, named_parameters
from funcarr.transforms.donation import InPlace
from funcarr.transforms.executables import Executables
from funcarr.transforms.pickling import BindsAsMethod, reduced
from funcarr.transforms.prune import prune
from funcarr.transforms.record import Decorator, P, R, as_leaf, named_after, record
from funcarr.transforms.runner import must_record, record_call
from funcarr.transforms.scope import derivative_order, questions

_SIGNATURES_KEPT, _SHORTCUTS_KEPT = 128, 8


class Signature(NamedTuple):
    """What a function was traced for. `structure` is that of `(args, kwargs)`."""

    structure: pytree.PyTreeDef
    structure_key: Hashable
    types: Sequence[ArrayType]
    weak: Sequence[bool]
    static: dict[int | str, object]


class _Specialization:
    """A function traced for one signature."""

    def __init__(self, fun: Callable[..., PyTree], call: Call, backend: str | None) -> None:
        def flat(*tracers: Array) -> PyTree:
            args, kwargs = call.with_leaves(tracers)
            return fun(*args, **kwargs)

        asked = questions.count
        program, self.captured, self.structure, _, trace = record(
            "jit", flat, call.types, call.weak, is_kept=True
        )
        # A deeper derivative traces it again, so that custom rules see the state of their own line.
        self.order = trace.scope.order if questions.count != asked else None
        self.program, self.backend = prune(program), backend
        self.signature = Signature(call.structure, call.key[0], call.types, call.weak, call.static)
        self._executables = Executables(self.program)
        self._in_place = InPlace(self.program, call.donated) if call.donated else None
        self._constants: dict[Device, list[Array]] = {}
        self._shortcuts: dict[Executable, Shortcut | None] = {}
        slots = map(Slot, count(), call.types, call.weak)
        is_simple = pytree.is_plain(call.structure) and keeps_its_key(tuple(call.static.values()))
        self._pattern = call.with_leaves(slots, Static) if is_simple else None

    def run(self, arrays: list[Array]) -> tuple[PyTree, Shortcut | None]:
        """The result, and a quicker way to make the same call again if there is one."""
        device = common_device(arrays + self.captured)
        if self.backend == "gpu" and device == CPU:
            device = Device("gpu", 0)
        if device != CPU and self.backend in ("cpu", "numpy"):
            raise error(
                ValueError, f"`jit` has backend={self.backend!r}, but its arrays are on {device}"
            )
        if self._in_place:
            outputs = self._in_place.run(
                self.backend or device.platform, device, arrays + self.captured
            )
            return self.structure.unflatten(outputs), None
        executable = self._executables[self.backend or device.platform, device]
        if device not in self._constants:
            self._constants[device] = executable.resident(self.captured)
        result = self.structure.unflatten(executable(arrays + self._constants[device]))
        if executable not in self._shortcuts:
            self._shortcuts[executable] = self._shortcut(executable, self._constants[device])
        return result, self._shortcuts[executable]

    def _shortcut(self, executable: Executable, constants: list[Array]) -> Shortcut | None:
        if self._pattern is None or not pytree.is_plain(self.structure):
            return None
        result = self.structure.unflatten(map(Slot, count(), self.program.output_types))
        return executable.shortcut(*self._pattern, constants, result)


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
        self._cache: BoundedCache[Hashable, _Specialization] = BoundedCache(_SIGNATURES_KEPT)
        self._shortcuts: tuple[Shortcut, ...] = ()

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
            for shortcut in self._shortcuts:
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
        if quicker and quicker not in self._shortcuts:
            self._shortcuts = (quicker, *self._shortcuts[: _SHORTCUTS_KEPT - 1])
        return result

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

    def _specialize(self, call: Call, key: Hashable) -> _Specialization:
        found = self._cache.get(key)
        if found is None or (found.order is not None and found.order < derivative_order()):
            is_deeper, found = found is not None, _Specialization(self._fun, call, self._backend)
            is_kept = not any(isinstance(x, Tracer) for x in found.captured)
            if state.on_compile:
                cached = [earlier.signature for earlier in list(self._cache.values())]
                state.on_compile(self._fun, found.signature, cached, is_kept, is_deeper)
            if is_kept:
                self._cache.remember(key, found)
        return found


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


def make_jaxpr(
    fun: Callable[P, object], static_argnums: int | Iterable[int] = ()
) -> Callable[P, Program]:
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
    def traced(*args: P.args, **kwargs: P.kwargs) -> Program:
        call = Call(args, kwargs, *named_parameters(fun, static_argnums, ()), borrow=True)
        return _Specialization(fun, call, "numpy").program

    return traced
