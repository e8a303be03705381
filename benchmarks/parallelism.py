"""The most that many cores could gain on the programs of deep.py. A bound, not a measurement.

    python benchmarks/parallelism.py [NAME ...] [--cores N] [--profile] [--programs FILE]

Each program runs on one thread, with a clock around every task and every statement outside a job.
A job's tasks are then dealt, in order, to whichever of N cores is free first. Nothing is charged
for handing them over, or for the memory that the cores share.
"""

import argparse
import contextlib
import heapq
import math
import os
from pathlib import Path
from unittest import mock

os.environ.update(FUNCARR_NUM_THREADS="1", FUNCARR_CACHE_DIR="")

import numpy
import race

from funcarr.backends.cpu import target
from funcarr.backends.cpu.emit import _FunctionEmitter
from funcarr.backends.llvm.builder import address, integer
from funcarr.compiler.ir.printing import show

CALLS = 5


@contextlib.contextmanager
def clocked(ticks, cores):
    """Compile with clocks, which add to an array for each statement in `ticks`."""

    def timed(method):
        def emit(self, statement, *task):
            if hasattr(self, "is_timed"):
                return method(self, statement, *task)
            count = math.prod(c.extent for c in statement.chunks()) if task else 1
            row = ticks.setdefault(statement, numpy.zeros(count, "i8"))
            f, start = self.f, self.f.call("llvm.readcyclecounter", "i64")
            with mock.patch.object(_FunctionEmitter, "is_timed", True, create=True):
                method(self, statement, *task)
            spent = f.op("sub", f.call("llvm.readcyclecounter", "i64"), start)
            cell = f.offset(address(row.ctypes.data), task[0] if task else integer(0), "i64")
            f.store(f.op("add", f.load("i64", cell), spent), cell)

        return emit

    methods = {name: timed(getattr(_FunctionEmitter, name)) for name in ("_nest", "_call", "_task")}
    for_many = mock.patch.object(target, "thread_count", lambda: cores)  # which divides scatters
    with mock.patch.multiple(_FunctionEmitter, **methods), for_many:
        yield


def task_times(lib, function, args, is_stateful, cores):
    """For each statement, the least ticks of each of its tasks over some calls."""
    compiled, ticks, best = lib.fa.jit(function, donate_argnums=(0,) * is_stateful), {}, {}
    args = list(lib.fa.tree.map(lib.np.array, args))
    for _ in range(CALLS):
        with clocked(ticks, cores):
            result = compiled(*args)
        args[0] = result[0] if is_stateful else args[0]
        for statement, row in ticks.items():
            best[statement] = numpy.minimum(best.get(statement, row), row)
            row[:] = 0
    return best


def span(tasks, cores):
    ends = [0] * cores
    for task in tasks:
        heapq.heapreplace(ends, ends[0] + task)
    return max(ends)


def at_batch_one(name, function, args):
    """The program on one example, or None if it has no batch of images or sequences."""
    if name == "gpt_train":  # its batch is a variable of its loss
        cell(cell(function, "loss").cell_contents, "batch").cell_contents = 1
    elif not name.startswith(("resnet", "mobilenet", "unet")):
        return None
    return function, (args[0], *(x[:1] for x in args[1:]))


def cell(function, name):
    return function.__closure__[function.__code__.co_freevars.index(name)]


def print_profile(times, cores):
    total, parallel = (sum(span(t, n) for t in times.values()) for n in (1, cores))
    for statement, tasks in times.items():
        shares = tasks.sum() / total, span(tasks, cores) / parallel
        if max(shares) > 0.02:
            print(f"{shares[0]:.1%} on one core, {shares[1]:.1%} on {cores}, {len(tasks)} tasks")
            print(show([statement], "    "))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*")
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--profile", action="store_true")
    parser.add_argument("--programs", default=str(Path(__file__).with_name("deep_programs.py")))
    options = parser.parse_args()
    lib, programs = race.load_library("funcarr"), race.load_programs(options.programs)
    print(f"{'':40}{'jobs':>6}{'million ticks':>15}{f'bound at {options.cores} cores':>20}")
    for name in options.names or programs:
        program = programs[name]
        whole = program(lib, numpy.random.default_rng(0))
        single = at_batch_one(name, *program(lib, numpy.random.default_rng(0)))
        for label, case in ((name, whole), (f"{name}, batch 1", single)):
            if case:
                times = task_times(lib, *case, hasattr(program, "stateful"), options.cores)
                total, parallel = (
                    sum(span(t, n) for t in times.values()) for n in (1, options.cores)
                )
                jobs = sum(len(tasks) > 1 for tasks in times.values())
                print(f"{label:40}{jobs:6}{total / 1e6:15.2f}{total / parallel:20.1f}", flush=True)
                if options.profile:
                    print_profile(times, options.cores)


if __name__ == "__main__":
    main()
