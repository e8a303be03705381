"""Pure-functional arrays with `grad`, `vmap` and a native-code `jit`, under JAX's names."""

import importlib
from types import ModuleType

from funcarr import lax, numpy, tree
from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.errors import LeakedTracerError, TracerValueError
from funcarr.lax.placement import block_until_ready, device_get, device_put, devices
from funcarr.transforms.callbacks import io_callback, pure_callback
from funcarr.transforms.custom import checkpoint, custom_jvp, custom_vjp
from funcarr.transforms.derivatives import grad, jvp, value_and_grad, vjp
from funcarr.transforms.jacobians import hessian, jacfwd, jacrev
from funcarr.transforms.jit import jit, make_jaxpr
from funcarr.transforms.linear_maps import elementwise_grad, hvp, linear_transpose, linearize
from funcarr.transforms.shapes import ShapeDtypeStruct, eval_shape
from funcarr.transforms.vmap import vmap

jacobian, remat = jacrev, checkpoint

__all__ = [
    "Array",
    "Device",
    "LeakedTracerError",
    "ShapeDtypeStruct",
    "TracerValueError",
    "block_until_ready",
    "checkpoint",
    "custom_jvp",
    "custom_vjp",
    "device_get",
    "device_put",
    "devices",
    "elementwise_grad",
    "eval_shape",
    "grad",
    "hessian",
    "hvp",
    "io_callback",
    "jacfwd",
    "jacobian",
    "jacrev",
    "jit",
    "jvp",
    "lax",
    "linear_transpose",
    "linearize",
    "make_jaxpr",
    "numpy",
    "pure_callback",
    "remat",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
]  # fmt: skip


def __getattr__(name: str) -> ModuleType:
    """Import the larger packages on first use."""
    if name in ("distributed", "nn", "onnx", "ops", "random", "scipy", "test_util"):
        return importlib.import_module(f"funcarr.{name}")
    raise AttributeError(f"module 'funcarr' has no attribute {name!r}")
