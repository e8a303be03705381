"""Parts as NVPTX kernels."""

from collections.abc import Sequence
from itertools import groupby
from math import prod
from typing import NamedTuple

from funcarr.backends.cuda import ptx, tuning
from funcarr.backends.cuda.costs import nests_in
from funcarr.backends.cuda.nests import emit_nest
from funcarr.backends.cuda.parts import Part, whole_blocks
from funcarr.backends.cuda.product_kernel import emit_product
from funcarr.backends.cuda.teams import SharedMemory, Span, Team, special_register
from funcarr.backends.llvm.builder import Function, Module, Value, integer
from funcarr.backends.llvm.iteration import Inlining, note_failure
from funcarr.backends.llvm.positions import Block, blocks_of, loops_of
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Branch, Loop, Nest, Statement, Tile, may_fail
from funcarr.compiler.passes.memory import Arena
from funcarr.core.keys import computed_once
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Axis, Counter

# The frame is a table of addresses on the device, so that one graph serves any arguments.
STATUS, ALARM, ARENA, FIRST_SLOT = range(4)
# CUDA sets a thread's stack aside for as many threads as the card can hold, however few run.
_LARGEST_ON_STACK = 512


class Launch(NamedTuple):
    """A kernel, whose arguments are the frame and the values of the host's loop counters."""

    name: str
    blocks: int
    threads: int
    counters: tuple[Counter, ...]


class Kernels:
    """The module of one program. With `overlaps`, a kernel starts before the last one has ended."""

    def __init__(self, arena: Arena, overlaps: bool) -> None:
        self.module, self.inlining, self.overlaps = Module(ptx.HEADER), Inlining(), overlaps
        self.failures: list[Failure] = []
        # The arena starts with what all kernels use, and grows by the temporaries of their blocks.
        self._common_bytes = self._taken_bytes = self.arena_bytes = arena.shared

    def add(self, parts: Sequence[Part], counters: Sequence[Counter]) -> Launch:
        """Write a kernel, which runs inside the host's loops over `counters`."""
        name, threads = f"kernel{len(self.module.functions)}", max(p.threads for p in parts)
        f = self.module.function(name, "void", ["i64"] * (1 + len(counters)), "ptx_kernel")
        f.attributes = f'"nvvm.maxntid"="{threads}"'
        if any(
            part.product or (part.fills_card and part.span is not Span.THREAD) for part in parts
        ):
            f.attributes += f' "nvvm.minctasm"="{min(16, tuning.RESIDENT_THREADS // threads)}"'
        shared, start, self._taken_bytes = SharedMemory(f), 0, self._common_bytes
        for part in sorted(
            parts, key=lambda part: part.teams
        ):  # those with few blocks take longest
            block, blocks = f.op("sub", special_register(f, "ctaid"), start), part.blocks(threads)
            with f.when(f.op("icmp ult", block, blocks)):
                # Pinned to this scope, what one part works out costs the others nothing.
                rank, block = (
                    x._replace(depth=f.depth) for x in (special_register(f, "tid"), block)
                )
                team = Team(f, part.span, rank, threads, block, shared)
                _PartEmitter(self, f, part, team, counters).emit()
            start += blocks
        f.ret()
        return Launch(name, start, threads, tuple(counters))

    def take_from_arena(self, size: int) -> int:
        """The offset of bytes that are the current kernel's alone."""
        start, self._taken_bytes = self._taken_bytes, self._taken_bytes + size
        self.arena_bytes = max(self.arena_bytes, self._taken_bytes)
        return start


class _PartEmitter:
    """Writes one part, and is the `Surroundings` of its nests."""

    def __init__(
        self, kernels: Kernels, f: Function, part: Part, team: Team, counters: Sequence[Counter]
    ) -> None:
        self.kernels, self.f, self.part, self.team = kernels, f, part, team
        self._frame, *values = (x._replace(depth=f.depth) for x in f.parameters)
        self.counters, self.inlines_routines = dict(zip(counters, values)), kernels.inlining
        self._blocks: list[Block] = []
        self._whole = whole_blocks(part.tile)
        self._on_stack: dict[Buffer, Value] = {}
        self._of_team = self._used_together([part.tile]) if part.span is Span.BLOCK else {}
        self._chunk = team.part
        if part.span is Span.THREAD:
            self._chunk = f.op("add", f.op("mul", team.part, team.size), team.rank)

    def emit(self) -> None:
        f, part, chunk = self.f, self.part, self._chunk
        team = self.team.alone() if part.span is Span.THREAD else self.team
        with f.when(f.op("icmp ult", chunk, part.teams)):
            # The frame was read outside this scope, while the kernel before still ran.
            if self.kernels.overlaps:
                f.do(ptx.WAIT_FOR_PREVIOUS)
            if part.product:
                (nest,) = nests_in(part.tile.body)
                emit_product(self, team, nest, *part.product, part.tile.chunk)
                return
            for tile, *_ in reversed(self._whole):
                self.counters[tile.chunk] = f.op("urem", chunk, tile.chunk.extent)
                chunk = f.op("udiv", chunk, tile.chunk.extent)
            self._tile(part.tile, team)

    def _is_serial(self, statement: Statement) -> bool:
        """Whether there is work for only one thread."""
        nests = nests_in([statement])
        return all(prod(loops_of(nest, *self._whole)[0].values()) == 1 for nest in nests)

    def _used_together(self, statements: Sequence[Statement]) -> dict[Buffer, None]:
        """The buffers that more threads than the first use."""
        buffers: dict[Buffer, None] = {}
        for statement in statements:
            if not self._is_serial(statement):
                for used in (*statement.own_uses(), *map(self._used_together, statement.blocks)):
                    buffers |= dict.fromkeys(used)
        return buffers

    def _from_frame(self, word: int) -> Value:
        f, space = self.f, "ptr addrspace(1)"
        place = f.op("add", self._frame, 8 * word)
        field = f.pure(f"inttoptr {place} to {space}", space, 1, place)
        address = f.pure(f"load {space}, {field}, !invariant.load !{{}}", space, 1, field)
        return f.cast("addrspacecast", address, "ptr")

    def pointer(self, buffer: Buffer) -> Value:
        f = self.f
        if buffer.place is Place.ARGUMENT:
            return self._from_frame(FIRST_SLOT + buffer.slot)
        if buffer.place is Place.CONSTANT:
            assert buffer.data is not None
            return f.module.constant(buffer.data.tobytes())._replace(depth=self._frame.depth)
        if buffer.place is Place.SHARED:
            return f.offset(self._from_frame(ARENA), buffer.offset)
        if buffer in self._offsets:
            return f.offset(self._team_memory, self._offsets[buffer])
        if buffer not in self._on_stack:
            self._on_stack[buffer] = f.alloca(buffer.nbytes, 16)._replace(depth=self._frame.depth)
        return self._on_stack[buffer]

    @computed_once
    def _offsets(self) -> dict[Buffer, int]:
        """Of the team's temporaries, but those that one thread can keep to itself."""
        offsets = {b: b.offset for b in self.part.tile.private if b.place is Place.PRIVATE}
        if self.part.span is Span.THREAD:
            return {b: offset for b, offset in offsets.items() if b.nbytes > _LARGEST_ON_STACK}
        end = max((b.offset + b.nbytes for b in offsets), default=0)
        for buffer in self._of_team:
            if buffer.place is Place.STACK:
                offsets[buffer] = end + -end % 16
                end = offsets[buffer] + buffer.nbytes
        return offsets

    @computed_once
    def _team_memory(self) -> Value:
        """Shared memory for a block's temporaries if they fit, or else a part of the arena."""
        f, size = self.f, max(offset + b.nbytes for b, offset in self._offsets.items())
        if self.part.span is Span.BLOCK and size <= tuning.SHARED_BYTES * 5 // 4:
            return self.team.shared.region("block", size)._replace(depth=self._frame.depth)
        size += -size % 64
        start = self.kernels.take_from_arena(size * self.part.teams)
        return f.offset(f.offset(self._from_frame(ARENA), start), f.op("mul", self._chunk, size))

    def _has_failed(self) -> Value:
        status = self.f.here(
            f"load atomic i64, {self._from_frame(STATUS)} monotonic, align 8", "i64"
        )
        return self.f.op("icmp ne", status, 0)

    def fail(self, failure: Failure, detail: Value) -> None:
        """The alarm is in the host's memory, which so learns for nothing that all is well."""
        f, failures = self.f, self.kernels.failures
        failures.append(failure)
        with f.when(f.negated(self._has_failed())):
            note_failure(f, self._from_frame(STATUS), integer(len(failures)), detail)
            f.do(f"store atomic i64 1, {self._from_frame(ALARM)} monotonic, align 8")

    def _statements(self, statements: Sequence[Statement], team: Team) -> None:
        """Each statement is finished, and seen by the whole team, before the next starts."""
        in_block = team.span is Span.BLOCK
        for is_serial, run in groupby(statements, lambda s: in_block and self._is_serial(s)):
            if is_serial:
                with team.first():
                    self._statements(list(run), team.alone())
                team.barrier()
            else:
                for statement in run:
                    self._statement(statement, team)

    def _statement(self, statement: Statement, team: Team) -> None:
        if isinstance(statement, Nest):
            tiles = (block.tile for block in self._blocks if statement in block.tile.axes)
            tiled = {Axis(tile.axes[statement], tile.extent): tile.block for tile in tiles}
            emit_nest(self, team, statement, *loops_of(statement, *self._blocks), tiled)
            if team.span is Span.BLOCK:
                team.barrier()
        elif isinstance(statement, Tile):
            self._tile(statement, team)
        elif isinstance(statement, Loop):
            self._loop(statement, team)
        else:
            assert isinstance(statement, Branch)
            self._branch(statement, team)

    def _tile(self, tile: Tile, team: Team) -> None:
        self._statements(tile.before, team)
        for block in blocks_of(self.f, tile, self.counters[tile.chunk]):
            self._blocks.append(block)
            self._statements(tile.body, team)
            self._blocks.pop()

    def _agreed(self, element: str, buffer: Buffer, team: Team) -> Value:
        """A scalar that every thread reads before any can change it."""
        value = self.f.load(element, self.pointer(buffer))
        team.barrier()
        return value

    def _loop(self, loop: Loop, team: Team) -> None:
        f = self.f
        self._statements(loop.before, team)
        if isinstance(loop.control, Counter):
            with f.loop(loop.control.extent) as counted:
                self.counters[loop.control] = counted.index
                self._statements(loop.body, team)
        else:
            with f.forever() as leave_if:
                if self.kernels.failures or may_fail(loop):
                    # After a failed check the values mean nothing, and the loop might never end.
                    with team.first(), f.when(self._has_failed()):
                        f.store(integer(0, "i8"), self.pointer(loop.control))
                    team.barrier()
                leave_if(f.op("icmp eq", self._agreed("i8", loop.control, team), 0))
                self._statements(loop.body, team)
        self._statements(loop.after, team)

    def _branch(self, branch: Branch, team: Team) -> None:
        index = self._agreed("i64", branch.index, team)
        for k, block in enumerate(branch.blocks):
            with self.f.when(self.f.op("icmp eq", index, k)):
                self._statements(block, team)
