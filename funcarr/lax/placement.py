"""Moving pytrees of arrays between NumPy and devices."""

import sys

import numpy as np

from funcarr import pytree
from funcarr.core.array import Array, CommittedArray
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.tracer import Tracer
from funcarr.core.types import T
from funcarr.pytree import PyTree
from funcarr.transforms.record import as_leaf


def devices(backend: str | None = None) -> list[Device]:
    """The devices of a platform: `"cpu"`, which is the default, or `"gpu"`.

    >>> import funcarr
    >>> funcarr.devices("cpu")
    [cpu:0]
    """
    if backend in (None, "cpu"):
        return [CPU]
    if backend not in ("gpu", "cuda"):
        raise error(RuntimeError, f"there is no platform {backend!r}; choose 'cpu' or 'gpu'")
    from funcarr.backends.cuda import driver  # slow to import

    return [Device("gpu", number) for number in range(driver.device_count())]


def device_count(backend: str | None = None) -> int:
    """How many `devices` a platform has."""
    return len(devices(backend))


def default_backend() -> str:
    """The platform of arrays that `device_put` has not moved."""
    return CPU.platform


def placed(x: Array, device: Device | None) -> Array:
    """The array on a device. Inside a transform, the arguments decide where work runs."""
    if not isinstance(device, Device | None):
        raise error(TypeError, f"a device is one of `funcarr.devices()`, not {device!r}")
    if device is None or isinstance(x, Tracer):
        return x
    if device == CPU:
        return CommittedArray(x.buffer, x.type)
    from funcarr.backends.cuda.arrays import put

    return put(x, device)


def device_put(x: PyTree, device: Device | None = None) -> PyTree:
    """The pytree with each leaf as an `Array`. NumPy arrays are copied.

    Arrays that are given a device stay on it, and work on them runs there. Any other array goes to
    the device of those that it meets.
    """
    leaves, structure = pytree.flatten(x)
    return structure.unflatten(placed(as_leaf(leaf, "`device_put` got"), device) for leaf in leaves)


def device_get(x: PyTree) -> PyTree:
    """The pytree with each `Array` as a read-only NumPy array."""
    leaves, structure = pytree.flatten(x)
    return structure.unflatten(np.asarray(y) if isinstance(y, Array) else y for y in leaves)


def block_until_ready(x: T) -> T:
    """Wait until every array of a pytree has been computed, and return the pytree."""
    if "funcarr.backends.cuda" in sys.modules:  # work on the CPU has always finished
        for leaf in pytree.flatten(x)[0]:
            if isinstance(leaf, Array):
                leaf.block_until_ready()
    return x
