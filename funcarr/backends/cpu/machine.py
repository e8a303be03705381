"""The host processor, and turning LLVM IR into code that runs on it."""

import functools
import itertools
import os
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from funcarr.backends.llvm.binding import compiling, parsed
from funcarr.backends.llvm.builder import Module


@dataclass(frozen=True)
class Machine:
    """A kind of processor."""

    triple: str
    cpu: str
    features: frozenset[str]
    lacks: frozenset[str] = frozenset()  # a virtual machine may hide what the name implies

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.triple.startswith("x86") and "avx512f" not in self.features else 32

    @property
    def has_masked_memory(self) -> bool:
        return "avx" in self.features

    def target_machine(self, optimizes: bool) -> Any:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = [f"-{name}" for name in sorted(self.lacks)] + [
            f"+{name}" for name in sorted(self.features)
        ]
        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.cpu,
            ",".join(features),
            opt=2 * optimizes,
            reloc="pic",
            codemodel="small",
            jit=True,
        )

    def module(self) -> Module:
        width = 8 * self.vector_bytes
        attributes = f'"min-legal-vector-width"="{width}" "prefer-vector-width"="{width}"'
        return Module(f'target triple = "{self.triple}"', attributes)


def host() -> Machine:
    """The processor that code is generated for."""
    return _detect()


@functools.cache
def _detect() -> Machine:
    """This processor, or a lesser one that `FUNCARR_CPU` names, such as `haswell:avx,avx2,fma`."""
    if chosen := os.environ.get("FUNCARR_CPU"):
        cpu, _, features = chosen.partition(":")
        return Machine(llvm.get_process_triple(), cpu, frozenset(filter(None, features.split(","))))
    known = llvm.get_host_cpu_features()
    present = frozenset(name for name, has in known.items() if has)
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), present, frozenset(known) - present
    )


@functools.cache
def _target(optimizes: bool) -> Any:
    return host().target_machine(optimizes)


@functools.lru_cache(1)
def _linker(generation: int) -> Any:
    """A linker keeps a little of each library for good, so it is replaced now and then."""
    return llvm.create_lljit_compiler(_target(True), suppress_errors=True)


_library_numbers = itertools.count()


class NativeCode:
    """A compiled module. Its code lives as long as this object."""

    def __init__(self, module: Module, optimizes: bool = True) -> None:
        with compiling:
            target, number = _target(optimizes), next(_library_numbers)
            with parsed(str(module), target) as ir:
                library = llvm.JITLibraryBuilder().add_object_img(target.emit_object(ir))
            for name in module.exported:
                library.export_symbol(name)
            self._library = library.add_current_process().link(
                _linker(number // 32), f"library{number}"
            )

    def address(self, name: str) -> int:
        return int(self._library[name])
