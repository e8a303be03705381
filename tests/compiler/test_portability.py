"""What a new Python, a strange processor or a crowded address space must not break."""

import llvmlite.binding as llvm
import pytest

from funcarr.backends.cpu import machine
from funcarr.backends.cpu.runtime import pacing, python_api, threads
from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.expressions import vector
from tests.compiler.test_process import output_of

ARM = machine.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", frozenset(["neon"]))


@pytest.mark.parametrize(
    "name", ["REFERENCE_COUNT", "TYPE", "DATA", "NDIM", "DESCRIPTOR", "FLAGS", "_NUMPY_ABI"]
)
def test_a_field_that_has_moved_is_noticed(name, monkeypatch):
    monkeypatch.setattr(python_api, name, getattr(python_api, name) + 8)
    assert not python_api.knows_layout.__wrapped__()


def test_an_unknown_layout_takes_the_portable_path():
    code = """
        import numpy, pytest
        from funcarr.backends.cpu.runtime import pool
        from funcarr.backends.cpu.runtime import python_api
        from tests.compiler.programs import assert_agrees, random_program
        python_api.DATA += 8
        for seed in range(5):
            f, xs = random_program(seed)
            assert_agrees(jit(f)(*xs), jit(f, backend="numpy")(*xs))
        with pytest.raises(IndexError, match="7"):
            jit(lambda x, i: x[i])(np.ones(3), 7)
        with pytest.raises(ZeroDivisionError):
            jit(lambda x: funcarr.pure_callback(lambda x: 1 // 0, x, x))(np.ones(3))

        fill = jit(lambda k: np.sin(np.full(100_000, k)))
        kept = [numpy.asarray(fill(float(k)))[5:] for k in range(30)]
        numpy.testing.assert_allclose([x[0] for x in kept], numpy.sin(range(30)))
        del kept
        blocks = len(pool._blocks)
        x = [fill(1.0) for _ in range(20)][0]
        assert len(pool._blocks) == blocks and pool.is_unshared(x)
        view = x[3:]
        print(pool.is_unshared(x), python_api.knows_layout())
    """
    assert output_of(code).split() == ["False", "False"]


@pytest.mark.parametrize(
    "setting",
    [
        "import llvmlite.binding as b; b.get_process_triple = lambda: 'riscv64-unknown-linux-gnu'",
        "import sys; sys.modules['llvmlite.binding'] = None",
        "import os; os.environ['FUNCARR_CPU'] = 'generic:no-such-feature'",
    ],
)
def test_without_native_code_jit_says_what_to_do_and_the_rest_works(setting):
    code = f"""
        {setting}
        try:
            jit(np.sin)(1.0)
        except RuntimeError as error:
            print('backend="numpy"' in str(error))
        print(jit(np.cos, backend="numpy")(0.0))
        print(lax.while_loop(lambda n: n < 9, lambda n: 2 * n, 1))
    """
    assert output_of(code).split() == ["True", "1.0", "16"]


def test_a_processor_that_llvm_does_not_know_gets_generic_code():
    assert output_of("print(jit(np.cos)(0.0))", FUNCARR_CPU="no-such-processor").split() == ["1.0"]


@pytest.mark.parametrize("stride, bits", [(1, [1, 1, 1, 0]), (2, [1, 1, 1, 1]), (-1, [1, 1, 0, 0])])
def test_arm_loads_whole_registers_under_a_constant_mask(stride, bits):
    f = ARM.module().function("f", "void", ["ptr"])
    place = vectors.Place(f.parameters[0], "float", 4, 4, stride, mask=vector(bits, "i1"))
    vectors.load(f, place, None)
    assert str(f).count("load") == 1 and "masked" not in str(f)


def test_a_symbol_that_the_system_lacks_is_an_error_and_no_crash():
    module = machine.host().module()
    f = module.function("f", "void", [])
    f.call("no_such_function", "void")
    f.ret()
    with pytest.raises(RuntimeError, match="C library"):
        machine.NativeCode.of(module)


def test_arm_reads_a_real_clock_and_really_pauses(monkeypatch):
    monkeypatch.setattr(machine, "_detect", lambda: ARM)
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    module = ARM.module()
    f = module.function("f", "i64", [])
    threads._pause(f)
    f.ret(pacing._now(f))
    assembly = ARM.target_machine(True).emit_assembly(llvm.parse_assembly(str(module)))
    assert "isb" in assembly and "CNTVCT_EL0" in assembly
