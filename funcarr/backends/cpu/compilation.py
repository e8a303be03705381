"""From a program to its image, by way of the cache on disk."""

import contextlib
import io
import pickle
import time

from funcarr.backends import disk_cache
from funcarr.backends.cpu.emit import ProgramEmitter
from funcarr.backends.cpu.fingerprint import Fingerprint
from funcarr.backends.cpu.image import Image, function_address
from funcarr.backends.cpu.machine import compilers, host
from funcarr.backends.cpu.pieces import Pieces
from funcarr.backends.cpu.runtime.threads import thread_count
from funcarr.backends.cpu.target import CpuTarget, work_of
from funcarr.backends.cpu.tuning import WORK_WORTH_THE_GIL
from funcarr.backends.progress import Progress
from funcarr.compiler import scheduled, simplified
from funcarr.compiler.ir.loops import waits, with_procedures
from funcarr.compiler.passes.memory import plan_memory
from funcarr.core.program import Program


def image_of(program: Program) -> Image:
    with Progress(program) as progress:
        program = simplified(program, CpuTarget())
        fingerprint = Fingerprint(program) if disk_cache.is_on() else None
        if fingerprint and fingerprint.key and (entry := disk_cache.read(fingerprint.key)):
            # The cache has vouched for it, and it holds machine code in any case.
            image: Image = _Reader(entry, fingerprint).load()
            return image
        start = time.perf_counter()
        image = _compiled(program, progress)
        if fingerprint and fingerprint.key and disk_cache.is_worth(time.perf_counter() - start):
            _store(image, fingerprint, fingerprint.key)
        return image


def _compiled(program: Program, progress: Progress) -> Image:
    progress.stage = "turning it into loops"
    statements = scheduled(program, CpuTarget())
    progress.stage = "generating machine code"
    with compilers(threads := thread_count()) as llvm:
        pieces = Pieces(host().module(), threads, llvm.start)
        emitter = ProgramEmitter(statements, plan_memory(statements), pieces)
        for link in emitter.links:  # LAPACK is slow to import, and LLVM is busy meanwhile
            if isinstance(link, str):
                function_address(link)
        objects = llvm.finish(pieces.rest())
    return Image(
        objects,
        emitter.links,
        emitter.failures,
        emitter.arena,
        emitter.spare_slots,
        emitter.uses_threads,
        emitter.limits_blas,
        waits(with_procedures(statements)) or work_of(statements) > WORK_WORTH_THE_GIL,
    )


def _store(image: Image, fingerprint: Fingerprint, key: str) -> None:
    class Writer(pickle.Pickler):
        def persistent_id(self, value: object) -> object:
            return fingerprint.number_of(value)

    writer = Writer(entry := io.BytesIO())
    with contextlib.suppress(LookupError):
        writer.dump(image)
        disk_cache.write(key, entry.getvalue())


class _Reader(pickle.Unpickler):
    def __init__(self, entry: bytes, fingerprint: Fingerprint) -> None:
        super().__init__(io.BytesIO(entry))
        self._fingerprint = fingerprint

    def persistent_load(self, number: int) -> object:
        return self._fingerprint.passed_in(number)
