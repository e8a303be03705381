"""Generated Fourier transforms, against NumPy's."""

import gc
import weakref

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr.backends.cpu.emit import ProgramEmitter
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.pieces import Pieces
from funcarr.backends.cpu.target import CpuTarget
from funcarr.compiler import to_loops
from funcarr.compiler.passes.memory import plan_memory
from tests.fuzz import guards

# Every radix, lengths that go by convolution, and signals along, across and between other axes.
CASES = [
    ((1,), (0,)),
    ((2,), (0,)),
    ((17,), (0,)),
    ((4096,), (0,)),
    ((3, 1001), (1,)),
    ((9, 30), (1,)),
    ((90, 9), (0,)),
    ((12, 14, 3), (0, 1)),
    ((40, 38), (1, 0)),
    ((9, 3, 20), (2, 0)),
]


def emitted(statements):
    return ProgramEmitter(statements, plan_memory(statements), Pieces(host().module()))


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("case", range(len(CASES)))
def test_values_are_within_a_few_roundings(name, case, monkeypatch):
    (shape, axes), rng = CASES[case], numpy.random.default_rng(case)
    real, imag = rng.normal(size=(2, *shape)).astype(["f8", "f8", "f4"][case % 3])
    x = real if name == "rfftn" else real + 1j * imag
    norm = ["backward", "ortho", "forward"][(case + len(name)) % 3]
    options = {"s": [shape[axis] for axis in axes], "axes": axes, "norm": norm}
    guards.install(monkeypatch, ["before", "after"][case % 2])
    found = numpy.asarray(funcarr.jit(lambda x: getattr(np.fft, name)(x, **options))(x))
    expected = getattr(numpy.fft, name)(x.astype(numpy.result_type(x, "f8")), **options)
    assert found.shape == expected.shape
    assert abs(found - expected).max() <= 8 * numpy.finfo(real.dtype).eps * abs(expected).max()


def test_the_ends_of_a_half_spectrum_are_real():
    x = numpy.random.default_rng(0).normal(size=(3, 100))
    assert not numpy.asarray(funcarr.jit(np.fft.rfft)(x))[:, [0, -1]].imag.any()


def test_equal_transforms_share_their_code():
    def code(count):
        def f(x):
            for _ in range(count):
                x = np.fft.fft(x)
            return x

        statements = to_loops(funcarr.make_jaxpr(f)(np.ones(4096, complex)), CpuTarget())
        return str(emitted(statements).module)

    assert len(code(8)) < 1.5 * len(code(2))


@pytest.mark.parametrize("length", [1 << 16, 20011])
def test_equal_transforms_share_their_tables_and_free_them(length):
    def tables(count):
        def f(x):
            for _ in range(count):
                x = np.fft.irfft(np.fft.rfft(x) * 2, length)
            return x

        statements = to_loops(funcarr.make_jaxpr(f)(np.ones(length)), CpuTarget())
        links = emitted(statements).links
        return [x for x in links if isinstance(x, numpy.ndarray)]

    def size(arrays):
        return sum({x.ctypes.data: x.nbytes for x in arrays}.values())

    assert 0 < size(tables(3)) == size(tables(1))
    owner = weakref.ref(tables(1)[0].base)
    gc.collect()
    assert owner() is None
