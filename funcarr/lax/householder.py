"""Householder's reflections, and the reductions that are stored as LAPACK stores them.

A reflection is `I - tau * outer(v, conj(v))`. Its vector starts with zeros and a 1, which are not
stored.
"""

import math
from collections.abc import Callable, Sequence

from funcarr import primitives as p
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.eager.plans import planned
from funcarr.lax.arrays import rev
from funcarr.lax.control_flow import scan
from funcarr.lax.matrices import as_inexact, as_matrices
from funcarr.transforms.vmap import vmap


def _on_each(function: Callable[..., Sequence[Array]], a: Array, *rest: Array) -> list[Array]:
    """A function of one matrix, over the batch of `a`."""
    batch = a.shape[:-2]
    if not batch:
        return list(function(a, *rest))
    flat = [x.reshape(math.prod(batch), *x.shape[len(batch) :]) for x in (a, *rest)]
    return [y.reshape(*batch, *y.shape[1:]) for y in vmap(function)(*flat)]


def _reflected(a: Array, v: Array, tau: Array) -> Array:
    return a - (tau * v)[:, None] * (v.conj() @ a)


def _reflection(x: Array, k: Array) -> tuple[Array, Array]:
    """`v` and `tau`, whose adjoint makes `x[k]` real and the later elements zero."""
    rows, head = p.iota(size=len(x)), x[k]
    tail = p.gate(rows > k, x)
    size = p.length(p.gate(rows >= k, x), (0,))
    beta = p.select(head.real < 0, size, -size)
    is_needed = (tail != 0).any() | (head.imag != 0)
    v = p.gate(is_needed, tail / (head - beta)) + (rows == k)
    return v, p.gate(is_needed, (beta - head) / beta)


def _reduced(a: Array) -> tuple[Array, Array]:
    if len(a) < 2:
        return a, p.zeros(a.type.with_shape((0,)))

    def step(h: Array, k: Array) -> tuple[Array, tuple[Array, Array]]:
        v, tau = _reflection(h[:, k], k + 1)
        h = _reflected(h, v, tau.conj())
        return h - (h @ v)[:, None] * (tau * v.conj()), (v, tau)

    h, (vectors, taus) = scan(step, a, p.iota(size=len(a) - 1))
    is_vector = p.axis_iota(a.shape, 0) > p.axis_iota(a.shape, 1) + 1
    return p.select(is_vector, p.concatenate([vectors.T, h[:, -1:]], 1), h), taus


@planned(1)
def hessenberg(a: ArrayLike) -> tuple[Array, Array]:
    """The Hessenberg form with the reflections' vectors below it, and their `taus`.

    `funcarr.scipy.linalg.hessenberg` gives the form alone, and is quicker.
    """
    packed, taus = _on_each(_reduced, as_matrices("hessenberg", a))
    return packed, taus


@planned(1)
def tridiagonal(a: ArrayLike, *, lower: bool = True) -> tuple[Array, Array, Array, Array]:
    """Reduce the Hermitian matrix that one triangle of `a` holds to a real tridiagonal one.

    Returns:
        `a` with the bands and the reflections' vectors in that triangle, the diagonal, the band
        beside it, and the reflections' `taus`.
    """
    x = as_matrices("tridiagonal", a)
    if not lower:  # the same steps, from the other corner
        last = [x.ndim - 2, x.ndim - 1]
        packed, d, e, taus = tridiagonal(rev(x, last))
        return rev(packed, last), d[..., ::-1], e[..., ::-1], taus[..., ::-1]
    packed, taus = hessenberg(p.hermitian_from_lower(x))
    d, e = (packed.diagonal(offset, -2, -1).real for offset in (0, -1))
    return p.triangle(packed, True) + p.triangle(x, False, strict=True), d, e, taus


def _product(a: Array, taus: Array) -> list[Array]:
    """It is `I - V T V^H` for a triangular `T`, whose inverse comes from the vectors' overlaps."""
    identity = p.cast(p.axis_iota(a.shape, 0) == p.axis_iota(a.shape, 1), a.dtype)
    vectors = (p.triangle(a, True, strict=True) + identity)[:, : len(taus)]
    scaled = taus[:, None] * p.adjoint(vectors)
    options = {"transpose": False, "lower": False, "unit_diagonal": True}
    overlaps = taus[:, None] * p.times_adjoint(p.adjoint(vectors))
    weights = p.triangular_solve(overlaps, scaled[:, : a.shape[1]], **options)
    return [identity - vectors @ weights]


@planned(2)
def householder_product(a: ArrayLike, taus: ArrayLike) -> Array:
    """The first columns of the product of the reflections whose vectors lie below the diagonal."""
    a, taus = as_inexact(a, taus)
    a = as_matrices("householder_product", a, square=False)
    fits = taus.ndim == a.ndim - 1 and taus.shape[:-1] == a.shape[:-2]
    if not fits or not taus.shape[-1] <= a.shape[-1] <= a.shape[-2]:
        need = "no more taus than columns, and no more columns than rows"
        raise error(ValueError, f"householder_product needs {need}: {a.type}, {taus.type}")
    return _on_each(_product, a, taus)[0]
