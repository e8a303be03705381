"""Remembering what a function does at given types, so that calling it again costs one step.

Promotion, broadcasting and the parsing of axes take longer than a small operation does. A plan has
them done already, and plain `grad`, which records on every call, records it as one equation.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.primitive import Evaluate, Primitive, quiet_context
from funcarr.core.program import Program
from funcarr.core.tracer import WEAK_TYPES, Tracer
from funcarr.core.tracing import EAGER, Mode, Trace
from funcarr.core.types import NDArray
from funcarr.eager.blocks import BLOCK, in_blocks
from funcarr.eager.borrowing import on_numpy_arrays
from funcarr.eager.direct import REFUSALS
from funcarr.eager.precision import has_only_numbers, in_32_bits, weakened
from funcarr.eager.templates import Template, describe
from funcarr.primitives import kinds
from funcarr.primitives.reference import is_one_operation
from funcarr.pytree import PyTree

F = TypeVar("F", bound=Callable[..., object])
Equivalent: TypeAlias = Evaluate | None
"""A function of NumPy arrays that gives a plan's values in one call, as `numpy.fmax` does."""

_PLANS_KEPT = 4096
_STRONG = {Array, Tracer}


def _evaluation(program: Program, single: bool, equivalent: Equivalent) -> Evaluate:
    """The program on NumPy arrays: its equivalent if that takes them, or else its own steps."""
    if not equivalent or any(type.dtype.kind == "V" for type in program.types):  # bfloat16
        return in_blocks(program, single)
    *before, last = (equation.primitive for equation in program.equations)
    if last.evaluate is equivalent and all(isinstance(step, kinds.View) for step in before):
        return equivalent

    def evaluate(*data: NDArray) -> object:
        try:
            return equivalent(*data)
        except REFUSALS:
            pass
        return in_blocks(program, single)(*data)

    return evaluate


def _as_primitive(program: Program, single: bool, equivalent: Equivalent) -> Primitive[object]:
    """The program's one operation, or a new primitive that stands for all of it."""
    first = program.equations[0]
    if (
        is_one_operation(program)
        and not first.params
        and first.primitive.multiple_results != single
    ):
        return first.primitive
    types = program.output_types[0] if single else tuple(program.output_types)
    return kinds.Call(
        "plan",
        type_rule=lambda *_: types,
        evaluate=_evaluation(program, single, equivalent),
        callee=lambda: program,
        expand=lambda *operands: interpret(program, operands),
        is_transparent=True,
        multiple_results=not single,
        samples=lambda _: [],
    )


class _Unplannable(Exception):
    """What the function gave cannot be replayed."""


class Plan:
    """A function from arrays to an array or a pytree of them, traced at their types."""

    def __init__(
        self,
        function: Callable[..., PyTree],
        operands: Sequence[Array],
        weak: Sequence[bool],
        equivalent: Equivalent = None,
    ) -> None:
        with Trace("a plan", Mode.CLOSED) as trace:
            tracers = [trace.argument(x.type, is_weak) for x, is_weak in zip(operands, weak)]
            results, self._structure = pytree.flatten(function(*tracers))
            if not results or not all(isinstance(y, Array) for y in results):
                raise _Unplannable
            self.program = trace.finish(results)
        self._type = results[0].type if self._structure.is_leaf() else None
        self._primitive = None
        if self.program.equations:
            self._primitive = _as_primitive(self.program, self._type is not None, equivalent)
        # The one equation that an eager trace takes for it. A check must be shown to the trace.
        self.step = None
        if self._primitive and self._type and not self.program.acts:
            self.step = self._primitive, self._type

    def apply_to(self, x: Array) -> PyTree:
        """`apply`, quicker for one operand that an eager trace is following."""
        trace = x.recorder
        if (
            trace
            and trace is state.trace
            and self.step
            and trace.mode is EAGER
            and not trace.staged
        ):
            primitive, type = self.step
            return trace.append(primitive, (x.var_id,), (), type)
        return self.apply(x)

    def apply(self, *operands: Array) -> PyTree:
        trace, primitive, type = state.trace, self._primitive, self._type
        if trace is not None and trace.staged:
            if type and primitive is not None and not isinstance(primitive, kinds.Call):
                return trace.record(primitive, operands, ())
        elif primitive is not None:
            data = []
            for x in operands:
                if x.is_plain:
                    data.append(x.buffer)
                elif type and trace is not None and x.recorder is not None and self.step:
                    if trace.mode is not EAGER:  # under `ensure_compile_time_eval`
                        break
                    return trace.append(primitive, tuple(map(trace.lift, operands)), (), type)
            if len(data) == len(operands) and not state.watcher:
                found = quiet_context().run(primitive.evaluate, *data)
                if type:
                    return Array(np.asarray(found, type.dtype), type)
                pairs = zip(found, self.program.output_types, strict=True)
                return self._structure.unflatten(Array(np.asarray(y, t.dtype), t) for y, t in pairs)
        results = interpret(self.program, [x.snapshot() for x in operands])
        return results[0] if type else self._structure.unflatten(results)


class Plans(BoundedCache[Hashable, Plan | None]):
    """Plans by key. One is made when its key comes up again, as many never do."""

    def __init__(self) -> None:
        super().__init__(_PLANS_KEPT)

    def is_due(self, key: Hashable, operands: Sequence[Array]) -> bool:
        """Note a key that has no plan, and say whether to make one. Large arrays pay at once."""
        if key in self or any(x.size > BLOCK for x in operands):
            return True
        self.remember(key, None)
        return False

    def miss(
        self,
        key: Hashable,
        function: Callable[..., Array],
        *operands: Array,
        equivalent: Equivalent = None,
    ) -> Array:
        if not self.is_due(key, operands):
            return function(*operands)
        weak = [x.weak for x in operands]
        plan = Plan(function, operands, weak, None if any(weak) else equivalent)
        self.remember(key, plan)
        return cast("Array", plan.apply(*operands))


def planned(
    arrays: int, equivalent: Equivalent = None, suits: Callable[..., bool] | None = None
) -> Callable[[F], F]:
    """Decorate a function whose first arguments are arrays, numbers or short lists of arrays.

    `equivalent` takes the same arguments with NumPy arrays for funcarr's, and serves every eager
    call, the first included. The function's own body still checks the arguments, sets the types,
    and serves what `equivalent` refuses. A call that needs an array's values, or gives anything but
    arrays, is made without a plan.

    `suits` takes the same arguments too, and says whether `equivalent` may serve them. It is asked
    once for each plan, so it looks at types and options, never at an array's values.
    """

    def decorate(function: F) -> F:
        plans, refused = Plans(), BoundedCache[Hashable, None](_PLANS_KEPT)

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: object) -> object:
            if (mode := state.options) and state.narrows:
                return in_32_bits(wrapper, args, kwargs, arrays)
            if len(args) == 1 and not kwargs and type(x := args[0]) in _STRONG:
                plan = plans.get((x.type, mode) if mode else x.type)
                if plan:
                    return plan.apply_to(x)
            options = (*args[arrays:], *kwargs.values()) if kwargs else args[arrays:]
            result = call(args, kwargs, options)
            is_of_numbers = arrays and args and type(args[0]) in WEAK_TYPES
            if is_of_numbers and has_only_numbers(args[:arrays], options):
                return weakened(result)
            return result

        def call(
            args: Sequence[Any], kwargs: dict[str, object], options: Sequence[object]
        ) -> object:
            parts: list[Hashable] = [*kwargs]
            operands: list[Array] = []
            if not describe(args[:arrays], True, parts, operands):
                return undescribed(args, kwargs)
            if options and not describe(options, False, parts, operands):
                return function(*args, **kwargs)
            is_lone = len(args) == 1 and not kwargs and type(args[0]) in _STRONG
            key: Hashable = args[0].type if is_lone else tuple(parts)
            key = (key, state.options) if state.options else key
            plan = plans.get(key) or new_plan(key, operands, args, kwargs)
            return plan.apply(*operands) if plan else function(*args, **kwargs)

        def undescribed(args: Sequence[object], kwargs: dict[str, object]) -> object:
            if np.ndarray not in map(type, args[:arrays]):
                return function(*args, **kwargs)
            rest = args[arrays:]
            return on_numpy_arrays(lambda *xs: wrapper(*xs, *rest, **kwargs), *args[:arrays])

        def new_plan(
            key: Hashable,
            operands: Sequence[Array],
            args: Sequence[object],
            kwargs: dict[str, object],
        ) -> Plan | None:
            if key in refused or (arrays and not operands):
                return None
            is_staged = state.trace is not None and state.trace.staged
            is_suited = not any(x.weak for x in operands) and (not suits or suits(*args, **kwargs))
            direct = equivalent if is_suited else None
            if not ((direct and not is_staged) or plans.is_due(key, operands)):
                return None
            form = Template(args, kwargs, arrays)
            bound = direct and form.calling(direct)
            try:
                return plans.remember(key, Plan(form.calling(function), operands, form.weak, bound))
            except (TypeError, _Unplannable):  # NumPy may replace a `TracerValueError`
                refused.remember(key, None)
                return None

        vars(wrapper).update(follows_precision=True, plans=plans)
        return cast("F", wrapper)

    return decorate
