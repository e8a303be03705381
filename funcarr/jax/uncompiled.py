"""Running one of JAX's small programs on NumPy, with no compiling."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from funcarr import primitives as p
from funcarr.backends import numpy as numpy_backend
from funcarr.core.array import Array
from funcarr.core.devices import CPU
from funcarr.core.program import Program
from funcarr.core.types import is_inexact
from funcarr.jax import internals
from funcarr.jax.values import Aval, as_array, is_key
from funcarr.primitives import kinds
from funcarr.transforms.exactness import is_exact


def is_repeatable(program: Program, on_xla: bool) -> bool:
    """Whether NumPy gives the bits that compiled code will give later.

    XLA also joins a product with a sum, and multiplies by a constant's reciprocal.
    """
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


def _usual_device() -> Any:
    """The CPU that XLA would run on. None if JAX has been told to move or watch its work."""
    config, device = jax.config, jax.devices()[0]
    is_watched = config.jax_debug_nans or config.jax_debug_infs or config.jax_transfer_guard
    is_usual = device.platform == "cpu" and config.jax_default_device is None and not is_watched
    return device if is_usual else None


def _as_result(y: Array, aval: Aval, device: object, is_committed: bool) -> jax.Array:
    data = np.array(y.buffer, order="C")  # a view of an argument may not outlive it
    if not is_key(aval):
        return internals.as_result(data, aval, device, is_committed)
    words = data.reshape(-1).view(np.uint32).reshape(aval.shape + internals.key_shape(aval.dtype))
    plain = jax.core.ShapedArray(words.shape, words.dtype)
    return internals.keys_from(internals.as_result(words, plain, device, is_committed), aval.dtype)


class Uncompiled:
    """A translated program, from JAX's arrays to JAX's arrays."""

    def __init__(self, program: Program, takes: Sequence[Aval], gives: Sequence[Aval]) -> None:
        self._run, self._takes, self._gives = numpy_backend.compile(program, CPU), takes, gives

    def results(self, arguments: Sequence[object]) -> list[jax.Array] | None:
        """None unless all the arguments lie on the usual device."""
        device, arrays = _usual_device(), [x for x in arguments if isinstance(x, jax.Array)]
        here = device and jax.sharding.make_single_device_sharding(device)
        if not here or any(x.is_deleted() or x.sharding != here for x in arrays):
            return None
        outputs = self._run(list(map(as_array, arguments, self._takes)))
        is_committed = any(x.committed for x in arrays)
        return [_as_result(y, aval, device, is_committed) for y, aval in zip(outputs, self._gives)]
