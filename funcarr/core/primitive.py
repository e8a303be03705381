"""The declaration of an operation."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from funcarr.core.tracing import bind

Rule: TypeAlias = Callable[..., Any]
Result = TypeVar("Result", covariant=True)


class Kind(enum.Enum):
    """How an operation's result depends on its operands. The compiler dispatches on this."""

    SOURCE = enum.auto()
    ELEMENTWISE = enum.auto()
    VIEW = enum.auto()
    ASSEMBLE = enum.auto()
    REDUCE = enum.auto()
    CUMULATIVE = enum.auto()
    GATHER = enum.auto()
    SCATTER = enum.auto()
    CONTRACT = enum.auto()
    CHECK = enum.auto()
    LIBRARY = enum.auto()
    CONTROL = enum.auto()


class Sample(NamedTuple):
    """Operands and parameters at which a primitive is smooth. Its tests are made from these."""

    operands: Sequence[Any]
    params: dict[str, Any]


def sample(*operands: Any, **params: Any) -> Sample:
    """A `Sample`, from anything that NumPy can make arrays of."""
    return Sample([np.asarray(x) for x in operands], params)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Primitive(Generic[Result]):
    """An operation's whole contract. Calling it evaluates it, or records it while tracing.

    Operands are arrays that already have the right dtypes and shapes. Parameters are hashable
    keywords, and every rule receives them as keywords after the arguments shown below.

    Attributes:
        type_rule: `(*operand_types) -> ArrayType`, or a tuple of them with `multiple_results`.
        evaluate: `(*ndarrays) -> ndarray`, the reference. It must not change its operands.
        batch: `(operands, batched) -> result`. Batched operands, and the result, have the batch
            as their first axis. Control flow returns `(results, results_batched)`.
        jvp: For each operand, `(tangent, result, *operands) -> tangent`, or None for slope zero.
        joint_jvp: `(operands, tangents) -> (result, tangent)`, in place of `jvp`. A tangent that
            is known to be zero is None.
        transpose: `(cotangent, *operands) -> cotangents`, one for each operand. The operands
            that it is linear in arrive as their `ArrayType`.
        masked_transpose: `(transpose, cotangent, *operands) -> cotangents`, on `Cotangent`s, which
            have masks. Without one, an elementwise operation passes its mask on, and any other
            finds out from `transpose` where the mask goes.
        square: For an absolute value or a length, `(*operands) -> result ** 2` with no kink.
        lower: The operation on scalar expressions, in the form that its kind asks for. Without
            one, or where it returns `NotImplemented`, compiled code calls `evaluate`.
        expand: `(*operands) -> result` in terms of other primitives, for the compiler to use.
        guard: `(active, *operands) -> result`, which neither raises nor hangs unless `active`.
            Operations that may raise have one.
        split: `(operands, unknown) -> (results, results_unknown)`, made with operations whose
            results are either all known or all unknown.
        prune: `(used_results) -> (used_operands, kept_results, params)`.
        has_effect: Whether it must run even if its result is unused.
        may_raise: Whether some values of its operands make it raise.
        costly: Whether a loop should save its result for the backward pass, not compute it again.
        is_exact: For an elementwise operation, whether all back ends give the same bits for reals.
        samples: `(generator) -> samples`.
    """

    name: str = field(kw_only=False)
    kind: Kind
    type_rule: Rule
    evaluate: Rule
    batch: Rule
    samples: Callable[[np.random.Generator], Sequence[Sample]]
    jvp: Sequence[Rule | None] = ()
    joint_jvp: Rule | None = None
    transpose: Rule | None = None
    masked_transpose: Rule | None = None
    square: Rule | None = None
    lower: Rule | None = None
    expand: Rule | None = None
    guard: Rule | None = None
    split: Rule | None = None
    prune: Rule | None = None
    multiple_results: bool = False
    has_effect: bool = False
    may_raise: bool = False
    costly: bool = False
    is_exact: bool = False
    onnx: str | None = None

    @property
    def is_differentiable(self) -> bool:
        """Whether a derivative can pass through it."""
        return bool(self.joint_jvp or any(self.jvp))

    def as_list(self, result: Any) -> Sequence[Any]:
        """What a rule gives for the results, as a sequence even if there is only one."""
        return result if self.multiple_results else (result,)

    def __call__(self, *operands: Any, **params: Any) -> Result:
        return cast("Result", bind(self, operands, tuple(params.items()) if params else ()))

    def __repr__(self) -> str:
        return self.name
