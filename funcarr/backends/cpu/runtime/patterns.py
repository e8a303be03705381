"""Pytrees of arrays as tables, from which generated code checks arguments and builds results.

A node is a row of words whose first is its kind:

    ARRAY   slot, dtype, ndim, ArrayType, bytes, *shape
    FLOAT   slot
    INT     slot
    SAME    object
    TUPLE   class, count, *children     (LIST likewise)
    DICT    class, count, *(key, child)
    CALL    function, child             (only in results)
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from funcarr.backends.cpu.runtime import frame, pool
from funcarr.backends.cpu.runtime import python_api as python
from funcarr.backends.llvm.builder import FALSE, NULL, TRUE, Function, Module, Value, integer
from funcarr.core.array import Array, CommittedArray
from funcarr.core.backend import Slot, Static
from funcarr.core.types import canonical_dtype
from funcarr.pytree import PyTree

_ARRAY, _FLOAT, _INT, _SAME, _TUPLE, _LIST, _DICT, _CALL = range(8)


class Unsupported(Exception):
    """The tree has a kind of node that tables lack."""


class Table:
    """Rows of words, and the objects that they point to."""

    def __init__(self) -> None:
        self._alive: list[object] = []

    def reference(self, x: object) -> int:
        self._alive.append(x)
        return id(x)

    def row(self, *words: int) -> int:
        row = (ctypes.c_int64 * len(words))(*words)
        self._alive.append(row)
        return ctypes.addressof(row)

    def pattern(self, tree: PyTree, first_slot: int = 0, is_result: bool = False) -> int:
        """The root of a tree of `Slot`, `Static` and None."""
        kind = type(tree)

        def node(child: PyTree) -> int:
            return self.pattern(child, first_slot, is_result)

        if kind is Slot:
            return self._leaf(tree, first_slot + tree.number)
        if kind is Static or tree is None:
            return self.row(_SAME, self.reference(tree and tree.value))
        is_named = isinstance(tree, tuple) and hasattr(kind, "_make")
        if is_named and is_result:
            return self.row(_CALL, self.reference(partial(tuple.__new__, kind)), node(tuple(tree)))
        if kind in (tuple, list) or is_named:
            return self.row(
                _LIST if kind is list else _TUPLE, self.reference(kind), len(tree), *map(node, tree)
            )
        if kind is dict:
            entries = [
                word for key, child in tree.items() for word in (self.reference(key), node(child))
            ]
            return self.row(_DICT, id(dict), len(tree), *entries)
        raise Unsupported

    def _leaf(self, leaf: Slot, slot: int) -> int:
        type = leaf.type
        if not leaf.weak:
            dtype = self.reference(canonical_dtype(type.dtype))
            return self.row(
                _ARRAY, slot, dtype, type.ndim, self.reference(type), type.nbytes, *type.shape
            )
        if type.dtype.kind in "fi" and type.dtype.itemsize == 8 and not type.shape:
            return self.row(_FLOAT if type.dtype.kind == "f" else _INT, slot)
        raise Unsupported


class _Walker:
    """What the two recursive functions share: a node, the frame, and reading their words."""

    def __init__(self, f: Function) -> None:
        self.f, (self.node, self.frame, *_) = f, f.parameters
        self.kind = self.word(0)

    def word(self, position: Value | int, element: str = "i64") -> Value:
        return self.f.load(element, self.f.offset(self.node, position, "i64"))

    @contextmanager
    def case(self, *kinds: int) -> Iterator[None]:
        """For kinds that are consecutive."""
        with self.f.when(
            self.f.op("icmp ule", self.f.op("sub", self.kind, kinds[0]), len(kinds) - 1)
        ):
            yield

    def child(self, k: Value, width: int = 1, part: int = 0) -> Value:
        return self.word(self.f.op("add", self.f.op("mul", k, width), 3 + part), "ptr")

    def slot(self) -> Value:
        return self.f.offset(
            self.frame,
            self.f.op("add", self.f.op("mul", self.word(1), frame.SLOT_BYTES), frame.FIRST_SLOT),
        )


class _Matcher(_Walker):
    """`match(node, frame, object)`: whether it fits. Slots get the data, and a reference."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.function("match", "i1", ["ptr"] * 3, "internal"))
        f, self.x = self.f, self.f.parameters[2]
        self.type = f.load("ptr", self.x, python.TYPE)
        for kinds, emit in (
            ((_ARRAY,), self._array),
            ((_FLOAT,), self._float),
            ((_INT,), self._int),
            ((_TUPLE, _LIST), self._sequence),
            ((_DICT,), self._dict),
        ):
            with self.case(*kinds):
                emit()
                f.ret(TRUE)
        f.ret(f.op("icmp eq", self.x, self.word(1, "ptr")))

    def _require(self, x: Value, expected: Value | int) -> None:
        with self.f.when(self.f.op("icmp ne", x, expected)):
            self.f.ret(FALSE)

    def _require_match(self, node: Value, x: Value) -> None:
        self._require(self.f.call("match", "i1", node, self.frame, x), TRUE)

    def _array(self) -> None:
        f, data = self.f, self.f.variable(self.x)
        is_kind = [
            f.op("icmp eq", self.type, python.pointer_to(kind)) for kind in (Array, CommittedArray)
        ]
        with f.when(f.op("or", *is_kind)):
            f.store(f.load("ptr", self.x, python.array_field("buffer")), data)
        data = f.load("ptr", data)
        self._require(f.op("icmp eq", data, NULL), FALSE)
        self._require(f.load("ptr", data, python.TYPE), python.pointer_to(np.ndarray))
        self._require(f.load("ptr", data, python.DESCRIPTOR), self.word(2, "ptr"))
        self._require(f.cast("sext", f.load("i32", data, python.NDIM), "i64"), self.word(3))
        flags = python.CONTIGUOUS_AND_ALIGNED
        self._require(f.op("and", f.load("i32", data, python.FLAGS), flags), flags)
        with f.each(self.word(3)) as k:
            self._require(
                f.load("i64", f.offset(f.load("ptr", data, python.DIMENSIONS), k, "i64")),
                self.word(f.op("add", k, 6)),
            )
        python.retained(f, data)
        f.store(f.load("ptr", data, python.DATA), self.slot())
        f.store(data, self.slot(), frame.OWNER)

    def _number(self, value: Value) -> None:
        slot = self.slot()
        self.f.store(value, slot, frame.NUMBER)
        self.f.store(self.f.offset(slot, frame.NUMBER), slot)

    def _float(self) -> None:
        self._require(self.type, python.pointer_to(float))
        self._number(python.call(self.f, "PyFloat_AsDouble", "double", self.x))

    def _int(self) -> None:
        self._require(self.type, python.pointer_to(int))
        overflow = self.f.alloca(4, 4)
        self._number(python.call(self.f, "PyLong_AsLongLongAndOverflow", "i64", self.x, overflow))
        self._require(self.f.load("i32", overflow), 0)

    def _sequence(self) -> None:
        f = self.f
        self._require(self.type, self.word(1, "ptr"))
        self._require(f.load("i64", self.x, python.HEADER), self.word(2))
        for kind, getter in ((_TUPLE, "PyTuple_GetItem"), (_LIST, "PyList_GetItem")):
            with self.case(kind), f.each(self.word(2)) as k:
                self._require_match(self.child(k), python.call(f, getter, "ptr", self.x, k))

    def _dict(self) -> None:
        f = self.f
        self._require(self.type, self.word(1, "ptr"))
        self._require(python.call(f, "PyDict_Size", "i64", self.x), self.word(2))
        position, key, value = f.variable(integer(0)), f.variable(NULL), f.variable(NULL)
        with f.each(self.word(2)) as k:
            python.call(f, "PyDict_Next", "i32", self.x, position, key, value)
            found, expected = f.load("ptr", key), self.child(k, 2)
            with f.when(f.op("icmp ne", found, expected)):
                for name in (found, expected):
                    self._require(f.load("ptr", name, python.TYPE), python.pointer_to(str))
                self._require(python.call(f, "PyUnicode_Compare", "i32", found, expected), 0)
            self._require_match(self.child(k, 2, 1), f.load("ptr", value))


class _Maker(_Walker):
    """`make(node, frame)`: a new tree whose arrays' slots have their data, or null on an error."""

    def __init__(self, module: Module) -> None:
        super().__init__(module.function("make", "ptr", ["ptr"] * 2, "internal"))
        f = self.f
        with self.case(_ARRAY):
            f.ret(self._array())
        for kind, name in ((_TUPLE, "PyTuple"), (_LIST, "PyList")):
            with self.case(kind):
                result = python.or_fail(f, python.call(f, f"{name}_New", "ptr", self.word(2)))
                with f.each(self.word(2)) as k:
                    python.call(
                        f, f"{name}_SetItem", "i32", result, k, self._make(self.child(k), result)
                    )
                f.ret(result)
        with self.case(_DICT):
            f.ret(self._dict())
        with self.case(_CALL):
            child = self._make(self.word(2, "ptr"), NULL)
            result = python.call(f, "PyObject_CallOneArg", "ptr", self.word(1, "ptr"), child)
            python.release(f, child)
            f.ret(result)
        f.ret(python.retained(f, self.word(1, "ptr")))

    def _make(self, node: Value, container: Value) -> Value:
        return python.or_fail(self.f, self.f.call("make", "ptr", node, self.frame), container)

    def _dict(self) -> Value:
        f = self.f
        result = python.or_fail(f, python.call(f, "PyDict_New", "ptr"))
        with f.each(self.word(2)) as k:
            child = self._make(self.child(k, 2, 1), result)
            status = python.call(f, "PyDict_SetItem", "i32", result, self.child(k, 2), child)
            python.release(f, child)
            python.or_fail(f, f.select(f.op("icmp eq", status, 0), result, NULL), result)
        return result

    def _array(self) -> Value:
        f, size = self.f, self.word(5)
        block, memory = f.variable(NULL), f.variable(NULL)
        with f.when(f.op("icmp sge", size, pool.SMALLEST_POOLED_RESULT)):
            f.store(python.or_fail(f, f.call("take", "ptr", size)), block)
            f.store(pool.aligned_data(f, f.load("ptr", block)), memory)
        block, memory = f.load("ptr", block), f.load("ptr", memory)
        dtype = python.retained(f, self.word(2, "ptr"))
        ndim = f.cast("trunc", self.word(3), "i32")
        shape = f.offset(self.node, 6, "i64")
        is_pooled = f.op("icmp ne", block, NULL)
        flags = f.select(is_pooled, integer(python.WRITEABLE, "i32"), integer(0, "i32"))
        arguments = python.pointer_to(np.ndarray), dtype, ndim, shape, NULL, memory, flags, NULL
        data = python.or_fail(f, python.call(f, "PyArray_NewFromDescr", "ptr", *arguments), block)
        with f.when(is_pooled):
            python.call(f, "PyArray_SetBaseObject", "i32", data, block)
        f.store(f.load("ptr", data, python.DATA), self.slot())
        array = python.or_fail(
            f,
            python.call(f, "PyType_GenericAlloc", "ptr", python.pointer_to(Array), integer(0)),
            data,
        )
        f.store(data, array, python.array_field("buffer"))
        f.store(python.retained(f, self.word(4, "ptr")), array, python.array_field("type"))
        return array


def define(module: Module) -> None:
    """Add `match` and `make`, after `take`."""
    _Matcher(module)
    _Maker(module)
