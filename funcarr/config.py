"""The options that JAX programs set at their start."""

import numbers
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack

from funcarr.backends import disk_cache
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
    The options of the cache on disk, such as `compilation_cache_dir`, hold in all threads.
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
    elif option in _OF_DISK_CACHE:
        _set_for_disk_cache(name, _OF_DISK_CACHE[option], value)
    elif option not in _FIXED:
        options = [*_SWITCHES, *_OF_DISK_CACHE, *_FIXED]
        raise error(AttributeError, f"{name!r} is none of the options {options}")
    elif value not in _FIXED[option][0]:
        raise error(ValueError, f"{name!r} cannot be {value!r}: {_FIXED[option][1]}")


def _set_for_disk_cache(name: str, field: str, value: object) -> None:
    if not isinstance(value, str | os.PathLike | None if field == "folder" else numbers.Real):
        kind = "a path" if field == "folder" else "a number or a boolean"
        raise error(TypeError, f"{name!r} must be {kind}, not {value!r}")
    setattr(disk_cache.settings, field, value)
