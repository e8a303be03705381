"""The emulator and the assembler find the faults that they are there to find."""

import sys

import numpy as np
import pytest

from funcarr.backends.cuda import driver, ptx
from funcarr.backends.cuda.teams import SharedMemory, special_register
from funcarr.backends.llvm.builder import Module, integer
from tests.gpu import fake_cupy
from tests.gpu.assembler import assembling
from tests.gpu.emulator import ORDERS, EmulatedModule, KernelFault


def launched(body, threads=64, order="forward", blocks=1):
    """What `body(function, thread)` gives on each thread."""
    module, out = Module(ptx.HEADER), np.zeros(threads, np.int64)
    f = module.function("kernel0", "void", ["i64"], "ptx_kernel")
    f.attributes = f'"nvvm.maxntid"="{threads}"'
    thread = special_register(f, "tid")
    f.store(body(f, thread), f.offset(f.cast("inttoptr", f.parameters[0], "ptr"), thread, "i64"))
    f.ret()
    EmulatedModule(str(module)).launch("kernel0", blocks, threads, [out.ctypes.data], order)
    return out.tolist()


def barrier(f, thread):
    f.call("llvm.nvvm.barrier0", "void")
    return thread


def shuffle(f, thread):
    word, rest = f.cast("trunc", thread, "i32"), (integer(n, "i32") for n in (5, 31))
    moved = f.call("llvm.nvvm.shfl.sync.bfly.i32", "i32", integer(-1, "i32"), word, *rest)
    return f.cast("zext", moved, "i64")


def broadcast(wait):
    def body(f, thread):
        shared = SharedMemory(f).region("block", 8)
        with f.when(f.op("icmp eq", thread, 0)):
            f.store(integer(7), shared)
        wait(f, thread)
        return f.load("i64", shared)

    return body


@pytest.mark.parametrize("order", ORDERS)
def test_barriers_and_shuffles(order):
    assert launched(broadcast(barrier), order=order) == [7] * 64
    assert launched(shuffle, order=order) == [k ^ 5 for k in range(64)]


@pytest.mark.parametrize("wait", [lambda f, thread: None, shuffle], ids=["nothing", "shuffle"])
def test_missing_barrier_is_found(wait):
    with pytest.raises(KernelFault, match="race"):
        launched(broadcast(wait))


def test_shared_memory_starts_as_poison():
    assert (
        launched(lambda f, thread: f.load("i64", SharedMemory(f).region("block", 8))) == [-1] * 64
    )


@pytest.mark.parametrize(("blocks", "threads"), [(1, 2), (2, 1)])
def test_update_that_is_not_atomic_is_found(blocks, threads):
    def body(f, thread):
        return f.op("add", f.load("i64", f.cast("inttoptr", f.parameters[0], "ptr")), 1)

    with pytest.raises(KernelFault, match="race"):
        launched(body, threads, blocks=blocks)


@pytest.mark.parametrize(("wait", "count"), [(barrier, 32), (barrier, 63), (shuffle, 40)])
def test_all_threads_must_arrive(wait, count):
    def body(f, thread):
        with f.when(f.op("icmp slt", thread, count)):
            wait(f, thread)
        return thread

    with pytest.raises(KernelFault, match="wait at different"):
        launched(body)


def test_shuffle_needs_a_whole_warp():
    with pytest.raises(KernelFault, match="partial warp"):
        launched(shuffle, threads=40)


def test_vectors_must_be_aligned():
    def body(f, thread):
        f.here(
            f"load <2 x i64>, {f.offset(SharedMemory(f).region('block', 32), 8)}, align 16",
            "i64",
            2,
        )
        return thread

    with pytest.raises(KernelFault, match="misaligned"):
        launched(body)


def test_write_beyond_an_allocation_is_noticed(emulated):
    memory = driver.driver(0).allocate(8)
    memory.pointer._owner.whole[fake_cupy.MARGIN + 8] = 0
    del memory
    assert fake_cupy.machine.overruns.pop() == "a write outside 8 bytes"


@pytest.mark.skipif(sys.platform != "linux", reason="ptxas is installed on Linux only")
def test_assembler_refuses_bad_code():
    code = b".version 7.0\n.target sm_80\n.address_size 64\n.entry k() { nonsense.f32; }"
    with pytest.raises(AssertionError, match="nonsense"), assembling(code):
        pass
