"""Exceptions that point at the line of the user's program that caused them."""

import linecache
import sys
from types import FrameType
from typing import TypeVar

E = TypeVar("E", bound=Exception)

_LIBRARY_PACKAGES = {"funcarr", "optree", "numpy", "scipy", "contextlib", "functools"}


class TracerValueError(TypeError):
    """Python asked for the value of a traced array that has none, or may not give it away."""


class LeakedTracerError(RuntimeError):
    """A traced array was used after its transform had returned."""


def user_line() -> str:
    """The innermost running line outside funcarr, as `file:number: text`."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARY_PACKAGES:
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    path, number = frame.f_code.co_filename, frame.f_lineno
    return f"{path}:{number}: {linecache.getline(path, number).strip()}".removesuffix(": ")


def error(kind: type[E], message: str) -> E:
    """An exception of this kind, whose message ends with the user's line."""
    return kind(f"{message}\n  at {user_line()}")
