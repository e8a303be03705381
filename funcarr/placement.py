"""Moving pytrees of arrays between NumPy and devices."""

from typing import Any

import numpy as np

from funcarr import tree
from funcarr.core.array import Array
from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.transforms.record import as_leaf


def devices(backend: str | None = None) -> list[Device]:
    """The devices of a platform.

    >>> import funcarr
    >>> funcarr.devices("cpu")
    [cpu:0]
    """
    if backend not in (None, "cpu"):
        raise error(RuntimeError, f"there is no platform {backend!r}; funcarr runs on 'cpu'")
    return [CPU]


def device_put(x: Any, device: Device | None = None) -> Any:
    """The pytree with each leaf as an `Array` on the device. NumPy arrays are copied."""
    if device not in (None, CPU):
        raise error(TypeError, f"`device_put` needs one of `funcarr.devices()`, not {device!r}")
    return tree.map(lambda leaf: as_leaf(leaf, "`device_put` got"), x)


def device_get(x: Any) -> Any:
    """The pytree with each `Array` as a read-only NumPy array."""
    return tree.map(lambda leaf: np.asarray(leaf) if isinstance(leaf, Array) else leaf, x)


def block_until_ready(x: Any) -> Any:
    """Wait until every array of a pytree has been computed, and return the pytree."""
    return x
