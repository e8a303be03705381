"""Reverse mode: differentiate forwards, split off the linear part, and transpose it."""

from collections.abc import Sequence
from dataclasses import replace

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.interpret import build, interpret
from funcarr.core.program import Program
from funcarr.core.types import is_inexact
from funcarr.primitives.masks import Cotangent
from funcarr.transforms.cotangents import materialized
from funcarr.transforms.flags import chosen, cut, negated, spread
from funcarr.transforms.jvp import is_tangent, jvp_program
from funcarr.transforms.kinks import with_penalties
from funcarr.transforms.prune import restrict
from funcarr.transforms.split import partial_eval, residuals
from funcarr.transforms.transpose import Transposer


class Linearized:
    """A program together with its derivative in its first `count` inputs.

    `program` maps `(*inputs, *tangent_inputs)` to `tangents`, and also computes `values`.
    """

    def __init__(self, program: Program, count: int) -> None:
        self.argument_types = program.input_types[:count]
        self.moving = tuple(is_inexact(t.dtype) for t in self.argument_types)
        moving = self.moving + (False,) * (len(program.inputs) - count)
        joint, self.moving_outputs = jvp_program(with_penalties(program, count), moving)
        linear, linear_outputs = is_tangent(moving), is_tangent(self.moving_outputs)
        joint, _ = partial_eval(joint, linear)
        self.inputs = chosen(joint.inputs, negated(linear))
        self.tangent_inputs = chosen(joint.inputs, linear)
        self.values = chosen(joint.outputs, negated(linear_outputs))
        self.tangents = chosen(joint.outputs, linear_outputs)
        self.program = joint.with_inputs(self.inputs + self.tangent_inputs).with_outputs(
            self.tangents
        )

    def at(
        self, inputs: Sequence[Array], masked: Sequence[bool] = ()
    ) -> tuple[Transposer, list[Array]]:
        """Apply the known part. Gives what `pull_back` needs, and the outputs."""
        transposer = Transposer(
            self.program, [*inputs, *self.program.types_of(self.tangent_inputs)], masked
        )
        return transposer, [transposer.values[v] for v in self.values]

    def pull_back(self, transposer: Transposer, cotangents: Sequence[Array]) -> list[Array]:
        """From the cotangents of the first outputs, those of the first inputs."""
        given = [*map(Cotangent, cotangents), *[None] * len(self.values)]
        found = transposer.pull_back(chosen(given, self.moving_outputs))
        return list(map(materialized, spread(found, self.moving), self.argument_types))


def _halves(linearized: Linearized) -> tuple[Program, Program]:
    """`inputs -> (*outputs, *saved)` and `(*saved, *tangents) -> tangents`."""
    joint, tangent_inputs = linearized.program, linearized.tangent_inputs
    constants = {e.outputs[0] for e in joint.equations if e.primitive is p.constant}
    saved = [v for v in residuals(joint, tangent_inputs, joint.outputs) if v not in constants]
    linear = restrict(joint, saved + tangent_inputs, joint.outputs, effects=False)
    waiting = joint.dependents(tangent_inputs)
    known = replace(
        joint, equations=tuple(e for e in joint.equations if waiting.isdisjoint(e.outputs))
    )
    return restrict(known, linearized.inputs, linearized.values + saved), linear


def forward_passes(program: Program, count: int, result_count: int) -> tuple[Program, Program]:
    """`inputs -> (*outputs, *saved)` and `(*saved, *tangents) -> tangents`, with none left out."""
    linearized = Linearized(program, count)
    first, linear = _halves(linearized)
    saved_types = first.output_types[len(program.outputs) :]

    def push(*flat: Array) -> list[Array]:
        saved, tangents = cut(flat, len(saved_types))
        found = spread(
            interpret(linear, [*saved, *chosen(tangents, linearized.moving)]),
            linearized.moving_outputs,
        )
        return [
            p.zeros(type) if t is None else t
            for t, type in zip(found, program.output_types[:result_count])
        ]

    return first, build(push, saved_types + linearized.argument_types)


def reverse_passes(program: Program, count: int, result_count: int) -> tuple[Program, Program]:
    """`inputs -> (*outputs, *saved)` and `(*saved, *cotangents) -> cotangents`."""
    linearized = Linearized(program, count)
    first, linear = _halves(linearized)
    saved_types = first.output_types[len(program.outputs) :]

    def pull(*flat: Array) -> list[Array]:
        saved, cotangents = cut(flat, len(saved_types))
        return linearized.pull_back(
            Transposer(linear, [*saved, *linear.input_types[len(saved) :]]), cotangents
        )

    return first, build(pull, saved_types + program.output_types[:result_count])
