"""Running a program outside `jit`: on NumPy at first, compiled once that has paid for it."""

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import count
from typing import overload

import numpy as np

from funcarr.core.array import Array, common_device, scalar
from funcarr.core.backend import Shortcut, Slot
from funcarr.core.devices import CPU
from funcarr.core.errors import NoNativeCodeError
from funcarr.core.interpret import build, interpret
from funcarr.core.keys import BoundedCache, computed_once
from funcarr.core.modes import outside_traces, state
from funcarr.core.primitive import quiet_context
from funcarr.core.program import Program
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Trace
from funcarr.core.types import BOOL, NDArray
from funcarr.primitives import kinds
from funcarr.primitives.reference import reference_function
from funcarr.transforms.calls import inlined_for_transforms, plain_call, sine_samples
from funcarr.transforms.collector import collector_paused
from funcarr.transforms.exactness import decides_on_inexact
from funcarr.transforms.executables import Executables
from funcarr.transforms.prune import prune
from funcarr.transforms.sharing import with_work_shared

# Work is counted, not timed, so that a seeded run repeats exactly. The unit is what NumPy spends
# on one element, about a nanosecond.
_WORK_PER_RUN, _WORK_PER_OPERATION = 5_000, 1_000
_WORK_PER_FACTORED_ELEMENT = 16  # what NumPy's copies and threads add to a factorisation
_COMPILE_WORK = 8_000_000
_COMPILE_WORK_PER_SCALAR, _COMPILE_WORK_PER_ARRAY = 40_000, 150_000
_ASSUMED_TRIPS = 5_000  # enough that any `while_loop`, which may be long, is compiled at once


def work_of(program: Program) -> tuple[int, int]:
    """What one run on NumPy takes, and what compiling the equations does."""
    running = compiling = 0
    for equation in program.equations:
        size = max([program.types[v].size for v in equation.inputs + equation.outputs], default=0)
        is_no_quicker = isinstance(equation.primitive, kinds.View | kinds.Contract | kinds.Library)
        running += _WORK_PER_OPERATION + (0 if is_no_quicker else size)
        if isinstance(equation.primitive, kinds.Library) and equation.primitive.expand:
            running += size * _WORK_PER_FACTORED_ELEMENT
        compiling += _COMPILE_WORK_PER_ARRAY if size > 1 else _COMPILE_WORK_PER_SCALAR
        params = dict(equation.params)
        for subprogram in equation.subprograms():
            inner = work_of(subprogram)
            running += inner[0] * (params.get("length", _ASSUMED_TRIPS) if "body" in params else 1)
            compiling += inner[1]
    return running, compiling


class Runner:
    """A program, with whichever executable suits how much it has been used."""

    def __init__(self, program: Program, compile_at_once: bool = False) -> None:
        self.program, self.compile_at_once = program, compile_at_once
        self.results: int | None = None  # if its last outputs are only saved, how many are not
        self._executables = Executables(program)
        self._runs_to_go = 0 if compile_at_once else None
        self._shortcut: Shortcut | None = None

    def __call__(self, arguments: Sequence[Array]) -> list[Array]:
        trace, device = state.trace, CPU
        if trace is not None and must_record(trace, self.program, arguments):
            if trace.staged:
                return interpret(self.program, arguments)
            return record_call(trace, self.program, arguments, self.compile_at_once)
        if state.watcher:
            return state.watcher.run(self.program, arguments, self.results)
        for x in arguments:
            if not x.is_plain:
                device = common_device(arguments)
                return self._executables[device.platform, device](arguments)
        if self._runs_to_go is None:
            running, compiling = work_of(self.program)
            self._runs_to_go = (_COMPILE_WORK + compiling) // (_WORK_PER_RUN + running)
        self._runs_to_go -= 1
        try:
            executable = self._executables["cpu" if self._runs_to_go < 0 else "numpy", device]
        except NoNativeCodeError:
            if self.compile_at_once:
                raise
            self._runs_to_go = sys.maxsize  # nobody asked for native code
            executable = self._executables["numpy", device]
        return executable(arguments)

    def on_buffers(self, operands: list[NDArray]) -> list[Array]:
        """A call outside any trace, on NumPy's arrays."""
        if self._shortcut and (outputs := self._shortcut(operands, None)) is not NotImplemented:
            return outputs  # type: ignore[no-any-return]
        types = self.program.input_types
        outputs = self([Array(np.asarray(x, t.dtype), t) for x, t in zip(operands, types)])
        if self._shortcut is None and (native := self._executables.get(("cpu", CPU))):
            given, found = (list(map(Slot, count(), x)) for x in (types, self.program.output_types))
            self._shortcut = native.shortcut(given, None, (), found)
        return outputs

    def beside(self, first: "Runner") -> "Runner":
        """This as the second of two passes, given the first, which has just run.

        If it compares what it computes with what the first saved, the two need one back end.
        """
        if not self._decides_on_inexact or first._runs_to_go is None or self.compile_at_once:
            return self
        return self._fixed[first._runs_to_go < 0]

    @computed_once
    def _decides_on_inexact(self) -> bool:
        return decides_on_inexact(self.program)

    @computed_once
    def _fixed(self) -> tuple["Runner", "Runner"]:
        cold, hot = Runner(self.program), Runner(self.program)
        cold._runs_to_go, hot._runs_to_go = sys.maxsize, 0
        return cold, hot

    def on_numpy(self, arguments: Sequence[Array]) -> list[Array]:
        return self._executables["numpy", CPU](arguments)


def must_record(trace: Trace, program: Program, arguments: Sequence[Array]) -> bool:
    """Effects wait their turn even if their arguments are known."""
    return trace.staged or any(isinstance(x, Tracer) for x in arguments) or program.has_effect


def record_call(
    trace: Trace, program: Program, arguments: Sequence[Array], jitted: bool
) -> list[Array]:
    """Apply a program inside a trace, as one equation."""
    # An equation needs a result, even if only its effects matter.
    called = (
        program
        if program.outputs
        else build(lambda *xs: [*interpret(program, xs), scalar(True, BOOL)], program.input_types)
    )
    results = trace.record(call, arguments, (("program", called), ("jitted", jitted)))
    return results[: len(program.outputs)]


def ready_to_transform(program: Program) -> tuple[Program, bool]:
    """The program with its calls inlined, and whether the user asked to compile any of them."""
    flat = inlined_for_transforms(program)
    is_jitted = any(e.primitive is call and e.param("jitted") for e in program.equations)
    # A matrix that is converted at each of its uses would otherwise be saved once for each.
    return program if flat is program else with_work_shared(flat), is_jitted


_derived: BoundedCache[Hashable, Runner | tuple[Runner, Runner]] = BoundedCache(256)


@overload
def derive(transform: Callable[..., Program], program: Program, *options: Hashable) -> Runner: ...
@overload
def derive(
    transform: Callable[..., tuple[Program, Program]], program: Program, *options: Hashable
) -> tuple[Runner, Runner]: ...
def derive(
    transform: Callable[..., Program | tuple[Program, Program]],
    program: Program,
    *options: Hashable,
) -> Runner | tuple[Runner, Runner]:
    """`transform(program, *options)`, cached by structure, with each program as a `Runner`."""
    key = (transform, program, options)
    found = _derived.get(key)
    if found is None:
        with collector_paused():
            flat, jitted = ready_to_transform(program)
            result = transform(flat, *options)
        if isinstance(result, Program):
            found = Runner(prune(result), jitted)
        else:  # two passes, of which the first saves values for the second
            found = Runner(prune(result[0]), jitted), Runner(prune(result[1]), jitted)
            found[0].results = len(program.outputs)
        _derived.remember(key, found)
    return found


def flattened(program: Program) -> Program:
    """A program from an eager trace, ready to be part of an equation."""
    return derive(unchanged, program).program


def unchanged(program: Program) -> Program:
    return program


@functools.lru_cache(256)
def runner_of(program: Program, jitted: bool) -> Runner:
    return Runner(prune(program), jitted)


def clear_caches() -> None:
    _derived.clear()
    runner_of.cache_clear()


def run_now(runner: Runner, operands: Iterable[NDArray]) -> list[NDArray]:
    """A program's outputs, in the middle of a trace. `debug_nans` will watch it run later."""
    if state.watcher:
        found = quiet_context().run(reference_function(runner.program), *map(np.asarray, operands))
        return list(found)
    with outside_traces():
        return [y.buffer for y in runner.on_buffers(list(map(np.asarray, operands)))]


call = plain_call(
    "call",
    evaluate=lambda *operands, program, jitted: run_now(runner_of(program, jitted), operands),
    samples=lambda rng: sine_samples(rng, jitted=False),
    is_transparent=True,
)
"""A whole program as one equation. `jitted` says whether the user asked to have it compiled."""
