"""Run the tests on other platforms: python -m tests.platforms [TARGET ...] [-- PYTEST ARGUMENTS]"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.platforms import environments
from tests.platforms.checkout import ROOT, copy_without_links
from tests.platforms.environments import aarch64, conda, windows

CASES, PROGRAMS = "tests/cases", "tests/platforms/test_programs.py"
# These need ONNX, MPI, JAX, PyTorch or NVIDIA's tools, which not every platform has.
NOT_EVERYWHERE = "distributed", "gpu", "jax", "onnx", "torch", "test_docs.py"
LEFT_OUT = [f"--ignore=tests/{name}" for name in NOT_EVERYWHERE]
# These compare with functions of NumPy and SciPy that have changed since the oldest versions.
NEED_NEWER = [
    "functions/test_special.py::test_betaincc_keeps_the_digits_that_its_mirror_image_loses",
    "functions/test_special.py::test_edges_have_scipys_values[numpy-rel_entr]",
    "functions/test_stats.py::test_edges_and_tails[cauchy]",
    "functions/test_stats.py::test_parameters_at_their_limits[('poisson', 0)]",
    "functions/test_table.py::test_eager[numpy.reshape]",
    "functions/test_table.py::test_eager[scipy.linalg.circulant]",
    "functions/test_table.py::test_eager[scipy.special.sph_harm_y]",
    "functions/test_table.py::test_jit[scipy.linalg.circulant]",
    "functions/test_table.py::test_jit[scipy.special.sph_harm_y]",
    "scalar/test_complex.py::test_special_values_and_extremes_are_those_of_c[arccosh",
    "scalar/test_special.py::test_special_values[float32-gamma",
    "scalar/test_special.py::test_special_values[float64-gamma",
    "scalar/test_special.py::test_within_the_documented_bound[float32-gamma]",
    "scalar/test_special.py::test_within_the_documented_bound[float64-gamma]",
]
NO_SAFETENSORS = "--ignore=tests/ecosystem/test_saving.py"  # its DLL does not load under Wine 8
USUAL = "not slow and not gpu"
# Making network namespaces needs root, and Open MPI asks to be told that root is meant.
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
DEMO = ["-m", "examples.digits"]


def pytest(*arguments, marks=USUAL):
    plugins = "-p", "no:cacheprovider", "-p", "tests.platforms.sample"
    return ["-m", "pytest", "-q", "--tb=short", *plugins, "-m", marks, *arguments]


def sample(one_in, *options, marks=USUAL):
    return [pytest(*LEFT_OUT, *options, f"--one-in={one_in}", marks=marks), DEMO]


class Target(NamedTuple):
    """An interpreter, and the command lines that it is given in a full run and in a quick one."""

    python: Callable[[], Path]
    full: list[list[str]]
    quick: list[list[str]] | None = None
    launcher: tuple[str, ...] = ()
    has_links: bool = True


def minimum():
    """Without ONNX, which would lift ml-dtypes above its minimum."""
    return conda("minimum", "python=3.11", extras=["safetensors"], lowest=True)


def version(number):
    return Target(partial(conda, number, f"python={number}"), sample(10))


def mpi(library):
    python = partial(conda, library, "python=3.13", library, extras=["mpi"])
    return Target(python, [pytest("tests/distributed", "tests/platforms/test_mpi.py", marks="")])


def jax(name, number, lowest):
    options = {"extras": ["jax"], "lowest": lowest, "packages": ["pytest", "pytest-xdist"]}
    commands = [pytest("tests/jax", "-n", "auto", "--dist", "worksteal")]
    return Target(partial(conda, name, f"python={number}", **options), commands, commands)


IN_TIME = f"{USUAL} and not isolated"  # an emulator is too slow for those cases' time limits
LINKED = CASES, PROGRAMS, "tests/test_primitives.py"  # Mach-O differs only in how it is linked
THREADS = pytest("tests/platforms/test_stress.py", "-k", "threads", marks="slow")
TARGETS = {
    "aarch64": Target(aarch64, sample(80, marks=IN_TIME), [pytest(PROGRAMS)]),
    "mach-o": Target(
        aarch64, sample(200, *LINKED, marks=IN_TIME), launcher=("tests/platforms/as_mac.py",)
    ),
    "windows": Target(
        windows, sample(10, NO_SAFETENSORS), [pytest(CASES, PROGRAMS), DEMO], has_links=False
    ),
    "minimum": Target(minimum, sample(10, *(f"--deselect=tests/{x}" for x in NEED_NEWER))),
    "3.12": version("3.12"),
    "3.13": version("3.13"),
    "3.14": version("3.14"),
    "3.15": version("3.15"),
    "free-threaded": Target(
        partial(conda, "free-threaded", "python-freethreading=3.14"), [*sample(10), THREADS]
    ),
    "jax-oldest": jax("jax-oldest", "3.11", lowest=True),
    "jax-newest": jax("jax-newest", "3.13", lowest=False),
    "mpich": mpi("mpich"),
    "openmpi": mpi("openmpi"),
}


def checkout_for(target):
    if target.has_links:
        return ROOT
    copy = environments.FOLDER / "checkout"
    shutil.rmtree(copy, ignore_errors=True)
    copy.mkdir()
    folders = ["benchmarks", "docs", "examples", "funcarr", "primitives", "tests", "transforms"]
    copy_without_links(copy, [*folders, "pyproject.toml", "README.md"])
    return copy


def passes(target, commands):
    try:
        python = target.python()
    except subprocess.CalledProcessError as failure:
        print(failure, failure.stdout, failure.stderr, sep="\n", flush=True)
        return False
    checkout = checkout_for(target)
    environment = os.environ | MPI_AS_ROOT | {"PYTHONPATH": str(checkout)}
    run = partial(subprocess.call, cwd=checkout, env=environment)
    statuses = [run([python, *target.launcher, *command]) for command in commands]
    return not any(statuses)


def main():
    split = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; all by default")
    parser.add_argument("--quick", action="store_true", help="run a small part of each")
    options, chosen_tests = parser.parse_args(sys.argv[1:split]), sys.argv[split + 1 :]
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target {', '.join(unknown)}: choose from {', '.join(TARGETS)}")
    results = []
    for name in options.targets or TARGETS:
        target, start = TARGETS[name], time.monotonic()
        commands = target.quick or [pytest(CASES)] if options.quick else target.full
        print(f"== {name}", flush=True)
        passed = passes(target, [pytest(*chosen_tests)] if chosen_tests else commands)
        results.append((name, passed, time.monotonic() - start))
    for name, passed, seconds in results:
        print(f"{name:16}{'passed' if passed else 'FAILED':8}{seconds:5.0f} s")
    return not all(passed for _, passed, _ in results)


if __name__ == "__main__":
    raise SystemExit(main())
