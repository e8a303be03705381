"""A program compiled to one native call."""

import functools
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from funcarr.backends.cpu.compilation import image_of
from funcarr.backends.cpu.image import Callback, Loaded
from funcarr.backends.cpu.runtime import frame, pacing, pool
from funcarr.backends.cpu.runtime.blas_threads import on_one_thread
from funcarr.backends.cpu.runtime.entry import Header, runtime
from funcarr.backends.cpu.runtime.patterns import Table, Unsupported
from funcarr.backends.cpu.runtime.portable import PortableEntry
from funcarr.backends.cpu.runtime.python_api import knows_layout
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.core.array import Array
from funcarr.core.backend import Shortcut, Slot
from funcarr.core.devices import Device
from funcarr.core.errors import error
from funcarr.core.keys import computed_once
from funcarr.core.program import Program
from funcarr.core.types import ArrayType, NDArray, canonical_dtype
from funcarr.primitives import kinds
from funcarr.primitives.checks import Failure
from funcarr.pytree import PyTree

_MOST_BYTES = 1 << 62


def _slots(types: Sequence[ArrayType]) -> list[Slot]:
    return [Slot(k, type) for k, type in enumerate(types)]


def _as_plain(x: Array) -> NDArray:
    """The values as compiled code reads them. The array keeps that form, for the next call."""
    data, dtype = x.buffer, canonical_dtype(x.dtype)
    if not (data.flags.c_contiguous and data.flags.aligned and data.dtype is dtype):
        x.buffer = data = np.array(data, order="C").view(dtype)
    return data


def _raise_failure(failures: Sequence[Failure], location: int) -> NoReturn:
    number, detail = frame.words(location + frame.ERROR, 2)
    raise failures[number - 1].exception(detail)


def _inside(scope: kinds.Scope, entry: Shortcut) -> Shortcut:
    def scoped(args: object, kwargs: object) -> object:
        with scope():
            return entry(args, kwargs)

    return scoped


class CpuExecutable:
    """Native code for one program, with the entries that call it."""

    def __init__(self, program: Program, device: Device) -> None:
        self._inputs, self._outputs = program.input_types, program.output_types
        self._overwrites = {output: source for source, output in program.overwrites}
        self._outputs = [t for k, t in enumerate(self._outputs) if k not in self._overwrites]
        image = image_of(program)
        self.arena_bytes = image.arena.shared + image.arena.private * thread_count()
        if (needed := self.arena_bytes + sum(t.nbytes for t in self._outputs)) > _MOST_BYTES:
            raise error(MemoryError, f"this program needs {needed:.3g} bytes of memory")
        pool.reserve(self, self.arena_bytes)
        self._code, self._limits_blas = Loaded(image), image.limits_blas
        called = (x.evaluation.primitive for x in image.links if isinstance(x, Callback))
        self._scopes = {x.scope for x in called if isinstance(x, kinds.Library) and x.scope}
        self._image = image._replace(objects=[], links=[])

    @computed_once
    def _flat(self) -> Shortcut:
        if knows_layout():
            return self._entry(_slots(self._inputs), None, (), _slots(self._outputs))
        return self._limited(self._portable)

    @computed_once
    def _portable(self) -> PortableEntry:
        table = Table()
        return PortableEntry(table, self._header(table), self._outputs)

    def for_native_caller(self) -> tuple[int, int] | None:
        """The header that `execute` takes, and the arena's size. None if Python must take part."""
        needs_more = self._limits_blas or self._scopes or self._image.spare_slots
        return None if needs_more else (self._portable.header, self.arena_bytes)

    def run_at(self, addresses: Sequence[int]) -> None:
        """Run on another library's dense buffers: the inputs, then the outputs that are new."""
        self._limited(lambda *_: self._portable.run_at(addresses))((), None)

    def __call__(self, arguments: Sequence[Array], /) -> list[Array]:
        result = self._flat(list(arguments), None) if knows_layout() else NotImplemented
        if result is NotImplemented:
            result = self._flat(list(map(_as_plain, arguments)), None)
        assert result is not NotImplemented, "the arguments do not have the program's types"
        for position, source in self._overwrites.items():
            result.insert(position, Array(arguments[source].buffer, self._inputs[source]))
        return result  # type: ignore[no-any-return]

    def overwritable(self, x: Array, is_alone: bool) -> Array:
        is_dense = x.buffer.flags.carray and x.buffer.dtype is canonical_dtype(x.dtype)
        return (
            x
            if is_alone and is_dense and pool.is_unshared(x)
            else Array(np.array(_as_plain(x)), x.type)
        )

    def resident(self, constants: Sequence[Array], /) -> list[Array]:
        return [Array(_as_plain(x), x.type) for x in constants]

    def shortcut(
        self, args: PyTree, kwargs: PyTree, constants: Sequence[Array], result: PyTree
    ) -> Shortcut | None:
        try:
            return self._entry(args, kwargs, constants, result) if knows_layout() else None
        except Unsupported:
            return None

    def _header(self, table: Table) -> Header:
        table.reference(self._code)
        return Header(
            main=self._code.main,
            inputs=len(self._inputs),
            slots=len(self._inputs) + len(self._outputs) + self._image.spare_slots,
            arena_bytes=self.arena_bytes,
            releases_gil=self._image.releases_gil,
            pacing=table.row(*pacing.FIRST_RECORD) if self._image.uses_threads else 0,
            raise_failure=table.reference(functools.partial(_raise_failure, self._image.failures)),
        )

    def _entry(
        self, args: PyTree, kwargs: PyTree, constants: Sequence[Array], result: PyTree
    ) -> Shortcut:
        table, count = Table(), len(self._inputs)
        header = self._header(table)._replace(
            args_pattern=table.pattern(args),
            kwargs_pattern=table.pattern(kwargs),
            constants_pattern=table.pattern(
                _slots([x.type for x in constants]), count - len(constants)
            ),
            constants=table.reference(list(map(_as_plain, constants))),
            result_pattern=table.pattern(result, count, is_result=True),
        )
        return self._limited(runtime().entry(table, header))

    def _limited(self, entry: Shortcut) -> Shortcut:
        for scope in self._scopes:
            entry = _inside(scope, entry)
        return on_one_thread(entry) if self._limits_blas else entry
