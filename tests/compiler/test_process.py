"""Compiled code and the process around it: threads, signals, forks, memory and other processors."""

import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
import weakref

import numpy
import pytest

import funcarr
import funcarr.numpy as np
from funcarr import jit
from funcarr.backends.cpu import machine
from funcarr.primitives import blas_limit
from tests.checks import close

PRELUDE = "import numpy, funcarr, funcarr.numpy as np\nfrom funcarr import jit, lax, vmap, grad\n"
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def output_of(code, timeout=90, **environment):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=timeout
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


SUMS = """
    import hashlib
    rng = numpy.random.default_rng(0)
    x, w = rng.normal(size=(5003, 67)).astype("f4"), rng.normal(size=(67, 130)).astype("f4")
    i = rng.integers(50, size=5003)
    def f(x, w):
        y = np.tanh(x @ w)
        groups = np.zeros((50, 130), "f4").at[i].add(y)
        return np.sum(y * y) + np.sum(groups**2) + np.var(y, 0).sum()
    found = jit(funcarr.value_and_grad(f, (0, 1)))(x, w)
    print(hashlib.sha256(b"".join(y.tobytes() for y in funcarr.tree.leaves(found))).hexdigest())
"""


def test_bits_do_not_depend_on_the_number_of_threads():
    assert len({output_of(SUMS, FUNCARR_NUM_THREADS=n) for n in "127"}) == 1


@pytest.mark.skipif("avx2" not in machine.host().features, reason="needs a processor that has AVX2")
@pytest.mark.parametrize("cpu", ["haswell:avx,avx2,fma", "x86-64:sse2"])
def test_code_for_lesser_processors(cpu):
    code = """
        from tests.compiler.programs import assert_agrees, random_program
        for seed in range(1000, 1030):
            f, xs = random_program(seed)
            assert_agrees(jit(f)(*xs), jit(f, backend="numpy")(*xs))
    """
    output_of(code, FUNCARR_CPU=cpu)


def test_code_for_arm_compiles():
    code = """
        import llvmlite.binding as llvm
        from funcarr.backends.cpu import compilation, machine
        from funcarr.backends.cpu.runtime import entry
        from tests.compiler.programs import random_program
        llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
        arm = machine.Machine("aarch64-unknown-linux-gnu", "neoverse-n1", frozenset(["neon"]))
        machine._detect = lambda: arm
        class Assembled:
            def of(module, optimizes):
                with machine.compilers(1, optimizes) as compiler:
                    print(len(*compiler.finish(str(module))))
                return Assembled()
            address = lambda self, name: 1
        entry.NativeCode = Assembled
        entry.runtime()
        for seed in range(10):
            f, xs = random_program(seed)
            print(len(compilation.image_of(funcarr.make_jaxpr(f)(*xs)).objects))
    """
    assert len(output_of(code).split()) >= 10


@posix
@pytest.mark.parametrize(
    "endless",
    [
        "lambda x: lax.while_loop(lambda v: v > 0, lambda v: v + 1, x[0])",
        "lambda x: lax.fori_loop(0, 10**15, lambda _, v: np.sin(v), x[0])",
        "lambda x: np.sum(np.sin(np.arange(2**42) * x[0]))",
        "lambda x: funcarr.nn.softmax(np.sin(x[:, None] * x), 1).max(1)",
        "vmap(lambda x: lax.while_loop(lambda v: v > 199_990, np.abs, x))",
    ],
)
def test_ctrl_c_ends_an_endless_loop(endless):
    code = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        f, x = jit({endless}), np.arange(1.0, 200_001)
        for _ in range(2):
            threading.Timer(0.7, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                f(x)
            except KeyboardInterrupt:
                print(jit(np.sum)(x * 0 + 1))
    """
    assert output_of(code).split() == ["200000.0"] * 2


@posix
def test_fork_while_another_thread_computes_and_compiles():
    code = """
        import os, threading
        x, stop = np.ones(500_000), threading.Event()
        def busy():
            while not stop.is_set():
                f = jit(lambda x: np.sum(np.sin(x)))
                for _ in range(20):
                    f(x)
        thread = threading.Thread(target=busy)
        jit(np.sin)(x), thread.start()
        for k in range(12):
            if not (child := os.fork()):
                os._exit(int(jit(lambda x: np.sum(x * k))(x) != 500_000 * k))
            print(os.waitpid(child, 0)[1])
        stop.set()
    """
    assert output_of(code).split() == ["0"] * 12


def test_exit_with_work_in_flight():
    code = """
        import threading, time
        f = jit(vmap(lambda x: lax.while_loop(lambda v: v > 0, np.abs, x)))
        threading.Thread(target=f, args=(np.ones(100_000),), daemon=True).start()
        time.sleep(1)
    """
    output_of(code)


@pytest.mark.parametrize("size", [2**45, 2**70])
def test_an_impossible_allocation_raises_and_the_next_call_works(size):
    with pytest.raises(MemoryError):
        jit(lambda x: x * np.ones((2**10, size >> 10)))(1.0)
    with pytest.raises(MemoryError):
        jit(lambda x: np.sort(x * np.ones((2**10, size >> 10)))[0, 0])(1.0)
    close(jit(np.sum)(np.ones(9)), 9)


def test_more_than_two_billion_elements():
    def count(k):
        positions = np.arange(2**16)[:, None] * 2**16 + np.arange(2**15 + 3)
        return np.sum(positions & 3 == k), np.sum(np.arange(2**31 + 9) > k)

    close(jit(count)(1), (2**16 * (2**13 + 1), 2**31 + 7))


def test_a_call_keeps_no_reference():
    f, x, y = jit(lambda d: {"sum": d["x"] + d["y"][0]}), np.ones(5000) * 2, numpy.ones(5000)
    f({"x": x, "y": [y]})
    before = [sys.getrefcount(v) for v in (x.buffer, y, x.type, x.dtype)]
    for _ in range(1000):
        f({"x": x, "y": [y]})
    assert [sys.getrefcount(v) for v in (x.buffer, y, x.type, x.dtype)] == before


def test_pooled_memory_is_never_reused_while_it_is_seen():
    f = jit(lambda k: np.full(10_000, k))
    kept = [numpy.asarray(f(float(k)))[5:] for k in range(300)]
    assert [x[0] for x in kept] == list(range(300))


def test_code_is_freed_with_its_function_and_the_caches(monkeypatch):
    codes, compile = [], machine.NativeCode.__init__
    jit(np.sin)(1.0)

    def noting(self, *args, **kwargs):
        codes.append(weakref.ref(self))
        compile(self, *args, **kwargs)

    monkeypatch.setattr(machine.NativeCode, "__init__", noting)
    jit(lambda x: x + 3)(np.ones(3))
    funcarr.clear_caches()
    gc.collect()
    assert [code() for code in codes] == [None]


def test_other_threads_run_during_a_long_call():
    f = jit(lambda n: funcarr.lax.fori_loop(0, n, lambda _, v: np.sin(v) + 1, 0.0))
    f(1)
    thread, turns = threading.Thread(target=f, args=(20_000_000,)), 0
    thread.start()
    while thread.is_alive():
        turns += 1
        time.sleep(0)
    assert turns > 10


def test_blas_gets_its_threads_back():
    counts = lambda: [library.get_num_threads() for library in blas_limit.libraries()]
    a, before = (
        numpy.random.default_rng(0).normal(size=(40, 300, 300)) + 30 * numpy.eye(300),
        counts(),
    )
    close(
        jit(np.linalg.solve)(a[0], a[1, :, :299]),
        numpy.linalg.solve(a[0], a[1, :, :299]),
        rtol=1e-6,
    )
    close(jit(np.linalg.slogdet)(a)[1], numpy.linalg.slogdet(a)[1])
    with pytest.raises(numpy.linalg.LinAlgError):
        jit(np.linalg.inv)(0 * a[0])
    assert counts() == before


@pytest.mark.skipif("avx2" not in machine.host().features, reason="needs AVX2")
def test_strided_loads_for_avx2_stay_inside_the_array():
    code = """
        import pytest
        from tests.fuzz import guards
        guards.install(pytest.MonkeyPatch(), "after")
        products = lambda x: abs(x[:, 0]) * x[:, -1]
        for f in (products, lambda x: np.sum(products(x)), lambda x: np.pad(products(x), 1) + 1):
            for shape in [(n, stride) for n in (5, 6, 9, 11, 13, 21) for stride in (2, 3, 4)]:
                x = np.ones(shape, "f4")
                assert np.array_equal(jit(f)(x), f(x))
        print("done")
    """
    assert output_of(code, FUNCARR_CPU="haswell:avx,avx2,fma").strip() == "done"
