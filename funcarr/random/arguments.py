"""The shapes, dtypes and parameters that samplers take."""

from collections.abc import Sequence
from typing import TypeAlias

from funcarr.core.array import Array, ArrayLike, as_array
from funcarr.core.errors import error
from funcarr.core.modes import IN_32_BITS, state
from funcarr.core.types import FLOAT64, INT64, DType, DTypeLike, Shape, canonical_dtype, kind_of
from funcarr.eager.precision import NARROWER
from funcarr.lax.arrays import as_shape
from funcarr.lax.casting import cast_whole
from funcarr.lax.promotion import common_shape

Size: TypeAlias = Sequence[int] | None
"""The shape of a sample. None means that of the parameters, broadcast together."""


def named_or(dtype: DTypeLike | None, default: DType) -> DType:
    """The dtype to draw in. Narrowing a draw afterwards would not give JAX's."""
    if dtype is not None:
        return canonical_dtype(dtype)
    return NARROWER[default] if state.options & IN_32_BITS else default


def float_dtype(dtype: DTypeLike | None) -> DType:
    found = named_or(dtype, FLOAT64)
    if kind_of(found) != "f":
        raise error(ValueError, f"this distribution needs a floating dtype, not {found}")
    return found


def integer_dtype(dtype: DTypeLike | None) -> DType:
    found = named_or(dtype, INT64)
    if found.kind not in "iu":
        raise error(ValueError, f"this distribution needs an integer dtype, not {found}")
    return found


def sample_shape(shape: Size, *parameter_shapes: Shape) -> Shape:
    """The shape that was asked for, which the parameters must broadcast to."""
    if shape is None:
        return common_shape(*parameter_shapes)
    wanted = as_shape(shape)
    if common_shape(wanted, *parameter_shapes) != wanted:
        shapes = ", ".join(map(str, parameter_shapes))
        raise error(ValueError, f"parameters of shape {shapes} do not broadcast to {wanted}")
    return wanted


def parameters(
    shape: Size, dtype: DTypeLike | None, *values: ArrayLike
) -> tuple[Shape, DType, list[Array]]:
    """A sample's shape and floating dtype, and the parameters in that dtype."""
    found = float_dtype(dtype)
    arrays = [cast_whole(as_array(x), found) for x in values]
    return sample_shape(shape, *(x.shape for x in arrays)), found, arrays
