"""The threads that run a nest together: one alone, one block, or the whole grid."""

import enum
from collections.abc import Iterator
from contextlib import contextmanager

from funcarr.backends.llvm.builder import Function, Value, integer
from funcarr.backends.llvm.combining import combined
from funcarr.compiler.ir.buffers import Store

WARP = 32
_BITS = {"float": 32, "double": 64}
_ATOMIC_OPERATIONS = {
    ("sum", "f"): "fadd", ("sum", "i"): "add", ("sum", "u"): "add",
    ("max", "i"): "max", ("max", "u"): "umax", ("min", "i"): "min", ("min", "u"): "umin",
}  # fmt: skip
_LARGE_TERM = (127 - 100) << 23  # 2**-100: a sum with it is 0 or normal, and absorbs a subnormal


class Span(enum.Enum):
    """Which threads make a team."""

    THREAD = enum.auto()
    BLOCK = enum.auto()
    GRID = enum.auto()


def special_register(f: Function, name: str) -> Value:
    text = f.call_text(f"llvm.nvvm.read.ptx.sreg.{name}.x", "i32", [])
    return f.cast("zext", f.pure(text, "i32", 1), "i64")


def shared_memory(f: Function, size: int) -> Value:
    """A pointer to new memory, of which each block has its own."""
    name = f"shared{len(f.module.definitions)}"
    f.module.definitions[name] = (
        f"@{name} = internal addrspace(3) global [{size} x i8] undef, align 16"
    )
    return Value(f"addrspacecast (ptr addrspace(3) @{name} to ptr)", "ptr")


class Team:
    """`size` threads, of which this one is `rank`. Only a block can wait for its members."""

    def __init__(self, f: Function, span: Span, rank: Value, size: int) -> None:
        self.f, self.span, self.rank, self.size = f, span, rank, size
        self._exchange: Value | None = None

    @staticmethod
    def alone(f: Function) -> "Team":
        return Team(f, Span.THREAD, integer(0), 1)

    def barrier(self) -> None:
        if self.span is Span.BLOCK:
            self.f.call("llvm.nvvm.barrier0", "void")

    @contextmanager
    def first(self, rank: Value | None = None) -> Iterator[None]:
        """Code for the first thread only."""
        with self.f.when(self.f.op("icmp eq", rank or self.rank, 0)):
            yield

    def reduce(self, store: Store, x: Value, group: int) -> Value:
        """Combine a value over each run of `group` threads. The first of each gets the result."""
        assert store.combine
        f, monoid, dtype = self.f, store.combine, store.value.dtype
        distance = min(group, WARP) // 2
        while distance:
            x, distance = combined(f, monoid, dtype, x, self._shuffled(x, distance)), distance // 2
        if group <= WARP:
            return x
        self._exchange = exchange = self._exchange or shared_memory(f, 8 * WARP)
        lane, warps = f.op("urem", self.rank, WARP), group // WARP
        with self.first(lane):
            f.store(x, f.offset(exchange, f.op("udiv", self.rank, WARP), "i64"))
        self.barrier()
        x = f.load(x.element, f.offset(exchange, f.op("urem", lane, warps), "i64"))
        self.barrier()
        return self.reduce(store, x, warps)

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


def update_atomically(f: Function, store: Store, pointer: Value, x: Value) -> None:
    """Combine `x` into memory that other threads update too."""
    assert store.combine
    name, dtype = store.combine.name, store.value.dtype
    operation = _ATOMIC_OPERATIONS.get((name, dtype.kind))
    if operation is None:
        return _swap_in(f, store, pointer, x)
    update = f"atomicrmw {operation} {pointer}, {x} monotonic"
    if x.element != "float":
        f.here(update, x.element)
        return
    # The instruction for float32 flushes subnormals. Beside a large term, none would have counted.
    size = f.op("and", f.cast("bitcast", x, "i32"), 0x7FFFFFFF)
    with f.when(f.op("icmp uge", size, _LARGE_TERM)):
        f.here(update, x.element)
    with f.when(f.op("icmp ult", size, _LARGE_TERM)):
        _swap_in(f, store, pointer, x)


def _swap_in(f: Function, store: Store, pointer: Value, x: Value) -> None:
    """Any update, as a loop of compare and swap. One that changes nothing writes nothing."""
    assert store.combine
    dtype, bits = store.value.dtype, f"i{8 * store.value.dtype.itemsize}"
    to_bits, from_bits = ("zext", "trunc") if dtype.kind == "b" else ("bitcast", "bitcast")
    with f.forever() as leave_if:
        old = f.here(f"load atomic {bits}, {pointer} monotonic, align {dtype.itemsize}", bits)
        updated = combined(f, store.combine, dtype, f.cast(from_bits, old, x.element), x)
        new = f.cast(to_bits, updated, bits)
        leave_if(f.op("icmp eq", new, old))
        outcome = f.here(f"cmpxchg {pointer}, {old}, {new} monotonic monotonic", f"{{{bits}, i1}}")
        leave_if(f.here(f"extractvalue {outcome}, 1", "i1"))
