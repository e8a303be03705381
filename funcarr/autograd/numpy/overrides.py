"""Where autograd's `numpy` is neither NumPy's nor funcarr's."""

import functools

import numpy as np

from funcarr import numpy as fnp
from funcarr.autograd.namespaces import Function, either
from funcarr.autograd.values import getval, holds_tracer
from funcarr.core.tracer import Tracer
from funcarr.numpy.dispatch import counterpart
from funcarr.pytree import PyTree

__all__ = [
    "c_", "column_stack", "concatenate", "hstack", "make_diagonal", "r_", "row_stack", "stack",
    "vstack", "where",
]  # fmt: skip


def _like(function: Function) -> Function:
    """`zeros_like` and its kin read only the type, so they give arrays that can be written to."""

    def untraced(a: PyTree, *args: object, **kwargs: object) -> PyTree:
        if holds_tracer([args, kwargs]):
            return getattr(fnp, function.__name__)(a, *args, **kwargs)
        return function(np.empty(*fnp.asarray(a).type), *args, **kwargs)

    return untraced


def _real_if_close(a: PyTree, tol: float = 100) -> PyTree:
    return fnp.asarray(a) if np.iscomplexobj(np.real_if_close(getval(a), tol)) else fnp.real(a)


def _partition(a: PyTree, kth: PyTree, axis: int | None = -1, kind: str = "introselect") -> PyTree:
    """In the order that NumPy happens to leave, so that a function is the same under `grad`."""
    x, axis = (fnp.ravel(a), 0) if axis is None else (fnp.asarray(a), axis)
    ranks = np.partition(getval(x), getval(kth), axis).argsort(axis).argsort(axis)
    return fnp.take_along_axis(fnp.sort(x, axis), ranks, axis)


TRACED: dict[str, Function] = {
    **{f.__name__: _like(f) for f in (np.empty_like, np.full_like, np.ones_like, np.zeros_like)},
    "argpartition": lambda *args, **kwargs: np.argpartition(*getval(args), **getval(kwargs)),
    "asanyarray": fnp.asarray,
    "ascontiguousarray": lambda a, dtype=None: fnp.array(a, dtype, ndmin=1),
    "asfortranarray": lambda a, dtype=None: fnp.array(a, dtype, ndmin=1),
    "iterable": np.iterable,
    "partition": _partition,
    "real_if_close": _real_if_close,
}


def _joining(plain: Function) -> Function:
    """autograd joins the arrays of any iterable."""
    function = either(plain, counterpart(plain) or plain)

    @functools.wraps(function, updated=())
    def joined(*args: PyTree, **kwargs: PyTree) -> PyTree:
        if args and not isinstance(args[0], (list, tuple, np.ndarray, Tracer)):
            args = list(args[0]), *args[1:]
        return function(*args, **kwargs)

    joined.__module__ = __name__
    joined.__doc__ = f"NumPy's `{plain.__name__}`, for any iterable of arrays, traced or not."
    return joined


column_stack, concatenate = _joining(np.column_stack), _joining(np.concatenate)
stack, hstack, vstack = _joining(np.stack), _joining(np.hstack), _joining(np.vstack)
row_stack = vstack


_where = either(np.where, fnp.where)


def where(condition: PyTree, x: PyTree = None, y: PyTree = None) -> PyTree:
    """NumPy's `where`, whose arguments may be given by name."""
    return _where(condition) if x is None and y is None else _where(condition, x, y)


class _Subscripted:
    """`r_` or `c_`."""

    def __init__(self, name: str) -> None:
        self._join = either(getattr(np, name).__getitem__, getattr(fnp, name).__getitem__)

    def __getitem__(self, parts: PyTree) -> PyTree:
        return self._join(parts)


r_, c_ = _Subscripted("r_"), _Subscripted("c_")


def make_diagonal(D: PyTree, offset: int = 0, axis1: int = 0, axis2: int = 1) -> PyTree:
    """An array of zeros whose `diagonal(offset, axis1, axis2)` is `D`."""
    library: PyTree = fnp if holds_tracer([D]) else np
    D = library.asarray(D)
    size = D.shape[-1] + abs(offset)
    padded = library.pad(D, [(0, 0)] * (D.ndim - 1) + [(max(-offset, 0), max(offset, 0))])
    square = library.where(np.eye(size, k=offset, dtype=bool), padded[..., None], 0)
    return library.moveaxis(square, (-2, -1), (axis1, axis2))
