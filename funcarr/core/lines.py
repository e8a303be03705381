"""Noting which line of the user's program is running, cheaply enough to do so while tracing."""

import itertools
import linecache
import sys
import traceback
from collections.abc import Hashable
from types import CodeType, FrameType
from typing import NamedTuple

from funcarr.core.keys import BoundedCache

_LIBRARY_PACKAGES = {"funcarr", "optree", "numpy", "scipy", "contextlib", "functools"}
_CALLS_NOTED, _OPENINGS_LOOKED_AT = 2, 200

_is_users_module: BoundedCache[str | None, bool] = BoundedCache(4096)
_calls: BoundedCache[int, tuple[CodeType, int]] = BoundedCache(4096)  # the code keeps its id
_openings: BoundedCache[Hashable, int] = BoundedCache(4096)


class Line(NamedTuple):
    """A place in a source file."""

    path: str
    number: int

    @staticmethod
    def of(frame: FrameType) -> "Line":
        return Line(frame.f_code.co_filename, frame.f_lineno)

    def __str__(self) -> str:
        text = linecache.getline(self.path, self.number).strip()
        return f"{self.path}:{self.number}: {text}".removesuffix(": ")


def is_users(frame: FrameType) -> bool:
    name = frame.f_globals.get("__name__")
    found = _is_users_module.get(name)
    if found is None:
        found = str(name).partition(".")[0] not in _LIBRARY_PACKAGES
        _is_users_module.remember(name, found)
    return found


def user_frame() -> FrameType:
    """The innermost frame outside funcarr, or else the outermost."""
    frame = sys._getframe(1)
    while caller := frame.f_back:
        if _is_users_module.get(frame.f_globals.get("__name__")) is not False and is_users(frame):
            break
        frame = caller
    return frame


def user_line() -> Line:
    return Line.of(user_frame())


def is_early_call(opening: Hashable) -> bool:
    """Count a call of the user's running function, and say whether it is one of the first.

    Finding the function takes a microsecond. Once very many calls have had the same `opening`,
    their first operation, any more are taken to be of the same function.
    """
    if (repeats := _openings.get(opening, 0)) == _OPENINGS_LOOKED_AT:
        return False
    code = user_frame().f_code
    _, count = _calls.get(id(code), (code, 0))
    _calls.remember(id(code), (code, count + 1))
    _openings.remember(opening, 0 if count < _CALLS_NOTED else repeats + 1)
    return count < _CALLS_NOTED


def forget_calls() -> None:
    _calls.clear()
    _openings.clear()


def library_frames() -> list[FrameType]:
    """The running calls within the user's latest line, from the outermost."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
    return list(itertools.takewhile(lambda frame: not is_users(frame), frames))[::-1]
