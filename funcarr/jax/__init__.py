"""JAX's programs on funcarr's compiler, and functions that pass between the two libraries.

JAX traces, and gives every answer its meaning. funcarr compiles. Nothing here imports JAX until it
is called.
"""

import importlib.util
from collections.abc import Callable
from typing import Any, TypeVar, overload

from funcarr.jax.records import Record, report

__all__ = ["Record", "install", "jit", "report", "uninstall"]

F = TypeVar("F", bound=Callable[..., Any])


def _require_jax() -> None:
    if importlib.util.find_spec("jax") is None:
        raise ImportError("funcarr.jax needs JAX: install funcarr's `jax` extra")


@overload
def jit(fun: F, /, **options: object) -> F: ...
@overload
def jit(**options: object) -> Callable[[F], F]: ...
def jit(fun: Callable[..., object] | None = None, /, **options: object) -> object:
    """`jax.jit`, with the same options, compiled by funcarr. It takes and gives JAX's arrays.

    What funcarr cannot compile runs on XLA, and `report` says why.
    """
    _require_jax()
    from funcarr.jax.jitted import Jitted

    return (lambda fun: Jitted(fun, options)) if fun is None else Jitted(fun, options)


def install() -> None:
    """From now on, run JAX's own `jit` and loops on funcarr, in every library and thread.

    Raises:
        ImportError: If there is no JAX.
        RuntimeError: If this release of JAX has moved what that needs. Nothing is changed then.
    """
    _require_jax()
    from funcarr.jax import dispatch

    dispatch.install()


def uninstall() -> None:
    """Give JAX's programs back to XLA."""
    _require_jax()
    from funcarr.jax import dispatch

    dispatch.uninstall()
