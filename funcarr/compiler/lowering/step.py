"""One equation on its way to the loop IR."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeAlias, TypeVar, cast

from funcarr.compiler.ir.buffers import Buffer, Place
from funcarr.compiler.lowering.elements import Block, ElementFunction, Elements
from funcarr.core.primitive import Primitive
from funcarr.core.program import Equation, Program
from funcarr.core.types import ArrayType, Axes

P = TypeVar("P", bound=Primitive[object], covariant=True)


class Step(Generic[P]):
    """What the lowering of each kind gets, before the operands and the parameters.

    Attributes:
        types: Those of the results.
        block: Where the program has the equation.
        home: Where it may run instead, outside of the loops that its operands do not vary in.
        lower_into: Lowers a subprogram into a block.
    """

    def __init__(
        self,
        equation: Equation,
        operands: list[Elements],
        types: list[ArrayType],
        block: Block,
        lower_into: Callable[[Block, Program, Sequence[Elements]], list[Elements]],
    ) -> None:
        self.primitive, self.params = cast("P", equation.primitive), dict(equation.params)
        self.operands, self.types, self.block, self.lower_into = operands, types, block, lower_into
        self.home = block.floor.deepest(operands)
        for operand in operands:
            if operand.block.floor is block.floor and operand.block.depth < self.home.depth:
                operand.for_repeated_reads()

    @property
    def type(self) -> ArrayType:
        return self.types[0]

    def computed(self, function: ElementFunction, cost: int) -> Elements:
        """The result, as a function that reads the operands."""
        return Elements(self.type, self.home, function, self.operands, cost)

    def may_overwrite(self, x: Elements, block: Block, uses: int = 1) -> bool:
        """Whether `block` may change the buffer of `x`, as nothing needs it but `uses` here.

        Work that is hoisted runs before the loop, whose earlier statements may still read `x`.
        """
        is_own = x.buffer is not None and (x.buffer.place is Place.SHARED or x.buffer.is_donated)
        return is_own and x.block is block is self.block and x.uses == uses

    def overwritable(self, x: Elements, block: Block, order: Axes | None = None) -> Buffer:
        """A buffer holding `x` that `block` may change: its own, or else a copy."""
        if x.buffer and self.may_overwrite(x, block):
            x.store_readers()
            return x.buffer
        return x.copied(block, order)


AnyStep: TypeAlias = Step[Primitive[object]]
