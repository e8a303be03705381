"""Mixed derivatives of a program along several directions at once.

The *jet* of a value along k directions has 2**k entries: entry j is its derivative along the
directions whose bits are set in j. So the first is the value, and the last is the derivative along
them all. None stands for zero.
"""

from collections.abc import Sequence
from typing import TypeAlias

from funcarr.core.array import Array
from funcarr.core.interpret import interpret
from funcarr.core.program import Program
from funcarr.transforms.jvp import jvp_program

__all__ = ["Jet", "jet_of", "push_jets"]

Jet: TypeAlias = Sequence[Array | None]


def jet_of(x: Array, tangents: Sequence[Array | None]) -> Jet:
    """The jet of an input, from its tangent in each direction."""
    jet: list[Array | None] = [x]
    for tangent in tangents:
        jet += [tangent, *[None] * (len(jet) - 1)]
    return jet


def push_jets(program: Program, jets: Sequence[Jet]) -> list[list[Array]]:
    """The outputs' jets. Those of the inputs are either full, or made by `jet_of`."""
    half = len(jets[0]) // 2
    if not half:
        return [[y] for y in interpret(program, [jet[0] for jet in jets])]
    # Along the last direction, the second half of a jet is the tangent of the first.
    has_tangent = tuple(jet[half] is not None for jet in jets)
    pushed, _ = jvp_program(program, has_tangent, (True,) * len(program.outputs))
    pairs = [(jet[:half], jet[half:])[: 1 + has] for jet, has in zip(jets, has_tangent)]
    results = push_jets(pushed, [part for pair in pairs for part in pair])
    return [value + tangent for value, tangent in zip(results[::2], results[1::2])]
