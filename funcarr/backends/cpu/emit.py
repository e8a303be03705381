"""A whole program as LLVM functions for the processor."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from funcarr.backends.cpu import tuning
from funcarr.backends.cpu.image import Callback, Link
from funcarr.backends.cpu.nests import emit_nest
from funcarr.backends.cpu.pieces import Part, Pieces, linked
from funcarr.backends.cpu.runtime import frame
from funcarr.backends.cpu.runtime.blas_threads import LARGEST_SERIAL_WORK, SMALLEST_THREADED_WORK
from funcarr.backends.cpu.target import dealing_order, work_of
from funcarr.backends.llvm import builder
from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.iteration import Inlining, Iteration, note_failure
from funcarr.backends.llvm.positions import Block, Lanes, blocks_of
from funcarr.compiler.ir.buffers import Access, Buffer, Place
from funcarr.compiler.ir.loops import (
    Branch,
    Call,
    Evaluation,
    Loop,
    Nest,
    Procedure,
    Statement,
    Tile,
    descendants,
    in_functions,
    procedures,
    with_procedures,
)
from funcarr.compiler.ir.signature import signature
from funcarr.compiler.passes.memory import Arena
from funcarr.core.types import NDArray
from funcarr.primitives import fortran, kinds
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Counter


def _outline(nest: Nest) -> Hashable:
    """What nests must have in common if their code is to be the same."""
    buffers = [(buffer.shape, *buffer.strides) for buffer in nest.uses[0] | nest.uses[1]]
    return nest.shape, len(nest.actions), *buffers, *[node.op for node in nest.nodes]


def _may_use_blas(call: Call) -> bool:
    """Finding BLAS in order to limit it takes a tenth of a second, which a sort can be spared."""
    if isinstance(call.callee, Evaluation):
        primitive = call.callee.primitive
        return getattr(primitive, "uses_blas", isinstance(primitive, kinds.Control))
    return isinstance(call.callee, str)


def _calls_library(tile: Tile) -> bool:
    return any(isinstance(s, Call) for s in descendants(tile.body))


class ProgramEmitter:
    """Emits `main(frame)`, and collects what the caller needs to run it."""

    def __init__(self, statements: Sequence[Statement], arena: Arena, pieces: Pieces) -> None:
        self.module, self.arena, self.pieces = pieces.module, arena, pieces
        self.failures: list[Failure] = []
        self.links: list[Link] = []
        self._numbers: dict[Hashable, int] = {}
        self.uses_threads = False
        self.nests: dict[Hashable, Part] = {}  # the function for each signature
        self.spare_slots = 0
        everything = list(descendants(with_procedures(statements)))
        calls = [s for s in everything if isinstance(s, Call)]
        largest = max((call.work for call in calls if _may_use_blas(call)), default=0)
        self.leaves_threads_to_blas = largest > LARGEST_SERIAL_WORK
        is_shared = any(isinstance(s, Tile) and _calls_library(s) for s in everything)
        is_large = largest > SMALLEST_THREADED_WORK
        self.limits_blas = (is_shared or is_large) and not self.leaves_threads_to_blas
        self.inlining = Inlining()
        nests = (s for s in everything if isinstance(s, Nest))
        self.lookalikes = collections.Counter(map(_outline, nests))
        self.procedures = {p: self._define(p.statements) for p in procedures(statements)}
        self._define(statements, "main")

    def _define(self, statements: Sequence[Statement], name: str | None = None) -> Part:
        f = self.module.function(name, "void", ["ptr"]) if name else self.function(["ptr"])
        _FunctionEmitter(self, f, f.parameters[0], integer(0)).emit(statements)
        return self.finished(f)

    def finished(self, f: Function) -> Part:
        f.ret()
        return self.pieces.add(f)

    def link(self, f: Function, link: Link) -> Value:
        """The address of something outside the code."""
        number = self._numbers.setdefault(
            link if isinstance(link, str | Part) else id(link), len(self.links)
        )
        self.links[number : number + 1] = [link]
        return linked(f, number, is_hoisted=isinstance(link, np.ndarray))

    def constant(self, f: Function, data: NDArray) -> Value:
        """Large tables stay where they are, as LLVM would take long to read them."""
        is_small = data.nbytes <= tuning.LARGEST_IN_CODE
        return self.module.constant(data.tobytes()) if is_small else self.link(f, data)

    def function(self, parameters: Sequence[str]) -> Function:
        return self.module.function(f"part{len(self.module.functions)}", "void", parameters)


class _FunctionEmitter:
    """Emits statements into one function, which runs on one worker."""

    def __init__(self, program: ProgramEmitter, f: Function, frame: Value, worker: Value) -> None:
        self.program, self.f, self.frame, self.worker = program, f, frame, worker
        self.counters: dict[Counter, Value] = {}
        self._known: dict[Buffer, Value] = {}  # those that were passed in
        self._homes: dict[Buffer, Value] = {}
        self._blocks: tuple[Block, ...] = ()
        self._loops: tuple[Loop, ...] = ()  # those around that swap buffers
        self.inlines_routines = program.inlining

    def pointer(self, buffer: Buffer) -> Value:
        if buffer in self._known:
            return self._known[buffer]
        return self._swapped(buffer, self._loops)

    def _swapped(self, buffer: Buffer, loops: Sequence[Loop]) -> Value:
        """Where a buffer is inside these loops, which may have it change places with another."""
        if not loops:
            return self._homes.get(buffer) or self._homes.setdefault(buffer, self._home(buffer))
        *outer, loop = loops
        own = self._swapped(buffer, outer)
        for pair in loop.swaps:
            if buffer in pair:
                assert isinstance(loop.control, Counter)
                is_odd = self.f.cast("trunc", self.counters[loop.control], "i1")
                return self.f.select(is_odd, self._swapped(pair[pair[0] is buffer], outer), own)
        return own

    def _home(self, buffer: Buffer) -> Value:
        f = self.f
        if buffer.place is Place.ARGUMENT:
            return self._from_frame(frame.slot(buffer.slot))
        if buffer.place is Place.CONSTANT:
            assert buffer.data is not None
            return self.program.constant(f, buffer.data)
        if buffer.place is Place.STACK:
            return f.alloca(buffer.nbytes, 8)
        base, (shared, private) = self._from_frame(frame.ARENA), self.program.arena
        if buffer.place is Place.PRIVATE:
            base = f.offset(f.offset(base, shared), f.op("mul", self.worker, private))
        return f.offset(base, buffer.offset)

    def _from_frame(self, offset: int) -> Value:
        field = self.f.offset(self.frame, offset)
        return self.f.pure(f"load ptr, {field}, !invariant.load !{{}}", "ptr", 1, field)

    def fail(self, failure: Failure, detail: Value) -> None:
        self.program.failures.append(failure)
        status = self.f.offset(self.frame, frame.ERROR)
        note_failure(self.f, status, integer(len(self.program.failures)), detail)

    def emit(self, statements: Sequence[Statement]) -> None:
        runs = in_functions(statements)
        if len(runs) > 1:
            for run in runs:
                part, closure = self._outlined(lambda inner, _, run=run: inner.emit(run))  # type: ignore[misc]
                self._run(part, closure, integer(0), self.worker)
            return
        for statement in statements:
            getattr(self, f"_{type(statement).__name__.lower()}")(statement)

    def _run(self, link: Link, *arguments: Value) -> None:
        self.f.call(self.program.link(self.f, link), "void", *arguments)

    def _outlined(self, body: Callable[[_FunctionEmitter, Value], None]) -> tuple[Part, Value]:
        """A function of `(closure, chunk, worker)`, and its closure, with the loops' counters."""
        f = self.program.function(["ptr", "i64", "i64"])
        closure, chunk, worker = f.parameters
        received = [f.load("i64", closure, 8 * k) for k, _ in enumerate(self._positions, 1)]
        body(self._inner(f, f.load("ptr", closure), worker, received), chunk)
        return self.program.finished(f), self._packed([self.frame, *self._positions])

    @property
    def _positions(self) -> list[Value]:
        """How far the loops and the tiles around have got."""
        return [*self.counters.values(), *(block.start for block in self._blocks)]

    def _work(self, statements: Sequence[Statement]) -> float:
        """That of one block of the tiles around."""
        return work_of(statements) * math.prod(b.size / b.tile.extent for b in self._blocks)

    def _inner(
        self, f: Function, frame: Value, worker: Value, positions: Sequence[Value]
    ) -> _FunctionEmitter:
        """The emitter of a function that this one calls."""
        inner = _FunctionEmitter(self.program, f, frame, worker)
        inner.counters = dict(zip(self.counters, positions))
        inner._loops = self._loops
        starts = positions[len(self.counters) :]
        inner._blocks = tuple(b._replace(start=x) for b, x in zip(self._blocks, starts))
        return inner

    def _nest(self, nest: Nest) -> None:
        copies = self.program.lookalikes[_outline(nest)]
        runs_once = not (self.f.depth or self.counters or self._blocks)
        if runs_once and nest.shape and copies >= tuning.COPIES_WORTH_A_CALL:
            return self._call_nest(nest)
        # Short functions share out evenly among the threads that compile them.
        is_apart = self.f.size > tuning.SHORTEST_PIECE
        fewest = tuning.WORK_WORTH_A_CALL * (1 if copies > 1 else 8 if is_apart else math.inf)
        if self._work([nest]) > fewest:
            self._call_nest(nest)
        else:
            self._nest_here(nest)

    def _call_nest(self, nest: Nest) -> None:
        """As a function of its buffers, so that equal layers or steps are compiled only once."""
        buffers = [*(nest.uses[0] | nest.uses[1])]
        arguments = [self.frame, self.worker, *map(self.pointer, buffers), *self._positions]
        blocks = [(block.tile.axes.get(nest), block.size) for block in self._blocks]
        key = signature(nest, list(self.counters)), len(arguments), *blocks
        if key not in self.program.nests:
            f = self.program.function([x.type for x in arguments])
            frame, worker, *rest = f.parameters
            inner = self._inner(f, frame, worker, rest[len(buffers) :])
            inner._known = dict(zip(buffers, rest))
            inner._nest_here(nest)
            self.program.nests[key] = self.program.finished(f)
        self._run(self.program.nests[key], *arguments)

    def _nest_here(self, nest: Nest) -> None:
        element_work = work_of([nest]) / max(1, math.prod(nest.shape))

        def watch(loop: builder.Loop, extent: int, step: int, elements: int) -> None:
            if extent * elements * element_work > tuning.LONGEST_UNPOLLED:
                self._poll(self.f.op("udiv", loop.index, step), step * elements * element_work)
                loop.leave = self._has_failed()

        emit_nest(self, nest, self._blocks, watch)

    def _has_failed(self) -> Value:
        return self.f.op("icmp ne", frame.read_error(self.f, self.frame), 0)

    def _poll(self, count: Value, body_work: float) -> None:
        """Now and then, let Python see a Ctrl-C."""
        f, period = (
            self.f,
            1 << int(math.log2(max(1, tuning.WORK_BETWEEN_POLLS / (body_work + 10)))),
        )
        is_due = f.op("icmp eq", f.op("and", count, period - 1), period - 1)
        with f.when(is_due, likely=False):
            self._run("poll", self.frame, self.worker)

    def _loop(self, loop: Loop) -> None:
        f, body_work = self.f, self._work(loop.body)
        self.emit(loop.before)
        if isinstance(loop.control, Counter):
            with f.loop(loop.control.extent) as counted:
                self.counters[loop.control], around = counted.index, self._loops
                self._loops += (loop,) * bool(loop.swaps)
                self.emit(loop.body)
                self._loops = around
                if (body_work + 10) * loop.trips > tuning.WORK_BETWEEN_POLLS:
                    self._poll(counted.index, body_work)
                    counted.leave = self._has_failed()
            del self.counters[loop.control]
        else:
            count = f.variable(integer(0))
            with f.forever() as leave_if:
                flag = f.load("i8", self.pointer(loop.control))
                leave_if(f.op("or", f.op("icmp eq", flag, 0), self._has_failed()))
                self.emit(loop.body)
                trips = f.load("i64", count)
                f.store(f.op("add", trips, 1), count)
                self._poll(trips, body_work)
        self.emit(loop.after)

    def _branch(self, branch: Branch) -> None:
        index = self.f.load("i64", self.pointer(branch.index))
        for k, block in enumerate(branch.blocks):
            with self.f.when(self.f.op("icmp eq", index, k)):
                self.emit(block)

    def _call(self, call: Call) -> None:
        f, here = self.f, Iteration(self, Nest((), []), {}, Lanes(), self.f.depth)
        pointers = [
            here.address(x) if isinstance(x, Access) else f.module.constant(fortran.as_bytes(x))
            for x in call.arguments
        ]
        with f.when(f.op("icmp eq", frame.read_error(f, self.frame), 0)):
            if isinstance(call.callee, str):
                return self._run(call.callee, *pointers)
            if isinstance(call.callee, Procedure):
                return self._procedure(call.callee, pointers)
            types = tuple(x.buffer.type for x in call.arguments)
            callback = self.program.link(f, Callback(call.callee, types, len(call.written)))
            self._run("call_python", self.frame, callback, self._packed(pointers))

    def _procedure(self, procedure: Procedure, pointers: Sequence[Value]) -> None:
        for slot, pointer in enumerate(pointers, procedure.first_slot):
            self.f.store(pointer, self.frame, frame.slot(slot))
        self.program.spare_slots = max(self.program.spare_slots, len(pointers))
        self._run(self.program.procedures[procedure], self.frame)

    def _packed(self, values: Sequence[Value]) -> Value:
        words = self.f.alloca(8 * len(values), 8)
        for k, value in enumerate(values):
            self.f.store(value, words, 8 * k)
        return words

    def _tile(self, tile: Tile) -> None:
        if self._blocks:  # the job of the outermost tile has dealt out this one's chunks too
            return self._chunk(tile)
        f, counters = self.f, tile.chunks()
        chunks = math.prod(counter.extent for counter in counters)
        part, closure = self._outlined(lambda inner, task: inner._task(tile, task))
        if chunks == 1 or (self.program.leaves_threads_to_blas and _calls_library(tile)):
            with f.loop(chunks) as loop:
                self._run(part, closure, loop.index, integer(0))
            return
        self.program.uses_threads = True
        sizes = integer(chunks), integer(min(int(work_of([tile])), 1 << 62))
        self._run("parallel", self.program.link(f, part), closure, *sizes)

    def _task(self, tile: Tile, number: Value) -> None:
        """One chunk of a tile, and of each inside it."""
        for counter in reversed(dealing_order(tile)):
            self.counters[counter] = self.f.op("urem", number, counter.extent)
            number = self.f.op("udiv", number, counter.extent)
        self._chunk(tile)

    def _chunk(self, tile: Tile) -> None:
        f, around, work = self.f, self._blocks, self._work([tile])
        self.emit(tile.before)
        for block in blocks_of(f, tile, self.counters.get(tile.chunk, integer(0))):
            self._blocks = (*around, block)
            self.counters |= {tile.start: block.start} if tile.start else {}
            if work <= tuning.LONGEST_UNPOLLED:
                self.emit(tile.body)
                continue
            with f.when(f.op("icmp eq", frame.read_error(f, self.frame), 0)):
                self.emit(tile.body)
                self._poll(f.op("udiv", block.start, tile.block), work * tile.block / tile.extent)
        self._blocks = around
