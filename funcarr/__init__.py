"""Pure-functional arrays with `grad`, `vmap` and a native-code `jit`, under JAX's names."""

import importlib
from types import ModuleType

from funcarr import lax, numpy, tree
from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.errors import LeakedTracerError, TracerValueError
from funcarr.lax.placement import block_until_ready, device_get, device_put, devices
from funcarr.transforms.derivatives import grad, jvp, value_and_grad, vjp
from funcarr.transforms.jacobians import hessian, jacfwd, jacrev
from funcarr.transforms.jit import jit, make_jaxpr
from funcarr.transforms.vmap import vmap

jacobian = jacrev

__all__ = [
    "Array", "Device", "LeakedTracerError", "TracerValueError", "block_until_ready", "device_get",
    "device_put", "devices", "grad", "hessian", "jacfwd", "jacobian", "jacrev", "jit", "jvp", "lax",
    "make_jaxpr", "numpy", "tree", "value_and_grad", "vjp", "vmap",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    """Import the larger packages on first use."""
    if name in ("nn", "ops", "random", "scipy", "test_util"):
        return importlib.import_module(f"funcarr.{name}")
    raise AttributeError(f"module 'funcarr' has no attribute {name!r}")
