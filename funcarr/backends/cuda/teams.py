"""The threads that run a nest together: one alone, one block, or the blocks of a grid."""

import enum
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from funcarr.backends.cuda import tuning
from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.combining import combined
from funcarr.compiler.ir.buffers import Store

WARP = 32
_BITS = {"float": 32, "double": 64}


class Span(enum.Enum):
    """Which threads make a team."""

    THREAD = enum.auto()
    BLOCK = enum.auto()
    GRID = enum.auto()


def special_register(f: Function, name: str) -> Value:
    text = f.call_text(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32", [])
    return f.cast("zext", f.pure(text, "i32", 1), "i64")


class SharedMemory:
    """A kernel's regions of the memory that each block has to itself."""

    def __init__(self, f: Function) -> None:
        self._f = f
        self._sizes: dict[str, int] = {}

    def region(self, purpose: str, size: int) -> Value:
        """The one region for this purpose, which grows to the most that is asked of it."""
        name = f"{self._f.name}.{purpose}"
        size = self._sizes[name] = max(size, self._sizes.get(name, 0))
        self._f.module.definitions[name] = (
            f"@{name} = internal addrspace(3) global [{size} x i8] undef, align 16"
        )
        return Value(f"addrspacecast (ptr addrspace(3) @{name} to ptr)", "ptr")


class Team:
    """A block's `size` threads, of which this one is `rank`. In a grid, the block is `part`."""

    def __init__(
        self, f: Function, span: Span, rank: Value, size: int, part: Value, shared: SharedMemory
    ) -> None:
        self.f, self.span, self.rank, self.size = f, span, rank, size
        self.part, self.shared = part, shared

    def alone(self) -> "Team":
        return Team(self.f, Span.THREAD, integer(0), 1, integer(0), self.shared)

    def barrier(self) -> None:
        if self.span is not Span.THREAD:
            self.f.call("llvm.nvvm.barrier0", "void")

    @contextmanager
    def first(self, rank: Value | None = None) -> Iterator[None]:
        """Code for the first thread only."""
        with self.f.when(self.f.op("icmp eq", rank or self.rank, 0)):
            yield

    def totals(
        self, parts: Sequence[tuple[Store, Value]], group: int, stride: int = 1
    ) -> Iterator[tuple[int, Value]]:
        """Combine each value over groups of threads whose ranks are `stride` apart.

        The totals come numbered, inside code that only the first of each group runs.
        """
        f, near = self.f, min(group, max(1, WARP // stride))
        member = f.op("urem", f.op("udiv", self.rank, stride), group)
        values = [self._within_warp(store, x, near, stride) for store, x in parts]
        if near == group:
            with self.first(member):
                yield from enumerate(values)
            return
        row = f.op("mul", f.op("udiv", self.rank, near * stride), stride)
        slot, slots = f.op("add", row, f.op("urem", self.rank, stride)), self.size // near
        at_once = min(len(values), tuning.EXCHANGE_BYTES // (8 * slots))
        own = f.offset(self.shared.region("exchange", 8 * slots * at_once), slot, "i64")
        for start in range(0, len(values), at_once):
            offsets = dict(zip(range(start, len(values)), range(0, 8 * slots * at_once, 8 * slots)))
            with self.first(f.op("urem", member, near)):
                for k, offset in offsets.items():
                    f.store(values[k], own, offset)
            self.barrier()
            with self.first(member):
                for k, offset in offsets.items():
                    others = range(offset, offset + 8 * stride * group // near, 8 * stride)
                    found = [f.load(values[k].element, own, other) for other in others]
                    yield k, functools.reduce(functools.partial(_combined, f, parts[k][0]), found)
            self.barrier()

    def _within_warp(self, store: Store, x: Value, count: int, stride: int) -> Value:
        while count := count // 2:
            x = _combined(self.f, store, x, self._shuffled(x, count * stride))
        return x

    def _shuffled(self, x: Value, distance: int) -> Value:
        """The value of the thread whose rank differs in one bit. Shuffles move 32 bits."""
        f, bits = self.f, _BITS.get(x.element) or int(x.element[1:])
        raw = f.cast("bitcast", x, f"i{bits}") if x.element in _BITS else x

        def moved(word: Value) -> Value:
            lanes = integer(distance, "i32"), integer(WARP - 1, "i32")
            return f.call("llvm.nvvm.shfl.sync.bfly.i32", "i32", integer(-1, "i32"), word, *lanes)

        if bits == 64:
            low, high = (
                f.cast("zext", moved(f.cast("trunc", half, "i32")), "i64")
                for half in (raw, f.op("lshr", raw, 32))
            )
            raw = f.op("or", low, f.op("shl", high, 32))
        elif bits == 32:
            raw = moved(raw)
        else:
            raw = f.cast("trunc", moved(f.cast("zext", raw, "i32")), raw.element)
        return f.cast("bitcast", raw, x.element) if x.element in _BITS else raw


def _combined(f: Function, store: Store, x: Value, y: Value) -> Value:
    assert store.combine
    return combined(f, store.combine, store.value.dtype, x, y)
