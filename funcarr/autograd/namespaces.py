"""Modules whose functions are NumPy's or SciPy's on plain values, and funcarr's on tracers."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import TypeAlias

import numpy as np

from funcarr.autograd.values import holds_tracer, to_numpy
from funcarr.core.errors import TracerValueError, error
from funcarr.core.modes import state
from funcarr.core.tracer import Tracer
from funcarr.numpy.dispatch import counterpart
from funcarr.pytree import PyTree

Function: TypeAlias = Callable[..., PyTree]
Finder: TypeAlias = Callable[[str], Function | None]


def either(plain: Function, traced: Function) -> Function:
    """A function that is `plain` unless it is given a tracer. Rules may replace its `traced`."""

    @functools.wraps(plain, updated=())
    def function(*args: PyTree, **kwargs: PyTree) -> PyTree:
        if state.trace is None or not (holds_tracer(args) or holds_tracer(kwargs.values())):
            return plain(*args, **kwargs)
        result = attributes["traced"](*args, **kwargs)
        return result if type(result) is Tracer else to_numpy(result)

    attributes = vars(function)
    attributes.update(fun=plain, traced=traced)
    return function


def mirror(module: str, library: object, *finders: Finder) -> Callable[[str], PyTree]:
    """The `__getattr__` of a module that has all of a library's names.

    A function's traced form is the first that the finders have for its name.
    """

    def find(name: str) -> PyTree:
        if (name.startswith("_") and name != "__version__") or not hasattr(library, name):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        found = getattr(library, name)
        if callable(found) and not isinstance(found, type):
            traced = next(filter(None, (finder(name) for finder in finders)), None)
            found = _wrapped(found, traced or _on_constants(name, found), module, name)
        return vars(sys.modules[module]).setdefault(name, found)

    return find


def _wrapped(plain: Function, traced: Function, module: str, name: str) -> Function:
    function = either(plain, traced)
    function.__module__, function.__name__, function.__qualname__ = module, name, name  # to pickle
    function.__doc__ = f"`{name}`, which also takes traced arrays. Its `fun` is the original."
    if isinstance(plain, np.ufunc):
        methods = "accumulate", "at", "outer", "reduce", "reduceat"
        vars(function).update({method: getattr(plain, method) for method in methods})
    return function


def _on_constants(name: str, plain: Function) -> Function:
    """For a function that funcarr lacks. It may have traced values that carry no derivative."""

    def constant(x: PyTree) -> PyTree:
        if type(x) in (list, tuple):
            return type(x)(map(constant, x))
        try:
            return np.asarray(x) if isinstance(x, Tracer) else x
        except TracerValueError as refusal:
            advice = "give it one with `funcarr.autograd.extend.defvjp`"
            raise error(NotImplementedError, f"`{name}` has no derivative; {advice}") from refusal

    return lambda *args, **kwargs: plain(
        *constant(args), **{k: constant(x) for k, x in kwargs.items()}
    )


def among(ours: ModuleType) -> Finder:
    """A finder for the public functions of one of funcarr's modules."""
    return lambda name: getattr(ours, name) if name in ours.__all__ else None


def counterparts(library: ModuleType) -> Finder:
    """A finder for what funcarr does in place of the functions of one of NumPy's modules."""
    return lambda name: counterpart(getattr(library, name))


def submodules(package: str, *names: str) -> Callable[[str], ModuleType]:
    """The `__getattr__` of a package that imports these on first use."""

    def find(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return find
