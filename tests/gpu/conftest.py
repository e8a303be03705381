"""The `gpu` fixture. Each test that takes it runs emulated, and with `-m gpu` on hardware.

One process must not run both kinds, since compiled functions keep their first driver.
"""

import sys
from collections import Counter

import numpy as np
import pytest

import funcarr
from funcarr.backends.cuda import driver, ptx
from tests.gpu import emulator, fake_cupy


class Gpu:
    """A device, with counts of the calls that its driver has had."""

    def __init__(self, patch, orders):
        self.device, self.orders, self.calls = funcarr.devices("gpu")[0], orders, Counter()
        for name in ("_launch", "record", "_replay", "evaluate", "multiply", "read", "synchronize"):
            patch.setattr(driver.Driver, name, self._counted(name.lstrip("_"), name))

    def _counted(self, key, name):
        method = getattr(driver.Driver, name)

        def counted(*args, **kwargs):
            self.calls[key] += 1
            return method(*args, **kwargs)

        return counted

    def put(self, x):
        return funcarr.device_put(x, self.device)

    def results(self, function, *args):
        """The leaves of a compiled function's result: in each thread order, or that many times."""
        compiled, args = funcarr.jit(function, backend="gpu"), self.put(args)
        for fake_cupy.machine.order in self.orders:
            leaves = funcarr.tree.leaves(compiled(*args))
            assert all(x.device == self.device for x in leaves)
            yield list(map(np.asarray, leaves))

    def check(self, function, *args, exact=False, rtol=None):
        """The function gives what it does on NumPy. Returns how many kernels a call launches."""
        wanted = funcarr.tree.leaves(funcarr.jit(function, backend="numpy")(*args))
        before, launches = self.calls["launch"], None
        for found in self.results(function, *args):
            launches = self.calls["launch"] - before if launches is None else launches
            for got, want in zip(found, map(np.asarray, wanted), strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                if exact or want.dtype.kind in "biu":
                    np.testing.assert_array_equal(got, want)
                    continue
                limit = rtol or (1e-11 if want.dtype.char in "dD" else 2e-5)
                scale = np.max(abs(want), initial=0, where=np.isfinite(want))
                np.testing.assert_allclose(got, want, limit, limit * scale)
        return launches


@pytest.fixture
def emulated(monkeypatch):
    """The real driver on a stand-in for CuPy, whose modules need the IR beside the PTX."""
    assemble, machine = ptx.assemble, fake_cupy.machine

    def remembered(ir):
        machine.sources[code := assemble(ir)] = ir
        return code

    monkeypatch.setattr(ptx, "assemble", remembered)
    monkeypatch.setattr(machine, "sources", {})
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy.cupy)
    monkeypatch.setitem(sys.modules, "cupyx", fake_cupy.cupyx)
    for name, module in fake_cupy.NVIDIA_BINDINGS.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(driver, "is_installed", lambda name: True)
    monkeypatch.setattr(driver, "_drivers", {})
    monkeypatch.setattr(machine, "order", "shuffled")
    monkeypatch.setattr(machine, "overruns", [])
    monkeypatch.setattr(machine, "opened", set())
    yield Gpu(monkeypatch, list(emulator.ORDERS))
    for allocation in list(machine.allocations):
        allocation.check()
    assert not machine.overruns


@pytest.fixture
def hardware(monkeypatch):
    return Gpu(monkeypatch, ["direct", "recorded", "replayed"])


@pytest.fixture(params=["emulated", pytest.param("hardware", marks=pytest.mark.gpu)])
def gpu(request):
    return request.getfixturevalue(request.param)
