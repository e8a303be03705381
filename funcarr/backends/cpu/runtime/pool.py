"""Reusing the memory of arenas and of large results, since fresh pages are slow to touch.

The pool is a list of byte arrays, and nothing has to be given back. To generated code, a block is
free if only the list refers to it. Python code lends a block as a *lease*, a new array on the same
memory that every result and view then keeps alive, and the block is free once its lease has died.
"""

import sys
import threading
import weakref
from operator import attrgetter

import numpy as np

from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.llvm.builder import Function, Module, Value, integer
from funcarr.core.array import Array, from_numpy
from funcarr.core.types import NDArray

SMALLEST_POOLED_RESULT = 8 << 10
_ALIGNMENT = 64
_MOST_BYTES, _MOST_BLOCKS = 256 << 20, 192

_blocks: list[NDArray] = []
_leases: weakref.WeakValueDictionary[int, NDArray] = weakref.WeakValueDictionary()  # by block's id
_lending = threading.Lock()
_needs: dict[weakref.ref[object], int] = {}  # of the live programs that need more than the usual


def reserve(program: object, size: int) -> None:
    """Let the pool hold a large arena too, for as long as its program lives."""
    if size > _MOST_BYTES // 2:
        _needs[weakref.ref(program, _release)] = size


def _release(program: weakref.ref[object]) -> None:
    del _needs[program]
    _make_room(0)


def _limit() -> int:
    return _MOST_BYTES + max(_needs.copy().values(), default=0)


def _make_room(size: int) -> None:
    """Let go of the oldest blocks."""
    total, limit = size + sum(block.size for block in _blocks[:]), _limit()
    while _blocks and (total > limit or len(_blocks) >= _MOST_BLOCKS):
        total -= sum(block.size for block in _blocks[:1])
        del _blocks[:1]


def clear() -> None:
    """Let go of every block. One that is in use lives on until it is not."""
    _blocks.clear()


def _allocate(size: int) -> NDArray:
    if is_kept := size <= _limit():
        _make_room(size)
    try:
        block = np.empty(size, np.uint8)
    except MemoryError:
        clear()
        block = np.empty(size, np.uint8)
    if is_kept:
        _blocks.append(block)
    return block


def lease(size: int) -> NDArray:
    """`take` for Python code: at least so many bytes, which are aligned."""
    size += _ALIGNMENT
    # Waiting is not worth it, and after a fork or in a signal handler it might never end.
    if not _lending.acquire(blocking=False):
        return _aligned(np.empty(size, np.uint8))
    try:
        free = (x for x in _blocks[::-1] if x.size == size and id(x) not in _leases)
        if (block := next(free, None)) is None:
            block = _allocate(size)
        lent = _leases[id(block)] = _aligned(block)
        return lent
    finally:
        _lending.release()


def _aligned(block: NDArray) -> NDArray:
    """Through a memoryview, so that NumPy makes this array the base of views, and not the block."""
    return np.frombuffer(block.data, np.uint8, offset=-block.ctypes.data % _ALIGNMENT)


def _references(x: Array, path: str) -> int:
    """The count of an attribute. No bytecode holds it, whose references vary between Pythons."""
    return next(map(sys.getrefcount, map(attrgetter(path), [x])))


_ONE_HOLDER = _references(from_numpy([0.0]), "buffer")


def is_unshared(x: Array) -> bool:
    """Whether no view, export or other array can see the memory of `x`."""
    if _references(x, "buffer") != _ONE_HOLDER:
        return False
    if x.buffer.base is None:
        return True
    holders, base = _references(x, "buffer.base") - _ONE_HOLDER + 1, x.buffer.base
    if any(lent() is base for lent in _leases.valuerefs()):
        return holders == 1
    is_pooled = any(block is base for block in _blocks)
    return isinstance(base, np.ndarray) and base.flags.owndata and holders == 1 + is_pooled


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
