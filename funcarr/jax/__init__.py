"""JAX's programs on funcarr's compiler, and functions that pass between the two libraries.

JAX traces, and gives every answer its meaning. funcarr compiles. Nothing here imports JAX until it
is called.
"""

import importlib.util
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, overload

from funcarr.jax.records import Record, report
from funcarr.pytree import PyTree

__all__ = ["Record", "from_jax", "install", "jit", "report", "to_jax", "uninstall"]

P = ParamSpec("P")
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

    What funcarr cannot compile runs on XLA, and `report` says why. Without `fun`, this gives a
    decorator.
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


def from_jax(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    """A JAX function as one of funcarr's arrays, which `grad`, `vmap` and `jit` can transform.

    JAX's own rules differentiate and batch it, so custom rules hold. It computes in JAX's dtypes:
    float32 unless JAX has x64 on. Arguments and results may be pytrees of either library. Their
    arrays and Python floats are traced. Other leaves, Python's integers among them, are passed as
    they are. It is traced and compiled once for each signature, as by `jit`.
    """
    _require_jax()
    from funcarr.jax.importing import imported

    return imported(fun)


def to_jax(fun: Callable[P, PyTree]) -> Callable[P, PyTree]:
    """A funcarr function as one of JAX's arrays, which JAX can differentiate, batch and jit.

    It keeps funcarr's rules, checks and effects, and runs on the CPU. Unless JAX has x64 on,
    results of 64 bits are narrowed. Arguments are traced as by `from_jax`.
    """
    _require_jax()
    from funcarr.jax.exporting import exported

    return exported(fun)
