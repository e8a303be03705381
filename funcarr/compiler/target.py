"""What the compiler asks of a back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Statement
from funcarr.compiler.passes.cuts import Cut
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType


class Sizes(NamedTuple):
    """The length of a tile's blocks, and the number of chunks that they are dealt into."""

    block: int
    chunks: int


class Target(Protocol):
    """The decisions that differ between processors."""

    calls_fortran: bool
    overwrites_inputs: bool
    swaps_carries: bool

    @property
    def cache_bytes(self) -> int:
        """What one thread can read again quickly."""

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        """Whether to leave an operation, with these operands and results, to a library."""

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        """Those of a statement's cuts that it would run well with."""

    def cost(self, cut: Cut) -> tuple[float, ...]:
        """A key that sorts the best cut first."""

    def choose(self, statements: list[Statement], cut: Cut, private: set[Buffer]) -> Sizes | None:
        """How to divide a group of statements, if at all."""
