"""Vector quantisation."""

import funcarr.numpy as fnp
from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.eager.plans import planned
from funcarr.lax.promotion import promote_inexact
from funcarr.numpy.analysis.common import require
from funcarr.scipy.corners import elements
from funcarr.scipy.distances import over_distances
from funcarr.scipy.linalg.operands import finite_if

__all__ = ["vq"]


@planned(2)
def vq(obs: ArrayLike, code_book: ArrayLike, check_finite: bool = False) -> tuple[Array, Array]:
    """For each row of `obs`, the number of the nearest row of `code_book`, and the distance to it.

    >>> vq([[0.0, 1.0], [3.0, 9.0]], [[0.0, 5.0], [0.0, 0.0]])
    (Array([1, 0], dtype=int64), Array([1., 5.], dtype=float64))
    """
    x, codes = (finite_if(check_finite, v) for v in promote_inexact(obs, code_book))
    fits = x.ndim == codes.ndim and x.ndim in (1, 2) and x.shape[1:] == codes.shape[1:]
    require(fits and len(codes) > 0, f"{x.type} cannot be matched with the codes {codes.type}")
    if x.ndim == 1:
        x, codes = x[:, None], codes[:, None]
    nearest = over_distances(fnp.argmin, *(p.at_least_single(v) for v in (x, codes)))
    return nearest, fnp.linalg.norm(x - elements(codes, [nearest]), axis=-1)
