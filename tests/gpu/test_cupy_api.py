"""Every name of the stand-in, and so every name that funcarr uses, is in the real packages."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import re
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

import funcarr
from funcarr.backends.cuda import driver
from tests.gpu import fake_cupy

cupy = pytest.importorskip("cupy")
CALLED_METHODS = {"__init__", "__call__", "__add__", "__enter__", "__dlpack__", "__dlpack_device__"}
# Compiled without a signature to read, and checked against CuPy's source instead.
UNSIGNED = {
    "ndarray.__init__",
    "ReductionKernel.__init__",
    "ReductionKernel.__call__",
    "cuda.Device.__init__",
    "cuda.Function.__call__",
}


def members(fake, prefix=""):
    for name, value in vars(fake).items():
        if name in ("cublas", "cusolver") or (name[0] == "_" and name not in CALLED_METHODS):
            continue
        yield prefix + name, value
        if isinstance(value, type | SimpleNamespace | ModuleType):
            yield from members(value, f"{prefix}{name}.")


def declared(text):
    """The parameters' names in a signature as Cython writes it, such as `f(int n, stream=None)`."""
    parameters = re.match(r"[\w.]+\((.*)\)", text)[1].split(", ")
    return [x.split("=")[0].split(":")[0].split()[-1].strip("*") for x in parameters if x]


def real_parameters(function):
    names = ["kwargs"]
    with contextlib.suppress(ValueError, TypeError):
        names = list(inspect.signature(function).parameters)
    if "kwargs" in names and re.match(r"[\w.]+\(", function.__doc__ or ""):
        names = declared(function.__doc__)
    return None if "kwargs" in names else names


def test_names_and_parameters():
    unsigned = set()
    for path, fake in members(fake_cupy.cupy):
        real = functools.reduce(getattr, path.split("."), cupy)
        if not inspect.isfunction(fake):
            continue
        if (names := real_parameters(real)) is None:
            unsigned.add(path)
            continue
        ours = inspect.signature(fake).parameters.values()
        in_order = [x.name for x in ours if x.kind is x.POSITIONAL_OR_KEYWORD]
        assert in_order == names[: len(in_order)], path
        assert {x.name for x in ours if x.kind is x.KEYWORD_ONLY} <= set(names), path
    assert unsigned <= UNSIGNED
    assert "linalg" in real_parameters(importlib.import_module("cupyx").errstate)


@pytest.mark.parametrize("name", ["cublas", "cusolver"])
def test_library_signatures(name):
    """Importing these needs gigabytes of CUDA, so their docstrings are read from the files."""
    folders = importlib.util.find_spec("cupy_backends.cuda.libs").submodule_search_locations
    binary = Path(importlib.machinery.PathFinder.find_spec(name, folders).origin).read_bytes()
    for routine, fake in vars(getattr(fake_cupy.cupy.cuda, name)).items():
        found = re.search(rb"%b\(intptr_t handle[^)]*\)" % routine.encode(), binary)
        assert_alike(declared(found[0].decode()), fake)


def assert_alike(names, fake):
    """The two sets of bindings spell arrays differently, but not their sizes and layouts."""
    ours = list(inspect.signature(fake).parameters)
    sizes = {"handle", "m", "n", "k", "nrhs", "lda", "ldb", "ldc", "uplo", "side", "trans", "diag"}
    assert [x in sizes and x for x in ours] == [x in sizes and x for x in names], fake


@pytest.mark.parametrize("name", ["nvmath.bindings.cublas", "nvmath.bindings.cusolverDn"])
def test_nvidias_signatures(name):
    real = pytest.importorskip(name)
    for routine, fake in vars(fake_cupy.NVIDIA_BINDINGS[name]).items():
        assert_alike(declared(getattr(real, routine).__doc__), fake)


def test_an_early_launch_is_described_in_nvidias_own_types(monkeypatch):
    real, launches = pytest.importorskip("cuda.bindings.driver"), []
    launch = lambda *args: launches.append(args) or (real.CUresult.CUDA_SUCCESS,)
    monkeypatch.setattr(real, "cuLaunchKernelEx", launch)
    driver._launch_early(1, 20, 64, [3], 4)
    config = launches[0][0]
    assert (config.gridDimX, config.blockDimX, int(config.hStream)) == (20, 64, 4)
    assert int(config.attrs[0].id) == 6


def test_without_a_driver_the_message_says_so():
    with contextlib.suppress(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.runtime.getDeviceCount()
        pytest.skip("there is a driver")
    with pytest.raises(RuntimeError, match="no NVIDIA driver"):
        funcarr.devices("gpu")
