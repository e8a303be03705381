"""Running a program outside `jit`: on NumPy at first, compiled once that has paid for it."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from funcarr.core.array import Array, common_device
from funcarr.core.backend import Executables, find_backend
from funcarr.core.devices import CPU
from funcarr.core.interpret import apply, build, interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.primitive import Kind, Primitive
from funcarr.core.program import Equation, Program
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import state
from funcarr.core.types import NDArray
from funcarr.transforms.prune import prune

# Work is counted, not timed, so that a seeded run repeats exactly. The unit is what NumPy spends
# on one element, about a nanosecond.
_WORK_PER_OPERATION = 1_000
_COMPILE_WORK, _COMPILE_WORK_PER_OPERATION = 20_000_000, 150_000
_ASSUMED_TRIPS = 1_000


def _work(program: Program) -> tuple[int, int]:
    """What one run on NumPy takes, and the number of equations there are to compile."""
    total, count = 0, len(program.equations)
    for equation in program.equations:
        total += _WORK_PER_OPERATION
        if equation.primitive.kind not in (Kind.VIEW, Kind.CONTRACT, Kind.LIBRARY):
            total += max(program.types[v].size for v in (*equation.inputs, *equation.outputs))
        params = dict(equation.params)
        for subprogram in equation.subprograms():
            work, equations = _work(subprogram)
            total += work * (params.get("length", _ASSUMED_TRIPS) if "body" in params else 1)
            count += equations
    return total, count


class Runner:
    """A program, with whichever executable suits how much it has been used."""

    def __init__(self, program: Program, compile_at_once: bool = False) -> None:
        self.program, self.compile_at_once = program, compile_at_once
        self._work_done = 0
        self._executables = Executables(program)

    @functools.cached_property
    def _costs(self) -> tuple[int, int]:
        work, count = _work(self.program)
        return (
            work,
            0 if self.compile_at_once else _COMPILE_WORK + _COMPILE_WORK_PER_OPERATION * count,
        )

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        trace = state.trace
        if trace is not None and (trace.staged or any(isinstance(x, Tracer) for x in arguments)):
            return record_call(self.program, arguments, self.compile_at_once)
        work, threshold = self._costs
        self._work_done += work
        device = common_device(arguments)
        is_hot = self._work_done >= threshold or device != CPU
        return self._executables[device.platform if is_hot else "numpy", device](arguments)


def record_call(program: Program, arguments: Sequence[Array], jitted: bool) -> list[Array]:
    """Apply a program inside a trace: as one equation if that trace is recorded on every call."""
    if state.trace is None or state.trace.staged or not program.outputs:
        return interpret(program, arguments)
    return call(*arguments, program=program, jitted=jitted)


def inlined(program: Program) -> tuple[Program, bool]:
    """The program with no calls, and whether the user asked for any of them to be compiled."""
    calls = [equation for equation in program.equations if equation.primitive is call]
    if not calls:
        return program, False

    def step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
        if equation.primitive is call:
            return interpret(equation.param("program"), operands)
        return apply(equation, operands)

    flat = build(lambda *xs: interpret(program, xs, step), program.input_types)
    return flat, any(equation.param("jitted") for equation in calls)


_derived: BoundedCache[Hashable, Any] = BoundedCache(256)


def derive(transform: Callable[..., Any], program: Program, *options: Hashable) -> Any:
    """`transform(program, *options)`, cached by structure, with each program as a `Runner`."""
    key = (transform, program, options)
    found = _derived.get(key)
    if found is None:
        flat, jitted = inlined(program)
        runnable = lambda x: Runner(prune(x), jitted) if isinstance(x, Program) else x
        result = transform(flat, *options)
        found = tuple(map(runnable, result)) if type(result) is tuple else runnable(result)
        _derived.remember(key, found)
    return found


def unchanged(program: Program) -> Program:
    return program


@functools.lru_cache(256)
def reference_function(program: Program) -> Callable[..., list[NDArray]]:
    """A subprogram as a function on NumPy arrays, run by the reference back end."""
    executable, types = find_backend("numpy").compile(program, CPU), program.input_types
    return lambda *data: [y.buffer for y in executable(list(map(Array, data, types)))]


def _inlined_first(*_: Any, **__: Any) -> None:
    raise AssertionError("calls are inlined before a program is transformed")


call: Primitive[list[Array]] = Primitive(
    "call",
    kind=Kind.CONTROL,
    type_rule=lambda *types, program, jitted: tuple(program.output_types),
    evaluate=lambda *operands, program, jitted: reference_function(program)(*operands),
    batch=_inlined_first,
    joint_jvp=_inlined_first,
    multiple_results=True,
    samples=lambda rng: [],
)
"""A whole program as one equation, which keeps `grad(jit(f))` cheap to record."""
