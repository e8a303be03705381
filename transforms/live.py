"""The trace of a plain derivative, in which errors and effects happen at their own line.

An operation that may raise or has an effect runs as it is recorded, on values that are computed
for it. The program then takes its results, so it never runs again.
"""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, from_numpy
from funcarr.core.demand import known_value, peek, unknown_history
from funcarr.core.interpret import apply, build, interpret, rebuilt
from funcarr.core.primitive import Primitive, quiet_context, result_type
from funcarr.core.program import Equation, Params, Program
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Trace
from funcarr.core.types import ArrayType, NDArray
from funcarr.transforms.exactness import decides_on_inexact
from funcarr.transforms.flags import Flags, chosen
from funcarr.transforms.prune import excerpt, prune, used_inputs
from funcarr.transforms.replay import taped
from funcarr.transforms.runner import Runner, call, derive, run_now, runner_of, unchanged

_FEWEST_COMPILED_ELEMENTS = 1024  # in an operand whose history is worth making a program of


class LiveTrace(Trace):
    """Inside `jit`, `vmap` or a loop, where it has no values, it is a trace like any other."""

    has_acted = False  # whether it has run a check or an effect
    _passed = 0  # how many equations have been computed without keeping their results

    def __enter__(self) -> Self:
        super().__enter__()
        self.known.is_live = self.parent is None or self.parent.known.is_live
        return self

    def record(self, primitive: Primitive[Any], operands: Sequence[Array], params: Params) -> Any:
        equation = Equation(primitive, (), params, ())
        if not (self.known.is_live and equation.acts):
            return super().record(primitive, operands, params)
        result_type(primitive, [x.type for x in operands], params)  # which refuses wrong types
        if primitive is p.check:
            results = self._check(equation, operands)
        elif not any(equation.subprograms()):
            results = self._run(equation, operands)
        else:
            results = self._run_program(equation, operands)
        if results is None:
            return super().record(primitive, operands, params)
        return results if primitive.multiple_results else results[0]

    def _values(
        self, operands: Sequence[Array], find: Callable[[Array], NDArray | None] = peek
    ) -> list[NDArray] | None:
        """None if one of them is not known yet, as a tangent in a custom rule is not."""
        values = [value for value in map(find, operands) if value is not None]
        if len(values) < len(operands):
            return None
        self.has_acted = True
        if isinstance(self.parent, LiveTrace):
            self.parent._values(())
        return values

    def _peek_compiled(self, x: Array) -> NDArray | None:
        """`peek`, by a program that is compiled once it recurs, as a kernel matrix's does.

        Nothing on the way is kept, so no decision ever meets these values. Where Python has
        already decided something, or where much would be computed again, this is just `peek`.
        """
        is_own = isinstance(x, Tracer) and x.recorder is self and self.parent is None
        if not is_own or self.known.pauses or x.size < _FEWEST_COMPILED_ELEMENTS:
            return peek(x)
        assert isinstance(x, Tracer)
        history = unknown_history(x)
        self._passed += len(history)
        if not history or self._passed > 2 * len(self.equations):
            return peek(x)
        program, inputs = excerpt(self.types, history, [x.var_id])
        runner = _without_decisions(program)
        return run_now(runner, [known_value(self, v) for v in inputs])[0] if runner else peek(x)

    def _known(
        self, equation: Equation, operands: Sequence[Array], values: Sequence[NDArray]
    ) -> list[Tracer]:
        """Record an equation whose results are known already."""
        primitive = equation.primitive
        results = list(primitive.as_list(super().record(primitive, operands, equation.params)))
        self.known.values.update(zip([y.var_id for y in results], values))
        return results

    def _check(self, equation: Equation, operands: Sequence[Array]) -> Sequence[Array] | None:
        """What it guards is not needed, so a known index forces nothing to be computed."""
        if (values := self._values(operands[1:])) is None:
            return None
        p.check.evaluate(None, *values, **dict(equation.params))
        return operands[:1]

    def _run(self, equation: Equation, operands: Sequence[Array]) -> Sequence[Array] | None:
        primitive, params = equation.primitive, dict(equation.params)
        find = peek if primitive.has_effect else self._peek_compiled
        if (values := self._values(operands, find)) is None:
            return None
        if primitive.expand:  # a factorisation, which is quicker compiled once it has recurred
            found = run_now(_alone(equation, *(x.type for x in operands)), values)
        else:
            found = [*primitive.as_list(quiet_context().run(primitive.evaluate, *values, **params))]
        if not primitive.has_effect:
            return self._known(equation, operands, found)
        past = list(map(from_numpy, found))
        if not primitive.transpose:
            return past
        # A collective keeps its derivative, and takes its results as further operands.
        return self._known(equation, [*operands[: len(past)], *past], found)

    def _run_program(self, equation: Equation, operands: Sequence[Array]) -> Sequence[Array] | None:
        """For a jitted function, a loop or a branch. Without effects, only its checks are run."""
        if equation.primitive is call:
            program, jitted = equation.param("program"), equation.param("jitted")
        else:
            program = build(lambda *xs: apply(equation, xs), [x.type for x in operands])
            jitted = False
        if not (program.has_effect and (tape := taped(program))):
            checks, read = _checks(program, jitted)
            if checks and (values := self._values(chosen(operands, read))) is not None:
                run_now(checks, values)
            return None
        if (values := self._values(operands)) is None:
            return None
        found, log = tape.record(lambda: run_now(runner_of(tape.writer, jitted), values))
        given = [*operands, log, *map(Array, map(np.asarray, found), program.output_types)]
        params = ("program", tape.reader(log.type)), ("jitted", jitted)
        return self._known(Equation(call, (), params, ()), given, found)


@functools.lru_cache(256)
def _without_decisions(program: Program) -> Runner | None:
    runner = derive(unchanged, program)
    return None if decides_on_inexact(runner.program, unsure_inputs=True) else runner


@functools.lru_cache(256)
def _alone(equation: Equation, *types: ArrayType) -> Runner:
    return Runner(build(lambda *xs: apply(equation, xs), types))


@functools.lru_cache(256)
def _checks(program: Program, jitted: bool) -> tuple[Runner | None, Flags]:
    """What of a program decides whether it raises, and which inputs that reads."""
    checks = prune(_with_checks_as_effects(prune(program, effects=False)).with_outputs(()))
    read = used_inputs(checks)
    runner = Runner(checks.with_inputs(chosen(checks.inputs, read)), jitted)
    return runner if checks.equations else None, read


def _with_checks_as_effects(program: Program) -> Program:
    """The program with each check as an effect, so that nothing drops it for having no result."""

    def step(equation: Equation, operands: list[Array]) -> Sequence[Array]:
        primitive, params = equation.primitive, dict(equation.params)
        if not equation.acts:
            return apply(equation, operands)
        if expand := primitive.expand:
            types = [x.type for x in operands]
            inner = build(lambda *xs: primitive.as_list(expand(*xs, **params)), types)
            return interpret(inner, operands, step)
        if primitive is p.check:
            _as_effect(primitive)(operands[1], *operands[1:], **params)
            return operands[:1]
        if primitive.may_raise:
            return apply(equation._replace(primitive=_as_effect(primitive)), operands)
        return apply(equation.with_subprograms(_with_checks_as_effects), operands)

    return rebuilt(program, step)


@functools.lru_cache(256)
def _as_effect(primitive: Primitive[object]) -> Primitive[object]:
    twin = copy.copy(primitive)
    vars(twin)["has_effect"] = True
    return twin
