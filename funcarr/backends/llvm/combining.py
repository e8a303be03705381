"""The operation of a reduction, between two values or across the lanes of one."""

from __future__ import annotations

import functools

from funcarr.backends.llvm import vectors
from funcarr.backends.llvm.builder import Function, Value
from funcarr.backends.llvm.expressions import (
    Expressions,
    constant,
    splat,
)
from funcarr.compiler.ir.buffers import Store
from funcarr.core.types import DType
from funcarr.scalar.monoids import Monoid
from funcarr.scalar.routine import Routine


@functools.cache
def _routine(monoid: Monoid) -> Routine:
    return Routine(monoid.combine)


def combined(f: Function, monoid: Monoid, dtype: DType, x: Value, y: Value) -> Value:
    return Expressions(f).expand(_routine(monoid).define(dtype, dtype), [x, y])


def across_lanes(f: Function, store: Store, x: Value) -> Value:
    assert store.combine
    while x.lanes > 1:
        x = combined(f, store.combine, store.value.dtype, *vectors.halves(f, x))
    return x


def identity(f: Function, store: Store, lanes: int) -> Value:
    assert store.combine
    dtype = store.value.dtype
    return splat(f, constant(store.combine.identity(dtype), dtype), lanes)
