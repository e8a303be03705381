"""Compiling a program on first use, with the garbage collector paused."""

import contextlib
import gc
import os
from collections.abc import Iterator

from funcarr.core.backend import Executable, find_backend
from funcarr.core.devices import Device
from funcarr.core.program import Program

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


class Executables(dict[tuple[str, Device], Executable]):
    """One program, compiled on first use for each back end and device."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def __missing__(self, key: tuple[str, Device]) -> Executable:
        with collector_paused():
            return self.setdefault(key, find_backend(key[0]).compile(self.program, key[1]))
