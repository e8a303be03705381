"""Pure-functional arrays with `grad`, `vmap` and a native-code `jit`, under JAX's names."""

import importlib
from typing import Any

from funcarr import _checkout  # noqa: F401

# isort: split
from funcarr import (
    checkpoint_policies,
    config,
    debug,
    errors,
    extend,
    flatten_util,
    lax,
    numpy,
    tree,
    tree_util,
)
from funcarr.caches import clear_caches
from funcarr.config import checks, enable_x64
from funcarr.contexts import (
    default_device,
    default_matmul_precision,
    ensure_compile_time_eval,
    named_call,
    named_scope,
)
from funcarr.core.array import Array
from funcarr.core.devices import Device
from funcarr.core.errors import LeakedTracerError, TracerValueError
from funcarr.debug import debug_nans, disable_jit, log_compiles
from funcarr.lax.placement import (
    block_until_ready,
    default_backend,
    device_count,
    device_get,
    device_put,
    devices,
)
from funcarr.processes import effects_barrier, local_devices, process_count, process_index
from funcarr.saving import load, save
from funcarr.sparse import sparse_hessian, sparse_jacobian
from funcarr.transforms.callbacks import io_callback, pure_callback
from funcarr.transforms.checkpoint import checkpoint
from funcarr.transforms.conversion import closure_convert
from funcarr.transforms.custom import custom_gradient, custom_jvp, custom_vjp
from funcarr.transforms.derivatives import grad, jvp, value_and_grad, vjp
from funcarr.transforms.jacobians import hessian, jacfwd, jacrev
from funcarr.transforms.jit import jit, make_jaxpr
from funcarr.transforms.linear_maps import elementwise_grad, hvp, linear_transpose, linearize
from funcarr.transforms.shapes import ShapeDtypeStruct, eval_shape
from funcarr.transforms.vmap import vmap

__version__ = "0.1.0"

jacobian, remat = jacrev, checkpoint
local_device_count = device_count

__all__ = [
    "Array",
    "Device",
    "LeakedTracerError",
    "ShapeDtypeStruct",
    "TracerValueError",
    "block_until_ready",
    "checkpoint",
    "checkpoint_policies",
    "checks",
    "clear_caches",
    "closure_convert",
    "config",
    "custom_gradient",
    "custom_jvp",
    "custom_vjp",
    "debug",
    "debug_nans",
    "default_backend",
    "default_device",
    "default_matmul_precision",
    "device_count",
    "device_get",
    "device_put",
    "devices",
    "disable_jit",
    "effects_barrier",
    "elementwise_grad",
    "enable_x64",
    "ensure_compile_time_eval",
    "errors",
    "eval_shape",
    "extend",
    "flatten_util",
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
    "load",
    "local_device_count",
    "local_devices",
    "log_compiles",
    "make_jaxpr",
    "named_call",
    "named_scope",
    "numpy",
    "process_count",
    "process_index",
    "pure_callback",
    "remat",
    "save",
    "sparse_hessian",
    "sparse_jacobian",
    "tree",
    "tree_util",
    "value_and_grad",
    "vjp",
    "vmap",
]

_ON_FIRST_USE = (
    "ad_checkpoint",
    "autograd",
    "custom_derivatives",
    "distributed",
    "dtypes",
    "example_libraries",
    "experimental",
    "image",
    "jax",
    "nn",
    "onnx",
    "ops",
    "optim",
    "random",
    "scipy",
    "test_util",
    "torch",
    "typing",
)


def __getattr__(name: str) -> Any:
    """Import the larger packages on first use."""
    if name in _ON_FIRST_USE:
        return importlib.import_module(f"funcarr.{name}")
    raise AttributeError(f"module 'funcarr' has no attribute {name!r}")
