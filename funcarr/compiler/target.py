"""What the compiler asks of a back end."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from funcarr.compiler.ir.buffers import Buffer
from funcarr.compiler.ir.loops import Statement
from funcarr.compiler.passes.cuts import Cut
from funcarr.core.primitive import Primitive
from funcarr.core.types import ArrayType


class Division(NamedTuple):
    """A cut, the length of its blocks, and the number of chunks that they are dealt into."""

    cut: Cut
    block: int
    chunks: int


class Panel(NamedTuple):
    """The part of a product's right operand that one stage uses, and whether it is packed first."""

    width: int
    depth: int
    is_packed: bool


class Target(Protocol):
    """The decisions that differ between processors."""

    calls_fortran: bool
    has_procedures: bool
    packs_factors: bool
    has_tensor_cores: bool

    @property
    def most_passed_bytes(self) -> float:
        """What one tile may leave to the next before it is worth losing tasks to merge them."""

    @property
    def cache_bytes(self) -> int:
        """What one thread can read again quickly."""

    @property
    def scatter_buckets(self) -> int:
        """Into how many tasks a large scatter is divided by its destination."""

    def prefers_library(self, primitive: Primitive[Any], types: Sequence[ArrayType]) -> bool:
        """Whether to leave an operation, with these operands and results, to a library."""

    def keeps_whole(self, statement: Statement) -> bool:
        """Whether a loop or a branch is better off with no tiles inside it."""

    def worthwhile(self, statement: Statement, cuts: list[Cut]) -> list[Cut]:
        """Those of a statement's cuts that it would run well with."""

    def cost(self, cut: Cut) -> tuple[float, ...]:
        """A key that sorts the best cut first."""

    def panel(self, right: Buffer, rows: int, columns: int) -> Panel | None:
        """How to go through a product's right operand, for a block of the result of this size."""

    def strip_width(self, operand: Buffer, is_vector: bool, depth: int, uses: float) -> int | None:
        """The columns in a strip, if a product should read its operand so. It is a power of two.

        `is_vector` says that vectors run along the columns. A block's sums go down `depth` rows,
        and each element is read `uses` times in all.
        """

    def work(self, statement: Statement) -> float:
        """Roughly the instructions that it takes."""

    def span(self, cuts: list[Cut], work: float) -> float:
        """The part of this work that the busiest of many cores gets, under the best of the cuts."""

    def choose(
        self, statements: list[Statement], cuts: list[Cut], private: set[Buffer]
    ) -> list[Division]:
        """How to divide a group of statements, if at all, from the outermost tile in."""
