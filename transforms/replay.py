"""Running a program's effects once, though its derivative will run the program again.

The first run writes what each effect gives to a tape. The derivative is taken of a copy of the
program that has no such effects, and reads their results back in the same order.
"""

import functools
import io
import threading
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy, scalar
from funcarr.core.errors import error
from funcarr.core.interpret import apply, build, interpret, rebuilt
from funcarr.core.primitive import result_type
from funcarr.core.program import Equation, Program
from funcarr.core.types import BOOL, ArrayType, NDArray
from funcarr.transforms.control import host, ruled_calls
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.flags import cut
from funcarr.transforms.known import recall

Handler = Callable[[Equation, list[Array], list[ArrayType] | None], Sequence[Array]]
"""Applies an effect. It gets the types of the results, or None if nothing uses them."""


class Tape:
    """For one program, a copy that writes what its effects give, and one that reads that."""

    def __init__(self, program: Program) -> None:
        self._program, self._local = program, threading.local()
        self._readers = functools.lru_cache(16)(self._reader)
        self.writer = _with_effects_handled(program, self._writing)

    def record(self, run: Callable[[], list[NDArray]]) -> tuple[list[NDArray], Array]:
        """What a run of `writer` gives, and its tape as an array."""
        around = getattr(self._local, "written", None)  # an effect may run this program again
        written = self._local.written = io.BytesIO()
        try:
            return run(), from_numpy(np.frombuffer(written.getvalue(), np.uint8))
        finally:
            self._local.written = around

    def reader(self, tape: ArrayType) -> Program:
        """From the program's inputs, a tape and the known outputs, to those outputs."""
        return self._readers(tape)

    def _reader(self, tape: ArrayType) -> Program:
        def replayed(*inputs: Array) -> list[Array]:
            _call(self._rewind, host.DONE, inputs[-1])
            return interpret(_with_effects_handled(self._program, self._reading), inputs[:-1])

        types = [*self._program.input_types, tape]
        program = build(replayed, types)
        return build(
            lambda *xs: recall(program, *cut(xs, len(types))), types + program.output_types
        )

    def _writing(
        self, effect: Equation, operands: list[Array], used: list[ArrayType] | None
    ) -> Sequence[Array]:
        results = apply(effect, operands)
        if used:
            _call(self._write, host.DONE, *results)
        return results

    def _reading(
        self, effect: Equation, operands: list[Array], used: list[ArrayType] | None
    ) -> Sequence[Array]:
        primitive = effect.primitive
        if used:
            past = _call(functools.partial(self._read, used), used)
        else:
            past = list(
                map(p.zeros, result_type(primitive, [x.type for x in operands], effect.params))
            )
        # A collective keeps its derivative, and takes its results as further operands.
        return apply(effect, [*operands[: len(past)], *past]) if primitive.transpose else past

    def _write(self, *arrays: NDArray) -> list[NDArray]:
        self._local.written.writelines(x.tobytes() for x in arrays)
        return [np.array(True)]

    def _rewind(self, tape: NDArray) -> list[NDArray]:
        self._local.unread = io.BytesIO(tape.tobytes())
        return [np.array(True)]

    def _read(self, types: Sequence[ArrayType]) -> list[NDArray]:
        parts = [self._local.unread.read(type.nbytes) for type in types]
        if any(len(part) < type.nbytes for part, type in zip(parts, types)):
            raise error(RuntimeError, "a loop with callbacks took more steps when it was run again")
        return [np.frombuffer(part, t.dtype).reshape(t.shape) for part, t in zip(parts, types)]


@functools.lru_cache(64)
def taped(program: Program) -> Tape | None:
    """None if running the program has no effects."""
    tape = Tape(program)
    return tape if _runs_effects(tape.writer) else None


def _runs_effects(program: Program) -> bool:
    """Those in rules do not count, as they wait for a derivative."""

    def inner(equation: Equation) -> Iterable[Program]:
        params = dict(equation.params)
        if equation.primitive is ruled_calls.pulled_back:
            return ()
        return [params["program"]] if "program" in params else equation.subprograms()

    return any(
        e.primitive.has_effect or any(map(_runs_effects, inner(e))) for e in program.equations
    )


def _call(
    function: Callable[..., list[NDArray]], types: Sequence[ArrayType], *operands: Array
) -> list[Array]:
    return host.effect(
        scalar(True, BOOL), *operands, host=host.HostFunction(function, tuple(types))
    )


def _with_effects_handled(program: Program, handle: Handler, tangents: slice = slice(0)) -> Program:
    """The program with `handle` in place of each effect, but those that wait for tangent inputs."""
    late = program.dependents(program.inputs[tangents])
    read = {v for e in program.equations for v in e.inputs}.union(program.outputs)

    def resending(
        effect: Equation, operands: list[Array], used: list[ArrayType] | None
    ) -> Sequence[Array]:
        """Reverse mode repeats the steps of a `while_loop`, so its collectives are sent again."""
        is_collective = effect.primitive.transpose
        return apply(effect, operands) if is_collective else handle(effect, operands, used)

    def step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
        primitive, params = equation.primitive, dict(equation.params)
        if not equation.has_effect or primitive is ruled_calls.pulled_back:
            return apply(equation, operands)
        if primitive.has_effect and late.isdisjoint(equation.inputs):
            is_used = not read.isdisjoint(equation.outputs)
            return handle(
                equation, operands, program.types_of(equation.outputs) if is_used else None
            )
        if primitive is ruled_calls.custom and isinstance(params["rule"], Program):
            # The rule stands in for the function, so its effects are the ones that happen.
            own, count = params["program"], params["count"]
            moving = slice(count, count + len(params["rule"].inputs) - len(own.inputs))
            rule = _with_effects_handled(params["rule"], handle, moving)
            values = ruled_calls.values_by_rule(rule, moving, len(own.outputs))
            return ruled_calls.custom(*operands, program=values, rule=rule, count=count)
        if "program" in params:  # any others run only for derivatives
            params["program"] = _with_effects_handled(params["program"], handle)
            return primitive.as_list(primitive(*operands, **params))
        inner = resending if primitive is while_loop else handle
        return apply(equation.with_subprograms(lambda x: _with_effects_handled(x, inner)), operands)

    return rebuilt(program, step)
