"""Raising an exception from inside a program."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from funcarr import primitives as p
from funcarr.core.array import Array, scalar
from funcarr.core.errors import error
from funcarr.core.primitive import sample
from funcarr.core.types import BOOL, INT64, ArrayType, DType, NDArray
from funcarr.primitives import kinds, rules
from funcarr.primitives.rules import Operation

__all__ = ["Failure", "cast_number", "check", "checked", "checked_or_nan"]


WITHOUT_CHECKS: dict[type[Exception], str] = {
    IndexError: ". Under `funcarr.checks(False)` it would be clipped or dropped",
    LinAlgError: ". Under `funcarr.checks(False)` the result would be NaN",
}


class Failure(NamedTuple):
    """An exception to raise. `{}` in the message stands for the offending integer.

    `{float}` stands for the float64 that has its bits.
    """

    kind: type[Exception]
    message: str

    def exception(self, detail: int) -> Exception:
        message = self.message.replace("{}", str(detail))
        if "{float}" in message:
            message = message.replace("{float}", str(np.int64(detail).view(np.float64)))
        return error(self.kind, message + WITHOUT_CHECKS.get(self.kind, ""))

    def __repr__(self) -> str:
        return self.kind.__name__


def _checked_type(x: ArrayType, ok: ArrayType, detail: ArrayType, failure: Failure) -> ArrayType:
    fits = ok.dtype == BOOL and detail == ArrayType(ok.shape, INT64)
    rules.require(fits, "check", "booleans, and int64 details of their shape", ok, detail)
    return x


def _check(x: NDArray, ok: NDArray, detail: NDArray, failure: Failure) -> NDArray:
    if not ok.all():
        raise failure.exception(int(np.ravel(detail)[np.argmin(ok)]))
    return x


def _check_batch(operands: Sequence[Array], batched: list[bool], failure: Failure) -> Array:
    return check(*rules.batch_all(operands, batched), failure=failure)


check: Operation = kinds.Check(
    "check",
    type_rule=_checked_type,
    evaluate=_check,
    batch=_check_batch,
    jvp=(lambda t, *_, failure: t, None, None),
    simplify=lambda simplifier, x, ok, detail, failure: x if simplifier.number(ok) else None,
    may_raise=True,
    guard=lambda active, x, ok, detail, failure: check(x, ok | ~active, detail, failure=failure),
    idles=lambda x, *_, failure: [x],
    samples=lambda rng: [
        sample(rng.normal(size=9), np.ones(9, bool), np.arange(9), failure=Failure(ValueError, ""))
    ],
)
"""`x`, after raising unless all of `ok` holds. It need not raise if nothing uses the result."""


def checked(
    x: Array, ok: Array, kind: type[Exception], message: str, detail: Array | None = None
) -> Array:
    """`check`, from the exception's class and message."""
    if detail is None:
        detail = p.broadcast_to(scalar(0, INT64), ok.shape)
    return check(x, ok, detail, failure=Failure(kind, message))


def checked_or_nan(x: Array, ok: Array, message: str, is_quiet: bool) -> Array:
    """The result of a factorisation, with `ok` for each of its matrices or of their rows."""
    if not is_quiet:
        return checked(x, ok, LinAlgError, message)
    ok = p.reduce_min(ok, axes=tuple(range(x.ndim - 2, ok.ndim))) if ok.ndim > x.ndim - 2 else ok
    return p.select(p.broadcast_along(ok, x.shape, range(ok.ndim)), x, p.like(np.nan, x))


def cast_number(x: Array, dtype: DType) -> Array:
    """`cast` for what was a Python number. As in NumPy, an integer that does not fit raises."""
    if x.dtype != dtype and x.dtype.kind in "iu" and dtype.kind in "iu":
        have, want = np.iinfo(x.dtype), np.iinfo(dtype)
        fits = (x >= p.like(max(have.min, want.min), x)) & (x <= p.like(min(have.max, want.max), x))
        message = f"Python integer {{}} out of bounds for {dtype}"
        x = checked(x, fits, OverflowError, message, p.cast(x, INT64))
    return p.cast(x, dtype)
