"""`sparse_jacobian` and `sparse_hessian`."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, ParamSpec, TypeAlias

from funcarr.core.errors import error
from funcarr.core.interpret import apply, rebuilt
from funcarr.core.keys import BoundedCache
from funcarr.core.modes import state
from funcarr.core.program import Program
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import grad
from funcarr.transforms.differentiated import Differentiated, Options
from funcarr.transforms.record import named_after
from funcarr.transforms.runner import derive

if TYPE_CHECKING:  # SciPy is slow to import
    from scipy.sparse import csr_array

    from funcarr.sparse.compression import SparseJacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]

_PROGRAMS_KEPT = 8

P = ParamSpec("P")
_Cache: TypeAlias = BoundedCache[Hashable, "SparseJacobian"]
_caches: weakref.WeakKeyDictionary[object, _Cache] = weakref.WeakKeyDictionary()


def _renumbered(program: Program) -> Program:
    """A trace numbers its variables otherwise once the functions that it calls have plans."""
    return rebuilt(program, apply)


def _cache_of(fun: Callable[P, PyTree]) -> _Cache:
    """It lasts as long as the function does, so `sparse_jacobian(f)(x)` may stand in a loop."""
    try:
        return _caches.setdefault(fun, BoundedCache(_PROGRAMS_KEPT))
    except TypeError:  # it cannot be a key
        return BoundedCache(_PROGRAMS_KEPT)


def _sparse(
    name: str, fun: Callable[P, PyTree], target: Callable[..., PyTree], argnums: int | Sequence[int]
) -> Callable[P, "csr_array"]:
    cache = _cache_of(fun)

    @named_after(fun, name)
    def differentiated(*args: P.args, **kwargs: P.kwargs) -> "csr_array":
        from funcarr.sparse.compression import SparseJacobian

        traced = Differentiated.in_arguments(name, target, Options(argnums, False), args, kwargs)
        for type in traced.argument_types + traced.result_types:
            if type.dtype.kind == "c":
                raise error(TypeError, f"`{name}` needs real arguments and results, not {type}")
        key = derive(_renumbered, traced.program).program, traced.count
        jacobian = cache.get(key) or cache.remember(key, SparseJacobian(*key))
        matrix = jacobian(traced.inputs)
        return matrix.to_scipy() if state.trace is None else matrix

    return differentiated


def sparse_jacobian(
    fun: Callable[P, PyTree], argnums: int | Sequence[int] = 0
) -> Callable[P, "csr_array"]:
    """The Jacobian as a `scipy.sparse.csr_array`, with a pattern that is read from the program.

    It has a row for each element of the result and a column for each element of the argument.
    Arrays are flattened by rows, and the leaves of a pytree follow one another.
    Inside `jit` or another transform it is a `funcarr.scipy.sparse.csr_array`.

    >>> import funcarr, funcarr.numpy as np
    >>> jacobian = funcarr.sparse_jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0]))
    >>> jacobian.nnz, jacobian.toarray().tolist()
    (4, [[2.0, 1.0, 0.0], [0.0, 3.0, 2.0]])
    """
    return _sparse("sparse_jacobian", fun, fun, argnums)


def sparse_hessian(
    fun: Callable[P, PyTree], argnums: int | Sequence[int] = 0
) -> Callable[P, "csr_array"]:
    """The Hessian of a function that returns a scalar: the `sparse_jacobian` of its gradient.

    >>> import funcarr, funcarr.numpy as np
    >>> funcarr.sparse_hessian(lambda x: np.sum(x**3))(np.ones(1000)).nnz
    1000
    """
    return _sparse("sparse_hessian", fun, grad(fun, argnums), argnums)
