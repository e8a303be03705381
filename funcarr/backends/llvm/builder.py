"""Structured construction of LLVM functions, with value numbering and hoisting built in."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple


class Value(NamedTuple):
    """An operand. `depth` is that of the outermost scope in which it is available."""

    name: str
    element: str
    lanes: int = 1
    depth: int = 0

    @property
    def type(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def __format__(self, _: str) -> str:
        name, element, lanes, _depth = self
        return f"{element} {name}" if lanes == 1 else f"<{lanes} x {element}> {name}"

    def __str__(self) -> str:
        return f"{self}"


_new = tuple.__new__  # makes a `Value` in half the time


def type_text(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def integer(value: int, element: str = "i64") -> Value:
    return _new(Value, (str(value), element, 1, 0))


def address(location: int) -> Value:
    """A pointer to something in this process."""
    return Value(f"inttoptr (i64 {location} to ptr)", "ptr")


NULL, TRUE, FALSE = Value("null", "ptr"), Value("true", "i1"), Value("false", "i1")


class Module:
    """Functions, with the declarations and constants that they use."""

    def __init__(self, header: str, attributes: str = "", has_masked_memory: bool = True) -> None:
        self.header, self.attributes = header, attributes
        self.has_masked_memory = has_masked_memory  # whether a masked load is one instruction
        # LLVM spends a third of its time on the addresses in loops whose counters it can follow.
        self.hides_counters = False
        self.converts_long_vectors = True  # whether int64 becomes float64 in one instruction
        self.definitions: dict[str, str] = {}
        self.functions: list[Function] = []
        self._constants: dict[bytes, str] = {}

    def function(
        self, name: str, result: str, parameters: Sequence[str], prefix: str = ""
    ) -> Function:
        self.functions.append(Function(self, name, result, parameters, prefix))
        self.definitions[name] = ""
        return self.functions[-1]

    def constant(self, data: bytes) -> Value:
        """The address of read-only bytes."""
        if data not in self._constants:
            name = self._constants[data] = f"data.{len(self._constants)}"
            escaped = "\\" + data.hex("\\") if data else ""
            self.definitions[name] = (
                f'@{name} = private constant [{len(data)} x i8] c"{escaped}", align 64'
            )
        return Value(f"@{self._constants[data]}", "ptr")

    def __str__(self) -> str:
        return self.text([*self.definitions.values(), *map(str, self.functions)])

    def text(self, parts: Sequence[str]) -> str:
        return "\n".join(
            [self.header, *parts, f"attributes #0 = {{ nounwind {self.attributes} }}\n"]
        )


class _Scope:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.known: dict[str, Value] = {}


class Loop:
    """A loop's counter. The body may set `leave`, a condition on which the loop ends early."""

    def __init__(self, index: Value) -> None:
        self.index = index
        self.leave: Value | None = None


class Function:
    """One function. A pure instruction lands in the outermost scope that has its operands."""

    def __init__(
        self, module: Module, name: str, result: str, parameters: Sequence[str], prefix: str
    ) -> None:
        self.module, self.name = module, name
        self.parameters = [_parameter(f"%p{k}", type) for k, type in enumerate(parameters)]
        listed = ", ".join(map(str, self.parameters))
        self.prefix, self.signature, self.attributes = prefix, f"{result} @{name}({listed})", ""
        self._scopes = [_Scope()]
        self._allocas: list[str] = []
        self._count = 0
        self.block = "entry"

    @property
    def depth(self) -> int:
        return len(self._scopes) - 1

    @property
    def size(self) -> int:
        return self._count

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def pure(self, text: str, element: str, lanes: int, *operands: Value) -> Value:
        """An instruction that cannot fail and touches no memory, emitted at most once."""
        depth = 0
        for operand in operands:
            if operand.depth > depth:
                depth = operand.depth
        scope = self._scopes[depth]
        value = scope.known.get(text)
        if value is None:
            value = scope.known[text] = self.at_depth(depth, text, element, lanes)
        return value

    def at_depth(self, depth: int, text: str, element: str, lanes: int = 1) -> Value:
        """An instruction at the current end of an enclosing scope."""
        self._count += 1
        self._scopes[depth].lines.append(f"{(name := f'%v{self._count}')} = {text}")
        return _new(Value, (name, element, lanes, depth))

    def here(self, text: str, element: str, lanes: int = 1) -> Value:
        return self.at_depth(len(self._scopes) - 1, text, element, lanes)

    def do(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def alloca(self, size: int, align: int = 64) -> Value:
        value = Value(self.fresh(), "ptr")
        self._allocas.append(f"{value.name} = alloca [{size} x i8], align {align}")
        return value

    def variable(self, initial: Value) -> Value:
        """A slot holding `initial` from here on. LLVM keeps it in a register."""
        slot = Value(self.fresh(), "ptr")
        self._allocas.append(f"{slot.name} = alloca {initial.type}")
        self.store(initial, slot)
        return slot

    def op(self, name: str, x: Value, y: Value | int) -> Value:
        y = integer(y, x.element) if isinstance(y, int) else y
        element = "i1" if "cmp" in name else x.element
        return self.pure(f"{name} {x}, {y.name}", element, x.lanes, x, y)

    def negated(self, condition: Value) -> Value:
        return self.op("xor", condition, TRUE)

    def cast(self, name: str, x: Value, element: str) -> Value:
        return self.pure(f"{name} {x} to {type_text(element, x.lanes)}", element, x.lanes, x)

    def select(self, condition: Value, x: Value, y: Value) -> Value:
        return self.pure(f"select {condition}, {x}, {y}", x.element, x.lanes, condition, x, y)

    def offset(self, pointer: Value, count: Value | int, element: str = "i8") -> Value:
        if isinstance(count, int):
            if not count:
                return pointer
            text = f"getelementptr {element}, {pointer}, i64 {count}"
            return self.pure(text, "ptr", pointer.lanes, pointer)
        text = f"getelementptr {element}, {pointer}, {count}"
        return self.pure(text, "ptr", max(pointer.lanes, count.lanes), pointer, count)

    def load(self, element: str, pointer: Value, offset: int = 0) -> Value:
        return self.here(f"load {element}, {self.offset(pointer, offset)}", element)

    def store(self, value: Value, pointer: Value, offset: int = 0) -> None:
        self.do(f"store {value}, {self.offset(pointer, offset)}")

    def call_text(self, callee: str | Value, result: str, arguments: Sequence[Value]) -> str:
        """A call to a function by name, which is declared if need be, or by address."""
        if isinstance(callee, str):
            if callee not in self.module.definitions:
                types = ", ".join(x.type for x in arguments)
                self.module.definitions[callee] = f"declare {result} @{callee}({types})"
            callee = Value(f"@{callee}", "ptr")
        return f"call {result} {callee.name}({', '.join(map(str, arguments))})"

    def call(self, callee: str | Value, result: str, *arguments: Value) -> Value:
        text = self.call_text(callee, result, arguments)
        if result != "void":
            return self.here(text, result)
        self.do(text)
        return NULL

    def ret(self, value: Value | None = None) -> None:
        self._jump(f"ret {value or 'void'}", self.fresh("b"))

    def _jump(self, terminator: str, label: str) -> None:
        self.do(f"{terminator}\n{label}:")
        self.block = label

    @contextmanager
    def scope(self) -> Iterator[int]:
        """Code whose values are not used after it. Gives the depth inside."""
        self._scopes.append(_Scope())
        yield self.depth
        lines = self._scopes.pop().lines
        self._scopes[-1].lines += lines

    @contextmanager
    def when(self, condition: Value, likely: bool | None = None) -> Iterator[None]:
        then, after = self.fresh("b"), self.fresh("b")
        with self.scope():
            self._branch(condition, then, after, likely, then)
            yield
            self._jump(f"br label %{after}", after)

    def _branch(self, condition: Value, yes: str, no: str, likely: bool | None, then: str) -> None:
        if likely is not None:
            weights = "i32 2000, i32 1" if likely else "i32 1, i32 2000"
            hint = f', !prof !{{!"branch_weights", {weights}}}'
        self._jump(
            f"br {condition}, label %{yes}, label %{no}{'' if likely is None else hint}", then
        )

    def merge(self, *incoming: tuple[Value, str]) -> Value:
        """Right after a `when`, the value that comes from each block."""
        first = incoming[0][0]
        edges = ", ".join(f"[{value.name}, %{block}]" for value, block in incoming)
        return self.here(f"phi {first.type} {edges}", first.element, first.lanes)

    @contextmanager
    def loop(self, stop: Value | int, start: Value | int = 0, step: int = 1) -> Iterator[Loop]:
        """`for index in range(start, stop, step)`, which must not be empty."""
        first = integer(start) if isinstance(start, int) else start
        if isinstance(stop, int) and isinstance(start, int) and start + step >= stop:
            yield Loop(first)
            return
        before, head, after = self.block, self.fresh("b"), self.fresh("b")
        with self.scope() as depth:
            self._jump(f"br label %{head}", head)
            counter = Value(self.fresh(), "i64", 1, depth)
            is_hidden = self.module.hides_counters
            loop = Loop(self.here(f"freeze {counter}", "i64") if is_hidden else counter)
            yield loop
            following = self.here(f"add nsw {loop.index}, {step}", "i64")
            edges = f"[{first.name}, %{before}], [{following.name}, %{self.block}]"
            self._scopes[-1].lines.insert(1, f"{counter.name} = phi i64 {edges}")
            done = self.op("icmp sge", following, stop)
            self._branch(
                self.op("or", done, loop.leave) if loop.leave else done, after, head, None, after
            )

    @contextmanager
    def each(self, count: Value) -> Iterator[Value]:
        """`for index in range(count)`, which may be empty."""
        with self.when(self.op("icmp sgt", count, 0)), self.loop(count) as loop:
            yield loop.index

    @contextmanager
    def forever(self) -> Iterator[Any]:
        """An endless loop. Gives a function that leaves it if a condition holds."""
        head, after = self.fresh("b"), self.fresh("b")

        def leave_if(condition: Value) -> None:
            label = self.fresh("b")
            self._branch(condition, after, label, None, label)

        with self.scope():
            self._jump(f"br label %{head}", head)
            yield leave_if
            self._jump(f"br label %{head}", after)

    def __str__(self) -> str:
        lines = [*self._allocas, *self._scopes[0].lines, "unreachable"]
        head = f"define {self.prefix} {self.signature} #0 {self.attributes} {{"
        return "\n".join([head, "entry:", *lines, "}"])


def _parameter(name: str, type: str) -> Value:
    if type.startswith("<"):
        lanes, element = type.strip("<>").split(" x ")
        return Value(name, element, int(lanes))
    return Value(name, type)
