"""What NumPy's own functions do with a tracer, where JAX's of the same name do something else."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from funcarr import numpy as fnp
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.numpy.mutable import made_by_numpy
from funcarr.primitives import kinds
from funcarr.transforms.calls import inlined
from funcarr.transforms.record import record


def _pinv(
    a: ArrayLike, rcond: ArrayLike | None = None, hermitian: bool = False, *,
    rtol: ArrayLike = 1e-15,
) -> Array:  # fmt: skip
    x = fnp.asarray(a)
    if hermitian:  # NumPy reads the lower triangle
        x = fnp.tril(x) + fnp.tril(x, -1).conj().mT
    if rcond is None and rtol is None:
        rtol = max(x.shape[-2:]) * fnp.finfo(fnp.result_type(x, 1.0)).eps
    return fnp.linalg.pinv(x, rtol if rcond is None else rcond, hermitian)


def _apply_along_axis(
    func1d: Callable[..., ArrayLike], axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> Array:
    """One call for each row, as the function may keep state or draw random numbers."""
    rows = fnp.moveaxis(fnp.asarray(arr), axis, -1)
    loop, axis = rows.shape[:-1], axis % rows.ndim
    base = arr if isinstance(arr, Tracer) else None  # the function may write to its row
    found = [func1d(made_by_numpy(rows[k], True, base), *args, **kwargs) for k in np.ndindex(loop)]
    stacked = fnp.stack([fnp.asarray(y, fnp.asarray(found[0]).dtype) for y in found])
    result, own = stacked.reshape(*loop, *stacked.shape[1:]), range(stacked.ndim - 1)
    return fnp.moveaxis(result, [len(loop) + k for k in own], [axis + k for k in own])


def _piecewise(
    x: ArrayLike, condlist: ArrayLike, funclist: Sequence[ArrayLike | Callable[..., ArrayLike]],
    *args: object, **kw: object,
) -> Array:  # fmt: skip
    """NumPy gives each function all of its piece at once, which shows only if it mixes elements."""
    x = fnp.asarray(x)
    for function in filter(callable, funclist):
        piece = functools.partial(lambda f, v: f(v, *args, **kw), function)
        program = inlined(record("piecewise", piece, [x.type.with_shape((2,))]).program)
        moving = program.dependents(program.inputs[:1])
        steps = (e.primitive for e in program.equations if not moving.isdisjoint(e.inputs))
        if any(not isinstance(primitive, kinds.Elementwise) for primitive in steps):
            raise error(TypeError, "a traced `piecewise` needs functions of single elements")
    return fnp.analysis.piecewise(x, condlist, funclist, *args, **kw)


def _nan_to_num(
    x: Array, copy: bool = True, nan: ArrayLike = 0.0, posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:  # fmt: skip
    result = fnp.nan_to_num(x, True, nan, posinf, neginf)
    if not copy:
        x[...] = result  # which an immutable array refuses
    return result


AS_IN_NUMPY: dict[object, Callable[..., object]] = {
    np.linalg.cholesky: lambda a, /, *, upper=False: fnp.linalg.cholesky(
        a, upper=upper, symmetrize_input=False
    ),
    np.linalg.eigh: lambda a, UPLO="L": fnp.linalg.eigh(a, UPLO, symmetrize_input=False),
    np.linalg.eigvalsh: lambda a, UPLO="L": fnp.linalg.eigvalsh(a, UPLO, symmetrize_input=False),
    np.linalg.pinv: _pinv,
    np.apply_along_axis: _apply_along_axis,
    np.piecewise: _piecewise,
    np.nan_to_num: _nan_to_num,
}
