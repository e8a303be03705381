"""Turning what users bring into arrays, and changing their dtype."""

import sysconfig
from collections.abc import Sequence
from itertools import chain

import numpy as np

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike, from_numpy
from funcarr.core.errors import error
from funcarr.core.primitive import quiet_context
from funcarr.core.tracer import Tracer, as_strong
from funcarr.core.types import FLOAT64, ArrayType, DType, DTypeLike, canonical_dtype, kind_of
from funcarr.eager.direct import adopted, is_eager
from funcarr.eager.plans import planned
from funcarr.lax.casting import require_whole, warn_unless_whole
from funcarr.lax.promotion import Operand, as_operand, common_dtype, signature
from funcarr.numpy.arguments import DeviceLike, check_option, dtype_or, on_device

__all__ = ["array", "asarray", "astype", "copy"]

_ORDERS = (None, "C", "F", "A", "K")  # no array shows its layout, so all of them are met
_MAX_DEPTH = 64
_planned_cast = planned(1)(p.cast)

# In this context NumPy raises where the processor finds that a float fits no int32 or int64.
# Only x86 always does: for ARM, compilers convert to 64 bits and then drop the upper half.
_FINDS_OVERFLOW = sysconfig.get_platform().endswith(("x86_64", "amd64"))
_strict = quiet_context()
_strict.run(np.seterr, invalid="raise")


def asarray(
    a: ArrayLike, dtype: DTypeLike | None = None, order: str | None = None, *,
    copy: bool | None = None, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """An array from a number, a NumPy array, a pandas column, or nested lists of any of these.

    Anything but an `Array` is copied, so changing it later changes nothing here.

    Args:
        a: The values.
        dtype: The result's. By default it follows from the values.
        device: Where to put it.

    >>> import funcarr.numpy as np
    >>> np.asarray([[1, 2], [3, 4]], np.float32)
    Array([[1., 2.],
           [3., 4.]], dtype=float32)
    """
    if dtype is order is device is None and isinstance(a, Array) and not a.weak:
        return a.snapshot()
    check_option("order", order, _ORDERS)
    wanted = None if dtype is None else canonical_dtype(dtype)
    if copy is False and not (isinstance(a, Array) and (wanted is None or wanted == a.dtype)):
        raise error(ValueError, "`copy=False` needs a funcarr array that has the dtype already")
    if isinstance(a, list | tuple) and _holds_arrays(a):
        return on_device(_from_nested(a, wanted), device)
    return on_device(_converted(a, wanted), device)


def _converted(a: ArrayLike, dtype: DType | None) -> Array:
    if dtype is not None and isinstance(a, Array | np.ndarray | np.generic):
        require_whole(a.dtype, dtype)
    if isinstance(a, Array):
        a = as_strong(a)
    else:
        # NumPy leaves floats that an integer cannot hold to the processor, and `cast` does not.
        to_integer = dtype is not None and dtype.kind in "iu"
        rounds = to_integer and isinstance(a, np.ndarray | np.generic) and kind_of(a.dtype) == "f"
        a = quiet_context().run(from_numpy, a, None if rounds else dtype)
    return a if dtype is None else _cast(a, dtype)


def _cast(x: Array, dtype: DType) -> Array:
    shape, given = x.type
    if given == dtype:
        return x
    if not (x.is_plain and is_eager()):
        return _planned_cast(x, dtype)
    if given.kind == "f" and dtype.kind == "i" and dtype.itemsize >= 4 and _FINDS_OVERFLOW:
        try:
            return Array(_strict.copy().run(x.buffer.astype, dtype), ArrayType(shape, dtype))
        except FloatingPointError:
            pass  # some must saturate
    return adopted(quiet_context().run(p.convert.evaluate, x.buffer, dtype))


def _holds_arrays(nested: Sequence[object]) -> bool:
    """Looks at one level at a time, so that big plain lists cost no Python code per element."""
    for _ in range(_MAX_DEPTH):
        kinds = set(map(type, nested))
        if any(issubclass(kind, Array) for kind in kinds):
            return True
        if not any(issubclass(kind, list | tuple) for kind in kinds):
            break
        nested = list(chain.from_iterable(x for x in nested if isinstance(x, list | tuple)))
    return False


def _leaves(nested: ArrayLike) -> list[Operand]:
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in _leaves(item)]
    return [as_operand(nested)]


def _from_nested(nested: ArrayLike, dtype: DType | None) -> Array:
    leaves = _leaves(nested)
    if dtype is None:
        dtype = common_dtype(list(dict.fromkeys(map(signature, leaves))))
    is_traced = any(isinstance(leaf, Tracer) for leaf in leaves)

    def build(item: ArrayLike) -> Array:
        if not (isinstance(item, list | tuple) and _holds_arrays(item)):
            return _converted(item, dtype)
        rows = list(map(build, item))
        if len(shapes := {row.shape for row in rows}) > 1:
            raise error(ValueError, f"a list with inhomogeneous shapes {shapes} is not an array")
        if is_traced or any(isinstance(row, Tracer) for row in rows):
            return p.concatenate([p.reshape(row, shape=(1, *row.shape)) for row in rows], 0)
        return from_numpy([row.concrete("`asarray`") for row in rows], dtype)

    return build(nested)


def array(
    object: ArrayLike, dtype: DTypeLike | None = None, copy: bool | None = True,
    order: str | None = "K", ndmin: int = 0, *, device: DeviceLike = None,
) -> Array:  # fmt: skip
    """Like `asarray`, with at least `ndmin` axes.

    Args:
        object: Anything that `asarray` takes.
        dtype: The result's. By default it follows from the values.
        ndmin: Axes of length 1 are put in front until there are this many.

    >>> import funcarr.numpy as np
    >>> np.array([1, 2], np.float32, ndmin=2)
    Array([[1., 2.]], dtype=float32)
    """
    x = asarray(object, dtype, order, copy=copy, device=device)
    return p.reshape_to(x.__copy__() if copy else x, (1,) * (ndmin - x.ndim) + x.shape)


def copy(a: ArrayLike, order: str | None = None) -> Array:
    """The same values in another array. The two share their memory until one is donated."""
    return array(a, order=order)


def astype(
    x: ArrayLike, /, dtype: DTypeLike, copy: bool = False, device: DeviceLike = None
) -> Array:
    """`x` in another dtype. Floats that an integer dtype cannot hold saturate, and NaN gives 0."""
    given, wanted = asarray(x, device=device), dtype_or(dtype, FLOAT64)
    warn_unless_whole(given.dtype, wanted)
    converted = _cast(given, wanted)
    return converted.__copy__() if copy else converted
