"""`debug.print` and `debug.callback`."""

import builtins
import functools
from collections.abc import Callable

from funcarr.core.errors import error
from funcarr.pytree import PyTree
from funcarr.transforms.callbacks import call_in_order

__all__ = ["callback", "print"]


@functools.lru_cache(1024)
def _printer(format: str) -> Callable[..., None]:
    """One function for each format, so that a function which prints finds its cached programs."""

    def printer(*args: object, **kwargs: object) -> None:
        builtins.print(format.format(*args, **kwargs), flush=True)

    return printer


def callback(
    callback: Callable[..., object], /, *args: PyTree, ordered: bool = False, **kwargs: PyTree
) -> None:
    """Call a function with the arguments' values, as NumPy arrays, each time this line runs.

    Calls are always in order, whatever `ordered` says. Under `vmap` there is one for each example.

    >>> import funcarr
    >>> seen = []
    >>> _ = funcarr.jit(lambda x: funcarr.debug.callback(seen.append, x + 1))(1)
    >>> seen
    [array(2)]
    """
    call_in_order(callback, None, args, kwargs)


def print(fmt: str, /, *args: PyTree, ordered: bool = False, **kwargs: PyTree) -> None:
    """Print `fmt.format(*args, **kwargs)` each time this line runs. See `callback`.

    >>> import funcarr
    >>> _ = funcarr.jit(lambda x: funcarr.debug.print("x is {:.1f}", x))(2.0)
    x is 2.0
    """
    if not isinstance(fmt, str):
        raise error(TypeError, '`debug.print` takes a format first, as in `debug.print("{}", x)`')
    callback(_printer(fmt), *args, **kwargs)
