"""What the declarations of every kind share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.primitive import JointJvp, Primitive
from funcarr.core.primitive import Tangents as Tangents
from funcarr.core.types import ArrayType, DTypeLike, NDArray, Shape, kind_of

Operation: TypeAlias = Primitive[Array]
Rule: TypeAlias = Callable[..., Any]

_KIND_NAMES = {"b": "boolean", "i": "integer", "u": "unsigned", "f": "floating", "c": "complex"}
_SAMPLE_DTYPES = {"b": ["?"], "i": ["i8", "i1"], "u": ["u4"], "f": ["f8", "f4"], "c": ["c16"]}


def require(condition: bool, name: str, need: str, *types: ArrayType) -> None:
    """Refuse operands of the wrong types."""
    if not condition:
        raise error(TypeError, f"{name} needs {need}, but got {', '.join(map(str, types))}")


def require_dtype(name: str, kinds: str, *types: ArrayType) -> None:
    """Refuse operands unless they share one dtype, of one of NumPy's kinds."""
    dtype = types[0].dtype
    require(all(t.dtype == dtype for t in types), name, "operands of one dtype", *types)
    allowed = " or ".join(_KIND_NAMES[kind] for kind in kinds)
    require(kind_of(dtype) in kinds, name, f"{allowed} operands", *types)


def is_linear(operand: Array | ArrayType) -> bool:
    """In a transpose rule, whether the operation is linear in this operand."""
    return isinstance(operand, ArrayType)


def linear_jvp(primitive: Callable[[], Operation], count: int | None = 1) -> JointJvp:
    """The joint JVP of an operation that is linear in its first `count` operands together."""

    def rule(
        operands: Sequence[Array], tangents: Tangents, **params: object
    ) -> tuple[Array, Array]:
        filled = [p.zeros(x.type) if t is None else t for x, t in zip(operands[:count], tangents)]
        others = operands[len(filled) :]
        return primitive()(*operands, **params), primitive()(*filled, *others, **params)

    return rule


def batch_size(operands: Sequence[Array], batched: Sequence[bool]) -> int:
    return operands[batched.index(True)].shape[0]


def batch_all(operands: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The operands, with a batch axis given to those that lack one."""
    size = batch_size(operands, batched)
    return [x if has else p.repeat_first(x, size) for x, has in zip(operands, batched)]


def shifted(axes: Sequence[int]) -> tuple[int, ...]:
    """The same axes behind a batch axis."""
    return tuple(axis + 1 for axis in axes)


def sample_dtypes(kinds: str) -> list[str]:
    return [code for kind in kinds for code in _SAMPLE_DTYPES[kind]]


def random_array(
    rng: np.random.Generator, shape: Shape, dtype: DTypeLike, domain: tuple[float, float] = (-2, 2)
) -> NDArray:
    """Sample values: uniform over the domain for floats, and small for integers."""
    kind = np.dtype(dtype).kind
    if kind in "biu":
        low, high = (0, 2) if kind == "b" else (-9 if kind == "i" and domain[0] < 0 else 0, 10)
        return np.asarray(rng.integers(low, high, shape)).astype(dtype)
    imaginary = 1j * rng.uniform(0.2, 0.8, shape) if kind == "c" else 0
    return np.asarray(rng.uniform(*domain, shape) + imaginary).astype(dtype)
