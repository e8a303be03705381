"""`scipy.stats`, with derivatives. Each distribution that funcarr has is a module."""

import math
import sys
from types import ModuleType

import numpy as np
import scipy.stats

from funcarr import numpy as fnp
from funcarr.autograd.namespaces import Function, among, mirror
from funcarr.autograd.values import getval
from funcarr.core.array import Array, ArrayLike
from funcarr.scipy import stats

_LOG_2PI = math.log(2 * math.pi)


def _normal(mean: ArrayLike | None, cov: ArrayLike) -> tuple[Array, Array]:
    """A mean vector and a covariance matrix, from any of the forms that SciPy takes."""
    spread = fnp.asarray(cov)
    centre = fnp.zeros(spread.shape[:1] or 1) if mean is None else fnp.atleast_1d(mean)
    return centre, spread * fnp.eye(len(centre)) if spread.ndim < 2 else spread


def _normal_logpdf(
    x: ArrayLike, mean: ArrayLike | None = None, cov: ArrayLike = 1, allow_singular: bool = False
) -> Array:
    centre, matrix = _normal(mean, cov)
    points = fnp.atleast_1d(x)
    points = points[:, None] if points.ndim == 1 and len(centre) == 1 else points
    if not allow_singular:
        return stats.multivariate_normal.logpdf(points, centre, matrix).squeeze()
    # Unit variance is added where there is none, and its share of the density is taken out again.
    variances, axes = np.linalg.eigh(getval(matrix))
    least = 1e6 * np.finfo(variances.dtype).eps * abs(variances).max()  # SciPy's cutoff
    null = axes[:, abs(variances) <= least]
    full = stats.multivariate_normal.logpdf(points, centre, matrix + null @ null.T)
    is_off = fnp.linalg.norm((points - centre) @ null, axis=-1) > 1e3 * least
    return fnp.where(is_off, -fnp.inf, full + null.shape[1] * _LOG_2PI / 2).squeeze()


def _normal_entropy(mean: ArrayLike | None = None, cov: ArrayLike = 1) -> Array:
    centre, matrix = _normal(mean, cov)
    deviations = fnp.diagonal(fnp.linalg.cholesky(matrix))
    return fnp.log(deviations).sum() + len(centre) * (1 + _LOG_2PI) / 2


_TRACED: dict[str, dict[str, Function]] = {
    "multivariate_normal": {
        "entropy": _normal_entropy,
        "logpdf": _normal_logpdf,
        "pdf": lambda *args, **kwargs: fnp.exp(_normal_logpdf(*args, **kwargs)),
    }
}


def _distribution(name: str) -> ModuleType:
    """A module that `import` finds as if it were a file of a package."""
    ours, module = getattr(stats, name), ModuleType(f"{__name__}.{name}")
    finders = _TRACED.get(name, {}).get, among(ours)
    find = mirror(module.__name__, getattr(scipy.stats, name), *finders)
    vars(module).update(__getattr__=find, __all__=[*ours.__all__], __doc__=ours.__doc__)
    return sys.modules.setdefault(module.__name__, module)


__all__ = [name for name in stats.__all__ if isinstance(getattr(stats, name), ModuleType)]
globals().update({name: _distribution(name) for name in __all__})
