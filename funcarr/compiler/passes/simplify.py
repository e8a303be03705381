"""Rewriting an array program into a cheaper one with the same values.

The rewrites here hold for whole kinds. Those of one primitive are its `simplify` rule.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from funcarr import primitives as p
from funcarr.compiler import tuning
from funcarr.compiler.passes.narrowing import with_products_narrowed
from funcarr.compiler.passes.ordering import with_reads_first
from funcarr.compiler.passes.recompute import with_huge_recomputed
from funcarr.compiler.passes.twins import with_twin_loops_merged
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.primitive import Primitive, evaluate, result_type
from funcarr.core.program import Equation, Params, Program, Var
from funcarr.core.tracer import Tracer
from funcarr.core.tracing import Mode, Trace
from funcarr.core.types import ArrayType, Axes
from funcarr.primitives import kinds
from funcarr.primitives.kinds import Elementwise
from funcarr.primitives.rewrites import SMALL, Made
from funcarr.transforms.calls import recurring_calls
from funcarr.transforms.control.cond import cond
from funcarr.transforms.control.while_loop import while_loop
from funcarr.transforms.prune import prune
from funcarr.transforms.runner import call

T = TypeVar("T")
_FOLDED = kinds.Elementwise, kinds.View, kinds.Reduce, kinds.Cumulative, kinds.Scatter


def simplify(program: Program, keeps_calls: bool = False) -> Program:
    """Expand, fold constants, apply identities, share equal work, and drop what is unused.

    With `keeps_calls`, those that recur stay, and their program is simplified once.
    """
    kept = recurring_calls(program, tuning.SMALLEST_PROCEDURE) if keeps_calls else ()
    with _Simplifier({params: simplify(dict(params)["program"]) for params in kept}) as trace:
        outputs = interpret(prune(program), map(trace.argument, program.input_types))
        trace.forget_results()
        program = with_twin_loops_merged(prune(trace.finish(outputs)))
    return with_reads_first(with_huge_recomputed(with_products_narrowed(program)))


class _Simplifier(Trace):
    """A trace that rewrites as it records. Constants are plain arrays, and the rest tracers."""

    def __init__(self, callees: dict[Params, Program]) -> None:
        super().__init__("the compiler", Mode.CLOSED)
        self._callees = callees
        self._recorded: dict[object, object] = {}
        self._makers: dict[Var, tuple[Equation, Sequence[Array]]] = {}

    def forget_results(self) -> None:
        """Tracers refer to their trace, and collecting such cycles takes more than linear time."""
        self._recorded.clear()
        self._makers.clear()

    def record(self, primitive: Primitive[T], operands: Sequence[Array], params: Params) -> T:
        if primitive is p.constant:
            return cast("T", evaluate(primitive, (), params))
        if primitive is call and params in self._callees:
            kept = ("program", self._callees[params]), ("jitted", True)
            return cast("T", super().record(primitive, operands, kept))
        is_control = isinstance(primitive, kinds.Control)
        if is_control and not primitive.expand:
            params = Equation(primitive, (), params, ()).with_subprograms(simplify).params
        if (result := self._rewritten(primitive, operands, params)) is not None:
            return cast("T", result)
        if primitive.expand:
            return primitive.expand(*operands, **dict(params))
        key = (primitive, params, *map(self.lift, operands))
        if key not in self._recorded or primitive.has_effect or primitive.is_unique or is_control:
            result = self._recorded[key] = super().record(primitive, operands, params)
            if isinstance(result, Tracer):
                self._makers[result.var_id] = self.equations[-1], operands
        return cast("T", self._recorded[key])

    def _rewritten(
        self, primitive: Primitive[object], operands: Sequence[Array], params: Params
    ) -> object:
        """The result in other terms, or None."""
        if isinstance(primitive, _FOLDED) and not primitive.expand:
            type = result_type(primitive, [x.type for x in operands], params)
            is_constant = not any(isinstance(x, Tracer) for x in operands)
            has_code = primitive.lower or not isinstance(primitive, Elementwise)
            if is_constant and type.size <= SMALL and has_code:
                return evaluate(primitive, operands, params)
            if isinstance(primitive, Elementwise):
                return self._elementwise(primitive, operands, params, type)
            if isinstance(primitive, kinds.View):
                inner, axes = self.unbroadcast(operands[0])
                if inner is not operands[0] and not axes:  # a view of one number is that number
                    return p.broadcast_along(inner, type.shape, ())
        return primitive.simplify and primitive.simplify(self, *operands, **dict(params))

    def _elementwise(
        self, primitive: Elementwise, operands: Sequence[Array], params: Params, type: ArrayType
    ) -> Array | None:
        result = self._before_broadcasting(primitive, operands, params, type)
        if result is None and primitive.simplify:
            result = primitive.simplify(self, *operands, **dict(params))
        if result is None:
            result = self._before_repeating(primitive, operands, params)
        return None if result is None else p.broadcast_to(result, type.shape)

    def _before_broadcasting(
        self, primitive: Elementwise, operands: Sequence[Array], params: Params, type: ArrayType
    ) -> Array | None:
        """Work on the axes along which some operand varies, and repeat the result."""
        parts = [self.unbroadcast(x) for x in operands]
        axes = sorted({axis for _, own in parts for axis in own})
        if len(axes) == type.ndim and all(
            own or inner is x for x, (inner, own) in zip(operands, parts)
        ):
            return None
        shape = tuple(type.shape[axis] for axis in axes)
        small = [
            p.broadcast_along(x, shape, map(axes.index, own)) if own else x for x, own in parts
        ]
        return p.broadcast_along(primitive(*small, **dict(params)), type.shape, axes)

    def _before_repeating(
        self, primitive: Elementwise, operands: Sequence[Array], params: Params
    ) -> Array | None:
        """`repeat` and `tile` reshape a broadcast, which work on their results can go ahead of."""
        origins = [self.made_by(p.reshape, x) for x in operands]
        sources = [origin.operands[0] if origin else x for x, origin in zip(operands, origins)]
        arrays = [(origin, x) for origin, x in zip(origins, sources) if origin or x.shape]
        if len({x.shape for _, x in arrays}) != 1:
            return None
        if not all(origin and self.made_by(p.broadcast, x) for origin, x in arrays):
            return None
        shape = max((x.shape for x in operands), key=len)
        return p.reshape_to(primitive(*sources, **dict(params)), shape)

    # What follows is for the rules, and `rewrites.Simplifier` describes it.

    def made_by(self, primitive: Primitive[Array], x: Array) -> Made | None:
        found = self._makers.get(x.var_id) if isinstance(x, Tracer) else None
        is_maker = found is not None and found[0].primitive is primitive
        return Made(found[1], dict(found[0].params)) if found and is_maker else None

    def unbroadcast(self, x: Array) -> tuple[Array, Axes]:
        made = self.made_by(p.broadcast, x)
        return (made.operands[0], made.params["axes"]) if made else (x, tuple(range(x.ndim)))

    def number(self, x: Array) -> Any:
        x = self.unbroadcast(x)[0]
        if isinstance(x, Tracer) or not x.size:
            return None
        first = x.buffer.flat[0]
        return first if x.buffer.tobytes() == first.tobytes() * x.size else None

    def as_it_is(self, primitive: Primitive[T], *operands: Array, **params: object) -> T:
        return super().record(primitive, operands, tuple(params.items()))

    def branch(
        self, index: Array, branches: Sequence[Callable[..., Array]], *operands: Array
    ) -> Array:
        def program(function: Callable[..., Array]) -> Program:
            return build(lambda *xs: [function(*xs)], [x.type for x in operands])

        return cond(index, *operands, branches=tuple(map(program, branches)))[0]

    def loop(self, body: Callable[..., list[Array]], *operands: Array) -> list[Array]:
        return while_loop(*operands, body=build(body, [x.type for x in operands]))
