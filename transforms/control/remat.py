"""The call behind `checkpoint`, whose backward pass starts again from its operands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.program import Equation, Program
from funcarr.core.types import ArrayType
from funcarr.primitives.masks import Cotangent, Cotangents, Operand
from funcarr.transforms.calls import Results, inlined, plain_call, sine_samples, transpose_inline
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.prune import restrict
from funcarr.transforms.split import partial_eval, saved_values

Policy: TypeAlias = Callable[..., bool]
"""`(primitive, *operand_types, **params)`: whether the operation's results may be saved."""


def _is_saveable(policy: Policy | None, program: Program, equation: Equation) -> bool:
    """A loop or a call is saved as a whole, if anything in it may be. A constant never is."""
    if policy is None or not equation.inputs:
        return False
    if policy(equation.primitive, *program.types_of(equation.inputs), **dict(equation.params)):
        return True
    return any(_is_saveable(policy, x, e) for x in equation.subprograms() for e in x.equations)


def _split(
    operands: Sequence[Array], unknown: Flags, program: Program, policy: Policy | None
) -> Results:
    """Only what effects gave, and what the policy allows, is saved."""
    program, late = partial_eval(inlined(program) if policy else program, unknown)
    known = negated(unknown)
    saved = saved_values(program, unknown, late, partial(_is_saveable, policy))
    early = chosen(program.outputs, negated(late))
    first = restrict(program, chosen(program.inputs, known), early + saved)
    inputs = [*program.inputs, *saved]
    second = restrict(program, inputs, chosen(program.outputs, late), effects=False)
    early_results, values = cut(
        remat(*chosen(operands, known), program=first, policy=policy), len(early)
    )
    late_results = remat(*operands, *values, program=second, policy=policy)
    return spread(late_results, late, early_results), late


def _transpose(
    cts: Sequence[Cotangent | None], *operands: Operand, program: Program, policy: Policy | None
) -> Cotangents:
    """The barriers keep the compiler from sharing the forward pass's work after all."""
    apart = [x if isinstance(x, ArrayType) else p.barrier(x) for x in operands]
    return transpose_inline(cts, apart, program)


remat = plain_call(
    "checkpoint", split=_split, transpose=_transpose, samples=partial(sine_samples, policy=None)
)

named = plain_call("checkpoint_name", samples=partial(sine_samples, name="sine"))
"""A call that is not inlined before a transform, so that a policy can see its parameter `name`."""
