"""The primitives behind `custom_jvp` and `custom_vjp`."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.interpret import build, interpret
from funcarr.core.modes import outside_traces
from funcarr.core.primitive import Primitive, Sample, sample
from funcarr.core.program import Program
from funcarr.core.types import is_inexact
from funcarr.primitives import kinds
from funcarr.primitives.masks import Cotangent, Cotangents, Mask, is_number
from funcarr.primitives.reference import reference_function
from funcarr.primitives.rules import Tangents, batch_all, batch_size
from funcarr.transforms.batch import all_batched
from funcarr.transforms.calls import calling, inlined, sine_samples, split_inline, transpose_inline
from funcarr.transforms.control.staging import sample_program
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.flags import Flags, chosen, cut, present, spread
from funcarr.transforms.guard import guarded
from funcarr.transforms.jvp import Dual, push_forward
from funcarr.transforms.known import apply_inside_derivative
from funcarr.transforms.linearity import apply_transpose, nonlinear_part
from funcarr.transforms.prune import prune


def _differentiable(values: Sequence[Array]) -> list[bool]:
    return [is_inexact(x.dtype) for x in values]


class Deferred:
    """A rule that is traced when a derivative first needs it, as it may call its own function.

    Two that have the same key are equal until one is traced, which reads the state of that time.
    One that `sees_zeros` is traced for each set of tangents or cotangents that are not known to be
    zero, and `trace` takes their flags.
    """

    def __init__(
        self, trace: Callable[..., Program], key: Hashable, sees_zeros: bool = False
    ) -> None:
        self._trace, self._key, self.sees_zeros = trace, key, sees_zeros
        self._programs: dict[tuple[Flags, ...], Program] = {}

    def __call__(self, nonzero: Flags = ()) -> Program:
        given = (nonzero,) if self.sees_zeros else ()
        if given not in self._programs:
            with outside_traces():
                self._programs[given] = inlined(self._trace(*given))
        return self._programs[given]

    def changed(self, change: Callable[..., Program], *options: Hashable) -> "Deferred":
        key = self, change, options
        return Deferred(lambda *given: change(self(*given), *options), key, self.sees_zeros)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Deferred) or self._key != other._key:
            return False
        return self is other or not (self._programs or other._programs)

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return "deferred"


CustomRule: TypeAlias = Program | Deferred


def _changed(rule: CustomRule, change: Callable[..., Program], *options: Hashable) -> CustomRule:
    return change(rule, *options) if isinstance(rule, Program) else rule.changed(change, *options)


def values_by_rule(rule: Program, tangents: slice, count: int) -> Program:
    """A function's own `count` results, as its rule computes them from its other inputs."""
    waiting = rule.dependents(rule.inputs[tangents])
    if waiting.isdisjoint(rule.outputs[:count]):  # then nothing is done to the zeros, or printed
        rule = replace(
            rule, equations=tuple(e for e in rule.equations if waiting.isdisjoint(e.inputs))
        )
    rule = rule.with_outputs(rule.outputs[:count])
    types = rule.input_types

    def values(*inputs: Array) -> list[Array]:
        at_rest = map(p.zeros, types[tangents])
        given = [*inputs[: tangents.start], *at_rest, *inputs[tangents.start :]]
        return interpret(rule, given)

    return prune(build(values, types[: tangents.start] + types[tangents.stop :]))


def _pushed(
    program: Program, operands: Sequence[Array], tangents: Tangents
) -> tuple[list[Array], Tangents]:
    duals = push_forward(program, map(Dual, operands, tangents))
    return [y.value for y in duals], [y.tangent for y in duals]


def _custom_jvp(
    operands: Sequence[Array], tangents: Tangents, program: Program, rule: CustomRule, count: int
) -> tuple[Sequence[Array], Tangents]:
    moving = present(tangents[:count])
    if isinstance(rule, Deferred) and rule.sees_zeros and not any(moving):
        by_closure = _pushed(prune(program, effects=False), operands, tangents)[1]
        return custom(*operands, program=program, rule=rule, count=count), by_closure
    rule = rule if isinstance(rule, Program) else rule(moving)
    given = [p.zeros(x.type) if t is None else t for x, t in zip(operands[:count], tangents)]
    inputs = [*operands[:count], *chosen(given, _differentiable(given)), *operands[count:]]
    flat = interpret(rule, inputs, apply_inside_derivative)
    results, moved = cut(flat, len(program.outputs))
    slopes = spread(moved, _differentiable(results))
    if any(present(tangents[count:])):  # the rule says nothing of what the function closes over
        closure = push_forward(
            prune(program, effects=False),
            map(Dual, operands, [None] * count + list(tangents[count:])),
        )
        slopes = [
            t if y.tangent is None else p.accumulate(t, y.tangent) for t, y in zip(slopes, closure)
        ]
    return results, slopes


def _custom_batch(
    operands: Sequence[Array], batched: list[bool], program: Program, rule: CustomRule, count: int
) -> tuple[list[Array], Flags]:
    size, own = batch_size(operands, batched), batched[:count]
    rule_flags = (*own, *chosen(own, _differentiable(operands)), *batched[count:])
    program = all_batched(program, size, tuple(batched))
    rule = _changed(rule, all_batched, size, rule_flags)
    return custom(*operands, program=program, rule=rule, count=count), (True,) * len(
        program.outputs
    )


def _custom_samples(rng: np.random.Generator) -> list[Sample]:
    def rule(a: Array, t: Array, b: Array) -> list[Array]:
        return [p.sin(a) * b, t * p.cos(a) * b]

    return sine_samples(rng, rule=sample_program(rule, *np.zeros((3, 9))), count=1)


custom: kinds.Call = calling(
    "custom",
    joint_jvp=_custom_jvp,
    batch=_custom_batch,
    split=split_inline,  # on tangents it is plain arithmetic
    guard=lambda active, *operands, program, rule, count: custom(
        *operands, active, program=guarded(program), rule=_changed(rule, guarded), count=count
    ),
    samples=_custom_samples,
)
"""A function of `count` arguments and of what it closes over, with a rule for its derivative.

The rule takes the arguments, the tangents of those that are floats, and what is closed over. It
gives the results, and the tangents of those that are floats.
"""


def _cotangent_flags(backward: Program, count: int) -> Flags:
    return tuple(k < count for k in range(len(backward.inputs)))


def _as_forward(backward: Program, count: int, name: str) -> Program:
    """The linear map itself, on the operands of `pulled_back`."""
    linear, tangents = _cotangent_flags(backward, count), len(backward.outputs)
    if culprit := nonlinear_part(backward, linear):
        raise error(
            TypeError,
            f"forward mode needs the backward rule of `{name}` to be linear in the cotangent, but "
            f"it applies {culprit}. Use reverse mode, or give the function a `custom_jvp` instead.",
        )
    types = backward.output_types + backward.input_types[count:]
    return build(lambda *xs: apply_transpose(backward, linear, xs[tangents:], xs[:tangents]), types)


def _pulled_back_transpose(
    cts: Sequence[Cotangent | None], *operands: Any, backward: Program, count: int, name: str
) -> Cotangents:
    # Transposed twice, a linear rule goes through the rules of its own operations, and keeps masks.
    is_masked = any(ct and ct.mask for ct in cts) and not backward.has_effect
    if is_masked and _is_plainly_linear(backward, count):
        return transpose_inline(cts, operands, _as_forward(backward, count, name))
    known = operands[len(backward.outputs) :]
    found = interpret(backward, [*map(materialized, cts, backward.input_types), *known])
    given = cts[0] if is_masked and _is_elementwise(backward, count) else None
    return [*(_masked_like(x, given) for x in found), *[None] * len(known)]


def _is_elementwise(backward: Program, count: int) -> bool:
    moving = backward.dependents(backward.inputs[:count])
    steps = (e for e in backward.equations if not moving.isdisjoint(e.inputs))
    return count == 1 and all(isinstance(e.primitive, kinds.Elementwise) for e in steps)


def _masked_like(x: Array, ct: Cotangent | None) -> Cotangent:
    """A masked element stays so, unless the rule makes a number out of nothing there."""
    if ct is None or x.shape != ct.value.shape:
        return Cotangent(x)
    return Cotangent(x, Mask(ct.flags() | is_number(x)), clean=False)


def _is_plainly_linear(backward: Program, count: int) -> bool:
    has_control = any(isinstance(e.primitive, kinds.Control) for e in backward.equations)
    return not has_control and not nonlinear_part(backward, _cotangent_flags(backward, count))


def _pulled_back_jvp(
    operands: Sequence[Array], tangents: Tangents, backward: Program, count: int, name: str
) -> tuple[list[Array], Tangents]:
    return _pushed(_as_forward(backward, count, name), operands, tangents)


def _pulled_back_batch(
    operands: Sequence[Array], batched: list[bool], backward: Program, count: int, name: str
) -> tuple[list[Array], Flags]:
    tangents = len(backward.outputs)
    flags = (*[True] * count, *batched[tangents:])
    mapped = all_batched(backward, batch_size(operands, batched), flags)
    operands = [*batch_all(operands, batched)[:tangents], *operands[tangents:]]
    return pulled_back(*operands, backward=mapped, count=count, name=name), (True,) * count


def _pulled_back_samples(rng: np.random.Generator) -> list[Sample]:
    t, x = rng.normal(size=(2, 9))
    return [
        sample(
            t, x, backward=sample_program(lambda ct, a: [ct * p.cos(a)], t, x), count=1, name="sin"
        )
    ]


pulled_back: Primitive[list[Array]] = kinds.Control(
    "pulled_back",
    type_rule=lambda *_, backward, count, name: tuple(backward.input_types[:count]),
    evaluate=lambda *operands, **params: reference_function(_as_forward(**params))(*operands),
    expand=lambda *operands, **params: interpret(_as_forward(**params), operands),
    joint_jvp=_pulled_back_jvp,
    transpose=_pulled_back_transpose,
    batch=_pulled_back_batch,
    guard=lambda active, *operands, backward, **params: pulled_back(
        *operands, active, backward=guarded(backward), **params
    ),
    samples=_pulled_back_samples,
)
"""A linear map of tangents that is known by its transpose. The other operands are residuals.

`backward` takes `count` cotangents and the residuals, and gives a cotangent for each tangent.
"""
