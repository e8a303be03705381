"""The upper tail of the incomplete beta function, on NumPy arrays."""

import numpy as np

from funcarr.core.types import NDArray
from funcarr.primitives.special.declare import scipy_special

__all__ = ["upper_beta_tail"]


def upper_beta_tail(a: NDArray, b: NDArray, x: NDArray) -> NDArray:
    """As `betainc(b, a, 1 - x)`, since SciPy's own works in long doubles, at a tenth of the speed.

    The slope makes up for what `1 - x` has lost. Where it cannot, SciPy's own is used after all.
    """
    scipy, mirror = scipy_special(), 1 - x
    result, lost = scipy.betainc(b, a, mirror), (1 - mirror) - x
    lost = lost * (abs(lost) > 2.0**-51 * x)  # SciPy's own roundings move `x` as far
    if not np.count_nonzero(lost):
        return result
    log_slope = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - scipy.betaln(a, b)
    change = lost * np.exp(log_slope)
    is_curved = abs(lost) * (1 + a + 2 * b * abs(x)) > 1e-8 * x
    result = np.asarray(result + np.where(np.isfinite(change), change, 0))
    if np.count_nonzero(is_curved):
        result[is_curved] = scipy.betaincc(*(v[is_curved] for v in np.broadcast_arrays(a, b, x)))
    return result
