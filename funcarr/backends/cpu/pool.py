"""Reusing the memory of arenas and of large results, since fresh pages are slow to touch.

The pool is a list of byte arrays. One that only the list refers to is free, so nothing has to be
given back.
"""

import sys

import numpy as np

from funcarr.backends.cpu import python_api as python
from funcarr.backends.llvm.builder import Function, Module, Value, integer
from funcarr.core.array import Array
from funcarr.core.types import NDArray

SMALLEST_POOLED_RESULT = 8 << 10
_ALIGNMENT = 64
_MOST_BYTES, _MOST_BLOCKS = 256 << 20, 192

_blocks: list[NDArray] = []


def clear() -> None:
    """Let go of every block. One that is in use lives on until it is not."""
    _blocks.clear()


def _allocate(size: int) -> NDArray:
    total = size + sum(block.size for block in _blocks[:])
    while size <= _MOST_BYTES and _blocks and (total > _MOST_BYTES or len(_blocks) >= _MOST_BLOCKS):
        total -= sum(block.size for block in _blocks[:1])
        del _blocks[:1]
    try:
        block = np.empty(size, np.uint8)
    except MemoryError:
        clear()
        block = np.empty(size, np.uint8)
    if size <= _MOST_BYTES:
        _blocks.append(block)
    return block


def is_unshared(x: Array) -> bool:
    """Whether no view, export or other array can see the memory of `x`."""
    # Each count includes the reference that `getrefcount` itself is given.
    if sys.getrefcount(x.buffer) > 2:
        return False
    if x.buffer.base is None:
        return True
    is_pooled = any(block is x.buffer.base for block in _blocks)
    owns = isinstance(x.buffer.base, np.ndarray) and x.buffer.base.flags.owndata
    return owns and sys.getrefcount(x.buffer.base) == 2 + is_pooled


def define(module: Module) -> None:
    """Add `take(bytes)`, which gives a reference to a block, or null with an exception set."""
    f = module.function("take", "ptr", ["i64"], "internal")
    size, blocks = f.op("add", f.parameters[0], _ALIGNMENT), python.pointer_to(_blocks)
    count = python.call(f, "PyList_Size", "i64", blocks)
    with f.each(count) as k:
        block = python.call(
            f, "PyList_GetItem", "ptr", blocks, f.op("sub", f.op("sub", count, 1), k)
        )
        is_free = f.op("icmp eq", f.load("i32", block, python.REFERENCE_COUNT), 1)
        fits = f.op("icmp eq", f.load("i64", f.load("ptr", block, python.DIMENSIONS)), size)
        with f.when(f.op("and", is_free, fits)):
            python.retained(f, block)
            f.ret(block)
    f.ret(python.call_with_integer(f, python.pointer_to(_allocate), size))


def aligned_data(f: Function, block: Value) -> Value:
    data = f.load("ptr", block, python.DATA)
    return f.offset(
        data, f.op("and", f.op("sub", integer(0), f.cast("ptrtoint", data, "i64")), _ALIGNMENT - 1)
    )
