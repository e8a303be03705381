"""Taking over JAX's dispatch, and choosing who runs each program.

JAX comes here only when its C++ dispatch has no executable. Giving it one that calls funcarr's code
keeps every later call as quick to start as XLA's own.
"""

import functools
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxprs_in_params

from funcarr import primitives as p
from funcarr.backends import numpy as numpy_backend
from funcarr.core.devices import CPU
from funcarr.core.keys import computed_once
from funcarr.core.program import Program
from funcarr.core.types import is_inexact
from funcarr.jax import internals
from funcarr.jax.native import Offer
from funcarr.jax.translation import AnyJaxpr, traced
from funcarr.jax.values import as_array, is_key
from funcarr.primitives import kinds
from funcarr.transforms.exactness import is_exact

# XLA compiles a program this small as quickly as it does a call of funcarr's, and runs it sooner.
_MOST_TINY_EQUATIONS, _MOST_TINY_ELEMENTS = 8, 1 << 15
_RUNS_ON_NUMPY = 100  # by when their slower dispatch has cost what compiling does
_TINY = "`jit` is tiny, and XLA's dispatch is quicker"
_JAX_ITSELF = str(Path(jax.__file__).parent)


class Marked(str):
    """The name of a function that `funcarr.jax.jit` was given. It survives JAX's transforms."""


def _equations(jaxpr: AnyJaxpr) -> Iterator[JaxprEqn]:
    for equation in jaxpr.eqns:
        inner = list(jaxprs_in_params(equation.params))
        if not inner or equation.primitive.name in ("scan", "while"):
            yield equation
        for subprogram in inner:
            yield from _equations(subprogram)


class _Choice(Offer):
    """An offer that JAX's dispatch has made."""

    def __init__(self, params: dict[str, Any]) -> None:
        super().__init__(params)
        equations = list(_equations(self.jaxpr))
        shapes = (getattr(v.aval, "shape", ()) for e in equations for v in (*e.invars, *e.outvars))
        self.is_small = (
            not isinstance(params["name"], Marked)
            and not any(e.primitive.name in ("scan", "while") for e in equations)
            and all(math.prod(shape) <= _MOST_TINY_ELEMENTS for shape in shapes)
        )
        self.is_tiny = self.is_small and len(equations) <= _MOST_TINY_EQUATIONS
        self.runs = 0

    @computed_once
    def as_one_call(self) -> ClosedJaxpr:
        return traced(self.bind, self.jaxpr.in_avals)

    @computed_once
    def on_numpy(self) -> Any:
        """For one of JAX's own functions, most of which are called too seldom to repay compiling.

        It must give the bits that compiled code will give later.
        """
        is_jaxs = (self.jaxpr.jaxpr.debug_info.func_filename or "").startswith(_JAX_ITSELF)
        program = self.program() if is_jaxs and self.is_small and not self.donated else None
        is_plain = (
            all(aval.dtype != jax.dtypes.float0 for aval in self.jaxpr.out_avals)
            if program
            else False
        )
        return (
            numpy_backend.compile(program, CPU)
            if program and is_plain and _is_exact(program, self.is_tiny)
            else None
        )


def _is_exact(program: Program, on_xla: bool) -> bool:
    """XLA also joins a product with a sum, and multiplies by a constant's reciprocal."""
    roundings = 0
    for equation in program.equations:
        primitive = equation.primitive
        on_floats = any(is_inexact(program.types[v].dtype) for v in equation.inputs)
        only_moves = isinstance(primitive, kinds.Assemble) or primitive is p.scatter_set
        if isinstance(primitive, kinds.Control | kinds.Library):
            return False
        if on_floats and not (only_moves or is_exact(program, equation)):
            return False
        roundings += primitive in (p.add, p.subtract, p.multiply, p.accumulate) and on_floats
        roundings += 2 * (primitive is p.divide)
    return roundings <= 1 or not on_xla


def _one_cpu(arguments: Sequence[Any]) -> tuple[Any, bool] | None:
    """The device that XLA would run on, and whether the results stay on it. None unless simple."""
    device, is_committed = jax.devices()[0], False
    for x in arguments:
        if isinstance(x, jax.Array):
            if x.is_deleted() or x.sharding != jax.sharding.SingleDeviceSharding(device):
                return None
            is_committed |= x.committed
    config = jax.config
    is_watched = config.jax_debug_nans or config.jax_debug_infs or config.jax_transfer_guard
    is_usual = device.platform == "cpu" and config.jax_default_device is None and not is_watched
    return (device, is_committed) if is_usual else None


def _run_on_numpy(choice: _Choice, arguments: Sequence[Any], *place: Any) -> list[jax.Array]:
    outputs = choice.on_numpy(list(map(as_array, arguments, choice.jaxpr.in_avals)))
    results = []
    for y, aval in zip(outputs, choice.jaxpr.out_avals):
        data = np.array(y.buffer, order="C")  # a view of an argument may not outlive it
        if is_key(aval):
            words = data.reshape(-1).view(np.uint32).reshape(*aval.shape, data.itemsize // 4)
            plain = jax.core.ShapedArray(words.shape, words.dtype)
            results.append(
                internals.keys_from(internals.as_result(words, plain, *place), aval.dtype)
            )
        else:
            results.append(internals.as_result(data, aval, *place))
    return results


class _Dispatcher:
    """What stands in JAX's place."""

    def __init__(self) -> None:
        self.original = internals.dispatcher()
        functools.update_wrapper(self, self.original)
        self.takes_all = False
        self._choices: weakref.WeakKeyDictionary[object, dict[object, _Choice]]
        self._choices = weakref.WeakKeyDictionary()

    def __call__(self, *arguments: Any, **params: Any) -> Any:
        jaxpr = params["jaxpr"]
        is_wanted = self.takes_all or isinstance(params["name"], Marked)
        if not is_wanted or isinstance(params["name"], Settled):
            return self.original(*arguments, **params)
        known, key = (
            self._choices.setdefault(jaxpr, {}),
            (params["donated_invars"], params["out_shardings"]),
        )
        choice = known.get(key) or known.setdefault(key, _Choice(params))
        if choice.runs < _RUNS_ON_NUMPY and choice.on_numpy and (place := _one_cpu(arguments)):
            choice.runs += 1
            return _run_on_numpy(choice, arguments, *place), None, None, []
        if choice.is_tiny:
            choice.record.fallback = choice.record.fallback or _TINY
        elif choice.program():
            params["jaxpr"] = choice.as_one_call
        return self.original(*arguments, **params)


class Settled(str):
    """The name of a program that has been offered to funcarr already."""


_lock = threading.Lock()


def _in_place() -> _Dispatcher:
    with _lock:
        found = internals.dispatcher()
        if not isinstance(found, _Dispatcher):
            internals.set_dispatcher(found := _Dispatcher())
        return found


def install() -> None:
    if problem := internals.problem():
        raise RuntimeError(
            f"funcarr cannot take over the dispatch of JAX {jax.__version__}: {problem}. "
            "Use `funcarr.jax.jit`, or a release from 0.10 to 0.12."
        )
    dispatcher = _in_place()
    if not dispatcher.takes_all:
        dispatcher.takes_all = True
        jax.clear_caches()  # what has run before has XLA's executable in the C++ dispatch


def uninstall() -> None:
    with _lock:
        found = None if internals.problem() else internals.dispatcher()
        if isinstance(found, _Dispatcher):
            internals.set_dispatcher(found.original)
            jax.clear_caches()


def watch_for_marked() -> None:
    """So that what JAX makes of a `funcarr.jax.jit`, as under `jax.grad`, runs on funcarr too."""
    if not _has_problem():
        _in_place()


_has_problem = functools.cache(internals.problem)
