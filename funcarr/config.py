"""The options that JAX programs set at their start."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from funcarr.core.errors import error
from funcarr.debug import debug_nans, disable_jit, log_compiles

__all__ = ["update"]

_SWITCHES: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "debug_nans": debug_nans,
    "disable_jit": disable_jit,
    "log_compiles": log_compiles,
}
# For each option, the values that it takes, and why it takes no other.
_FIXED = {
    "enable_x64": ((True,), "the default is always 64 bits; ask for `float32` by dtype"),
    "platform_name": (("cpu",), "work runs where its arrays are; move them with `device_put`"),
    "default_matmul_precision": (("highest", "float32"), "products always have full precision"),
}
_FIXED["platforms"] = _FIXED["platform_name"]
_open_blocks = threading.local()  # an `ExitStack` for each switch


def update(name: str, value: object) -> None:
    """Set an option by JAX's name, with or without its `jax_`.

    `debug_nans`, `disable_jit` and `log_compiles` hold in this thread until they are set again.
    `enable_x64`, `platforms` and `default_matmul_precision` take only what funcarr does anyway.

    >>> import funcarr
    >>> funcarr.config.update("jax_enable_x64", True)
    """
    option = name.removeprefix("jax_")
    if option in _SWITCHES:
        block = vars(_open_blocks).setdefault(option, ExitStack())
        block.close()
        if value:
            block.enter_context(_SWITCHES[option]())
    elif option not in _FIXED:
        raise error(AttributeError, f"{name!r} is none of the options {[*_SWITCHES, *_FIXED]}")
    elif value not in _FIXED[option][0]:
        raise error(ValueError, f"{name!r} cannot be {value!r}: {_FIXED[option][1]}")
