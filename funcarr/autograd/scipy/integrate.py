"""SciPy's `odeint`, with derivatives."""

import inspect

import numpy as np
import scipy.integrate

from funcarr import numpy as fnp
from funcarr.autograd import numpy as anp
from funcarr.autograd.black_boxes import Argnums, Args, Kwargs, Vjp
from funcarr.autograd.differential_operators import make_vjp
from funcarr.autograd.extend import defvjp_argnums, primitive
from funcarr.autograd.misc.flatten import flatten
from funcarr.autograd.namespaces import Function, either
from funcarr.autograd.values import getval, to_numpy
from funcarr.core.errors import TracerValueError, error
from funcarr.pytree import PyTree
from funcarr.scipy import integrate

__all__ = ["odeint"]

_SIGNATURE = inspect.signature(scipy.integrate.odeint)
_TOLERANCE = 1.49012e-8  # SciPy's default
_MOST_DRIFT = 1e4  # in tolerances, which bound only the error of a single step
_SHARED = {"rtol", "atol", "mxstep", "hmax"}
_FOR_ONE_STATE = {"Dfun", "col_deriv", "ml", "mu"}  # they only save work, and fit no other system


def _traced(*args: PyTree, **kwargs: PyTree) -> PyTree:
    """funcarr's compiled solver, unless the equation or the options need SciPy's."""
    given = _SIGNATURE.bind(*args, **kwargs).arguments
    func, y0, t, extra = given.pop("func"), given.pop("y0"), given.pop("t"), given.pop("args", ())
    if given.pop("full_output", False):
        raise error(NotImplementedError, "`odeint` has no derivative with `full_output`")
    slope = (lambda y, t, *rest: func(t, y, *rest)) if given.pop("tfirst", False) else func
    options = {
        key: x
        for key, x in given.items()
        if key not in _FOR_ONE_STATE and np.any(x is not None and x)
    }
    y0, t = fnp.atleast_1d(y0).astype(float), fnp.asarray(t, float)
    if options.keys() <= _SHARED and not any(map(np.ndim, options.values())):
        try:
            limits = {"rtol": _TOLERANCE, "atol": _TOLERANCE} | options
            return integrate.odeint(slope, y0, t, *extra, **limits)
        except TracerValueError:  # it asks for values, as `if t < 1` does
            pass
    return _by_scipy(slope, *to_numpy((y0, t)), tuple(extra), **options)


_by_scipy = primitive(scipy.integrate.odeint)


def _by_adjoint(argnums: Argnums, ys: PyTree, call: Args, options: Kwargs) -> Vjp:
    """Between two outputs, the cotangents of the state and the arguments obey an ODE backwards."""
    func, _, t, extra = call
    size = ys.shape[1]
    parameters, unflatten = flatten(extra if 3 in argnums else ())
    nested: Function = unflatten if 3 in argnums else lambda _: extra
    # The joint state is longer, so it takes the strictest of the tolerances.
    limits = {key: np.min(x) if key in ("rtol", "atol") else x for key, x in options.items()}
    limits.pop("tcrit", None)
    limits.pop("h0", None)

    def slope(y: PyTree, time: PyTree, parameters: PyTree) -> PyTree:
        return anp.ravel(anp.array(func(y, time, *nested(parameters))))

    def backward(state: PyTree, time: PyTree, parameters: PyTree) -> PyTree:
        vjp, velocity = make_vjp(slope, (0, 2))(state[:size], time, parameters)
        return anp.concatenate([velocity, *vjp(-state[size : 2 * size])])

    def vjp(g: PyTree) -> list[PyTree]:
        carried, by_time = np.zeros(size + len(parameters)), []
        for k in range(len(t) - 1, 0, -1):
            by_time.append(g[k] @ slope(ys[k], t[k], parameters))
            end = anp.concatenate([ys[k], carried[:size] + g[k], carried[size:]])
            span = anp.stack([t[k], t[k - 1]])
            start = _by_scipy(backward, end, span, (parameters,), **limits)[1]
            _require_retraced(getval(start[:size]), getval(ys[k - 1 : k + 1]), limits)
            carried = start[size:]
        by_time.append(-carried[:size] @ slope(ys[0], t[0], parameters))
        found = None, carried[:size] + g[0], anp.stack(by_time[::-1]), nested(carried[size:])
        return [found[k] for k in argnums]

    return vjp


def _require_retraced(found: PyTree, ends: PyTree, limits: Kwargs) -> None:
    """A state that decays quickly blows up when it is followed backwards."""
    rtol, atol = (limits.get(key, _TOLERANCE) for key in ("rtol", "atol"))
    if not np.allclose(found, ends[0], 0, _MOST_DRIFT * (atol + rtol * abs(ends).max())):
        advice = "Give it times that are closer together."
        raise error(RuntimeError, f"`odeint` cannot follow this solution backwards. {advice}")


defvjp_argnums(_by_scipy, _by_adjoint)

odeint: Function = either(scipy.integrate.odeint, _traced)
odeint.__module__, odeint.__doc__ = __name__, "`scipy.integrate.odeint`, with derivatives."
