"""What the PTX says, where the emulator, which runs the IR, cannot see."""

import re

import numpy as np
import pytest

import funcarr
import funcarr.numpy as fnp
from funcarr.backends.cuda import ptx


@pytest.fixture
def instructions(emulated, monkeypatch):
    """Gives the set of instructions that a function compiles to."""
    assemble, texts = ptx.assemble, []
    monkeypatch.setattr(ptx, "assemble", lambda ir: texts.append(assemble(ir)) or texts[-1])

    def compiled(function, *args):
        funcarr.jit(function)(*emulated.put(args))
        return set(re.findall(r"^\s+([a-z][\w.]+)\s", texts[-1], re.M))

    return compiled


@pytest.mark.parametrize("bits", [32, 64])
def test_arithmetic_is_exact(instructions, bits):
    """Only an explicit `.rn` stops the driver from fusing a multiplication with an addition."""
    x = np.ones(50_000, f"float{bits}")
    found = instructions(lambda x, y: (x * y + x, x - y * y, x / y, x / 3, fnp.sqrt(x)), x, x)
    on_floats = {op for op in found if op.endswith(f".f{bits}") and not op.startswith(("ld", "st"))}
    assert on_floats == {f"{name}.rn.f{bits}" for name in ("add", "sub", "mul", "div", "sqrt")}


def test_math_routines_use_nothing_approximate(instructions):
    functions = fnp.exp, fnp.log, fnp.sin, fnp.tanh, fnp.reciprocal, funcarr.lax.rsqrt
    found = instructions(lambda x: [f(x) for f in functions], np.ones(100, "f4"))
    assert "fma.rn.f32" in found
    assert not [op for op in found if re.search("approx|ftz|full", op)]


def test_elementwise_kernels_move_16_bytes_of_global_memory_at_once(instructions):
    found = instructions(lambda x: 2 * x, np.ones(1 << 19, "f4"))
    for access in ("ld", "st"):
        assert any(re.fullmatch(rf"{access}\.global.*\.(v4\..32|v2\..64)", op) for op in found)


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8"])
def test_integer_extremes_are_single_atomic_instructions(instructions, dtype):
    def extremes(x, i):
        return fnp.zeros(5, dtype).at[i].max(x), fnp.zeros(5, dtype).at[i].min(x)

    found = instructions(extremes, np.arange(50_000, dtype=dtype), np.arange(50_000) % 5)
    kind = dtype.replace("i", "s")[0] + str(8 * int(dtype[1]))
    assert all(
        any(op.endswith(f"{name}.{kind}") and op.startswith(("atom", "red")) for op in found)
        for name in ("max", "min")
    )
