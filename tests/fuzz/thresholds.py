"""The compiler's thresholds: seeing which sides a run reaches, and bringing them down."""

import importlib
import operator

# Each with a lower value that takes small programs down the paths of large ones, or None.
THRESHOLDS = {
    "compiler.passes.simplify.SMALL": None,
    "transforms.control.stacking._SMALLEST_SUM": 8,
    "transforms.control.batch_sums._SMALLEST_STATE": 2,
    "transforms.control.batch_sums._FEWEST_ROWS": 2,
    "transforms.control.batch_sums._WORK_PER_TOTAL": 1,
    "compiler.lowering.elements._DEEPEST_CHAIN": None,
    "compiler.tuning.SHORT_AXIS": None,
    "compiler.tuning.SHORT_LEADING_AXIS": None,
    "compiler.tuning.MOST_COPIES": None,
    "compiler.tuning.SMALL_ARRAY": None,
    "compiler.tuning.MOST_SELECTED_PIECES": None,
    "compiler.tuning.MOST_OVERLAPPING_PIECES": None,
    "compiler.tuning.SMALLEST_WRITTEN_JOIN": 16,
    "compiler.tuning.SMALLEST_UPDATED_IN_PLACE": 4,
    "compiler.tuning.SMALLEST_INTERLEAVED": 4,
    "compiler.tuning.LONGEST_SEARCH_FOR_WRITE": 1,
    "compiler.tuning.EDGES_IN_ARRAY": 2,
    "compiler.tuning.SMALL_CARRY": 2,
    "compiler.tuning.SMALLEST_TURNED_PRODUCT": 256,
    "backends.cpu.tuning.PANEL_BYTES": 512,
    "backends.cpu.tuning.PANEL_COLUMNS": 8,
    "backends.cpu.tuning.LONGEST_NEAR_ROW": 64,
    "backends.cpu.tuning.STRETCH": 3,
    "backends.cpu.tuning.STRIP_USES": 12,
    "backends.cpu.tuning.FEWEST_STRIP_BYTES": 256,
    "backends.cpu.tuning.MOST_STRIP_BYTES": 12_000,
    "compiler.tuning.SMALLEST_SHARED_SCATTER": 64,
    "compiler.tuning.FEWEST_NARROWED_INDICES": 2,
    "compiler.tuning.SORTED_RUNS": 2,
    "compiler.tuning.POINT_WORK": 1,
    "compiler.tuning.SHORTEST_MASKED_AXIS": 8,
    "compiler.tuning.SHORTEST_SKIPPED_BLOCK": 4,
    "transforms.huge.HUGE_SIZE": 256,
    "transforms.huge.HUGE_RATIO": 2,
    "transforms.huge.DEEPEST_PRODUCT": 8,
    "compiler.tuning.SMALLEST_ALTERNATED": 4,
    "compiler.tuning.LARGEST_REPEATED_NEST": None,
    "compiler.tuning.LONGEST_FUNCTION": 400,
    "compiler.tuning.LARGEST_ON_STACK": 2,
    "compiler.tuning.MOST_INLINED_IN_NEST": 2,
    "compiler.tuning.MOST_INLINED": 4,
    "backends.cpu.tuning.FIRST_CACHE": 256,
    "backends.cpu.tuning.SECOND_CACHE": 2048,
    "backends.cpu.tuning.MOST_PASSED_BYTES": 256,
    "backends.cpu.tuning.JOB_WORK": 200,
    "backends.cpu.tuning.TASK_WORK": 25,
    "backends.cpu.tuning.PRODUCT_ROWS": 4,
    "backends.cpu.tuning.MOST_PRODUCT_ROWS": 8,
    "backends.cpu.tuning.LONGEST_UNPOLLED": 300,
    "backends.cpu.tuning.WORK_WORTH_A_CALL": 4,
    "backends.cpu.tuning.COPIES_WORTH_A_CALL": 2,
    "backends.cpu.tuning.LARGEST_IN_CODE": 64,
    "backends.cpu.tuning.WORTH_SQUARES": 64,
    "backends.cpu.tuning.WORTH_TWO_VECTORS": 64,
    "backends.cpu.tuning.WORTH_AN_INTERIOR": 4,
    "backends.cpu.tuning.FEWEST_INTERIOR_VECTORS": 1,
    "backends.cpu.tuning.LIGHT_BODY": None,
    "backends.cpu.tuning.HEAVY_BODY": None,
    "backends.cpu.schedule.LARGEST_SHUFFLED_STRIDE": None,
    "transforms.donation._SMALLEST_REUSED": 8,
    "compiler.tuning.SMALLEST_PROCEDURE": 2,
    "compiler.tuning.WRITTEN_OUT_BUDGET": 60,
    "backends.cpu.tuning.SHORTEST_PIECE": 20,
    "transforms.calls._FEWEST_KEPT_CALLS": 1,
    "transforms.calls._SMALLEST_KEPT_CALLEE": 2,
}
# These scale sizes or meet floats, so no comparison is seen.
NEVER_COMPARED = {
    "backends.cpu.tuning.LONGEST_UNPOLLED",
    "backends.cpu.tuning.WORK_WORTH_A_CALL",
    "backends.cpu.tuning.JOB_WORK",
    "backends.cpu.tuning.STRIP_USES",
    "backends.cpu.tuning.TASK_WORK",
    "backends.cpu.tuning.PRODUCT_ROWS",
    "backends.cpu.tuning.MOST_PRODUCT_ROWS",
    "compiler.tuning.POINT_WORK",
    "compiler.tuning.SMALLEST_PROCEDURE",
    "backends.cpu.tuning.SHORTEST_PIECE",
    "backends.cpu.tuning.PANEL_BYTES",
    "backends.cpu.tuning.PANEL_COLUMNS",
    "compiler.tuning.SHORTEST_SKIPPED_BLOCK",
    "transforms.calls._FEWEST_KEPT_CALLS",
    "transforms.calls._SMALLEST_KEPT_CALLEE",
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
