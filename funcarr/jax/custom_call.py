"""funcarr's code as a custom call inside an XLA executable.

XLA then does all that surrounds a call: it checks the arguments in C++, makes the results, and
keeps effects in order. funcarr's code reads and writes XLA's buffers where they lie.
"""

import ctypes
import functools
import itertools
import threading
import traceback
import weakref
from collections.abc import Sequence
from typing import Any, ClassVar

import jax
import numpy as np
from jax.interpreters import mlir

from funcarr.backends.cpu.executable import CpuExecutable
from funcarr.core.devices import CPU
from funcarr.core.modes import outside_traces
from funcarr.core.program import Program
from funcarr.jax import ffi
from funcarr.jax.handler import new_handler, plan_of
from funcarr.transforms.collector import collector_paused

_TARGET = "funcarr_call"
_word = ctypes.c_int64.from_address


class Compiled:
    """Native code. It is callable only so that XLA will keep it among an executable's callbacks."""

    by_number: ClassVar[weakref.WeakValueDictionary[int, "Compiled"]] = (
        weakref.WeakValueDictionary()
    )
    _numbers: ClassVar = itertools.count()

    def __init__(self, program: Program) -> None:
        with collector_paused(), outside_traces():
            self._executable = CpuExecutable(program, CPU)
        self.has_effect, self.overwrites = program.has_effect, dict(program.overwrites)
        self._inputs, in_place = len(program.inputs), set(self.overwrites.values())
        self._new = [k for k in range(len(program.outputs)) if k not in in_place]
        self.by_number[number := next(self._numbers)] = self
        # Only Python can put an error into words.
        self._plan = None if program.acts else plan_of(self._executable, self._inputs, self._new)
        plan = ctypes.addressof(self._plan) if self._plan else 0
        self.attributes = {"number": np.int64(number), "plan": np.int64(plan)}  # XLA sorts them

    def __call__(self, frame: Any) -> None:
        """Any tokens come after the arrays."""
        results = frame.results.items
        buffers = frame.arguments.items[: self._inputs] + [results[k] for k in self._new]
        self._executable.run_at([_word(x + ffi.DATA_OF_BUFFER).value for x in buffers])


def _handle(location: int) -> int:
    """What XLA asks of the handler. It gives the address of an error, or 0."""
    frame = ffi.CallFrame.from_address(location)
    if frame.extension and frame.extension.contents.type == ffi.METADATA:
        version = frame.extension.contents.metadata.contents.version
        version.struct_size, version.major, version.minor = ctypes.sizeof(ffi.Version), *ffi.VERSION
        return 0
    try:
        number = _word(_word(frame.attributes.items[0] + ffi.VALUE_OF_SCALAR).value).value
        Compiled.by_number[number](frame)
    except Exception:  # JAX raises it as a `JaxRuntimeError`, as it does a callback's
        error = ffi.error_arguments(traceback.format_exc())
        return int(frame.api.contents.create_error(error))
    return 0


@functools.cache
def _register() -> None:
    handler = ctypes.CFUNCTYPE(None)(new_handler(_handle))
    jax.ffi.register_ffi_target(_TARGET, jax.ffi.pycapsule(handler), platform="cpu")


_registering = threading.Lock()  # XLA refuses a second handler of one name


def lowered(context: Any, compiled: Compiled, operands: Sequence[object]) -> Sequence[object]:
    """For a lowering rule: the results of a call of native code.

    JAX's tokens pass through the call, which keeps its effects in their place among others.
    """
    with _registering:
        _register()
    context.module_context.add_host_callback(compiled)
    rule = jax.ffi.ffi_lowering(
        _TARGET,
        has_side_effect=compiled.has_effect,
        operand_output_aliases=compiled.overwrites,
    )
    tokens, count = dict(context.tokens_in.items()), len(context.avals_out)
    more = [jax.make_jaxpr(jax.lax.create_token)().out_avals[0] for _ in tokens]
    wider = context.replace(
        avals_in=[*context.avals_in, *more], avals_out=[*context.avals_out, *more]
    )
    results = list(rule(wider, *operands, *tokens.values(), **compiled.attributes))
    context.set_tokens_out(mlir.TokenSet(dict(zip(tokens, results[count:]))))
    return results[:count]
