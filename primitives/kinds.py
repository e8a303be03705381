"""The kinds of primitive. A kind says how the result depends on the operands.

The compiler, the transposer and the other transforms each know these few kinds, and learn the rest
from a declaration. A class here gives the signatures that its kind's rules must have.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

from funcarr.core.array import Array
from funcarr.core.constant import Source as Source
from funcarr.core.primitive import (
    Batch,
    Evaluate,
    Flags,
    Guard,
    JointJvp,
    Jvp,
    Primitive,
    Prune,
    Rule1,
    Rule2,
    Samples,
    Simplify,
)
from funcarr.core.program import Program
from funcarr.core.types import ArrayType, Shape
from funcarr.scalar.affine import Index
from funcarr.scalar.expr import Expr
from funcarr.scalar.monoids import Monoid

if TYPE_CHECKING:
    from funcarr.primitives.library import Recipe
    from funcarr.primitives.masks import Accumulator, Cotangent

Result = TypeVar("Result", covariant=True)
PositionOp: TypeAlias = Literal["add", "subtract", "multiply", "less", "less_equal", "equal"]
Scope: TypeAlias = Callable[[], AbstractContextManager[None]]
ScalarCode: TypeAlias = Rule1[Expr, Expr]
Transpose: TypeAlias = Rule1[Any, Sequence[Array | None]]
MaskedTranspose: TypeAlias = Rule2[Transpose, "Cotangent", Sequence["Cotangent | None"]]
AddsInto: TypeAlias = Rule2["Accumulator", "Cotangent", None]


class Fields(TypedDict, total=False):
    """What the functions that declare a family of primitives pass on to the class."""

    samples: Samples
    batch: Batch[Any]
    jvp: Sequence[Jvp | None]
    joint_jvp: JointJvp
    transpose: Transpose
    masked_transpose: MaskedTranspose
    adds_into: AddsInto
    linear_in: tuple[int, ...]
    is_sum: bool
    square: Callable[..., Array]
    simplify: Simplify[Any]
    expand: Callable[..., Any]
    guard: Guard[Any]
    idles: Callable[..., Sequence[int | None]]
    multiple_results: bool
    may_raise: bool
    is_unique: bool
    costly: bool
    onnx: str | None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class FirstOrder(Primitive[Result]):
    """Every kind that has operands and holds no program.

    Attributes:
        masked_transpose: `(transpose, cotangent, *operands) -> cotangents`, on `Cotangent`s, which
            have masks. Without one, an elementwise operation passes its mask on, and any other
            finds out from `transpose` where the mask goes.
        adds_into: `(accumulator, cotangent, *other_operands)`, in place of those two, for one that
            reads a small part of its first operand. Its transpose then makes no whole array.
    """

    batch: Batch[Result]
    transpose: Transpose | None = None
    masked_transpose: MaskedTranspose | None = None
    adds_into: AddsInto | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Elementwise(FirstOrder[Array]):
    """Each element follows from those in its place. `lower(*elements)` gives it.

    Attributes:
        is_exact: Whether all back ends give the same bits for real operands.
        on_positions: What it does to integers that the compiler follows as indices.
        portable: `(*operands) -> result` in terms of more common primitives. Export uses it where
            there is no `onnx` operator for the dtype. Unlike `expand`, the compiler never does.
    """

    lower: ScalarCode | None = None
    is_exact: bool = False
    on_positions: PositionOp | None = None
    portable: Callable[..., Array] | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class View(FirstOrder[Array]):
    """Elements of one operand. `lower(index, operand_shape)` says where one comes from.

    Attributes:
        may_merge_axes: Whether it keeps the elements in row-major order under another shape.
    """

    lower: Rule2[Index, Shape, Index]
    may_merge_axes: bool = False


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Assemble(FirstOrder[Array]):
    """Operands laid into windows of the result."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Reduce(FirstOrder[Array]):
    """One operand, combined over its parameter `axes` by a monoid, in any order."""

    monoid: Monoid


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Cumulative(FirstOrder[Array]):
    """Along an `axis`, `result[i] = lower(result[i - 1], *operands[i])`, from the identity on."""

    monoid: Monoid
    lower: ScalarCode


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Gather(FirstOrder[Array]):
    """The elements of the first operand at the positions that the others name."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Scatter(FirstOrder[Array]):
    """`(x, updates, *indices)`. Without a monoid to combine updates, the last write stays."""

    monoid: Monoid | None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Contract(FirstOrder[Array]):
    """Sums of products of two operands."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Check(FirstOrder[Array]):
    """`(x, ok, detail)`: the first operand, after raising unless all of `ok` holds."""


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Library(FirstOrder[Result]):
    """Opaque work on whole operands. `lower(*operand_types)` says how to run it natively."""

    lower: Rule1[ArrayType, Recipe] | None = None
    uses_blas: bool = True  # whether `evaluate` may
    # If each row of one operand gives that row of the result: the elements that repay a thread.
    block_of_rows: int | None = None
    # Compiled code copies the results of `evaluate`. It runs inside this context, which can hold
    # what they would have kept alive.
    scope: Scope | None = None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Fourier(Library[Array]):
    """A discrete Fourier transform over `axes`. A real one stores half of the last spectrum."""

    is_inverse: bool
    is_real: bool


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Control(Primitive[list[Array]]):
    """An operation that holds programs, or calls out of them. Its rules transform the programs.

    Attributes:
        batch: Gives the results, and which of them are batched.
        transpose: Takes a `Cotangent` or None for each result, and gives the same for each operand.
        split: `(operands, unknown) -> (results, results_unknown)`, made with operations whose
            results are either all known or all unknown.
    """

    batch: Batch[tuple[Sequence[Array], Flags]] | None = None
    transpose: Rule1[Sequence[Cotangent | None], Sequence[Cotangent | None]] | None = None
    split: Rule2[Sequence[Array], Flags, tuple[Sequence[Array], Flags]] | None = None
    multiple_results: bool = True


class ControlFields(TypedDict, total=False):
    """What the functions that declare a `Control` pass on to the class."""

    evaluate: Evaluate
    samples: Samples
    batch: Batch[tuple[Sequence[Array], Flags]]
    joint_jvp: JointJvp
    transpose: Rule1[Sequence[Cotangent | None], Sequence[Cotangent | None]]
    split: Rule2[Sequence[Array], Flags, tuple[Sequence[Array], Flags]]
    expand: Callable[..., list[Array]]
    guard: Guard[list[Array]]
    prune: Prune
    has_effect: bool
    may_raise: bool
    onnx: str | None


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Call(Control):
    """Its results are those of one program at its operands: `jit`, a plan, a custom rule.

    Attributes:
        callee: `(**params) -> program`.
        is_transparent: Whether it differentiates as its program does, and so may be inlined before
            any transform. One that has no rules of its own always is.
    """

    callee: Callable[..., Program]
    is_transparent: bool = False

    @property
    def is_differentiable(self) -> bool:
        return True


ONLY_MOVE = Source, View, Gather, Check
"""The kinds that compute nothing, so that all back ends give the same bits."""

ALL = (
    Source, Elementwise, View, Assemble, Reduce, Cumulative, Gather, Scatter, Contract, Check,
    Library, Fourier, Control, Call,
)  # fmt: skip


def of(primitive: Primitive[object]) -> type:
    """The narrowest kind that a primitive has, for tables with a row for each."""
    return next(kind for kind in type(primitive).__mro__ if kind in ALL)
