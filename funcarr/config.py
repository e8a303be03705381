"""The options that JAX programs set at their start."""

import numbers
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from funcarr.backends import disk_cache
from funcarr.core.errors import error
from funcarr.core.modes import IN_32_BITS, UNCHECKED, state, switched
from funcarr.debug import debug_nans, disable_jit, log_compiles
from funcarr.lax.products import with_precision

__all__ = ["checks", "enable_x64", "update"]

_TURNED_OFF = {"checks": UNCHECKED, "enable_x64": IN_32_BITS}  # the bit that each sets when false

_SWITCHES: dict[str, Callable[[], AbstractContextManager[object]]] = {
    "debug_nans": debug_nans,
    "disable_jit": disable_jit,
    "log_compiles": log_compiles,
}
# For each option, the values that it takes, and why it takes no other.
_FIXED = {
    "platform_name": (("cpu",), "work runs where its arrays are; move them with `device_put`"),
}
_FIXED["platforms"] = _FIXED["platform_name"]
_OF_DISK_CACHE = {
    "compilation_cache_dir": "folder",
    "compilation_cache_max_size": "most_bytes",
    "enable_compilation_cache": "is_enabled",
    "persistent_cache_min_compile_time_secs": "fewest_seconds",
    "persistent_cache_min_entry_size_bytes": "fewest_bytes",
}
_open_blocks = threading.local()  # an `ExitStack` for each switch


def update(name: str, value: object) -> None:
    """Set an option by JAX's name, with or without its `jax_`.

    `debug_nans`, `disable_jit` and `log_compiles` hold in this thread until they are set again.
    `enable_x64`, `checks`, `default_matmul_precision` and the options of the cache on disk hold in
    new threads too. `platforms` takes only what funcarr does anyway.

    >>> import funcarr
    >>> funcarr.config.update("jax_enable_x64", True)
    """
    option = name.removeprefix("jax_")
    if option in _SWITCHES:
        block = vars(_open_blocks).setdefault(option, ExitStack())
        block.close()
        if value:
            block.enter_context(_SWITCHES[option]())
    elif option in _TURNED_OFF:
        for holder in (type(state), state):  # the class has what other threads start from
            holder.options, holder.narrows = _with_option(holder.options, option, value)
    elif option == "default_matmul_precision":
        for holder in (type(state), state):
            holder.options = with_precision(holder.options, value)
    elif option in _OF_DISK_CACHE:
        _set_for_disk_cache(name, _OF_DISK_CACHE[option], value)
    elif option not in _FIXED:
        options = [*_SWITCHES, *_TURNED_OFF, "default_matmul_precision", *_OF_DISK_CACHE, *_FIXED]
        raise error(AttributeError, f"{name!r} is none of the options {options}")
    elif value not in _FIXED[option][0]:
        raise error(ValueError, f"{name!r} cannot be {value!r}: {_FIXED[option][1]}")


def _set_for_disk_cache(name: str, field: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike | None if field == "folder" else numbers.Real):
        kind = "a path" if field == "folder" else "a number or a boolean"
        raise error(TypeError, f"{name!r} must be {kind}, not {value!r}")
    setattr(disk_cache.settings, field, value)


def _with_option(options: int, name: str, value: object) -> tuple[int, bool]:
    options = options & ~_TURNED_OFF[name] if value else options | _TURNED_OFF[name]
    return options, bool(options & IN_32_BITS)


@contextmanager
def _holding(name: str, value: object) -> Iterator[None]:
    options, narrows = _with_option(state.options, name, value)
    with switched("options", options), switched("narrows", narrows):
        yield


def enable_x64(new_val: bool = True) -> AbstractContextManager[None]:
    """With False, JAX's default dtypes: float32 and int32, unless 64 bits are asked for by name.

    >>> import funcarr, funcarr.numpy as np
    >>> with funcarr.enable_x64(False):
    ...     np.arange(3) / 2
    Array([0. , 0.5, 1. ], dtype=float32)
    """
    return _holding("enable_x64", new_val)


def checks(enable: bool = True) -> AbstractContextManager[None]:
    """With False, indices are clipped or dropped and failed factorisations give NaN, as in JAX.

    >>> import funcarr, funcarr.numpy as np
    >>> with funcarr.checks(False):
    ...     np.arange(3)[7], np.linalg.cholesky([[-1.0]])
    (Array(2, dtype=int64), Array([[nan]], dtype=float64))
    """
    return _holding("checks", enable)


def __getattr__(name: str) -> bool:
    """`config.jax_enable_x64`, as JAX programs read it."""
    if name not in ("jax_enable_x64", "x64_enabled"):
        raise AttributeError(f"module 'funcarr.config' has no attribute {name!r}")
    return not state.options & IN_32_BITS
