"""The table of primitives, from their declarations and from compiling their samples."""

import importlib
import pkgutil

import numpy as np

import funcarr
from funcarr import primitives
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.ir.loops import Call, Evaluation, descendants
from funcarr.core import constant
from funcarr.core.primitive import Primitive
from funcarr.primitives import kinds
from funcarr.random import implicit
from funcarr.transforms import control


def declared():
    modules = [
        importlib.import_module(found.name)
        for package in (primitives, control)
        for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    ] + [constant, implicit]
    return {x for module in modules for x in vars(module).values() if isinstance(x, Primitive)}


def derivative(primitive):
    if primitive.transpose:
        return "JVP, transpose"
    return "JVP" if primitive.is_differentiable else "–"


def how_it_runs(primitive, operands, params):
    program = funcarr.make_jaxpr(lambda *xs: primitive(*xs, **params))(*operands)
    calls = [s.callee for s in descendants(to_loops(program, CpuTarget())) if isinstance(s, Call)]
    if any(isinstance(callee, Evaluation) for callee in calls):
        return "callback"
    return "LAPACK" if calls else "native"


def compiled(primitive):
    samples = primitive.samples(np.random.default_rng(0))
    ways = {how_it_runs(primitive, *sample) for sample in samples}
    return ", ".join(way for way in ("native", "LAPACK", "callback") if way in ways) or "–"


def table():
    lines = ["| Primitive | Kind | Derivative | Under `jit` | ONNX |", "|---|---|---|---|---|"]
    for x in sorted(declared(), key=lambda x: (kinds.ALL.index(kinds.of(x)), x.name)):
        cells = (
            f"`{x.name}`",
            kinds.of(x).__name__.lower(),
            derivative(x),
            compiled(x),
            x.onnx or "–",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)
