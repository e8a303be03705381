"""Questions about dtypes, where JAX programs look for them."""

import numpy as np

from funcarr.core.array import ArrayLike
from funcarr.core.modes import IN_32_BITS, state
from funcarr.core.types import DType, DTypeLike, canonical_dtype
from funcarr.eager.precision import NARROWER
from funcarr.lax.keywords import by_keyword
from funcarr.numpy import dtypes
from funcarr.numpy.dtypes import bfloat16, finfo, iinfo, result_type

__all__ = [
    "bfloat16", "canonicalize_dtype", "extended", "finfo", "iinfo", "issubdtype", "prng_key",
    "result_type", "scalar_type_of",
]  # fmt: skip

issubdtype = by_keyword("a", "b")(dtypes.issubdtype)

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "u": int, "c": complex}


class extended(np.generic):
    """The class of dtypes that are not NumPy's. No array has one."""


class prng_key(extended):
    """The class of JAX's dtypes for keys. No array has one, as a key is a pair of uint32."""


def canonicalize_dtype(dtype: DTypeLike, allow_extended_dtype: bool = False) -> DType:
    """The dtype that NumPy's data of this one gets, which with x64 off has 32 bits."""
    found = canonical_dtype(dtype)
    return NARROWER.get(found, found) if state.options & IN_32_BITS else found


def scalar_type_of(x: ArrayLike | DTypeLike) -> type:
    """Which of `bool`, `int`, `float` and `complex` an element of `x` would be in Python."""
    return _PYTHON_TYPES.get(result_type(x).kind, float)
