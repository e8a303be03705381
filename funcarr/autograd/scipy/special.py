"""`scipy.special`, with derivatives."""

import functools

import scipy.special

from funcarr import numpy as fnp
from funcarr.autograd.namespaces import Function, among, mirror
from funcarr.core.array import Array, ArrayLike
from funcarr.scipy import special


def _rgamma(z: ArrayLike) -> Array:
    """The reflection formula keeps the slopes at the poles of `gamma`, where this is 0."""
    x = fnp.asarray(z) * 1.0
    is_left, nearest = x < 0.5, fnp.round(x)
    sine = fnp.sin(fnp.pi * (x - nearest)) * (1 - 2 * (nearest % 2))
    return fnp.where(is_left, special.gamma(1 - x) * sine / fnp.pi, 1 / special.gamma(x))


def _erfcinv(y: ArrayLike) -> Array:
    return -special.ndtri(fnp.asarray(y) / 2) / 2**0.5


_TRACED: dict[str, Function] = {
    "erfcinv": _erfcinv,
    "j0": functools.partial(special.jv, 0),
    "j1": functools.partial(special.jv, 1),
    "jn": special.jv,
    "psi": special.digamma,
    "rgamma": _rgamma,
    "y0": functools.partial(special.yv, 0),
    "y1": functools.partial(special.yv, 1),
    "yn": lambda n, x: special.yv(fnp.trunc(n), x),
}

__all__ = list(scipy.special.__all__)
__getattr__ = mirror(__name__, scipy.special, _TRACED.get, among(special))
