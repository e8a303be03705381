"""Runs a module of GPU kernels on the CPU, from the very IR text that becomes PTX.

Each thread is an LLVM coroutine, suspended at barriers and shuffles. Blocks run one after another,
and each warp runs as far as it can before the next starts, which is what shows a missing barrier.
"""

import ctypes
import functools
import re
import threading

import llvmlite.binding as llvm
import numpy as np

from funcarr.backends.cpu.machine import _WITNESS, NativeCode, host
from funcarr.backends.cuda import ptx
from funcarr.backends.llvm.binding import compiling
from funcarr.backends.llvm.builder import Value, address, integer
from tests.gpu import watch
from tests.gpu.watch import BLOCK_START, CTAID, EPOCH, FAULT, LAUNCH_START, TID

WARP, MOST_THREADS = 32, 1024
ORDERS = {
    "forward": np.arange,
    "backward": lambda n: np.arange(n)[::-1],
    "shuffled": lambda n: np.random.default_rng(n).permutation(n),
}
FAULTS = {
    1: "the threads of a warp wait at different places, or some have returned",
    2: "the warps of a block wait at different barriers, or some have returned",
    3: "a shuffle in a partial warp",
    watch.MISALIGNED: "a misaligned access",
    watch.RACE: "a race: one thread uses what another wrote, with no barrier between",
}

# What the scheduler and the kernels share. A site is 0 at the end, above 0 at a barrier, and below
# 0 at a shuffle.
_state = np.zeros(2, np.int64)
SITE, SENT = (address(_state[k:].ctypes.data) for k in range(2))
_per_thread = np.zeros((3, MOST_THREADS), np.int64)
HANDLES, OUTBOX, INBOX = (address(row.ctypes.data) for row in _per_thread)
_UNSET = -(2**62)
_running = threading.Lock()


class KernelFault(AssertionError):
    """A kernel did what hangs or faults on a GPU."""


_SUPPORT = f"""
declare token @llvm.coro.id(i32, ptr, ptr, ptr)
declare i64 @llvm.coro.size.i64()
declare ptr @llvm.coro.begin(token, ptr)
declare i8 @llvm.coro.suspend(token, i1)
declare void @llvm.coro.end(ptr, i1, token)
declare void @llvm.coro.resume(ptr)
declare ptr @aligned_alloc(i64, i64)
define void @emu.resume(ptr %thread) {{
  call void @llvm.coro.resume(ptr %thread)
  ret void
}}
define i32 @emu.received(i32 %distance) {{
  %tid = load i32, {TID}
  %other = xor i32 %tid, %distance
  %place = getelementptr i64, {INBOX}, i32 %other
  %word = load i32, ptr %place
  ret i32 %word
}}
define float @emu.flushed(float %x) {{
  %bits = bitcast float %x to i32
  %exponent = and i32 %bits, u0x7F800000
  %is_small = icmp eq i32 %exponent, 0
  %zero = fmul float %x, 0.0
  %y = select i1 %is_small, float %zero, float %x
  ret float %y
}}
define float @emu.add_flushing(ptr %place, float %x) {{
  %old = load float, ptr %place
  %a = call float @emu.flushed(float %old)
  %b = call float @emu.flushed(float %x)
  %sum = fadd float %a, %b
  %new = call float @emu.flushed(float %sum)
  store float %new, ptr %place
  ret float %old
}}"""


_START = """%emu.id = call token @llvm.coro.id(i32 64, ptr null, ptr null, ptr null)
%emu.size = call i64 @llvm.coro.size.i64()
%emu.last = or i64 %emu.size, 63
%emu.whole = add i64 %emu.last, 1
%emu.frame = call ptr @aligned_alloc(i64 64, i64 %emu.whole)
call void @llvm.memset.p0.i64(ptr %emu.frame, i8 -1, i64 %emu.size, i1 false)
%emu.self = call ptr @llvm.coro.begin(token %emu.id, ptr %emu.frame)"""
_END = "call void @llvm.coro.end(ptr %emu.self, i1 false, token none)\nret ptr %emu.self"
_KERNEL = re.compile(
    r"^define ptx_kernel void @(\w+)\((.*?)\)(.*?)\{\nentry:\n(.*?)\n\}", re.M | re.S
)
_SHUFFLE = re.compile(r"(\S+) = call i32 @\S+shfl.sync.bfly.i32\(i32 -1, (.+), (i32 \d+), i32 31\)")
_FLUSHING = re.compile(r"atomicrmw fadd (ptr .+, float \S+) monotonic")
_BARRIER = "call void @llvm.nvvm.barrier0()"
_SHARED = re.compile(r"^(@\S+) = internal addrspace\(3\) global \[(\d+) x i8\]", re.M)


def _suspending(body):
    """A body that suspends at each barrier and shuffle. That splits blocks, so phis are renamed."""
    lines, label, last_piece = [], "entry", {}
    for site, line in enumerate(body.split("\n"), 1):
        label = line[:-1] if line.endswith(":") else label
        if not (shuffle := _SHUFFLE.fullmatch(line)) and line != _BARRIER:
            lines.append(line)
            continue
        last_piece[label] = f"emu.after{site}"
        lines += [
            f"store {shuffle[2]}, {SENT}" if shuffle else "",
            f"store i64 {-site if shuffle else site}, {SITE}",
            f"%emu.why{site} = call i8 @llvm.coro.suspend(token none, i1 false)",
            f"switch i8 %emu.why{site}, label %emu.end [i8 0, label %emu.after{site}]",
            f"emu.after{site}:",
            f"{shuffle[1]} = call i32 @emu.received({shuffle[3]})" if shuffle else "",
        ]
    return re.sub(r", %([\w.]+)\]", lambda m: f", %{last_piece.get(m[1], m[1])}]", "\n".join(lines))


def _as_thread(kernel):
    """A function that starts one thread from an array of arguments, and gives its coroutine."""
    name, parameters, _, body = kernel.groups()
    loads = "".join(
        f"%emu.a{k} = getelementptr i64, ptr %emu.arguments, i64 {k}\n"
        f"{parameter.removeprefix('i64 ')} = load i64, ptr %emu.a{k}\n"
        for k, parameter in enumerate(parameters.split(", "))
    )
    body, waits = watch.watched(body), _BARRIER in body or "shfl" in body
    body = (_suspending(body) if waits else body).replace("ret void", "br label %emu.end")
    kind, start, end = ("presplitcoroutine", _START, _END) if waits else ("", "", "ret ptr null")
    head = f"define ptr @{name}(ptr %emu.arguments) {kind}"
    return f"{head} {{\nentry:\n{start}\n{loads}{body}\nemu.end:\n{end}\n}}"


def _for_host(ir):
    assert ir.startswith(ptx.HEADER)
    text = re.sub(r"^declare .*@llvm\.nvvm\..*$", "", ir.removeprefix(ptx.HEADER), flags=re.M)
    text = text.replace(ptx.WAIT_FOR_PREVIOUS, "")
    text = _FLUSHING.sub(r"call float @emu.add_flushing(\1)", _KERNEL.sub(_as_thread, text))
    for name, place in (("tid", TID), ("ctaid", CTAID)):
        text = text.replace(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}.x()", f"load i32, {place}")
    assert "llvm.nvvm" not in text, "an intrinsic that is not emulated, or not in a kernel"
    poison = "".join(
        f"call void @llvm.memset.p3.i64(ptr addrspace(3) {name}, i8 -1, i64 {size}, i1 false)\n"
        for name, size in _SHARED.findall(text)
    )
    return f"{text}{_SUPPORT}{watch.SUPPORT}\ndefine void @emu.poison() {{\n{poison}ret void\n}}"


@functools.cache
def _scheduler():
    """The function that runs a grid, compiled so that millions of threads take little time."""
    module = host().module()
    f = module.function("run", "void", ["ptr"] * 7 + ["i64"] * 3)
    start, resume, poison, arguments, block_order, warp_order, lane_order, *sizes = f.parameters
    blocks, warps, threads = sizes
    entry = lambda table, k: f.offset(table, k, "i64")

    def next_epoch():
        f.store(epoch := f.op("add", f.load("i64", EPOCH), 1), EPOCH)
        return epoch

    def fault_if(condition, number):
        with f.when(condition):
            f.store(integer(number), FAULT)
            f.ret()

    def agree(slot, site, fault):
        """A slot holds the site of the first to arrive, and the others must have the same."""
        with f.when(f.op("icmp eq", f.load("i64", slot), _UNSET)):
            f.store(site, slot)
        fault_if(f.op("icmp ne", f.load("i64", slot), site), fault)

    def run_thread(tid, is_new):
        f.store(tid, TID)
        f.store(integer(0), SITE)
        with f.when(is_new):
            f.store(f.call(start, "ptr", arguments), entry(HANDLES, tid))
        with f.when(f.op("xor", is_new, Value("true", "i1"))):
            f.call(resume, "void", f.load("ptr", entry(HANDLES, tid)))
        f.store(f.load("i64", SENT), entry(OUTBOX, tid))
        with f.when(f.op("icmp eq", site := f.load("i64", SITE), 0)):
            f.call("free", "void", f.load("ptr", entry(HANDLES, tid)))
        return site

    def run_warp(first, is_new, block_site):
        fresh = f.variable(is_new)
        with f.forever() as leave_if:
            warp_site = f.variable(integer(_UNSET))
            with f.loop(WARP) as lane:
                tid = f.op("add", first, f.load("i64", entry(lane_order, lane.index)))
                with f.when(f.op("icmp slt", tid, threads)):
                    agree(warp_site, run_thread(tid, f.load("i1", fresh)), 1)
            f.store(Value("false", "i1"), fresh)
            with f.when(f.op("icmp sge", site := f.load("i64", warp_site), 0)):
                agree(block_site, site, 2)
            leave_if(f.op("icmp sge", site, 0))
            fault_if(f.op("icmp sgt", f.op("add", first, WARP), threads), 3)
            f.call("memcpy", "ptr", entry(INBOX, first), entry(OUTBOX, first), integer(8 * WARP))

    f.store(next_epoch(), LAUNCH_START)
    with f.loop(blocks) as block:
        f.store(next_epoch(), BLOCK_START)
        f.store(f.load("i64", entry(block_order, block.index)), CTAID)
        f.call(poison, "void")
        is_new = f.variable(Value("true", "i1"))
        with f.forever() as leave_if:
            next_epoch()
            block_site = f.variable(integer(_UNSET))
            with f.loop(warps) as warp:
                first = f.op("mul", f.load("i64", entry(warp_order, warp.index)), WARP)
                run_warp(first, f.load("i1", is_new), block_site)
            f.store(Value("false", "i1"), is_new)
            leave_if(f.op("icmp eq", f.load("i64", block_site), 0))
    f.ret()
    code = NativeCode.of(module)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 10)(code.address("run")), code


@functools.lru_cache(256)
def _ordered(order, count):
    return np.ascontiguousarray(ORDERS[order](count), np.int64)


class EmulatedModule:
    def __init__(self, ir):
        self._kernels = {
            name: (parameters.count("i64"), int(re.search(r'maxntid"="(\d+)', attributes)[1]), body)
            for name, parameters, attributes, body in _KERNEL.findall(ir)
        }
        with compiling:
            target, context = host().target_machine(False), llvm.create_context()
            module = llvm.parse_assembly(f"{_for_host(ir)}\n{_WITNESS}", context)
            module.triple, module.data_layout = host().triple, str(target.target_data)
            module.verify()
            options = llvm.create_pipeline_tuning_options(speed_level=0)
            builder = llvm.create_pass_builder(target, options)
            builder.getModulePassManager().run(module, builder)  # splits the coroutines
            code = target.emit_object(module)
            module.close()  # before the context that owns its types
        self._code = NativeCode(code)

    def waits_first(self, name):
        """Whether it reads only the frame and constants before the previous kernel has ended."""
        before, *after = self._kernels[name][2].split(ptx.WAIT_FOR_PREVIOUS)
        return after and not re.search(r"^store|atomic|= load(?!.*invariant)", before, re.M)

    def launch(self, name, blocks, threads, arguments, order):
        count, most_threads, body = self._kernels[name]
        assert len(arguments) == count and all(type(x) is int for x in arguments)
        assert 0 < threads <= most_threads <= MOST_THREADS and 0 < blocks < 2**31
        warps = -(-threads // WARP)
        tables = [
            np.array(arguments, np.int64),
            *(_ordered(order, n) for n in (blocks, warps, WARP)),
        ]
        functions = map(self._code.address, (name, "emu.resume", "emu.poison"))
        with _running:
            watch.state[:2] = 0
            _scheduler()[0](*functions, *(x.ctypes.data for x in tables), blocks, warps, threads)
            fault, line = watch.state[:2]
        if fault:
            place = body.split("\n")[line] if line else ""
            raise KernelFault(f"{FAULTS[fault]}, in {name} {place}")
