"""Blocks that change how the code inside them is traced, or what its errors say."""

import contextlib
from collections.abc import Callable, Iterator

from funcarr.core.devices import CPU, Device
from funcarr.core.errors import error
from funcarr.core.modes import state, switched
from funcarr.lax.placement import devices
from funcarr.lax.products import with_precision
from funcarr.transforms.record import P, R


@contextlib.contextmanager
def ensure_compile_time_eval() -> Iterator[None]:
    """Under `jit`, compute at once on arrays that are not traced, so that they are constants.

    >>> import funcarr, funcarr.numpy as np
    >>> def f(x):
    ...     with funcarr.ensure_compile_time_eval():
    ...         scale = np.sqrt(np.array(4.0))
    ...     return x * scale
    >>> "sqrt" in str(funcarr.make_jaxpr(f)(1.0))
    False
    """
    if (trace := state.trace) is None:
        yield
        return
    before, trace.staged = trace.staged, False
    try:
        yield
    finally:
        trace.staged = before


@contextlib.contextmanager
def named_scope(name: str) -> Iterator[None]:
    """Add a name to the errors that Python raises in a block, or in a decorated function."""
    if not isinstance(name, str):
        raise error(TypeError, f"a scope's name is a string, not {name!r}")
    try:
        yield
    except Exception as failure:
        failure.add_note(f"  in the scope {name!r}")
        raise


def named_call(fun: Callable[P, R], *, name: str | None = None) -> Callable[P, R]:
    """The function inside a `named_scope`, by default of its own name."""
    return named_scope(getattr(fun, "__name__", repr(fun)) if name is None else name)(fun)


@contextlib.contextmanager
def default_matmul_precision(precision: str | None) -> Iterator[None]:
    """The least precision of products that name none. See `lax.Precision`."""
    with switched("options", with_precision(state.options, precision)):
        yield


@contextlib.contextmanager
def default_device(device: Device | str | None) -> Iterator[None]:
    """Ask for the device of new arrays, which can only be the CPU. For a GPU, see `device_put`."""
    found = devices(device)[:1] if isinstance(device, str) else [device]
    if found not in ([None], [CPU]):
        raise error(
            ValueError,
            f"new arrays start on the CPU, not on {device!r}. Work runs where its arrays are, so "
            "move them with `device_put`.",
        )
    yield
