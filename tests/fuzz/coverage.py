"""What a run of random programs has reached, and what it should have."""

import itertools

from funcarr import compiler
from funcarr.backends.cpu import compilation, nests
from funcarr.backends.llvm import interleaving
from funcarr.compiler.ir.loops import Loop, Nest, Tile, descendants
from funcarr.compiler.lowering import assembly, control, fourier, indexing
from funcarr.compiler.passes import stages, strips, twins
from funcarr.core.types import canonical_dtype
from funcarr.primitives import sliding, sparse_steps
from funcarr.transforms.control import batch_sums
from tests.fuzz.cases import BY_NAME, MEMORY, ORACLES, TRANSFORMS
from tests.fuzz.checker import buffers_of
from tests.fuzz.generators import DTYPES
from tests.fuzz.thresholds import NEVER_COMPARED, THRESHOLDS

_TILES = {
    "one chunk": lambda t: t.chunk.extent == 1,
    "many chunks": lambda t: t.chunk.extent > 1,
    "even blocks": lambda t: not t.extent % t.block,
    "a short last block": lambda t: t.extent % t.block,
    "partial sums": lambda t: t.before,
    "several axes": lambda t: len(t.chunks()) > 1,
    "a serial tile inside": lambda t: any(isinstance(s, Tile) for s in t.body[1:]),
    "skipped blocks": lambda t: t.alternates,
    "through control flow": lambda t: any(s.blocks for s in t.body),
}
_SCHEDULES = {
    "scalar": lambda s: s.vector is None,
    "whole vectors": lambda s: s.vector and not s.loops[s.vector] % s.lanes,
    "a tail": lambda s: s.vector and s.loops[s.vector] % s.lanes,
    "jammed rows": lambda s: s.copies > 1,
    "overlapping squares": lambda s: s.overlaps and s.loops[s.vector] % s.lanes,
}
_LOOPS = {
    "swaps an even number of times": lambda loop: loop.swaps and not loop.trips % 2,
    "swaps an odd number of times": lambda loop: loop.swaps and loop.trips % 2,
    "swaps within swaps": lambda loop: loop.swaps and any(s.swaps for s in _loops(loop.body)),
}
# Functions of the compiler, each with what its result is when the path of that name is taken.
_PATHS = {
    "steps together": (control, "_steps_together", lambda count: count > 1),
    "a transform by stages": (fourier, "_radices", lambda radices: len(radices) > 1),
    "a transform by convolution": (fourier, "_by_convolution", bool),
    "a packed panel": (stages, "_with_packing", bool),
    "an operand in strips": (strips, "_copying", bool),
    "an interior": (nests, "interior", bool),
    "a window in place": (assembly, "_updated_in_place", bool),
    "pieces with gaps": (assembly, "_interleaved", bool),
    "a total for each row": (batch_sums, "_as_first_row", lambda _: True),
    "twin loops": (twins, "_merged", bool),
    "a scatter by destination": (indexing, "by_destination", bool),
    "a step on a few rows": (sparse_steps, "_summed", lambda _: True),
    "taps as a convolution": (sliding, "_with_margins", lambda _: True),
    "interleaving": (interleaving, "_whole_vectors", bool),
}
WANTED = {
    "primitive": list(BY_NAME),
    "dtype": [canonical_dtype(name).name for name in DTYPES],
    "transforms": [f"{a} of {b}" for a, b in itertools.product(TRANSFORMS, repeat=2)],
    "oracle": ORACLES,
    "memory": MEMORY,
    "place": ["ARGUMENT", "CONSTANT", "SHARED", "PRIVATE", "STACK"],
    "statement": ["Nest", "Loop", "Branch", "Call", "Tile", "product"],
    "tile": list(_TILES),
    "schedule": list(_SCHEDULES),
    "loop": list(_LOOPS),
    "path": list(_PATHS),
    **{name: ["below", "above"] for name in THRESHOLDS if name not in NEVER_COMPARED},
}


def _loops(statements):
    return [s for s in descendants(statements) if isinstance(s, Loop)]


def _noting(path, function, is_taken, reached):
    def noted(*args):
        result = function(*args)
        reached["path", path] += is_taken(result)
        return result

    return noted


def install(patch, case, reached):
    simplify, plan, schedule = compiler.simplify, compilation.plan_memory, nests.schedule
    reached.update([("oracle", case.oracle), ("memory", case.memory)])
    reached.update(("transforms", f"{b} of {a}") for a, b in itertools.pairwise(case.transforms))

    def note_program(program):
        reached.update(("dtype", t.dtype.name) for t in set(program.types))
        for equation in program.equations:
            reached["primitive", equation.primitive.name] += 1
            for subprogram in equation.subprograms():
                note_program(subprogram)

    def simplified(program, *options):
        note_program(program)
        note_program(result := simplify(program, *options))
        return result

    def planned(statements):
        arena = plan(statements)
        reached.update(("place", buffer.place.name) for buffer in buffers_of(statements))
        for s in descendants(statements):
            is_product = isinstance(s, Nest) and s.is_product
            reached["statement", "product" if is_product else type(s).__name__] += 1
            if isinstance(s, Tile):
                reached.update(("tile", name) for name, holds in _TILES.items() if holds(s))
        for loop in _loops(statements):
            reached.update(("loop", name) for name, holds in _LOOPS.items() if holds(loop))
        return arena

    def scheduled(*args):
        found = schedule(*args)
        reached.update(("schedule", name) for name, holds in _SCHEDULES.items() if holds(found))
        return found

    patch.setattr(compiler, "simplify", simplified)
    patch.setattr(compilation, "plan_memory", planned)
    patch.setattr(nests, "schedule", scheduled)
    for path, (module, name, is_taken) in _PATHS.items():
        patch.setattr(module, name, _noting(path, getattr(module, name), is_taken, reached))


def gaps(reached):
    return [(kind, x) for kind, wanted in WANTED.items() for x in wanted if not reached[kind, x]]


def report(reached):
    lines = [
        f"{kind}: " + ", ".join(f"{x} {reached[kind, x]}" for x in wanted)
        for kind, wanted in WANTED.items()
    ]
    return "\n".join(lines + [f"NOT REACHED {kind}: {x}" for kind, x in gaps(reached)])
