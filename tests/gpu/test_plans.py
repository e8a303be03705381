"""What can be counted of programs at their full size, without running them."""

import re
from pathlib import Path

import numpy as np
import pytest

import funcarr
from benchmarks.race import load_library, load_programs
from funcarr import lax, nn
from funcarr.backends.cuda import costs, ptx, tuning
from funcarr.backends.cuda.compilation import Compiled
from funcarr.backends.cuda.teams import Span
from funcarr.compiler.ir.loops import Loop, descendants, waits
from tests.gpu import assembler
from tests.gpu.test_schedules import there_and_back

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
PROGRAMS = load_programs(str(BENCHMARKS / "programs.py"))
PROGRAMS |= load_programs(str(BENCHMARKS / "deep_programs.py"))
QUICK = "unary_chain_f32", "layer_norm_softmax", "wave_inversion", "attention_2048"
MICROSECOND = 100_000 * tuning.MULTIPROCESSORS  # the work of the whole card


def registers_and_spills(compiled):
    with assembler.assembling(ptx.assemble(str(compiled.kernels.module)).encode()):
        pass
    pattern = r"properties for (kernel\d+)\n.*?(\d+) bytes spill stores.*?Used (\d+)"
    found = re.findall(pattern, "".join(assembler.reports), re.S)
    return {name: (int(registers), int(spilt)) for name, spilt, registers in found}


@pytest.mark.parametrize(
    "name", [x if x in QUICK else pytest.param(x, marks=pytest.mark.slow) for x in PROGRAMS]
)
def test_kernels_fill_the_card(name):
    function, args = PROGRAMS[name](load_library("funcarr"), np.random.default_rng(0))
    compiled = Compiled(funcarr.make_jaxpr(function)(*args), overlaps=True)
    assert not waits([s for s in compiled.statements if s not in compiled.parts])
    reports = registers_and_spills(compiled) if compiled.launches else {}
    for tile, launch in compiled.launches.items():
        parts, (registers, spilt) = compiled.parts[tile], reports.get(launch.name, (0, 0))
        is_sequential = any(isinstance(s, Loop) for s in descendants([tile]))
        work = sum(costs.work_of([x.tile]) / (2 if x.product else 1) for x in parts)
        if work > 100 * MICROSECOND and not is_sequential:
            assert launch.blocks >= 2 * tuning.MULTIPROCESSORS
        if any(part.fills_card and part.span is not Span.THREAD for part in parts):
            assert (registers <= 128, spilt) == (True, 0), launch  # a quarter of the warps fit


def convolution(x, w):
    return lax.conv_general_dilated(x, w, (1, 1), "SAME")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (convolution, [(64, 64, 56, 56), (64, 64, 3, 3)]),
        (nn.dot_product_attention, [(8, 2048, 16, 64)] * 3),
        (
            funcarr.grad(lambda *x: nn.dot_product_attention(*x).sum(), (0, 1, 2)),
            [(8, 2048, 16, 64)] * 3,
        ),
    ],
)
def test_temporaries_are_small_beside_arguments_and_results(function, shapes):
    program = funcarr.make_jaxpr(function)(*(funcarr.ShapeDtypeStruct(s, "f4") for s in shapes))
    given = sum(type.nbytes for type in (*program.input_types, *program.output_types))
    assert Compiled(program, overlaps=False).kernels.arena_bytes < given


def test_a_threads_stack_does_not_grow_with_a_loops_length():
    """CUDA refuses more than 512 KiB, and runs out of memory long before."""
    simulate = funcarr.make_jaxpr(lambda a: there_and_back(a, 20_000))
    compiled = Compiled(simulate(funcarr.ShapeDtypeStruct((3000, 4), "f8")), overlaps=False)
    assert sum(map(int, re.findall(r"alloca \[(\d+)", str(compiled.kernels.module)))) < 1024
