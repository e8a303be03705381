"""Tiles as NVPTX kernels."""

from collections.abc import Sequence
from itertools import groupby
from math import ceil, prod
from typing import NamedTuple

from funcarr.backends.cuda import ptx, tuning
from funcarr.backends.cuda.distribution import Distribution
from funcarr.backends.cuda.nests import emit_nest
from funcarr.backends.cuda.target import has_checks, nests_in
from funcarr.backends.cuda.teams import WARP, Span, Team, shared_memory, special_register
from funcarr.backends.llvm.builder import Module, Value, integer
from funcarr.backends.llvm.iteration import Inlining, note_failure
from funcarr.backends.llvm.positions import Block, blocks_of, loops_of
from funcarr.backends.llvm.strides import power_of_two
from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.ir.loops import Branch, Loop, Nest, Statement, Tile
from funcarr.compiler.passes.memory import Arena
from funcarr.core.keys import computed_once
from funcarr.primitives.checks import Failure
from funcarr.scalar.affine import Counter

# The frame is a table of addresses on the device, so that one graph serves any arguments.
STATUS, ARENA, FIRST_SLOT = 0, 1, 2


class Launch(NamedTuple):
    """A kernel, whose arguments are the frame and the values of the host's loop counters."""

    name: str
    blocks: int
    threads: int
    counters: tuple[Counter, ...]


class Kernels:
    """The module of one program."""

    def __init__(self, arena: Arena) -> None:
        self.module, self.inlining = Module(ptx.HEADER), Inlining()
        self.failures: list[Failure] = []
        # The arena starts with what all kernels use, and grows by the temporaries of their blocks.
        self.common_bytes = self.arena_bytes = arena.shared

    def add(self, tile: Tile, span: Span, counters: Sequence[Counter]) -> Launch:
        """Write a tile's kernel, which runs inside the host's loops over `counters`."""
        blocks, threads = _geometry(tile, span)
        launch = Launch(f"kernel{len(self.module.functions)}", blocks, threads, tuple(counters))
        _KernelEmitter(self, tile, span, launch).emit()
        return launch


def _geometry(tile: Tile, span: Span) -> tuple[int, int]:
    """How many blocks to launch, and how many threads each has."""
    if span is Span.THREAD:
        threads = min(tuning.THREADS // 2, max(WARP, power_of_two(tile.extent // 128)))
        return ceil(tile.extent / threads), threads
    block = Block(tile, integer(0), tile.block)
    nests = [(nest, loops_of(nest, block)[0]) for nest in nests_in(tile.body)]
    if span is Span.GRID:
        nest, extents = nests[0]
        wanted = Distribution(
            nest, extents, span, tuning.THREADS * tuning.MOST_REDUCING_BLOCKS
        ).threads_wanted
        most = (
            tuning.MOST_REDUCING_BLOCKS
            if any(s.combine for s in nest.stores)
            else tuning.MOST_GRID_BLOCKS
        )
        return min(ceil(wanted / tuning.THREADS), most), tuning.THREADS
    largest = max((prod(extents.values()) for _, extents in nests), default=1)
    most = tuning.MOST_THREADS if tile.chunk.extent < 64 else tuning.THREADS
    return tile.chunk.extent, min(most, max(WARP, power_of_two(ceil(largest / 4))))


class _KernelEmitter:
    """Writes one kernel, and is the `Surroundings` of its nests."""

    def __init__(self, kernels: Kernels, tile: Tile, span: Span, launch: Launch) -> None:
        self.kernels, self.tile, self.span, self.launch = kernels, tile, span, launch
        parameters = ["i64"] * (1 + len(launch.counters))
        self.f = f = kernels.module.function(launch.name, "void", parameters, "ptx_kernel")
        f.attributes = f'"nvvm.maxntid"="{launch.threads}"'
        self.counters = dict(zip(launch.counters, f.parameters[1:]))
        self.inlines_routines = kernels.inlining
        self._block: Block | None = None
        self._pointers: dict[Buffer, Value] = {}
        thread, block = special_register(f, "tid"), special_register(f, "ctaid")
        in_grid = f.op("add", f.op("mul", block, launch.threads), thread)
        self.chunk, self.team = {
            Span.THREAD: (in_grid, Team.alone(f)),
            Span.BLOCK: (block, Team(f, span, thread, launch.threads)),
            Span.GRID: (integer(0), Team(f, span, in_grid, launch.blocks * launch.threads)),
        }[span]
        statements = [*tile.before, *tile.body]
        self._of_team = self._used_together(statements) if span is Span.BLOCK else set()

    def emit(self) -> None:
        f, tile = self.f, self.tile
        self.counters[tile.chunk] = self.chunk
        with f.when(f.op("icmp slt", self.chunk, tile.chunk.extent)):
            self._statements(tile.before, self.team)
            for block in blocks_of(f, tile, self.chunk):
                self._block = block
                self._statements(tile.body, self.team)
        f.ret()

    def _is_serial(self, statement: Statement) -> bool:
        """Whether there is work for only one thread."""
        whole = Block(self.tile, integer(0), self.tile.block)
        return all(prod(loops_of(nest, whole)[0].values()) == 1 for nest in nests_in([statement]))

    def _used_together(self, statements: Sequence[Statement]) -> set[Buffer]:
        """The buffers that more threads than the first use."""
        buffers: set[Buffer] = set()
        for statement in statements:
            if not self._is_serial(statement):
                buffers.update(*statement.own_uses(), *map(self._used_together, statement.blocks))
        return buffers

    def _from_frame(self, word: int) -> Value:
        f, space = self.f, "ptr addrspace(1)"
        field = f.pure(f"inttoptr {f.op('add', f.parameters[0], 8 * word)} to {space}", space, 1)
        address = f.pure(f"load {space}, {field}, !invariant.load !{{}}", space, 1)
        return f.cast("addrspacecast", address, "ptr")

    def pointer(self, buffer: Buffer) -> Value:
        f = self.f
        if buffer.place is Place.ARGUMENT:
            return self._from_frame(FIRST_SLOT + buffer.slot)
        if buffer.place is Place.CONSTANT:
            assert buffer.data is not None
            return f.module.constant(buffer.data.tobytes())
        if buffer.place is Place.SHARED:
            return f.offset(self._from_frame(ARENA), buffer.offset)
        if buffer.place is Place.PRIVATE and self.span is Span.BLOCK:
            return f.offset(self._block_memory, buffer.offset)
        if buffer not in self._pointers:
            is_shared = buffer in self._of_team
            self._pointers[buffer] = (
                shared_memory(f, buffer.nbytes) if is_shared else f.alloca(buffer.nbytes, 16)
            )
        return self._pointers[buffer]

    @computed_once
    def _block_memory(self) -> Value:
        """Shared memory for the block's temporaries if they fit, or else a part of the arena."""
        f, kernels = self.f, self.kernels
        size = max(b.offset + b.nbytes for b in self.tile.private if b.place is Place.PRIVATE)
        on_stack = sum(b.nbytes + 16 for b in self._of_team if b.place is Place.STACK)
        if size + on_stack <= tuning.SHARED_BYTES * 5 // 4:
            return shared_memory(f, size)
        size += -size % 64
        end = kernels.common_bytes + size * self.launch.blocks
        kernels.arena_bytes = max(kernels.arena_bytes, end)
        start = f.offset(self._from_frame(ARENA), kernels.common_bytes)
        return f.offset(start, f.op("mul", self.chunk, size))

    def fail(self, failure: Failure, detail: Value) -> None:
        self.kernels.failures.append(failure)
        note_failure(self.f, self._from_frame(STATUS), integer(len(self.kernels.failures)), detail)

    def _statements(self, statements: Sequence[Statement], team: Team) -> None:
        """Each statement is finished, and seen by the whole team, before the next starts."""
        in_block = team.span is Span.BLOCK
        for is_serial, run in groupby(statements, lambda s: in_block and self._is_serial(s)):
            if is_serial:
                with team.first():
                    self._statements(list(run), Team.alone(self.f))
                team.barrier()
            else:
                for statement in run:
                    self._statement(statement, team)

    def _statement(self, statement: Statement, team: Team) -> None:
        if isinstance(statement, Nest):
            extents, origin = loops_of(statement, *filter(None, [self._block]))
            emit_nest(self, team, statement, extents, origin, self.tile.block)
            team.barrier()
        elif isinstance(statement, Loop):
            self._loop(statement, team)
        else:
            assert isinstance(statement, Branch)
            self._branch(statement, team)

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
                if self.kernels.failures or any(map(has_checks, nests_in([loop]))):
                    self._stop_on_failure(loop.control, team)
                leave_if(f.op("icmp eq", self._agreed("i8", loop.control, team), 0))
                self._statements(loop.body, team)
        self._statements(loop.after, team)

    def _stop_on_failure(self, flag: Buffer, team: Team) -> None:
        """After a failed check the values mean nothing, and the loop might never end."""
        f = self.f
        with team.first():
            address = self._from_frame(STATUS)
            status = f.here(f"load atomic i64, {address} monotonic, align 8", "i64")
            with f.when(f.op("icmp ne", status, 0)):
                f.store(integer(0, "i8"), self.pointer(flag))
        team.barrier()

    def _branch(self, branch: Branch, team: Team) -> None:
        index = self._agreed("i64", branch.index, team)
        for k, block in enumerate(branch.blocks):
            with self.f.when(self.f.op("icmp eq", index, k)):
                self._statements(block, team)
