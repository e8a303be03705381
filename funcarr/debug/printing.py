"""`debug.print` and `debug.callback`."""

import builtins
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from funcarr.core.errors import error
from funcarr.transforms.callbacks import io_callback

__all__ = ["callback", "print"]


@dataclass(frozen=True)
class _Unpacking:
    """A function that takes its arguments packed, so that any keyword is free for the user."""

    function: Callable[..., Any]

    def __call__(self, args: Any, kwargs: Any) -> None:
        self.function(*args, **kwargs)


@dataclass(frozen=True)
class _Printer:
    """Equal formats compare equal, so that a function which prints finds its cached programs."""

    format: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> None:
        builtins.print(self.format.format(*args, **kwargs), flush=True)


def callback(
    callback: Callable[..., Any], /, *args: Any, ordered: bool = False, **kwargs: Any
) -> None:
    """Call a function with the arguments' values, as NumPy arrays, each time this line runs.

    Calls are always in order, whatever `ordered` says. Under `vmap` there is one for each example.

    >>> import funcarr
    >>> seen = []
    >>> _ = funcarr.jit(lambda x: funcarr.debug.callback(seen.append, x + 1))(1)
    >>> seen
    [array(2)]
    """
    io_callback(_Unpacking(callback), None, args, kwargs)


def print(fmt: str, /, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Print `fmt.format(*args, **kwargs)` each time this line runs. See `callback`.

    >>> import funcarr
    >>> _ = funcarr.jit(lambda x: funcarr.debug.print("x is {:.1f}", x))(2.0)
    x is 2.0
    """
    if not isinstance(fmt, str):
        raise error(TypeError, '`debug.print` takes a format first, as in `debug.print("{}", x)`')
    callback(_Printer(fmt), *args, **kwargs)
