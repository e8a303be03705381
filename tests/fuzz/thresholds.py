"""The compiler's thresholds: seeing which sides a run reaches, and bringing them down."""

import importlib
import operator

# Each with a lower value that takes small programs down the paths of large ones, or None.
THRESHOLDS = {
    "compiler.passes.simplify._LARGEST_FOLDED": None,
    "compiler.passes.stacking._SMALLEST_SUM": 8,
    "compiler.lowering.elements._DEEPEST_CHAIN": None,
    "compiler.lowering.unrolling.SHORT_AXIS": None,
    "compiler.lowering.unrolling._SHORT_LEADING_AXIS": None,
    "compiler.lowering.unrolling._MOST_COPIES": None,
    "compiler.lowering.unrolling._SMALL_ARRAY": None,
    "compiler.lowering.assembly._MOST_SELECTED_PIECES": None,
    "compiler.lowering.assembly._MOST_OVERLAPPING_PIECES": None,
    "compiler.lowering.control.SMALL_CARRY": 2,
    "compiler.lowering.products.SHORT_AXIS": None,
    "compiler.lowering.products._LARGEST_UNPACKED_BYTES": 512,
    "compiler.lowering.products._LARGEST_TILED_SUM": 256,
    "compiler.lowering.products._DEEPEST_PANEL": 8,
    "compiler.passes.alternate._SMALLEST_ALTERNATED": 4,
    "compiler.passes.fuse._LONGEST_NEST": 200,
    "compiler.passes.cuts._LARGEST_REPEATED_NEST": None,
    "compiler.ir.loops.LONGEST_FUNCTION": 400,
    "compiler.passes.memory.LONGEST_FUNCTION": 400,
    "compiler.passes.memory._LARGEST_ON_STACK": 2,
    "backends.cpu.target._FIRST_CACHE": 256,
    "backends.cpu.target._SECOND_CACHE": 8192,
    "backends.cpu.target._CHUNK_WORK": 100,
    "backends.cpu.emit._LONGEST_UNPOLLED": 300,
    "backends.cpu.emit._WORK_WORTH_A_CALL": 4,
    "backends.cpu.emit._LARGEST_IN_CODE": 64,
    "backends.cpu.schedule._FIRST_CACHE": 1024,
    "backends.cpu.schedule._WORTH_SQUARES": 64,
    "backends.cpu.schedule._LIGHT_BODY": None,
    "backends.cpu.schedule._HEAVY_BODY": None,
    "backends.cpu.schedule.LARGEST_SHUFFLED_STRIDE": None,
    "backends.llvm.iteration._MOST_INLINED_IN_NEST": 2,
    "backends.llvm.iteration._MOST_INLINED": 4,
    "transforms.donation._SMALLEST_REUSED": 8,
}
# These scale sizes or meet floats, so no comparison is seen.
NEVER_COMPARED = {
    "backends.cpu.emit._LONGEST_UNPOLLED",
    "backends.cpu.emit._WORK_WORTH_A_CALL",
    "backends.cpu.target._CHUNK_WORK",
    "compiler.lowering.products._DEEPEST_PANEL",
}


def watched(name, value, reached):
    """An integer that notes on which side of it each number falls that it is compared with."""

    def comparison(compare):
        def method(self, other):
            if int(self) != other:
                reached[name, "below" if other < int(self) else "above"] += 1
            return compare(int(self), other)

        return method

    methods = {f"__{op}__": comparison(getattr(operator, op)) for op in ("lt", "le", "gt", "ge")}
    scaled = lambda self, k: type(self)(int(self) * k) if type(k) is int else int(self) * k
    return type("Watched", (int,), methods | {"__mul__": scaled, "__rmul__": scaled})(value)


def install(patch, lowered, reached):
    for path, low in THRESHOLDS.items():
        module, name = path.rsplit(".", 1)
        module = importlib.import_module(f"funcarr.{module}")
        value = low if lowered and low else getattr(module, name)
        patch.setattr(module, name, watched(path, value, reached))
