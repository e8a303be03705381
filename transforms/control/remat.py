"""The call behind `checkpoint`, whose backward pass starts again from its operands."""

from collections.abc import Sequence

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.program import Program
from funcarr.core.types import ArrayType
from funcarr.primitives.masks import Cotangent, Cotangents, Operand
from funcarr.transforms.calls import Results, plain_call, sine_samples, transpose_inline
from funcarr.transforms.flags import Flags, chosen, cut, negated, spread
from funcarr.transforms.prune import restrict
from funcarr.transforms.split import partial_eval, saved_values


def _split(operands: Sequence[Array], unknown: Flags, program: Program) -> Results:
    """Only what effects gave is saved."""
    program, late = partial_eval(program, unknown)
    known, saved = negated(unknown), saved_values(program, unknown, late, lambda *_: False)
    early = chosen(program.outputs, negated(late))
    first = restrict(program, chosen(program.inputs, known), early + saved)
    inputs = [*program.inputs, *saved]
    second = restrict(program, inputs, chosen(program.outputs, late), effects=False)
    early_results, values = cut(remat(*chosen(operands, known), program=first), len(early))
    return spread(remat(*operands, *values, program=second), late, early_results), late


def _transpose(cts: Sequence[Cotangent | None], *operands: Operand, program: Program) -> Cotangents:
    """The barriers keep the compiler from sharing the forward pass's work after all."""
    apart = [x if isinstance(x, ArrayType) else p.barrier(x) for x in operands]
    return transpose_inline(cts, apart, program)


remat = plain_call("checkpoint", split=_split, transpose=_transpose, samples=sine_samples)
