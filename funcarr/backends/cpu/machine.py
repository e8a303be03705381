"""The host processor, and turning LLVM IR into code that runs on it."""

import functools
import os
import threading
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from funcarr.backends.llvm.builder import Module

# LLVM is not safe to fork in the middle of a compilation, so a fork waits for this lock.
compiling = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=compiling.acquire,
        after_in_parent=compiling.release,
        after_in_child=compiling.release,
    )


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


@functools.cache
def host() -> Machine:
    """This processor, or a lesser one that `FUNCARR_CPU` names, such as `haswell:avx,avx2,fma`."""
    if chosen := os.environ.get("FUNCARR_CPU"):
        cpu, _, features = chosen.partition(":")
        return Machine(llvm.get_process_triple(), cpu, frozenset(filter(None, features.split(","))))
    known = llvm.get_host_cpu_features()
    present = frozenset(name for name, has in known.items() if has)
    return Machine(
        llvm.get_process_triple(), llvm.get_host_cpu_name(), present, frozenset(known) - present
    )


class NativeCode:
    """A compiled module. Its code lives as long as this object."""

    def __init__(self, module: Module, optimizes: bool = True) -> None:
        with compiling:
            target = host().target_machine(optimizes)
            self._context = llvm.create_context()
            parsed = llvm.parse_assembly(str(module), self._context)
            parsed.data_layout = str(target.target_data)
            parsed.verify()
            passes = llvm.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.run(
                parsed, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options())
            )
            self._engine = llvm.create_mcjit_compiler(parsed, target)
            self._engine.finalize_object()

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def __del__(self) -> None:
        if engine := getattr(self, "_engine", None):
            with compiling:
                engine.close()  # before the context that owns its types
