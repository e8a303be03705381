"""Changing the dtype of a user's values without losing imaginary parts on the way."""

import warnings

import numpy as np

from funcarr.core.array import Array
from funcarr.core.errors import error
from funcarr.core.types import DType
from funcarr.lax.promotion import as_dtype


def _drops_parts(given: DType, wanted: DType) -> bool:
    return given.kind == "c" and wanted.kind not in "cb"


def require_whole(given: DType, wanted: DType) -> None:
    """Raise if a change of dtype would drop imaginary parts."""
    if _drops_parts(given, wanted):
        raise error(
            TypeError,
            f"{given} values would lose their imaginary parts as {wanted}. Use a complex dtype, "
            "or take `.real` first",
        )


def warn_unless_whole(given: DType, wanted: DType) -> None:
    """For the functions whose one job is to convert. They warn, as NumPy's and JAX's do."""
    if _drops_parts(given, wanted):
        message = f"converting {given} to {wanted} drops the imaginary parts; take `.real` first"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=3)


def cast_whole(x: Array | complex, dtype: DType) -> Array:
    """An operand in this dtype. Complex values must stay complex, and Python integers must fit."""
    if isinstance(x, Array):
        require_whole(x.dtype, dtype)
    return as_dtype(x, dtype)
