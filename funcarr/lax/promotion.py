"""NumPy's dtype promotion and broadcasting, in front of primitives that do neither."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array, scalar
from funcarr.core.errors import error
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.primitive import Primitive, quiet_context
from funcarr.core.tracer import WEAK_TYPES
from funcarr.core.types import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    DType,
    Shape,
    canonical_dtype,
    is_inexact,
)
from funcarr.eager.borrowing import on_numpy_arrays
from funcarr.eager.plans import Plans, planned

F = TypeVar("F", bound=Callable[..., object])
Operand: TypeAlias = Array | complex
Signature: TypeAlias = DType | type
"""What decides a result's dtype: an array's dtype, or `int`, `float` or `complex` if it is weak."""

_NUMBERS, _REAL = (int, float, complex), (float, int)
_WEAK_KINDS: dict[str, Signature] = {"b": BOOL, "i": int, "u": int, "f": float, "c": complex}
_HALF: DType = np.dtype(np.float16)


def as_operand(x: ArrayLike) -> Operand:
    """An array, or a Python number, which stays as it is until its dtype is known."""
    return x if isinstance(x, Array) or type(x) in _NUMBERS else as_array(x)  # type: ignore[return-value]


def signature(x: object) -> Signature:
    """The signature of an operand."""
    if isinstance(x, Array):
        return _WEAK_KINDS[x.dtype.kind] if x.weak else x.type.dtype
    return type(x)


def _with_bfloat16(
    resolve: Callable[[list[Signature]], Sequence[DType]], signatures: Sequence[Signature]
) -> list[DType]:
    """Resolve dtypes, with bfloat16 promoting as float16 does. Together they give float32."""
    brain = [s for s in signatures if isinstance(s, np.dtype) and s.kind == "V"]
    if not brain:
        return [canonical_dtype(dtype) for dtype in resolve(list(signatures))]
    half = FLOAT32 if any(s is _HALF for s in signatures) else brain[0]
    found = resolve([_HALF if s is brain[0] else s for s in signatures])
    return [half if dtype == _HALF else dtype for dtype in found]


def common_dtype(signatures: Sequence[Signature]) -> DType:
    """NumPy's `result_type`."""
    resolve = lambda found: [np.result_type(*(s() if isinstance(s, type) else s for s in found))]
    return _with_bfloat16(resolve, signatures)[0]


def as_dtype(x: Operand, dtype: DType) -> Array:
    """An operand as an array of this dtype."""
    if isinstance(x, Array):
        return x if x.type.dtype is dtype else (p.cast_number if x.weak else p.cast)(x, dtype)
    return quiet_context().run(scalar, x, dtype)


def promote(*values: ArrayLike) -> list[Array]:
    """The values as arrays of their common dtype."""
    operands = list(map(as_operand, values))
    dtype = common_dtype(list(map(signature, operands)))
    return [as_dtype(x, dtype) for x in operands]


def promote_inexact(*values: ArrayLike) -> list[Array]:
    """Like `promote`, with booleans and integers as float64."""
    arrays = promote(*values)
    return arrays if is_inexact(arrays[0].dtype) else [p.cast(x, FLOAT64) for x in arrays]


@functools.lru_cache(1024)
def common_shape(*shapes: Shape) -> Shape:
    """NumPy's `broadcast_shapes`."""
    ndim = max(map(len, shapes), default=0)
    extents = [set(column) - {1} for column in zip(*((1,) * (ndim - len(s)) + s for s in shapes))]
    if any(len(found) > 1 for found in extents):
        listed = " ".join(map(str, shapes))
        raise error(ValueError, f"operands could not be broadcast together with shapes {listed}")
    return tuple(found.pop() if found else 1 for found in extents)


def aligned(*arrays: Array) -> list[Array]:
    """The operands of an elementwise primitive: all but scalars are broadcast to one shape."""
    shape = common_shape(*[x.type.shape for x in arrays])
    return [p.broadcast_to(x, shape) if x.type.shape else x for x in arrays]


@functools.lru_cache(4096, typed=True)
def loop_dtypes(ufunc: np.ufunc, *signatures: Signature) -> list[DType]:
    """The dtypes that NumPy would convert a ufunc's operands to."""
    if all(isinstance(s, type) for s in signatures):
        signatures = tuple(map(np.dtype, signatures))
    try:
        found = _with_bfloat16(
            lambda s: ufunc.resolve_dtypes((*s, *[None] * ufunc.nout)), signatures
        )
    except TypeError:
        names = ", ".join(getattr(s, "__name__", str(s)) for s in signatures)
        raise error(TypeError, f"{ufunc.__name__} does not take operands of type {names}") from None
    return found[: ufunc.nin]


def ufunc_operands(ufunc: np.ufunc, *values: ArrayLike) -> list[Array]:
    """The values promoted as NumPy does for this ufunc, and aligned."""
    operands = list(map(as_operand, values))
    return aligned(*map(as_dtype, operands, loop_dtypes(ufunc, *map(signature, operands))))


def _promoted_in_32_bits(ufunc: np.ufunc, values: Sequence[ArrayLike]) -> Sequence[ArrayLike]:
    """As in JAX, integers become the float that they meet, or else float32, whatever their size."""
    dtypes = [x.dtype for x in values if isinstance(x, Array | np.ndarray)]
    if len(values) != ufunc.nin or (dtypes and not any(dtype.kind in "biu" for dtype in dtypes)):
        return values
    operands = list(map(as_operand, values))
    signatures = list(map(signature, operands))
    strong = [s for s in signatures if isinstance(s, np.dtype)]
    target = next(filter(is_inexact, strong), FLOAT32)
    return [
        as_dtype(x, target) if _is_whole(s) and is_inexact(to) else x
        for x, s, to in zip(operands, signatures, loop_dtypes(ufunc, *signatures))
    ]


def _is_whole(signature: Signature) -> bool:
    return not is_inexact(signature) if isinstance(signature, np.dtype) else signature is int


def promoting_as(ufunc: np.ufunc, function: F) -> F:
    """Mark a function as taking what this ufunc does, for the 32-bit mode."""
    function.promoted_in_32_bits = functools.partial(_promoted_in_32_bits, ufunc)  # type: ignore[attr-defined]
    return function


def unary(ufunc: np.ufunc, primitive: Primitive[Array]) -> Callable[[ArrayLike], Array]:
    """A primitive as a function that takes what the NumPy ufunc does."""

    @planned(1)
    def promoting(x: ArrayLike, /) -> Array:
        return primitive(*ufunc_operands(ufunc, x))

    return _named_like(ufunc, promoting_as(ufunc, promoting))


_numbers: defaultdict[DType, BoundedCache[float | str, Array]] = defaultdict(
    lambda: BoundedCache(256)
)


def recurring_number(x: float, dtype: DType) -> Array:
    """Numbers that recur are one array, so one input of a trace. The key tells 0.0 from -0.0."""
    known, key = _numbers[dtype], x or str(x)
    found = known.get(key)
    return known.remember(key, as_dtype(x, dtype)) if found is None else found


def _beside(x: Any, other: ArrayLike) -> Any:
    """An operand, with a real Python number as the array that it would become beside `other`."""
    if type(x) not in _REAL or not isinstance(other, Array):
        return as_operand(x)
    dtype = other.type.dtype
    if is_inexact(dtype):
        return recurring_number(x, dtype)
    if type(x) is float:
        return recurring_number(x, FLOAT64)
    dtype = INT64 if dtype.kind == "b" else dtype
    return (
        recurring_number(x, dtype) if 0 <= x < 128 or (dtype is INT64 and abs(x) < 1 << 63) else x
    )


def binary(
    ufunc: np.ufunc, primitive: Callable[..., Array]
) -> Callable[[ArrayLike, ArrayLike], Array]:
    """A primitive as a function that promotes and broadcasts as the NumPy ufunc does.

    It keeps its own plans, as `planned` takes 1.4 times as long over two small operands.
    """
    plans, equivalent = Plans(), ufunc if getattr(primitive, "evaluate", None) is ufunc else None

    def promoting(x1: ArrayLike, x2: ArrayLike) -> Array:
        return primitive(*ufunc_operands(ufunc, x1, x2))

    general = promoting_as(ufunc, planned(2)(promoting))

    def function(x1: Any, x2: Any, /) -> Any:
        if state.narrows or (type(x1) in WEAK_TYPES and type(x2) in WEAK_TYPES):
            return general(x1, x2)
        if not isinstance(x1, Array):
            if type(x1) not in _REAL or not isinstance(x2, Array) or x2.type.dtype.kind != "f":
                return otherwise(x1, x2)
            x1 = recurring_number(x1, x2.type.dtype)
        elif not isinstance(x2, Array):
            if type(x2) not in _REAL or x1.type.dtype.kind != "f":
                return otherwise(x1, x2)
            x2 = recurring_number(x2, x1.type.dtype)
        key = (x1.type, x2.type, x1.weak, x2.weak) if x1.weak or x2.weak else (x1.type, x2.type)
        plan = plans.get(key)
        if plan:
            return plan.apply(x1, x2)
        return plans.miss(key, promoting, x1, x2, equivalent=equivalent)

    def otherwise(x1: ArrayLike, x2: ArrayLike) -> Any:
        if type(x1) is np.ndarray or type(x2) is np.ndarray:
            return on_numpy_arrays(function, x1, x2)
        x1, x2 = _beside(x1, x2), _beside(x2, x1)
        return (function if isinstance(x1, Array) and isinstance(x2, Array) else promoting)(x1, x2)

    vars(function).update(follows_precision=True, plans=plans)
    return _named_like(ufunc, function)


def _named_like(ufunc: np.ufunc, function: F) -> F:
    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__module__ = "funcarr.numpy"
    function.__doc__ = f"`numpy.{ufunc.__name__}`, element by element."
    return function
