"""The declaration of an operation, and applying one: evaluate it now, or record it."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from funcarr.core.array import Array, ArrayLike, common_device
from funcarr.core.backend import Executable, find_backend
from funcarr.core.devices import CPU, Device
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.program import Equation, Params, Program
from funcarr.core.types import ArrayType, NDArray

if TYPE_CHECKING:
    from funcarr.primitives.rewrites import Simplifier

T = TypeVar("T")
A = TypeVar("A", contravariant=True)
B = TypeVar("B", contravariant=True)
Result = TypeVar("Result", covariant=True)
Flags: TypeAlias = tuple[bool, ...]
Tangents: TypeAlias = Sequence[Array | None]


class Rule1(Protocol[A, Result]):
    """A rule's first argument and its result. The operands and parameters vary."""

    def __call__(self, first: A, /, *operands: Any, **params: Any) -> Result: ...


class Rule2(Protocol[A, B, Result]):
    """The same with two arguments first."""

    def __call__(self, first: A, second: B, /, *operands: Any, **params: Any) -> Result: ...


TypeRule: TypeAlias = Callable[..., ArrayType | Sequence[ArrayType]]
Evaluate: TypeAlias = Callable[..., Any]
Batch: TypeAlias = Rule2[Sequence[Array], list[bool], T]
Jvp: TypeAlias = Rule2[Array, Array, Array | None]
JointJvp: TypeAlias = Rule2[Sequence[Array], Tangents, tuple[Any, Any]]
Guard: TypeAlias = Rule1[Array, T]
Simplify: TypeAlias = Rule1["Simplifier", T | None]
Pruned: TypeAlias = tuple[Flags, Flags, dict[str, object]]
Prune: TypeAlias = Rule1[Flags, Pruned]
Samples: TypeAlias = Callable[[np.random.Generator], Sequence["Sample"]]


class Sample(NamedTuple):
    """Operands and parameters at which a primitive is smooth. Its tests are made from these."""

    operands: Sequence[NDArray]
    params: dict[str, Any]


def sample(*operands: ArrayLike, **params: object) -> Sample:
    """A `Sample`, from anything that NumPy can make arrays of."""
    return Sample([np.asarray(x) for x in operands], params)


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Primitive(Generic[Result]):
    """An operation's whole contract. Calling it evaluates it, or records it while tracing.

    Operands are arrays that already have the right dtypes and shapes. Parameters are hashable
    keywords, and every rule receives them as keywords after the arguments shown below. Each kind
    of primitive is a subclass in `funcarr.primitives.kinds`, which says what `lower` and
    `transpose` take and give for that kind.

    Attributes:
        type_rule: `(*operand_types) -> ArrayType`, or a tuple of them with `multiple_results`.
        evaluate: `(*ndarrays) -> ndarray`, the reference. It must not change its operands.
        samples: `(generator) -> samples`.
        batch: `(operands, batched) -> result`. Batched operands, and the result, have the batch
            as their first axis.
        jvp: For each operand, `(tangent, result, *operands) -> tangent`, or None for slope zero.
        joint_jvp: `(operands, tangents) -> (result, tangent)`, in place of `jvp`. A tangent that
            is known to be zero is None.
        transpose: `(cotangent, *operands) -> cotangents`, one for each operand. The operands
            that it is linear in arrive as their `ArrayType`.
        linear_in: With `transpose`, the operands that it is linear in one at a time, as a product
            is in 0 and 1. None if that is not declared.
        is_sum: Whether it is linear in all its float operands together, as a sum is.
        square: For an absolute value or a length, `(*operands) -> result ** 2` with no kink.
        lower: The operation on scalar expressions. Without one, or where it returns
            `NotImplemented`, compiled code calls `evaluate`.
        simplify: `(simplifier, *operands) -> result` in cheaper terms with the same bits, or None.
        expand: `(*operands) -> result` in terms of other primitives, for the compiler to use.
        guard: `(active, *operands) -> result`, which neither raises nor hangs unless `active`.
            Operations that may raise have one.
        idles: `(*labels) -> labels`. From a label for each operand, that of the operand which each
            result equals when `guard` is not `active`, or None. A write then needs no undoing.
        prune: `(used_results) -> (used_operands, kept_results, params)`, for one of many results.
        has_effect: Whether it must run even if its result is unused.
        may_raise: Whether some values of its operands make it raise.
        is_unique: Whether two applications to the same operands must stay two.
        costly: Whether a loop should save its result for the backward pass, not compute it again.
        onnx: The ONNX operator that it is written as.
    """

    name: str = field(kw_only=False)
    type_rule: TypeRule
    evaluate: Evaluate
    samples: Samples
    batch: Batch[Any] | None = None
    jvp: Sequence[Jvp | None] = ()
    joint_jvp: JointJvp | None = None
    transpose: Callable[..., Sequence[Any]] | None = None
    linear_in: tuple[int, ...] | None = None
    is_sum: bool = False
    square: Callable[..., Array] | None = None
    lower: Callable[..., Any] | None = None
    simplify: Simplify[Result] | None = None
    expand: Callable[..., Result] | None = None
    guard: Guard[Result] | None = None
    idles: Callable[..., Sequence[int | None]] | None = None
    prune: Prune | None = None
    multiple_results: bool = False
    has_effect: bool = False
    may_raise: bool = False
    is_unique: bool = False
    costly: bool = False
    onnx: str | None = None

    @property
    def is_differentiable(self) -> bool:
        """Whether a derivative can pass through it."""
        return bool(self.joint_jvp or any(self.jvp))

    def as_list(self, result: Any) -> Sequence[Any]:
        """What a rule gives for the results, as a sequence even if there is only one."""
        return result if self.multiple_results else (result,)

    def __call__(self, *operands: Array, **params: object) -> Result:
        return bind(self, operands, tuple(params.items()) if params else ())

    def __repr__(self) -> str:
        return self.name


def bind(primitive: Primitive[T], operands: Sequence[Array], params: Params) -> T:
    """Apply a primitive to arrays."""
    trace = state.trace
    if trace is not None:
        if trace.staged or primitive.has_effect:
            return trace.record(primitive, operands, params)
        for x in operands:
            if x.recorder is not None:
                return trace.record(primitive, operands, params)
    if state.watcher:
        return state.watcher.apply(primitive, operands, params)
    return evaluate(primitive, operands, params)


# NumPy keeps its error state in a context variable. Entering a prepared context silences
# floating-point warnings, as compiled code has none, at a tenth of the cost of `np.errstate`.
_quiet = contextvars.Context()
_quiet.run(np.seterr, all="ignore")
quiet_context = _quiet.copy

_result_types: BoundedCache[object, ArrayType | Sequence[ArrayType]] = BoundedCache(1 << 14)


def result_type(primitive: Primitive[object], types: Sequence[ArrayType], params: Params) -> Any:
    """The primitive's type rule, remembered unless that would keep a whole program alive."""
    key = (primitive, params, *types)
    found = _result_types.get(key)
    if found is None:
        found = primitive.type_rule(*types, **dict(params))
        if not primitive.multiple_results:
            _result_types.remember(key, found)
    return found


def evaluate(primitive: Primitive[T], operands: Sequence[Array], params: Params) -> T:
    """Compute a primitive's result: with NumPy, unless its operands are on a GPU."""
    given = [x.type for x in operands]
    types = result_type(primitive, given, params)
    for x in operands:
        if x.is_committed and (device := common_device(operands)) != CPU:
            results = _on_device(primitive, params, device, *given)(operands)
            return cast("T", results if primitive.multiple_results else results[0])
    found = quiet_context().run(primitive.evaluate, *[x.buffer for x in operands], **dict(params))
    if primitive.multiple_results:
        return cast("T", [Array(np.asarray(y), t) for y, t in zip(found, types, strict=True)])
    return cast("T", Array(np.asarray(found), types))


@functools.lru_cache(4096)
def _on_device(
    primitive: Primitive[object], params: Params, device: Device, *given: ArrayType
) -> Executable:
    types = (*given, *primitive.as_list(result_type(primitive, given, params)))
    inputs, outputs = tuple(range(len(given))), tuple(range(len(given), len(types)))
    program = Program(types, inputs, (Equation(primitive, inputs, params, outputs),), outputs)
    return find_backend(device.platform).compile(program, device)
