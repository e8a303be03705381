"""Types for annotations."""

from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from funcarr.core.array import Array

__all__ = ["ArrayLike", "DTypeLike"]

ArrayLike: TypeAlias = Array | np.ndarray | np.bool_ | np.number | bool | int | float | complex
"""An array of funcarr's or NumPy's, or a number. It also works with `isinstance`."""
