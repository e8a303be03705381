"""Checking the arguments that many functions share: axes, shapes, dtypes and options."""

import operator
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias

from numpy.exceptions import AxisError

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.types import Axes, DType, DTypeLike, Shape, T, canonical_dtype
from funcarr.lax.placement import placed

if TYPE_CHECKING:
    from typing_extensions import TypeIs

Integers: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
"""One integer or several, as for a shape. An array of integers will do."""
Fills: TypeAlias = ArrayLike | tuple[ArrayLike, ...] | None
"""What pads a list of positions: one value, or one for each axis."""
Axis: TypeAlias = Integers | None
"""One axis or several. None stands for all of them."""
DeviceLike: TypeAlias = Device | str | None


def is_several(x: object) -> "TypeIs[Sequence[Any]]":
    """Whether `x` is a sequence or an array with an axis, rather than one value."""
    return isinstance(x, tuple | list | range) or getattr(x, "ndim", 0) > 0


def as_integers(values: Integers) -> tuple[int, ...]:
    """One integer, or a sequence of them, as a tuple."""
    return tuple(map(operator.index, values)) if is_several(values) else (operator.index(values),)


def as_shape(shape: Integers) -> Shape:
    extents = as_integers(shape)
    if min(extents, default=0) < 0:
        raise error(ValueError, f"negative dimensions are not allowed, but the shape is {extents}")
    return extents


def as_axis(axis: int, ndim: int) -> int:
    """An axis, counted from the front."""
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise error(AxisError, f"axis {axis} is out of bounds for array of dimension {ndim}")
    return axis % ndim


def as_axes(axis: Axis, ndim: int) -> Axes:
    """Distinct axes in the order given, counted from the front. None stands for all of them."""
    if axis is None:
        return tuple(range(ndim))
    axes = tuple([as_axis(k, ndim) for k in as_integers(axis)])
    if len(set(axes)) < len(axes):
        raise error(ValueError, f"repeated axis in {axis}")
    return axes


def dtype_or(dtype: DTypeLike | None, default: DType) -> DType:
    return default if dtype is None else canonical_dtype(dtype)


def no_out(out: object) -> None:
    if out is not None:
        raise error(TypeError, "funcarr arrays are immutable, so `out=` is not supported")


def not_in_place(name: str, inplace: bool) -> None:
    """NumPy's function returns nothing, so a call that was written for it must not pass quietly."""
    if inplace:
        advice = f"write `x = {name}(x, ..., inplace=False)`"
        raise error(ValueError, f"funcarr arrays are immutable, so {advice}")


def check_device(device: object) -> None:
    if not isinstance(device, Device | None) and device != CPU.platform:
        raise error(ValueError, f"`device` must be one of `funcarr.devices()`, not {device!r}")


def on_device(x: Array, device: DeviceLike) -> Array:
    """`x` where a `device` argument asks for it. An array on the CPU stays free to move."""
    check_device(device)
    device = CPU if isinstance(device, str) else device
    return x if device is None or device == x.device else placed(x, device)


def check_option(name: str, value: object, allowed: Sequence[object]) -> None:
    if value not in allowed:
        listed = ", ".join(map(repr, allowed))
        raise error(ValueError, f"`{name}` must be one of {listed}, not {value!r}")


def along(axis: int, entry: T) -> tuple[slice | T, ...]:
    """An index that applies one entry to an axis, which is not negative."""
    return (*[slice(None)] * axis, entry)


def lay_along(x: Array, shape: Shape, axes: Iterable[int]) -> Array:
    """`x` broadcast to `shape`, with its own axes at `axes`, where they fit or have length 1."""
    kept = [axis for axis, n in zip(axes, x.shape) if n == shape[axis]]
    return p.broadcast_along(p.reshape_to(x, tuple(shape[axis] for axis in kept)), shape, kept)
