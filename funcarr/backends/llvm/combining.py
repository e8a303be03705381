"""The operation of a reduction, between two values or across the lanes of one."""

from __future__ import annotations

import functools

import numpy as np

from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.expressions import (
    Expressions,
    constant,
    splat,
)
from funcarr.compiler.ir.buffers import Store
from funcarr.core.types import BOOL, DType
from funcarr.scalar.monoids import Monoid
from funcarr.scalar.routine import Routine

_MOST_CARRIED_BITS = 16  # LLVM carries a longer vector of them round a loop lane by lane


@functools.cache
def _routine(monoid: Monoid) -> Routine:
    return Routine(monoid.combine)


def combined(f: Function, monoid: Monoid, dtype: DType, x: Value, y: Value) -> Value:
    return Expressions(f).expand(_routine(monoid).define(dtype, dtype), [x, y])


def across_lanes(f: Function, store: Store, x: Value) -> Value:
    assert store.combine
    while x.lanes > 1:
        x = combined(f, store.combine, store.value.dtype, *vectors.halves(f, x))
    return finished(f, store, x)


def identity(f: Function, store: Store, lanes: int) -> Value:
    """What an accumulator starts from. Many booleans are kept as bytes."""
    assert store.combine
    dtype = store.value.dtype
    held = np.dtype("u1") if dtype == BOOL and lanes > _MOST_CARRIED_BITS else dtype
    return splat(f, constant(store.combine.identity(dtype), held), lanes)


def finished(f: Function, store: Store, x: Value) -> Value:
    """An accumulator's value in the type of the store."""
    return f.cast("trunc", x, "i1") if store.value.dtype == BOOL and x.element == "i8" else x
