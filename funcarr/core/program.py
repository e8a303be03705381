"""The typed, flat, single-assignment form of a traced function."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from funcarr.core.keys import computed_once
from funcarr.core.types import ArrayType, NDArray

if TYPE_CHECKING:
    from funcarr.core.primitive import Primitive

Var: TypeAlias = int
Params: TypeAlias = tuple[tuple[str, Any], ...]


class Literal(NamedTuple):
    """A constant that is part of a program. It compares by type and bits."""

    type: ArrayType
    bits: bytes

    @staticmethod
    def of(value: NDArray) -> Literal:
        return Literal(ArrayType(value.shape, value.dtype), value.tobytes())

    @property
    def value(self) -> NDArray:
        return np.frombuffer(self.bits, self.type.dtype).reshape(self.type.shape)

    @property
    def is_uniform(self) -> bool:
        return self.bits == self.bits[: self.type.dtype.itemsize] * self.type.size

    def __repr__(self) -> str:
        return str(self.value.tolist()) if self.type.size <= 8 else "[...]"


class Equation(NamedTuple):
    """`outputs = primitive(*inputs, **params)`."""

    primitive: Primitive[Any]
    inputs: tuple[Var, ...]
    params: Params
    outputs: tuple[Var, ...]

    def param(self, name: str) -> Any:
        return dict(self.params)[name]

    def subprograms(self) -> Iterator[Program]:
        for _, value in self.params:
            if isinstance(value, Program):
                yield value
            elif type(value) is tuple and value and isinstance(value[0], Program):
                yield from value

    def with_subprograms(self, change: Callable[[Program], Program]) -> Equation:
        def changed(value: object) -> object:
            if type(value) is tuple and value and isinstance(value[0], Program):
                return tuple(map(change, value))
            return change(value) if isinstance(value, Program) else value

        return self._replace(params=tuple((name, changed(value)) for name, value in self.params))

    def narrowed(self, needed: Container[Var]) -> Equation:
        """Without what only its other results need, if its primitive can leave that out."""
        if not self.primitive.prune:
            return self
        used = tuple(v in needed for v in self.outputs)
        operands, results, params = self.primitive.prune(used, **dict(self.params))
        inputs, outputs = compress(self.inputs, operands), compress(self.outputs, results)
        return Equation(self.primitive, tuple(inputs), tuple(params.items()), tuple(outputs))

    @property
    def has_effect(self) -> bool:
        return self.primitive.has_effect or any(p.has_effect for p in self.subprograms())

    @property
    def acts(self) -> bool:
        """Whether it matters when this runs, because it has an effect or may raise."""
        if self.primitive.has_effect or self.primitive.may_raise:
            return True
        is_backward_rule = any(name == "backward" for name, _ in self.params)  # it runs later
        return not is_backward_rule and any(program.acts for program in self.subprograms())


@dataclass(frozen=True)
class Program:
    """Equations in the order they run. A variable is an index into `types`.

    Programs compare by structure, so a function that is traced again finds its cached work.
    """

    types: tuple[ArrayType, ...]
    inputs: tuple[Var, ...]
    equations: tuple[Equation, ...]
    outputs: tuple[Var, ...]
    overwrites: tuple[tuple[int, int], ...] = ()  # inputs whose memory an output may take over

    def types_of(self, variables: Iterable[Var]) -> list[ArrayType]:
        return [*map(self.types.__getitem__, variables)]

    @property
    def input_types(self) -> list[ArrayType]:
        return self.types_of(self.inputs)

    @property
    def output_types(self) -> list[ArrayType]:
        return self.types_of(self.outputs)

    @computed_once
    def has_effect(self) -> bool:
        return any(equation.has_effect for equation in self.equations)

    @computed_once
    def acts(self) -> bool:
        return any(equation.acts for equation in self.equations)

    def with_inputs(self, inputs: Iterable[Var | ArrayType]) -> Program:
        """The same program with its inputs rearranged. A type stands for a new, unused input."""
        types, variables = list(self.types), []
        for entry in inputs:
            if isinstance(entry, ArrayType):
                types.append(entry)
            variables.append(len(types) - 1 if isinstance(entry, ArrayType) else entry)
        return replace(self, types=tuple(types), inputs=tuple(variables))

    def with_outputs(self, outputs: Iterable[Var]) -> Program:
        return replace(self, outputs=tuple(outputs))

    def dependents(self, sources: Iterable[Var]) -> set[Var]:
        """The sources, and every variable that is computed from one."""
        reached = set(sources)
        for equation in self.equations:
            if not reached.isdisjoint(equation.inputs):
                reached.update(equation.outputs)
        return reached

    def last_uses(self) -> list[list[Var]]:
        """For each equation, the variables that nothing needs once it has run."""
        seen, dying = set(self.outputs), []
        for equation in reversed(self.equations):
            dying.append([v for v in {*equation.inputs, *equation.outputs} if v not in seen])
            seen.update(equation.inputs)
        return dying[::-1]

    def __hash__(self) -> int:
        known = self.__dict__
        if "hash" not in known:  # the other types follow from those of the inputs
            types = map(self.types.__getitem__, self.inputs)
            known["hash"] = hash((*types, self.inputs, self.equations, self.outputs))
        return known["hash"]  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return "\n".join(_lines(self))


def _lines(program: Program) -> Iterator[str]:
    names: dict[Var, str] = {}

    def declare(variables: Sequence[Var]) -> str:
        names.update({v: _name(len(names) + k) for k, v in enumerate(variables)})
        return ", ".join(f"{names[v]}: {program.types[v]}" for v in variables)

    yield f"program({declare(program.inputs)}):"
    for equation in program.equations:
        arguments = [names[v] for v in equation.inputs]
        arguments += [f"{k}={v}" for k, v in equation.params if "\n" not in str(v)]
        yield f"  {declare(equation.outputs)} = {equation.primitive}({', '.join(arguments)})"
        for subprogram in equation.subprograms():
            yield from ("    " + line for line in _lines(subprogram))
    yield f"  return {', '.join(names[v] for v in program.outputs)}"


def _name(number: int) -> str:
    cycle, letter = divmod(number, 26)
    return chr(ord("a") + letter) + (str(cycle) if cycle else "")
