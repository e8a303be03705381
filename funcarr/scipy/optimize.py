"""SciPy's solvers, given exact compiled derivatives, with pytrees as their unknowns.

The solvers run in Python, so they cannot themselves be used under `jit`, `grad` or `vmap`.
"""

import functools
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

import numpy
import scipy.optimize
from scipy.optimize import OptimizeResult

import funcarr.numpy as np
from funcarr import tree
from funcarr.core.array import Array, ArrayLike
from funcarr.core.errors import TracerValueError, error
from funcarr.core.types import NDArray, is_inexact
from funcarr.eager.precision import follow_precision
from funcarr.flatten_util import ravel_pytree
from funcarr.pytree import PyTree
from funcarr.transforms.derivatives import grad, jvp, value_and_grad
from funcarr.transforms.jacobians import hessian, jacfwd, jacrev
from funcarr.transforms.jit import jit

__all__ = ["OptimizeResults", "least_squares", "minimize"]

OptimizeResults = OptimizeResult
"""JAX's name for the class of the results, which is SciPy's."""

Function: TypeAlias = Callable[..., PyTree]

_WITHOUT_GRADIENT = {"nelder-mead", "powell", "cobyla", "cobyqa"}
_WITH_HESSIAN = {"dogleg", "trust-exact"}
_WITH_HESSIAN_PRODUCT = {"newton-cg", "trust-ncg", "trust-krylov", "trust-constr"}
_LIMITS = ("maxiter", "maxfev", "maxfun", "max_nfev")
# How the methods say that they found no lower point, as at a kink, an edge or in rounding error.
_STALLED = re.compile("precision loss|abnormal|line(ar)? ?search|approximation|progress", re.I)


def _as_tree(x: PyTree) -> PyTree:
    """As in SciPy, a plain sequence of numbers is a vector."""
    is_vector = type(x) in (list, tuple) and all(map(numpy.isscalar, x))
    return np.asarray(x) if is_vector else x


class _Unknowns:
    """Converts between the user's tree and SciPy's vector of float64."""

    def __init__(self, x0: PyTree) -> None:
        arrays = tree.map(np.asarray, _as_tree(x0))
        self.start = tree.map(lambda x: x if is_inexact(x.dtype) else x.astype(float), arrays)
        vector, self._unravel = ravel_pytree(self.start)
        if vector.dtype.kind == "c" or not vector.size:
            raise error(ValueError, f"`x0` must hold some real numbers, but is a {vector.type}")
        self.dtype, self.vector = vector.dtype, numpy.array(vector, float)
        self.is_stopped = False  # by the user's callback

    def as_tree(self, vector: ArrayLike) -> PyTree:
        return self._unravel(np.asarray(vector, self.dtype))

    def of_vector(self, fun: Function, args: object, kwargs: Mapping[str, object]) -> Function:
        """`fun`, from the vector to all that it returns as another."""
        extra = args if isinstance(args, tuple) else (args,)
        return lambda v: ravel_pytree(fun(self.as_tree(v), *extra, **kwargs))[0]

    def limits(self, prefix: PyTree, absent: float) -> NDArray:
        """A bound for each element, from a prefix of the tree in which None stands for none."""

        def spread(limit: PyTree, part: PyTree) -> PyTree:
            return tree.map(lambda x: np.full(x.shape, absent if limit is None else limit), part)

        if isinstance(self.start, Array) and prefix is not None:
            prefix = np.asarray(prefix)
        full = tree.map(spread, prefix, self.start, is_leaf=lambda x: x is None)
        return numpy.array(ravel_pytree(full)[0], float)

    def bounds(self, bounds: PyTree) -> object:
        """SciPy's bounds, from a tree with `(min, max)` or None in the place of each leaf."""
        if isinstance(self.start, Array) or isinstance(bounds, scipy.optimize.Bounds | None):
            return bounds
        low, high = (
            tree.map(lambda _, pair, k=k: None if pair is None else pair[k], self.start, bounds)
            for k in (0, 1)
        )
        return scipy.optimize.Bounds(self.limits(low, -np.inf), self.limits(high, np.inf))

    def reporting(self, callback: Function | None) -> Function | None:
        """A callback that sees trees, in whichever of SciPy's two forms it is written."""
        if callback is None:
            return None

        def call(*arguments: object) -> PyTree:
            self.is_stopped = True  # it stays so if the callback raises StopIteration
            answer = callback(*arguments)
            self.is_stopped = answer is True or answer is numpy.True_
            return answer

        if set(inspect.signature(callback).parameters) != {"intermediate_result"}:
            return lambda x, *more: call(self.as_tree(x), *more)
        return lambda intermediate_result: call(self.result(intermediate_result))

    def has_failed(self, found: OptimizeResult, options: Mapping[str, object]) -> bool:
        """Whether to raise. A caller who sets an iteration limit reads `success` instead."""
        has_limit = any(options.get(name) is not None for name in _LIMITS)
        return not (found.success or self.is_stopped or has_limit)

    def result(self, found: OptimizeResult) -> OptimizeResult:
        return OptimizeResult(found, x=self.as_tree(found.x))


def _for_scipy(function: Function) -> Function:
    """From NumPy arrays to NumPy arrays, compiled unless Python asks for values on the way."""
    current: Function = jit(function)

    def call(*vectors: ArrayLike) -> PyTree:
        nonlocal current
        arguments = [numpy.asarray(x, float) for x in vectors]
        try:
            result = current(*arguments)
        except TracerValueError:
            if current is function:
                raise
            result = None
        if result is None:
            current = function
            result = function(*arguments)
        return tree.map(lambda x: numpy.array(x, float)[()], result)

    return call


def _backing_away(function: Function, worse: Function) -> Function:
    """Where a factorisation fails, `worse(result at the start)`, so that the step is shortened."""
    at_start: PyTree = None

    def call(*vectors: ArrayLike) -> PyTree:
        nonlocal at_start
        try:
            result = function(*vectors)
        except numpy.linalg.LinAlgError:
            if at_start is None:
                raise
            return worse(at_start)
        at_start = tree.map(numpy.copy, result) if at_start is None else at_start
        return result

    return call


def _higher(start: PyTree) -> PyTree:
    """A finite value, and any gradient as zeros. At infinity L-BFGS-B would report success."""
    if isinstance(start, tuple):
        return _higher(start[0]), numpy.zeros_like(start[1])
    return start + abs(start) + 1


def _jacobian(function: Function) -> Function:
    def jacobian(x: Array) -> PyTree:
        return (jacfwd if function(x).size >= x.size else jacrev)(function)(x)

    return _for_scipy(jacobian)


def _constraint(given: object, unknowns: _Unknowns, wants_hessian: bool) -> object:
    if isinstance(given, Mapping):
        f = unknowns.of_vector(given["fun"], tuple(given.get("args", ())), {})
        return {"type": given["type"], "fun": _for_scipy(f), "jac": _jacobian(f)}
    if not isinstance(given, scipy.optimize.NonlinearConstraint):
        return given
    f = unknowns.of_vector(given.fun, (), {})
    second = _for_scipy(hessian(lambda x, weights: f(x) @ weights)) if wants_hessian else None
    return scipy.optimize.NonlinearConstraint(
        _for_scipy(f), given.lb, given.ub, _jacobian(f), second, given.keep_feasible
    )


def _failure(name: str, found: OptimizeResult, limit: str) -> Exception:
    return error(
        RuntimeError,
        f"`{name}` did not converge: {found.message.rstrip('.: ')}. Pass `{limit}` to go on for "
        "longer, or to get SciPy's result as it stands.",
    )


def minimize(
    fun: Function, x0: PyTree, args: object = (), *, method: str | None = None,
    bounds: PyTree = None, constraints: object = (), tol: float | None = None,
    callback: Function | None = None, options: Mapping[str, object] | None = None,
) -> OptimizeResult:  # fmt: skip
    """`scipy.optimize.minimize`, with whichever derivatives the method can use.

    A trial point at which a factorisation in `fun` fails counts as a step too far.
    At `x0` it raises.

    Args:
        fun: `fun(x, *args)` gives one real number.
        x0: The first guess: an array or a pytree.
        bounds: SciPy's, or for a pytree the same tree with `(min, max)` or None at each leaf.
        constraints: SciPy's. Their functions take the pytree, and are differentiated too.

    Returns:
        SciPy's result, whose `x` is like `x0`. `jac` and `hess_inv` are in `ravel_pytree`'s order.

    Raises:
        RuntimeError: If it does not converge, and `options` has no limit such as `maxiter`.

    >>> minimize(lambda p: (p["a"] - 3) ** 2, {"a": 0.0}).x["a"].round(6)
    Array(3., dtype=float64)
    """
    unknowns, name = _Unknowns(x0), (method or "").lower()
    values = unknowns.of_vector(fun, args, {})

    def objective(x: Array) -> Array:
        y: Array = values(x)
        if y.size != 1:
            raise error(ValueError, f"`minimize` needs a function that gives one number: {y.type}")
        return y[0]

    evaluate = _for_scipy(objective if name in _WITHOUT_GRADIENT else value_and_grad(objective))
    functions: dict[str, Function | bool] = {"fun": _backing_away(evaluate, _higher)}
    if name not in _WITHOUT_GRADIENT:
        functions["jac"] = True
    if name in _WITH_HESSIAN:  # which is also asked for at a point that is then refused
        functions["hess"] = _backing_away(_for_scipy(hessian(objective)), numpy.copy)
    elif name in _WITH_HESSIAN_PRODUCT:
        functions["hessp"] = _for_scipy(lambda x, v: jvp(grad(objective), (x,), (v,))[1])
    listed = constraints if isinstance(constraints, list | tuple) else [constraints]
    search = functools.partial(
        scipy.optimize.minimize,
        method=method,
        bounds=unknowns.bounds(bounds),
        constraints=[_constraint(x, unknowns, name == "trust-constr") for x in listed],
        tol=tol,
        callback=unknowns.reporting(callback),
        options=dict(options or {}),
        **functions,
    )

    def has_failed(found: OptimizeResult) -> bool:
        has_stalled = numpy.isfinite(found.fun) and _STALLED.search(found.message)
        return unknowns.has_failed(found, options or {}) and not has_stalled

    # A method may give up at the minimum itself, misled by its history. A fresh start sees that.
    found = search(x0=unknowns.vector)
    if has_failed(found) and numpy.isfinite(found.x).all():
        found = search(x0=found.x)
    if has_failed(found):
        raise _failure("minimize", found, "options={'maxiter': ...}")
    evaluate(found.x)  # which raises if constraints have pushed it to where a factorisation fails
    return unknowns.result(found)


def least_squares(
    fun: Function, x0: PyTree, *, bounds: PyTree = (None, None), args: Iterable[object] = (),
    kwargs: Mapping[str, object] | None = None, callback: Function | None = None, **options: object,
) -> OptimizeResult:  # fmt: skip
    """`scipy.optimize.least_squares`, with the exact Jacobian.

    As in `minimize`, a failed factorisation at a trial point counts as a step too far.

    Args:
        fun: `fun(x, *args, **kwargs)` gives the residuals: an array of any shape, or a pytree.
        x0: The first guess: an array or a pytree.
        bounds: `(lower, upper)`. Each is a number, None, or a prefix of `x0`'s tree with these.
        options: SciPy's others, such as `method`, `loss` and `xtol`.

    Returns:
        SciPy's result, whose `x` is like `x0`. `fun` and `jac` are in `ravel_pytree`'s order.

    Raises:
        RuntimeError: If it does not converge, and has no `max_nfev`.
    """
    unknowns = _Unknowns(x0)
    residuals = unknowns.of_vector(fun, tuple(args), kwargs or {})
    if not isinstance(bounds, scipy.optimize.Bounds):
        bounds = unknowns.limits(bounds[0], -np.inf), unknowns.limits(bounds[1], np.inf)
    if callback:
        options["callback"] = unknowns.reporting(callback)
    evaluate = _backing_away(_for_scipy(residuals), lambda start: numpy.full_like(start, np.inf))
    found = scipy.optimize.least_squares(
        evaluate, unknowns.vector, _jacobian(residuals), bounds, **options
    )
    if unknowns.has_failed(found, options):
        raise _failure("least_squares", found, "max_nfev=...")
    return unknowns.result(found)


follow_precision(__name__)
