"""The host processor, and turning LLVM IR into code that runs on it."""

import ctypes
import functools
import os
import sys
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from funcarr.backends.llvm.binding import Compilers, compiling
from funcarr.backends.llvm.builder import Module
from funcarr.core.errors import NoNativeCodeError

_ARCHITECTURES = ("x86_64", "aarch64", "arm64")
_X86_64 = frozenset(["64bit", "cmov", "cx8", "fxsr", "sse2", "x87"])  # what all of them have
# LLVM calls the C library for what a processor lacks, such as `fma`. If the linker misses one
# external symbol it silently fills in none, which this variable shows. Its page also holds the
# table of their addresses, for which the linker forgets to reserve room.
_WITNESS = "@funcarr_mark = external global i8\n@linked = global ptr @funcarr_mark"
_MARK = 0x1000


@dataclass(frozen=True)
class Machine:
    """A kind of processor."""

    triple: str
    cpu: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()  # a virtual machine may hide what the name implies

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86")

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and "avx512f" not in self.features else 32

    @property
    def has_masked_memory(self) -> bool:
        return "avx" in self.features

    def target_machine(self, optimizes: bool) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # LLVM aborts on an x86 processor that it does not know, unless it is told the features.
        present = self.features | _X86_64 if self.is_x86 else self.features
        features = [*(f"-{x}" for x in sorted(self.lacks)), *(f"+{x}" for x in sorted(present))]
        # LLVM cannot link Windows's own object format in memory. With "jitdefault" it writes ELF.
        reloc, model = ("static", "jitdefault") if "windows" in self.triple else ("pic", "small")
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu, ",".join(features), opt=2 * optimizes, reloc=reloc, codemodel=model, jit=True
        )

    def module(self) -> Module:
        width = 8 * self.vector_bytes
        attributes = f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        header = f'target triple = "{self.triple}"\n{_WITNESS}'
        if self.cpu.startswith("znver"):  # whose own model adds a slow pass, for no gain
            attributes += ' "tune-cpu"="x86-64-v3"'
        if self.vector_bytes > 16:
            # LLVM would spill vectors unaligned. Where one spans two pages, as the stack's random
            # address decides, a math routine takes up to four times as long.
            attributes += f" alignstack={self.vector_bytes}"
        module = Module(header, attributes, self.has_masked_memory)
        module.hides_counters = self.is_x86  # which computes addresses for free
        module.converts_long_vectors = not self.is_x86 or "avx512dq" in self.features
        return module


def host() -> Machine:
    """The processor that code is generated for."""
    return _detect()


@functools.cache
def _detect() -> Machine:
    """This processor, or a lesser one that `FUNCARR_CPU` names, such as `haswell:avx,avx2,fma`."""
    triple = llvm.get_process_triple()
    _require_support(triple)
    try:
        known = llvm.get_host_cpu_features()
    except RuntimeError:  # the system does not say, and the name implies enough
        known = {}
    present = frozenset(name for name, has in known.items() if has)
    lacks = frozenset(known) - present
    if not (chosen := os.environ.get("FUNCARR_CPU")):
        return Machine(triple, llvm.get_host_cpu_name(), present, lacks)
    cpu, _, names = chosen.partition(":")
    features = frozenset(filter(None, names.split(",")))
    if missing := sorted(features - present):
        raise NoNativeCodeError(f"FUNCARR_CPU asks for {missing}, which this processor lacks")
    return Machine(triple, cpu, features, lacks)


def _require_support(triple: str) -> None:
    if not triple.startswith(_ARCHITECTURES) or sys.maxsize < 1 << 62:
        raise NoNativeCodeError(f"it supports x86-64 and 64-bit ARM, and this is {triple}")
    if sys.implementation.name != "cpython":
        raise NoNativeCodeError(f"it needs CPython, and this is {sys.implementation.name}")
    try:
        llvm.check_jit_execution()
    except OSError as refusal:
        raise NoNativeCodeError("the system forbids executable memory") from refusal


@functools.cache
def _target(optimizes: bool, thread: int) -> Any:
    return host().target_machine(optimizes)


def compilers(threads: int, optimizes: bool = True) -> Compilers:
    return Compilers(functools.partial(_target, optimizes), threads)


class NativeCode:
    """Object code, loaded. It lives as long as this object."""

    def __init__(self, code: bytes) -> None:
        with compiling:
            for name in ("funcarr_mark", "_funcarr_mark"):  # Mach-O puts an underscore first
                llvm.add_symbol(name, _MARK)
            # Code reaches its constants by 32-bit offsets. llvmlite's own memory manager maps them
            # in one piece; LLVM's may put a large array of the user's between the two, and abort.
            empty = llvm.parse_assembly(f'target triple = "{host().triple}"')
            self._linker = llvm.create_mcjit_compiler(
                empty, host().target_machine(False), use_lmm=True
            )
            self._linker.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._linker.finalize_object()
        if ctypes.c_int64.from_address(self.address("linked")).value != _MARK:
            raise NoNativeCodeError("the code needs a function that the C library lacks")

    @staticmethod
    def of(module: Module, optimizes: bool = True) -> "NativeCode":
        with compilers(1, optimizes) as compiler:
            return NativeCode(*compiler.finish(str(module)))

    def address(self, name: str) -> int:
        return int(self._linker.get_global_value_address(name))
