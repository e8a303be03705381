"""Combining a value into memory that other threads update too."""

from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.combining import combined
from funcarr.compiler.ir.buffers import Store

_OPERATIONS = {
    ("sum", "f"): "fadd", ("sum", "i"): "add", ("sum", "u"): "add",
    ("max", "i"): "max", ("max", "u"): "umax", ("min", "i"): "min", ("min", "u"): "umin",
}  # fmt: skip
_LARGE_TERM = (127 - 100) << 23  # 2**-100: a sum with it is 0 or normal, and absorbs a subnormal


def update_atomically(f: Function, store: Store, pointer: Value, x: Value) -> None:
    assert store.combine
    name, dtype = store.combine.name, store.value.dtype
    operation = _OPERATIONS.get((name, dtype.kind))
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
    # Zeros are common, and change nothing in a sum that started from +0.
    is_small = f.op("icmp ult", f.op("sub", size, int(store.fresh)), _LARGE_TERM - store.fresh)
    with f.when(is_small, likely=False):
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
