"""Pausing the garbage collector."""

import contextlib
import gc
import os
from collections.abc import Iterator

_pauses: list[None] = []


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Compilers make many objects that live on, and scanning them again can double the time."""
    if not gc.isenabled():
        yield
        return
    _pauses.append(None)
    gc.disable()
    try:
        yield
    finally:
        _resume()


def _resume() -> None:
    if _pauses:
        gc.enable()
        _pauses.clear()


if hasattr(os, "register_at_fork"):  # the thread that paused it is not in the child
    os.register_at_fork(after_in_child=_resume)
