"""Products of arrays, summed over chosen axes."""

import enum
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from numpy.lib.array_utils import normalize_axis_tuple

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import COARSE, state
from funcarr.core.types import FLOAT32, DTypeLike, canonical_dtype
from funcarr.eager.plans import planned
from funcarr.lax.casting import require_whole
from funcarr.lax.promotion import common_dtype, promote

__all__ = ["Precision", "batch_matmul", "dot", "dot_general"]


class Precision(enum.Enum):
    """The least precision that a product may use.

    Products have their dtype's in full, but `HIGH` lets a GPU round float32 factors to TF32.
    """

    DEFAULT = "default"
    HIGH = "high"
    HIGHEST = "highest"


PrecisionLike: TypeAlias = Precision | str | tuple[Precision | str | None, ...] | None
_IS_COARSE: dict[object, bool | None] = {
    **dict.fromkeys([None, Precision.DEFAULT, "default"]),
    **dict.fromkeys([Precision.HIGHEST, "highest", "float32"], False),
    **dict.fromkeys([Precision.HIGH, "high", "tensorfloat32"], True),
    **dict.fromkeys(["bfloat16_3x", "bfloat16", "fastest"], True),
}


def require_precision(precision: object) -> bool | None:
    """Refuse what is not a level, or a pair. Gives whether factors may be rounded, if it says."""
    levels = precision if isinstance(precision, tuple | list) else [precision]
    for level in levels:
        if not isinstance(level, Hashable) or level not in _IS_COARSE:
            raise error(ValueError, f"{level!r} is not a precision, such as 'high' or 'highest'")
    answers = {_IS_COARSE[level] for level in levels}
    return answers == {True} if answers - {None} else None


def with_precision(options: int, precision: object) -> int:
    """A thread's options, with this as the default of products."""
    return options | COARSE if require_precision(precision) else options & ~COARSE


def factors(
    operands: Sequence[ArrayLike], preferred: DTypeLike | None, precision: PrecisionLike = None
) -> list[Array]:
    """The operands in one dtype, which is at least as wide as the preferred one."""
    may_round = None if precision is None else require_precision(precision)
    arrays: list[Any] = list(operands)
    if not all(isinstance(x, Array) and x.type.dtype is arrays[0].type.dtype for x in arrays):
        arrays = promote(*arrays)
    if preferred is not None:
        require_whole(arrays[0].dtype, canonical_dtype(preferred))
        dtype = common_dtype([arrays[0].dtype, canonical_dtype(preferred)])
        arrays = [p.cast(x, dtype) for x in arrays]
    if state.options & COARSE if may_round is None else may_round:
        return [p.coarse(x) if x.dtype == FLOAT32 and state.trace else x for x in arrays]
    return arrays


def as_preferred(x: Array, preferred: DTypeLike | None) -> Array:
    """A product of `factors`, in the preferred dtype if there is one."""
    return x if preferred is None else p.cast(x, canonical_dtype(preferred))


@planned(2)
def dot_general(
    lhs: ArrayLike, rhs: ArrayLike, dimension_numbers: Sequence[Sequence[Sequence[int]]],
    precision: PrecisionLike = None, preferred_element_type: DTypeLike | None = None,
) -> Array:  # fmt: skip
    """A product, given `((lhs_summed, rhs_summed), (lhs_batch, rhs_batch))` axes.

    The result has the batch axes, then the other axes of `lhs`, then those of `rhs`.
    """
    x, y = factors((lhs, rhs), preferred_element_type, precision)
    (x_summed, y_summed), (x_batch, y_batch) = dimension_numbers
    x_paired = normalize_axis_tuple((*x_batch, *x_summed), x.ndim)
    y_paired = normalize_axis_tuple((*y_batch, *y_summed), y.ndim)
    lengths = [x.shape[k] for k in x_paired], [y.shape[k] for k in y_paired]
    if lengths[0] != lengths[1] or len(x_batch) != len(y_batch):
        message = f"the shapes {x.shape} and {y.shape} do not pair up as {dimension_numbers}"
        raise error(ValueError, message)
    partner = dict(zip(y_paired, x_paired))
    right = [partner.get(k, x.ndim + k) for k in range(y.ndim)]
    result = [*x_paired[: len(x_batch)], *p.other_axes(x.ndim, x_paired)]
    result += [label for label in right if label >= x.ndim]
    product = p.contract_labelled(x, range(x.ndim), y, right, result)
    return as_preferred(product, preferred_element_type)


@planned(2)
def dot(
    lhs: ArrayLike, rhs: ArrayLike, precision: PrecisionLike = None,
    preferred_element_type: DTypeLike | None = None, *,
    dimension_numbers: Sequence[Sequence[Sequence[int]]] | None = None,
) -> Array:  # fmt: skip
    """The product of vectors and matrices, or `dot_general` if `dimension_numbers` are given."""
    x, y = promote(lhs, rhs)
    if dimension_numbers is None and not {x.ndim, y.ndim} <= {1, 2}:
        raise error(ValueError, f"dot takes vectors and matrices, not {x.type} and {y.type}")
    numbers = dimension_numbers or (([-1], [0]), ([], []))
    return dot_general(x, y, numbers, precision, preferred_element_type)


@planned(2)
def batch_matmul(lhs: ArrayLike, rhs: ArrayLike, precision: PrecisionLike = None) -> Array:
    """The products of two stacks of matrices with the same leading axes."""
    x, y = as_array(lhs), as_array(rhs)
    return dot_general(x, y, (([-1], [-2]), (range(x.ndim - 2), range(y.ndim - 2))), precision)
