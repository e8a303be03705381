"""The key of a program in the cache on disk: a digest of all that its code depends on."""

import functools
import hashlib
import sys
from collections.abc import Iterator
from pathlib import Path

import llvmlite
import numpy as np
import scipy

from funcarr import primitives, transforms
from funcarr.backends import disk_cache
from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.machine import host
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.compiler import tuning as shared_tuning
from funcarr.compiler.ir.loops import Evaluation
from funcarr.core.primitive import Primitive
from funcarr.core.program import Equation, Literal, Program
from funcarr.primitives import kinds
from funcarr.primitives.checks import Failure


class _Unknown(Exception):
    """The code depends on a Python object that another process cannot recognise."""


class Fingerprint:
    """For a simplified program. `key` is None if it cannot be stored.

    Large constants, failures and what Python evaluates are *passed in*: they are numbered in the
    order met, the key covers only their types, and an entry holds only their numbers.
    """

    def __init__(self, program: Program) -> None:
        self._things: list[object] = []
        self._numbers: dict[object, int] = {}
        self._programs: dict[Program, int] = {}
        try:
            text = "\n".join([_surroundings(), *self._lines(program)])
            self.key: str | None = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        except _Unknown:
            self.key = None

    def passed_in(self, number: int) -> object:
        thing = self._things[number]
        if isinstance(thing, Equation):
            return Evaluation(thing.primitive, dict(thing.params))
        return thing.value if isinstance(thing, Literal) else thing

    def number_of(self, x: object) -> int | None:
        """For a part of an image. None if it can be stored itself, and `LookupError` if neither."""
        if isinstance(x, Evaluation):
            return self._numbers[x.primitive, tuple(x.params.items())]
        if isinstance(x, np.ndarray):
            while isinstance(x, np.ndarray):
                x = x.base
            return None if x is None else self._numbers[id(x)]
        return self._numbers.get(x) if isinstance(x, Failure) else None

    def _number(self, name: object, thing: object) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self._things)
            self._things.append(thing)
        return self._numbers[name]

    def _lines(self, program: Program) -> Iterator[str]:
        yield f"{program.input_types} {program.inputs} {program.outputs} {program.overwrites}"
        for equation in program.equations:
            primitive, inputs, params, outputs = equation
            may_call_python = isinstance(
                primitive, kinds.Library | kinds.Control | kinds.Elementwise
            )
            is_evaluated = may_call_python and not primitive.lower
            if not (is_evaluated or _is_own(primitive)):
                raise _Unknown
            name = primitive.name if _is_own(primitive) else kinds.of(primitive).__name__
            # Not quoted, as each program around this one would double the backslashes.
            texts = ", ".join([f"{key}={self._text(x, is_evaluated)}" for key, x in params])
            number = self._number((primitive, params), equation)
            yield f"{name} {number} {inputs} ({texts}) {outputs} {program.types_of(outputs)}"

    def _text(self, x: object, may_be_opaque: bool) -> str:
        if isinstance(x, Literal):
            is_large = len(x.bits) > tuning.LARGEST_IN_CODE
            if is_large and not x.is_uniform:
                return f"{x.type} {self._number(id(x.bits), x)}"
            return f"{x.type} {x.bits[: x.type.dtype.itemsize if is_large else None].hex()}"
        if isinstance(x, Failure):
            return f"failure {self._number(x, x)}"
        if isinstance(x, Program):
            if x in self._programs:
                return f"program {self._programs[x]}"
            self._programs[x] = len(self._programs)
            return f"[{'; '.join(self._lines(x))}]"
        if isinstance(x, tuple):
            return f"({', '.join([self._text(entry, may_be_opaque) for entry in x])})"
        if x is None or type(x) in (bool, int, str, range) or isinstance(x, np.dtype):
            return repr(x)
        if isinstance(x, float | complex | np.generic):
            return f"{type(x).__name__} {np.asarray(x).tobytes().hex()}"
        if not may_be_opaque:
            raise _Unknown
        return "?"


@functools.lru_cache(1024)
def _is_own(primitive: Primitive[object]) -> bool:
    """A user's primitive may have any name, and its `lower` may change from one run to the next."""
    return id(primitive) in _declared(len(sys.modules))


@functools.lru_cache(1)
def _declared(_: int) -> set[int]:
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("funcarr.")]
    return {
        id(x) for m in modules for x in list(vars(m).values()) if issubclass(type(x), Primitive)
    }


def _surroundings() -> str:
    tables = (vars(module).items() for module in (tuning, shared_tuning))
    figures = [(name, value) for table in tables for name, value in table if name.isupper()]
    machine = host()
    processor = machine.triple, machine.cpu, sorted(machine.features), sorted(machine.lacks)
    if not (code := _code()):
        raise _Unknown
    return f"{code} {processor} {thread_count()} {figures}"


@functools.cache
def _code() -> str | None:
    """None if a file has changed since the import, so that what runs is not what is on disk."""
    folders = {Path(path).resolve() for path in (*primitives.__path__, *transforms.__path__)}
    folders.add(Path(__file__).resolve().parents[2])
    files = sorted({file for folder in folders for file in folder.rglob("*.py")})
    digest = hashlib.sha256()
    try:
        for file in files:
            digest.update(file.name.encode() + b"\0" + file.read_bytes())
        is_stale = any(file.stat().st_mtime > disk_cache.IMPORTED_AT for file in files)
        binding = Path(llvmlite.__path__[0], "binding")
        llvm = sorted((x.name, x.stat().st_size) for x in binding.glob("*llvmlite*"))
    except OSError:
        return None
    versions = sys.version, llvmlite.__version__, np.__version__, scipy.__version__
    return f"{digest.hexdigest()} {llvm} {versions}" if files and not is_stale else None
