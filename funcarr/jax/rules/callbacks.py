"""Calls of Python. They get JAX's arrays, as they do from XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import JaxprEqn

from funcarr.core.array import Array, scalar
from funcarr.core.types import BOOL, NDArray
from funcarr.jax.translation import result_types, rule
from funcarr.jax.values import Unsupported, is_key
from funcarr.transforms.control import host


def _applied(
    primitive: Callable[..., list[Array]],
    equation: JaxprEqn,
    function: Callable[..., Sequence[NDArray]],
    operands: Sequence[Array],
) -> list[Array]:
    if any(is_key(v.aval) for v in (*equation.invars, *equation.outvars)):
        raise Unsupported(f"`{equation.primitive}` takes or gives random keys")
    types = tuple(result_types(equation))

    def call(*arrays: NDArray) -> Sequence[NDArray]:
        with jax.core.eval_context():
            return function(*arrays) or [np.array(True)]

    called = host.HostFunction(call, types or host.DONE)
    return primitive(scalar(True, BOOL), *operands, host=called)[: len(types)]


@rule("debug_callback", "debug_print")
def _debug(equation: JaxprEqn, *operands: Array, **_: object) -> list[Array]:
    implementation, params = equation.primitive.impl, equation.params
    return _applied(host.effect, equation, lambda *xs: implementation(*xs, **params), operands)


@rule("pure_callback", "io_callback")
def _callback(
    equation: JaxprEqn, *operands: Array, callback: Any, result_avals: Sequence[Any], **_: object
) -> list[Array]:
    def call(*arrays: NDArray) -> list[NDArray]:
        device = jax.local_devices(backend="cpu")[0]
        with jax.default_device(device):
            return _checked(callback(*jax.device_put(arrays, device)), result_avals)

    return _applied(
        host.effect if equation.effects else host.pure_callback, equation, call, operands
    )


def _checked(results: Sequence[object], avals: Sequence[Any]) -> list[NDArray]:
    if len(results) != len(avals):
        raise RuntimeError(f"the callback gave {len(results)} results, and not {len(avals)}")
    arrays = [np.asarray(y) for y in results]
    for k, (y, aval) in enumerate(zip(arrays, avals)):
        for what, given, wanted in (
            ("shape", y.shape, aval.shape),
            ("dtype", jax.dtypes.canonicalize_dtype(y.dtype), aval.dtype),
        ):
            if given != wanted:
                raise RuntimeError(f"Incorrect output {what} for result {k}: {given}, not {wanted}")
    return arrays
